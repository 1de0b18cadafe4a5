"""Seeded black boxes with closed-form marginals, from easy to nasty.

Each offers only its density and gradient, and is searched from the origin as a user's would be.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from harness.estimate import Floats
from harness.problems.continuous.model import (
    LOG_TWO_PI,
    ContinuousModel,
    Positive,
    indexed,
    log_normal,
)
from harness.problems.numbers import Count, Whole

Dimension = Annotated[Count, Field(le=200)]  # each component holds a dense matrix
Spread = Annotated[float, Field(gt=0, le=4)]
Condition = Annotated[float, Field(ge=1, le=1e6)]
OFFSET = 3.0  # the deviation of each coordinate of a target's centre, so that no start is on it


@dataclass(eq=False)
class NormalMixture(ContinuousModel):
    name: str
    weights: Floats  # (K,)
    centres: Floats  # (K, D)
    roots: Floats  # (K, D, D), each times its transpose a covariance
    description = "random mixture of normals"
    is_normalised = True

    def __post_init__(self) -> None:
        self.variables = indexed("x", self.centres.shape[1:])
        self._inverses = np.linalg.inv(self.roots)
        log_volumes = np.linalg.slogdet(self.roots)[1] + self.dimension * LOG_TWO_PI / 2
        self._log_peaks = (np.log(self.weights) - log_volumes)[:, None]

    @property
    def operations(self) -> float:
        return len(self.weights) * (20 + self.dimension * (3 + 0.1 * self.dimension))

    def _terms(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the whitened points, each term over the largest, and the largest's log."""
        white = self._inverses @ (points - self.centres[:, :, None])
        logs = self._log_peaks - 0.5 * np.einsum("kdn,kdn->kn", white, white)
        top = logs.max(axis=0)
        return white, np.exp(logs - top), top

    def log_density(self, points: Floats) -> Floats:
        _, terms, top = self._terms(points)
        return top + np.log(terms.sum(axis=0))

    def gradient(self, points: Floats) -> Floats:
        white, terms, _ = self._terms(points)
        return -(self._inverses.mT @ (white * (terms / terms.sum(axis=0))[:, None])).sum(axis=0)


@dataclass(eq=False)
class WarpedNormal(ContinuousModel):
    """centre + scale sinh(tails asinh(z) + skew), of correlated standard normals z."""

    name: str
    scores: NormalMixture  # the law of z
    centres: Floats  # (D, 1), as are the next two
    scales: Floats
    skews: Floats
    tails: float
    description = "random warped normal law"
    is_normalised = True

    def __post_init__(self) -> None:
        self.variables = self.scores.variables

    @property
    def operations(self) -> float:
        return self.scores.operations + 40 * self.dimension

    def warp(self, scores: Floats) -> Floats:
        return self.centres + self.scales * np.sinh(self.tails * np.arcsinh(scores) + self.skews)

    def _unwarp(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the standardised points, z, and the slope of z."""
        units = (points - self.centres) / self.scales
        scores = np.sinh((np.arcsinh(units) - self.skews) / self.tails)
        return units, scores, np.sqrt((1 + scores**2) / (1 + units**2)) / (self.tails * self.scales)

    def log_density(self, points: Floats) -> Floats:
        _, scores, slopes = self._unwarp(points)
        return self.scores.log_density(scores) + np.log(slopes).sum(axis=0)

    def gradient(self, points: Floats) -> Floats:
        units, scores, slopes = self._unwarp(points)
        pulls = self.scores.gradient(scores) + scores / (1 + scores**2)
        return pulls * slopes - units / (1 + units**2) / self.scales


@dataclass(eq=False)
class Funnel(ContinuousModel):
    """About its centre, x[0] is N(0, spread²), and is the log variance of each of the others."""

    centres: Floats  # (D, 1)
    spread: float
    name: str = "random-funnel"
    description = "Neal's funnel"
    is_normalised = True
    centred = (("Each later x", "exp(x[0] / 2)"),)

    def __post_init__(self) -> None:
        self.variables = indexed("x", self.centres.shape[:1])

    def log_density(self, points: Floats) -> Floats:
        level, rest = points[0] - self.centres[0], points[1:] - self.centres[1:]
        inner = (rest**2).sum(axis=0) * np.exp(-level) + len(rest) * (level + LOG_TWO_PI)
        return log_normal(level, 0.0, self.spread**2) - inner / 2

    def gradient(self, points: Floats) -> Floats:
        level, rest = points[0] - self.centres[0], points[1:] - self.centres[1:]
        pulls = rest * np.exp(-level)
        on_level = ((rest * pulls).sum(axis=0) - len(rest)) / 2 - level / self.spread**2
        return np.vstack((on_level, -pulls))


def _random_root(rng: Generator, dimension: int, condition: float) -> Floats:
    """Return randomly turned axes, whose lengths fall from 1 to 1 / condition."""
    axes = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
    return axes * np.geomspace(1, 1 / condition, dimension)


def random_mixture(
    dimension: Dimension = 3,
    components: Annotated[Count, Field(le=200)] = 3,
    separation: Positive = 8.0,
    narrowest: Annotated[float, Field(ge=1e-6, le=1)] = 0.5,
    condition: Condition = 2.0,
    seed: Whole = 0,
) -> NormalMixture:
    """Normal modes about `separation` apart, with widths from 1 down to `narrowest`."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 4, components)
    centres = rng.normal(0, separation / (2 * dimension) ** 0.5, (components, dimension))
    widths = np.geomspace(1, narrowest, components)
    roots = np.array([width * _random_root(rng, dimension, condition) for width in widths])
    centres += rng.normal(0, OFFSET, dimension)
    return NormalMixture("random-mixture", weights / weights.sum(), centres, roots)


def random_gaussian(
    dimension: Dimension = 5, condition: Condition = 10.0, seed: Whole = 0
) -> NormalMixture:
    """A normal law as a black box. Its longest axis is `condition` times its shortest."""
    model = random_mixture(dimension, components=1, condition=condition, seed=seed)
    model.name, model.description = "random-gaussian", "random normal law"
    return model


def random_warped(
    dimension: Dimension = 5,
    skew: Annotated[float, Field(ge=0, le=3)] = 0.5,
    tails: Annotated[float, Field(ge=0.25, le=4)] = 1.0,
    condition: Condition = 3.0,
    seed: Whole = 0,
) -> WarpedNormal:
    """Correlated normals, each skewed by up to `skew`; `tails` above 1 makes their tails heavy."""
    rng, shape = np.random.default_rng(seed), (dimension, 1)
    root = _random_root(rng, dimension, condition)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    scores = NormalMixture("scores", np.ones(1), np.zeros((1, dimension)), root[None])
    centres, scales = rng.normal(0, OFFSET, shape), np.exp(rng.uniform(-1, 1, shape))
    skews = rng.uniform(-skew, skew, shape)
    return WarpedNormal("random-warped", scores, centres, scales, skews, tails)


def random_funnel(dimension: Dimension = 5, spread: Spread = 1.0, seed: Whole = 0) -> Funnel:
    """Normals whose log variance is itself normal, with deviation `spread`. Neal's has 3."""
    return Funnel(np.random.default_rng(seed).normal(0, OFFSET, (dimension, 1)), spread)


def funnel(dimension: Annotated[Count, Field(le=2000)] = 10, spread: Spread = 3.0) -> Funnel:
    """Neal's funnel, whose neck is too narrow for the step size that suits its mouth."""
    return Funnel(np.zeros((dimension, 1)), spread, "funnel")
