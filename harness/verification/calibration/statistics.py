"""What calibration measures of a draw, and an exact local move of ours, for each kind of model.

Draws are rows (n, variables) of state numbers, or of values on their original scale.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Estimate, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import quietly
from harness.methods.continuous.mcmc.metric import fitted_scales
from harness.methods.continuous.mcmc.paths import hamiltonian_step
from harness.methods.discrete.mcmc.gibbs import Gibbs
from harness.problems.continuous.latents.joint import JointModel, joint_of
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem

# The likelihood shows a sampler that ignores the data (Modrák et al., arXiv:2211.02383). The others
# add up errors that are too slight to see in any one of many variables.
OVERALL = ("the log density", "the log likelihood", "the distance from the draws' centre")
ZERO_DEPTH = 30.0  # in nats below the least entry, so that a draw of probability zero has a rank
SWEEPS = 2  # few, so that ours goes no further than a slow chain would have by itself
MOVES, LEAPS, ACCEPTANCE = 20, 8, 0.75  # enough to find a step, and then to settle


class Statistics(ABC):
    @abstractmethod
    def heights(self, draws: Any) -> Floats:
        """Return the log density and the log likelihood (n, 2)."""

    @abstractmethod
    def around(self, reference: Any, draws: Any) -> Floats:
        """Return the distance from the reference draws' centre, and the variables' own (n, K)."""

    @abstractmethod
    def own_names(self) -> list[str]: ...

    @abstractmethod
    def moved(self, draws: Any, count: int, seed: SeedSequence) -> Any:
        """Move the last `count` draws by a short chain that leaves the posterior unchanged."""

    def table(self, reference: Any, draws: Any) -> Floats:
        return np.column_stack((self.heights(draws), self.around(reference, draws)))

    def names(self) -> list[str]:
        return [*OVERALL, *self.own_names()]


def statistics_of(problem: Any) -> Statistics:
    return _Network(problem) if isinstance(problem, DiscreteProblem) else _Density(problem)


def has_whole_draws(problem: Problem, answer: Estimate) -> bool:
    if answer.trace is None or not isinstance(problem, DiscreteProblem | ContinuousProblem):
        return False
    variables = problem.free if isinstance(problem, DiscreteProblem) else problem.model.variables
    return len(answer.trace.columns) == len(variables)


class _Network(Statistics):
    def __init__(self, problem: DiscreteProblem) -> None:
        table = problem.graph.log_table
        floor = table.min(initial=0, where=table > -np.inf) - ZERO_DEPTH
        graph = problem.graph._replace(log_table=np.maximum(table, floor))
        self._problem = replace(problem, graph=graph)

    def heights(self, draws: Any) -> Floats:
        graph = self._problem.graph
        offsets = draws.astype(np.int64)[:, graph.scope] * graph.strides()
        entries = graph.first_entry[:-1] + np.add.reduceat(offsets, graph.first_arc[:-1], axis=1)
        logs = graph.log_table[entries]
        # Rounded, so that sums of the same terms in another order are tied.
        return np.column_stack((logs.sum(1), logs[:, self._problem.child < 0].sum(1))).round(9)

    def around(self, reference: Any, draws: Any) -> Floats:
        shown, given = indicators(self._problem, draws), indicators(self._problem, reference)
        return np.column_stack(((-shown @ given.mean(axis=0)).round(9), shown))

    def own_names(self) -> list[str]:
        quantities = self._problem.quantities
        return [f"the event {quantities.describe(at)[2:-1]}" for at in range(len(quantities))]

    def moved(self, draws: Any, count: int, seed: SeedSequence) -> Any:
        states = draws[-count:].astype(np.int64)
        for stream in seed.spawn(SWEEPS):
            states = Gibbs().step(self._problem, states, stream)
        return states


def indicators(problem: DiscreteProblem, draws: Any) -> Floats:
    shown = np.zeros((len(draws), problem.first_state[-1]))
    np.put_along_axis(shown, draws.astype(np.int64) + problem.first_state[:-1], 1, axis=1)
    return shown


class _Density(Statistics):
    def __init__(self, problem: ContinuousProblem) -> None:
        self._model = joint_of(problem.model) or problem.model

    def _points(self, draws: Any) -> Floats:
        return np.ascontiguousarray(self._model.unconstrain(np.array(draws.T, float, order="C")))

    @quietly
    def heights(self, draws: Any) -> Floats:
        points, model = self._points(draws), self._model
        heights = np.column_stack((model.log_density(points), model.log_likelihood(points)))
        return np.where(np.isnan(heights), -np.inf, heights)

    @quietly
    def around(self, reference: Any, draws: Any) -> Floats:
        low, centre, high = np.quantile(reference, [0.25, 0.5, 0.75], axis=0)
        distances = np.abs(draws - centre)
        scores = np.where(high > low, distances / (high - low), 0)
        # In logs, so that no one heavy tail outweighs the rest.
        return np.column_stack((np.log1p(scores**2).sum(axis=1), draws, distances))

    def own_names(self) -> list[str]:
        variables = self._model.variables
        return [*variables, *(f"the distance of {name} from its median" for name in variables)]

    @quietly
    def moved(self, draws: Any, count: int, seed: SeedSequence) -> Any:
        """Its scales are the draws' own, so it stays in any trap that they are in."""
        model, noise, points = self._model, LaneNoise(seed), self._points(draws)
        is_real = ~model.is_latent if isinstance(model, JointModel) else np.ones(len(points), bool)
        if not is_real.any():
            return draws[-count:]

        def gradient(at: Floats) -> Floats:
            return np.nan_to_num(model.gradient(at), posinf=0, neginf=0) * is_real[:, None]

        scales, step = fitted_scales(points, gradient(points), np.zeros(len(points))), 0.2
        points = points[:, -count:]
        for move in range(1, MOVES + 1):
            strides = scales * is_real, step * noise.rng.uniform(0.5, 1.5, count)
            points, errors = hamiltonian_step(
                model.log_density, gradient, points, strides, LEAPS, noise
            )
            step *= np.exp(4 / move**0.5 * (np.exp(-np.maximum(errors, 0)).mean() - ACCEPTANCE))
        return model.constrain(points).T
