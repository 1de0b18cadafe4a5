"""What every move along Hamiltonian paths shares: their states, their threads and divergences."""

from collections.abc import Callable
from math import ceil

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Flags, Floats
from harness.kernels.sampling.leapfrog import DIVERGENT_ENERGY, Density, Metric, leapfrog, stretched
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.mcmc.metric import diagonal
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.native import LANES, Callback, Native
from harness.running.threads import map_threaded

MAX_DIVERGENT_SHARE = 1e-3  # of the paths, which may pass the limit by chance
MAX_GROUPS = 16  # of chains, each a task for a thread
MIN_GROUP_NUMBERS = 512  # in its positions; with fewer, the call costs more than the path


class Paths:
    """One path for each chain, from a fresh momentum. Chains move in groups, a thread to each.

    The groups do not depend on the threads, and so nor does the rounding.
    """

    def __init__(
        self,
        native: Native,
        metric: Metric,
        steps: Floats,
        points: Floats,
        gradient: Floats,
        noise: LaneNoise,
    ) -> None:
        self._native, self.metric = native, metric
        size, count = points.shape
        width = LANES * ceil(max(count / MAX_GROUPS, MIN_GROUP_NUMBERS / size) / LANES)
        width = width if native.is_compiled else count
        self.groups = [np.s_[first : first + width] for first in range(0, count, width)]
        self.strides = [np.outer(metric.scales, steps[group]) for group in self.groups]
        self.states = [np.empty((4, 1 + size, own.shape[1])) for own in self.strides]
        for group, state in zip(self.groups, self.states, strict=True):
            state[0, 1:], state[1, 1:] = points[:, group], gradient[:, group]
            stretched(metric, -0.5, noise.normal(size, state.shape[2]), state[2, 1:])
            stretched(metric, 1.0, state[2, 1:], state[3, 1:])

    def each(self, work: Callable[[Density, int], int], threads: int) -> list[int]:
        """Call a kernel on each group, by its number."""
        native = self._native
        results = map_threaded(
            lambda group: work((native.address, native.workspace), group),
            range(len(self.groups)),
            threads if native.is_compiled else 1,
        )
        native.reraise()
        return results

    def advance(self, leaps: int, threads: int = 1) -> None:
        def work(density: Density, group: int) -> int:
            return leapfrog(density, self.metric, self.strides[group], leaps, self.states[group])

        if leaps:
            self.each(work, threads)

    @property
    def points(self) -> Floats:
        return np.concatenate([state[0, 1:] for state in self.states], axis=1)

    @property
    def gradient(self) -> Floats:
        return np.concatenate([state[1, 1:] for state in self.states], axis=1)

    @property
    def kinetic(self) -> Floats:
        doubled = [np.einsum("dn,dn->n", state[2, 1:], state[3, 1:]) for state in self.states]
        return np.concatenate(doubled) / 2


def hamiltonian_step(
    log_density: Callable[[Floats], Floats],
    gradient: Callable[[Floats], Floats],
    points: Floats,
    strides: tuple[Floats, Floats],
    leaps: int,
    noise: LaneNoise,
) -> tuple[Floats, Floats]:
    """Return the points after one path each and its test, and the paths' errors in energy.

    The strides are each coordinate's scale, which may be 0, and each chain's step.
    """
    (scales, steps), native = strides, Callback(gradient, len(points), len(points))
    paths = Paths(native, diagonal(scales), steps, points, gradient(points), noise)
    before = paths.kinetic - log_density(points)
    paths.advance(leaps)
    errors = paths.kinetic - log_density(proposed := paths.points) - before
    errors[~np.isfinite(errors)] = np.inf
    return np.where(errors < noise.rng.standard_exponential(len(errors)), proposed, points), errors


def divergent(model: ContinuousModel, rise: Floats, heat: Floats) -> Flags:
    """Mark paths by their changes in log density and kinetic energy.

    One that only left the support has not diverged. A gradient by differences is NaN out there.
    """
    has_left = ~(rise > -np.inf) & ~(heat > DIVERGENT_ENERGY)
    if model.has_natural_scale:
        has_left &= ~np.isnan(heat)
    return ~(np.abs(heat - rise) < DIVERGENT_ENERGY) & ~has_left


class Divergences:
    def __init__(self) -> None:
        self.paths = self.count = 0

    def add(self, is_divergent: Flags) -> None:
        self.paths += len(is_divergent)
        self.count += int(np.count_nonzero(is_divergent))

    def doubts(self) -> tuple[Doubt, ...]:
        if self.count <= max(MAX_DIVERGENT_SHARE * self.paths, 1):
            return ()
        text = (
            f"{self.count:,} of {self.paths:,} Hamiltonian paths diverged, so the chains may "
            "miss a narrow region, such as a funnel's neck."
        )
        return (Doubt(Code.DIVERGENCES, text),)
