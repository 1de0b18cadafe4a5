"""Islands of particles on the path from a reference law q to the target p, as q¹⁻ᵝ pᵝ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats
from harness.kernels.compiler import kernel
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.laplace.mixture import MixtureFit
from harness.methods.continuous.smc.clusters import responsibilities
from harness.problems.continuous.model import ContinuousModel

KEPT_ESS = 0.4  # share, from one temperature to the next: near the least work for a given error
JUDGED_PARTICLES = 1024  # which tell that share to within a few percent
JUMP_SHARE = 0.3  # of moves, which are fresh draws from the fit and so can change mode


class Prior(NamedTuple):
    model: ContinuousModel

    def draw(self, noise: LaneNoise, count: int) -> tuple[Floats, Floats]:
        points = self.model.draw_prior(noise.rng, count)
        return points, self.log_density(points)

    def log_density(self, points: Floats) -> Floats:
        return self.model.log_prior(points)


class Moved(NamedTuple):
    memory: Floats  # each particle's correlation with where it was
    jump_acceptance: float
    local_acceptance: float


class Particles:
    """Each island is a run of the columns. Its mean weight is an unbiased estimate of Z at β."""

    def __init__(
        self,
        log_target: Callable[[Floats], Floats],
        reference: Prior | MixtureFit,
        noise: LaneNoise,
        count: int,
        islands: int = 1,
    ) -> None:
        self._target, self.reference, self._noise = log_target, reference, noise
        self.count, self._islands, self.beta = count, islands, 0.0
        points, log_reference = reference.draw(noise, count)
        is_finite = np.isfinite(log_reference) & np.isfinite(points).all(axis=0)
        # A vague prior's draws may overflow. They get no weight.
        self.points = points if is_finite.all() else np.where(is_finite, points, 0.0)
        self._log_reference = np.where(is_finite, log_reference, 0.0)
        self.log_target = np.where(is_finite, log_target(self.points), -np.inf)
        self.log_weights = np.zeros(count)

    @property
    def log_ratios(self) -> Floats:
        return self.log_target - self._log_reference

    @property
    def log_evidence(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights) - np.log(self.count))

    @property
    def weights(self) -> Floats:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    def next_beta(self) -> float:
        log_ratios = self.log_ratios[self.log_target > -np.inf]
        log_ratios = log_ratios[:: max(len(log_ratios) // JUDGED_PARTICLES, 1)]
        rise = _largest_rise(log_ratios - log_ratios.max(), 1 - self.beta)
        return 1.0 if rise == 1 - self.beta else max(self.beta + rise, np.nextafter(self.beta, 1))

    def reweight(self, beta: float) -> None:
        self.log_weights += (beta - self.beta) * self.log_ratios
        self.beta = beta

    def resample(self) -> None:
        """Systematically, within each island, which keeps its total weight."""
        logs = self.log_weights.reshape(self._islands, -1)
        top, size = logs.max(axis=1, keepdims=True), logs.shape[1]
        sums = np.where(top > -np.inf, np.exp(logs - top), 1.0).cumsum(axis=1)
        ends = np.floor(sums / sums[:, -1:] * size + self._noise.rng.random(top.shape))
        copies = np.diff(np.minimum(ends, size).astype(int), axis=1, prepend=0)
        parents = np.arange(self.count).repeat(copies.ravel())
        self.points, self.log_target = self.points.take(parents, 1), self.log_target[parents]
        self._log_reference = self._log_reference[parents]
        self.log_weights = (top + np.log(sums[:, -1:] / size)).repeat(size)

    def move(self, fit: MixtureFit, step: float) -> Moved:
        """Make a Metropolis-Hastings move, by a proposal that is reversible under the fit.

        It is a Crank-Nicolson step within the particle's own component, so it suits the width of
        each mode. A Student law is a normal one of random scale, and that scale is drawn first.
        """
        rng, count = self._noise.rng, self.count
        size, freedom = fit.dimension, fit.degrees_of_freedom
        is_jump: Flags = rng.random(count) < JUMP_SHARE
        steps = np.where(is_jump, 1.0, np.minimum(2 * step * rng.random(count), 1.0))
        kept, noise = np.sqrt(1 - steps**2), self._noise.normal(size, count)
        noise *= steps / np.sqrt(rng.chisquare(freedom + size * ~is_jump))
        log_parts, proposed = fit.log_parts(self.points), np.empty_like(self.points)
        if is_mixture := len(fit.parts) > 1:
            chances = np.where(is_jump, fit.shares[:, None], responsibilities(log_parts))
            chosen = (chances.cumsum(axis=0)[:-1] < rng.random(count)).sum(axis=0)
        for index, part in enumerate(fit.parts):
            own = np.flatnonzero(chosen == index) if is_mixture else np.s_[:]
            white = part.whiten(self.points[:, own])
            scales = np.sqrt(freedom + np.einsum("dn,dn->n", white, white) * ~is_jump[own])
            white = kept[own] * white + scales * noise[:, own]
            proposed[:, own] = part.centre[:, None] + part.unwhiten(white)
        log_fit, log_target = fit.log_density(proposed), self._target(proposed)
        log_reference = log_fit if fit is self.reference else self.reference.log_density(proposed)
        rise = self.beta * (log_target - self.log_target) + fit.log_sum(log_parts) - log_fit
        rise += (1 - self.beta) * (log_reference - self._log_reference)
        is_accepted = (rise > -rng.standard_exponential(count)) & (log_reference < np.inf)
        self.points = np.where(is_accepted, proposed, self.points)
        self.log_target = np.where(is_accepted, log_target, self.log_target)
        self._log_reference = np.where(is_accepted, log_reference, self._log_reference)
        jumps, jumped = int(is_jump.sum()), int((is_jump & is_accepted).sum())
        stepped = int(is_accepted.sum()) - jumped
        memory = np.where(is_accepted, kept, 1.0)
        return Moved(memory, jumped / max(jumps, 1), stepped / max(count - jumps, 1))


@kernel(_nrt=False)
def _largest_rise(log_ratios: Floats, most: float) -> float:
    """Return the rise in β that keeps that share of the ESS, by bisection of its log."""
    low, high, rise = -700.0, np.log(most), most
    for _ in range(16):
        total = squares = 0.0
        for log_ratio in log_ratios:
            weight = np.exp(max(rise * log_ratio, -50.0))
            total += weight
            squares += weight * weight
        if total * total < KEPT_ESS * len(log_ratios) * squares:
            high = np.log(rise)
        elif rise == most:
            break
        else:
            low = np.log(rise)
        rise = np.exp((low + high) / 2)
    return rise
