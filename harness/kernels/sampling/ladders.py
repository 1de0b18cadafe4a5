"""Ladders of tempered chains, whatever their states are (Syed et al., arXiv:1905.02939).

A ladder has a lane on each rung, from the reference law at power 0 to the target at power 1. Even
and odd pairs of rungs take turns to swap, so that a lane keeps its direction until it is refused.
Lanes trade their rungs, and no state is copied.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel

MIN_RATE = 0.01  # of swaps taken or refused: a short round cannot measure less
MAX_LOWER_POWER = 1 - 1e-9  # only the top rung is the target, which may forbid the others' states


class Ladders(NamedTuple):
    """L independent ladders of R rungs, and what their swaps have shown."""

    lane: Integers  # (R, L) the lane on each rung
    rung: Integers  # (lanes,) the rung of each lane
    partner: Integers  # (lanes,) the rung that each lane is offered next, or its own
    is_fresh: Flags  # (lanes,) it has been at the bottom since it was last at the top
    offers: Integers  # (2,) made to the even pairs and to the odd ones
    rejections: Floats  # (R - 1,) summed over the offers and the ladders
    round_trips: Integers  # (L,) arrivals of a fresh lane at the top

    @classmethod
    def of(cls, rungs: int, count: int) -> Self:
        """Lane r * count + l starts on rung r of ladder l."""
        lane, rung = np.arange(rungs * count).reshape(rungs, count), np.arange(rungs).repeat(count)
        partner = np.minimum(rung ^ 1, rungs - 1)
        tallies = np.zeros(2, np.int64), np.zeros(rungs - 1), np.zeros(count, np.int64)
        return cls(lane, rung, partner, rung == 0, *tallies)


def empty_stones(rungs: int, count: int) -> Floats:
    """Return the sums (from below and from above, pairs, ladders), in logs, that `swap` adds to."""
    return np.full((2, rungs - 1, count), -np.inf)


@kernel(_nrt=False)
def swap(ladders: Ladders, gains: Floats, uniform: Floats, stones: Floats) -> None:
    """Offer the swaps that are due, and name the next partners.

    `gains` (lanes,) is a state's log density on its partner's rung, less that on its own.
    """
    lane, (rungs, count) = ladders.lane, ladders.lane.shape
    parity = ladders.offers[0] - ladders.offers[1]
    ladders.offers[parity] += 1
    for pair in range(parity, rungs - 1, 2):
        for ladder in range(count):
            lower, upper = lane[pair, ladder], lane[pair + 1, ladder]
            stones[0, pair, ladder] = np.logaddexp(stones[0, pair, ladder], gains[lower] / 2)
            stones[1, pair, ladder] = np.logaddexp(stones[1, pair, ladder], gains[upper] / 2)
            acceptance = np.exp(min(gains[lower] + gains[upper], 0.0))
            ladders.rejections[pair] += 1 - acceptance
            if uniform[lower] < acceptance:
                lane[pair, ladder], lane[pair + 1, ladder] = upper, lower
    for rung in range(rungs):
        partner = min(max(rung - 1 if rung % 2 == parity else rung + 1, 0), rungs - 1)
        for ladder in range(count):
            ladders.rung[lane[rung, ladder]], ladders.partner[lane[rung, ladder]] = rung, partner
    for ladder in range(count):
        top = lane[rungs - 1, ladder]
        ladders.round_trips[ladder] += ladders.is_fresh[top]
        ladders.is_fresh[top], ladders.is_fresh[lane[0, ladder]] = False, True


def barriers(groups: Sequence[Ladders]) -> Floats:
    """Return the communication barrier (R,) up to each rung: the sum of the rejection rates."""
    rejections = np.sum([ladders.rejections for ladders in groups], axis=0)
    offers = sum(ladders.offers * len(ladders.round_trips) for ladders in groups)
    rates = rejections / np.maximum(np.resize(offers, len(rejections)), 1)
    return np.append(0.0, np.cumsum(np.maximum(rates, MIN_RATE)))


def respaced(powers: Floats, barrier: Floats, rungs: int) -> tuple[Floats, Integers]:
    """Return powers that are equally hard to swap between, and the old rung nearest to each."""
    # A rate stops at one however far apart the rungs are, so it is first stretched to a distance.
    distances = np.append(0.0, np.cumsum(-np.log(np.maximum(1 - np.diff(barrier), MIN_RATE))))
    old = np.arange(len(powers))
    places = np.interp(np.linspace(0, distances[-1], rungs), distances, old)
    # Powers tend to grow geometrically, where a straight line between two would overshoot.
    spaced = powers[1] * np.expm1(np.interp(places, old, np.log1p(powers / powers[1])))
    return np.append(np.minimum(spaced[:-1], MAX_LOWER_POWER), 1.0), places.round().astype(np.int64)


def stepping_stones(stones: Floats) -> tuple[float, float]:
    """Return ln of the top's normaliser over the bottom's, and its jackknife standard error.

    `stones` is (batches, 2, pairs, ladders). Both rungs of a pair are weighed to the law midway,
    which keeps the variance finite. The batches of one ladder may be correlated and whole ladders
    are few, so the error is the larger of what those two groupings give.
    """
    top = stones.max(axis=(0, 3), keepdims=True)
    sums = np.moveaxis(np.exp(stones - top), 0, 2)  # (2, pairs, batches, ladders)
    totals, errors = sums.sum(axis=(2, 3)), []
    for groups in sums.sum(axis=2), sums.reshape(*totals.shape, -1):
        below, above = np.log(np.maximum(totals[..., None] - groups, 1e-300)).sum(axis=1)
        errors.append(np.sqrt((len(below) - 1) * np.var(below - above)))
    below, above = (np.log(totals) + top[0, ..., 0]).sum(axis=1)
    return float(below - above), float(max(errors))
