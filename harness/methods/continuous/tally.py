"""From sums by group to quantities with error bars, and a bounded trace."""

from copy import copy
from typing import Any

import numpy as np

from harness.diagnostics.codes import Code
from harness.diagnostics.intervals import NORMAL_QUANTILE, student_intervals, wilson_intervals
from harness.diagnostics.pareto import MAX_PARETO_K, largest, pareto_k
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats, Integers, Statistic, Trace
from harness.kernels.sampling.quantiles import resample, sorted_quantiles
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.summaries import ROUNDING, Summaries

type Block = tuple[Any, ...]

MIN_GROUPS = 8  # with fewer, the error bars are mostly noise
MAX_TRACE_DRAWS = 2**17  # ArviZ then takes a fraction of a second
MAX_TRACE_NUMBERS = 2**21  # 16 MiB of kept draws
MIN_TRACE_DRAWS = 2**11  # of each variable: fewer say little of mixing
# A model's arrays are all kept if that takes at most 64 MiB. Of more, the first 16 MiB are.
MAX_WHOLE_COLUMNS, MAX_TRACE_COLUMNS = 4096, 1000
RARE_COUNT = 10  # of draws on one side of a point, below which groups' spread misleads
UNSEEN_DRAWS = 2  # that a latent's rare state may have missed by chance: Agresti and Coull's count
PILOT_DRAWS = 4096  # they put a CDF point within about 1% of its level
MAX_PILOT_NUMBERS = 2**18  # a few milliseconds of sorting
MIN_PILOT_DRAWS = 32  # however wide the model, so that the five points differ
# A tail is fitted only when one draw holds this share of the variance, among this many.
SUSPECT_SHARE, MIN_DRAWS_FOR_TAIL = 0.05, 1000


def place_points(
    summaries: Summaries,
    values: Floats,
    weights: Floats,
    ess: float,
    picks: Floats,
    points: Floats,
    medians: Floats,
) -> None:
    """Fill in weighted draws' CDF points (rows, P) and medians, by way of picks (rows, m)."""
    resample(values, weights, ess, picks)
    picks.sort()
    sorted_quantiles(picks, summaries.levels, ROUNDING, points, medians)


def empty_points(summaries: Summaries) -> Floats:
    """Return an array (rows, P), which holds the points already if the problem fixes them."""
    return np.tile(np.append(summaries.states, summaries.levels), (summaries.rows, 1))


class Pilot:
    """Holds back a run's first draws until they can place its CDF points. None is wasted.

    A block is the draws (rows, n), their weights or None, and whatever else its tally takes.
    """

    def __init__(self, summaries: Summaries) -> None:
        self._summaries, self.points = summaries, empty_points(summaries)
        self._is_placed = not len(summaries.levels)
        self._room = max(MAX_PILOT_NUMBERS // summaries.rows, MIN_PILOT_DRAWS)
        self._blocks: list[Block] = []
        self._count, self._ess = 0, 0.0

    def admit(
        self, values: Floats, weights: Floats | None, *rest: Any, ess: float | None = None
    ) -> list[Block]:
        """Return the blocks that can now be tallied. `ess` is of all the weighted draws so far."""
        if self._is_placed:
            return [(values, weights, *rest)]
        self._blocks.append(tuple(map(copy, (values, weights, *rest))))
        self._count += values.shape[1]
        self._ess = ess or float(self._count)
        return self.release() if self._ess >= PILOT_DRAWS or self._count >= self._room else []

    def rescale(self, factor: float) -> None:
        for _, weights, *_ in self._blocks:
            weights *= factor

    def release(self) -> list[Block]:
        """Place the points by the draws so far, and return the blocks that were held."""
        blocks, self._blocks = self._blocks, []
        if blocks:
            draws, shares, *_ = zip(*blocks, strict=True)
            values, rows = np.hstack(draws), len(self.points)
            weights = np.ones(self._count) if shares[0] is None else np.concatenate(shares)
            picks, medians = np.empty((rows, min(self._count, PILOT_DRAWS))), np.empty(rows)
            place_points(self._summaries, values, weights, self._ess, picks, self.points, medians)
            self._is_placed = True
        return blocks


def empty_sums(summaries: Summaries, groups: int) -> Floats:
    return np.zeros((summaries.rows, 2 + len(summaries.point_names), groups))


def group_estimates(summaries: Summaries, sums: Floats, totals: Floats, shifts: Floats) -> Floats:
    """Return each group's estimate (Q, groups), such that their plain mean is the pooled one.

    `totals` are the groups' weights: (groups,), or (rows, 1, groups). A ratio of sums, and a
    variance, are not linear in the groups, so they are linearised about the pooled values.
    """
    mean_total = totals.mean(axis=-1, keepdims=True)
    pooled = sums.mean(axis=-1, keepdims=True) / mean_total
    table = pooled + (sums - pooled * totals) / mean_total
    table[:, 1] += pooled[:, 0] * (pooled[:, 0] - 2 * table[:, 0])
    table[:, 0] += shifts[:, None]
    return summaries.pack(table)


def pooled_estimate(summaries: Summaries, by_group: Floats, ess: Floats | float) -> Estimate:
    """Pool independent groups' estimates (Q, groups)."""
    groups, values = by_group.shape[1], by_group.mean(axis=1)
    errors = by_group.std(axis=1, ddof=1) / np.sqrt(groups)
    return within_range(summaries, values, errors, groups - 1, ess)


def within_range(
    summaries: Summaries, values: Floats, errors: Floats, freedom: float, ess: Floats | float
) -> Estimate:
    """Undo rounding past a quantity's range. Groups say little of rare events; counts say more."""
    quantities, statistic = summaries.quantities, summaries.quantities.statistic
    for index in np.flatnonzero(~np.isfinite(values)):
        raise NoAnswer(
            f"{quantities.variables[quantities.variable[index]]} is NaN or infinite in some draws. "
            "Check that it is defined wherever the density is positive, and that the posterior "
            "is proper."
        )
    draws, is_cdf = np.broadcast_to(np.maximum(ess, 1.0), values.shape), quantities.is_probability
    if len(summaries.latent_rows):
        # A state that no draw took is judged by the lowest ESS of the variables that did move.
        means = np.flatnonzero(statistic == Statistic.MEAN)
        means = means[values[means + 1] > (ROUNDING * values[means]) ** 2]
        sizes = values[means + 1] / np.maximum(errors[means], 1e-150) ** 2
        is_latent = np.isin(quantities.variable, summaries.latent_rows)
        draws = np.where(is_latent, max(sizes.min(), 1.0) if len(sizes) else draws, draws)
        errors[is_latent] = np.hypot(errors[is_latent], UNSEEN_DRAWS / draws[is_latent])
    intervals = student_intervals(values, errors, freedom)
    values = np.where(is_cdf | (statistic == Statistic.VARIANCE), np.maximum(values, 0), values)
    values[is_cdf] = np.where(np.abs(values[is_cdf] - 1) < 1e-12, 1.0, values[is_cdf])
    is_rare = is_cdf & (np.minimum(values, 1 - values) * draws < RARE_COUNT)
    # An expectation that was 0 in every draw, or 1, is taken for an event.
    is_rare |= (statistic == Statistic.EXPECTATION) & (errors == 0) & np.isin(values, (0, 1))
    low, high = wilson_intervals(np.minimum(values[is_rare], 1), draws[is_rare])
    intervals[:, is_rare] = (
        np.fmin(low, intervals[0, is_rare]),
        np.fmax(high, intervals[1, is_rare]),
    )
    intervals[:, is_cdf] = intervals[:, is_cdf].clip(0, 1)
    errors[is_rare] = np.fmax(errors[is_rare], (high - low) / (2 * NORMAL_QUANTILE))
    return Estimate(
        values=values, standard_errors=errors, intervals=intervals, degrees_of_freedom=freedom
    )


def trace_columns(summaries: Summaries) -> Integers:
    asked = np.flatnonzero(summaries.asked)
    return asked if len(asked) <= MAX_WHOLE_COLUMNS else asked[:MAX_TRACE_COLUMNS]


def trace_capacity(columns: Integers) -> int:
    return min(MAX_TRACE_DRAWS, max(MAX_TRACE_NUMBERS // max(len(columns), 1), MIN_TRACE_DRAWS))


class TailWatch:
    """Keeps the first draws of the asked variables and of the expectations."""

    def __init__(self, problem: ContinuousProblem) -> None:
        summaries, self._model = problem.summaries, problem.model
        self._names = summaries.quantities.variables
        self.columns = trace_columns(summaries)
        extra = np.arange(len(summaries.variables), len(self._names))
        self._rows = np.append(self.columns, extra)
        self.room = trace_capacity(self._rows)
        self._blocks: list[Floats] = []

    def keep(self, values: Floats) -> None:
        """Take draws (rows, n) while there is room for all n."""
        if self.room >= (count := values.shape[1]) > 0:
            self._blocks.append(values[self._rows])
            self.room -= count

    def trace(self, chains: int, log_weights: Floats | None = None) -> Trace:
        draws = np.hstack(self._blocks)[: len(self.columns)].reshape(len(self.columns), -1, chains)
        return Trace(np.ascontiguousarray(draws.T), self.columns, log_weights)

    def doubts(self, weights: Floats | None = None) -> tuple[Doubt, ...]:
        """Doubt a mean whose variance seems infinite: the central limit theorem fails for it."""
        if not self._model.has_variance:
            text = f"{self._model.name} has no variance, so only its CDF has error bars that hold."
            return (Doubt(Code.HEAVY_TAILS, text),)
        draws = np.hstack(self._blocks)
        if weights is not None:
            draws, weights = draws[:, weights > 0], weights[weights > 0]
        if draws.shape[1] < MIN_DRAWS_FOR_TAIL:
            return ()
        sizes = np.abs(draws - np.average(draws, 1, weights, keepdims=True))
        if weights is not None:
            sizes *= weights
        shares = sizes.max(axis=1) ** 2 / np.maximum(np.einsum("rn,rn->r", sizes, sizes), 1e-300)
        if self._model.is_drawn is not None:  # a latent's rare state is no tail
            shares *= (draws != draws.round()).any(axis=1) | (np.ptp(draws, 1) > MIN_DRAWS_FOR_TAIL)
        # A chain that is stuck in the tail repeats its draw, so count each value once.
        worst = int(shares.argmax())
        distinct = np.unique(sizes[worst])
        if len(distinct) < MIN_DRAWS_FOR_TAIL or (
            distinct[-1] ** 2 < SUSPECT_SHARE * (distinct @ distinct)
        ):
            return ()
        shape = pareto_k(largest(distinct), len(distinct))
        if shape is None or shape <= MAX_PARETO_K:
            return ()
        text = (
            f"{self._names[self._rows[worst]]} has a heavy tail (Pareto k = {shape:.2f}, above the "
            f"limit of {MAX_PARETO_K}): its mean or variance may not exist, and then their error "
            "bars do not hold."
        )
        return (Doubt(Code.HEAVY_TAILS, text),)
