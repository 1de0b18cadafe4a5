"""Chains over real numbers: how many there are, and the tally of their moments and CDFs."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from harness.diagnostics.chains import ChainSummary
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats, Integers, Statistic
from harness.kernels.sampling.moments import add_lanes
from harness.methods.continuous.tally import (
    Block,
    Pilot,
    TailWatch,
    empty_sums,
    group_estimates,
    within_range,
)
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.chains import ADVICE, MIN_CHAINS, ChainRun, batches_for, require_chains
from harness.running.costs import CALL_OPERATIONS
from harness.running.phases import BURN_IN_SHARE

MAX_CHAINS, MAX_STATE_NUMBERS = 1024, 2**16  # more would leave the cache, and save no NumPy calls
BYTES_PER_QUANTITY, BYTES_PER_LATENT = 160, 48  # for each chain, with its tallies and temporaries


class ContinuousChains(ABC):
    """Independent chains side by side, with the transition that moves them."""

    count: int
    operations: float  # of one move of one chain
    advice = ADVICE
    burn_in_share = BURN_IN_SHARE  # of the budget, unless `ample_burn_in` moves come first
    ample_burn_in: float = 2000  # twice what Stan and PyMC take to adapt
    unstarted_modes: Floats | None = None  # (V, modes) found, but with no chain to start on them

    @abstractmethod
    def move(self, is_adapting: bool) -> None:
        """Make one step of every chain. Only in burn-in may the transition adapt."""

    @abstractmethod
    def values(self) -> Floats:
        """Return the present states (variables, count), on the original scale."""

    def burn_in(self, steps: int) -> None:
        for _ in range(steps):
            self.move(is_adapting=True)

    def stretch(self, budget: Budget) -> int:
        return budget.samples_per_stretch(self.count * self.operations + 2 * CALL_OPERATIONS)

    @property
    def divergent_paths(self) -> int:
        """Since the burn-in, if the transition follows paths."""
        return 0

    def conditional_means(self) -> Floats | None:
        """Return what the last move expected of each value, if that is known."""
        return None

    def report(self) -> Estimate:
        """Return what only the transition knows: its `doubts`, `details` and `answered_by`."""
        return Estimate()


def chain_count(problem: ContinuousProblem, budget: Budget, operations: float, moves: float) -> int:
    """Return as many chains as can each make that many moves, since each pays its own burn-in."""
    most = min(MAX_CHAINS, MAX_STATE_NUMBERS / problem.summaries.rows)
    count = max(min(budget.expected_samples(operations) / moves, most), MIN_CHAINS)
    return int(count if count < 16 else count // 8 * 8)


def require_room(problem: ContinuousProblem, budget: Budget, count: int, latents: int = 0) -> None:
    """Decline more chains than fit in memory."""
    tallies = BYTES_PER_QUANTITY * len(problem.quantities.variable) * batches_for(count)
    require_chains(budget, count, tallies + BYTES_PER_LATENT * latents)


class MomentRun(ChainRun):
    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        chains: ContinuousChains,
        burn_in: int | None,
    ) -> None:
        super().__init__(
            budget, chains.count, burn_in, share=chains.burn_in_share, ample=chains.ample_burn_in
        )
        self._problem, self._chains, summaries = problem, chains, problem.summaries
        self._pilot = Pilot(summaries)
        self._sums = np.stack([empty_sums(summaries, chains.count)] * self.segments)
        self._extras = np.zeros((self.segments, summaries.rows, 3, chains.count))
        self._shifts = np.empty(0)  # the first draws' medians
        self._lowest, self._highest = np.full((2, summaries.rows, 1), [[[np.inf]], [[-np.inf]]])
        self._watch = TailWatch(problem)
        # The trace takes fewer chains rather than shorter ones, since ESS is judged along them.
        length = max(budget.expected_samples(chains.operations) / chains.count, 1)
        self._traced = int(min(max(self._watch.room / length, MIN_CHAINS), chains.count))

    @property
    def chains(self) -> ContinuousChains:
        return self._chains

    def stretch(self) -> int:
        return self._chains.stretch(self.budget)

    def move(self, steps: int, segment: int | None) -> None:
        chains = self._chains
        if segment is None:
            chains.burn_in(steps)
            return
        for _ in range(steps):
            chains.move(is_adapting=False)
            values = np.ascontiguousarray(self._problem.expectations.appended(chains.values()))
            means = chains.conditional_means()
            if means is not None and len(means) < len(values):
                means = np.vstack((means, values[len(means) :]))
            if not len(self._shifts):
                self._shifts = np.median(values, axis=1)
            self._add(self._pilot.admit(values, None, means, segment))
            self._watch.keep(values[:, : self._traced])
            if chains.unstarted_modes is not None:
                self._lowest = np.minimum(self._lowest, values.min(axis=1, keepdims=True))
                self._highest = np.maximum(self._highest, values.max(axis=1, keepdims=True))

    def _add(self, blocks: list[Block]) -> None:
        for values, _, means, segment in blocks:
            sums, extras, points = self._sums[segment], self._extras[segment], self._pilot.points
            add_lanes(
                values, values if means is None else means, self._shifts, points, sums, extras
            )

    def pool(self, segments: Integers, draws: int) -> Estimate:
        self._add(self._pilot.release())
        summaries, length = self._problem.summaries, sum(self.phases.draws)
        means = self._estimates(segments)
        # The halves may differ in length, so they are set about the mean of the whole.
        change = self._estimates(segments[1:]) - self._estimates(segments[:1])
        halves = np.stack((means - change / 2, means + change / 2))
        variances = self._draw_variances(length)
        summary = ChainSummary(halves, variances, draws, summaries.quantities, self._chains.advice)
        values, errors = summary.values, summary.standard_errors
        estimate = within_range(summaries, values, errors, summary.count - 1, ess=length)
        if not np.isfinite(errors).all():
            raise NoAnswer("The chains ran off to infinity. Check that the posterior is proper.")
        doubts = self._frozen(summary) or summary.doubts or self._missed_mode(summary)
        report = self._chains.report()
        return replace(
            estimate,
            cdf_points=summaries.reported(self._pilot.points),
            doubts=doubts + report.doubts or self._watch.doubts(),
            trace=self._watch.trace(self._traced),
            details=report.details,
            answered_by=report.answered_by,
        )

    def _estimates(self, segments: Integers) -> Floats:
        """Return each batch's estimates (batches, chains, Q), from these (halves, batches)."""
        summaries, shifts = self._problem.summaries, self._shifts
        sums = np.concatenate(self._sums[segments].sum(axis=0), axis=2)
        # The first moment is taken from the conditional means, where the chains give them.
        expected = np.concatenate(self._extras[segments, :, 2:].sum(axis=0), axis=2)
        totals = np.take(self.phases.draws, segments).sum(axis=0).repeat(self.count)
        estimates = group_estimates(summaries, sums, totals, shifts)
        pooled = expected.sum(axis=2) / totals.sum()
        means = shifts[:, None] + pooled + (expected[:, 0] - pooled * totals) / totals.mean()
        rows, columns = summaries.pack(np.indices(sums.shape[:2], float).transpose(1, 2, 0)).T
        estimates[columns == 0] = means[rows[columns == 0].astype(int)]
        return estimates.T.reshape(segments.shape[1], self.count, -1)

    def _draw_variances(self, draws: float) -> Floats:
        features = self._sums.sum(axis=0).mean(axis=2) / draws
        first, second = features[:, :2].T
        third, fourth = self._extras[:, :, :2].sum(axis=0).mean(axis=2).T / draws
        variance = second - first**2
        central = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        table = features * (1 - features)
        # Between two far modes (x − mean)² hardly varies, which would make any spread look large.
        table[:, 0], table[:, 1] = variance, np.maximum(central - variance**2, variance**2)
        # A deterministic that is constant but for rounding has nothing to diagnose.
        table[variance <= (1e-14 * self._shifts) ** 2] = 0
        return self._problem.summaries.pack(table)

    def _frozen(self, summary: ChainSummary) -> tuple[Doubt, ...]:
        """Chains that are all frozen in one place agree perfectly, so that is looked for apart."""
        model = self._problem.model
        variances = summary.draw_variances[summary.quantities.statistic == Statistic.MEAN]
        if sum(self.phases.draws) * self.count > 1:
            for row in model.free_rows[variances[model.free_rows] <= 0]:
                return summary.not_mixed(f"{model.variables[row]} never moved")
        return ()

    def _missed_mode(self, summary: ChainSummary) -> tuple[Doubt, ...]:
        """With fewer chains than modes, the draws must be seen to have reached the other modes."""
        if (modes := self._chains.unstarted_modes) is None:
            return ()
        model = self._problem.model
        rows = model.free_rows
        is_beyond = (modes[rows] < self._lowest[rows]) | (modes[rows] > self._highest[rows])
        for row, mode in np.argwhere(is_beyond):
            place = f"{model.variables[rows[row]]} = {modes[rows[row], mode]:.3g}"
            return summary.not_mixed(f"no draw reached the mode at {place}")
        return ()
