"""Cases of a state-space model: a hidden path, and observations with the problem's own gaps.

The state at a step is an exact draw given the observations so far, and also given all of them. So
one path judges filters and smoothers alike.
"""

from dataclasses import replace

import numpy as np

from harness.errors import InputError
from harness.problems.sequential.model import PlainNoise, StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.sequential.users_model import UserModel
from harness.truth.simulation.case import SimulatedCase, Simulator, real_outcomes
from harness.truth.simulation.matching import is_mismatched

TRIAL_PATHS, TRIAL_STEPS = 400, 10  # they show noise that is too wide or narrow by half


def why_not_simulated(problem: SequentialProblem) -> str | None:
    model = problem.model
    if not model.has_readings:
        return "it has no function observation(rng, states, step) to draw observations with"
    try:
        with problem.scope:
            if isinstance(model, UserModel) and not follows_density(model):
                return "the draws of its `observation` do not follow its `observation_log_density`"
    except InputError as error:
        return str(error).splitlines()[0].rstrip(".")
    return None


class SeriesSimulator(Simulator):
    def __init__(self, problem: SequentialProblem, seed: int) -> None:
        super().__init__(seed)
        self.problem = problem

    def case(self, index: int) -> SimulatedCase:
        given, noise = self.problem.model, PlainNoise(self.rng(index))
        with self.problem.scope:
            path = [given.first(noise, 1)]
            for step in range(1, given.steps):
                path.append(given.transition(noise, path[-1], step))
            drawn = [given.draw_observation(noise, at, step)[0] for step, at in enumerate(path)]
            model = given.seeing(np.where(np.isnan(given.observations), np.nan, drawn))
            seen = np.flatnonzero(model.is_seen).tolist()
            log_likelihood = sum(model.log_observation(path[step], step)[0] for step in seen)
        problem = replace(self.problem, model=model)
        states = np.hstack(path)
        return SimulatedCase(
            problem=problem,
            draw=states.ravel(),
            outcomes=real_outcomes(problem, problem.expectations.appended(states).ravel()),
            log_likelihood=float(log_likelihood),
        )


def follows_density(model: StateSpaceModel) -> bool:
    """Observe one of two states that were drawn alike, and ask the density which it was."""
    noise, rises, signs = PlainNoise(np.random.default_rng(0)), [], []
    readings = model.observations.copy()
    reader = model.seeing(readings)
    pair = [model.first(noise, TRIAL_PATHS) for _ in range(2)]
    for step in range(min(model.steps, TRIAL_STEPS)):
        if step:
            pair = [model.transition(noise, pair[0], step) for _ in range(2)]
        both = np.stack(pair, axis=2).swapaxes(0, 1)
        for states, seen in zip(both, model.draw_observation(noise, pair[0], step), strict=True):
            readings[step] = seen
            own, other = reader.log_observation(states, step)
            if not np.isfinite(own):
                return False
            rises.append(other - own)
        signs.append(np.sign(pair[1] - pair[0]).T)
    directions = np.vstack(signs)[..., None]
    return not any(
        is_mismatched(np.reshape(rises, (-1, 1, 1)), directions[:, [component]])
        for component in range(directions.shape[1])
    )
