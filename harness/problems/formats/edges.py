"""Lists of edges: a line, or an item, for each group of variables that interact."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.errors import InputError
from harness.problems.formats.text import fault_at, format_suffix, read_text
from harness.problems.formats.yaml_text import read_yaml

HEADERS = ({"from", "to"}, {"source", "target"}, {"node1", "node2"}, {"parent", "child"})
LINKS = {"-", "--", "->"}
_ATTRIBUTES = re.compile(r"\s\{.*\}$")  # NetworkX writes them after each edge


def read_edges(path: Path) -> list[list[str]]:
    if format_suffix(path) in (".json", ".yaml", ".yml"):
        listed = read_yaml(path)
        if isinstance(listed, dict) and listed.keys() == {"edges"}:
            listed = listed["edges"]
        return checked_edges(listed, str(path))
    edges = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.lstrip().startswith("#"):
            try:
                edges.append(_names_on(_ATTRIBUTES.sub("", line.strip())))
            except csv.Error as error:
                raise fault_at(path, number, f"{error}.") from None
    edges = list(filter(None, edges))
    is_header = bool(edges) and set(map(str.casefold, edges[0])) in HEADERS
    if is_header and not set(edges[0]).intersection(name for edge in edges[1:] for name in edge):
        del edges[0]
    return checked_edges(edges, str(path))


def _names_on(line: str) -> list[str]:
    unquoted = re.sub(r'"[^"]*"', "", line)
    delimiter = next((mark for mark in "\t;," if mark in unquoted), " ")
    cells = map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
    return [cell for cell in cells if cell and cell not in LINKS]


def checked_edges(listed: object, origin: str) -> list[list[str]]:
    """An edge is two names. One name adds a variable alone, and more make a clique."""
    advice = "A structure is a model, or a list of edges such as [[a, b], [b, c]]."
    if not _is_list(listed):
        raise InputError(f"{origin} is no list of edges. {advice}")
    edges = []
    for edge in listed:  # type: ignore[attr-defined]
        if not _is_list(edge) or not (names := list(edge)) or any(map(_is_nested, names)):
            raise InputError(f"{origin}: {edge!r} is no edge. {advice}")
        edges.append([str(name).strip() for name in names])
        if len(set(edges[-1])) < len(names):
            raise InputError(f"{origin}: the edge {edges[-1]} joins a variable to itself.")
    if not edges:
        raise InputError(f"{origin} holds no edges. {advice}")
    return edges


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _is_nested(name: object) -> bool:
    return isinstance(name, list | dict)
