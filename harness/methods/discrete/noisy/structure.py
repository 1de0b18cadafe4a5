"""A problem as findings, each the highest of its links' effects, and the tables that are left.

A gate whose output only passes into another gate is part of the same finding. So a chain or a
tree of gates becomes one set of links, which can be summed in any order.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from harness.estimate import Floats
from harness.methods.discrete.noisy.recognition import Reading, read_gates
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem

NONE = -1
# Relative, in every entry. It lets in a chance of 1e-5 that was computed as 1 less a product.
ROUNDING = 2e-11


class Link(NamedTuple):
    cause: int  # a variable of the problem's graph, or NONE for a leak or an observed cause
    effect: Floats  # (cause's states, levels)
    gate: int


class Gate(NamedTuple):
    variable: int  # of the problem's graph, or NONE if it is observed
    order: tuple[int, ...]  # its state at each level
    parent: int  # the earlier gate that it passes into, or NONE
    links: range  # its own, and those of the gates that pass into it


class Finding(NamedTuple):
    gates: list[Gate]  # the first is its output
    links: list[Link]
    allowed: Floats  # (levels,) 0 for those that the evidence rules out, and else 1


@dataclass(frozen=True, eq=False)
class Structure:
    findings: list[Finding]
    rest: Factors  # over all the variables of the problem's graph
    log_constant: float
    misfit: float  # about the most by which reading the tables as gates moves the log evidence


def find_structure(problem: DiscreteProblem, tolerance: float = ROUNDING) -> Structure | None:
    """Return None if no table is a gate of two inputs or more.

    Gates are read in the model's own tables, since slicing out evidence would disguise them.
    """
    tables, count = problem.model.factors, len(problem.model.variables)
    number = np.full(count, NONE)
    number[problem.free] = np.arange(len(problem.free))
    arity = np.diff(tables.first_arc)
    is_live = np.diff(np.append(0, np.cumsum(number[tables.scope] >= 0))[tables.first_arc]) > 0
    read = partial(read_gates, tables, is_directed=problem.is_directed, tolerance=tolerance)
    if not (readings := read(np.flatnonzero(is_live & (arity > 2)))):
        return None
    # A table with one reading settles its neighbours', so those come first.
    wide = sorted(readings, key=lambda factor: len(readings[factor]))
    readings |= read(np.flatnonzero(is_live & (arity == 2)))
    joiner, findings = _Joiner(problem, readings, number.tolist()), []
    for factor in wide:
        if factor not in joiner.used:
            findings.append(joiner.finding(*joiner.last_gate(factor, readings[factor][0])))
    is_left = np.ones(problem.graph.factor_count, bool)
    is_left[(np.cumsum(is_live) - 1)[list(joiner.used)]] = False
    log_constant = problem.log_constant + sum(reading.log_scale for reading in joiner.used.values())
    misfit = sum(reading.misfit for reading in joiner.used.values())
    return Structure(findings, problem.graph.subset(is_left), log_constant, float(misfit))


class _Joiner:
    def __init__(
        self, problem: DiscreteProblem, readings: dict[int, list[Reading]], number: list[int]
    ) -> None:
        self._problem, self._readings, self._number = problem, readings, number
        self.used: dict[int, Reading] = {}  # the tables that are in a finding
        tables = problem.model.factors
        first, arcs = tables.arcs_by_variable()
        factors = np.searchsorted(tables.first_arc, arcs, "right") - 1
        self._factors_of = [group.tolist() for group in np.split(factors, first[1:-1])]

    def _beyond(self, variable: int, factor: int) -> tuple[int, list[Reading]]:
        """Return the variable's other table and its readings, if nothing else bears on it."""
        factors = self._factors_of[variable]
        is_seen = self._number[variable] == NONE or variable in self._problem.likelihoods
        if len(factors) != 2 or is_seen or (other := sum(factors) - factor) in self.used:
            return NONE, []
        return other, self._readings.get(other, [])

    def last_gate(self, factor: int, reading: Reading) -> tuple[int, Reading]:
        """Follow a gate's output for as long as it only passes into another."""
        passed = set()
        while factor not in passed:  # a Markov network's gates can form a ring
            passed.add(factor)
            other, readings = self._beyond(output := reading.output, factor)
            for onward in readings:
                if onward.output != output and onward.order_passed(output) == reading.order:
                    factor, reading = other, onward
                    break
        return factor, reading

    def finding(self, factor: int, reading: Reading) -> Finding:
        evidence, levels = self._problem.evidence, np.array(reading.order)
        allowed = levels == evidence.get(reading.output, levels)
        gates, links, stack = list[Gate](), list[Link](), [(factor, reading, NONE)]
        self.used[factor] = reading
        while stack:  # depth first, so that the links under a gate are consecutive
            factor, reading, parent = stack.pop()
            gate, first = len(gates), len(links)
            if reading.leak[1:].any():
                links.append(Link(NONE, reading.leak[None], gate))
            for variable, effect in reading.effects.items():
                other, readings = self._beyond(variable, factor)
                wanted = readings and (variable, reading.order_passed(variable))
                if inner := next((r for r in readings if (r.output, r.order) == wanted), None):
                    self.used[other] = inner
                    stack.append((other, inner, gate))
                    continue
                rows = effect[[evidence[variable]]] if variable in evidence else effect
                if rows[:, 1:].any():
                    links.append(Link(self._number[variable], rows, gate))
            output = self._number[reading.output]
            gates.append(Gate(output, reading.order, parent, range(first, len(links))))
        for gate in range(len(gates) - 1, 0, -1):
            outer = gates[parent := gates[gate].parent]
            end = max(outer.links.stop, gates[gate].links.stop)
            gates[parent] = outer._replace(links=range(outer.links.start, end))
        return Finding(gates, links, allowed.astype(np.float64))
