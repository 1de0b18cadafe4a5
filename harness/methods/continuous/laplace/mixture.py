"""A mixture of Student laws, one on each mode: the fitted proposal, and a preconditioner."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isinf, lgamma, log, pi

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.kernels.sampling.normals import LaneNoise
from harness.problems.continuous.model import LOG_TWO_PI, ContinuousModel

# Each component gets at least a part of this share, in case its mass was underestimated.
EVEN_SHARE = 0.1
MIN_SEEDED_MASS = 1e-3  # chains that start in a lighter mode would only bias the early draws
# Further than this many deviations from every component, a NaN is taken for overflow.
OVERFLOW_DISTANCE = 12.0


@dataclass(frozen=True, eq=False)
class MixtureComponent:
    centre: Floats  # (D,)
    root: Floats  # (D, D), times its transpose the scale matrix; or (D, 1), a diagonal's entries
    log_mass: float

    def unwhiten(self, white: Floats) -> Floats:
        return self.root * white if self.root.shape[1] == 1 else self.root @ white

    def whiten(self, points: Floats) -> Floats:
        offsets = points - self.centre[:, None]
        return offsets / self.root if self.root.shape[1] == 1 else self._inverse @ offsets

    def pull(self, gradient: Floats) -> Floats:
        """Return a gradient with respect to whitened coordinates."""
        return self.root * gradient if self.root.shape[1] == 1 else self.root.T @ gradient

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.inv(self.root)

    @cached_property
    def log_volume(self) -> float:
        is_diagonal = self.root.shape[1] == 1
        return float(
            np.log(abs(self.root)).sum() if is_diagonal else np.linalg.slogdet(self.root)[1]
        )


@dataclass(frozen=True, eq=False)
class MixtureFit:
    parts: tuple[MixtureComponent, ...]  # heaviest first
    degrees_of_freedom: float  # infinite for normals

    @property
    def dimension(self) -> int:
        return len(self.parts[0].centre)

    @cached_property
    def masses(self) -> Floats:
        logs = np.array([part.log_mass for part in self.parts])
        return np.exp(logs - np.logaddexp.reduce(logs))

    @cached_property
    def centres(self) -> Floats:
        return np.column_stack([part.centre for part in self.parts])

    @property
    def seeded(self) -> Integers:
        """The components that are heavy enough for chains to start on."""
        return np.flatnonzero(self.masses > MIN_SEEDED_MASS)

    @cached_property
    def shares(self) -> Floats:
        return (1 - EVEN_SHARE) * self.masses + EVEN_SHARE / len(self.parts)

    def widened(self, scale: float, degrees_of_freedom: float) -> "MixtureFit":
        parts = (replace(part, root=scale * part.root) for part in self.parts)
        return MixtureFit(tuple(parts), degrees_of_freedom)

    def draw(self, noise: LaneNoise, count: int) -> tuple[Floats, Floats]:
        """Return points (D, count) and their log densities."""
        white, freedom = noise.normal(self.dimension, count), self.degrees_of_freedom
        if not isinf(freedom):
            white *= np.sqrt(freedom / noise.rng.chisquare(freedom, count))
        if len(self.parts) == 1:
            part = self.parts[0]
            return part.centre[:, None] + part.unwhiten(white), self._log_part(part, white)
        points = self._placed(
            white, np.searchsorted(self.shares.cumsum()[:-1], noise.rng.random(count))
        )
        return points, self.log_density(points)

    def spread_over_modes(self, noise: LaneNoise, count: int) -> Floats:
        """Return starts for chains: every mode that matters gets its turn, whatever its mass."""
        return self._placed(noise.normal(self.dimension, count), np.resize(self.seeded, count))

    def _placed(self, white: Floats, chosen: Integers) -> Floats:
        points = np.empty_like(white)
        for index, part in enumerate(self.parts):
            own = np.flatnonzero(chosen == index)
            points[:, own] = part.centre[:, None] + part.unwhiten(white[:, own])
        return points

    def _log_part(self, part: MixtureComponent, white: Floats) -> Floats:
        size, freedom = self.dimension, self.degrees_of_freedom
        squares = np.einsum("dn,dn->n", white, white)
        if isinf(freedom):
            return -0.5 * squares - (0.5 * size * LOG_TWO_PI + part.log_volume)
        power = (freedom + size) / 2
        constant = lgamma(power) - lgamma(freedom / 2) - size / 2 * log(freedom * pi)
        return (constant - part.log_volume) - power * np.log1p(squares / freedom)

    def log_parts(self, points: Floats) -> Floats:
        """Return each part's share times its density (parts, n), in logs."""
        logs = [self._log_part(part, part.whiten(points)) for part in self.parts]
        return np.array(logs) + np.log(self.shares)[:, None]

    def log_density(self, points: Floats) -> Floats:
        return self.log_sum(self.log_parts(points))

    @staticmethod
    def log_sum(logs: Floats) -> Floats:
        if len(logs) == 1:
            return logs[0]
        top = logs.max(axis=0)
        return top + np.log(np.exp(logs - top).sum(axis=0))


def checked(
    model: ContinuousModel, log_values: Floats, points: Floats, fit: MixtureFit | None = None
) -> Floats:
    """Refuse log densities of NaN or +∞, unless they are so far from the fit that they overflow."""
    if log_values.max(initial=0) < np.inf:
        return log_values
    is_faulty = ~(log_values < np.inf)
    faulty = np.flatnonzero(is_faulty)
    if fit is not None:
        distances = [np.abs(part.whiten(points[:, faulty])).max(axis=0) for part in fit.parts]
        faulty = faulty[np.min(distances, axis=0) < OVERFLOW_DISTANCE]
    for index in faulty:
        shown = "NaN" if np.isnan(log_values[index]) else "+infinity"
        raise InputError(
            f"{model.name}: the log density is {shown} at {model.name_point(points[:, index])}. "
            "It must be a number, or -inf outside the support."
        )
    return np.where(is_faulty, -np.inf, log_values)
