"""How heavy a tail is, by ArviZ's Pareto k. Above 1/2 the variance is infinite."""

import numpy as np

from harness.diagnostics.codes import Code
from harness.diagnostics.weights import WeightSums
from harness.estimate import Doubt, Floats
from harness.kernels.compiler import untimed

MAX_PARETO_K = 0.5
# A fitted Student law bounds the weights on most targets, so a k above 1/2 is mostly passing.
MAX_STUDENT_K = 0.7
MAX_TAIL = 3000  # the tail is 3√n values long, so this serves a million draws in full
MIN_TAIL = 20  # from fewer values, k is mostly noise
HARMLESS_WEIGHT = 10.0  # while none is this many times the mean, the tail's shape cannot matter


def largest(values: Floats) -> Floats:
    """Return as many of the largest values as `pareto_k` can use."""
    return values if len(values) <= MAX_TAIL else np.partition(values, -MAX_TAIL)[-MAX_TAIL:]


def pareto_k(top_values: Floats, count: int) -> float | None:
    """Fit the right tail of `count` independent values, given at least their `largest`.

    Returns None when the tail is too short, or is tied, on which ArviZ would raise.
    """
    with untimed():
        from arviz_stats.base import array_stats

    length = int(min(3 * count**0.5, count / 5, len(top_values) - 1))
    if length < MIN_TAIL:
        return None
    tail = np.sort(top_values)[-length - 1 :]
    if tail[length // 4] - tail[0] <= 1e-9 * abs(tail[-1]):
        return None
    # ArviZ takes whole samples, of which it fits the top fifth when their efficiency is tiny.
    padded = np.pad(tail - tail[0], (4 * length - 1, 0))
    fitted = float(array_stats.pareto_khat(padded[None], r_eff=1e-9, tail="right"))
    return fitted if np.isfinite(fitted) else None


class WeightTail:
    """Keeps a run's largest log weights, to fit their tail."""

    def __init__(self, max_k: float = MAX_PARETO_K) -> None:
        self._max_k, self._top = max_k, np.empty(0)

    def add(self, log_weights: Floats) -> None:
        floor = self._top.min() if len(self._top) == MAX_TAIL else -np.inf
        self._top = largest(np.append(self._top, log_weights[log_weights > floor]))

    def pareto_k(self, draws: int) -> float | None:
        return pareto_k(np.exp(self._top - self._top.max()), draws)

    def doubts(self, weights: WeightSums, advice: str) -> tuple[Doubt, ...]:
        is_uneven = weights.log_largest - weights.log_mean > np.log(HARMLESS_WEIGHT)
        if not is_uneven or (shape := self.pareto_k(weights.count) or 0) <= self._max_k:
            return ()
        text = (
            f"The weights have a heavy tail (Pareto k = {shape:.2f}, above the limit of "
            f"{self._max_k}), so their variance may be infinite and the error bars too small. "
        )
        return (Doubt(Code.HEAVY_WEIGHTS, text + advice),)
