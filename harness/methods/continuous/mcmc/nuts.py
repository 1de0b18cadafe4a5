"""The No-U-Turn sampler: a Hamiltonian path that doubles until it turns back, and a draw from it.

Consistent. Each path finds its own length, which suits a target whose scale varies from place to
place. The chains move in step, so each move lasts as long as its longest path.
"""

import numpy as np

from harness.kernels.sampling.leapfrog import Density, no_u_turn
from harness.methods.continuous.mcmc.adaptive import (
    DESCENT,
    AdaptiveChains,
    AdaptiveMethod,
    Outcome,
)
from harness.methods.continuous.mcmc.paths import Paths

DESCENT_DEPTH = 5  # with a poor metric, longer paths only cost more


class NutsChains(AdaptiveChains):
    name, function = "nuts", "density_and_gradient"

    def follow(self, paths: Paths, is_adapting: bool) -> Outcome:
        depth = self.max_leaps.bit_length() - 1
        if is_adapting and self._moves < DESCENT:
            depth = min(depth, DESCENT_DEPTH)
        words = self.noise.rng.integers(2**32, size=(4, self.count), dtype=np.uint32)
        outcomes = [np.empty((3, state.shape[2])) for state in paths.states]

        def work(density: Density, group: int) -> int:
            own, state = paths.groups[group], paths.states[group]
            state[1, 0], strides = self.log_density[own], paths.strides[group]
            generator = words[:, own].copy()
            return no_u_turn(
                density, self.metric, strides, depth, generator, state, outcomes[group]
            )

        self.leaps += 0.1 * (float(np.mean(paths.each(work, self.threads))) - self.leaps)
        self.points, self.gradient = paths.points, paths.gradient
        self.log_density = np.concatenate([state[1, 0] for state in paths.states])
        outcome = Outcome(*np.hstack(outcomes))
        if not (outcome.rise < np.inf).all():  # refuse a density that is NaN where the paths went
            self.density_at(
                np.hstack([state[3, 1:] for state in paths.states])[:, ~(outcome.rise < np.inf)]
            )
        return outcome


class Nuts(AdaptiveMethod):
    """The No-U-Turn sampler, which learns its step and mass matrix."""

    name = "nuts"
    functions = (*AdaptiveMethod.functions, NutsChains.function)
    chains_kind = NutsChains
