"""95% intervals: Student's t over independent groups, and Wilson's for counts."""

import numpy as np
from numpy.typing import ArrayLike

from harness.estimate import Floats
from harness.kernels.compiler import untimed

NORMAL_QUANTILE = 1.959963984540054


def student_quantile(degrees_of_freedom: ArrayLike, tail: float = 0.025) -> float:
    """Return the point beyond which Student's law, or the normal as its limit, has this mass."""
    with untimed():
        from scipy.special import stdtrit

    return -stdtrit(degrees_of_freedom, tail)


def student_tail(degrees_of_freedom: ArrayLike, points: Floats) -> Floats:
    """Return the mass of Student's law beyond each point."""
    with untimed():
        from scipy.special import stdtr

    return stdtr(degrees_of_freedom, -points)


def student_intervals(values: Floats, errors: Floats, degrees_of_freedom: ArrayLike) -> Floats:
    """Return the ends (2, Q)."""
    half_width = student_quantile(degrees_of_freedom) * errors
    return np.stack((values - half_width, values + half_width))


def wilson_intervals(shares: Floats, draws: ArrayLike, quantile: float = NORMAL_QUANTILE) -> Floats:
    """Return the ends (2, Q) for shares seen in that many effective draws. None has zero width."""
    pull = quantile**2 / np.asarray(draws, np.float64)
    centre = (shares + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * np.maximum(shares * (1 - shares), 0) + pull**2 / 4) / (1 + pull)
    return np.clip(np.stack((centre - half_width, centre + half_width)), 0, 1)
