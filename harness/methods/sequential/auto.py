"""`auto`: an exact filter or smoother where one applies, else the grid, and else particles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Estimate, Trace
from harness.methods.sequential.forward_algorithm import ForwardAlgorithm, ForwardBackward
from harness.methods.sequential.grid_filter import GridFilter, GridSmoother
from harness.methods.sequential.kalman_filter import KalmanFilter, KalmanSmoother
from harness.methods.sequential.particle_filter import ParticleFilter
from harness.methods.sequential.particle_smoother import ParticleSmoother
from harness.methods.sequential.recursion import Recursion, RecursionRun
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run
from harness.running.portfolio import Candidate, Portfolio

GRID_SHARE = 0.8  # it declines early what will not fit, but may find late that it is too coarse
TRACED_DRAWS = 4000


class _Auto(Method[SequentialProblem]):
    """It has the options of its particle method, and to set one is to ask for that method."""

    recursions: ClassVar[tuple[type[Recursion], ...]]
    particles: ClassVar[type[ParticleFilter]]

    def _recursions_for(self, problem: SequentialProblem) -> list[Recursion]:
        methods = [] if self.model_fields_set else [kind() for kind in self.recursions]
        return [method for method in methods if not method.declines(problem)]

    def declines(self, problem: SequentialProblem) -> str | None:
        is_exact = any(one.guarantee is Guarantee.EXACT for one in self._recursions_for(problem))
        return None if is_exact else super().declines(problem)

    def default_budgets(self, problem: SequentialProblem) -> tuple[float, ...]:
        if recursions := self._recursions_for(problem):
            return recursions[0].default_budgets(problem)
        return super().default_budgets(problem)

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        particles = self.particles(**self.option_values(only_set=True))
        return _Routes(problem, budget, seed, self._recursions_for(problem), particles)


class AutoFilter(_Auto, ParticleFilter):
    """An exact filter or the grid where one fits, and else the particle filter.

    To set one of the particle filter's options is to ask for that filter.
    """

    name = "auto"
    recursions = KalmanFilter, ForwardAlgorithm, GridFilter
    particles = ParticleFilter


class AutoSmoother(_Auto, ParticleSmoother):
    """An exact smoother or the grid where one fits, and else the particle smoother.

    To set one of the particle smoother's options is to ask for that smoother.
    """

    name = "auto"
    recursions = KalmanSmoother, ForwardBackward, GridSmoother
    particles = ParticleSmoother


class _Routes(Portfolio):
    def __init__(
        self,
        problem: SequentialProblem,
        budget: Budget,
        seed: SeedSequence,
        recursions: Sequence[Recursion],
        particles: Method,
    ) -> None:
        self._model, self._rng, self._is_solved = problem.model, np.random.default_rng(seed), False
        operations = problem.model.steps * problem.model.operations
        super().__init__(problem, budget, seed, self._candidates(recursions, particles), operations)

    def _candidates(
        self, recursions: Sequence[Recursion], particles: Method
    ) -> Iterator[Candidate]:
        for method in recursions:
            yield Candidate(method, 1.0 if method.guarantee is Guarantee.EXACT else GRID_SHARE)
            if self._is_solved:
                return
        yield Candidate(particles)

    def end(self, method: Method, run: Run) -> Estimate:
        """Whichever method answers, the trace holds the state at the last step."""
        estimate, steps = run.estimate(), self._model.steps
        if not (isinstance(run, RecursionRun) and run.laws):
            return estimate
        self._is_solved, draws = True, run.laws.draw_last(self._rng, TRACED_DRAWS)
        columns = steps * np.arange(draws.shape[1]) + steps - 1
        return replace(estimate, trace=Trace(draws[None], columns))
