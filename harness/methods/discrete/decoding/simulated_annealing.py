"""Simulated annealing: take a move with probability min(1, exp(gain / T)), as T falls.

Each restart's cooling spans the whole budget. Their results are crossed, and a climb follows. It
proves nothing. Zeros would wall the chain in, so they count as a finite penalty until the end, when
a search repairs any that are still broken.
"""

from dataclasses import replace
from math import inf
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from harness.estimate import Estimate, Floats
from harness.kernels.search.clusters import crossover
from harness.kernels.search.local_moves import Uses, move_sizes, softened
from harness.methods.discrete.decoding.annealers import Annealer, make_annealer
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.problems.discrete.factors import Factors
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import STRETCH_OPERATIONS

# Temperatures, as shares of a large and of a small move. Glasses freeze between these.
HOT, COLD = 0.35, 0.07
LARGE_MOVE, SMALL_MOVE, MIN_MOVE = 0.9, 0.1, 1e-3  # two quantiles, and a floor on their ratio
ZERO_PENALTY = 0.75  # large moves, below the least entry of the zero's own table
STRETCHES, MIN_STRETCHES = 50, 12  # in a cooling: after each, its pace is set by the clock
STRETCH_OPERATIONS_PER_ARC = 60  # so that weighing the best state after each costs little
CLOSING_OPERATIONS_PER_ARC = 40  # for the last climb and the answer, and again for each crossing
MAX_CROSSED = 8  # restarts: each further one mends less
MIN_RESTART_SWEEPS = 10_000  # with fewer, crossing does not make up for the shorter coolings
BYTES_PER_LANE_VARIABLE = 10  # a state, and the 64-bit draw that starts it


class SimulatedAnnealing(Decoder["Cooling"]):
    """Random moves under a falling temperature, which is derived from the model."""

    name = "simulated-annealing"

    hot: PositiveFloat | None = None  # the first temperature, in nats
    cold: PositiveFloat | None = None  # the last
    restarts: Annotated[Count, Field(le=2**16)] | None = None  # coolings, side by side

    @model_validator(mode="after")
    def _must_cool(self) -> Self:
        if self.hot and self.cold and self.cold > self.hot:
            raise ValueError(f"cold ({self.cold:g}) must not be above hot ({self.hot:g})")
        return self

    def improve(self, best: Incumbent, budget: Budget) -> "Cooling":
        needed = BYTES_PER_LANE_VARIABLE * (self.restarts or 1) * len(best.states)
        budget.require_memory(needed, "its restarts", "Set `restarts` lower.")
        return Cooling(self, best, budget)

    def set_up(
        self, best: Incumbent, budget: Budget, spin_restarts: int = 1
    ) -> tuple[Annealer, float, float]:
        """Return an annealer, and its first and last temperatures."""
        large, small = _typical_moves(best.graph, best.uses)
        graph = softened(best.graph, ZERO_PENALTY * large)
        hot = self.hot or max(HOT * large, self.cold or 0.0)
        cold = self.cold or min(COLD * small, hot)
        seed = best.new_seed()
        return make_annealer(graph, self.restarts, spin_restarts, large, budget, seed), hot, cold


def _typical_moves(graph: Factors, uses: Uses) -> tuple[float, float]:
    """Return the sizes of a large and a small move."""
    sizes = move_sizes(graph, uses)
    sizes = sizes[sizes > 1e-9 * sizes.max()]
    large, small = np.quantile(sizes, [LARGE_MOVE, SMALL_MOVE]) if len(sizes) else (1.0, 1.0)
    return float(large), float(max(small, MIN_MOVE * large))


class Cooling(DecodingRun):
    """A sample is a sweep of one lane."""

    def __init__(self, method: SimulatedAnnealing, best: Incumbent, budget: Budget) -> None:
        super().__init__(best, budget)
        # Under a budget of samples their number must not follow the threads, yet gives them work.
        restarts = np.clip((budget.samples or 0) // MIN_RESTART_SWEEPS, 1, MAX_CROSSED)
        graph, restarts = best.graph, 2 ** int(np.log2(restarts))
        self._annealer, self._hot, self._cold = method.set_up(best, budget, restarts)
        self._offered, self._is_concluded = -inf, False
        operations, lanes = self._annealer.operations, self._annealer.lanes
        self._stretch = budget.samples_per_stretch(operations)
        self._longest = max(self._stretch, int(3 * STRETCH_OPERATIONS / operations))
        self._shortest = STRETCH_OPERATIONS_PER_ARC * len(graph.scope) / operations
        self._sweeps, self._planned = 0, (budget.samples or 0) // lanes
        # With a budget of seconds: the shares of it at which the cooling starts and must end.
        self._begun: float | None = None
        closing = CLOSING_OPERATIONS_PER_ARC * len(graph.scope) * min(lanes, MAX_CROSSED)
        self._end = 1 - 1 / budget.expected_samples(closing)
        self._sweep_share = 1 / budget.expected_samples(operations)

    def advance(self, spent: float) -> None:
        progress = self._counted_stretch() if self.budget.samples else self._timed_stretch(spent)
        self._annealer.sweep(self._hot * (self._cold / self._hot) ** progress)
        self._sweeps += len(progress)
        self.samples = self._sweeps * self._annealer.lanes
        if self.finished:
            self.conclude()
        elif (record := self._annealer.record()) > self._offered:
            self._offered = record
            self.best.offer(*self._annealer.best_states())

    def _counted_stretch(self) -> Floats:
        """Return how far the cooling has come, from 0 to 1, at each of the next sweeps."""
        end = min(self._sweeps + self._stretch, self._planned)
        self.finished = end == self._planned
        return np.arange(self._sweeps + 1, end + 1) / self._planned

    def _timed_stretch(self, spent: float) -> Floats:
        """Likewise, at the pace so far."""
        if self._begun is None:
            self._begun = spent
        else:
            self._sweep_share = max(spent - self._begun, 1e-9) / self._sweeps
        span = max(self._end - self._begun, self._sweep_share)
        step, done = self._sweep_share / span, min((spent - self._begun) / span, 1.0)
        count = min(1 / STRETCHES / step, self._longest)
        if self._sweeps:
            count = max(count, min(self._shortest, 1 / MIN_STRETCHES / step))
        count = min(count, (1 - done) / step)
        progress = done + step * np.arange(1, max(int(count), 1) + 1)
        self.finished = progress[-1] + step >= 1
        return np.minimum(progress, 1.0)

    def conclude(self) -> None:
        if not self._is_concluded:
            best, self._is_concluded = self.best, True
            states, *others = self._annealer.best_states(MAX_CROSSED)
            best.offer(states)
            for other in others:
                states = crossover(best.penalised, best.neighbours, states, other)
            best.polish(states)

    def estimate(self) -> Estimate:
        details = {"hot": self._hot, "cold": self._cold, "restarts": self._annealer.lanes}
        return replace(super().estimate(), details=details)
