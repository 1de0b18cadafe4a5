"""The states that are being annealed, with the kernel that suits the graph. No entry is a zero."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Floats, Integers
from harness.kernels.sampling.lane_step import Lanes, add_terms, make_lanes
from harness.kernels.sampling.lanes import Words, lane_generator, substream
from harness.kernels.sampling.step_plan import blanket_steps, product_steps
from harness.kernels.search import spin_sweeps as spins
from harness.kernels.search.annealing_sweeps import lane_sweeps
from harness.problems.discrete.factors import Factors, owners_of
from harness.running.budget import Budget
from harness.running.threads import map_threaded

MAX_LANES, SWEEPS_PER_STATE = 64, 500  # lanes are added while each still gets that many sweeps
OPERATIONS_PER_TERM, OPERATIONS_PER_LANE_TERM = 12.0, 1.0  # to find its row; for each lane
# A variable's factors are multiplied beforehand if that stays in the cache, and is a small share.
MAX_BLANKET_ENTRIES, BLANKET_SHARE, OPERATIONS_PER_BLANKET_ENTRY = 256, 0.03, 30


class Annealer(ABC):
    """Each restart has its own random numbers, so it does not matter which thread moves it."""

    lanes: int  # restarts, side by side
    operations: float  # for a sweep of them all

    @abstractmethod
    def sweep(self, temperatures: Floats) -> None: ...

    @abstractmethod
    def record(self) -> float:
        """Return a number that rises whenever the first of `best_states` changes."""

    @abstractmethod
    def states(self) -> Integers:
        """Return where the restarts are now (lanes, V)."""

    @abstractmethod
    def best_states(self, most: int = 1) -> list[Integers]:
        """Return the best assignment that any sweep has ended with, then other restarts'."""


def make_annealer(
    graph: Factors,
    restarts: int | None,
    spin_restarts: int,
    unit: float,
    budget: Budget,
    seed: SeedSequence,
) -> Annealer:
    """`spin_restarts` is the default for binary pairwise models. `unit` is a usual temperature."""
    if restarts in (None, 1) and spins.is_binary_pairwise(graph):
        count = restarts or max(spin_restarts, budget.threads if budget.seconds else 1)
        return SpinAnnealer(graph, unit, seed, count, budget.threads)
    return LaneAnnealer(graph, restarts, budget, seed)


class _Spins(NamedTuple):
    """One restart, as the kernels take it."""

    now: spins.Singles
    best: spins.Singles
    values: Floats
    generator: Words
    words: Words
    scratch: spins.Singles


class SpinAnnealer(Annealer):
    def __init__(
        self, graph: Factors, unit: float, seed: SeedSequence, lanes: int = 1, threads: int = 1
    ) -> None:
        # In these units, single precision has room for any model.
        model, self._unit = spins.as_ising(graph._replace(log_table=graph.log_table / unit)), unit
        count, lattice = graph.variable_count, spins.as_lattice(model)
        each = min(lattice.operations, spins.single_site_operations(model))
        self.lanes, self.operations, self._threads = lanes, lanes * each, threads
        # All start alike, so that the values that they count from there can be compared.
        start = np.random.default_rng(substream(seed, 0)).choice([-1.0, 1.0], count)
        if each == lattice.operations:
            self._variable = lattice.variable
            self._sweeps = [partial(spins.lattice_sweeps, lattice)] * lanes
        else:
            pulls = model.coupling * start[model.neighbour]
            local = model.fields + np.bincount(owners_of(model.first), pulls, count)
            self._variable = np.arange(count)
            self._sweeps = [
                partial(spins.single_site_sweeps, model, local.copy()) for _ in range(lanes)
            ]
        padded = np.pad(start.astype(np.float32), spins.LANES)
        self._restarts = [
            _Spins(
                padded.copy(),
                padded.copy(),
                np.zeros(2),
                lane_generator(substream(seed, 1 + lane), spins.LANES),
                np.empty(spins.LANES, np.uint32),
                np.empty(spins.LANES, np.float32),
            )
            for lane in range(lanes)
        ]

    def sweep(self, temperatures: Floats) -> None:
        def sweep(lane: int) -> None:
            self._sweeps[lane](temperatures / self._unit, *self._restarts[lane])

        map_threaded(sweep, range(self.lanes), self._threads)

    def record(self) -> float:
        return max(float(restart.values[1]) for restart in self._restarts)

    def states(self) -> Integers:
        return np.array([self._as_states(restart.now) for restart in self._restarts])

    def best_states(self, most: int = 1) -> list[Integers]:
        ranked = sorted(self._restarts, key=lambda restart: -restart.values[1])
        return [self._as_states(restart.best) for restart in ranked[:most]]

    def _as_states(self, padded: spins.Singles) -> Integers:
        states = np.empty(len(self._variable), np.int64)
        states[self._variable] = padded[spins.LANES : -spins.LANES] > 0
        return states


class _Group(NamedTuple):
    """The lanes of one thread."""

    lanes: Lanes
    best: Integers
    record: Floats


class LaneAnnealer(Annealer):
    def __init__(
        self, graph: Factors, restarts: int | None, budget: Budget, seed: SeedSequence
    ) -> None:
        count = graph.variable_count
        # Multiplying a variable's factors together beforehand pays if there are enough sweeps.
        sweeps = budget.expected_samples(OPERATIONS_PER_TERM * len(graph.scope))
        affordable = BLANKET_SHARE * sweeps * OPERATIONS_PER_TERM * len(graph.scope) / count
        max_entries = min(MAX_BLANKET_ENTRIES, affordable / OPERATIONS_PER_BLANKET_ENTRY)
        self._blankets = blanket_steps(graph, max_entries)
        terms = len(self._blankets.stride) + len(self._blankets.rows.given) / 2 + 2 * count

        def operations(lanes: int) -> float:
            return terms * (OPERATIONS_PER_TERM + OPERATIONS_PER_LANE_TERM * lanes) / 2

        def sweeps_each(lanes: int) -> float:
            return budget.expected_samples(operations(lanes) / lanes) / lanes

        self.lanes = restarts or MAX_LANES
        wanted = SWEEPS_PER_STATE * float(graph.cardinality.mean())
        while not restarts and self.lanes > 1 and sweeps_each(self.lanes) < wanted:
            self.lanes //= 2
        if budget.seconds and not restarts:
            self.lanes *= budget.threads
        self.lanes = min(self.lanes, budget.samples or self.lanes)
        self.operations = operations(self.lanes)
        lanes = make_lanes(graph.cardinality, self.lanes, substream(seed, 1))
        rng = np.random.default_rng(substream(seed, 0))
        lanes.states[:] = rng.integers(graph.cardinality[:, None], size=lanes.states.shape)
        add_terms(product_steps(graph), 0, lanes.states, lanes.rows, lanes.log_weights)
        self._groups = [
            _Group(
                Lanes._make(field.take(own, axis=-1) for field in lanes),
                lanes.states[:, 0].astype(np.int64),
                np.array([-np.inf, 0.0]),
            )
            for own in np.array_split(np.arange(self.lanes), min(budget.threads, self.lanes))
        ]

    def sweep(self, temperatures: Floats) -> None:
        def sweep(group: _Group) -> None:
            lane_sweeps(self._blankets, group.lanes, temperatures, group.best, group.record)

        map_threaded(sweep, self._groups, len(self._groups))

    def record(self) -> float:
        return max(float(group.record[0]) for group in self._groups)

    def states(self) -> Integers:
        return np.vstack([group.lanes.states.T for group in self._groups]).astype(np.int64, "C")

    def best_states(self, most: int = 1) -> list[Integers]:
        """Of equal records the oldest wins, as it would within one group."""
        best = max(self._groups, key=lambda group: tuple(group.record)).best
        return [best, *(self.states()[: most - 1] if min(most, self.lanes) > 1 else ())]
