"""A joint and expectations, tallied from all of a sampler's draws as it makes them."""

from dataclasses import replace
from functools import reduce
from math import exp

import numpy as np

from harness.diagnostics.intervals import student_intervals
from harness.diagnostics.marginals import uncertain_states, with_errors
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.errors import Declined
from harness.estimate import Doubt, Estimate, Floats, Trace
from harness.kernels.search.constraints import possible_states
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import JOINT
from harness.running.chains import ADVICE, MIN_CHAINS
from harness.running.joints.assembly import assembled
from harness.running.method import NewDraws, Run

GROUPS = 64  # errors come from the spread between these; Student's quantile is within 2% of normal
BATCHES = 20  # of a finished trace, whose consecutive draws may depend on each other


class DrawsRun(Run):
    """`sampler` runs on `problem.for_draws`. If it hands over no draws, its trace is read."""

    def __init__(self, problem: DiscreteProblem, sampler: Run) -> None:
        self._problem, self._sampler, self._tally = problem, sampler, _Tally(problem)
        self._follow()

    def _follow(self) -> None:
        sampler = self._sampler
        for draws in sampler.new_draws():
            self._tally.add(draws)
        self.samples, self.finished = sampler.samples, sampler.finished
        self.summary_seconds = sampler.summary_seconds

    def advance(self, spent: float) -> None:
        self._sampler.advance(spent)
        self._follow()

    def so_far(self) -> Estimate | None:
        if not self._tally.weights.count or (marginals := self._sampler.so_far()) is None:
            return None
        return assembled(marginals, *self._tally.estimates((), is_chain=False))

    def estimate(self) -> Estimate:
        problem, tally, marginals = self._problem, self._tally, self._sampler.estimate()
        self._follow()
        trace = marginals.trace
        if trace is None or not np.isin(problem.for_draws.streamed, trace.columns).all():
            raise Declined("gives no draws, and a joint or an expectation needs them")
        columns = np.searchsorted(trace.columns, problem.for_draws.streamed)
        states: np.ndarray = trace.draws[..., columns]
        if not tally.weights.count:
            tally.add(_in_batches(states, trace.log_weights))
        doubts = marginals.doubts or tally.weights.doubts(ADVICE)
        cells, expectations = tally.estimates(doubts, is_chain=trace.log_weights is None)
        if problem.task == JOINT:
            drawn = problem.cells_at(problem.for_draws.streamed, states)
            trace = Trace(drawn[..., None], np.zeros(1, np.int64), trace.log_weights)
        whole = assembled(marginals, cells, expectations)
        return replace(whole, exact=False, doubts=doubts, trace=trace)


def _in_batches(states: np.ndarray, log_weights: Floats | None) -> NewDraws:
    chains, length, _ = states.shape
    batches = 1 if chains >= MIN_CHAINS else BATCHES
    groups = batches * np.arange(chains)[:, None] + batches * np.arange(length) // length
    flat_weights = None if log_weights is None else log_weights.ravel()
    return NewDraws(states.reshape(chains * length, -1), groups.ravel(), flat_weights)


class _Tally:
    """Each group's weight, and its weighted sums of the cells' indicators and of the functions."""

    def __init__(self, problem: DiscreteProblem) -> None:
        self._problem, self._columns = problem, problem.for_draws.streamed
        self._cells = len(problem.cells) if problem.task == JOINT else 0
        functions = len(problem.expectations.names) if problem.expectations else 0
        self.weights = WeightSums.of(np.empty(0))
        self._totals, self._counts = np.zeros(GROUPS), np.zeros((GROUPS, self._cells))
        # The first and second moments are about the first draw's value, so no digits cancel.
        self._moments, self._shifts = np.zeros((2, functions, GROUPS)), np.full(functions, np.nan)
        self._reach = np.zeros(functions)  # the furthest that any draw's value has been from it

    def add(self, draws: NewDraws) -> None:
        if not (count := len(draws.states)):
            return
        groups, weights, before = draws.groups % GROUPS, np.ones(count), self.weights.log_largest
        if draws.log_weights is None:
            self.weights += WeightSums(count, 0.0, np.full(3, float(count)))
        else:
            self.weights += WeightSums.of(draws.log_weights)
            weights = np.exp(draws.log_weights - self.weights.log_largest)
        if self.weights.log_largest > before:
            for sums in (self._totals, self._counts, self._moments):
                sums *= exp(before - self.weights.log_largest)
        self._totals += np.bincount(groups, weights, GROUPS)
        if self._cells:
            cells = self._problem.cells_at(self._columns, draws.states)
            np.add.at(self._counts.ravel(), groups * self._cells + cells, weights)
        for index, values in enumerate(self._problem.functions_at(self._columns, draws.states)):
            if np.isnan(self._shifts[index]):
                self._shifts[index] = values[0]
            values = values - self._shifts[index]
            self._reach[index] = max(self._reach[index], np.abs(values).max())
            self._moments[0, index] += np.bincount(groups, weights * values, GROUPS)
            self._moments[1, index] += np.bincount(groups, weights * values * values, GROUPS)

    def estimates(
        self, doubts: tuple[Doubt, ...], *, is_chain: bool
    ) -> tuple[Estimate | None, Estimate | None]:
        """Return those of the cells and of the expectations."""
        drawn = self._totals > 0
        # Chains that did not mix tell no more than their starts.
        ess = float(drawn.sum()) if doubts and is_chain else self.weights.ess
        return (
            self._of_cells(self._ratios(self._counts), ess, doubts) if self._cells else None,
            self._of_functions(self._ratios(self._moments[0].T), ess)
            if len(self._shifts)
            else None,
        )

    def _ratios(self, sums: Floats) -> RatioSums:
        drawn = self._totals > 0
        return RatioSums.of(np.log(self._totals[drawn]), sums[drawn] / self._totals[drawn, None])

    def _of_cells(self, ratios: RatioSums, ess: float, doubts: tuple[Doubt, ...]) -> Estimate:
        problem = self._problem
        each = np.split(possible_states(problem.graph), problem.first_state[1:-1])
        asked = np.flatnonzero(problem.is_asked)
        possible = reduce(np.logical_and.outer, [each[variable] for variable in asked]).ravel()
        # A draw as heavy as the largest so far may yet fall in any cell.
        errors = np.hypot(ratios.standard_errors, 1 / self.weights.sums[0])
        is_uncertain = uncertain_states(problem.cells, possible)
        values, ess = np.clip(ratios.values, 0, 1), min(ess, ratios.ess)
        return with_errors(values, errors, ratios.degrees_of_freedom, ess, is_uncertain, doubts)

    def _of_functions(self, ratios: RatioSums, ess: float) -> Estimate:
        problem = self._problem
        assert problem.expectations
        squares = self._moments[1].sum(1) / self._totals.sum()
        deviations = np.sqrt(np.maximum(squares - ratios.values**2, 0))
        # A function that never varied in the draws may yet, as with the indicator of a rare event.
        reach = np.where(self._reach > 0, self._reach, problem.expectations.ranges)
        reach = np.where(reach > 0, reach, 1.0) * [bool(scope) for scope in problem.function_scopes]
        errors = np.hypot(ratios.standard_errors, 2 * reach / min(ess, self.weights.sums[0]))
        values = ratios.values + self._shifts
        return Estimate(
            values=values,
            standard_errors=errors,
            intervals=student_intervals(values, errors, ratios.degrees_of_freedom),
            degrees_of_freedom=ratios.degrees_of_freedom,
            scales=deviations,
        )
