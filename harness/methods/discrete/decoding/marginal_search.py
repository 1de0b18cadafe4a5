"""Marginal MAP and the K best explanations, by large neighbourhood search with exact sums.

The summed variables form pieces, and those that are small are summed out once. If none is left,
what remains is plain MAP. Otherwise the joint optimum gives a start, and blocks of the asked
variables are solved exactly: balls, and the places where the best assignment differs from a rival,
which is the joint optimum of perturbed tables. Weighted mini-buckets give the bound.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from math import ceil, inf, log

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.errors import Declined, ImpossibleEvidence, NoAnswer
from harness.estimate import Doubt, Estimate, Flags, Integers
from harness.kernels.compiler import working_seconds
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.k_best import Shortlist
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import Order, find_order, given_order, narrow_order
from harness.kernels.elimination.summing_out import Pieces, alone, plan_summation, sum_out
from harness.methods.discrete.decoding.auto import AutoDecoding
from harness.methods.discrete.decoding.incumbent import is_closed, unproven_note
from harness.methods.discrete.decoding.marginal_blocks import MarginalBlocks
from harness.methods.discrete.decoding.marginal_bound import BOUND_SHARE, upper_bound
from harness.methods.discrete.decoding.neighbourhood_search import NeighbourhoodSearch
from harness.methods.discrete.exact.explanations import Maximisation, as_proven, planned_sums
from harness.methods.discrete.exact.planning import Planner, planning_operations
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import DiscreteProblem, pose
from harness.problems.formats.uai import numbered
from harness.problems.numbers import Count
from harness.problems.tasks import MAP
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, UNNOTICED_OPERATIONS, sweep_operations
from harness.running.driver import paced
from harness.running.method import Guarantee, Method, Run, Trait

# Shares of the budget.
ORDER_SHARE = 0.04
SUM_SHARE = 0.25  # the most for one exact sum, so that a few can be compared
START_SHARE, RIVAL_SHARE = 0.1, 0.01
DECODING_SHARE = 0.6  # for the best explanation alone, where plain MAP gives it, and more are asked
BLOCK_SHARE = 0.002
MIN_BLOCK_SUMS = 3  # a block may cost this many exact sums, which lets any one variable change
ORDER_OPERATIONS_PER_ENTRY = 100  # the order serves hundreds of sums
# Pieces are summed out once if all their tables are within the first, and else those within the
# second: a block slices every table that it touches.
MAX_SUMMED_ENTRIES, MAX_PIECE_ENTRIES = 2**21, 2**8


class MarginalSearch(Method[DiscreteProblem]):
    """Large neighbourhood search over the asked variables, with exact sums and an upper bound."""

    name = "neighbourhood-search"
    guarantee = Guarantee.APPROXIMATE
    tasks = ("marginal-map",)
    traits = (Trait.BOUNDS, Trait.EXPLANATIONS)

    max_table: Count | None = None
    cutset: bool = True  # where no exact sum fits, maximise over a cutset; otherwise decline

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _Search(self, Maximisation.of(problem, budget), budget, seed)


class _Search(Run):
    """A sample is the work of a sweep. `_graph` is over `_variables` of the simplified graph."""

    def __init__(
        self, method: MarginalSearch, goal: Maximisation, budget: Budget, seed: SeedSequence
    ) -> None:
        self._goal, self._budget, self._rng = goal, budget, np.random.default_rng(seed)
        self._graph, self._log_constant = goal.simplified.graph, 0.0
        self._variables, self._is_summed = np.arange(len(goal.is_summed)), goal.is_summed
        own_table = int(np.diff(self._graph.first_entry).max(initial=1))
        self._max_table = method.max_table and max(method.max_table, own_table)
        self._may_cut = method.cutset
        self._sweep = sweep_operations(goal.problem.graph)
        self._operations, self._spent, self._done = budget.operations(self._sweep), 0.0, 0.0
        self._found, self._bound = Shortlist(goal.top, goal.is_ranked), inf
        self._is_solved, self._has_covered, self._cut = False, False, 0
        self._steps = self._search()

    def advance(self, spent: float) -> None:
        self._spent, most = spent, self._budget.samples or inf
        try:
            operations = next(self._steps, None)
        except ImpossibleEvidence:  # in the words of the problem that was asked
            raise self._goal.problem.impossible() from None
        self._done += operations or 0
        self.samples = int(min(ceil(self._done / self._sweep), most))
        self.finished = operations is None or self.samples == most

    def _search(self) -> Work[None]:
        order = yield from self._sum_small_pieces()
        is_summed, order, sum_operations = yield from self._within_reach(order)
        graph, goal = self._graph, self._goal
        self._found = found = Shortlist(goal.top, goal.is_ranked[self._variables])
        if not graph.variable_count:
            found.offer(np.empty(0, np.int64), 0.0)
            self._is_solved = True
            return
        blocks = MarginalBlocks(graph, is_summed, order, found, self._new_seed())
        yield from blocks.evaluate((yield from self._start()))
        least = MIN_BLOCK_SUMS * sum_operations + UNNOTICED_OPERATIONS
        planner = self._planner(max(BLOCK_SHARE * self._operations, least))
        for turn in count():
            if blocks.is_proven or self._has_met_bound:
                self._is_solved = not self._cut
                return
            yield 0.0
            # A list's explanations differ in a few places, and their mixtures belong in it too.
            listed = found.best()
            differs = np.any([each.assignment != listed[0].assignment for each in listed], axis=0)
            centre = listed[self._rng.integers(len(listed))]
            if turn and (rival := (yield from self._rival())) is not None:
                differs |= rival != listed[0].assignment
                # It may lie in another mode, which no block could reach. So it climbs too, and
                # what the two then differ in is crossed.
                other = yield from blocks.cover(
                    (yield from blocks.evaluate(rival)), differs, planner
                )
                if found.count == 1:
                    listed, differs = found.best(), other.assignment != listed[0].assignment
            best = yield from blocks.cover(listed[0], differs, planner)
            yield from blocks.cover(best if centre is listed[0] else centre, ~is_summed, planner)
            self._has_covered = True

    @property
    def _has_met_bound(self) -> bool:
        """Even the last of the list is then as good as any assignment."""
        return self._found.is_full and is_closed(self._found.best()[-1].log_value, self._bound)

    def _start(self) -> Work[Integers]:
        """Find the bound, and return the best assignment of all the variables that is found."""
        graph = self._graph
        if not self._is_summed.any():
            share = DECODING_SHARE if self._found.count > 1 else 1.0
            start = yield from self._decode(AutoDecoding, graph, share)
            bound = inf if start.upper_bound is None else start.upper_bound
        else:
            limits = BOUND_SHARE * self._operations, self._budget.memory, self._max_table
            bound = yield from upper_bound(graph, self._is_summed, *limits, self._new_seed())
            try:
                start = yield from self._decode(NeighbourhoodSearch, graph, START_SHARE)
            except NoAnswer:  # the zeros are hard to satisfy
                start = yield from self._decode(AutoDecoding, graph, DECODING_SHARE)
        self._bound = min(bound, self._goal.crude_bound - self._log_constant)
        assert start.assignment is not None
        return start.assignment

    def _sum_small_pieces(self) -> Work[Order]:
        """Return an order of the summed variables that are left, with the others held."""
        graph, is_summed = self._graph, self._is_summed
        effort, pieces = ORDER_SHARE * self._operations, Pieces(graph, is_summed)
        summed, sweep = alone(graph, is_summed), self._goal.sweep
        order = find_order(
            summed,
            effort,
            self._new_seed(),
            effort_per_entry=ORDER_OPERATIONS_PER_ENTRY,
            first_pass=None if sweep is None else given_order(summed, sweep),
        )
        yield order.operations + planning_operations(graph)
        # At worst, a piece's whole boundary is in each of its tables.
        widest = np.zeros(len(pieces.log_boundaries))
        np.maximum.at(widest, pieces.piece[order.variables], order.log_sizes)
        log_sizes = pieces.log_boundaries + widest
        is_small = log_sizes <= log(self._max_table or inf) + 1e-9
        if np.logaddexp.reduce(log_sizes) > log(MAX_SUMMED_ENTRIES) or not is_small.all():
            is_small &= log_sizes <= log(MAX_PIECE_ENTRIES)
        goes = np.zeros_like(is_summed)
        goes[is_summed] = is_small[pieces.piece]
        turn, is_gone = np.argsort(order.variables), goes[is_summed]
        small = Pieces(graph, goes)
        first = small.order_from(np.argsort(turn[is_gone]), log_sizes[is_small].max(initial=0))
        self._graph, self._log_constant = yield from sum_out(plan_summation(small, first))
        if self._log_constant == -inf:
            raise self._goal.problem.impossible()
        self._variables, self._is_summed = small.outer, is_summed[small.outer]
        return order._replace(variables=np.argsort(turn[~is_gone]))

    def _within_reach(self, order: Order) -> Work[tuple[Flags, Order, float]]:
        """Return the variables to sum, their order, and a sum's operations."""
        is_summed, summed = self._is_summed.copy(), alone(self._graph, self._is_summed)
        planner = Planner(self._budget, self._new_seed(), self._max_table, SUM_SHARE)
        try:
            pieces = Pieces(summed, np.ones(summed.variable_count, bool))
            return is_summed, order, planned_sums(pieces, order, planner).operations
        except Declined:
            if not self._may_cut:
                raise
        operations = BLOCK_SHARE * self._operations / MIN_BLOCK_SUMS
        table = min(operations / summed.variable_count, self._max_table or inf)
        table, costs = max(table, int(summed.cardinality.max())), np.ones(summed.variable_count)
        order = narrow_order(
            neighbours_of(summed), summed.cardinality, log(table), costs, self._new_seed()
        )
        is_summed[self._is_summed] = np.isin(np.arange(len(costs)), order.variables)
        self._cut = len(costs) - len(order.variables)
        yield order.operations
        return (
            is_summed,
            order._replace(variables=np.argsort(np.argsort(order.variables))),
            operations,
        )

    def _decode(
        self, decoder: type[AutoDecoding | NeighbourhoodSearch], graph: Factors, share: float
    ) -> Work[Estimate]:
        """Maximise over all the variables, for a share of what is left of the budget."""
        states = tuple(map(numbered, graph.cardinality.tolist()))
        problem = pose(DiscreteModel("", numbered(len(states)), states, graph), task=MAP)
        budget, started = self._budget.part(share * max(1 - self._spent, 0.1)), working_seconds()
        run, counted = (
            decoder(max_table=self._max_table).start(problem, budget, self._new_seed()),
            0,
        )
        for _ in paced(run, budget, started):
            yield (run.samples - counted) * self._sweep
            counted = run.samples
        return run.estimate()

    def _rival(self) -> Work[Integers | None]:
        """Gumbel noise makes the optimum much like a draw, so it shows what is nearly as good."""
        noise = self._rng.random() * self._rng.gumbel(size=self._graph.cardinality.sum())
        perturbed = self._graph.joined(self._graph.singles(noise))
        with suppress(NoAnswer):
            return (yield from self._decode(NeighbourhoodSearch, perturbed, RIVAL_SHARE)).assignment
        return None

    def _planner(self, operations: float) -> Planner:
        budget = Budget(seconds=operations / OPERATIONS_PER_SECOND, memory=self._budget.memory)
        return Planner(budget, self._new_seed(), self._max_table)

    def _new_seed(self) -> SeedSequence:
        return SeedSequence(int(self._rng.integers(2**63)))

    def levels(self) -> Mapping[str, float]:
        constant = self._log_constant + self._goal.simplified.log_constant
        value = -inf if self._cut else self._found.highest
        return {"value": value + constant, "bound": max(self._bound, value) + constant}

    def estimate(self) -> Estimate:
        while not (self._found.is_full or self._has_covered):  # a late answer is better than none
            self.advance(1.0)
        found = [
            replace(each, log_value=each.log_value + self._log_constant)
            for each in self._found.best()
        ]
        estimate = self._goal.estimate(found, self._variables)
        value = self._found.highest
        gap = 0.0 if is_closed(value, self._bound) else self._bound - value
        if self._is_solved or (self._has_met_bound and not self._cut):
            return as_proven(self._goal.problem, estimate)
        assert estimate.lower_bound is not None
        estimate = replace(estimate, upper_bound=estimate.lower_bound + gap)
        if self._cut:
            return _without_values(estimate, self._cut)
        notes = [unproven_note(gap) if gap else "The first explanation is proven optimal."]
        if estimate.explanations:
            notes.append(
                f"The list holds the best {len(found):,} that the search found. It is not proven: "
                "an explanation that is missing from it may be better than some that are in it."
            )
        return replace(estimate, notes=tuple(notes), details={"gap": gap})


def _without_values(estimate: Estimate, cut: int) -> Estimate:
    text = (
        f"No exact sum over the other variables fits the budget, so {cut:,} of them were maximised "
        "instead. No log value is given, only its bounds, and another assignment may be far "
        "better. Try more seconds and memory, or ask about fewer variables."
    )
    return replace(
        estimate,
        map_log_value=None,
        explanations=tuple(replace(each, log_value=np.nan) for each in estimate.explanations),
        doubts=(Doubt(Code.INCOMPLETE, text),),
    )
