"""Annealed importance sampling over the causes of a two-layer noisy-OR network.

Every finding starts with a leak that explains it for nothing, so the causes start from their prior.
The leak then fades. The gates are summed out, so their zeros trap no chain, and so are the causes
of one finding alone, which would else have to take it over from each other.
"""

from dataclasses import replace
from functools import lru_cache
from math import sqrt

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.marginals import uncertain_states, weighted_estimate
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.errors import ImpossibleEvidence
from harness.estimate import Estimate, Trace
from harness.kernels.sampling.lanes import lane_generator, substream
from harness.kernels.sampling.noisy_or import Causes, Chains, anneal, sweep, tally_gates
from harness.kernels.search.constraints import possible_states
from harness.methods.discrete.noisy.draws import Completion
from harness.methods.discrete.noisy.structure import NONE, find_structure
from harness.methods.discrete.noisy.two_layer import TwoLayer, as_two_layer
from harness.problems.discrete.factors import log_of, starts_by
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import sweep_operations
from harness.running.method import Guarantee, Method, NewDraws, Run, Trait
from harness.running.threads import map_threaded

ADVICE = "Try a larger budget."
NEEDS_TWO_LAYERS = "needs noisy-OR findings of independent causes that have two states"
LANES = 32  # enough for vectors, while a row for each link still fits the cache
CHAINS_PER_STAGE = 8  # both grow with the budget: more stages even the weights, more chains average
STAGES_PER_FINDING = 50  # the log weights' variance is then well below 1
DRAWS_PER_CHAIN = 16  # for a joint: sweeps that lie closer together would add little
LAST_LEAK = 0.01  # of a finding's prior chance: dropping it then changes a weight little
# A table that was printed to six digits is no exact gate, but is far nearer than a sampler's error.
PRINTED_ROUNDING = 5e-5
MAX_MISFIT, NOTED_MISFIT = 0.01, 1e-8  # over all the tables: as large as that error, and negligible
MIN_CHANCE = 1e-200  # of a finding: the kernels hold plain probabilities


class NoisyOrAnnealing(Method[DiscreteProblem]):
    """Annealed chains over the causes of noisy-OR findings, however many are positive."""

    name = "noisy-or-annealing"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.TEMPERED,)

    def declines(self, problem: DiscreteProblem) -> str | None:
        try:
            return None if _network_of(problem) else NEEDS_TWO_LAYERS
        except ImpossibleEvidence:
            return None  # `start` refuses it

    def gives_draws(self, problem: DiscreteProblem) -> bool:
        """The error bars of draws would leave out any misfit of the tables."""
        network = _network_of(problem)
        assert network
        return network.misfit <= NOTED_MISFIT and Completion(problem, network).is_possible

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        network = _network_of(problem)
        assert network
        return _AnnealingRun(problem, network, budget, seed)


@lru_cache(maxsize=1)  # `declines` and `start` both need it
def _network_of(problem: DiscreteProblem) -> TwoLayer | None:
    structure = find_structure(problem, PRINTED_ROUNDING)
    if not structure or not (network := as_two_layer(problem, structure)):
        return None
    is_simple = len(network.distinct_links()) == (network.links.finding != NONE).sum()
    is_in_range = (network.prior_chances() > MIN_CHANCE) & (network.weights[:, 1] > MIN_CHANCE)
    return network if is_simple and network.misfit <= MAX_MISFIT and is_in_range.all() else None


class _AnnealingRun(Run):
    def __init__(
        self, problem: DiscreteProblem, network: TwoLayer, budget: Budget, seed: SeedSequence
    ) -> None:
        self._problem, self._network, self._budget, self._seed = problem, network, budget, seed
        links, weights = network.links, network.weights
        weighing = np.flatnonzero(links.finding != NONE)
        is_shared = np.bincount(links.cause[weighing], minlength=len(network.priors)) > 1
        is_shared[0] = False
        order = np.argsort(~is_shared, kind="stable")
        self._place, self._shared = np.argsort(order), int(is_shared.sum())
        weighing = weighing[np.argsort(self._place[links.cause[weighing]], kind="stable")]
        cause, finding = links.cause[weighing], links.finding[weighing]
        first, fires = starts_by(self._place[cause], len(order)), links.chances[weighing, 1]
        self._causes = Causes(network.priors[order], first, finding, fires)
        self._leaks = np.zeros(len(weights))
        for at in range(first[self._shared], first[-1]):
            chance = fires[at] * network.priors[cause[at], 1]
            self._leaks[finding[at]] += chance * (1 - self._leaks[finding[at]])

        sweeps = budget.expected_samples(2 * (len(links.cause) + len(network.quantities)))
        most = STAGES_PER_FINDING * (len(weights) + 1)
        self._stages = int(np.clip(sqrt(sweeps / (2 * CHAINS_PER_STAGE)), 2, most))
        last = LAST_LEAK * np.maximum(network.prior_chances(), weights.min(1))
        fading = np.exp(np.outer(np.linspace(0, 1, self._stages), log_of(last)))[..., None]
        self._path = np.concatenate((fading + (1 - fading) * weights, weights[None]))
        self._each = 2 * LANES * self._stages  # as many sweeps are tallied as are annealed
        self._stretch = (
            1 + budget.samples_per_stretch(sweep_operations(problem.graph)) // self._each
        )
        self._most = max(1, budget.samples // self._each) if budget.samples else 0
        self._completion, self._new = Completion(problem, network), list[NewDraws]()
        self._trace: Trace | None = None
        self._total: tuple[WeightSums, RatioSums] | None = None

    def _block(self, number: int) -> tuple[WeightSums, RatioSums, NewDraws]:
        network, causes, shared = self._network, self._causes, self._shared
        count, weights, gates = len(causes.priors), network.weights, network.gates
        states, drawn = np.zeros((2, count, LANES))
        lit, later = np.zeros((len(weights), LANES)), np.zeros((len(causes.finding), LANES))
        generator = lane_generator(substream(self._seed, number), LANES)
        chains = Chains(states, drawn, lit, later, generator)
        log_weights = anneal(causes, shared, self._leaks, self._path, chains)
        log_weights += network.log_constant
        drawn[:] = 0.0
        links = self._place[network.links.cause], network.links.gate, network.links.chances[:, 1]
        scratch, tally = np.zeros((2, len(gates.parent), LANES))
        kept, stride = [], -(-self._stages // DRAWS_PER_CHAIN)
        for stage in range(self._stages):
            # The unshared causes come last, so each is summed out until its turn to be drawn.
            states[shared:] = causes.priors[shared:, 1:]
            sweep(causes, count, np.zeros(len(weights)), weights, chains)
            tally_gates(links, (gates.parent, gates.finding), weights, chains, scratch, tally)
            if stage % stride == 0:
                kept.append(states[self._place])
        chances = np.minimum(np.vstack((drawn[self._place], tally)).T / self._stages, 1.0)
        means = np.array([network.marginals(np.column_stack((1 - row, row))) for row in chances])
        rng = np.random.default_rng(substream(self._seed, number, 0))
        groups = np.tile(number * LANES + np.arange(LANES), len(kept))
        logs = np.tile(log_weights, len(kept))
        draws = NewDraws(self._completion.states(np.hstack(kept), rng), groups, logs)
        return WeightSums.of(log_weights), RatioSums.of(log_weights, means), draws

    def advance(self, spent: float) -> None:
        first = self.samples // self._each
        end = first + self._stretch * self._budget.threads
        numbers = range(first, min(end, self._most or end))
        for weights, ratios, draws in map_threaded(self._block, numbers, self._budget.threads):
            if self._problem.streamed:
                self._new.append(draws)
                logs = np.array([draws.log_weights])
                self._trace = Trace(draws.states[None], self._completion.columns, logs)
            total = self._total
            self._total = (total[0] + weights, total[1] + ratios) if total else (weights, ratios)
        self.samples += len(numbers) * self._each
        self.finished = numbers.stop == self._most

    def new_draws(self) -> list[NewDraws]:
        taken, self._new = self._new, []
        return taken

    def estimate(self) -> Estimate:
        assert self._total
        (weights, ratios), problem = self._total, self._problem
        misfit = self._network.misfit
        is_uncertain = uncertain_states(problem.quantities, possible_states(problem.graph))
        estimate = weighted_estimate(
            ratios,
            weights,
            weights.ess,
            1 / weights.sums[0] + misfit / 2,
            is_uncertain,
            weights.doubts(ADVICE),
        )
        # Equal weights so far do not show that the next would be equal too.
        error = max(weights.log_mean_error, (self._shared > 0) / weights.ess) + misfit
        details = {"temperatures": self._stages, "chains": weights.count}
        note = (
            "The tables are noisy-OR gates only to the digits that they were printed with. That "
            f"may move the log evidence by up to {misfit:.1g}, which the error bars include."
        )
        notes = (note,) * (misfit > NOTED_MISFIT)
        estimate = replace(estimate, trace=self._trace)
        return replace(estimate, log_evidence_standard_error=error, details=details, notes=notes)
