"""One word for a row: does the method agree with the truth at this budget?"""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from scipy.special import ndtri, stdtrit

from harness.diagnostics.intervals import wilson_intervals
from harness.estimate import Estimate, Floats, Truth
from harness.scoring.accuracy import ROUNDING, Replicates

LEVEL = 0.99
PROBABILITY_TOLERANCE = 0.01
DEVIATION_TOLERANCE = 0.05


class Verdict(StrEnum):
    AGREES = "agrees"
    DISAGREES = "disagrees"
    INCONCLUSIVE = "inconclusive"
    EXACT = "exact"
    APPROXIMATE = "approximate"


def bias_intervals(replicates: Replicates) -> Floats:
    """Return simultaneous intervals (2, J), by Bonferroni, in the units of the pooled errors.

    Replicates can agree by luck, as when none drew a rare state. So no interval is narrower than
    that of as many independent exact draws.
    """
    count, bias = len(replicates), replicates.errors.mean(0)
    tail = 1 - (1 - LEVEL) / (2 * len(bias))
    draws = replicates.draws().sum()
    half_width = np.fmax(
        stdtrit(count - 1, tail) * replicates.errors.std(0, ddof=1) / np.sqrt(count),
        ndtri(tail) * np.sqrt(np.nan_to_num(replicates.draw_variances, posinf=0) / draws),
    )
    low, high = bias - half_width, bias + half_width
    shares = replicates.is_probability
    for side, (end, widest) in enumerate(((low, np.fmin), (high, np.fmax))):
        # Half a draw outwards: without it, Wilson's interval is too short for a count of 1 or 2.
        seen = (replicates.values.mean(0)[shares] + (side - 0.5) / draws).clip(0, 1)
        counted = wilson_intervals(seen, draws, ndtri(tail))[side] - replicates.truth[shares]
        end[shares] = widest(end[shares], counted / replicates.scale[shares])
    return np.stack((low - replicates.precision, high + replicates.precision))


def sampler_verdict(replicates: Replicates, tolerance: float | None, is_whole: bool) -> Verdict:
    if len(replicates) < 2:
        return Verdict.INCONCLUSIVE
    default = np.where(replicates.is_probability, PROBABILITY_TOLERANCE, DEVIATION_TOLERANCE)
    allowed = default if tolerance is None else tolerance
    low, high = bias_intervals(replicates)
    if ((low > allowed) | (high < -allowed)).any():
        return Verdict.DISAGREES
    if is_whole and replicates.is_whole and ((low >= -allowed) & (high <= allowed)).all():
        return Verdict.AGREES
    return Verdict.INCONCLUSIVE


def claim_verdict(replicates: Replicates, truth: Truth | None) -> Verdict:
    """Judge a method that is no sampler. A claim to be exact is checked, not taken on trust."""
    estimates: Sequence[Estimate] = replicates.estimates
    if not all(estimate.exact for estimate in estimates):
        return Verdict.APPROXIMATE
    if truth is None:
        return Verdict.EXACT
    pairs = [(estimate.log_evidence, truth.log_evidence) for estimate in estimates]
    pairs += [(estimate.map_log_value, truth.map_log_value) for estimate in estimates]
    slack = 10 * max(truth.precision, ROUNDING)  # published logs have their digits in base 10
    is_off = (np.abs(replicates.errors) > slack).any() or any(
        abs(claimed - true) > slack * max(1.0, abs(true))
        for claimed, true in pairs
        if claimed is not None and true is not None
    )
    return Verdict.DISAGREES if is_off else Verdict.EXACT
