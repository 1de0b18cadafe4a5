"""Steadier standard errors for a filter.

One from a few batches is itself noisy, so among thousands some are far too small by chance. But
all the quantities at nearby steps rest on about the same number of effective draws, which they
can estimate together. No error is then taken to be smaller than that many draws would give.
"""

import numpy as np

from harness.estimate import Flags, Floats

NEARBY_STEPS = 3  # each way
PSEUDO_COUNT = 3.0  # draws added to each tail: one that is too thin has too small an error as well
SQUARES_VARIANCE = 3.0  # a normal law has 2, but a variance that is too small shrinks its own error
WIDE_STEPS = 0.9  # the quantile of the variances that stands for a step with several modes
RARE = 0.02  # a CDF nearer to 0 or 1 says little of the effective draws


def least_errors(values: Floats, errors: Floats, kinship: Floats, is_whole: Flags) -> Floats:
    """Take tables (components, steps, mean + variance + CDFs).

    `kinship` is one over the most effective draws that the weights and ancestry allow, by step.
    """
    variances, spreads = values[..., 1], values * (1 - values)
    is_telling = spreads > RARE
    spreads[..., 0], spreads[..., 1] = variances, SQUARES_VARIANCE * variances**2
    is_telling[..., 0], is_telling[..., 1] = variances > 0, False
    ratios = np.divide(errors**2, spreads, np.zeros(errors.shape), where=is_telling)
    here = ratios.sum(axis=2) / np.maximum(is_telling.sum(axis=2), 1)
    padded = np.pad(here, ((0, 0), (NEARBY_STEPS, NEARBY_STEPS)), "edge")
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * NEARBY_STEPS + 1, 1).mean(axis=2)
    # Where the state is slow, nearby steps share their batches' luck, and distant ones do not.
    nearby = np.maximum(nearby, np.median(here, axis=1, keepdims=True))
    one_draw = np.maximum(np.maximum(here, nearby), kinship)  # its share of the effective draws
    spreads[..., 2:] += PSEUDO_COUNT * one_draw[..., None] * (variances > 0)[..., None]
    # A whole number may have a neighbouring value that is too rare for any particle to hold.
    is_whole = is_whole & variances.any(axis=1)
    spreads[is_whole, :, :2] = (np.minimum(variances, 0.25) + one_draw)[is_whole, :, None]
    # A mode that no draw reached may hold a few draws' worth, as far off as other steps' modes.
    distance = 2 * np.sqrt(np.quantile(variances, WIDE_STEPS, axis=1, keepdims=True))
    for column, power in enumerate((2, 4)):
        spreads[..., column] += PSEUDO_COUNT**2 * one_draw * distance**power
    return np.sqrt(np.maximum(spreads, 0) * one_draw[..., None])
