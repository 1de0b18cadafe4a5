"""Metropolis-Hastings on any density: a random walk, independent proposals, or both in turn.

Consistent. A walk cannot cross between far modes; chains start on every mode found, so that they
then disagree. An answer that took gradient moves is credited to `hamiltonian` or `langevin`.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from harness.estimate import Flags, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.mcmc.hamiltonian import Hamiltonian
from harness.methods.continuous.mcmc.langevin import HamiltonianMove, LangevinMove
from harness.methods.continuous.mcmc.moves import (
    FittedTarget,
    LocalMove,
    MetropolisChains,
    MetropolisMethod,
    Move,
)
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run

GOOD_ACCEPTANCE = 0.3  # of independent proposals, above which they take most turns


class ContinuousMetropolisHastings(MetropolisMethod):
    """Random-walk and independence proposals; by default, the best mix for the fit."""

    name = "metropolis-hastings"

    proposal: Literal["auto", "random-walk", "independence", "langevin", "hamiltonian"] = "auto"

    @property
    def _hamiltonian(self) -> Hamiltonian:
        return Hamiltonian(**self.model_dump(exclude={"proposal"}))

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        if self.proposal == "hamiltonian":
            return self._hamiltonian.start(problem, budget, seed)
        return super().start(problem, budget, seed)

    def step(
        self, problem: ContinuousProblem, states: NDArray[Any], seed: SeedSequence
    ) -> NDArray[Any]:
        if self.proposal == "hamiltonian":
            return self._hamiltonian.step(problem, states, seed)
        return super().step(problem, states, seed)

    def chains_at(self, target: FittedTarget, points: Floats, noise: LaneNoise) -> MetropolisChains:
        if self.proposal == "auto":
            return MixedChains(target, points, noise, self.step_size)
        if self.proposal == "independence":
            return MetropolisChains(target, points, noise, IndependenceMove(target))
        local = {move.name: move for move in (RandomWalkMove, LangevinMove)}
        move = local[self.proposal](target.model.dimension, self.step_size)
        return MetropolisChains(target, points, noise, move)

    def chain_length(self, target: FittedTarget, budget: Budget) -> int:
        if self.proposal == "random-walk":  # its correlation time grows with the dimension
            return 2000 + 1000 * target.model.dimension
        if self.proposal == "auto" and target.is_good:  # its draws are all but independent
            return 500
        return super().chain_length(target, budget)


class RandomWalkMove(LocalMove):
    name = "random-walk"

    def scaling(self, dimension: int) -> tuple[float, float]:
        """Gelman, Roberts and Gilks' optimum: a rate of 0.44 in one dimension, and 0.23 in many."""
        return 2.4 / dimension**0.5, 0.23 + 0.21 / dimension

    def __call__(self, chains: MetropolisChains, is_adapting: bool) -> Flags:
        white = self.step_size * chains.noise.normal(*chains.points.shape)
        proposed = chains.points + chains.fit.parts[0].unwhiten(white)
        return chains.accept(proposed, chains.density_at(proposed), 0.0)


class IndependenceMove(Move):
    """A fresh draw from the fit, which can jump between modes."""

    name = "independence"

    def __init__(self, target: FittedTarget) -> None:
        self.acceptance = float(target.is_good)

    def __call__(self, chains: MetropolisChains, is_adapting: bool) -> Flags:
        before = chains.log_proposal
        before = chains.fit.log_density(chains.points) if before is None else before
        proposed, log_proposal = chains.fit.draw(chains.noise, chains.count)
        is_accepted = chains.accept(proposed, chains.density_at(proposed), before - log_proposal)
        chains.log_proposal = np.where(is_accepted, log_proposal, before)
        return is_accepted

    def adapt(self, acceptance: float, gain: float) -> None:
        self.acceptance += 0.2 * (acceptance - self.acceptance)


class MixedChains(MetropolisChains):
    """Independent proposals, in turn with a local move for the tails that the fit covers badly."""

    def __init__(
        self, target: FittedTarget, points: Floats, noise: LaneNoise, step_size: float | None = None
    ) -> None:
        self._jump = IndependenceMove(target)
        self._walk = RandomWalkMove(target.model.dimension, step_size)
        self._path = HamiltonianMove(target.model.dimension, step_size)
        super().__init__(target, points, noise, self._jump)
        if target.is_good:  # a few accepted jumps forget the start
            self.ample_burn_in = 60

    @property
    def cycle(self) -> Sequence[Move]:
        jumps = [self._jump] * (3 if self._jump.acceptance >= GOOD_ACCEPTANCE else 1)
        # Far from normal, a funnel is possible, and only a Hamiltonian path would reveal it.
        is_plain = self.model.dimension == 1 or (self._target.is_good and len(jumps) > 1)
        return (*jumps, self._walk if is_plain else self._path)
