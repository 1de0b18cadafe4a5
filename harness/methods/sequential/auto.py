"""`auto`: an exact filter where one applies, else the grid, and else the particle filter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Estimate, Trace
from harness.methods.sequential.forward_algorithm import ForwardAlgorithm
from harness.methods.sequential.grid_filter import GridFilter
from harness.methods.sequential.kalman_filter import KalmanFilter
from harness.methods.sequential.particle_filter import ParticleFilter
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
        return _Filters(problem, budget, seed, ParticleFilter(**self.option_values(only_set=True)))


class _Filters(Portfolio):
    def __init__(
        self, problem: SequentialProblem, budget: Budget, seed: SeedSequence, last: ParticleFilter
    ) -> None:
        self._model, self._rng, self._is_solved = problem.model, np.random.default_rng(seed), False
        operations = problem.model.steps * problem.model.operations
        super().__init__(problem, budget, seed, self._candidates(last), operations)

    def _candidates(self, last: ParticleFilter) -> Iterator[Candidate]:
        if not last.model_fields_set:
            yield Candidate(KalmanFilter(), share=1.0)
            yield Candidate(ForwardAlgorithm(), share=1.0)
            if not self._is_solved:
                yield Candidate(GridFilter(), share=GRID_SHARE)
        if not self._is_solved:
            yield Candidate(last)

    def end(self, method: Method, run: Run) -> Estimate:
        """Whichever filter answers, the trace is of the state at the last step."""
        estimate, steps = run.estimate(), self._model.steps
        if not (isinstance(run, RecursionRun) and run.laws):
            return estimate
        self._is_solved, draws = True, run.laws.draw_last(self._rng, TRACED_DRAWS)
        columns = steps * np.arange(draws.shape[1]) + steps - 1
        return replace(estimate, trace=Trace(draws[None], columns))
