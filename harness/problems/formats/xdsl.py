"""GeNIe's files: nodes with tables, deterministic nodes and noisy-MAX nodes."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from harness.errors import did_you_mean
from harness.estimate import Floats
from harness.problems.discrete.model import DiscreteModel, sums_to_one
from harness.problems.discrete.noisy_max import NoisyMax
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.table_order import (
    Origin,
    declared_origin,
    from_first_parent_fastest,
    is_pyagrum_order,
    order_matters,
)
from harness.problems.formats.xml_file import XmlFile, text_of

# What pyAgrum calls a network that was given no name. Other programs keep it when they save.
_PYAGRUM_NAMES = ("anonymousBN", "unnamedBN", "fastBN", "fastPrototype", "no_name")


def read_xdsl(path: Path) -> DiscreteModel:
    file = XmlFile(path)
    network, nodes = NetworkBuilder(path, file.fault), file.only(file.root, "nodes")
    for node in nodes:
        line, name = file.line[node], _identifier(file, node)
        if node.tag not in ("cpt", "deterministic", "noisymax"):
            raise network.unsupported(line, name, node.tag)
        if "dynamic" in node.attrib:
            raise network.unsupported(line, name, "dynamic")
        network.declare(line, name, [_identifier(file, state) for state in node.findall("state")])
    listed = []
    for node in nodes:
        line, name = file.line[node], node.attrib["id"]
        family = line, name, " ".join(map(text_of, node.findall("parents"))).split()
        if node.tag == "cpt":
            table = file.numbers(file.only(node, "probabilities"))
            listed.append((family, network.shaped(*family, table)))
        elif node.tag == "deterministic":
            network.define(*family, _deterministic(file, node, network.shape_of(*family)))
        else:
            shape = [len(network.states_of(line, member)) for member in (*family[2], name)]
            network.define(*family, _noisy_max(file, node, shape))
    is_turned = any(order_matters(table) for _, table in listed) and is_pyagrum_order(
        *_origin(file), path, "<!-- {} -->"
    )
    for family, table in listed:
        network.define(*family, from_first_parent_fastest(table) if is_turned else table)
    for finding in file.root.iterfind("cases/case/evidence"):
        network.note_evidence(finding.get("node", "?"), finding.get("state") or text_of(finding))
    return network.build()


def _origin(file: XmlFile) -> tuple[Origin, str]:
    """Return whose order the tables are in, and the reason for any doubt."""
    if declared := declared_origin(file.comments):
        return declared, ""
    programs = [genie.get("app", "") for genie in file.root.iter("genie")]
    programs += [text for text in file.comments if "network was created" in text]
    by_pyagrum = ["agrum" in program.lower() for program in programs if program]
    # GeNIe and SMILE always write `numsamples`, and pyAgrum never does.
    if any(by_pyagrum) and all(by_pyagrum) and "numsamples" not in file.root.attrib:
        return Origin.PYAGRUM, ""
    if any(by_pyagrum):
        return Origin.UNKNOWN, "pyAgrum wrote it, and another program saved it again"
    if (name := file.root.get("id")) in _PYAGRUM_NAMES:
        return Origin.LIKELY_STANDARD, f"its name, {name}, suggests that pyAgrum first wrote it"
    return Origin.STANDARD, ""


def _identifier(file: XmlFile, element: Element) -> str:
    if not element.get("id"):
        raise file.fault(file.line[element], f"<{element.tag}> has no id.")
    return element.attrib["id"]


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


def _noisy_max(file: XmlFile, node: Element, shape: list[int]) -> NoisyMax:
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
    if not ((rows >= 0).all() and sums_to_one(rows)):
        raise file.fault(file.line[element], f"a row of {name!r} is not a distribution.")
    rows = rows / rows.sum(axis=1, keepdims=True)
    strengths = file.numbers(file.only(node, "strengths")) if counts else np.empty(0)
    effects, first = [], 0
    for count in counts:
        order = strengths[first : first + count]
        if len(strengths) != sum(counts) or sorted(order) != list(range(count)):
            message = f"the strengths of {name!r} must number each parent's states once."
            raise file.fault(file.line[node], message)
        effects.append(rows[first + np.argsort(order)])
        first += count
    return NoisyMax(rows[-1], effects)
