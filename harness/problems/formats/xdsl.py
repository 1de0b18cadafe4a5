"""GeNIe's XDSL: tables, deterministic nodes and noisy-MAX nodes."""

from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from harness.errors import did_you_mean
from harness.estimate import Floats
from harness.problems.discrete.model import ROW_SUM_TOLERANCE, DiscreteModel
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.text import fault_at, plain_stem
from harness.problems.formats.xml_tree import Element, read_xml


def read_xdsl(path: Path) -> DiscreteModel:
    root, builder = read_xml(path), NetworkBuilder(partial(fault_at, path))
    if root.tag != "smile":
        raise root.fault(f"an XDSL file starts with <smile>, not <{root.tag}>.")
    for dynamic in root.all("dynamic"):
        raise dynamic.fault("this network is dynamic. Unroll it in GeNIe, and save the result.")
    nodes = root.one("nodes").children
    for node in nodes:
        if node.tag not in _TABLE_READERS:
            raise builder.unsupported(node.line, node.attribute("id"), node.tag)
        builder.declare(node.line, node.attribute("id"), _states(node))
    for node in nodes:
        child = node.attribute("id")
        parents = [parent for listed in node.all("parents") for parent in listed.text.split()]
        table = _TABLE_READERS[node.tag](node, builder.shape_of(node.line, child, parents))
        builder.define(node.line, child, parents, table)
    return builder.build(plain_stem(path))


def _states(node: Element) -> list[str]:
    return [state.attribute("id") for state in node.all("state")]


def _listed_table(node: Element, shape: list[int]) -> Floats:
    return node.one("probabilities").numbers()


def _deterministic_table(node: Element, shape: list[int]) -> Floats:
    listed, number = node.one("resultingstates"), {s: n for n, s in enumerate(_states(node))}
    results, rows = listed.text.split(), prod(shape[:-1])
    if len(results) != rows:
        raise listed.fault(f"{node.attribute('id')!r} needs {rows} results, not {len(results)}.")
    for result in results:
        if result not in number:
            advice = did_you_mean(result, number)
            raise listed.fault(f"{node.attribute('id')!r} has no state {result!r}. {advice}")
    table = np.zeros((rows, shape[-1]))
    table[np.arange(rows), [number[result] for result in results]] = 1
    return table


def _noisy_max_table(node: Element, shape: list[int]) -> Floats:
    """Each parent, and then a leak, proposes a state. The child takes the first-listed of them.

    A parent's rows of parameters come in the order in which <strengths> lists its states.
    """
    name, (*parent_sizes, size) = node.attribute("id"), shape
    listed = node.one("parameters")
    parameters = listed.numbers()
    if len(parameters) != (needed := (sum(parent_sizes) + 1) * size):
        raise listed.fault(f"{name!r} needs {needed} parameters, not {len(parameters)}.")
    rows = parameters.reshape(-1, size)
    if not (
        ((rows >= 0) & (rows <= 1)).all() and np.allclose(rows.sum(1), 1, 0, ROW_SUM_TOLERANCE)
    ):
        raise listed.fault(f"each {size} parameters of {name!r} must be a distribution.")
    rows = rows / rows.sum(axis=1, keepdims=True)
    strengths = np.concatenate([np.empty(0), *(each.numbers() for each in node.all("strengths"))])
    table, start = rows[-1], 0
    for count in parent_sizes:
        order = strengths[start : start + count]
        if len(strengths) != sum(parent_sizes) or sorted(order) != list(range(count)):
            raise node.fault(f"the <strengths> of {name!r} must list each parent's states once.")
        table = _first_of(table[..., None, :], rows[start + np.argsort(order)])
        start += count
    return table


def _first_of(one: Floats, other: Floats) -> Floats:
    """Return the law of the earlier of two states, with no subtraction to lose tiny chances."""
    return one * (other + _later(other)) + _later(one) * other


def _later(law: Floats) -> Floats:
    later = np.zeros_like(law)
    later[..., :-1] = np.cumsum(law[..., :0:-1], axis=-1)[..., ::-1]
    return later


_TABLE_READERS = {
    "cpt": _listed_table,
    "deterministic": _deterministic_table,
    "noisymax": _noisy_max_table,
}
