"""Improving assignments by the junction tree: on narrow blocks, and on the clusters of a pool."""

from math import inf, log

import numpy as np

from harness.estimate import Flags, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination import junction_tree
from harness.kernels.elimination.bucket_plan import plan_buckets
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.neighbours import neighbours_of, sweep
from harness.kernels.elimination.order_search import narrow_order
from harness.kernels.search.clusters import (
    clusters_of,
    coarsened,
    coarsening_operations,
    singletons,
)
from harness.kernels.search.local_moves import value_of
from harness.methods.discrete.decoding.incumbent import ROUNDING, Incumbent
from harness.methods.discrete.exact.planning import planning_operations
from harness.problems.discrete.factors import Factors
from harness.running.costs import UNNOTICED_OPERATIONS

# The largest takes a stretch to plan, and the smallest little more than its calls.
MAX_REGION_VARIABLES, MIN_REGION_VARIABLES = 3000, 30
# The first costs about as much to pass as to plan; the last is 32 MiB, and past any cache.
FIRST_TABLE, TABLE_GROWTH, MAX_TABLE = 2**10, 8, 2**22
CROSSING_TABLE = 2**14  # few clusters need one this large, so it still costs less than planning
IDLE_COVERS, MIN_IDLE_BLOCKS = 3, 5  # with no gain, before the tables grow
TIE_BREAK = 1e-9  # noise on the tables, so that the search can cross a plateau


class BlockSearch:
    """Its generators yield the operations that they have spent."""

    def __init__(
        self, best: Incumbent, block_operations: float, memory: float, max_table: float = inf
    ) -> None:
        self._best, self._memory, graph = best, memory, best.graph
        per_variable = planning_operations(graph) / graph.variable_count
        size = np.clip(block_operations / per_variable, MIN_REGION_VARIABLES, MAX_REGION_VARIABLES)
        self._size = min(int(size), graph.variable_count)
        self._first_table = max(min(FIRST_TABLE, max_table), np.diff(graph.first_entry).max())
        most_table = min(block_operations / self._size, MAX_TABLE, max_table)
        self._most_table = max(self._first_table, most_table)
        self._crossing_table = max(self._first_table, min(CROSSING_TABLE, max_table))
        self._visits = np.zeros(graph.variable_count)
        self._states, self._value, self._idle = best.states, -inf, 0

    def refine(self) -> Work[bool]:
        """Re-optimise one region of the best assignment. Return false if that has stopped paying.

        The longer it goes without a gain, the larger are its tables.
        """
        best = self._best
        if best.value > self._value + ROUNDING:
            self._states, self._value, self._idle = best.states, best.value, 0
        patience = max(MIN_IDLE_BLOCKS, IDLE_COVERS * len(best.states) / self._size)
        table = self._first_table * TABLE_GROWTH ** (self._idle // patience)
        if best.value == -inf or table > self._most_table:
            return False
        self._states = yield from self._solve(best.graph, self._states, self._next_region(), table)
        self._idle += 1
        best.offer(self._states)
        return True

    def cross(self, pool: list[Integers]) -> Work[Integers]:
        """Return the best mixture of some assignments, which may break zeros.

        Good ones differ in whole clusters, which form a far narrower graph than the model's.
        """
        best, soft = self._best, self._best.penalised
        ranked = np.array(sorted(pool, key=lambda states: -value_of(soft, states)))
        clusters = clusters_of(best.neighbours, soft.cardinality, ranked, flips=True)
        graph = coarsened(soft, clusters)
        yield coarsening_operations(soft)
        states = np.zeros(graph.variable_count, np.int64)
        met, _ = sweep(neighbours_of(graph), best.rng.permutation(len(states)))
        for region in np.array_split(met, 1 + len(met) // MAX_REGION_VARIABLES):
            states = yield from self._solve(graph, states, region, self._crossing_table)
        return clusters.assignment(states)

    def _next_region(self) -> Integers:
        """Return a ball around one of the variables that have been visited least."""
        count = len(self._visits)
        root = int(self._best.rng.choice(np.flatnonzero(self._visits == self._visits.min())))
        region = np.empty(self._size, np.int64)
        _fill_ball(*self._best.neighbours, root, np.zeros(count, bool), region)
        self._visits[region] += 1
        return region

    def _solve(
        self, whole: Factors, states: Integers, region: Integers, table: float
    ) -> Work[Integers]:
        """Return the states with as much of the region solved as tables of this size allow."""
        best = self._best
        free = singletons(whole.cardinality, states, region)
        local, costs = coarsened(whole, free), best.rng.lognormal(size=len(region))
        order = narrow_order(
            neighbours_of(local), local.cardinality, log(table), costs, best.new_seed()
        )
        set_up = UNNOTICED_OPERATIONS + coarsening_operations(whole) + planning_operations(local)
        yield set_up + order.operations
        kept = singletons(local.cardinality, np.zeros(len(region), np.int64), order.variables)
        graph = coarsened(local, kept)
        order = order._replace(variables=np.arange(graph.variable_count))
        if not graph.factor_count or not (
            plan := plan_buckets(graph, order, self._memory, inf, 0.0)
        ):
            return states
        noisy = graph.log_table + TIE_BREAK * best.rng.random(len(graph.log_table))
        _, (found,) = yield from junction_tree.best_assignment(
            graph._replace(log_table=noisy), plan
        )
        gain = value_of(graph, found) - value_of(graph, np.zeros_like(found))
        return free.assignment(kept.assignment(found)) if gain > -ROUNDING else states


@kernel(_nrt=False)
def _fill_ball(
    first: Integers, neighbours: Integers, root: int, is_met: Flags, ball: Integers
) -> None:
    """Walk breadth first from the root, and from the variables after it if its piece runs out."""
    found = 0
    for done in range(len(ball)):
        if done == found:
            while is_met[root]:
                root = (root + 1) % len(is_met)
            ball[found], is_met[root], found = root, True, found + 1
        for other in neighbours[first[ball[done]] : first[ball[done] + 1]]:
            if found < len(ball) and not is_met[other]:
                ball[found], is_met[other], found = other, True, found + 1
