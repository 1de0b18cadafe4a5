"""Hamiltonian Monte Carlo: follow the gradient by leapfrog steps, from a fresh momentum.

Consistent. It suits many dimensions and skewed shapes, and its divergences reveal a funnel. It
cannot cross between far modes.
"""

from math import ceil

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Flags, Floats
from harness.methods.continuous.mcmc.moves import LocalMove, MetropolisChains, MetropolisMethod
from harness.running.method import Trait

PATH_LENGTH, MAX_LEAPS = 2.0, 32  # in deviations: a third of a normal's orbit; a cap on the cost
# Stan's limit on the error in energy, and the share of paths that may pass it by chance.
DIVERGENT_ENERGY, MAX_DIVERGENT_SHARE = 1000.0, 1e-3


class HamiltonianMove(LocalMove):
    name = "hamiltonian"
    _paths = _divergent = 0  # after burn-in

    def scaling(self, dimension: int) -> tuple[float, float]:
        """The step is as Beskos et al. found. A high rate keeps divergences for real faults."""
        return 1 / dimension**0.25, 0.92

    @property
    def gradients(self) -> int:  # type: ignore[override]
        return min(ceil(PATH_LENGTH / self.step_size), MAX_LEAPS)

    def __call__(self, chains: MetropolisChains, is_adapting: bool) -> Flags:
        is_accepted, energy_errors = hamiltonian_step(chains, self)
        if not is_adapting:
            self._paths += chains.count
            self._divergent += int(np.count_nonzero(energy_errors > DIVERGENT_ENERGY))
        return is_accepted

    def doubts(self) -> tuple[Doubt, ...]:
        return divergence_doubts(self._divergent, self._paths)


def divergence_doubts(divergent: int, paths: int) -> tuple[Doubt, ...]:
    if divergent <= max(MAX_DIVERGENT_SHARE * paths, 1):
        return ()
    text = (
        f"{divergent:,} of {paths:,} Hamiltonian paths diverged, so the chains may "
        "miss a narrow region, such as a funnel's neck. Reparametrise the model (non-centred)."
    )
    return (Doubt(Code.DIVERGENCES, text),)


def hamiltonian_step(chains: MetropolisChains, move: LocalMove) -> tuple[Flags, Floats]:
    """Return which chains took the end of their path, and each path's error in energy."""
    model, frame, step = chains.model, chains.fit.parts[0], np.full(chains.count, move.step_size)
    if move.is_tuned:  # varied steps break periodic orbits, and let some paths into narrow places
        step *= 1.2 * np.sqrt(chains.noise.rng.random(chains.count))
    before = model.gradient(chains.points) if chains.gradient is None else chains.gradient
    momentum = chains.noise.normal(*chains.points.shape)
    kinetic = 0.5 * np.einsum("dn,dn->n", momentum, momentum)
    proposed, gradient = chains.points, before
    for leap in range(move.gradients):
        momentum += (step if leap else step / 2) * frame.pull(gradient)
        proposed = proposed + frame.unwhiten(step * momentum)
        gradient = model.gradient(proposed)
    momentum += step / 2 * frame.pull(gradient)
    log_correction = kinetic - 0.5 * np.einsum("dn,dn->n", momentum, momentum)
    log_density = chains.density_at(proposed)
    # A path that only left the support has not diverged.
    rise = np.where(log_density > -np.inf, chains.log_density - log_density, 0.0)
    is_accepted = chains.accept(proposed, log_density, log_correction)
    chains.gradient = np.where(is_accepted, gradient, before)
    return is_accepted, rise - log_correction


class Hamiltonian(MetropolisMethod):
    """Hamiltonian Monte Carlo, with the fit as its mass matrix and a tuned step."""

    name = "hamiltonian"
    traits = (Trait.DRAWS, Trait.STEP, Trait.GRADIENTS)
    local_move = HamiltonianMove
