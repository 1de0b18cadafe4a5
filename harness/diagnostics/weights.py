"""Estimates and diagnostics from weighted draws, kept as sums of a fixed size."""

from dataclasses import dataclass
from math import exp, inf, log, sqrt
from typing import Self

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Floats

MIN_ESS = 100  # below this, the error bars are themselves too noisy to trust
# Error bars rest on the squared weights. When a handful of draws hold most of those, and those
# draws are heavy enough to move an answer, heavier ones are probably still to come.
MIN_ESS_OF_SQUARES = 12
MAX_SHARE_OF_ONE_DRAW = 0.002
POWERS = np.array([1, 2, 4])


def _rescaling(first: float, second: float) -> tuple[float, float, float]:
    """Return the larger of two log scales, and what brings each to it."""
    top = max(first, second)
    return (top, 1.0, 1.0) if top == -inf else (top, exp(first - top), exp(second - top))


@dataclass(frozen=True, eq=False)
class WeightSums:
    count: int  # draws, those of zero weight too
    log_largest: float
    sums: Floats  # (3,) of the POWERS of weight / largest weight

    @classmethod
    def of(cls, log_weights: Floats) -> Self:
        top = float(log_weights.max(initial=-inf))
        weights = np.exp(log_weights - top) if top > -inf else np.zeros(0)
        squares = weights * weights
        return cls(
            len(log_weights), top, np.array([weights.sum(), squares.sum(), squares @ squares])
        )

    def __add__(self, other: Self) -> Self:
        top, mine, theirs = _rescaling(self.log_largest, other.log_largest)
        sums = self.sums * mine**POWERS + other.sums * theirs**POWERS
        return type(self)(self.count + other.count, top, sums)

    @property
    def ess(self) -> float:
        """Kish's effective sample size: 0 when no weight is positive."""
        return float(self.sums[0] ** 2 / self.sums[1]) if self.sums[1] else 0.0

    @property
    def log_total(self) -> float:
        return self.log_largest + log(self.sums[0]) if self.sums[0] else -inf

    @property
    def log_mean(self) -> float:
        return self.log_total - log(self.count)

    @property
    def log_mean_error(self) -> float:
        """The standard error of `log_mean`, by the delta method."""
        if self.count == 1:
            return 1.0
        return sqrt(max(self.count / self.ess - 1, 0) / (self.count - 1))

    def doubts(self, advice: str) -> tuple[Doubt, ...]:
        size = f"the effective sample size of {self.count:,} draws is {self.ess:,.0f}"
        if self.ess < MIN_ESS:
            code, cause = Code.TOO_SHORT, "Too few draws"
            if self.ess < self.count / 2:
                code, cause = Code.LOW_ESS, "The weights collapsed"
            return (Doubt(code, f"{cause}: {size}, and error bars need {MIN_ESS}. {advice}"),)
        share = 1 / self.sums[0]
        if self.sums[1] ** 2 / self.sums[2] < MIN_ESS_OF_SQUARES and share > MAX_SHARE_OF_ONE_DRAW:
            text = (
                f"The weights collapsed onto a few draws: {size}, and one holds {share:.1%} of "
                f"the weight, so the error bars may be too small. {advice}"
            )
            return (Doubt(Code.HEAVY_WEIGHTS, text),)
        return ()

    def group_doubts(self, name: str, needed: float, ess: float, advice: str) -> tuple[Doubt, ...]:
        """For the weights of independent groups of draws, whose own ESS is given."""
        if self.ess >= needed and ess >= MIN_ESS:
            return ()
        text = (
            f"The {self.count:,} {name} disagree or are too few: their effective number is "
            f"{self.ess:.0f} and the effective sample size {ess:,.0f}, where error bars need "
            f"{needed:.0f} and {MIN_ESS}. {advice}"
        )
        return (Doubt(Code.LOW_ESS, text),)


@dataclass(frozen=True, eq=False)
class RatioSums:
    """For self-normalised estimates from independent groups of draws, or from single draws.

    Each group has a total weight W, and for each quantity a weighted total S.
    """

    groups: int
    log_scale: float  # W and S are in units of its exponential
    weights: Floats  # (2,) the sums of W and W²
    totals: Floats  # (3, Q) the sums of S, S² and S·W

    @classmethod
    def of(cls, log_weights: Floats, means: Floats) -> Self:
        """Sum groups from their total weights (groups,) and weighted means (groups, Q)."""
        top = float(log_weights.max(initial=-inf))
        is_live = log_weights > -inf
        weights, means = np.exp(log_weights[is_live] - top), means[is_live]
        squares = weights * weights
        totals = np.stack((weights @ means, squares @ (means * means), squares @ means))
        return cls(len(log_weights), top, np.array([weights.sum(), squares.sum()]), totals)

    def __add__(self, other: Self) -> Self:
        top, mine, theirs = _rescaling(self.log_scale, other.log_scale)
        powers = np.array([[1], [2], [2]])
        return type(self)(
            self.groups + other.groups,
            top,
            self.weights * [mine, mine**2] + other.weights * [theirs, theirs**2],
            self.totals * mine**powers + other.totals * theirs**powers,
        )

    @property
    def values(self) -> Floats:
        return self.totals[0] / self.weights[0]

    @property
    def log_total(self) -> float:
        return self.log_scale + log(self.weights[0])

    @property
    def effective_groups(self) -> float:
        return float(self.weights[0] ** 2 / self.weights[1])

    @property
    def ess(self) -> float:
        """Of probabilities: the independent draws that would give the worst of them its error."""
        values, variances = self.values, np.maximum(self.standard_errors, 1e-12) ** 2
        return float((np.maximum(values * (1 - values), 0.01) / variances).min(initial=inf))

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.effective_groups - 1, 1.0)

    @property
    def standard_errors(self) -> Floats:
        """By the delta method, corrected for the mean's being fitted to the same groups."""
        values = self.values
        scatter = self.totals[1] - 2 * values * self.totals[2] + values**2 * self.weights[1]
        correction = self.effective_groups / max(self.effective_groups - 1, 1e-3)
        return np.sqrt(np.maximum(scatter, 0) * correction) / self.weights[0]
