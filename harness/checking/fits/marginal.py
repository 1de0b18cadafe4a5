"""One variable's draws against its true marginal.

Draws are judged by their true CDF, which is uniform for a right fit. So skew and heavy tails
change nothing, and each statistic's variance is known but for the draws' autocorrelation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri, rel_entr

from harness.diagnostics.chains import MAX_R_HAT, MIN_ESS
from harness.diagnostics.intervals import student_tail
from harness.estimate import DEVIATION_TOLERANCE, Floats, Integers, Statistic, Truth
from harness.problems.continuous.problem import ContinuousProblem
from harness.truth.cdfs import MAX_SCORE, cdf_at
from harness.truth.real.published import ERRORS_IN_PRECISION

FALSE_ALARM = 0.001  # for a whole fit, by Bonferroni: half for statistics, half for empty stretches
LEVELS = np.array([0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999])
SCORE_LIMIT = 3.0  # a reference run knows the CDF no further out
DRAWS_A_DEGREE = 4  # effective draws for each degree of freedom of an estimated ESS
# A right fit excludes errors of this many deviations. An ESS of 400 is enough for that.
MARGIN, MARGIN_ERRORS = 0.3, 1.645
MIN_UNREACHED, MAX_UNREACHED = 0.01, 0.05  # of the mass: from worth a test, to never right
MAX_WINDOW = 0.25  # of a fit's own draws, so that a chain can also be far from it
MAX_KURTOSIS = 10.0  # beyond it, the moments of a right fit stray too
PLAIN_GAP = 3  # tolerances: such a gap need only be beyond chance
SUSPECT = 0.02  # the chance, for a whole fit, below which a gap is not passed either
ATOM = 1e-3


class TrueMarginal(NamedTuple):
    knots: Floats  # (3, K) as in a truth, for this variable alone
    mean: float  # this and the next two are NaN where there is none
    deviation: float
    kurtosis: float
    precision: float

    def cdf(self, values: Floats) -> Floats:
        return cdf_at(self.knots, values.reshape(1, -1)).reshape(values.shape)

    def quantile(self, levels: Floats | float) -> Floats:
        return np.interp(ndtri(levels), self.knots[2], self.knots[1])


def true_marginals(problem: ContinuousProblem, truth: Truth) -> list[TrueMarginal]:
    assert truth.values is not None and truth.draw_variances is not None
    statistic = problem.quantities.statistic
    means, variances = (truth.values[statistic == s] for s in (Statistic.MEAN, Statistic.VARIANCE))
    with np.errstate(divide="ignore", invalid="ignore"):
        kurtoses = 1 + truth.draw_variances[statistic == Statistic.VARIANCE] / variances**2
    if (knots := truth.cdf_knots) is None:  # a law on a few states
        states, shares = problem.summaries.states, truth.values[statistic == Statistic.CDF]
        values = np.append(np.column_stack((states, states + 0.9)), states[-1] + 1)
        scores = ndtri(np.append(shares.clip(0, 1).repeat(2), 1)).clip(-MAX_SCORE, MAX_SCORE)
        knots = np.stack((0 * values, values, scores))
    curves = np.split(knots * [[0], [1], [1]], np.flatnonzero(np.diff(knots[0])) + 1, axis=1)
    parts = zip(curves, means, np.sqrt(variances), kurtoses, strict=True)
    return [TrueMarginal(*part, truth.precision) for part in parts]


class Stretch(NamedTuple):
    """An interval of a variable, by the true CDF at its ends."""

    low: float
    high: float

    @property
    def mass(self) -> float:
        return self.high - self.low


def ess_of(series: Floats) -> float:
    """Return ArviZ's ESS of (chains, draws), without its credit for antithetic draws."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.fmin(array_stats.ess(series.astype(float), method="mean"), series.size))


def r_hat_of(draws: Floats) -> float:
    """ArviZ gives one chain an R-hat of NaN, so its halves stand for two."""
    if len(draws) == 1:
        draws = draws[:, : draws.size // 2 * 2].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(array_stats.rhat(draws))


@dataclass(frozen=True, eq=False)
class Marginal:
    """An error counts when it is shown to pass the tolerance, as in a study's verdicts."""

    name: str
    draws: Floats  # (chains, draws)
    true: TrueMarginal
    count: int  # of the variables that are tested together

    @cached_property
    def _cdf_around(self) -> Floats:
        """The true CDF just below and above each draw. They differ at an atom."""
        draws, true = self.draws, self.true
        is_single = (draws.astype(np.float32) == draws).all()
        blur = (2e-7 if is_single else 1e-12) * np.abs(draws) + np.finfo(float).tiny
        if (draws == draws.round()).all() and (true.quantile(LEVELS) % 1 == 0).any():
            blur = np.full(draws.shape, 0.5)
        return true.cdf(np.stack((draws - blur, draws + blur)))

    @property
    def has_atoms(self) -> bool:
        return bool((np.diff(self._cdf_around, axis=0) > ATOM).any())

    @cached_property
    def shares(self) -> Floats:
        """The true CDF at each draw. Those at an atom are spread evenly over its jump."""
        below, above = self._cdf_around
        return below + (above - below) * np.random.default_rng(0).random(below.shape)

    @cached_property
    def _ranks(self) -> Floats:
        """The fit's own CDF at each draw, which shows how it mixes however wrong it is."""
        order = np.lexsort((self.shares.ravel(), self.draws.ravel()))
        return ((order.argsort() + 0.5) / order.size).reshape(self.draws.shape)

    @cached_property
    def _copies(self) -> Integers:
        """Of each distinct draw. Shuffled copies, as from resampling, escape ArviZ's ESS."""
        return np.unique(self.shares if self.has_atoms else self.draws, return_counts=True)[1]

    @property
    def _kish_ess(self) -> float:
        return float(self.draws.size**2 / (self._copies @ self._copies))

    @cached_property
    def ess(self) -> Floats:
        """Those of the centre and of the spread."""
        scores = ndtri(self._ranks)
        ess = np.minimum([ess_of(scores), ess_of(scores**2)], self._kish_ess)
        # Chains that have not yet crossed the posterior look well mixed about their own centre.
        return ess if ess.min() >= MIN_ESS else np.full(2, ess.min())

    @cached_property
    def _stuck_ess(self) -> float | None:
        """Chains that each mix well and yet disagree are not slow: no more draws would help."""
        if self.ess.min() >= MIN_ESS or not r_hat_of(self.draws) > MAX_R_HAT:
            return None
        each = [ess_of(ndtri(chain)[None]) for chain in self._ranks]
        return min(sum(each), self._kish_ess) if min(each) >= MIN_ESS else None

    @cached_property
    def _scores(self) -> Floats:
        return ndtri(self.shares).clip(-SCORE_LIMIT, SCORE_LIMIT)

    @cached_property
    def below_levels(self) -> Floats:
        """The share of the draws below each of the true quantiles."""
        return np.sort(self.shares, axis=None).searchsorted(LEVELS) / self.shares.size

    def _errors(self, ess: Floats) -> Floats:
        return np.sqrt(1 / ess + (self.true.precision / ERRORS_IN_PRECISION) ** 2)

    def _beyond_chance(self, tolerance: float, chance: float = FALSE_ALARM / 2) -> Floats:
        """Test the centre, the spread and each level. Return the sizes of those that fail."""
        shift, spread, shares = self._scores.mean(), self._scores.var(), self.below_levels
        spread = _nearest(1.0, spread, tolerance * np.sqrt(2)).clip(1e-12).item()
        shares = _nearest(LEVELS, shares, tolerance * np.sqrt(LEVELS * (1 - LEVELS)))
        # Roots of the deviance for one draw: the lesser of those for independent draws and for a
        # slow diffusion. A normal approximation would be too harsh on one side.
        of_spread = min(spread - 1 - np.log(spread), (spread - 1) ** 2 / spread / 2)
        of_shares = np.minimum(
            2 * (rel_entr(shares, LEVELS) + rel_entr(1 - shares, 1 - LEVELS)),
            4 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(LEVELS))) ** 2,
        )
        sizes = np.sqrt(np.abs([_nearest(0.0, shift, tolerance) ** 2, of_spread, *of_shares]))

        def failing(ess: Floats) -> Floats:
            chances = 2 * student_tail(ess / DRAWS_A_DEGREE, sizes / self._errors(ess))
            return sizes * (chances < chance / self.count / len(sizes))

        if self._stuck_ess:
            return failing(np.full(len(sizes), self._stuck_ess))
        ess = np.append(self.ess, np.full(len(LEVELS), self.ess.min()))
        for level in np.flatnonzero(failing(ess)[2:]):  # one tail may be slower than the rest
            ess[2 + level] = min(ess[2 + level], ess_of(self.shares < LEVELS[level]))
        return failing(ess)

    @cached_property
    def excess(self) -> Floats:
        """How far the centre, the spread and each level are shown to be off, or else 0."""
        return self._beyond_chance(DEVIATION_TOLERANCE)

    @cached_property
    def widest_gap(self) -> Stretch:
        """The stretch with the most mass and no draw."""
        ends = np.concatenate(([0], np.sort(self.shares, axis=None), [1]))
        at = np.diff(ends).argmax()
        return Stretch(*ends[at : at + 2].tolist())

    @cached_property
    def unreached(self) -> Stretch | None:
        """The widest gap, if the chains visit stretches like it too often to have missed it.

        This needs no ESS, which is tiny for chains that stick at the neck of a funnel.
        """
        gap, precision = self.widest_gap, self.true.precision
        is_tail = gap.low == 0 or gap.high == 1
        mass = gap.mass - precision * (np.sqrt(gap.mass) + (not is_tail) / 2)
        if mass < MIN_UNREACHED:
            return None
        if (distinct := len(self._copies)) <= len(self.draws) and self.draws.shape[1] >= MIN_ESS:
            return gap  # no chain ever moved
        width = min(mass, MAX_WINDOW)
        start = float(np.clip((self.shares <= gap.low).mean() - width / 2, 0, 1 - width))
        # The draws beside a gap may be visited twice as often as it would be.
        surprise = self._visits(start, width) * np.log(3 / 2)
        if is_tail and mass >= MAX_UNREACHED:  # all the visits to either tail went to the other
            surprise = max(surprise, self._visits(1 - width - start, width) * np.log(2))
        places = 4 if is_tail else 2 / mass
        is_shown = min(surprise, mass * distinct / 2) > np.log(
            2 * places * self.count / FALSE_ALARM
        )
        return gap if is_shown else None

    def _visits(self, start: float, width: float) -> int:
        """Count the entries to a window of ranks. Between two, the chain must go far from it."""
        distance = np.maximum(start - self._ranks, self._ranks - start - width)
        sides = np.select([distance <= 0, distance >= distance.max() / 2], [1, -1])
        return sum(int((np.diff(side[side != 0], prepend=-1) == 2).sum()) for side in sides)

    @property
    def is_off(self) -> bool:
        return bool(self.excess.any() or self.unreached)

    @property
    def is_beyond_its_ess(self) -> bool:
        return self.is_off or bool(self._beyond_chance(0.0).any())

    @property
    def error_bound(self) -> float:
        """The largest error of the centre or the spread that is not excluded, in deviations."""
        gaps = np.abs([self._scores.mean(), (self._scores.var() - 1) / np.sqrt(2)])
        return float((gaps + MARGIN_ERRORS * self._errors(self.ess)).max())

    @property
    def has_stray_draws(self) -> bool:
        """A few far draws spoil the mean or the variance, and leave the CDF as it is."""
        true = self.true
        if not (true.kurtosis < MAX_KURTOSIS and true.deviation > 0) or self.has_atoms:
            return False
        spread = np.mean((self.draws - true.mean) ** 2) / true.deviation**2
        return bool(spread - 1 > 2 * MARGIN * np.sqrt(true.kurtosis - 1))

    @cached_property
    def is_suspect(self) -> bool:
        return bool(self._beyond_chance(DEVIATION_TOLERANCE, SUSPECT).any())

    @property
    def is_close(self) -> bool:
        is_precise = self.ess.min() >= MIN_ESS and self.error_bound <= MARGIN
        return bool(is_precise and self.widest_gap.mass < MAX_UNREACHED and not self.is_suspect)


def _nearest(true: Floats | float, seen: Floats | float, tolerance: Floats | float) -> Floats:
    """Move what was seen towards the truth by the tolerance, unless the gap is plainly larger."""
    slack = np.where(np.abs(seen - true) > PLAIN_GAP * tolerance, 0.0, tolerance)
    return np.clip(true, seen - slack, seen + slack)
