"""Moves along the gradient that are shaped by the fit: Langevin's (MALA), and short paths.

Consistent. MALA's proposal and Hastings ratio are those of a Hamiltonian path of one leapfrog step.
"""

from math import ceil

import numpy as np

from harness.estimate import Doubt, Flags
from harness.kernels.sampling.leapfrog import Metric
from harness.methods.continuous.laplace.mixture import MixtureComponent
from harness.methods.continuous.mcmc.metric import from_root
from harness.methods.continuous.mcmc.moves import (
    FittedTarget,
    LocalMove,
    MetropolisChains,
    MetropolisMethod,
)
from harness.methods.continuous.mcmc.paths import Divergences, Paths, divergent
from harness.running.budget import Budget
from harness.running.method import Trait

PATH_LENGTH, MAX_LEAPS = 2.0, 32  # in deviations: a third of a normal's orbit; a cap on the cost


class LangevinMove(LocalMove):
    name, gradients = "langevin", 1

    def __init__(self, dimension: int, step_size: float | None) -> None:
        super().__init__(dimension, step_size)
        self._divergences = Divergences()
        self._shaped: tuple[MixtureComponent, Metric] | None = None

    def scaling(self, dimension: int) -> tuple[float, float]:
        return 1.5 / dimension ** (1 / 6), 0.57  # Roberts and Rosenthal's optimum

    def __call__(self, chains: MetropolisChains, is_adapting: bool) -> Flags:
        model, noise, frame = chains.model, chains.noise, chains.fit.parts[0]
        if not self._shaped or self._shaped[0] is not frame:
            self._shaped, self._native = (frame, from_root(frame.root)), model.native("gradient")
        steps = np.full(chains.count, self.step_size)
        if self.is_tuned:  # varied steps break periodic orbits, and let paths into narrow places
            steps *= 1.2 * np.sqrt(noise.rng.random(chains.count))
        before = model.gradient(chains.points) if chains.gradient is None else chains.gradient
        paths = Paths(self._native, self._shaped[1], steps, chains.points, before, noise)
        kinetic = paths.kinetic
        paths.advance(self.gradients)
        proposed, heat = paths.points, paths.kinetic - kinetic
        log_density = chains.density_at(proposed)
        if not is_adapting:
            self._divergences.add(divergent(model, log_density - chains.log_density, heat))
        is_accepted = chains.accept(proposed, log_density, -heat)
        chains.gradient = np.where(is_accepted, paths.gradient, before)
        return is_accepted


class HamiltonianMove(LangevinMove):
    """The local move between independent proposals, where the fit is poor."""

    name = "hamiltonian"

    def scaling(self, dimension: int) -> tuple[float, float]:
        """The step is as Beskos et al. found. A high rate keeps divergences for real faults."""
        return 1 / dimension**0.25, 0.92

    @property
    def gradients(self) -> int:  # type: ignore[override]
        return min(ceil(PATH_LENGTH / self.step_size), MAX_LEAPS)

    def doubts(self) -> tuple[Doubt, ...]:
        return self._divergences.doubts()


class Langevin(MetropolisMethod):
    """The Metropolis-adjusted Langevin algorithm, shaped by the fit and with a tuned step."""

    name = "langevin"
    traits = (Trait.DRAWS, Trait.STEP, Trait.GRADIENTS)
    local_move = LangevinMove

    def chain_length(self, target: FittedTarget, budget: Budget) -> int:
        """In few dimensions it soon forgets its start, and more chains save calls."""
        most = super().chain_length(target, budget)
        return min(150 * (target.model.dimension + 1), most) if budget.samples else most
