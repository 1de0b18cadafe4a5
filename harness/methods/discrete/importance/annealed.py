"""Annealed importance sampling (Neal), resampled when the weights degenerate.

Resampling ties a population's draws together, so the errors come from independent populations.
Zeros do not temper: very small entries stand in for them, and a draw that ends on one is void.
"""

from dataclasses import replace
from math import ceil, sqrt
from operator import add
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import SeedSequence
from pydantic import Field

from harness.diagnostics.marginals import uncertain_states, weighted_estimate
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.estimate import Estimate, Floats
from harness.kernels.sampling.lane_step import Lanes, add_terms, make_lanes
from harness.kernels.sampling.lane_tables import States
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.single_site import CONDITIONALS, gibbs_sweeps
from harness.kernels.sampling.step_plan import blanket_steps, product_steps, step_operations
from harness.kernels.sampling.tempered_chains import anneal
from harness.kernels.search.simplify import Simplified, simplify
from harness.methods.discrete.importance.run import KEPT_DRAWS, nothing_drawn, ratios_of_problem
from harness.methods.discrete.kept import KeptDraws, possible_in
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import VECTOR_LANES, Cost, lanes_for, sweep_operations
from harness.running.method import Guarantee, Method, NewDraws, Run, Trait
from harness.running.threads import map_threaded

ADVICE = "Try a larger budget, `mini-bucket-importance` or `block-gibbs`."
POPULATIONS, MIN_EFFECTIVE_POPULATIONS = 40, 12  # their spread gives the error bars
MIN_LANES = 2  # one chain has no spread, and nothing to resample from
PILOT_SHARE, PILOT_LANES, MAX_PILOT_STAGES = 0.04, 32, 100  # the spacing needs only a rough curve
STAGES_PER_SQUARED_LENGTH = 20  # the log weights' variance is about length² / stages
FINAL_SHARE = 0.15  # of a population's sweeps, which are tallied at the model itself
ZERO_PENALTY = 12.0  # nats: few chains end on a zero, yet early ones can cross it
MAX_TEMPERATURES = 10**6  # a population cannot be interrupted
PILOT, ANNEALING = range(2)


class AnnealedImportance(Method[DiscreteProblem]):
    """Weighted chains cooled from the uniform law, for ln Z and for models with several modes."""

    name = "annealed-importance"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.DRAWS, Trait.WEIGHTS, Trait.TEMPERED)

    temperatures: Annotated[Count, Field(le=MAX_TEMPERATURES)] | None = None

    def cost(self, problem: DiscreteProblem) -> Cost:
        """In sweeps: the populations, each of a few lanes through dozens of stages."""
        return Cost(20_000 * sweep_operations(problem.graph))

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _AnnealedRun(problem, self.temperatures, budget, seed)


class _Populations(NamedTuple):
    means: WeightSums  # of each population's mean weight
    draws: WeightSums
    ratios: RatioSums


class _Path:
    """The laws from the uniform one to the model: its softened tables, to a power from 0 to 1."""

    def __init__(self, view: Simplified) -> None:
        self._view, graph = view, view.graph
        self._blankets, self._product = blanket_steps(graph, 0), product_steps(graph)
        self._soft_product = self._product._replace(log_table=_softened(graph))
        self._log_constant = view.log_constant + float(np.log(graph.cardinality).sum())
        self.operations = step_operations(self._blankets) + step_operations(self._product)

    def _anneal(self, powers: Floats, width: int, seed: SeedSequence) -> tuple[Lanes, Floats]:
        """Return weighted chains at the last power, and the log value's deviation on the way."""
        lanes = make_lanes(self._view.graph.cardinality, width, seed)
        deviations = np.empty(len(powers) - 1)
        blankets = self._blankets._replace(log_table=np.empty_like(self._blankets.log_table))
        anneal(blankets, self._soft_product, powers, lanes, deviations)
        return lanes, deviations

    def pilot(self, sweeps: float, seed: SeedSequence) -> tuple[Floats, Floats, int]:
        """Return powers, the thermodynamic length up to each, and the sweeps that were used."""
        width = int(np.clip(sqrt(sweeps), MIN_LANES, PILOT_LANES))
        stages = int(np.clip(sweeps / width, 2, MAX_PILOT_STAGES))
        log_table = self._soft_product.log_table
        log_range = float(np.ptp(log_table)) if len(log_table) else 0.0
        powers = np.append(0.0, np.geomspace(0.1 / (1 + log_range), 1, stages))
        _, deviations = self._anneal(powers, width, seed)
        speeds = deviations + 0.1 * deviations.mean() + 1e-6  # so that no stretch is skipped
        return powers, np.append(0.0, np.cumsum(speeds * np.diff(powers))), width * stages

    def population(
        self, powers: Floats, width: int, final_sweeps: int, seed: SeedSequence
    ) -> tuple[_Populations, States, Floats]:
        """Anneal, void the chains that end on a zero, and tally some sweeps of the model itself."""
        lanes, _ = self._anneal(powers, width, seed)
        log_values, tally = np.zeros(width), np.zeros((len(self._view.quantities), width))
        add_terms(self._product, 0, lanes.states, lanes.rows, log_values)
        log_weights = np.where(
            log_values > -np.inf, lanes.log_weights + self._log_constant, -np.inf
        )
        nothing_kept = np.empty(0, np.int64), np.empty((0, 0, 0), lanes.states.dtype)
        gibbs_sweeps(
            self._blankets, False, lanes, width, final_sweeps, CONDITIONALS, tally, *nothing_kept
        )
        draws = WeightSums.of(log_weights)
        log_mean = np.array([draws.log_mean])
        shares = np.exp(log_weights - draws.log_total) if draws.ess else np.zeros(width)
        ratios = RatioSums.of(log_mean, (tally @ shares / final_sweeps)[None])
        return _Populations(WeightSums.of(log_mean), draws, ratios), lanes.states, log_weights


class _AnnealedRun(Run):
    def __init__(
        self, problem: DiscreteProblem, stages: int | None, budget: Budget, seed: SeedSequence
    ) -> None:
        self._problem, self._budget, self._seed = problem, budget, seed
        self._view = simplify(problem)
        self._path, self._kept = _Path(self._view), KeptDraws(problem, self._view)
        sweeps = budget.expected_samples(self._path.operations)
        powers, lengths, self.samples = self._path.pilot(
            PILOT_SHARE * sweeps, substream(seed, PILOT)
        )
        # Each population's sweeps are split between its chains and its stages, of equal length.
        each = max(sweeps - self.samples, 0) / POPULATIONS
        self._lanes = lanes_for(sqrt(each) / 2, VECTOR_LANES if budget.seconds else MIN_LANES)
        wanted = STAGES_PER_SQUARED_LENGTH * (1 + lengths[-1]) ** 2
        stages = stages or max(1, int(min(wanted, (1 - FINAL_SHARE) * each / self._lanes)))
        self._powers = np.interp(np.linspace(0, lengths[-1], stages + 1), lengths, powers)
        self._final = ceil(FINAL_SHARE * stages)
        self._each = self._lanes * (stages + self._final)
        self._stretch = max(1, budget.samples_per_stretch(self._path.operations) // self._each)
        self._most = max(1, (budget.samples - self.samples) // self._each) if budget.samples else 0
        self._total: _Populations | None = None
        self._draws: list[tuple[States, Floats]] = []

    def _populate(self, number: int) -> tuple[_Populations, States, Floats]:
        seed = substream(self._seed, ANNEALING, number)
        sums, states, logs = self._path.population(self._powers, self._lanes, self._final, seed)
        return sums, states[self._kept.variables][:, logs > -np.inf].T, logs[logs > -np.inf]

    def advance(self, spent: float) -> None:
        first = self._total.means.count if self._total else 0
        end = first + self._stretch * self._budget.threads
        numbers = range(first, min(end, self._most or end))
        for found, states, log_weights in map_threaded(
            self._populate, numbers, self._budget.threads
        ):
            self._total = _Populations(*map(add, self._total, found)) if self._total else found
            self._kept.stream(states[None], np.array(self._total.means.count), log_weights)
            if (len(self._draws) + 1) * self._lanes <= min(KEPT_DRAWS, self._kept.max_draws):
                self._draws.append((states, log_weights))
        self.samples += len(numbers) * self._each
        self.finished = numbers.stop == self._most

    def new_draws(self) -> list[NewDraws]:
        return self._kept.new_draws()

    def estimate(self) -> Estimate:
        if self._total is None or self._total.draws.ess == 0:
            message = f"No annealed draw ended on a state of positive probability. {ADVICE}"
            raise nothing_drawn(self._problem, self._seed, message)
        means, draws, ratios = self._total
        ess = min(ratios.ess, draws.ess)
        doubts = means.group_doubts("annealed populations", MIN_EFFECTIVE_POPULATIONS, ess, ADVICE)
        if doubts:
            ess = min(ess, means.ess)
        is_uncertain = uncertain_states(self._problem.quantities, possible_in(self._view))
        ratios = ratios_of_problem(ratios, self._view)
        estimate = weighted_estimate(ratios, means, ess, 1 / draws.sums[0], is_uncertain, doubts)
        trace = None
        if self._draws:
            states, log_weights = map(np.concatenate, zip(*self._draws, strict=True))
            trace = self._kept.trace(states[None], log_weights[None])
        details = {"temperatures": len(self._powers) - 1, "populations": means.count}
        return replace(estimate, ess=draws.ess, trace=trace, details=details)


def _softened(graph: Factors) -> Floats:
    """Return the tables with each zero further below its factor's largest than any other entry."""
    largest = np.repeat(graph.log_maxima(), np.diff(graph.first_entry))
    depths = largest - graph.log_table
    penalty = ZERO_PENALTY + 2 * depths[depths < np.inf].max(initial=0)
    return np.where(depths < np.inf, graph.log_table, largest - penalty)
