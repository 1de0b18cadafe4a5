"""Which of several methods are shown to beat which, when all met the same problems or cases."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np
from scipy import stats

from harness.estimate import Floats

LEVEL = 0.05  # the chance that any pair is falsely told apart
MAX_EXACT = 50  # beyond this many differences, the normal approximation is close

type PairedTest = Callable[[Floats], float]  # from differences to a one-sided p-value


def holm(p_values: Floats) -> Floats:
    """Adjust p-values, so that the chance of any false rejection is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def signed_rank_test(differences: Floats) -> float:
    """Return Wilcoxon's p-value against the differences leaning below zero by chance."""
    differences = differences[differences != 0]
    if not len(differences):
        return 1.0
    method = "exact" if len(differences) <= MAX_EXACT else "asymptotic"
    return float(stats.wilcoxon(differences, alternative="less", method=method).pvalue)


def shown_to_beat(
    losses: Mapping[str, Floats], test: PairedTest = signed_rank_test
) -> dict[str, list[str]]:
    """Test every pair on both sides, with Holm's correction."""
    pairs, p_values = [], []
    for first, second in combinations(losses, 2):
        differences = losses[first] - losses[second]
        lower, higher = test(differences), test(-differences)
        pairs.append((first, second) if lower < higher else (second, first))
        p_values.append(2 * min(lower, higher))
    beaten: dict[str, list[str]] = {method: [] for method in losses}
    for (winner, loser), p_value in zip(pairs, holm(np.array(p_values)), strict=True):
        if p_value <= LEVEL:
            beaten[winner].append(loser)
    return beaten
