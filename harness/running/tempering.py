"""The run of parallel tempering, for any kind of state: it tunes the ladder, and then samples."""

from abc import abstractmethod
from dataclasses import replace
from math import ceil, isfinite, sqrt
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from harness.diagnostics.codes import Code
from harness.diagnostics.marginals import MIN_ERROR
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats, Integers
from harness.kernels.sampling.ladders import (
    Ladders,
    barriers,
    empty_stones,
    respaced,
    stepping_stones,
)
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, ChainCount, ChainRun
from harness.running.costs import VECTOR_LANES
from harness.running.phases import BURN_IN_SHARE, PILOT_SHARE, Phases
from harness.running.threads import map_threaded

GROUP = 8  # ladders that one thread moves together: with a dozen rungs, they fit the first cache
MAX_TEMPERATURES = 1000  # a round trip would take longer than any budget
FIRST_ROUND = 4  # scans, which offer each pair two swaps
RUNGS_PER_BARRIER = 2.0  # half the swaps are then refused, which makes round trips cheapest
SCANS_PER_RUNG = 20  # a round trip takes about four, so a shorter run sees too few
AMPLE_TRIPS = 100  # of each ladder in one round: more tuning would change nothing
# A round trip may bring a new mode. With fewer, one that holds a tenth of the mass may be missed.
MIN_TRIPS, MIN_TRIPS_EACH = 30, 2
ADVICE = "Try a larger budget."


class TemperingOptions(BaseModel):
    model_config = ConfigDict(defer_build=True)

    chains: Annotated[ChainCount, Field(ge=MIN_CHAINS)] | None = None  # each with its own ladder
    temperatures: Annotated[Count, Field(ge=2, le=MAX_TEMPERATURES)] | None = None


def ladders_for(budget: Budget, sweeps: float, rungs: int) -> int:
    """More ladders give better error bars, but each needs round trips of its own."""
    lengths = sweeps / (SCANS_PER_RUNG * (GROUP * rungs) ** 2)  # of one group, in ample runs
    groups = min(int(lengths**0.25 + 0.5), 4 if budget.samples else max(2, budget.threads))
    return max(MIN_CHAINS, groups * GROUP)


class TemperingRun(ChainRun):
    """Its chains are the top rungs of independent ladders, and a sample is a sweep of one rung.

    Rounds of doubling length set the number of rungs and their powers, which are then held.
    """

    group = GROUP

    def __init__(
        self,
        budget: Budget,
        operations: float,
        count: int,
        rungs: int,
        limits: tuple[int, int],
        lowest: float | None = None,
    ) -> None:
        """`operations` are those of one sweep, and `limits` are on the number of rungs.

        With a `lowest` power above 0, the first ladder rises from it geometrically.
        """
        if budget.samples and budget.samples < (least := count * limits[0] * 4 * FIRST_ROUND):
            raise NoAnswer(f"{budget} are too few to tune a ladder. Try at least {least:,}.")
        super().__init__(budget, count, None)
        affordable = sqrt(budget.expected_samples(operations) / count / SCANS_PER_RUNG)
        self._limits = limits[0], max(limits[0], min(limits[1], int(affordable)))
        self._operations, self._round, self._scans = operations, FIRST_ROUND, 0
        self._sizes = [min(self.group, count - first) for first in range(0, count, self.group)]
        powers = np.linspace(0, 1, self._allowed(rungs)) ** 2
        if lowest:
            powers[:0:-1] = np.geomspace(1, lowest, len(powers) - 1)
        self._set_powers(powers)

    @abstractmethod
    def scan(self, group: int, scans: int, segment: int | None, stones: Floats) -> None:
        """Sweep a group's lanes and `swap` them, so many times. Tally the top in the segment."""

    @abstractmethod
    def rearrange(self, group: int, sources: Integers) -> None:
        """Give the group new lanes, with the states of these old ones, under the new powers."""

    @abstractmethod
    def pool_top(self, segments: Integers, draws: int, round_trips: int) -> Estimate:
        """As `pool`, for the top rungs. Give the reference's ln Z as the log evidence."""

    def retuned(self, nearest: Integers) -> None:
        """Follow a change of the powers, given the old rung that is nearest to each new one."""

    @property
    def is_tuning(self) -> bool:
        return bool(self._round)

    def _allowed(self, rungs: float) -> int:
        whole = max(VECTOR_LANES // self._sizes[0], 1)  # so that the lanes fill their vectors
        return min(max(ceil(rungs / whole) * whole, self._limits[0]), self._limits[1])

    def _set_powers(self, powers: Floats) -> None:
        self.powers, self.width = powers, len(powers) * self.count
        self.ladders = [Ladders.of(len(powers), size) for size in self._sizes]
        # The last segment takes what is not tallied.
        self._stones = [
            np.stack([empty_stones(len(powers), size)] * (self.segments + 1))
            for size in self._sizes
        ]

    def stretch(self) -> int:
        threads = min(self.budget.threads, len(self.ladders))
        return max(1, threads * self.budget.samples_per_stretch(self._operations) // self.width)

    def advance(self, spent: float) -> None:
        if self._round:
            self._tune(spent)
        else:
            super().advance(spent)

    def _tune(self, spent: float) -> None:
        scans = min(self.stretch(), self._round - self._scans)
        self.move(scans, None)
        self.samples, self._scans = self.samples + scans * self.width, self._scans + scans
        if self.budget.samples:
            spent = self.samples / self.budget.samples
        if self._scans == self._round:
            trips = min(ladders.round_trips.min() for ladders in self.ladders)
            self._retune()
            self._round, self._scans = 2 * self._round, 0
            if 2 * spent > BURN_IN_SHARE or trips >= AMPLE_TRIPS:  # each round doubles the cost
                self._end_tuning()
        elif self.budget.seconds and spent > 2 * BURN_IN_SHARE:
            self._end_tuning()

    def _retune(self) -> None:
        barrier, old = barriers(self.ladders), self.ladders
        rungs = self._allowed(1 + RUNGS_PER_BARRIER * barrier[-1])
        powers, nearest = respaced(self.powers, barrier, rungs)
        self._set_powers(powers)
        for group, ladders in enumerate(old):
            self.rearrange(group, ladders.lane[nearest].ravel())
        self.retuned(nearest)

    def _end_tuning(self) -> None:
        """A short burn-in follows, as the lanes have been copied to new rungs."""
        budget, self._round = self.budget, 0
        if budget.samples:
            budget = replace(budget, samples=budget.samples - self.samples)
        self.phases = Phases(budget, self.width, segments=self.segments, share=PILOT_SHARE)

    def move(self, steps: int, segment: int | None) -> None:
        def move_group(group: int) -> None:
            self.scan(
                group, steps, segment, self._stones[group][-1 if segment is None else segment]
            )

        if segment is not None and sum(self.phases.draws) == steps:
            for ladders in self.ladders:
                ladders.round_trips[:] = 0
        map_threaded(move_group, range(len(self.ladders)), self.budget.threads)

    def estimate(self) -> Estimate:
        if self._round:
            self._end_tuning()
        return super().estimate()

    def pool(self, segments: Integers, draws: int) -> Estimate:
        trips = np.concatenate([ladders.round_trips for ladders in self.ladders])
        estimate = self.pool_top(segments, draws, int(trips.sum()))
        doubts = estimate.doubts
        if trips.sum() < MIN_TRIPS or trips.min() < MIN_TRIPS_EACH:
            text = (
                f"The {self.count} ladders made {trips.sum()} round trips between the hottest and "
                f"the coldest rung, and one made {trips.min()}. Weighing the modes takes "
                f"{MIN_TRIPS}, and {MIN_TRIPS_EACH} of each. {ADVICE}"
            )
            doubts = (Doubt(Code.NOT_MIXED, text), *doubts)
        log_ratio, error = stepping_stones(np.concatenate(self._stones, axis=-1)[:-1])
        assert estimate.log_evidence is not None
        has_ratio = isfinite(log_ratio)  # not if some pair of rungs never had a state in common
        return replace(
            estimate,
            log_evidence=estimate.log_evidence + log_ratio if has_ratio else None,
            log_evidence_standard_error=max(error, MIN_ERROR) if has_ratio else None,
            doubts=doubts,
            details={
                "temperatures": len(self.powers),
                "barrier": float(barriers(self.ladders)[-1]),
                "round_trips": int(trips.sum()),
            },
        )
