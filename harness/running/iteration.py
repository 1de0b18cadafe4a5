"""Iterating until nothing changes, written once. Each method brings only its update."""

from abc import abstractmethod
from dataclasses import replace
from math import inf
from typing import Annotated

from pydantic import Field, NonNegativeFloat

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate
from harness.problems.numbers import Count
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run

Damping = Annotated[float, Field(ge=0, lt=1)]  # the share of the old value that an update keeps


class IterativeMethod[P: Problem](Method[P]):
    guarantee = Guarantee.APPROXIMATE

    tolerance: NonNegativeFloat = 1e-8  # a change below this is convergence; 0 never stops early
    max_iterations: Count = 10_000

    def iteration_limit(self, budget: Budget) -> int:
        return min(self.max_iterations, budget.samples or self.max_iterations)


class IterativeRun(Run):
    """One iteration counts as one sample. `stretch` of them are short beside the budget."""

    advice = "Give it a larger budget or `max_iterations`."

    def __init__(self, method: IterativeMethod, budget: Budget, stretch: int = 1) -> None:
        self.tolerance, self.change = method.tolerance, inf
        self._limit, self._stretch = method.iteration_limit(budget), stretch

    @abstractmethod
    def update(self, until: int) -> tuple[int, float]:
        """Iterate once or more, up to `until` in all. Return that total, and the last change."""

    @abstractmethod
    def answer(self) -> Estimate:
        """Return the estimate, without a word on convergence."""

    @property
    def has_converged(self) -> bool:
        return self.change < self.tolerance or self.change == 0

    def advance(self, spent: float) -> None:
        self.samples, self.change = self.update(min(self.samples + self._stretch, self._limit))
        self.finished = self.change < self.tolerance or self.samples >= self._limit

    def so_far(self) -> Estimate:
        return self.answer()

    def estimate(self) -> Estimate:
        found = self.answer()
        converged = bool(self.has_converged or found.exact)
        doubt = Doubt(
            Code.NOT_CONVERGED,
            f"It did not converge: the change in iteration {self.samples:,} was "
            f"{self.change:.2g}, and the tolerance is {self.tolerance:g}. {self.advice}",
        )
        return replace(
            found,
            doubts=found.doubts if converged else (doubt, *found.doubts),
            details={"converged": converged, **found.details},
        )
