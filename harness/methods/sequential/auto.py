"""`auto`: an exact filter or smoother where one applies, else the grid, and else particles."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Estimate, Trace
from harness.methods.sequential.forward_algorithm import ForwardAlgorithm, ForwardBackward
from harness.methods.sequential.grid_filter import GridFilter, GridSmoother
from harness.methods.sequential.kalman_filter import KalmanFilter, KalmanSmoother
from harness.methods.sequential.particle_filter import ParticleFilter
from harness.methods.sequential.particle_smoother import ParticleSmoother
from harness.methods.sequential.recursion import RecursionRun
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.method import Method, Run
from harness.running.portfolio import Candidate, Portfolio

GRID_SHARE = 0.8  # it declines early what will not fit, but may find late that it is too coarse
TRACED_DRAWS = 4000


class AutoFilter(ParticleFilter):
    """An exact filter or the grid where one fits, and else the particle filter.

    To set one of the particle filter's options is to ask for that filter.
    """

    name = "auto"

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        last = ParticleFilter(**self.option_values(only_set=True))
        return _Routes(
            problem, budget, seed, KalmanFilter(), ForwardAlgorithm(), GridFilter(), last
        )


class AutoSmoother(ParticleSmoother):
    """An exact smoother or the grid where one fits, and else the particle smoother.

    To set one of the particle smoother's options is to ask for that smoother.
    """

    name = "auto"

    def declines(self, problem: SequentialProblem) -> str | None:
        is_exact = not self.model_fields_set and not KalmanSmoother().declines(problem)
        return None if is_exact else super().declines(problem)

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        last = ParticleSmoother(**self.option_values(only_set=True))
        return _Routes(
            problem, budget, seed, KalmanSmoother(), ForwardBackward(), GridSmoother(), last
        )


class _Routes(Portfolio):
    def __init__(
        self, problem: SequentialProblem, budget: Budget, seed: SeedSequence, *methods: Method
    ) -> None:
        self._model, self._rng, self._is_solved = problem.model, np.random.default_rng(seed), False
        operations = problem.model.steps * problem.model.operations
        super().__init__(problem, budget, seed, self._candidates(*methods), operations)

    def _candidates(
        self, linear: Method, discrete: Method, grid: Method, last: Method
    ) -> Iterator[Candidate]:
        if not last.model_fields_set:
            yield Candidate(linear, share=1.0)
            yield Candidate(discrete, share=1.0)
            if not self._is_solved:
                yield Candidate(grid, share=GRID_SHARE)
        if not self._is_solved:
            yield Candidate(last)

    def end(self, method: Method, run: Run) -> Estimate:
        """Whichever method answers, the trace holds the state at the last step."""
        estimate, steps = run.estimate(), self._model.steps
        if not (isinstance(run, RecursionRun) and run.laws):
            return estimate
        self._is_solved, draws = True, run.laws.draw_last(self._rng, TRACED_DRAWS)
        columns = steps * np.arange(draws.shape[1]) + steps - 1
        return replace(estimate, trace=Trace(draws[None], columns))
