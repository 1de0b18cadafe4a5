"""A random walk whose readings can be made to surprise it: by a jump, or by one outlier."""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Annotated

import numpy as np
from pydantic import Field

from harness.estimate import Floats
from harness.problems.continuous.model import Finite, Positive
from harness.problems.limits import MAX_STEP_CELLS, check_size
from harness.problems.numbers import Count, Whole
from harness.problems.sequential.linear import LinearGaussian, Readings
from harness.problems.sequential.model import (
    Noise,
    StateSpaceModel,
    checked_observations,
    with_gaps,
)
from harness.problems.sequential.nonlinear import DriftModel

NAME, COMPONENTS = "local-level", ("level",)


@dataclass(eq=False, kw_only=True)
class StudentLevel(DriftModel):
    sensor_deviation: float
    degrees_of_freedom: float
    name, description, components = NAME, "local level with Student-t readings", COMPONENTS
    is_seen_directly = True

    def drift(self, states: Floats, step: int) -> Floats:
        return states

    def log_observation(self, states: Floats, step: int) -> Floats:
        freedom, spread = self.degrees_of_freedom, self._spread
        peak = lgamma((freedom + 1) / 2) - lgamma(freedom / 2) - log(pi * spread) / 2
        squares = (states[0] - self.observations[step]) ** 2
        return peak - (freedom + 1) / 2 * np.log1p(squares / spread)

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        misses = noise.rng.standard_t(self.degrees_of_freedom, states.shape[1])
        return states[0] + self.sensor_deviation * misses

    def slope_and_curvature(self, states: Floats, step: int) -> tuple[Floats, Floats]:
        misses = self.observations[step] - states
        curvature = (self.degrees_of_freedom + 1) / (self._spread + misses**2)
        return curvature * misses, curvature

    @property
    def _spread(self) -> float:
        return self.degrees_of_freedom * self.sensor_deviation**2


def local_level(
    steps: Count = 30,
    deviation: Positive = 0.2,
    sensor_deviation: Positive = 0.5,
    degrees_of_freedom: Positive | None = None,
    jump: Finite = 0.0,
    outlier: Finite = 0.0,
    at: Annotated[float, Field(ge=0, le=1)] = 0.5,
    observations: Readings | None = None,
    missing: tuple[Whole, ...] = (),
    seed: Whole = 0,
) -> StateSpaceModel:
    """A random walk with normal or Student-t readings, which may jump or hold an outlier."""
    check_size(NAME, steps, "steps", MAX_STEP_CELLS)
    if observations is None:
        rng, step = np.random.default_rng(seed), round(at * (steps - 1))
        moves = np.append(rng.standard_normal(), rng.normal(0, deviation, steps - 1))
        moves[step] += jump
        freedom = degrees_of_freedom
        noise = sensor_deviation * (
            rng.standard_t(freedom, steps) if freedom else rng.normal(size=steps)
        )
        noise[step] += outlier
        observations = tuple(moves.cumsum() + noise)
    readings = with_gaps(checked_observations(observations, NAME), missing, NAME)
    if degrees_of_freedom:
        return StudentLevel(
            observations=readings,
            first_mean=0.0,
            first_variance=1.0,
            variance=deviation**2,
            sensor_deviation=sensor_deviation,
            degrees_of_freedom=degrees_of_freedom,
        )
    return LinearGaussian(
        name=NAME,
        components=COMPONENTS,
        observations=readings,
        first_mean=np.zeros(1),
        first_root=np.ones((1, 1)),
        motion=np.ones((1, 1)),
        motion_root=np.full((1, 1), deviation),
        sensor=np.ones(1),
        sensor_variance=sensor_deviation**2,
    )
