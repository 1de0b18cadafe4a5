"""One state with normal noise and no exact filter: stochastic volatility, and nonlinear growth."""

from abc import abstractmethod
from dataclasses import dataclass
from math import cos, log
from typing import Annotated

import numpy as np
from pydantic import Field

from harness.estimate import Floats
from harness.problems.continuous.model import LOG_TWO_PI, Finite, Positive, log_normal, softplus
from harness.problems.limits import MAX_STEP_CELLS, check_size
from harness.problems.numbers import Count, Whole
from harness.problems.sequential.linear import Readings
from harness.problems.sequential.model import (
    Noise,
    StateSpaceModel,
    checked_observations,
    with_gaps,
)

# The share of guided particles that move blindly, which bounds the weights where the guide errs.
BLIND_SHARE = 0.2


@dataclass(eq=False, kw_only=True)
class DriftModel(StateSpaceModel):
    """The next state is a function of this one plus normal noise."""

    observations: Floats
    first_mean: float
    first_variance: float
    variance: float
    has_guide = has_densities = True

    @abstractmethod
    def drift(self, states: Floats, step: int) -> Floats: ...

    @abstractmethod
    def slope_and_curvature(self, states: Floats, step: int) -> tuple[Floats, Floats]:
        """Approximate the observation's log density near these states by a concave parabola."""

    def first(self, noise: Noise, count: int) -> Floats:
        return self.first_mean + self.first_variance**0.5 * noise.normal(1, count)

    def transition(self, noise: Noise, states: Floats, step: int) -> Floats:
        moved = noise.normal(*states.shape)
        moved *= self.variance**0.5
        moved += self.drift(states, step)
        return moved

    def guided(self, noise: Noise, states: Floats, step: int) -> tuple[Floats, Floats]:
        centre, count = self.drift(states, step), states.shape[1]
        slope, curvature = self.slope_and_curvature(centre, step)
        variance = 1 / (1 / self.variance + curvature)
        mean, is_blind = centre + variance * slope, noise.rng.random(count) < BLIND_SHARE
        moved = noise.normal(1, count) * np.sqrt(np.where(is_blind, self.variance, variance))
        moved += np.where(is_blind, centre, mean)
        log_ratio = log_normal(moved, mean, variance) - log_normal(moved, centre, self.variance)
        log_mixture = log(BLIND_SHARE) + softplus(log_ratio[0] + log(1 / BLIND_SHARE - 1))
        return moved, self.log_observation(moved, step) - log_mixture

    def log_moves(self, states: Floats, previous: Floats, step: int) -> Floats:
        logs = states[0] - self.drift(previous[0], step)
        logs *= logs
        logs *= -0.5 / self.variance
        logs -= 0.5 * (LOG_TWO_PI + log(self.variance))
        return logs

    def log_first(self, values: Floats) -> Floats:
        return log_normal(values, self.first_mean, self.first_variance)

    def log_transition(self, values: Floats, previous: Floats, step: int) -> Floats:
        return log_normal(values[:, None], self.drift(previous, step), self.variance)

    def simulate_states(self, rng: np.random.Generator) -> Floats:
        states = rng.normal(0, self.variance**0.5, self.steps)
        states[0] = rng.normal(self.first_mean, self.first_variance**0.5)
        for step in range(1, self.steps):
            states[step] += self.drift(states[step - 1], step)
        return states


@dataclass(eq=False, kw_only=True)
class StochasticVolatility(DriftModel):
    """The state is the log variance of a return, and reverts to its mean."""

    persistence: float
    name, description = "stochastic-volatility", "stochastic volatility model"
    components = ("log_variance",)

    def drift(self, states: Floats, step: int) -> Floats:
        centres = self.persistence * states
        centres += (1 - self.persistence) * self.first_mean
        return centres

    def log_observation(self, states: Floats, step: int) -> Floats:
        # In place: at 1e5 particles, fresh arrays cost as much as the arithmetic.
        size, state = abs(self.observations.item(step)), states[0]
        total = np.subtract(2 * log(size) if size else -np.inf, state)
        np.exp(total, out=total)
        total += state
        total += LOG_TWO_PI
        total *= -0.5
        return total

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        return noise.rng.normal(0, np.exp(states[0] / 2))

    def slope_and_curvature(self, states: Floats, step: int) -> tuple[Floats, Floats]:
        curvature = 0.5 * self.observations[step] ** 2 * np.exp(-states)
        return curvature - 0.5, curvature


@dataclass(eq=False, kw_only=True)
class Growth(DriftModel):
    """An observation is x² / 20 plus noise, so it says nothing of the state's sign."""

    sensor_variance: float
    name, description, components = "growth", "nonlinear growth model", ("x",)

    def drift(self, states: Floats, step: int) -> Floats:
        return states * (0.5 + 25 / (1 + states * states)) + 8 * cos(1.2 * step)

    def log_observation(self, states: Floats, step: int) -> Floats:
        return log_normal(0.05 * states[0] ** 2, self.observations[step], self.sensor_variance)

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        return noise.rng.normal(0.05 * states[0] ** 2, self.sensor_variance**0.5)

    def slope_and_curvature(self, states: Floats, step: int) -> tuple[Floats, Floats]:
        """Linearise where the observation puts the state, on the side of zero that it is on."""
        root = np.copysign(np.sqrt(20 * max(self.observations[step], 0.0)), states)
        curvature = (root / 10) ** 2 / self.sensor_variance
        return curvature * (root - states), curvature


def stochastic_volatility(
    steps: Count = 500,
    mean: Finite = -1.0,
    persistence: Annotated[float, Field(gt=-1, lt=1)] = 0.95,
    deviation: Positive = 0.25,
    observations: Readings | None = None,
    missing: tuple[Whole, ...] = (),
    seed: Whole = 0,
) -> StochasticVolatility:
    """Returns whose log variance is a hidden autoregression."""
    check_size(StochasticVolatility.name, steps, "steps", MAX_STEP_CELLS)
    model = StochasticVolatility(
        observations=np.empty(steps),
        first_mean=mean,
        first_variance=deviation**2 / (1 - persistence**2),
        variance=deviation**2,
        persistence=persistence,
    )
    if observations is None:
        rng = np.random.default_rng(seed)
        observations = tuple(rng.normal(0, np.exp(model.simulate_states(rng) / 2)))
    return _seeing(model, observations, missing)


def growth(
    steps: Count = 100,
    variance: Positive = 10.0,
    sensor_variance: Positive = 1.0,
    observations: Readings | None = None,
    missing: tuple[Whole, ...] = (),
    seed: Whole = 0,
) -> Growth:
    """The nonlinear growth model, whose filtered law often has two modes."""
    check_size(Growth.name, steps, "steps", MAX_STEP_CELLS)
    model = Growth(
        observations=np.empty(steps),
        first_mean=0.0,
        first_variance=5.0,
        variance=variance,
        sensor_variance=sensor_variance,
    )
    if observations is None:
        rng = np.random.default_rng(seed)
        observations = tuple(rng.normal(model.simulate_states(rng) ** 2 / 20, sensor_variance**0.5))
    return _seeing(model, observations, missing)


def _seeing[M: DriftModel](model: M, observations: Readings, missing: tuple[int, ...]) -> M:
    readings = checked_observations(observations, model.name)
    model.observations = with_gaps(readings, missing, model.name)
    return model
