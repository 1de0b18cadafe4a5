"""Parallel tempering: Gibbs chains at many temperatures, which swap their states.

The hottest draws from the uniform law, which owes nothing to the prior or to a fit, so a mode is
not missed for being rare under those. A zero is only a penalty, which grows without limit on the
way to the coldest rung. So hot chains cross it, and the coldest samples the model itself.
"""

from dataclasses import replace
from math import ceil, sqrt

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.marginals import chain_estimate, uncertain_states
from harness.estimate import Estimate, Floats, Integers
from harness.kernels.sampling.lane_step import Lanes, make_lanes
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.replica_exchange import Tally, scan_ladders
from harness.kernels.sampling.step_plan import blanket_steps, product_steps, step_operations
from harness.kernels.search.constraints import find_states, has_zeros
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.kept import KeptDraws, possible_in, states_in
from harness.methods.discrete.mcmc.lanes import summary_seconds
from harness.methods.discrete.mcmc.tally import BYTES_PER_CELL, KEPT_CHAINS, KEPT_DRAWS
from harness.problems.discrete.factors import Factors, gather_runs, starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, require_chains
from harness.running.costs import UNNOTICED_OPERATIONS, Cost, sweep_operations
from harness.running.method import Guarantee, Method, NewDraws, Run, Trait
from harness.running.phases import SET_UP_SHARE
from harness.running.tempering import (
    ADVICE,
    MAX_TEMPERATURES,
    SCANS_PER_RUNG,
    TemperingOptions,
    TemperingRun,
    ladders_for,
)

SET_UP_SWEEPS = 200  # what planning, the first scans and the summary cost
SAMPLED_FACTORS = 20_000  # enough for a first guess at the rungs, and quick on any model
LANES, STARTS, FEASIBLE = range(3)  # streams


class ParallelTempering(TemperingOptions, Method[DiscreteProblem]):
    """Chains at many temperatures that swap states, for several modes, zeros and ln Z."""

    name = "parallel-tempering"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.DRAWS, Trait.TEMPERED)

    def cost(self, problem: DiscreteProblem) -> Cost:
        """In sweeps: a few round trips of the fewest ladders."""
        rungs = self.temperatures or _likely_rungs(problem.graph)
        sweeps = (self.chains or MIN_CHAINS) * SCANS_PER_RUNG * rungs**2
        return Cost(sweeps * sweep_operations(problem.graph))

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        budget.require_set_up(SET_UP_SWEEPS * sweep_operations(problem.graph))
        return _Run(problem, self, budget, seed)


class _Path:
    """At power t, each table is taken over its largest entry, and no log is below -depth / (1 - t).

    The depth is twice that of a typical entry. So zeros, and entries that are nearly zero, do not
    freeze the chains before the ordinary entries have had their say.
    """

    def __init__(self, graph: Factors) -> None:
        maxima = graph.log_maxima()
        logs = graph.log_table - np.repeat(maxima, np.diff(graph.first_entry))
        self.graph = graph._replace(log_table=logs)
        self.log_uniform = float(maxima.sum() + np.log(graph.cardinality).sum())
        self._depth = _depth(logs)

    def at(self, powers: Floats) -> Floats:
        """Return the powers and their floors (2, rungs)."""
        with np.errstate(divide="ignore"):
            return np.stack((powers, -self._depth / (1 - powers)))


def _depth(logs: Floats) -> float:
    depths = -logs[(logs < 0) & (logs > -np.inf)]
    return 2 * max(float(np.median(depths)) if len(depths) else 0.0, 1.0)


def _likely_rungs(graph: Factors) -> int:
    """The barrier grows as the deviation of the log value, until the entropy is used up."""
    every = 1 + graph.factor_count // SAMPLED_FACTORS
    entries, factor = gather_runs(graph.first_entry, np.arange(0, graph.factor_count, every))
    logs, sizes = graph.log_table[entries], np.bincount(factor)
    logs -= np.maximum.reduceat(logs, starts_of(sizes)[:-1])[factor]
    logs = np.maximum(logs, -2 * _depth(logs))
    variances = np.bincount(factor, logs**2) / sizes - (np.bincount(factor, logs) / sizes) ** 2
    return 2 + ceil(sqrt(min(every * abs(variances).sum(), 2 * np.log(graph.cardinality).sum())))


class _Run(TemperingRun):
    def __init__(
        self, problem: DiscreteProblem, given: ParallelTempering, budget: Budget, seed: SeedSequence
    ) -> None:
        self._view = view = simplify(problem)
        self._quantities, self._seed, self._path = problem.quantities, seed, _Path(view.graph)
        graph = self._path.graph
        self._steps = blanket_steps(graph, 0), product_steps(graph)
        operations = 2 * sum(map(step_operations, self._steps))
        rungs = given.temperatures or _likely_rungs(graph)
        count = given.chains or ladders_for(budget, budget.expected_samples(operations), rungs)
        lane_bytes = 2 * graph.variable_count + 8 * int(graph.cardinality.max(initial=0)) + 200
        least, tally_bytes = given.temperatures or 2, BYTES_PER_CELL * len(view.settled)
        require_chains(budget, count, tally_bytes + least * lane_bytes)
        most = min((budget.memory // count - tally_bytes) // lane_bytes, MAX_TEMPERATURES)
        super().__init__(budget, operations, count, rungs, (least, given.temperatures or most))

        self._made, rng = 0, np.random.default_rng(substream(seed, STARTS))
        self._lanes = [self._new_lanes(len(ladders.rung)) for ladders in self.ladders]
        for lanes in self._lanes:
            lanes.states[:] = (
                rng.random(lanes.states.shape, np.float32) * graph.cardinality[:, None]
            )
        if has_zeros(graph):  # the coldest rung must start on a possible state, and stays on them
            search = max(SET_UP_SHARE * budget.operations(operations), 100 * UNNOTICED_OPERATIONS)
            starts = states_in(view, find_states(problem, count, substream(seed, FEASIBLE), search))
            for lanes, ladders in zip(self._lanes, self.ladders, strict=True):
                top = ladders.lane[-1]
                lanes.states[:, top], starts = starts[: len(top)].T, starts[len(top) :]
        self._chances = [
            np.zeros((self.segments + 1, len(view.quantities), len(ladders.round_trips)))
            for ladders in self.ladders
        ]
        self.summary_seconds = summary_seconds(len(view.settled), count)
        self._kept, traced = KeptDraws(problem, view), min(KEPT_CHAINS, count)
        shape = traced, min(KEPT_DRAWS, self._kept.max_draws // traced), len(self._kept.variables)
        self._trace, self._recorded = np.zeros(shape, self._lanes[0].states.dtype), 0

    def _new_lanes(self, width: int) -> Lanes:
        self._made += 1
        seed = substream(self._seed, LANES, self._made)
        return make_lanes(self._view.graph.cardinality, width, seed)

    def rearrange(self, group: int, sources: Integers) -> None:
        old, self._lanes[group] = self._lanes[group], self._new_lanes(len(sources))
        self._lanes[group].states[:] = old.states[:, sources]

    def scan(self, group: int, scans: int, segment: int | None, stones: Floats) -> None:
        lanes, ladders, path = self._lanes[group], self.ladders[group], self._path.at(self.powers)
        tally = Tally(self._chances[group][-1 if segment is None else segment], stones)
        kept, sizes = scans * (segment is not None), [len(x.round_trips) for x in self.ladders]
        room = self._trace[:, self._recorded :][:, : 0 if group else kept]
        draws, scratch = self._kept.space(room, sizes[group], kept), np.empty((4, len(lanes.rows)))
        columns = self._kept.variables
        scan_ladders(*self._steps, path, lanes, ladders, scratch, scans, tally, columns, draws)
        self._kept.keep(draws, room, self.groups_of(sum(sizes[:group]), sizes[group], segment or 0))
        if group == 0:
            self._recorded += kept

    def new_draws(self) -> list[NewDraws]:
        return self._kept.new_draws()

    def pool_top(self, segments: Integers, draws: int, round_trips: int) -> Estimate:
        view, lengths = self._view, np.take(self.phases.draws, segments)
        halves = np.tile(view.settled, (*segments.shape, self.count, 1))
        sums = np.concatenate(self._chances, axis=-1)[segments].swapaxes(2, 3)
        halves[..., view.quantities] = sums / lengths[..., None, None]
        is_uncertain = uncertain_states(self._quantities, possible_in(view))
        estimate = chain_estimate(
            halves, draws, self._quantities, is_uncertain, ADVICE, restarts=round_trips
        )
        return replace(
            estimate,
            log_evidence=view.log_constant + self._path.log_uniform,
            trace=self._kept.trace(self._trace[:, : self._recorded]),
        )
