"""Exact marginals, best assignments and independent draws, by the passes of a plan.

Each query is a generator that yields the operations of each short stretch of work and returns the
result, so that a caller can watch the clock. `finish` runs one to its end.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import pairwise, product
from math import exp, inf
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Floats, Integers
from harness.kernels.elimination.bucket_blocks import new_walk
from harness.kernels.elimination.bucket_passes import (
    Posterior,
    Tables,
    pass_assigning,
    pass_down,
    pass_up,
    rescale,
)
from harness.kernels.elimination.bucket_plan import DOWNWARD_COST, Plan
from harness.kernels.sampling.lanes import lane_generator, substream
from harness.problems.discrete.factors import Factors, starts_of

STRETCH_OPERATIONS = 2e7
ALL_STATES = 2**62

type Work[R] = Generator[float, None, R]
type Pass = Callable[[Integers, int, int], None]  # buckets, and a range of their states


class Marginals(NamedTuple):
    log_partition: float  # minus infinity if every assignment is impossible; the rest is then 0
    variables: Floats  # (Q,)
    factors: Floats  # (T,) laid out as the graph's tables, or empty


class Assignments(NamedTuple):
    log_value: float  # ln Z for draws, the best log value otherwise; minus infinity if impossible
    states: Integers  # (rows, V)


def finish[R](work: Work[R]) -> R:
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value


def marginals(graph: Factors, plan: Plan, *, of_factors: bool = False) -> Work[Marginals]:
    """The plan may have been made for other tables over the same scopes."""
    tree, first_state = Tree(graph, plan, maximise=False), starts_of(graph.cardinality)
    entries = len(graph.log_table) if of_factors else 0
    cells = np.empty(entries + plan.scratch_cells)
    log_partition, variables, factors = -inf, np.zeros(first_state[-1]), np.zeros(entries)
    for held in tree.cases():
        if (log_part := (yield from tree.upward())) == -inf:
            continue
        cells[:entries] = 0.0
        part = Posterior(
            np.zeros(len(variables)), first_state[plan.variable] + held, cells, entries
        )
        yield from tree.downward(partial(pass_down, *tree.parts, part), DOWNWARD_COST)
        before, log_partition = log_partition, float(np.logaddexp(log_partition, log_part))
        for mixed, new in ((variables, part.marginals), (factors, cells[:entries])):
            mixed *= exp(before - log_partition)
            mixed += new * exp(log_part - log_partition)
    if log_partition > -inf:
        # Rounding drifts along a long chain, and could leave a probability just above 1.
        sums = np.add.reduceat(variables, first_state[:-1])
        assert np.abs(sums - 1).max() < 1e-6, "the two passes of the junction tree disagree"
        variables /= np.repeat(sums, graph.cardinality)
    return Marginals(log_partition, variables, factors)


def log_partition(graph: Factors, plan: Plan) -> Work[float]:
    tree, total = Tree(graph, plan, maximise=False), -inf
    for _ in tree.cases():
        total = float(np.logaddexp(total, (yield from tree.upward())))
    return total


def best_assignment(graph: Factors, plan: Plan) -> Work[Assignments]:
    return _assignments(Tree(graph, plan, maximise=True), 1, SeedSequence(0))


def draws(graph: Factors, plan: Plan, count: int, seed: SeedSequence) -> Work[Assignments]:
    return _assignments(Tree(graph, plan, maximise=False), count, seed)


def _assignments(tree: "Tree", rows: int, seed: SeedSequence) -> Work[Assignments]:
    plan, rng = tree.plan, np.random.default_rng(seed)
    assigned, states = np.zeros((2, len(plan.variable), rows), np.int64)
    generator = lane_generator(substream(seed, 0), rows)
    scratch = generator, np.empty(rows), np.empty(plan.buckets.states.max())

    def assign(chosen: Integers, first_state: int, _: int) -> None:
        if first_state == 0:
            pass_assigning(*tree.parts, chosen, assigned, *scratch, tree.maximise)

    log_value = -inf
    for held in tree.cases():
        log_part = yield from tree.upward()
        if log_part <= (log_value if tree.maximise else -inf):
            continue
        yield from tree.downward(assign, 0.0)
        # This case replaces each row with the probability of its share of the sum so far.
        log_value = log_part if tree.maximise else float(np.logaddexp(log_value, log_part))
        is_replaced = rng.random(rows) < exp(log_part - log_value)
        np.copyto(states, assigned + held[:, None], where=is_replaced)
    return Assignments(log_value, np.ascontiguousarray(states[np.argsort(plan.variable)].T))


class Tree:
    """A plan with its memory, and the graph's tables in it."""

    def __init__(self, graph: Factors, plan: Plan, *, maximise: bool) -> None:
        self.plan, self.maximise, self._graph = plan, maximise, graph
        count = len(plan.first_cell)
        self._tables = Tables(
            np.empty(plan.cells),
            plan.first_cell.copy(),
            np.ones(count, bool),
            np.zeros(count),
            np.zeros(count),
            plan.first_cell,
        )
        self.parts = plan.buckets, self._tables, new_walk(plan.buckets)

    def cases(self) -> Iterator[Integers]:
        """Set up each joint state of the fixed variables, and yield it (V,) by bucket."""
        graph, plan, tables, buckets = self._graph, self.plan, self._tables, self.plan.buckets
        held, factors = np.zeros(len(plan.variable), np.int64), graph.factor_count
        for states in product(*map(range, graph.cardinality[plan.variable[plan.fixed]])):
            tables.cells[: len(graph.log_table)] = graph.log_table
            tables.in_logs[:] = True
            rescale(tables, buckets.size, 0, factors)
            if states:
                held[plan.fixed] = states
                shifts = held[buckets.arc_bucket] * buckets.arc_stride
                shifts = np.add.reduceat(shifts, graph.first_arc[:-1])
                tables.address[:factors] = graph.first_entry[:-1] + shifts
            yield held

    def upward(self) -> Work[float]:
        """Return ln of the sum, or the maximum, of the product of all the factors."""
        every = np.arange(len(self.plan.variable))
        yield from self._stretches(self._pass_up, every, self.plan.upward_cost)
        return float(self._tables.log_scale.sum())

    def downward(self, visit: Pass, cost: float) -> Work[None]:
        for end, start in pairwise(self.plan.segments[::-1]):
            lost = start + np.flatnonzero(self.plan.is_transient[start:end])
            yield from self._stretches(self._pass_up, lost, 1.0)
            yield from self._stretches(visit, np.arange(end - 1, start - 1, -1), cost)

    def _pass_up(self, chosen: Integers, first_state: int, last_state: int) -> None:
        pass_up(*self.parts, self.maximise, chosen, first_state, last_state)

    def _stretches(self, visit: Pass, chosen: Integers, cost: float) -> Work[None]:
        ends, start = starts_of(self.plan.work[chosen]), 0
        while start < len(chosen):
            end = int(np.searchsorted(ends, ends[start] + STRETCH_OPERATIONS, "right")) - 1
            if end > start:
                visit(chosen[start:end], 0, ALL_STATES)
                yield cost * (ends[end] - ends[start])
            else:
                end, states = start + 1, int(self.plan.buckets.states[chosen[start]])
                for state in range(states):
                    visit(chosen[start:end], state, state + 1)
                    yield cost * (ends[end] - ends[start]) / states
            start = end
