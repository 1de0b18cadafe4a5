"""The base of the methods that search for the most probable assignment."""

from abc import abstractmethod
from math import ceil, inf

from numpy.random import SeedSequence

from harness.kernels.compiler import working_seconds
from harness.kernels.elimination.junction_tree import Work
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent, Settled
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import sweep_operations
from harness.running.driver import paced
from harness.running.method import Guarantee, Method, Run


class Decoder[R: DecodingRun](Method[DiscreteProblem]):
    guarantee = Guarantee.APPROXIMATE
    tasks = ("map",)

    @abstractmethod
    def improve(self, best: Incumbent, budget: Budget) -> R:
        """Start work on an incumbent whose graph has a factor."""

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        best = Incumbent(problem, seed)
        return Settled(best, budget) if best.is_proven else self.improve(best, budget)


class SteppedRun(DecodingRun):
    """A search written as a generator of the operations that it spends. A sample is a sweep's."""

    def __init__(self, best: Incumbent, budget: Budget, max_table: float) -> None:
        super().__init__(best, budget)
        self.max_table, self._sweep = max_table, sweep_operations(best.graph)
        self.operations, self.spent = budget.operations(self._sweep), 0.0
        self.done = 0.0  # the operations so far
        self._steps = self.steps()

    @abstractmethod
    def steps(self) -> Work[None]: ...

    def advance(self, spent: float) -> None:
        self.spent, most = spent, self.budget.samples or inf
        operations = next(self._steps, None)
        self.done += operations or 0
        self.samples = int(min(self.samples + ceil((operations or 0) / self._sweep), most))
        self.finished = operations is None or self.best.is_proven or self.samples == most

    def consult[R: DecodingRun](self, method: Decoder[R], share: float) -> Work[R]:
        """Run another decoder on the incumbent, for a share of the budget."""
        budget, started, counted = self.budget.part(share), working_seconds(), 0
        run = method.improve(self.best, budget)
        try:
            for _ in paced(run, budget, started):
                yield (run.samples - counted) * self._sweep
                counted = run.samples
        finally:
            run.conclude()
        yield 0.0  # so that `spent` counts its end
        return run

    def conclude(self) -> None:
        self._steps.close()
