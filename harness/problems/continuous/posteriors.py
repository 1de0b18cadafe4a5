"""Posteriors of one unknown: two with closed forms, a mixture, and the clutter problem."""

from dataclasses import dataclass
from math import lgamma, log
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.continuous.model import (
    ContinuousModel,
    Finite,
    Positive,
    Posterior,
    Share,
    finite_array,
    log_normal,
    sigmoid,
    softplus,
)
from harness.problems.limits import MAX_OBSERVATIONS, check_size
from harness.problems.numbers import Count, Whole


class Conjugate(Posterior):
    """A posterior that is itself a standard law."""

    has_quantile = True

    def posterior(self) -> Any:
        """Return it as a SciPy distribution."""
        raise NotImplementedError

    def quantile(self, uniforms: Floats) -> Floats:
        return self.posterior().ppf(uniforms)


@dataclass(eq=False)
class BetaBernoulli(Conjugate):
    """Its point is the logit of the chance of success."""

    successes: int
    failures: int
    prior: tuple[float, float]
    name, description, variables = "beta-bernoulli", "beta-Bernoulli posterior", ("theta",)

    def __post_init__(self) -> None:
        self.has_mode = min(self.prior[0] + self.successes, self.prior[1] + self.failures) > 1

    def posterior(self) -> Any:
        from scipy.stats import beta

        return beta(self.prior[0] + self.successes, self.prior[1] + self.failures)

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        # The log of a gamma draw, taken so that a small shape does not underflow to zero.
        shapes = np.array(self.prior)[:, None]
        logs = np.log(rng.gamma(shapes + 1, size=(2, count)))
        logs -= rng.standard_exponential((2, count)) / shapes
        return logs[:1] - logs[1:]

    def log_prior(self, points: Floats) -> Floats:
        first, second = self.prior
        constant = lgamma(first + second) - lgamma(first) - lgamma(second)
        return constant - first * softplus(-points[0]) - second * softplus(points[0])

    def log_likelihood(self, points: Floats) -> Floats:
        return -self.successes * softplus(-points[0]) - self.failures * softplus(points[0])

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        trials = self.successes + self.failures
        successes = int(rng.binomial(trials, sigmoid(point).item()))
        return vars(BetaBernoulli(successes, trials - successes, self.prior))

    def constrain(self, points: Floats) -> Floats:
        return sigmoid(points)

    def unconstrain(self, values: Floats) -> Floats:
        return np.log(values) - np.log1p(-values)

    def log_jacobian(self, points: Floats) -> Floats:
        return points[0] - 2 * softplus(points[0])


class SiteModel(Posterior):
    """A normal prior times one factor, or site, for each row of a design matrix.

    A site depends on the point only through its product with that row.
    """

    design: Floats  # (sites, D)
    prior_variance: float
    prior_mean, centred = 0.0, ()

    @property
    def operations(self) -> float:
        return len(self.design) * (4.0 + 0.1 * self.dimension) + 20

    def log_sites(self, predictors: Floats, sites: slice = slice(None)) -> Floats:
        """Return the log of each of these sites at its row of predictors (sites, n)."""
        raise NotImplementedError

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        return rng.normal(self.prior_mean, self.prior_variance**0.5, (self.dimension, count))

    def log_prior(self, points: Floats) -> Floats:
        return log_normal(points, self.prior_mean, self.prior_variance).sum(0)

    def log_likelihood(self, points: Floats) -> Floats:
        total = np.zeros(points.shape[1])
        for sites in self.slices(points.shape[1]):
            total += self.log_sites(self.design[sites] @ points, sites).sum(0)
        return total

    def slices(self, count: int) -> list[slice]:
        """Split the sites so that the predictors of `count` points stay in the cache."""
        step = max(1, 2**13 // max(count, 1))
        return [slice(first, first + step) for first in range(0, len(self.design), step)]


@dataclass(eq=False)
class NormalMean(SiteModel, Conjugate):
    observations: Floats
    noise_variance: float
    prior_variance: float
    prior_mean: float = 0.0
    name, description, variables = "normal-mean", "posterior of a normal mean", ("mu",)

    def __post_init__(self) -> None:
        self.design = np.ones((len(self.observations), 1))

    def log_sites(self, predictors: Floats, sites: slice = slice(None)) -> Floats:
        return log_normal(self.observations[sites, None], predictors, self.noise_variance)

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        deviation = self.noise_variance**0.5
        return {"observations": rng.normal(point.item(), deviation, len(self.observations))}

    def posterior(self) -> Any:
        from scipy.stats import norm

        precision = 1 / self.prior_variance + len(self.observations) / self.noise_variance
        pull = self.prior_mean / self.prior_variance + self.observations.sum() / self.noise_variance
        return norm(pull / precision, precision**-0.5)


@dataclass(eq=False)
class Clutter(SiteModel):
    """Each reading is N(theta, 1), or else clutter from N(0, 10)."""

    observations: Floats
    clutter: float  # the share of such readings
    prior_variance = 100.0
    name, description, variables = "clutter", "Minka's clutter problem", ("theta",)

    def __post_init__(self) -> None:
        self.design = np.ones((len(self.observations), 1))
        self.log_clutter = log(self.clutter) + log_normal(self.observations, 0.0, 10.0)

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        return vars(_cluttered(rng, point.item(), len(self.observations), self.clutter))

    def signal_log_odds(self, predictors: Floats, sites: slice = slice(None)) -> Floats:
        signal = log(1 - self.clutter) + log_normal(self.observations[sites, None], predictors, 1.0)
        return signal - self.log_clutter[sites, None]

    def log_sites(self, predictors: Floats, sites: slice = slice(None)) -> Floats:
        return self.log_clutter[sites, None] + softplus(self.signal_log_odds(predictors, sites))


@dataclass(eq=False)
class Mixture(ContinuousModel):
    """Normals of unit variance at −reach and, with the given weight, at +reach."""

    reach: float
    weight: float
    name, description, variables = "mixture", "mixture of two normals", ("x",)
    is_normalised = True

    def upper_log_odds(self, points: Floats) -> Floats:
        return log(self.weight / (1 - self.weight)) + 2 * self.reach * points[0]

    def log_density(self, points: Floats) -> Floats:
        lower = log(1 - self.weight) + log_normal(points[0], -self.reach, 1.0)
        return np.logaddexp(lower, log(self.weight) + log_normal(points[0], self.reach, 1.0))

    def scatter(self, rng: Generator, count: int) -> Floats:
        return rng.normal(0.0, 2 * (1 + self.reach), (1, count))


def beta_bernoulli(
    successes: Whole = 7,
    trials: Annotated[Whole, Field(lt=2**63)] = 20,
    prior: tuple[Positive, Positive] = (2.0, 2.0),
) -> BetaBernoulli:
    """The chance of success after some trials, under a beta prior."""
    if successes > trials:
        raise InputError(f"beta-bernoulli: {successes} successes do not fit in {trials} trials.")
    return BetaBernoulli(successes, trials - successes, prior)


def normal_mean(
    observations: tuple[Finite, ...] = (1.2, 0.4, 2.3, 1.7, 0.9),
    deviation: Positive = 1.0,
    prior_mean: Finite = 0.0,
    prior_deviation: Positive = 3.0,
) -> NormalMean:
    """The mean of normal readings of known deviation, under a normal prior."""
    readings = finite_array(observations, "normal-mean: the observations")
    return NormalMean(readings, deviation**2, prior_deviation**2, prior_mean)


def mixture(separation: Positive = 20.0, weight: Share = 0.7) -> Mixture:
    """Two normal modes, `separation` deviations apart: too far for a random walk."""
    return Mixture(separation / 2, weight)


def clutter(
    size: Count = 20,
    share: Share = 0.5,
    observations: tuple[Finite, ...] | None = None,
    seed: Whole = 0,
) -> Clutter:
    """Minka's clutter problem: the mean of readings, a share of which are unrelated noise."""
    if observations is not None:
        return Clutter(finite_array(observations, "clutter: the observations"), share)
    check_size("clutter", size, "observations", MAX_OBSERVATIONS)
    return _cluttered(np.random.default_rng(seed), 2.0, size, share)


def _cluttered(rng: Generator, theta: float, size: int, share: float) -> Clutter:
    is_clutter = rng.random(size) < share
    readings = rng.normal(np.where(is_clutter, 0, theta), np.where(is_clutter, 10**0.5, 1))
    return Clutter(readings, share)
