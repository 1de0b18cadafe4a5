"""Hamiltonian Monte Carlo: follow the gradient by leapfrog steps, from a fresh momentum.

Consistent. It suits many dimensions and skewed shapes, and its divergences reveal a funnel. It
cannot cross between far modes. All chains make the same number of leaps, so no lane waits.
"""

import numpy as np

from harness.estimate import Floats
from harness.methods.continuous.mcmc.adaptive import AdaptiveChains, AdaptiveMethod, Outcome
from harness.methods.continuous.mcmc.metric import AXIS_OPERATIONS
from harness.methods.continuous.mcmc.paths import Paths

# Lengths that are tried, as multiples of the present one. A path's is drawn from the middle five.
TRIED = np.arange(1, 9) / 4
USED = 0.5, 1.5
FIRST_LENGTH, FIRST_MAX_LEAPS = 2.0, 16  # a third of a normal's orbit; until the steps are known
MOVE_OPERATIONS = 40  # for each coordinate, beside the density: the momentum and the tally
# Of the best gain. One move's jumps flatter short paths, so the longest that is near it is taken.
NEAR_BEST = 0.85
MIN_CORRELATION = -0.1  # draws that swing further estimate means better, but variances worse
MAX_JUMP = 6.0  # deviations; further, the path has diverged


class HamiltonianChains(AdaptiveChains):
    name, function = "hamiltonian", "gradient"
    length = FIRST_LENGTH  # the step times the leaps, on average
    _variances: Floats | None = None
    _jumps: Floats  # (tried, D) squared, and summed over the paths that were `_explored`
    _explored = 0

    def follow(self, paths: Paths, is_adapting: bool) -> Outcome:
        rng, first_kinetic, start = self.noise.rng, paths.kinetic, self.points
        most = FIRST_MAX_LEAPS if self._variances is None and is_adapting else self.max_leaps
        self.leaps = min(max(self.length / self.step_size, 1), min(most, self.max_leaps) / USED[1])
        leaps = max(int(self.leaps * rng.uniform(*USED) + rng.random()), 1)
        if is_adapting and self._variances is not None:
            proposed, gradient, kinetic, jumps = self._explore(paths, leaps)
        else:
            paths.advance(leaps, self.threads)
            proposed, gradient, kinetic, jumps = paths.points, paths.gradient, paths.kinetic, None
        log_density = self.density_at(proposed)
        rise, heat = log_density - self.log_density, kinetic - first_kinetic
        acceptance = np.fmax(np.exp(np.minimum(rise - heat, 0)), 0)
        is_accepted = rng.random(self.count) < acceptance
        self.points = np.where(is_accepted, proposed, start)
        self.gradient = np.where(is_accepted, gradient, self.gradient)
        self.log_density = np.where(is_accepted, log_density, self.log_density)
        if jumps is not None:
            self._jumps += jumps @ acceptance
            self._explored += self.count
        return Outcome(acceptance, rise, heat)

    def _explore(self, paths: Paths, leaps: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Go on past the proposal, and also return the squared jumps (tried, D, chains)."""
        assert self._variances is not None
        stops, done, reached = np.maximum(np.rint(self.leaps * TRIED), 1).astype(int), 0, {}
        for stop in sorted({*stops.tolist(), leaps}):
            paths.advance(stop - done, self.threads)
            done, reached[stop] = stop, paths.points
            if stop == leaps:
                gradient, kinetic = paths.gradient, paths.kinetic
        jumps = (np.array([reached[stop] for stop in stops]) - self.points) ** 2
        jumps[~(jumps < 2 * MAX_JUMP**2 * self._variances[:, None])] = 0
        return reached[leaps], gradient, kinetic, jumps

    def adapt_length(self, draws: Floats) -> None:
        """Take the length at which the slowest coordinate gains most ESS for each gradient."""
        variances = np.maximum(draws.var(axis=1), 1e-300)
        if self._variances is not None and self._explored:
            is_used = (TRIED[:, None] * USED[0] <= TRIED) & (TRIED[:, None] * USED[1] >= TRIED)
            jumps = is_used / is_used.sum(axis=1, keepdims=True) @ self._jumps / self._explored
            correlations = np.maximum(1 - (jumps / variances).min(axis=1) / 2, MIN_CORRELATION)
            leap = self.leap_operations + AXIS_OPERATIONS * self.metric.axes.size
            costs = self.leaps * TRIED + 1 + MOVE_OPERATIONS * len(draws) / leap
            gains = (1 - correlations) / (1 + correlations) / costs
            chosen = np.flatnonzero(gains >= NEAR_BEST * gains.max())[-1] if gains.any() else 0
            self.length = self.leaps * self.step_size * TRIED[max(chosen, 1)]
        self._variances = np.maximum(variances, self.metric.scales**2)
        self._jumps, self._explored = np.zeros((len(TRIED), len(draws))), 0


class Hamiltonian(AdaptiveMethod):
    """Hamiltonian Monte Carlo, which learns its step, path length and mass matrix."""

    name = "hamiltonian"
    chains_kind = HamiltonianChains
