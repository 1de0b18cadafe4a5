"""Kalman's filter and smoother: in a linear Gaussian model, the state's laws are normal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from harness.errors import NoAnswer
from harness.estimate import Estimate, Floats
from harness.kernels.sampling.sobol import even_uniforms
from harness.methods.sequential.recursion import (
    OVERFLOW,
    FilteredLaws,
    Recursion,
    Rule,
    Work,
    before,
)
from harness.problems.continuous.model import log_normal
from harness.problems.continuous.summaries import Summaries
from harness.problems.sequential.linear import LinearGaussian
from harness.problems.sequential.model import StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.costs import CALL_OPERATIONS
from harness.running.method import Guarantee

RULE_NUMBERS = 2**13  # in each rule for an expectation: the error of an event's is about 1e-4


class KalmanFilter(Recursion):
    """The exact filter of a linear Gaussian model."""

    name = "kalman-filter"
    guarantee = Guarantee.EXACT
    libraries = ("scipy.stats.qmc",)

    def declines(self, problem: SequentialProblem) -> str | None:
        is_linear = isinstance(problem.model, LinearGaussian)
        return None if is_linear else "needs a linear Gaussian model from the catalog"

    def recurse(self, model: StateSpaceModel, budget: Budget) -> Work:
        assert isinstance(model, LinearGaussian)
        steps, size, motion, sensor = model.steps, len(model.sensor), model.motion, model.sensor
        budget.require_memory(8 * steps * size**2, "the covariances", "Use particle-filter.")
        means, covariances = np.empty((steps, size)), np.empty((steps, size, size))
        forecasts = np.empty((steps, 2))  # each observation's mean and variance
        mean, covariance = model.first_mean, model.first_root @ model.first_root.T
        noise, identity = model.motion_root @ model.motion_root.T, np.eye(size)
        for step, seen in enumerate(model.observations.tolist()):
            yield (steps - step) * (CALL_OPERATIONS + size**3)
            if step:
                mean, covariance = motion @ mean, motion @ covariance @ motion.T + noise
            if not np.isnan(seen):
                shared = covariance @ sensor
                expected, variance = sensor @ mean, sensor @ shared + model.sensor_variance
                forecasts[step], gain = (expected, variance), shared / variance
                mean, kept = mean + gain * (seen - expected), identity - gain[:, None] * sensor
                # Joseph's form: a plain difference would cancel under a very precise sensor.
                covariance = kept @ covariance @ kept.T
                covariance += model.sensor_variance * gain[:, None] * gain
            means[step], covariances[step] = mean, covariance
        gains = log_normal(model.observations[model.is_seen], *forecasts[model.is_seen].T)
        yield NormalLaws(means, covariances, float(gains.sum()))


class KalmanSmoother(KalmanFilter):
    """The exact smoother of a linear Gaussian model, by Rauch, Tung and Striebel's recursion."""

    name = "kalman-smoother"
    tasks = ("smoothing",)

    def recurse(self, model: StateSpaceModel, budget: Budget) -> Work:
        assert isinstance(model, LinearGaussian)
        steps, size, motion = model.steps, len(model.sensor), model.motion
        budget.require_memory(64 * steps * size**2, "the covariances", "Give a shorter series.")
        a_step = CALL_OPERATIONS + 10 * size**3
        laws = yield from before(steps * a_step, super().recurse(model, budget))
        means, covariances = laws.means, laws.covariances
        noise = model.motion_root @ model.motion_root.T
        predicted = motion @ covariances[:-1] @ motion.T + noise
        if not np.isfinite(predicted).all():
            raise NoAnswer(OVERFLOW)
        # A prediction is singular where the motion is. It is inverted as correlations, so that
        # a component on a small scale is not taken for one with no variance.
        deviations = np.sqrt(np.diagonal(predicted, axis1=1, axis2=2).clip(1e-300))
        units = deviations[:, :, None] * deviations[:, None]
        inverses = np.linalg.pinv(predicted / units, hermitian=True) / units
        gains = covariances[:-1] @ motion.T @ inverses
        kept = np.eye(size) - gains @ motion
        # Joseph's form again: every term is positive, so none cancels.
        covariances[:-1] = kept @ covariances[:-1] @ kept.swapaxes(1, 2)
        for step in reversed(range(steps - 1)):
            yield step * a_step
            gain = gains[step]
            means[step] += gain @ (means[step + 1] - motion @ means[step])
            covariances[step] += gain @ (noise + covariances[step + 1]) @ gain.T
        yield laws


@dataclass(eq=False)
class NormalLaws(FilteredLaws):
    means: Floats  # (steps, K)
    covariances: Floats  # (steps, K, K)
    log_evidence: float

    @property
    def moments(self) -> tuple[Floats, Floats]:
        """The means and the variances, in the order of the problem's variables."""
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)
        return self.means.ravel("F"), np.maximum(variances.ravel("F"), 0)

    def estimate(self, summaries: Summaries) -> Estimate:
        return summaries.of_normals(*self.moments)

    @cached_property
    def _standard_normals(self) -> list[Floats]:
        from scipy.special import ndtri

        return [ndtri(cube) for cube in even_uniforms(self.means.shape[1], RULE_NUMBERS)]

    def rules(self, step: int) -> list[Rule]:
        spectrum, axes = np.linalg.eigh(self.covariances[step])
        mean, root = self.means[step, :, None], axes * np.sqrt(np.maximum(spectrum, 0))
        return [(mean + root @ each, np.ones(each.shape[1])) for each in self._standard_normals]

    def draw_last(self, rng: Generator, count: int) -> Floats:
        return rng.multivariate_normal(self.means[-1], self.covariances[-1], count, "ignore")
