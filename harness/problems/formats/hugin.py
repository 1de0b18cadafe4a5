"""Hugin's NET language, as Hugin, SamIam, bnlearn and pgmpy write it."""

import re
from itertools import pairwise
from pathlib import Path

from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.decimals import NumberError, parse_numbers
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.scanner import Scanner, pattern
from harness.problems.formats.text import plain_stem

_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_COMMENTS = re.compile(rf"({_STRING})|%.*")
_NAME = r'[^\s(){}|=;"]++'
_NET = pattern(r"net \{")
_NODE = pattern(rf"(?:discrete\s++)?node\s++({_NAME}) \{{")
_OTHER_NODE = pattern(
    rf"(?:discrete\s++)?(continuous|decision|utility|function|instance|class)\s++(?:node\s++)?({_NAME})"
)
_POTENTIAL = pattern(rf'potential \( ({_NAME}) (?:\|([^(){{}}|;"]*+))?\) \{{')
_ATTRIBUTE = pattern(rf'({_NAME}) =((?:{_STRING}|[^;"{{}}=]++|[=](?<=[=<>!]=)|==)*+);')
_CLOSE = pattern(r"\}")
_LABELS = re.compile(rf"\s*+\((?:\s*+{_STRING})*+\s*+\)\s*+")

type Attributes = dict[str, re.Match[str]]


def read_hugin(path: Path) -> DiscreteModel:
    scanner = Scanner(path, _COMMENTS, "%")
    network, potentials = NetworkBuilder(scanner.fault), []
    while not scanner.at_end:
        if found := scanner.accept(_NODE):
            states = _states(scanner, found, _attributes(scanner))
            network.declare(found.start(), found[1], states)
        elif found := scanner.accept(_POTENTIAL):
            potentials.append((found, _attributes(scanner)))
        elif found := scanner.accept(_OTHER_NODE):
            raise network.unsupported(found.start(), found[2], found[1].lower())
        else:
            scanner.expect(_NET, "`net {`, `node NAME {` or `potential (NAME | PARENTS) {`")
            _attributes(scanner)
    for head, attributes in potentials:
        place, child = head.start(), head[1]
        if "data" not in attributes and "model_data" in attributes:
            raise network.unsupported(place, child, "expression")
        if not (data := attributes.get("data")):
            raise scanner.fault(place, f"the potential of {child!r} has no `data`.")
        if data[2].count("(") != data[2].count(")"):
            raise scanner.fault(
                data.start(), f"the brackets in the data of {child!r} do not match."
            )
        try:
            table = parse_numbers(data[2].replace("(", " ").replace(")", " "))
        except NumberError as error:
            raise scanner.fault(data.start(2) + error.offset, str(error)) from None
        network.define(place, child, (head[2] or "").split(), table)
    return network.build(plain_stem(path))


def _attributes(scanner: Scanner) -> Attributes:
    attributes: Attributes = {}
    while not scanner.accept(_CLOSE):
        found = scanner.expect(_ATTRIBUTE, "`NAME = VALUE;` or `}`")
        if (name := found[1].lower()) in attributes and name in ("states", "data"):
            raise scanner.fault(found.start(), f"`{name}` is given twice.")
        attributes[name] = found
    return attributes


def _states(scanner: Scanner, head: re.Match[str], attributes: Attributes) -> list[str]:
    listed = attributes.get("states")
    if not listed or not _LABELS.fullmatch(listed[2]):
        message = f'node {head[1]!r} needs `states = ("A" "B" ...);`.'
        raise scanner.fault((listed or head).start(), message)
    labels = [re.sub(r'\\(["\\])', r"\1", label[1:-1]) for label in re.findall(_STRING, listed[2])]
    if any(labels) or "state_values" not in attributes:
        return labels
    # Numbered and interval nodes may leave their labels empty.
    values = re.findall(r"[^\s()]+", attributes["state_values"][2])
    return values if len(values) == len(labels) else list(map(" - ".join, pairwise(values)))
