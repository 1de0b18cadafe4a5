"""A test that draws follow a density, since the two are separate code in users' models.

Move a draw by a symmetric proposal. If it follows the density, then given the two points, the
chance that either was the draw is in proportion to its density. That makes any function which
changes sign when the two are swapped, times the chance of the other point, have a mean of zero.
"""

import numpy as np
from scipy.special import expit

from harness.estimate import Floats

MAX_DEVIATIONS = 6.0  # which chance passes about once in a billion tests


def is_mismatched(rises: Floats, signs: Floats) -> bool:
    """Both are (draws, directions, moves): each move's change in log density, and its sign."""
    chances = expit(np.nan_to_num(rises, nan=-np.inf))
    for feature in (signs, 1 - 2 * chances):  # which show a wrong place, and a wrong width
        scores = (chances * feature).sum(axis=2)
        scores = np.column_stack((scores, scores.sum(axis=1)))
        # Where the density tells the two points apart, the draws' own spread misses rare upsets.
        least = (chances * (1 - chances) * feature**2).sum(axis=(0, 2))
        variances = np.maximum(np.square(scores).sum(axis=0), np.append(least, least.sum()))
        if (np.abs(scores.sum(axis=0)) > MAX_DEVIATIONS * (np.sqrt(variances) + 1)).any():
            return True
    return False
