"""Posteriors of several unknowns: probit and logistic regression, and the eight schools."""

from dataclasses import dataclass
from math import log, pi
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats
from harness.problems.continuous.model import (
    Positive,
    Posterior,
    indexed,
    log_normal,
    sigmoid,
    softplus,
)
from harness.problems.continuous.posteriors import SiteModel
from harness.problems.limits import (
    MAX_DENSE_VARIABLES,
    MAX_MATRIX_ENTRIES,
    MAX_OBSERVATIONS,
    check_size,
)
from harness.problems.numbers import Count, Whole


@dataclass(eq=False)
class Regression(SiteModel):
    """Rows with the outcome 0 are negated in the design, so that every site is the link itself."""

    name: Literal["probit", "logistic"]
    design: Floats
    prior_variance: float

    def __post_init__(self) -> None:
        self.variables = indexed("beta", self.design.shape[1:])
        self.description = f"{self.name} regression on {len(self.design):,} rows"

    @property
    def operations(self) -> float:
        return super().operations * (4 if self.name == "probit" else 1)

    def log_sites(self, predictors: Floats, sites: slice = slice(None)) -> Floats:
        if self.name == "logistic":
            return -softplus(-predictors)
        from scipy.special import log_ndtr

        return log_ndtr(predictors)

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        """A row's outcome stays as it is with the chance that its site gives."""
        stays = rng.random((len(self.design), 1)) < np.exp(self.log_sites(self.design @ point))
        return {"design": np.where(stays, self.design, -self.design)}

    def gradient(self, points: Floats) -> Floats:
        total = -points / self.prior_variance
        for sites in self.slices(points.shape[1]):
            predictors = self.design[sites] @ points
            if self.name == "logistic":
                slopes = sigmoid(-predictors)
            else:
                slopes = np.exp(log_normal(predictors, 0.0, 1.0) - self.log_sites(predictors))
            total += self.design[sites].T @ slopes
        return total


class EightSchools(Posterior):
    """mu ~ N(0, 5²), tau ~ half-Cauchy(5), theta ~ N(mu, tau²), effect ~ N(theta, error²).

    Its point is mu, ln tau and each (theta − mu) / tau, in which the posterior has no funnel.
    """

    name, description = "eight-schools", "hierarchical model of eight schools"
    variables = ("mu", "tau", *indexed("theta", (8,)))
    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])[:, None]
    error_variances = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])[:, None] ** 2
    mu_variance, tau_scale = 25.0, 5.0
    has_mode = False  # the density has a pole at tau = 0
    is_elementwise, centred = False, ()

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        points = rng.standard_normal((self.dimension, count))
        points[0] *= self.mu_variance**0.5
        points[1] = np.log(self.tau_scale * np.abs(rng.standard_cauchy(count)))
        return points

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        return {"effects": rng.normal(self.constrain(point)[2:], np.sqrt(self.error_variances))}

    def log_tau_prior(self, log_tau: Floats) -> Floats:
        """Return the prior's log density of ln tau."""
        relative = log_tau - log(self.tau_scale)
        return log(2 / pi) + relative - softplus(2 * relative)

    def log_prior(self, points: Floats) -> Floats:
        shared = log_normal(points[0], 0.0, self.mu_variance) + self.log_tau_prior(points[1])
        return shared + log_normal(points[2:], 0.0, 1.0).sum(0)

    def log_likelihood(self, points: Floats) -> Floats:
        return log_normal(self.effects, self.constrain(points)[2:], self.error_variances).sum(0)

    def gradient(self, points: Floats) -> Floats:
        values = self.constrain(points)
        pulls, tau = (self.effects - values[2:]) / self.error_variances, values[1]
        on_mu = pulls.sum(0) - points[0] / self.mu_variance
        on_tau = tau * (pulls * points[2:]).sum(0) - np.tanh(points[1] - log(self.tau_scale))
        return np.vstack((on_mu, on_tau, tau * pulls - points[2:]))

    def constrain(self, points: Floats) -> Floats:
        tau = np.exp(points[1])
        return np.vstack((points[0], tau, points[0] + tau * points[2:]))

    def unconstrain(self, values: Floats) -> Floats:
        return np.vstack((values[0], np.log(values[1]), (values[2:] - values[0]) / values[1]))

    def log_jacobian(self, points: Floats) -> Floats:
        return (1 + len(self.effects)) * points[1]

    def mu_given_tau(self, tau: Floats) -> tuple[Floats, Floats]:
        """Return its mean and variance, with theta integrated out."""
        precisions = 1 / (self.error_variances + tau**2)
        variance = 1 / (1 / self.mu_variance + precisions.sum(0))
        return variance * (precisions * self.effects).sum(0), variance

    def theta_given(self, mu: Floats, tau: Floats) -> tuple[Floats, Floats]:
        """Return the means and variances (8, n)."""
        trust = tau**2 / (tau**2 + self.error_variances)
        return mu + trust * (self.effects - mu), trust * self.error_variances


def _simulated(
    link: Literal["probit", "logistic"], rows: int, columns: int, deviation: float, seed: int
) -> Regression:
    check_size(link, rows, "rows", MAX_OBSERVATIONS)
    check_size(link, columns, "columns", MAX_DENSE_VARIABLES)
    check_size(link, rows * columns, "cells (rows times columns)", MAX_MATRIX_ENTRIES)
    rng = np.random.default_rng(seed)
    features, coefficients = rng.standard_normal((rows, columns)), rng.standard_normal(columns)
    noise = rng.standard_normal(rows) if link == "probit" else rng.logistic(size=rows)
    signs = np.sign(features @ coefficients + noise)
    return Regression(link, features * signs[:, None], deviation**2)


def probit(
    rows: Count = 200, columns: Count = 5, prior_deviation: Positive = 2.5, seed: Whole = 0
) -> Regression:
    """Probit regression on simulated data, under a normal prior."""
    return _simulated("probit", rows, columns, prior_deviation, seed)


def logistic(
    rows: Count = 200, columns: Count = 5, prior_deviation: Positive = 2.5, seed: Whole = 0
) -> Regression:
    """Logistic regression on simulated data, under a normal prior."""
    return _simulated("logistic", rows, columns, prior_deviation, seed)


def eight_schools() -> EightSchools:
    """The effects of coaching in eight schools: a hierarchical normal model."""
    return EightSchools()
