"""A user's own state-space model: three vectorised functions and the observations."""

from typing import Any

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.continuous.users_code import (
    as_numbers,
    call,
    member,
    one_each,
    refuse_other_keys,
)
from harness.problems.sequential.linear import component_names
from harness.problems.sequential.model import Noise, StateSpaceModel, checked_observations

REQUIRED = {
    "first_state": "(rng, count)",
    "transition": "(rng, states, step)",
    "observation_log_density": "(observation, states, step)",
}
OPTIONAL = {
    "first_log_density": "(states)",
    "transition_log_density": "(states, previous, step)",
    "proposal": "(rng, previous, observation, step)",
    "observation": "(rng, states, step)",
}
SIGNATURES = REQUIRED | OPTIONAL
PROBED_PARTICLES, PROBES = 101, 8


class UserModel(StateSpaceModel):
    """Users' states are (n,), or (n, K) with a row a particle."""

    description = "a user's state-space model"
    operations = 40.0

    def __init__(self, name: str, given: Any) -> None:
        self.name = name
        refuse_other_keys(given, name, *SIGNATURES, "observations", "components")
        self.functions = {key: member(given, key) for key in SIGNATURES if member(given, key)}
        for key in REQUIRED:
            if not callable(self.functions.get(key)):
                raise InputError(f"{name}: a state-space model needs a function {self._what(key)}.")
        observations = member(given, "observations")
        self.has_observations = observations is not None
        stand_in = [None, None]  # two steps, so that the transition is checked too
        self.observations = checked_observations(
            observations if self.has_observations else stand_in, name
        )
        self.has_readings = "observation" in self.functions
        if "transition_log_density" not in self.functions:
            self.lacks_move_density = (
                f"the model's {self._what('transition_log_density')}: add a function that gives "
                "the log density of each of the states, given its own previous one"
            )
        self.has_densities = {"first_log_density", "transition_log_density"} <= {*self.functions}
        self.has_guide = {"proposal", "transition_log_density"} <= {*self.functions}
        probe = self._call("first_state", np.random.default_rng(0), PROBED_PARTICLES)
        shape = as_numbers(self._what("first_state"), probe).shape
        if shape[:1] != (PROBED_PARTICLES,) or len(shape) > 2:
            raise InputError(
                f"{name}: {self._what('first_state')} must return an array of shape (count,) or "
                f"(count, components); for a count of {PROBED_PARTICLES} it gave {shape}."
            )
        self._shape, self._dtype = shape[1:], np.asarray(probe).dtype
        size = int(np.prod(self._shape))
        named = member(given, "components") or component_names(size)
        self.components = (named,) if isinstance(named, str) else tuple(map(str, named))
        if len(self.components) != size or len(set(self.components)) != size:
            raise InputError(f"{name}: `components` must be {size} different names, not {named}.")
        self.has_densities &= size == 1 and self._dtype.kind == "f"
        self._refuse_shared_noise(probe)

    def _refuse_shared_noise(self, probe: Any) -> None:
        """`rng.normal()` without a size broadcasts, and would give a wrong answer in silence."""
        count = PROBED_PARTICLES
        alike = self._ours("first_state", probe, count, 0)[:, :1].repeat(count, axis=1)
        for step, key in enumerate(("first_state", "transition")[: self.steps]):
            draws = np.empty((PROBES, *alike.shape))
            for seed in range(PROBES):
                arguments = (self._theirs(alike), step) if step else (count,)
                result = self._call(key, np.random.default_rng(seed), *arguments)
                draws[seed] = self._ours(key, result, count, step)
            is_shared = ~np.ptp(draws, axis=2).any(axis=0) & (np.ptp(draws[..., 0], axis=0) > 0)
            for component in np.flatnonzero(is_shared):
                raise InputError(
                    f"{self.name}: {self._what(key)} gives all particles the same noise in "
                    f"{self.components[component]}. Draw a number for each, with `size=`."
                )
            if step and not self.lacks_move_density and _is_flat(np.hstack(list(draws))):
                self.lacks_move_density = (
                    "a transition that has a density, and this one leaves some direction of the "
                    "state without noise. Give every real component noise of its own"
                )

    @staticmethod
    def _what(key: str) -> str:
        return key + SIGNATURES[key]

    def _call(self, key: str, *arguments: Any) -> Any:
        return call(f"{self.name}: {self._what(key)}", self.functions[key], *arguments)

    def _theirs(self, states: Floats) -> Any:
        """A copy, which they may write to. Whole numbers stay whole, so that they can index."""
        theirs = states.T.reshape(-1, *self._shape)
        if self._dtype.kind != "f" and ((whole := theirs.astype(np.int64)) == theirs).all():
            return whole
        return theirs.copy()

    def _ours(self, key: str, result: Any, count: int, step: int) -> Floats:
        what = f"{self.name}: {self._what(key)}"
        states = as_numbers(what, result)
        if states.shape != (wanted := (count, *self._shape)):
            raise InputError(f"{what} must return states of shape {wanted}, not {states.shape}.")
        if not np.isfinite(states).all():
            cause = self.partly_missing(step) if key == "proposal" else ""
            raise InputError(
                f"{what} returned a state that is NaN or infinite at step {step}.{cause}"
            )
        return np.array(states.reshape(count, -1).T, order="C")

    def _densities(self, key: str, count: int, *arguments: Any) -> Floats:
        return one_each(f"{self.name}: {self._what(key)}", self._call(key, *arguments), count)

    def first(self, noise: Noise, count: int) -> Floats:
        return self._ours("first_state", self._call("first_state", noise.rng, count), count, 0)

    def transition(self, noise: Noise, states: Floats, step: int) -> Floats:
        moved = self._call("transition", noise.rng, self._theirs(states), step)
        return self._ours("transition", moved, states.shape[1], step)

    def log_observation(self, states: Floats, step: int) -> Floats:
        arguments = self.observations[step].copy(), self._theirs(states), step
        return self._densities("observation_log_density", states.shape[1], *arguments)

    def guided(self, noise: Noise, states: Floats, step: int) -> tuple[Floats, Floats]:
        count, what = states.shape[1], f"{self.name}: {self._what('proposal')}"
        seen = self.observations[step].copy()
        result = self._call("proposal", noise.rng, self._theirs(states), seen, step)
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError(f"{what} must return the new states and their log densities.")
        moved = self._ours("proposal", result[0], count, step)
        log_ratio = self.log_moves(moved, states, step) - one_each(what, result[1], count)
        return moved, log_ratio + self.log_observation(moved, step)

    def draw_observation(self, noise: Noise, states: Floats, step: int) -> Floats:
        what = f"{self.name}: {self._what('observation')}"
        drawn = as_numbers(what, self._call("observation", noise.rng, self._theirs(states), step))
        wanted = (states.shape[1], *self.observations.shape[1:])
        if drawn.shape != wanted or not np.isfinite(drawn).all():
            raise InputError(
                f"{what} must return finite numbers of shape {wanted}. At step {step} it gave "
                f"{'NaN or infinity' if drawn.shape == wanted else f'the shape {drawn.shape}'}."
            )
        return drawn

    def log_moves(self, states: Floats, previous: Floats, step: int) -> Floats:
        arguments = self._theirs(states), self._theirs(previous), step
        return self._densities("transition_log_density", states.shape[1], *arguments).copy()

    def log_first(self, values: Floats) -> Floats:
        return self._densities("first_log_density", len(values), self._theirs(values[None]))

    def log_transition(self, values: Floats, previous: Floats, step: int) -> Floats:
        pairs = values.repeat(len(previous))[None], np.tile(previous, len(values))[None]
        return self.log_moves(*pairs, step).reshape(len(values), len(previous))


def _is_flat(draws: Floats) -> bool:
    """Do draws (K, n) from one state lie in a plane? Whole numbers may just have stayed put."""
    real = draws[(draws % 1 != 0).any(axis=1)]
    if not np.ptp(real, axis=1).all():
        return True
    return 1 < len(real) < real.shape[1] and np.linalg.eigvalsh(np.corrcoef(real))[0] < 1e-12
