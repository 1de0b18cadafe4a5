"""Gibbs sampling: redraw each variable, or block, from its law given all the others.

Consistent. Means are Rao-Blackwellised. Strong correlations and far modes slow it or trap it.
"""

from typing import Annotated, Any

from numpy.random import SeedSequence
from numpy.typing import NDArray
from pydantic import Field

from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import quietly
from harness.methods.continuous.laplace.modes import laplace_fit
from harness.methods.continuous.mcmc.chains import MomentRun, chain_count, require_room
from harness.methods.continuous.mcmc.conditionals import gibbs_chains_for
from harness.methods.continuous.mcmc.initial import given_starts
from harness.methods.continuous.mcmc.starts import StartedChains
from harness.problems.continuous.gaussians import Gaussian
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.method import Run

SWEEPS_A_CHAIN = 10_000  # single changes mix slowly, so the chains are long
BYTES_PER_BLOCK_ENTRY = 120  # of a block's covariance, with its root, weights and indices


class ContinuousGibbs(StartedChains):
    """One variable at a time, where the conditionals are known."""

    name = "gibbs"
    libraries = ("scipy.optimize", "scipy.stats")

    rao_blackwell: bool = True

    @property
    def max_in_block(self) -> int:
        return 1

    def declines(self, problem: ContinuousProblem) -> str | None:
        if gibbs_chains_for(problem.model) is None:
            return "needs conditionals that are known in closed form; try metropolis-hastings"
        return super().declines(problem)

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        model, noise = problem.model, LaneNoise(seed)
        kind = gibbs_chains_for(model)
        assert kind
        sweeps = max(SWEEPS_A_CHAIN, 4 * (self.burn_in or 0))
        count = self.chains or chain_count(problem, budget, kind.cost(model), sweeps)
        require_room(problem, budget, count, kind.latents(model))
        if isinstance(model, Gaussian):
            entries = model.dimension * min(self.max_in_block, model.dimension)
            budget.require_memory(
                BYTES_PER_BLOCK_ENTRY * entries, "its blocks", "Set `block_size` lower."
            )
            starts, modes = model.scatter(noise.rng, count), None
            starts = given_starts(model, self.initial, starts) if self.initial else starts
        else:
            starts, modes = self.starts(model, laplace_fit(model, noise.rng), noise, count)
        chains = kind(model, model.constrain(starts), noise, self.max_in_block)
        chains.is_rao_blackwellised, chains.unstarted_modes = self.rao_blackwell, modes
        return MomentRun(problem, budget, chains, self.burn_in)

    @quietly
    def step(
        self, problem: ContinuousProblem, states: NDArray[Any], seed: SeedSequence
    ) -> NDArray[Any]:
        kind = gibbs_chains_for(problem.model)
        assert kind
        chains = kind(problem.model, states.T, LaneNoise(seed), self.max_in_block)
        chains.move(is_adapting=False)
        return chains.values().T


class ContinuousBlockGibbs(ContinuousGibbs):
    """Correlated variables jointly, where the conditionals are known."""

    name = "block-gibbs"

    block_size: Annotated[Count, Field(le=256)] = 8  # the largest block of a Gaussian model

    @property
    def max_in_block(self) -> int:
        return self.block_size
