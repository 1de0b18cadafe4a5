"""Independent draws, weighted or not, tallied as they come. Each method brings only its draws."""

from collections.abc import Callable
from dataclasses import replace
from math import exp

import numpy as np

from harness.diagnostics.weights import WeightSums
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.sampling.moments import add_batches
from harness.methods.continuous.base import quietly, with_defined_evidence
from harness.methods.continuous.tally import (
    MIN_GROUPS,
    Block,
    Pilot,
    TailWatch,
    empty_sums,
    group_estimates,
    pooled_estimate,
)
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run

MAX_GROUPS = 64  # Student's quantile is then within 2% of the normal one
BLOCK_NUMBERS = 2**15  # so that a block stays in the processor's cache
MAX_BLOCK = 2**13  # draws: a density makes several temporaries for each
DRAWS_A_GROUP = 16  # in a block, below which the tally does not vectorise
MAX_BLOCK_NUMBERS = 2**20  # wide models take fewer groups rather than larger blocks than this
TALLY_OPERATIONS = 4.0  # for each number: two moments and five comparisons, vectorised


class IndependentRun(Run):
    """`draw(count)` returns values (V, count), and their log weights or None."""

    advice = "Raise the budget."
    is_self_normalised = True

    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        draw: Callable[[int], tuple[Floats, Floats | None]],
        operations: float,
        groups: int | None = None,
    ) -> None:
        self.problem, self._draw, self._limit = problem, draw, budget.samples or np.inf
        summaries = problem.summaries
        self._stretch = budget.samples_per_stretch(operations + TALLY_OPERATIONS * summaries.rows)
        affordable = MAX_BLOCK_NUMBERS // (DRAWS_A_GROUP * summaries.rows)
        groups = groups or min(max(affordable, MIN_GROUPS), MAX_GROUPS)
        self._groups = int(max(min(groups, self._limit), 2))
        block = np.clip(BLOCK_NUMBERS // summaries.rows, DRAWS_A_GROUP * groups, MAX_BLOCK)
        self._block = max(int(min(block, self._stretch)) // groups, 1) * groups
        self._sums, self._totals = empty_sums(summaries, self._groups), np.zeros(self._groups)
        self._sizes = np.zeros(self._groups)
        self._shifts: Floats | None = None
        self._watch, self._pilot = TailWatch(problem), Pilot(summaries)
        self._kept_log_weights: list[Floats] = []
        self._is_weighted = False
        self.weights = WeightSums.of(np.empty(0))

    @quietly
    def advance(self, spent: float) -> None:
        for _ in range(max(self._stretch // self._block, 1)):
            count = int(min(self._block, self._limit - self.samples))
            self.add(*self._draw(count))
            self.samples += count
            if self.samples >= self._limit:
                self.finished = True
                return

    def add(self, values: Floats, log_weights: Floats | None) -> None:
        count, before = values.shape[1], self.weights.log_largest
        self._sizes += np.diff(np.arange(self._groups + 1) * count // self._groups)
        self._is_weighted = log_weights is not None
        if log_weights is None:
            log_weights, weights = np.zeros(count), np.ones(count)
            self.weights += WeightSums(count, 0.0, np.full(3, float(count)))
        else:
            self.weights += WeightSums.of(log_weights)
            weights = np.exp(log_weights - self.weights.log_largest)
        if not (is_live := weights > 0).any():
            return
        if self.weights.log_largest > before:
            factor = exp(before - self.weights.log_largest)
            self._sums *= factor
            self._totals *= factor
            self._pilot.rescale(factor)
        live = np.s_[:] if is_live.all() else is_live
        if live is is_live:
            # A draw of no weight may lie where the values, or users' functions, are not finite.
            values = np.where(is_live, values, values[:, is_live.argmax(), None])
        values = np.ascontiguousarray(self.problem.expectations.appended(values))
        if self._shifts is None:
            self._shifts = values @ weights / weights.sum() * self.is_self_normalised
        self._tally(self._pilot.admit(values, weights, ess=self.weights.ess))
        if room := self._watch.room:
            self._watch.keep(values[:, live][:, :room])
            self._kept_log_weights.append(log_weights[live][:room])

    def _tally(self, blocks: list[Block]) -> None:
        assert self._shifts is not None
        for values, weights in blocks:
            add_batches(values, weights, self._shifts, self._pilot.points, self._sums, self._totals)

    def _by_group(self) -> Floats:
        assert self._shifts is not None
        totals = self._totals
        if not self.is_self_normalised:
            totals = self._sizes * np.exp(-self.weights.log_largest)
        return group_estimates(self.problem.summaries, self._sums, totals, self._shifts)

    @quietly
    def so_far(self) -> Estimate | None:
        if not self._totals.any():  # the pilot still holds back every draw
            return None
        points = self.problem.summaries.reported(self._pilot.points)
        return Estimate(values=self._by_group().mean(axis=1), cdf_points=points)

    @quietly
    def estimate(self) -> Estimate:
        if self._shifts is None:
            raise NoAnswer(f"None of the {self.samples:,} draws counted. {self.advice}")
        self._tally(self._pilot.release())
        summaries, weights, by_group = self.problem.summaries, self.weights, self._by_group()
        kept = np.concatenate(self._kept_log_weights)
        relative = np.exp(kept - kept.max()) if self._is_weighted else None
        estimate = replace(
            pooled_estimate(summaries, by_group, weights.ess),
            doubts=weights.doubts(self.advice) or self.doubts() or self._watch.doubts(relative),
            cdf_points=summaries.reported(self._pilot.points),
            ess=weights.ess,
            trace=self._watch.trace(1, kept[None] if self._is_weighted else None),
        )
        if not self._is_weighted:
            return estimate
        estimate = replace(
            estimate,
            log_evidence=weights.log_mean,
            log_evidence_standard_error=weights.log_mean_error,
        )
        return with_defined_evidence(estimate, self.problem.model)

    def doubts(self) -> tuple[Doubt, ...]:
        """Return what a method's own diagnostics add to those of the weights' sums."""
        return ()
