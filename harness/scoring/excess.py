"""A mean of paired differences between cases, with an interval that allows for their skew.

One method often does far worse than another on a few cases. A sample that lacks those has both a
low mean and a low spread, so Student's interval is too short on that side. Hall's transformation
(1992) corrects for the skew, and the interval here holds both his and Student's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from harness.estimate import Floats

# Hall's correction is for modest skew. Far out in a tail it would hide gaps of any size.
MAX_WIDENING = 2.0


class Excess(NamedTuple):
    mean: float
    standard_error: float
    low: float  # the ends of a 95% interval
    high: float


def _moments(differences: Floats) -> tuple[float, float, float]:
    """Return their mean, its standard error, and its skewness."""
    count, mean = len(differences), float(differences.mean())
    if count < 2:
        return mean, np.nan, 0.0
    deviation = float(differences.std(ddof=1))
    skewness = float((((differences - mean) / deviation) ** 3).mean()) if deviation else 0.0
    return mean, deviation / np.sqrt(count), skewness / np.sqrt(count)


def excess_of(differences: Floats) -> Excess:
    mean, error, skewness = _moments(differences)
    plain = stdtrit(len(differences) - 1, np.array([0.025, 0.975]))
    skewed = plain
    if abs(skewness) > 1e-6:
        skewed = 3 / skewness * (np.cbrt(1 + skewness * (plain - skewness / 6)) - 1)
    high, low = mean - error * plain * np.clip(skewed / plain, 1, MAX_WIDENING)
    return Excess(mean, error, float(low), float(high))


def below_zero_test(differences: Floats) -> float:
    """Return the p-value against their mean being below zero by chance."""
    if len(differences) < 2:
        return 1.0
    mean, error, skewness = _moments(differences)
    if not error:
        return float(mean >= 0)
    plain = mean / error
    skewed = plain + skewness * plain**2 / 3 + skewness**2 * plain**3 / 27 + skewness / 6
    return float(stdtr(len(differences) - 1, max(plain, min(skewed, plain / MAX_WIDENING))))
