"""Rewriting every noisy-MAX as a chain in one order of the causes, for the junction tree.

This serves any number of levels, and causes that depend on each other. The model's own inner gates
are not in the new graph, nor are its unobserved findings. The chance that one is at most some level
is the evidence's share that is left when none of its links may bring about a higher one.
"""

from math import exp, inf

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Floats, Integers
from harness.kernels.elimination import junction_tree
from harness.kernels.elimination.bucket_plan import (
    DOWNWARD_COST,
    OPERATIONS_PER_CASE,
    Plan,
    postorder,
)
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import Order, find_order, given_order
from harness.kernels.search.constraints import possible_states
from harness.methods.discrete.noisy.structure import NONE, Gate, Structure
from harness.problems.discrete.factors import log_of, pack_factors
from harness.problems.discrete.noisy_max import higher
from harness.problems.discrete.problem import DiscreteProblem

OPERATIONS_PER_LINK, OPERATIONS_PER_FACTOR = 2e4, 300  # to make a table again, and to pass it


class Reassociated:
    """The problem's variables keep their numbers. Those that leave the graph have one state."""

    def __init__(self, problem: DiscreteProblem, structure: Structure) -> None:
        self._problem, self._structure, rest = problem, structure, structure.rest
        self._sizes = [*rest.cardinality.tolist(), 1]  # the last is for tables of no variable
        self._levels, self._is_barren = list[int](), list[bool]()
        self._queries: list[tuple[int, Gate]] = []
        self._drop_gates()
        self._scopes, self._tables = list[list[int]](), list[Floats]()
        self._places: dict[tuple[int, int], tuple[int, bool]] = {}  # by the finding and the link
        rank = self._ranks()
        # When to eliminate each variable: a chain moves on just before its next cause goes.
        self._turns = [*(rank + 0.5).tolist(), -1.0]
        for index in range(len(structure.findings)):
            self._add_chain(index, [*rank.tolist(), -1])
        self.graph = pack_factors(self._sizes, self._scopes, map(log_of, self._tables)).joined(rest)
        # Each of these needs an upward pass of its own.
        self._caps = [
            (index, gate, top)
            for index, gate in self._queries
            for top in range(
                (len(gate.order) if self._is_barren[index] else self._levels[index]) - 1
            )
        ]
        self.passes = 1 + len(self._caps) / (1 + DOWNWARD_COST)  # in whole queries
        each = 2 * OPERATIONS_PER_CASE + OPERATIONS_PER_FACTOR * self.graph.factor_count
        self.overhead = sum(each + OPERATIONS_PER_LINK * len(cap[1].links) for cap in self._caps)

    def _drop_gates(self) -> None:
        """A finding that is unobserved, or known to be at its lowest level, needs no chain."""
        findings, rest = self._structure.findings, self._structure.rest
        first, possible = self._problem.first_state, possible_states(rest)
        if not possible.any():
            raise self._problem.impossible()
        members = [link.cause for finding in findings for link in finding.links]
        members += [finding.gates[0].variable for finding in findings]
        uses = np.bincount(np.append(rest.scope, members) + 1)[1:]
        for index, (gates, _, allowed) in enumerate(findings):
            output, is_barren = gates[0].variable, False
            if output != NONE:
                allowed, is_barren = possible[first[output] + gates[0].order], uses[output] == 1
            self._is_barren.append(is_barren)
            self._levels.append(1 if is_barren else int(np.flatnonzero(allowed)[-1]) + 1)
            for gate in gates[0 if is_barren else 1 :]:
                self._sizes[gate.variable] = 1
                if self._problem.quantities.asked[first[gate.variable]]:
                    self._queries.append((index, gate))

    def _ranks(self) -> Integers:
        """Order the variables as for a graph in which a finding only borders on each cause.

        That keeps few findings open at once. A cause of one finding alone comes first, at -1.
        """
        rest, count = self._structure.rest, len(self._sizes)
        pairs = [
            (variable, count + index)
            for index, (gates, links, _) in enumerate(self._structure.findings)
            for variable in {gates[0].variable, *(link.cause for link in links)} - {NONE}
            if self._levels[index] > 1
        ]
        shape = pack_factors(self._sizes + self._levels, pairs, [[0.0]] * len(pairs)).joined(rest)
        order, neighbours = find_order(shape, 0.0, SeedSequence(0)), neighbours_of(shape)
        variables = order.variables
        if order.log_largest < inf:
            variables = variables[postorder(order.tree(neighbours).parent)]
        is_shared = np.diff(neighbours[0]) > 1
        return np.where(is_shared, np.argsort(variables), -1)[: count - 1]

    def _add_chain(self, index: int, rank: list[int]) -> None:
        """A link's table is over the level so far, its cause, and the level after it."""
        (gates, links, allowed), levels = self._structure.findings[index], self._levels[index]
        before, nothing = list[int](), [len(rank) - 1]
        for at in sorted(range(len(links)), key=lambda at: rank[links[at].cause]):
            cause, after = links[at].cause, [len(self._sizes)] * (levels > 1)
            self._sizes += [levels] * len(after)
            self._turns += [rank[cause] + 0.75] * len(after)
            for variable in before:
                self._turns[variable] = rank[cause] if rank[cause] >= 0 else -0.25
            self._places[index, at] = len(self._scopes), bool(before)
            self._scopes.append(before + [cause] * (cause != NONE) + after or nothing)
            self._tables.append(self._link_table(index, at))
            before = after
        if levels > 1:
            output, states = gates[0].variable, list(gates[0].order)
            table = (allowed if output == NONE else np.eye(len(states))[states])[:levels]
            self._scopes.append(before + [output] * (output != NONE) or nothing)
            self._tables.append(table if before else table[0])

    def _link_table(self, index: int, at: int, top: float = inf) -> Floats:
        levels, effect = self._levels[index], self._structure.findings[index].links[at].effect
        effect = effect * (np.arange(effect.shape[1]) <= top)
        if self._is_barren[index]:
            return effect.sum(1)
        effect, (_, follows) = effect[:, :levels], self._places[index, at]
        return higher(np.eye(levels)[:, None], effect) if follows else effect

    def sweep(self) -> Order:
        """Return the order that goes through the causes, which a greedy search seldom finds."""
        return given_order(self.graph, np.argsort(self._turns, kind="stable"))

    def run(self, plan: Plan) -> Work[tuple[float, Floats]]:
        """Return the log evidence and the problem's marginals, with NaN for some not asked."""
        graph, first = self.graph, self._problem.first_state
        log_partition, found, _ = yield from junction_tree.marginals(graph, plan)
        if log_partition == -inf:
            raise self._problem.impossible()
        values, sizes = np.full(first[-1], np.nan), graph.cardinality[: len(first) - 1]
        is_kept = sizes == np.diff(first)
        values[is_kept.repeat(np.diff(first))] = found[: sizes.sum()][is_kept.repeat(sizes)]
        at_most = {gate.variable: np.ones(len(gate.order)) for _, gate in self._queries}
        for index, gate, top in self._caps:
            capped = graph._replace(log_table=graph.log_table.copy())
            for at in gate.links:
                table = log_of(self._link_table(index, at, top))
                capped.log_table_of(self._places[index, at][0]).flat = table.ravel()
            log_part = yield from junction_tree.log_partition(capped, plan)
            at_most[gate.variable][top] = min(exp(log_part - log_partition), 1.0)
        for _, gate in self._queries:
            rising = np.maximum.accumulate(at_most[gate.variable])
            values[first[gate.variable] + gate.order] = np.diff(rising, prepend=0.0)
        return log_partition + self._structure.log_constant, values
