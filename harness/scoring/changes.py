"""Whether one set of replicates is worse than another, by how much, and what would have shown.

Every interval is one-sided at its level on each end. Lower numbers are better.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from harness.estimate import Floats

FALSE_ALARMS = 0.01  # over all the tests of a study
POWER = 0.9  # "would have caught" means this often
TARGET = 2.0  # the growth in error that the level is shared out to catch
EVEN_SHARE = 0.2  # of the level, for all tests alike, so that none is left blind
ROOT = 2 / 3  # Wilson and Hilferty's: the cube root of a sum of squares is nearly normal
RIDGE = 0.02  # a direction with less than this share of the squared error counts for little


class Change(NamedTuple):
    size: float
    low: float
    high: float
    detectable: float  # the least change for the worse that is caught with the chance POWER


@dataclass(frozen=True, eq=False)
class Contrast(ABC):
    base: Floats  # a number for each replicate, of two or more
    new: Floats
    margin: float  # a change counts only when it is shown to be beyond this

    @abstractmethod
    def change(self, level: float) -> Change: ...

    @property
    def need(self) -> float:
        """The level that it takes to catch TARGET, if that is what it tests for."""
        return 0.0

    @property
    def _freedom(self) -> int:
        return len(self.base) + len(self.new) - 2

    def _critical(self, level: float) -> tuple[float, float]:
        """Return the t that is significant, and the true effect that reaches it often enough."""
        critical = -stdtrit(self._freedom, level)
        return critical, critical + ndtri(POWER) * np.sqrt(1 + critical**2 / (2 * self._freedom))

    def _noises(self, base: Floats, new: Floats) -> Floats:
        """Return (2, 2) each mean's variance, as Welch and as Student would count it.

        They differ only for unequal numbers of replicates, and then the more cautious is taken.
        """
        counts = np.array([len(base), len(new)])
        variances = np.array([base.var(ddof=1), new.var(ddof=1)])
        pooled = (counts - 1) * variances / self._freedom * (1 / counts).sum()
        return np.array([variances / counts, pooled])


class Difference(Contrast):
    """The new mean less the old, by a t-test."""

    def change(self, level: float) -> Change:
        size = self.new.mean() - self.base.mean()
        noise = np.sqrt(self._noises(self.base, self.new).sum(1).max())
        critical, needed = self._critical(level)
        reach = critical * noise
        return Change(size, size - reach, size + reach, self.margin + needed * noise)


class Ratio(Contrast):
    """The new root mean square of positive errors over the old, by Fieller's interval.

    Unlike an F-test, it assumes no number of degrees of freedom, and one wild run cannot sway it.
    """

    def change(self, level: float) -> Change:
        base, new = self.base**ROOT, self.new**ROOT
        critical, needed = self._critical(level)
        noises = self._noises(base / base.mean(), new / new.mean())
        typical = (new.mean() / base.mean()) ** (1 / ROOT)
        low = typical / max(_widest(of_new, of_base, critical) for of_base, of_new in noises)
        high = typical * max(_widest(of_base, of_new, critical) for of_base, of_new in noises)
        shared = (base.var(ddof=1) / base.mean() ** 2 + new.var(ddof=1) / new.mean() ** 2) / 2
        detectable = self.margin * _widest(shared / len(new), shared / len(base), needed)
        # A few wild runs can move the root mean square far from the typical run.
        size = np.sqrt(np.square(self.new).mean() / np.square(self.base).mean())
        return Change(size, min(low, size), max(high, size), detectable)


class AimedRatio(Ratio):
    """A row's main test, which is given more of the level if it needs more."""

    @property
    def spread(self) -> float:
        """It rests on the replicates pooled, so sharing the level by it adds no false alarms."""
        pooled = np.concatenate([self.base, self.new]) ** ROOT
        return float(pooled.std(ddof=1) / pooled.mean())

    @property
    def need(self) -> float:
        growth = (TARGET / self.margin) ** ROOT
        noise = self.spread * np.sqrt(growth**2 / len(self.new) + 1 / len(self.base))
        reached = (growth - 1) / max(noise, 1e-9) - ndtri(POWER)
        return min(float(stdtr(self._freedom, -reached)), FALSE_ALARMS)


def _widest(noise: float, other: float, critical: float) -> float:
    """Solve g - 1 = critical * sqrt(g² noise + other), and return g as a ratio of errors."""
    own, others = critical**2 * noise, critical**2 * other
    if own >= 1:
        return np.inf
    return float(((1 + np.sqrt(own + others - own * others)) / (1 - own)) ** (1 / ROOT))


class Standardised(AimedRatio):
    """The lengths of the replicates' errors, with the quantities' correlation taken out.

    Errors that move together have few degrees of freedom, and so a noisy root mean square. Here
    each direction in which they vary counts once. Both studies are scaled alike, by their pool.
    """

    @classmethod
    def of(cls, base: Floats, new: Floats, margin: float) -> Self:
        """The errors are (replicates, quantities). A squared length is a ridge leverage."""
        directions, sizes, _ = np.linalg.svd(np.concatenate([base, new]), full_matrices=False)
        shares = np.square(sizes) / np.square(sizes).sum()
        lengths = np.sqrt(np.square(directions) @ (shares / (shares + RIDGE)))
        return cls(lengths[: len(base)], lengths[len(base) :], margin)

    @cached_property
    def _slope(self) -> float:
        """A run is in the pool that scales it, so its length grows as this power of its error."""
        leverages = np.square(np.concatenate([self.base, self.new]))
        return float(1 - np.square(leverages).sum() / leverages.sum())

    @property
    def spread(self) -> float:
        return super().spread / self._slope

    def change(self, level: float) -> Change:
        found = super().change(level)
        return found._replace(detectable=found.detectable ** (1 / self._slope))


def levels(needs: Sequence[float]) -> Floats:
    """Share FALSE_ALARMS among tests by weighted Bonferroni, the noisiest getting the most."""
    weights = np.array(needs) + 1e-300
    return FALSE_ALARMS * (
        EVEN_SHARE / max(len(needs), 1) + (1 - EVEN_SHARE) * weights / weights.sum()
    )
