"""A true CDF as numbers that can be stored, and an estimate's CDF set against it.

A method is not told the true quantiles, so it takes each CDF at points of its own. The truth
therefore keeps whole CDFs, as knots (3, K): a variable, a value, and the normal score of the CDF
there. Between knots the score is linear, so a normal law needs only two.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from harness.diagnostics.intervals import student_intervals
from harness.estimate import Estimate, Floats, Quantities, Statistic, Truth
from harness.problems.continuous.summaries import CDF_LEVELS

RESOLUTION = 1e-6  # in probability: scoring takes anything finer for rounding
MAX_SCORE = 8.0  # beyond it, a CDF rounds to 1
FIRST_LEVELS = ndtr(np.linspace(ndtri(RESOLUTION), -ndtri(RESOLUTION), 19))
JUST_BELOW = 1e-9  # as a share of the gap between two knots, to find the foot of a jump

type Function = Callable[[Floats], Floats]


def _scores(shares: Floats) -> Floats:
    return ndtri(shares.clip(0, 1)).clip(-MAX_SCORE, MAX_SCORE)


def tabulated(
    cdf: Function, quantile: Function, tolerance: float, max_knots: int, *, has_atoms: bool
) -> tuple[Floats, float]:
    """Split each gap until the curve fits. Return values and scores (2, K), and any misfit."""
    values = np.unique(quantile(FIRST_LEVELS))
    values = values[np.isfinite(values)]
    shares = cdf(values)
    misfits = np.diff(shares, prepend=shares[0])  # of the gap below each knot
    while len(tops := np.flatnonzero(misfits > tolerance)) and len(values) < max_knots:
        low, high = values[tops - 1], values[tops]
        step, half = JUST_BELOW * (high - low), (shares[tops - 1] + shares[tops]) / 2
        middles = (low + high) / 2
        found = below = half if has_atoms else cdf(middles)
        # A quantile may cost many CDFs, so it is used only where the middle splits the mass badly.
        if (is_uneven := has_atoms | (np.abs(found - half) > (shares[tops] - half) / 2)).any():
            # One that lands on the upper knot shows an atom there.
            middles[is_uneven] = np.fmin(quantile(half[is_uneven]), (high - step)[is_uneven])
            found[is_uneven] = cdf(middles[is_uneven])
        if has_atoms:
            below = cdf(middles - step)
        guess = ndtr(np.interp(middles, values, _scores(shares)))
        is_inside = (low < middles) & (middles < high)
        misfits[tops] = is_inside * np.maximum(np.abs(guess - found), np.abs(guess - below))
        at = tops[is_inside]
        values = np.insert(values, at, middles[is_inside])
        shares = np.insert(shares, at, found[is_inside])
        misfits = np.minimum(np.insert(misfits, at, misfits[at]), np.diff(shares, prepend=0.0))
    return np.stack((values, _scores(shares))), float(misfits.max()) if len(tops) else 0.0


def cdf_at(knots: Floats, points: Floats) -> Floats:
    """Return each variable's CDF at its row of points (V, P)."""
    owners, values, scores = knots
    rows = np.arange(len(points))[:, None]
    first, last = owners.searchsorted(rows), owners.searchsorted(rows, "right") - 1
    inside = points.clip(values[first], values[last])
    # Complex numbers sort by their real parts and then their imaginary ones.
    low = (owners + 1j * values).searchsorted(rows + 1j * inside, "right") - 1
    high = np.minimum(low + 1, last)
    gaps = values[high] - values[low]
    along = np.divide(inside - values[low], gaps, np.zeros(points.shape), where=gaps > 0)
    return ndtr(scores[low] + along * (scores[high] - scores[low])) * (points >= values[first])


def at_true_quantiles(estimate: Estimate, quantities: Quantities, truth: Truth | None) -> Estimate:
    """Restate each CDF as the quantity that is scored: the CDF at the true quantile.

    The error at the method's point is carried over on the arcsine scale, on which a share of
    draws has the same variance wherever it is taken. So no choice of points flatters a method,
    and an interval holds the truth afterwards exactly if it did before.
    """
    points, knots = estimate.cdf_points, truth.cdf_knots if truth else None
    if estimate.values is None or (points is None and knots is None):
        return estimate
    is_cdf = quantities.statistic == Statistic.CDF
    values, errors, intervals = estimate.values, estimate.standard_errors, estimate.intervals
    claimed = values[is_cdf]
    wanted = true = np.full(len(claimed), np.nan)
    if points is not None and knots is not None and truth and truth.values is not None:
        wanted = truth.values[is_cdf].clip(0, 1)
        true = cdf_at(knots, np.nan_to_num(points, nan=0.0)).ravel()
        # To say that nothing lies beyond all the mass is no estimate, unless the mass is in atoms.
        is_smooth = np.isclose(wanted.reshape(points.shape), CDF_LEVELS).all(axis=1, keepdims=True)
        is_beyond = np.fmin(np.fmax(true, claimed), 1 - np.fmin(true, claimed)) < 2 * RESOLUTION
        true[(np.isnan(points) | is_smooth & is_beyond.reshape(points.shape)).ravel()] = np.nan
    shift = _angle(wanted) - _angle(true)

    def restated(numbers: Floats) -> Floats:
        numbers = numbers.astype(np.float64)
        angles = (_angle(numbers[..., is_cdf]) + shift).clip(0, np.pi / 2)
        numbers[..., is_cdf] = np.sin(angles) ** 2
        return numbers

    if errors is not None:
        intervals = student_intervals(values, errors, np.inf) if intervals is None else intervals
        errors, spread = errors.copy(), np.maximum(true * (1 - true), claimed * (1 - claimed))
        errors[is_cdf] *= np.sqrt(wanted * (1 - wanted) / np.maximum(spread, RESOLUTION))
    return replace(
        estimate,
        values=restated(values),
        standard_errors=errors,
        intervals=None if intervals is None else restated(intervals),
        cdf_points=None,
    )


def _angle(shares: Floats) -> Floats:
    return np.arcsin(np.sqrt(shares.clip(0, 1)))
