"""Answers to simulated cases as forecasts of events, which the hidden draws then settle.

For a forecast q of an outcome y whose mean is the true p, E(q - y)² is E(q - p)² plus a term that
is the same for every method. In a network the events are the states. For a real variable they are
that it lies below each of five points, which all methods share. Those are the quantiles that the
most central method gives, so they owe nothing to the draw. No heavy tail can make a score large.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from harness.estimate import PROBABILITY_TOLERANCE, Estimate, Flags, Floats, Quantities, Statistic
from harness.problems.continuous.summaries import CDF_LEVELS
from harness.scoring.excess import below_zero_test
from harness.scoring.study import StoredCases

CHANCE = 1e-3  # of accusing a right method
MIN_CONFIDENCE_GAP = PROBABILITY_TOLERANCE / 2  # the noise of a hundred exact draws makes this much
MAX_FOLLOWED = 0.8  # noise never lowers this share, but a slight shortfall is not worth a finding
BIN_EDGES = np.arange(0.05, 1, 0.1)  # so that the bins stand for 0%, 10%, ... 100%
MAX_SCORE = 5.0  # stands for the normal score of a CDF that is 0 or 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    forecasts: Floats  # (bins,) the mean of each bin that has any
    frequencies: Floats  # (bins,) how often those events came true
    errors: Floats  # (bins,) the standard errors of the gaps, between cases
    confidence: float  # the mean probability that it gave to the side that it thought likelier
    accuracy: float  # how often that side came true
    is_miscalibrated: bool  # these two are shown to differ
    # How far it moves from the prior, as a share of how far it should. NaN unless shown to be low.
    followed: float

    @property
    def is_too_sure(self) -> bool:
        return self.is_miscalibrated and self.confidence > self.accuracy


def rows_of(answers: Sequence[Estimate | None], name: str, shape: tuple[int, ...]) -> Floats:
    """Stack an array of each answer, with NaN where there is none."""
    table = np.full((len(answers), *shape), np.nan)
    for row, answer in zip(table, answers, strict=True):
        if (numbers := getattr(answer, name, None)) is not None and numbers.size:
            row[:] = numbers
    return table


class Events:
    """K events in each of the first C cases. `answers` yields each method's answers to them."""

    def __init__(
        self,
        quantities: Quantities,
        cases: StoredCases,
        count: int,
        answers: Iterable[Sequence[Estimate | None]],
    ) -> None:
        assert cases.outcomes is not None
        outcomes, statistic = cases.outcomes[:count], quantities.statistic
        self._quantities = quantities
        self._is_fixed = quantities.is_probability & quantities.asked & np.isfinite(outcomes[0])
        self._is_level = (statistic == Statistic.CDF) & np.isnan(outcomes[0])
        self.outcomes = outcomes[:, self._is_fixed]  # (C, K)
        rough = cases.rough_answers[:count]
        known = self.outcomes[: len(rough)]
        priors = (self.outcomes.sum(0) - known) / max(count - 1, 1)
        if self._is_level.any():
            is_mean = statistic == Statistic.MEAN
            is_discrete = np.isin(quantities.variable, quantities.variable[self._is_fixed])
            self._is_real = (quantities.asked & ~is_discrete)[is_mean]
            draws = outcomes[:, is_mean][:, self._is_real, None]
            self._points = self._shared_points(answers, count)  # (C, V, levels)
            below = (draws <= self._points).reshape(count, -1)
            self.outcomes = np.hstack((self.outcomes, below))
            others = [(draws <= at).sum(0).ravel() for at in self._points[: len(rough)]]
            shares = np.reshape(others, below[: len(rough)].shape) - below[: len(rough)]
            priors = np.hstack((priors, shares / max(count - 1, 1)))
        self._priors = priors  # by the other cases
        self._shifts = np.nan_to_num(self.forecasts(rough) - priors)

    def _knots(self, answers: Sequence[Estimate | None]) -> tuple[Floats, Floats, Floats]:
        """Return points and normal scores (C, V, levels) of each CDF, and the deviations (C, V, 1).

        An answer with only a mean and a variance stands for a normal law.
        """
        values = rows_of(answers, "values", (len(self._quantities),))
        means, variances = (
            values[:, self._quantities.statistic == kind, None]
            for kind in (Statistic.MEAN, Statistic.VARIANCE)
        )
        shape = len(self._is_real), len(CDF_LEVELS)
        points = rows_of(answers, "cdf_points", shape)
        scores = ndtri(values[:, self._is_level].reshape(points.shape).clip(0, 1))
        has_cdf = ~np.isnan(points + scores.clip(-1, 1)).any(2, keepdims=True)
        spans = np.ptp(points, 2, keepdims=True) / np.ptp(ndtri(CDF_LEVELS))
        deviations = np.where(np.isfinite(variances), np.sqrt(variances.clip(0)), spans)
        points = np.where(has_cdf, points, means + deviations * ndtri(CDF_LEVELS))
        scores = np.where(has_cdf, scores.clip(-MAX_SCORE, MAX_SCORE), ndtri(CDF_LEVELS))
        return points[:, self._is_real], scores[:, self._is_real], deviations[:, self._is_real]

    def _shared_points(self, answers: Iterable[Sequence[Estimate | None]], count: int) -> Floats:
        """Take those of the method that is nearest to the median, or of two, the less sure."""
        padded = ([*each, *[None] * (count - len(each))] for each in [[], *answers])
        points = np.ma.masked_invalid([self._knots(each)[0] for each in padded])
        distances = np.abs(points - np.ma.median(points, axis=0)).sum(3, keepdims=True)
        nearest = (distances - 1e-6 * (points[..., -1:] - points[..., :1])).argmin(0)
        return np.take_along_axis(points.filled(0.0), nearest[None], 0)[0]

    def forecasts(self, answers: Sequence[Estimate | None]) -> Floats:
        """Return (answers, K) for the first cases, with NaN where an answer says nothing."""
        fixed = rows_of(answers, "values", (len(self._quantities),))[:, self._is_fixed]
        if not self._is_level.any():
            return fixed
        points, scores, deviations = self._knots(answers)
        wanted = self._points[: len(answers)]
        inside = wanted.clip(points[..., :1], points[..., -1:])
        low = ((points[..., None, :] <= inside[..., None]).sum(-1) - 1).clip(0)
        ends = [low, np.minimum(low + 1, len(CDF_LEVELS) - 1)]
        left, right = (np.take_along_axis(points, end, 2) for end in ends)
        lower, upper = (np.take_along_axis(scores, end, 2) for end in ends)
        with np.errstate(divide="ignore", invalid="ignore"):
            along = np.where(right > left, (inside - left) / (right - left), 0)
            beyond = np.where(wanted == inside, 0, (wanted - inside) / deviations)
        shares = ndtr(lower + along * (upper - lower) + beyond)
        return np.hstack((fixed, shares.reshape(len(answers), self._points[0].size)))

    def calibration(self, forecasts: Floats) -> Calibration:
        """Judge forecasts (replicates, cases, K). Only the cases are taken to be independent."""
        is_known: Flags = np.isfinite(forecasts)
        count, forecasts = forecasts.shape[1], np.nan_to_num(forecasts)
        gaps = (forecasts - self.outcomes[:count]) * is_known
        size = len(BIN_EDGES) + 1
        cells = (np.searchsorted(BIN_EDGES, forecasts) + size * np.arange(count)[:, None]).ravel()
        counts, sums, gap_sums = (
            np.bincount(cells, each.ravel(), count * size).reshape(count, size)
            for each in (is_known, forecasts, gaps)
        )
        is_used = counts.any(0)
        counts, sums, gap_sums = counts[:, is_used], sums[:, is_used], gap_sums[:, is_used]
        totals = counts.sum(0)
        bin_gaps = gap_sums.sum(0) / totals
        confidence = float(np.maximum(forecasts, 1 - forecasts)[is_known].mean())
        overshoots = (np.sign(forecasts - 0.5) * gaps).sum((0, 2)) * count / is_known.sum()
        chance = 2 * min(below_zero_test(overshoots), below_zero_test(-overshoots))
        return Calibration(
            forecasts=sums.sum(0) / totals,
            frequencies=sums.sum(0) / totals - bin_gaps,
            errors=np.sqrt(np.square(gap_sums - bin_gaps * counts).sum(0)) / totals,
            confidence=confidence,
            accuracy=confidence - float(overshoots.mean()),
            is_miscalibrated=chance < CHANCE and abs(overshoots.mean()) > MIN_CONFIDENCE_GAP,
            followed=self._followed(gaps, is_known),
        )

    def _followed(self, gaps: Floats, is_known: Flags) -> float:
        """The prior is perfectly calibrated, so ignoring the evidence takes a test of its own.

        A right method's errors do not lean against the way that a rough answer leaves the prior.
        """
        count = min(gaps.shape[1], len(self._shifts))
        shifts = self._shifts[:count] * is_known[:, :count]
        leanings = (gaps[:, :count] * shifts).sum((0, 2))
        if below_zero_test(leanings) > CHANCE:
            return np.nan
        warranted = ((self.outcomes[:count] - self._priors[:count]) * shifts).sum()
        followed = 1 + leanings.sum() / warranted if warranted > 0 else np.nan
        return max(float(followed), 0.0) if followed < MAX_FOLLOWED else np.nan
