"""Users' filters on time series, which see the model as three vectorised functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.errors import InputError
from harness.estimate import Estimate, Floats
from harness.methods.users.adapter import FunctionMethod
from harness.methods.users.answers import estimate_of
from harness.problems.sequential.model import PlainNoise, StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem


class StateSpace:
    """States are (n,), or (n, K) with a row a particle, as in a user's own model."""

    def __init__(self, problem: SequentialProblem) -> None:
        self._model: StateSpaceModel = problem.model
        self._scope, self._is_seen = problem.scope, problem.model.is_seen
        self.components = problem.model.components

    def first_state(self, rng: Generator, count: int) -> Floats:
        with self._scope:
            return self._rows(self._model.first(PlainNoise(rng), count))

    def transition(self, rng: Generator, states: Floats, step: int) -> Floats:
        with self._scope:
            return self._rows(self._model.transition(PlainNoise(rng), self._columns(states), step))

    def transition_log_density(self, states: Floats, previous: Floats, step: int) -> Floats:
        """Return the log density (n,) of each state at `step`, given its own previous one."""
        if reason := self._model.lacks_move_density:
            raise InputError(f"{self._model.name}: this method needs {reason}.")
        with self._scope:
            return self._model.log_moves(self._columns(states), self._columns(previous), step)

    def log_likelihood(self, states: Floats, step: int) -> Floats:
        """Return the log density (n,) of that step's observation: 0 if it is missing."""
        if not self._is_seen[step]:
            return np.zeros(len(states))
        with self._scope:
            return self._model.log_observation(self._columns(states), step)

    def _rows(self, states: Floats) -> Floats:
        return states[0] if len(states) == 1 else states.T

    def _columns(self, states: Floats) -> Floats:
        return np.array(np.reshape(states, (-1, len(self.components))).T, np.float64, order="C")


class UserFilter(FunctionMethod):
    """filter(model, observations, samples, rng) returns an answer, with a row of means a step."""

    def call(self, problem: SequentialProblem, samples: int, rng: Generator) -> Any:
        return self.function(StateSpace(problem), problem.model.observations.copy(), samples, rng)

    def read_answer(self, problem: SequentialProblem, answer: Mapping[str, Any]) -> Estimate:
        model, named = problem.model, dict(answer)
        shape = (model.steps, len(model.components))
        for key in ("means", "variances", "standard_errors"):
            if isinstance(rows := answer.get(key), list | tuple | np.ndarray):
                if (table := np.reshape(rows, (len(rows), -1))).shape != shape:
                    raise InputError(f"`{key}` has the shape {np.shape(rows)}, not {shape}.")
                named[key] = dict(zip(model.components, table.T, strict=True))
        return estimate_of(problem, named)
