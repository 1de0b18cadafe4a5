"""Models with exact filters: linear Gaussian ones, and hidden Markov models."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from os import PathLike
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.continuous.gaussians import covariance_root
from harness.problems.continuous.laws import checked_probabilities
from harness.problems.continuous.model import (
    LOG_TWO_PI,
    Finite,
    Positive,
    finite_array,
    log_normal,
)
from harness.problems.limits import MAX_STEP_CELLS, check_size
from harness.problems.numbers import Count, Whole
from harness.problems.sequential.model import (
    Noise,
    StateSpaceModel,
    checked_observations,
    with_gaps,
)


def _no_path(given: object) -> object:
    if isinstance(given, str | PathLike):
        raise ValueError("this is a list of numbers; give a file as the evidence file")
    return given


type Matrix = tuple[tuple[Finite, ...], ...]
type Readings = Annotated[tuple[float | None, ...], BeforeValidator(_no_path)]


@dataclass(eq=False, kw_only=True)
class LinearGaussian(StateSpaceModel):
    """The next state is motion @ state plus noise. An observation is sensor · state plus noise."""

    name: str
    components: tuple[str, ...]
    observations: Floats
    first_mean: Floats
    first_root: Floats  # times its transpose, the first state's covariance
    motion: Floats
    motion_root: Floats
    sensor: Floats  # (K,)
    sensor_variance: float
    description = "linear Gaussian state-space model"
    has_guide = True

    def __post_init__(self) -> None:
        self.is_seen_directly = self.sensor[0] == 1 and not self.sensor[1:].any()
        self.operations = 10.0 * len(self.components)
        self.has_densities = len(self.components) == 1 and bool(self.motion_root.any())
        if self.motion_root.shape[1] < len(self.components) or not self.motion_root.any():
            self.lacks_move_density = "noise in every direction of the state. Use kalman-smoother"

    def first(self, noise: Noise, count: int) -> Floats:
        shocks = noise.normal(self.first_root.shape[1], count)
        return self.first_mean[:, None] + self.first_root @ shocks

    def transition(self, noise: Noise, states: Floats, step: int) -> Floats:
        shocks = noise.normal(self.motion_root.shape[1], states.shape[1])
        return _times(self.motion, states) + _times(self.motion_root, shocks)

    def log_observation(self, states: Floats, step: int) -> Floats:
        expected = _times(self.sensor[None], states)[0]
        return log_normal(expected, self.observations[step], self.sensor_variance)

    def guided(self, noise: Noise, states: Floats, step: int) -> tuple[Floats, Floats]:
        """The optimal proposal: draw a state and a reading, then correct by the reading's miss."""
        seen, count = self.observations[step], states.shape[1]
        covariance = self.motion_root @ (self.motion_root.T @ self.sensor)
        variance = self.sensor @ covariance + self.sensor_variance
        moved = self.transition(noise, states, step)
        reading = self.sensor @ moved + self.sensor_variance**0.5 * noise.normal(1, count)[0]
        moved += np.outer(covariance / variance, seen - reading)
        return moved, log_normal(self.sensor @ self.motion @ states, seen, variance)

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        misses = self.sensor_variance**0.5 * noise.normal(1, states.shape[1])[0]
        return self.sensor @ states + misses

    @cached_property
    def _whitening(self) -> tuple[Floats, float]:
        """The matrix that makes the motion's noise standard, and the log of its density's peak."""
        inverse = np.linalg.inv(self.motion_root)
        return inverse, np.linalg.slogdet(inverse)[1] - len(inverse) * LOG_TWO_PI / 2

    def log_moves(self, states: Floats, previous: Floats, step: int) -> Floats:
        inverse, log_peak = self._whitening
        shocks = _times(inverse, states - _times(self.motion, previous))
        return log_peak - 0.5 * np.einsum("kn,kn->n", shocks, shocks)

    def log_first(self, values: Floats) -> Floats:
        return log_normal(values, self.first_mean, np.square(self.first_root).sum())

    def log_transition(self, values: Floats, previous: Floats, step: int) -> Floats:
        variance = np.square(self.motion_root).sum()
        return log_normal(values[:, None], self.motion[0] * previous, variance)


def _times(matrix: Floats, states: Floats) -> Floats:
    # BLAS is slow on a product with a 1 × 1 matrix.
    return matrix[0, 0] * states if matrix.shape == (1, 1) else matrix @ states


@dataclass(eq=False, kw_only=True)
class HiddenMarkov(StateSpaceModel):
    """States 0, 1, 2, ..., all equally likely at first, each with normal readings."""

    observations: Floats
    transitions: Floats  # (from, to)
    means: Floats
    variance: float
    name, description, components = "hidden-markov", "hidden Markov model", ("state",)
    has_guide = True
    operations = 30.0

    def __post_init__(self) -> None:
        self.cdf_points = np.arange(len(self.means) - 1.0)

    def log_emissions(self, step: int) -> Floats:
        return log_normal(self.means, self.observations[step], self.variance)

    def first(self, noise: Noise, count: int) -> Floats:
        return noise.rng.integers(len(self.means), size=(1, count)).astype(float)

    def transition(self, noise: Noise, states: Floats, step: int) -> Floats:
        return _draw_rows(noise, self.transitions, states)

    def log_observation(self, states: Floats, step: int) -> Floats:
        return self.log_emissions(step)[states[0].astype(int)]

    def guided(self, noise: Noise, states: Floats, step: int) -> tuple[Floats, Floats]:
        """The optimal proposal."""
        with np.errstate(divide="ignore"):
            joint = np.log(self.transitions) + self.log_emissions(step)
        totals = np.logaddexp.reduce(joint, axis=1)
        moved = _draw_rows(noise, np.exp(joint - totals[:, None]), states)
        return moved, totals[states[0].astype(int)]

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        return noise.rng.normal(self.means[states[0].astype(int)], self.variance**0.5)

    def log_moves(self, states: Floats, previous: Floats, step: int) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.transitions)[previous[0].astype(int), states[0].astype(int)]


def _draw_rows(noise: Noise, table: Floats, states: Floats) -> Floats:
    rows, uniforms = states[0].astype(int), noise.rng.random(states.shape[1])
    cumulative = table.cumsum(axis=1)
    drawn = np.zeros(states.shape)
    for thresholds in (cumulative / cumulative[:, -1:]).T[:-1]:
        drawn += uniforms >= thresholds[rows]
    return drawn


def nile(missing: tuple[Whole, ...] = ()) -> LinearGaussian:
    """The local-level model of the Nile's yearly flow, 1871 to 1970."""
    file = distribution("statsmodels").locate_file("statsmodels/datasets/nile/nile.csv")
    flows = np.loadtxt(str(file), delimiter=",", skiprows=1, usecols=1)
    return LinearGaussian(
        name="nile",
        components=("level",),
        observations=with_gaps(flows, missing, "nile"),
        first_mean=np.array([1000.0]),
        first_root=np.sqrt([[1e5]]),
        motion=np.ones((1, 1)),
        motion_root=np.sqrt([[1469.1]]),
        sensor=np.ones(1),
        sensor_variance=15099.0,
    )


def linear_gaussian(
    steps: Count = 100,
    motion: Matrix = ((1.0, 1.0), (0.0, 0.9)),
    motion_covariance: Matrix = ((0.1, 0.05), (0.05, 0.1)),
    sensor_variance: Positive = 1.0,
    observations: Readings | None = None,
    missing: tuple[Whole, ...] = (),
    seed: Whole = 0,
) -> LinearGaussian:
    """A position and velocity, tracked from noisy readings of the position."""
    name = "linear-gaussian"
    matrix = finite_array(motion, f"{name}: the motion")
    root = covariance_root(motion_covariance, f"{name}: the motion's covariance")
    if matrix.shape != (size := len(root), size):
        raise InputError(f"{name}: the motion and its covariance must be square and of one size.")
    length = len(observations) if observations else steps
    check_size(name, length * size, "cells (steps times components)", MAX_STEP_CELLS)
    if observations is None:
        rng = np.random.default_rng(seed)
        state, readings = rng.standard_normal(size), rng.normal(0, sensor_variance**0.5, steps)
        for step in range(steps):
            readings[step] += state[0]
            state = matrix @ state + root @ rng.standard_normal(root.shape[1])
        observations = tuple(readings)
    return LinearGaussian(
        name=name,
        components=("position", "velocity") if size == 2 else component_names(size),
        observations=with_gaps(checked_observations(observations, name), missing, name),
        first_mean=np.zeros(size),
        first_root=np.eye(size),
        motion=matrix,
        motion_root=root,
        sensor=np.eye(size)[0],
        sensor_variance=sensor_variance,
    )


def hidden_markov(
    steps: Count = 100,
    transitions: Matrix = ((0.9, 0.08, 0.02), (0.05, 0.9, 0.05), (0.02, 0.08, 0.9)),
    means: Annotated[tuple[Finite, ...], Field(min_length=2)] = (-1.0, 0.0, 1.0),
    deviation: Positive = 0.7,
    observations: Readings | None = None,
    missing: tuple[Whole, ...] = (),
    seed: Whole = 0,
) -> HiddenMarkov:
    """A hidden Markov model with normal readings."""
    name = "hidden-markov"
    table = checked_probabilities(transitions, f"{name}: each row of the transitions")
    if table.shape != (size := len(means), size):
        raise InputError(f"{name}: {size} means need {size} × {size} transitions.")
    length = len(observations) if observations else steps
    check_size(name, length * size, "cells (steps times states)", MAX_STEP_CELLS)
    if observations is None:
        rng = np.random.default_rng(seed)
        path = [int(rng.integers(size))]
        for _ in range(steps - 1):
            path.append(rng.choice(size, p=table[path[-1]]))
        observations = tuple(rng.normal(np.array(means)[path], deviation))
    readings = with_gaps(checked_observations(observations, name), missing, name)
    return HiddenMarkov(
        observations=readings, transitions=table, means=np.array(means), variance=deviation**2
    )


def component_names(size: int) -> tuple[str, ...]:
    return ("x",) if size == 1 else tuple(f"x{index}" for index in range(size))
