"""How few of a filter's recent ancestors its particles descend from.

When the observations keep pulling one way, each step's weights look even, yet all that survives
comes from the few particles that were furthest out. Where they were depends on their number, so
the estimate lags, and its batches, being all related, agree on it.
"""

from math import inf

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Floats, Integers
from harness.kernels.sampling.particles import descend

FAMILIES = 128  # an ESS well under this is that of the ancestors themselves
LAGS = 24  # in resamplings; by then a filter has forgotten, or chance alone has left few ancestors
RECENT_LAGS = 4  # what was lost before then has mostly stopped adding to the error
MIN_ANCESTORS = 40.0  # with more, the error bars hold whatever the loss
# Usual weights leave about n / (3 lag) ancestors. Error bars allow for a loss beyond n / (4 lag),
# and cannot beyond n / (90 lag), which a well-specified series seldom reaches.
USUAL_LOSS, MAX_LOSS = 4.0, 90.0


class Genealogy:
    def __init__(self, count: int) -> None:
        self._first = np.arange(1, FAMILIES + 1) * count // FAMILIES
        self._families, self._ancestors = np.tile(self._first, (LAGS, 1)), np.empty(LAGS)
        self._count, self._steps = count, [-1]
        self._history: list[Floats] = []

    def add(self, step: int, ends: Integers) -> None:
        """Take a resampling, as the running count of children. The oldest row starts afresh."""
        self._families[(len(self._steps) - 1) % LAGS] = self._first
        descend(self._families, ends, self._ancestors)
        self._steps.append(step)
        self._history.append(self._ancestors.copy())

    def _by_lag(self) -> tuple[Floats, Integers]:
        """Return the ancestors (resamplings, LAGS), infinite from before the start, and lags."""
        number = np.arange(len(self._history))[:, None]
        lags = (number - np.arange(LAGS)) % LAGS + 1
        return np.where(lags > number + 1, inf, self._history), lags

    def selection(self) -> Floats:
        """Return, by step, one over the ancestors that are left, beyond what is usual."""
        ancestors, lags = self._by_lag()
        excess = 1 / ancestors - 1 / FAMILIES - USUAL_LOSS * lags / self._count
        excess = excess.max(axis=1, where=lags <= RECENT_LAGS, initial=0)
        excess[excess < 0.5 / FAMILIES] = 0  # too little for so few families to resolve
        # A resampling shows the weights of the steps before it, and passes their error on.
        return np.maximum(excess, np.append(0, excess[:-1])).repeat(np.diff(self._steps))

    def doubts(self, advice: str, filters: float = 1.0) -> tuple[Doubt, ...]:
        """`filters` like this one are pooled, and their ancestors add up."""
        ancestors, lags = self._by_lag()
        margins = ancestors / np.minimum(self._count / (MAX_LOSS * lags), MIN_ANCESTORS / filters)
        at, row = np.unravel_index(margins.argmin(), margins.shape)
        if margins[at, row] >= 1:
            return ()
        first, last = self._steps[at + 1 - lags[at, row]] + 1, self._steps[at + 1]
        text = (
            f"The filter lags behind the state: the observations at steps {first} to {last} kept "
            f"favouring its outermost particles, until all {self._count:,} descended from about "
            f"{ancestors[at, row]:.0f}. So the estimate still moves with the number of particles, "
            f"by more than its error bars. {advice}"
        )
        return (Doubt(Code.LOST_STATE, text),)
