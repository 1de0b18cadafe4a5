"""Discrete chains on lanes, where one compiled kernel both moves and tallies them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.marginals import (
    as_exact,
    chain_estimate,
    uncertain_states,
)
from harness.estimate import Estimate, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.sampling.lane_step import Lanes, make_lanes
from harness.kernels.sampling.lane_tables import States
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.single_site import NOTHING
from harness.kernels.search.simplify import Simplified
from harness.methods.discrete.kept import KeptDraws, possible_in, states_in
from harness.methods.discrete.mcmc.tally import BYTES_PER_CELL, KEPT_CHAINS, KEPT_DRAWS, halves_of
from harness.problems.discrete.factors import starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, ChainRun
from harness.running.costs import VECTOR_LANES
from harness.running.driver import MAX_SUMMARY_SHARE
from harness.running.method import NewDraws
from harness.running.threads import map_threaded

GROUP_LANES, CACHE_BYTES = 128, 2**20  # of one thread; half as many if their tables would not fit
MAX_TALLY_CELLS, SECONDS_PER_CELL = 2**22, 4e-8  # which keeps the summary under 0.2 s

# width, sweeps, what is tallied, tally (Q, lanes), kept columns, kept draws
type Sweeps = Callable[[int, int, int, Floats, Integers, States], None]


@dataclass(frozen=True)
class Transition:
    sweeper: Callable[[Lanes], Sweeps]  # binds the kernel to a group of chains
    operations: float  # of one chain's sweep
    tallied: int
    workspace: int = 0  # bytes that each chain needs for tables
    is_exact: bool = False  # the tally is the same whatever the state
    details: dict[str, object] = field(default_factory=dict)
    advice: str = "Try a larger budget, `block-gibbs` or `mini-bucket-importance`."


def chains_for(
    view: Simplified, transition: Transition, budget: Budget, burn_in: int | None
) -> int:
    """More chains give better error bars, but each pays a burn-in, so both grow with the budget."""
    cells, sweeps = len(view.settled), budget.expected_samples(transition.operations)
    most = GROUP_LANES * (2 if budget.samples else max(2, budget.threads))
    most = min(most, budget.memory // max(2 * transition.workspace, BYTES_PER_CELL * cells, 1))
    long_enough = sweeps / max(2 * (burn_in or 0), 1)
    lanes = min(sqrt(sweeps) / 3, most, MAX_TALLY_CELLS / max(cells, 1), long_enough)
    if budget.seconds:  # a whole vector costs little more to move, but it must be summed up too
        is_affordable = summary_seconds(cells, VECTOR_LANES) < MAX_SUMMARY_SHARE * budget.seconds
        lanes = max(lanes, min(VECTOR_LANES, most) if is_affordable else 0)
    chains = int(lanes if lanes < VECTOR_LANES else lanes // VECTOR_LANES * VECTOR_LANES)
    chains = max(chains, MIN_CHAINS)
    if budget.samples and burn_in and budget.samples // chains <= burn_in:
        return max(1, int(long_enough))
    return chains


def summary_seconds(cells: int, chains: int) -> float:
    """Pooling costs about as much again as eight chains."""
    return SECONDS_PER_CELL * cells * (chains + 8)


def lanes_at(view: Simplified, assignments: Integers, seed: SeedSequence) -> Lanes:
    lanes = make_lanes(view.graph.cardinality, len(assignments), seed)
    lanes.states[:] = states_in(view, assignments).T
    return lanes


class Group(NamedTuple):
    first: int  # lane
    lanes: Lanes
    sweeps: Sweeps
    sums: Floats  # (segments, Q, lanes)


class LaneRun(ChainRun):
    """`starts` has a row for each chain."""

    def __init__(
        self,
        problem: DiscreteProblem,
        budget: Budget,
        burn_in: int | None,
        view: Simplified,
        transition: Transition,
        starts: Integers,
        seed: SeedSequence,
    ) -> None:
        super().__init__(budget, len(starts), burn_in)
        self._view, self._transition = view, transition
        self._quantities, self._groups = problem.quantities, list[Group]()
        width = GROUP_LANES // (1 if transition.workspace * GROUP_LANES < CACHE_BYTES else 2)
        for index, first in enumerate(range(0, self.count, width)):
            lanes = lanes_at(view, starts[first : first + width], substream(seed, index))
            sums = np.zeros((self.segments, len(view.quantities), lanes.states.shape[1]))
            self._groups.append(Group(first, lanes, transition.sweeper(lanes), sums))
        self._is_uncertain = uncertain_states(problem.quantities, possible_in(view))
        self.summary_seconds = summary_seconds(len(view.settled), self.count)
        self._kept, traced = KeptDraws(problem, view), min(KEPT_CHAINS, self.count)
        shape = traced, min(KEPT_DRAWS, self._kept.max_draws // traced), len(self._kept.variables)
        self._trace = np.zeros(shape, lanes.states.dtype)
        self._recorded = 0
        if budget.samples and self.phases.burn_in:  # samples that do not divide go to the burn-in
            self.samples = budget.samples % self.count
            self._sweep(1, self.samples, None)

    def stretch(self) -> int:
        samples = self.budget.samples_per_stretch(self._transition.operations)
        samples *= min(self.budget.threads, len(self._groups))
        return max(1, samples // max(self.count, VECTOR_LANES))

    def move(self, steps: int, segment: int | None) -> None:
        self._sweep(steps, self.count, segment)

    def _sweep(self, sweeps: int, width: int, segment: int | None) -> None:
        """Move the first `width` lanes."""
        tallied, kept = (NOTHING, 0) if segment is None else (self._transition.tallied, sweeps)

        def sweep(group: Group) -> None:
            room = self._trace[:, self._recorded :][:, : 0 if group.first else kept]
            sums = group.sums[segment or 0]
            lanes = min(width - group.first, sums.shape[1])
            draws = self._kept.space(room, lanes, kept)
            group.sweeps(lanes, sweeps, tallied, sums, self._kept.variables, draws)
            self._kept.keep(draws, room, self.groups_of(group.first, lanes, segment or 0))

        map_threaded(sweep, [g for g in self._groups if g.first < width], self.budget.threads)
        self._recorded += kept

    def new_draws(self) -> list[NewDraws]:
        return self._kept.new_draws()

    def pool(self, segments: Integers, draws: int) -> Estimate:
        transition = self._transition
        halves = halves_of(self._shares(), self.phases.draws, segments)
        estimate = chain_estimate(
            halves, draws, self._quantities, self._is_uncertain, transition.advice
        )
        estimate = as_exact(estimate) if transition.is_exact else estimate
        trace = self._kept.trace(self._trace[:, : self._recorded])
        return replace(estimate, trace=trace, details=transition.details)

    def _shares(self) -> Floats:
        """Return the marginals (segments, lanes, Q) of all the problem's variables."""
        view = self._view
        shares = np.empty((self.segments, len(view.settled), self.count))
        is_settled = np.ones(len(view.settled), bool)
        is_settled[view.quantities] = False
        shares[:, is_settled] = view.settled[is_settled, None]
        first_state = starts_of(view.graph.cardinality)
        for group in self._groups:
            for sums, out in zip(group.sums, shares, strict=True):
                _normalise(sums, group.lanes, first_state, view.quantities, out, group.first)
        return shares.swapaxes(1, 2)


@kernel(_nrt=False)
def _normalise(
    tally: Floats,
    lanes: Lanes,
    first_state: Integers,
    quantities: Integers,
    shares: Floats,
    first_lane: int,
) -> None:
    """A short run can leave a variable with no tally. The state that it has then stands in."""
    totals = lanes.log_sums
    for variable in range(len(first_state) - 1):
        first, end, held = first_state[variable], first_state[variable + 1], lanes.states[variable]
        for i in range(len(totals)):
            totals[i] = 0.0
        for row in tally[first:end]:
            for i in range(len(totals)):
                totals[i] += row[i]
        for state in range(end - first):
            row, out = tally[first + state], shares[quantities[first + state], first_lane:]
            for i in range(len(totals)):
                out[i] = row[i] / totals[i] if totals[i] > 0 else 1.0 * (held[i] == state)
