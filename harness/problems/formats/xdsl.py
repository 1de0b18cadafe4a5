"""GeNIe's files: nodes with tables, deterministic nodes and noisy-MAX nodes."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from harness.errors import did_you_mean
from harness.estimate import Floats
from harness.problems.discrete.model import ROW_SUM_TOLERANCE, DiscreteModel
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.text import plain_stem
from harness.problems.formats.xml_file import XmlFile, text_of


def read_xdsl(path: Path) -> DiscreteModel:
    file = XmlFile(path)
    network, nodes = NetworkBuilder(file.fault), file.only(file.root, "nodes")
    for node in nodes:
        line, name = file.line[node], _identifier(file, node)
        if node.tag not in _TABLE_READERS:
            raise network.unsupported(line, name, node.tag)
        if "dynamic" in node.attrib:
            raise network.unsupported(line, name, "dynamic")
        network.declare(line, name, [_identifier(file, state) for state in node.findall("state")])
    for node in nodes:
        line, name = file.line[node], node.attrib["id"]
        parents = " ".join(map(text_of, node.findall("parents"))).split()
        table = _TABLE_READERS[node.tag](file, node, network.shape_of(line, name, parents))
        network.define(line, name, parents, table)
    return network.build(plain_stem(path))


def _identifier(file: XmlFile, element: Element) -> str:
    if not element.get("id"):
        raise file.fault(file.line[element], f"<{element.tag}> has no id.")
    return element.attrib["id"]


def _listed(file: XmlFile, node: Element, shape: list[int]) -> Floats:
    return file.numbers(file.only(node, "probabilities"))


def _deterministic(file: XmlFile, node: Element, shape: list[int]) -> Floats:
    element, name = file.only(node, "resultingstates"), node.attrib["id"]
    number = {state.attrib["id"]: index for index, state in enumerate(node.findall("state"))}
    results, table = text_of(element).split(), np.zeros(shape).reshape(-1, shape[-1])
    for state in sorted(set(results) - number.keys()):
        message = f"{name!r} has no state {state!r}. {did_you_mean(state, number)}"
        raise file.fault(file.line[element], message)
    if len(results) != len(table):
        message = f"{name!r} lists {len(results)} resulting states, and needs {len(table)}."
        raise file.fault(file.line[element], message)
    table[np.arange(len(table)), [number[state] for state in results]] = 1
    return table


def _noisy_max(file: XmlFile, node: Element, shape: list[int]) -> Floats:
    """Each parent, and then a leak, causes a state on its own, and the earliest state wins.

    A parent's rows stand in the order that <strengths> gives to its states.
    """
    *counts, states = shape
    name, element = node.attrib["id"], file.only(node, "parameters")
    rows = file.numbers(element)
    if rows.size != (needed := (sum(counts) + 1) * states):
        message = f"{name!r} has {rows.size} parameters, and needs {needed}."
        raise file.fault(file.line[element], message)
    rows = rows.reshape(-1, states)
    if not ((rows >= 0).all() and (np.abs(rows.sum(axis=1) - 1) <= ROW_SUM_TOLERANCE).all()):
        raise file.fault(file.line[element], f"a row of {name!r} is not a distribution.")
    rows = rows / rows.sum(axis=1, keepdims=True)
    strengths = file.numbers(file.only(node, "strengths")) if counts else np.empty(0)
    table, first = rows[-1], 0
    for count in counts:
        order = strengths[first : first + count]
        if len(strengths) != sum(counts) or sorted(order) != list(range(count)):
            message = f"the strengths of {name!r} must number each parent's states once."
            raise file.fault(file.line[node], message)
        table = _earlier(table[..., None, :], rows[first + np.argsort(order)])
        first += count
    return table


def _earlier(one: Floats, other: Floats) -> Floats:
    """Return the law of the earlier of two states. It only adds, so a tiny chance survives."""
    return one * (other + _later(other)) + _later(one) * other


def _later(law: Floats) -> Floats:
    later = np.zeros_like(law)
    later[..., :-1] = law[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return later


_TABLE_READERS = {"cpt": _listed, "deterministic": _deterministic, "noisymax": _noisy_max}
