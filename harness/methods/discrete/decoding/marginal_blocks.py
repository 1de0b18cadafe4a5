"""Solving a block of the maximised variables exactly, with the rest held and every sum in full."""

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.errors import Declined
from harness.estimate import Explanation, Flags, Integers
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.k_best import Shortlist, k_best
from harness.kernels.elimination.neighbours import breadth_first, neighbours_of
from harness.kernels.elimination.order_search import Order
from harness.kernels.elimination.summing_out import Pieces, pieces_of, plan_summation, sum_out
from harness.kernels.search.local_moves import value_of
from harness.methods.discrete.exact.explanations import planned_maxima, planned_sums
from harness.methods.discrete.exact.planning import Planner, planning_operations
from harness.problems.discrete.factors import Factors
from harness.running.costs import UNNOTICED_OPERATIONS

FIRST_SIZE = 8
GROWTH, SHRINKAGE = 1.1, 0.75  # of a block, so that about one try in four is too costly
MIN_KEPT_SHARE = 0.5  # of a ball's variables: thinning it lets a block reach further


class MarginalBlocks:
    """Its assignments have a state for each variable of the graph, and 0 for one that is summed.

    `order` is that of the summed variables alone. A block's variables ride along in its messages.
    """

    def __init__(
        self,
        graph: Factors,
        is_summed: Flags,
        order: Order,
        found: Shortlist,
        seed: SeedSequence,
    ) -> None:
        self._graph, self._is_summed, self._order = graph, is_summed, order
        self._found, self._rng = found, Generator(np.random.PCG64(seed))
        self._neighbours, self._piece = neighbours_of(graph), pieces_of(graph, is_summed)
        self._piece_of_factor = np.maximum.reduceat(self._piece[graph.scope], graph.first_arc[:-1])
        self._turn = np.zeros(len(is_summed), np.int64)
        self._turn[is_summed] = np.argsort(order.variables)
        self._size, self.is_proven = float(FIRST_SIZE), False

    def evaluate(self, states: Integers) -> Work[Explanation]:
        """Offer an assignment, with its value summed in full."""
        held = self._graph.sliced(np.where(self._is_summed, -1, states))
        is_constant = np.diff(held.first_arc) == 0
        pieces = Pieces(held.subset(~is_constant), np.ones(held.variable_count, bool))
        _, log_sum = yield from sum_out(plan_summation(pieces, self._order))
        value = log_sum + float(held.log_table[held.first_entry[:-1][is_constant]].sum())
        self._found.offer(states := np.where(self._is_summed, 0, states), value)
        yield UNNOTICED_OPERATIONS + planning_operations(self._graph)
        return Explanation(states, value)

    def cover(self, start: Explanation, may_change: Flags, planner: Planner) -> Work[Explanation]:
        """Climb by blocks, each within the planner's limits, until every variable was in one."""
        may_change, rng = may_change & ~self._is_summed, self._rng
        is_waiting = may_change.copy()
        while is_waiting.any() and not self.is_proven:
            roots = np.roll(np.arange(len(may_change)), -rng.choice(np.flatnonzero(is_waiting)))
            ball, _ = breadth_first(*self._neighbours, roots)
            ball = ball[may_change[ball]]
            if len(ball) > self._size:
                is_kept = rng.random(len(ball)) < rng.uniform(MIN_KEPT_SHARE, 1)
                ball = ball[is_kept | (ball == roots[0])][: int(self._size)]
            try:
                start = yield from self._solve(start, ball, planner)
                self._size = max(self._size, GROWTH * len(ball), len(ball) + 1)
                is_waiting[ball] = False
            except Declined:
                self._size = max(SHRINKAGE * len(ball), 1)
                is_waiting[ball] &= len(ball) > 1
        return start

    def _solve(self, start: Explanation, block: Integers, planner: Planner) -> Work[Explanation]:
        graph, found = self._graph, self._found
        is_open = np.zeros(graph.variable_count, bool)
        is_open[block] = True
        # A piece that the block does not touch only multiplies every value alike.
        is_touched = np.logical_or.reduceat(is_open[graph.scope], graph.first_arc[:-1])
        touched = np.setdiff1d(self._piece_of_factor[is_touched], -1)
        is_open |= np.isin(self._piece, touched)
        local = graph.subset(is_touched | np.isin(self._piece_of_factor, touched))
        local = local.sliced(np.where(is_open, -1, start.assignment))
        yield UNNOTICED_OPERATIONS + planning_operations(local) + len(graph.log_table)

        pieces, variables = Pieces(local, self._is_summed[is_open]), np.flatnonzero(is_open)
        turns, block = self._turn[variables[pieces.inner]], variables[pieces.outer]
        order = pieces.riding_order(np.argsort(turns), self._order.log_largest)
        summation, is_ranked = planned_sums(pieces, order, planner), found.is_ranked[block]
        plan = planned_maxima(pieces.remainder(), is_ranked, found.count, planner, summation)

        table, _ = yield from sum_out(summation)
        rest = start.log_value - value_of(table, start.assignment[block])
        best = yield from k_best(table, plan, found.count, is_ranked)
        moved = np.tile(start.assignment, (len(best), 1))
        moved[:, block] = [each.assignment for each in best]
        for states, each in zip(moved, best, strict=True):
            found.offer(states.copy(), rest + each.log_value)
        found.best()
        self.is_proven = len(block) == np.count_nonzero(~self._is_summed)
        return Explanation(moved[0], rest + best[0].log_value)
