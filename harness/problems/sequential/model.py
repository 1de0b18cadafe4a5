"""What a state-space model offers to filters. States are (K, n): components by particles."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator

from harness.errors import InputError
from harness.estimate import Flags, Floats
from harness.problems.digest import digest_of
from harness.problems.tasks import Kind
from harness.problems.user_code.objects import ProbedModel
from harness.problems.user_code.probes import behaviour_digest, seeded_globals

PROBED_PARTICLES = 16


class Noise(Protocol):
    """Random numbers. Normals come from a generator that is faster than NumPy's."""

    @property
    def rng(self) -> Generator: ...

    def normal(self, rows: int, count: int) -> Floats: ...


class PlainNoise(NamedTuple):
    rng: Generator

    def normal(self, rows: int, count: int) -> Floats:
        return self.rng.standard_normal((rows, count))


class StateSpaceModel(ProbedModel, ABC):
    kind = Kind.TIME_SERIES
    description: str
    components: tuple[str, ...]
    observations: Floats  # (steps,) or (steps, M); NaN where missing
    has_guide = False  # `guided` works
    has_densities = False  # `log_first` and `log_transition` work
    has_readings = True  # `draw_observation` works
    has_observations = True  # else they are still to come from a file
    lacks_move_density: str | None = None  # why `log_moves` does not work
    is_seen_directly = False  # an observation is the first component plus noise
    cdf_points: Floats | None = None  # for a few discrete states, where to report their CDF
    operations = 10.0  # the rough cost of a step of one particle
    _template: "StateSpaceModel | None" = None  # the model that `seeing` made this one from

    def seeing(self, observations: Floats) -> Self:
        """Return the same model with other observations."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), observations=observations, has_observations=True)
        vars(model).pop("digest", None)
        model._template = self._template or self
        return model

    @cached_property
    def digest(self) -> str:
        if self._template is None:
            return super().digest
        behaviour = ""
        if self.source:  # the template's own probe saw other observations, or none
            with self.source.scope, np.errstate(all="ignore"), seeded_globals():
                behaviour = behaviour_digest(self.probe())
        return digest_of(self._template.digest, self.observations, behaviour)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._template is None:
            return super().__reduce_ex__(protocol)
        return StateSpaceModel.seeing, (self._template, self.observations)

    @property
    def steps(self) -> int:
        return len(self.observations)

    @property
    def is_seen(self) -> Flags:
        """(steps,) false where the whole observation is missing."""
        return ~np.isnan(self.observations).reshape(self.steps, -1).all(axis=1)

    def probe(self) -> list[Floats]:
        """Run a small filter, which keeps the probed states where the observations put them."""
        noise = PlainNoise(np.random.default_rng(0))
        states = self.first(noise, PROBED_PARTICLES)
        seen = [states[0], self.log_first(states[0])] if self.has_densities else [states[0]]
        for step, is_seen in enumerate(self.is_seen):
            if step:
                previous, states = states, self.transition(noise, states, step)
                if self.has_densities:
                    seen.append(self.log_transition(states[0], previous[0], step).diagonal())
                if self.has_guide and is_seen:
                    seen.append(self.guided(noise, previous, step)[1])
            seen.extend(states)
            if is_seen:
                seen.append(log_weights := self.log_observation(states, step))
                gumbels = noise.rng.gumbel(size=(PROBED_PARTICLES, PROBED_PARTICLES))
                states = states[:, np.argmax(log_weights + gumbels, axis=1)]
        return [self.observations, np.array(seen)]

    def partly_missing(self, step: int) -> str:
        """Return the likely cause of a failure at this step, to end its message, or nothing."""
        if not self.is_seen[step] or not np.isnan(observation := self.observations[step]).any():
            return ""
        return (
            f" The observation {observation} is partly missing, and is passed on with its NaNs: "
            "leave those entries out, as np.nansum does."
        )

    def undefined_density(self, step: int, logs: Floats, states: Floats) -> InputError:
        """Name the first of these states at which the log density is NaN or +infinity."""
        index = np.argmin(logs < np.inf)
        return InputError(
            f"{self.name}: the log density at step {step} is "
            f"{'NaN' if np.isnan(logs[index]) else '+infinity'} for the state "
            f"{states[:, index]}. It must be a number, or -inf where the observation is "
            f"impossible.{self.partly_missing(step)}"
        )

    @abstractmethod
    def first(self, noise: Noise, count: int) -> Floats: ...

    @abstractmethod
    def transition(self, noise: Noise, states: Floats, step: int) -> Floats:
        """Draw the states at `step` from those at the step before."""

    @abstractmethod
    def log_observation(self, states: Floats, step: int) -> Floats: ...

    def guided(self, noise: Noise, states: Floats, step: int) -> tuple[Floats, Floats]:
        """Like `transition`, but looking at the observation. Also return the log weights:

        transition density times observation density, over the proposal's density.
        """
        raise NotImplementedError

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        """Draw an observation (n,) or (n, M) for each of the states."""
        raise NotImplementedError

    def log_moves(self, states: Floats, previous: Floats, step: int) -> Floats:
        """Return, as a new array, the log density (n,) of each state given its own previous one."""
        raise NotImplementedError

    def log_first(self, values: Floats) -> Floats:
        raise NotImplementedError

    def log_transition(self, values: Floats, previous: Floats, step: int) -> Floats:
        """Return the log density (n, m) of moving to each of n values from each of m."""
        raise NotImplementedError


def checked_observations(given: Any, owner: str) -> Floats:
    """None, NaN, pandas' NA and a masked entry are all missing."""
    try:
        if hasattr(given, "to_numpy"):
            given = given.to_numpy(float, na_value=np.nan)
        observations = np.ma.array(given, np.float64, copy=True).filled(np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{owner}: the observations must be numbers, a row a step.") from None
    if not observations.ndim or not observations.size:
        raise InputError(f"{owner}: the observations must be a sequence with at least one step.")
    if np.isinf(observations).any():
        step = np.argwhere(np.isinf(observations))[0, 0]
        raise InputError(f"{owner}: the observation at step {step} is infinite.")
    return observations


def with_gaps(observations: Floats, missing: tuple[int, ...], owner: str) -> Floats:
    for step in missing:
        if step >= len(observations):
            raise InputError(f"{owner} has {len(observations)} steps, so {step} cannot be missing.")
        observations[step] = np.nan
    return observations
