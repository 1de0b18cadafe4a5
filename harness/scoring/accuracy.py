"""How far the replicates of one method are from the truth, and from their own error bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.diagnostics.intervals import student_intervals
from harness.estimate import (
    ROUNDING,
    Estimate,
    Flags,
    Floats,
    Integers,
    Quantities,
    Statistic,
    Truth,
)

MIN_EXPECTED_DRAWS = 10
RARE = 0.01  # missing a likelier state is a sampler's error, not its luck
# An answer is wrong when it is off by over this many tolerances, and this many standard errors.
WRONG_TOLERANCES, WRONG_ERRORS = 2, 6


@dataclass(frozen=True, eq=False)
class Moments:
    """For the K quantities that were estimated, in their own units. NaN where unknown."""

    index: Integers  # (K,) into the problem's quantities
    truth: Floats
    mean: Floats
    variance: Floats
    mse: Floats
    scale: Floats  # the unit in which errors are pooled

    @property
    def bias(self) -> Floats:
        return self.mean - self.truth


def is_probability(quantities: Quantities) -> Flags:
    return (quantities.statistic == Statistic.PROBABILITY) | (quantities.statistic == Statistic.CDF)


def has_error_bars(answer: Estimate) -> bool:
    bars = answer.standard_errors, answer.intervals, answer.log_evidence_standard_error
    return any(bar is not None for bar in bars)


def per_draw_variances(quantities: Quantities, truth: Truth | None, values: Floats) -> Floats:
    """Return (Q,) the variance of one exact draw; with no truth, a probability's own p (1 - p)."""
    if truth is not None and truth.draw_variances is not None:
        return truth.draw_variances
    return np.where(is_probability(quantities), values * (1 - values), np.nan)


class Replicates:
    """R answers to the K asked quantities that all of them estimate. J of those have a truth."""

    def __init__(
        self,
        estimates: Sequence[Estimate],
        quantities: Quantities,
        truth: Truth | None,
        draws: Floats | None = None,
    ) -> None:
        """If the quantities are those of C cases in turn, `draws` (R, C) has each run's."""
        if draws is None:
            draws = np.array([[e.samples if e.ess is None else e.ess] for e in estimates], float)
        # An answer that counts no samples has only the noise that its replicates show.
        draws = np.where(draws == 0, np.inf, draws.clip(1))[: len(estimates)]
        # (R, Q) a limit on each run's effective draws: its samples, or its weights' ESS.
        self._case_size = len(quantities) // draws.shape[1]
        self.draws = draws.repeat(self._case_size, axis=1)
        self.estimates, self.quantities = estimates, quantities
        self.precision = truth.precision if truth else 0.0
        missing = np.full(len(quantities), np.nan)
        values = np.array([missing if e.values is None else e.values for e in estimates])
        true = missing if truth is None or truth.values is None else truth.values
        scale = np.ones(len(quantities)) if truth is None or truth.scales is None else truth.scales
        scale = np.where(scale == 0, 1.0, scale)
        is_estimated = np.isfinite(values).all(0) & quantities.asked
        has_truth = np.isfinite(true) & np.isfinite(scale) & quantities.asked

        index = np.flatnonzero(is_estimated)
        kept = values[:, index]
        self.moments = Moments(
            index=index,
            truth=true[index],
            mean=kept.mean(0),
            variance=kept.var(0, ddof=1) if len(kept) > 1 else missing[index],
            mse=np.square(kept - true[index]).mean(0),
            scale=scale[index],
        )
        self.judged = np.flatnonzero(is_estimated & has_truth)  # (J,)
        self.truth, self.scale = true[self.judged], scale[self.judged]
        self._all_values, self._all_truth = values, true
        self.values = values[:, self.judged]  # (R, J)
        self.errors = (self.values - self.truth) / self.scale
        self.is_probability = is_probability(quantities)[self.judged]
        is_state = quantities.statistic[self.judged] == Statistic.PROBABILITY
        self.is_possible_state = is_state & (self.truth > 0)
        # How far each true value may be off. Exact inference rounds a small one by a share of it.
        is_rounded = self.is_possible_state & (self.precision <= Truth.precision)
        self.blur = np.minimum(self.precision, np.where(is_rounded, ROUNDING * self.truth, np.inf))
        self._draw_variances = per_draw_variances(
            quantities, truth, np.where(has_truth, true, values.mean(0))
        ) / np.square(scale)
        self.draw_variances = self._draw_variances[self.judged]
        # A method may leave out a whole kind of quantity, such as CDFs, but not part of a kind.
        offered = np.isin(quantities.statistic, quantities.statistic[self.judged])
        self.is_whole = bool(is_estimated[has_truth & offered].all())

    def __len__(self) -> int:
        return len(self.estimates)

    def pooled(self) -> dict[str, float]:
        """Return the summary's columns that hold for any method."""
        if not len(self.judged):
            spread = self.moments.variance / np.square(self.moments.scale)
            return {"variance": float(spread.mean())} if len(spread) else {}
        squared_bias = float(np.square(self.errors.mean(0)).mean())
        variance = float(self.errors.var(0, ddof=1).mean()) if len(self) > 1 else np.nan
        return {
            "bias": float(np.sqrt(np.maximum(squared_bias - variance / len(self), 0))),
            "variance": variance,
            "rmse": float(np.sqrt(np.square(self.errors).mean())),
            "hellinger": float(self._hellinger.mean()),
            "max_error": float(np.abs(self.errors).max()),
            "relative_error": self._relative_error(),
        }

    def _relative_error(self) -> float:
        states = self.is_possible_state
        with np.errstate(over="ignore"):
            shares = self.values[:, states] / self.truth[states] - 1
            return float(np.sqrt(np.square(shares).mean(0)).max()) if states.any() else np.nan

    def worst_in_tolerances(self, absolute: float | None) -> float:
        """Return the largest of the quantities' root mean squared errors, over its tolerance."""
        allowed = absolute or self.quantities.tolerances[self.judged]
        sizes = np.sqrt(np.square(self.errors).mean(0)) / allowed
        return float(sizes.max()) if len(sizes) else np.nan

    def never_drawn(self) -> dict[str, float]:
        """Return the possible states that every replicate gave 0, the likeliest first."""
        found = np.flatnonzero(self.is_possible_state & (self.values == 0).all(0))
        found = found[np.argsort(-self.truth[found], kind="stable")]
        return {self.quantities.describe(self.judged[at]): float(self.truth[at]) for at in found}

    def each(self) -> dict[str, Floats]:
        """Return the errors (R,) of each replicate."""
        if not len(self.judged):
            return {}
        return {
            "rmse": np.sqrt(np.square(self.errors).mean(1)),
            "hellinger": self._hellinger,
            "max_error": np.abs(self.errors).max(1),
        }

    def accuracies(self, tolerances: Floats) -> NDArray[np.str_]:
        """Call each replicate `accurate`, `wrong`, or `imprecise` when it is between the two."""
        unknown = np.zeros(len(self.quantities))
        claims = [
            unknown if e.standard_errors is None else e.standard_errors for e in self.estimates
        ]
        claimed = np.nan_to_num(np.array(claims)[:, self.judged]) / self.scale
        sizes = np.abs(self.errors) - self.precision
        is_wrong = sizes > np.maximum(WRONG_TOLERANCES * tolerances, WRONG_ERRORS * claimed)
        conditions = [is_wrong.any(1), (sizes > tolerances).any(1)]
        return np.select(conditions, ["wrong", "imprecise"], "accurate")

    @cached_property
    def _hellinger(self) -> Floats:
        is_entry = self.quantities.statistic[self.judged] == Statistic.PROBABILITY
        if not is_entry.any():
            return np.full(len(self), np.nan)
        roots = np.sqrt(np.maximum(self.values[:, is_entry], 0)) - np.sqrt(self.truth[is_entry])
        _, starts = np.unique(self.quantities.variable[self.judged[is_entry]], return_index=True)
        return np.sqrt(np.add.reduceat(np.square(roots), starts, axis=1) / 2).mean(1)

    def ess_true(self) -> float:
        known = np.isfinite(self.draw_variances)
        mse = np.square(self.errors[:, known]).mean(0)
        if not known.any() or np.sqrt(mse.mean()) <= self.precision:
            return np.nan
        return self._ess(self.judged[known], mse)

    def ess_claimed(self) -> float:
        """Infinite for a method that claims to make no error."""
        index, claimed = self._claims()
        return self._ess(index, claimed)

    def _claims(self) -> tuple[Integers, Floats]:
        claimed = self.claimed_variances()
        index = np.flatnonzero(np.isfinite(claimed) & np.isfinite(self._draw_variances))
        return index, claimed[index]

    def _ess_claimed_by_case(self) -> Floats:
        """Return (J,) the claimed ESS of each quantity's own case."""
        if self._case_size == len(self.quantities):
            return np.full(len(self.judged), self.ess_claimed())
        index, claimed = self._claims()
        cases, count = index // self._case_size, len(self.quantities) // self._case_size
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.divide(
                *(
                    np.bincount(cases, each, count)
                    for each in (self._draw_variances[index], claimed)
                )
            )
        return sizes[self.judged // self._case_size]

    def claimed_variances(self) -> Floats:
        """Return (Q,) the mean square of the method's own standard errors, in the pooled units."""
        claimed = np.full(len(self.quantities), np.nan)
        if all(estimate.standard_errors is not None for estimate in self.estimates):
            claims = np.array([estimate.standard_errors for estimate in self.estimates])
            index = self.moments.index
            claimed[index] = np.square(claims[:, index] / self.moments.scale).mean(0)
        return claimed

    def _ess(self, index: Integers, mse: Floats) -> float:
        """Answering 0 for a state of probability p looks like 1 / p draws, however few were made.

        So states that were missed may lower the ESS, but neither raise it nor be all there is.
        """
        posterior, drawn = self._draw_variances[index], ~self._is_missed(index)
        if not posterior[drawn].any():
            return np.nan
        with np.errstate(divide="ignore"):
            return float(
                min(posterior.sum() / mse.sum(), posterior[drawn].sum() / mse[drawn].sum())
            )

    def _is_missed(self, index: Integers) -> Flags:
        """Flag rare states, and their complements, whose mass most replicates did not find."""
        values, true = self._all_values[:, index], self._all_truth[index]
        true = np.where(np.isfinite(true), true, values.mean(0))
        rarer, seen = np.minimum(true, 1 - true), np.where(true < 0.5, values, 1 - values)
        is_rare = rarer < np.maximum(RARE, 1 / np.median(self.draws[:, index], axis=0))
        is_short = (seen <= rarer / 2).mean(0) >= 0.5
        return self.quantities.is_probability[index] & is_rare & is_short

    def coverage(self, is_sampler: bool) -> tuple[Floats, Floats]:
        """Return (R,) how many of each replicate's intervals hold the truth, and how many count."""
        ends = np.array([self._intervals(estimate) for estimate in self.estimates])
        low, high = ((ends - self.truth) / self.scale).swapaxes(0, 1)
        counts = np.isfinite(low) & np.isfinite(high) & (self.draw_variances != 0)
        # An interval finer than the truth itself cannot be judged, unless it misses by more.
        blur = max(self.precision, ROUNDING)
        counts &= (high - low > 2 * blur) | (low > blur) | (high < -blur)
        if is_sampler:
            share = np.where(self.is_probability, np.minimum(self.truth, 1 - self.truth), 1.0)
            # By the method's own count: by the true one, a stuck chain would escape judgement.
            effective = np.fmin(self.draws[:, self.judged], self._ess_claimed_by_case())
            counts &= effective * share >= MIN_EXPECTED_DRAWS
        return (counts & (low <= 0) & (high >= 0)).sum(1), counts.sum(1)

    def _intervals(self, estimate: Estimate) -> Floats:
        if estimate.intervals is not None:
            return estimate.intervals[:, self.judged]
        if estimate.values is None or estimate.standard_errors is None:
            return np.full((2, len(self.judged)), np.nan)
        return student_intervals(estimate.values, estimate.standard_errors, np.inf)[:, self.judged]
