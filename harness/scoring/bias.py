"""Tests of a sampler's bias against its tolerance, from a few replicates of many quantities.

Each of the two findings is wrong with a chance of at most RATE, however the quantities are
correlated. The method's own standard errors can widen a margin but never narrow it, since so few
replicates could not expose a method that understates them.
"""

from bisect import bisect_left
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, chndtr, ndtr, ndtri, stdtrit

from harness.diagnostics.intervals import wilson_intervals
from harness.estimate import Flags, Floats
from harness.scoring.accuracy import Replicates

RATE = 0.01
# Each finding has two tests, which share the rate. Most goes to the one that is strong with few
# replicates; the other is strong with many, where a smaller share costs it little.
MAIN_SHARE = 0.8
MAX_FOR_SQUARES = 4  # replicates: with more, Student's test is the stronger
STEADY_BY_LUCK = 1e-3  # the chance that a spread credits a run with too many draws
POWER = 0.9  # that the forecast number of replicates decides
PRIOR_FREEDOM = 4  # a forecast's weight on the expected variance, against the replicates' R - 1
FORECASTS = np.unique(np.geomspace(2, 1e7, 200).round())  # up to the most trials of a study


class BiasTest:
    """Arrays are (J,) over the judged quantities, in the units of the pooled errors."""

    def __init__(self, replicates: Replicates, allowed: Floats) -> None:
        self.replicates, self.count = replicates, len(replicates)
        self.bias = replicates.errors.mean(0)
        self.squares = np.square(replicates.errors - self.bias).sum(0)
        # What must be shown of the errors as measured, since the truth itself may be off.
        self.inner, self.outer = allowed - replicates.blur, allowed + replicates.blur
        self.draws = replicates.draws[:, replicates.judged].sum(0)
        self.draw_variances = np.nan_to_num(replicates.draw_variances, posinf=0)
        self.effective_draws = np.maximum(self.draws, self._shown_draws())
        self.claimed = replicates.claimed_variances()[replicates.judged]  # of a run; NaN for none

    def _shown_draws(self) -> Floats:
        """Return the draws that the spread proves, as of a Rao-Blackwellised sampler."""
        replicates = self.replicates
        if self.count < 2:
            return np.zeros(len(self.bias))
        variance = self.squares / chdtri(self.count - 1, 1 - STEADY_BY_LUCK)
        # Counts can tie by luck, which proves nothing. A share far below one draw is no count.
        share = np.minimum(replicates.values, 1 - replicates.values).mean(0)
        is_fine = (share > 1e-12) | (replicates.values.min(0) > 0) & (replicates.truth < 0.5)
        is_fine &= replicates.is_probability & (share < 0.5 / self.draws)
        is_spread = variance > np.square(1e-6 * replicates.values.mean(0) / replicates.scale)
        shown = self.count * self.draw_variances / np.maximum(variance, 1e-200)
        return np.where(is_spread | is_fine, shown, 0)

    def _margin(self, rate: Floats | float) -> Floats:
        """Return the one-sided margin of Student's test."""
        freedom = self.count - 1
        # Counts that tie hide a spread of about half a count.
        hidden = self.replicates.is_probability * 0.5 * self.count / self.effective_draws
        deviations = np.maximum(np.sqrt(self.squares / freedom), hidden)
        return -stdtrit(freedom, rate) * deviations / np.sqrt(self.count)

    def is_within(self) -> Flags:
        """Flag the biases that are shown to be allowed. All must be, so the rate is not split."""
        # Mass that no replicate drew leaves no mark on their spread.
        room = self.inner + np.log(RATE) / self.effective_draws
        if self.count > MAX_FOR_SQUARES:
            return np.abs(self.bias) + self._margin(RATE) <= room
        is_near = np.sqrt(self.squares + self.count * self.bias**2) <= _radius(self.count) * room
        return is_near | (np.abs(self.bias) + self._margin((1 - MAIN_SHARE) * RATE) <= room)

    def is_beyond(self) -> Flags:
        """Flag the biases that are shown to be too large, by a weighted Bonferroni test.

        Most of the rate goes to the quantity with the largest sum of squares beyond its
        tolerance. With no such bias, that sum says nothing of the t statistic, so the choice is
        free. The idea is Kropf and Läuter's.
        """
        replicates, excess = self.replicates, np.abs(self.bias) - self.outer
        squares = self.squares + self.count * np.maximum(excess, 0) ** 2
        usual = self.outer**2 + self.count * self.draw_variances / self.draws
        rates = np.full(len(excess), (1 - MAIN_SHARE) * RATE / 2 / len(excess))
        rates[np.argmax(squares / usual)] += MAIN_SHARE * RATE / 2

        # Counts, and runs of a few stuck chains, can agree by luck. So no margin is below that of
        # independent draws, or that of the runs' own errors.
        quantiles, draws = -ndtri(rates), self.effective_draws
        least = np.fmax(self.draw_variances / draws, self.claimed / self.count)
        margins = np.maximum(self._margin(rates), quantiles * np.sqrt(least))
        shares = replicates.is_probability & np.isfinite(draws)
        seen, is_low = replicates.values.mean(0)[shares].clip(0, 1), self.bias[shares] < 0
        # Half a draw inwards: without it, Wilson's interval is too short for a count of 1 or 2.
        nearer = (seen + (is_low - 0.5) / draws[shares]).clip(0, 1)
        low, high = wilson_intervals(nearer, draws[shares], quantiles[shares])
        undrawn = -np.log(rates[shares]) / self.draws[shares] * np.where(is_low, 1 - seen, seen)
        counted = np.maximum(np.where(is_low, high - seen, seen - low), undrawn)
        margins[shares] = np.maximum(margins[shares], counted / replicates.scale[shares])
        return excess > margins

    def replicates_needed(self, can_agree: bool) -> float:
        """Forecast how many replicates in all would decide; infinite if no study could."""
        deviations = self._moderated_deviations()
        # A bias that the noise explains is taken to be none.
        noise = -ndtri(RATE / 2 / len(self.bias)) * deviations / np.sqrt(self.count)
        bias = np.where(np.abs(self.bias) > noise, np.abs(self.bias), 0)
        is_low = self.replicates.is_probability & (self.bias < 0)

        def decides(count: float) -> bool:
            errors, share = deviations / np.sqrt(count), self.count / count
            rate = RATE if count > MAX_FOR_SQUARES else (1 - MAIN_SHARE) * RATE
            room = self.inner + np.log(RATE) / self.effective_draws * share
            room += stdtrit(count - 1, rate) * errors
            within = (ndtr((room - bias) / errors) - ndtr((-room - bias) / errors)).clip(0)
            margins = np.maximum(
                -stdtrit(count - 1, MAIN_SHARE * RATE / 2) * errors,
                -np.log(RATE / len(bias)) / self.draws * share * is_low,
            )
            margins = np.fmax(
                margins, -ndtri(MAIN_SHARE * RATE / 2) * np.sqrt(self.claimed / count)
            )
            beyond = ndtr((bias - self.outer - margins) / errors)
            return bool(max(can_agree * within.prod(), beyond.max()) >= POWER)

        counts = FORECASTS[self.count < FORECASTS]
        return float(np.append(counts, np.inf)[bisect_left(counts, True, key=decides)])

    def _moderated_deviations(self) -> Floats:
        """Shrink each variance towards the claimed one, rescaled to the spread of them all."""
        independent = self.count * self.draw_variances / self.effective_draws
        expected = np.where(np.isfinite(self.claimed), self.claimed, independent)
        freedom = self.count - 1
        if freedom and expected.any():
            expected = expected * self.squares.sum() / freedom / expected.sum()
        variances = (self.squares + PRIOR_FREEDOM * expected) / (freedom + PRIOR_FREEDOM)
        return np.sqrt(np.maximum(variances, independent)).clip(1e-150)


@cache
def _radius(count: int) -> float:
    """Return the root sum of squared errors that a bias of 1 stays above, but for the rate.

    That holds whatever its variance: a small one keeps the replicates near the bias, and a large
    one seldom puts them all near the truth.
    """
    variances = np.geomspace(0.01, 10, 400)

    def excess(radius: float) -> float:
        chances = chndtr(radius**2 / variances, count, count / variances)
        return float(chances.max()) - MAIN_SHARE * RATE

    return float(brentq(excess, 0, np.sqrt(count)))
