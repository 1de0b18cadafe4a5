"""What the methods that draw no particles share: their laws, and a run that declines in time."""

from abc import ABC, abstractmethod
from collections.abc import Generator as Steps
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate, Floats, Statistic
from harness.methods.continuous.base import quietly
from harness.problems.continuous.summaries import Summaries
from harness.problems.sequential.model import StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, Cost
from harness.running.method import Method, Run

EXPECTATION_OPERATIONS = 3e5  # for one function at one step: some thousands of points
MAX_SHORT_STEPS = 500  # about as many as a grid gets through in a second, with one refinement
PACE_SHARE = 0.05  # of the time, after which the pace is believed
SMALLEST_SUM = 1e-280  # a smaller one may have lost terms to underflow
OVERFLOW = "The state's law overflows. Check the model's scales and observations."

type Rule = tuple[Floats, Floats]  # states (K, n) and their weights


class FilteredLaws(ABC):
    """The law of the state at each step, given the observations so far, or else all of them."""

    log_evidence: float
    error = 0.0  # in probabilities, deviations and nats

    @abstractmethod
    def estimate(self, summaries: Summaries) -> Estimate:
        """Return the moments and CDFs with their errors, leaving out the expectations."""

    @abstractmethod
    def rules(self, step: int) -> list[Rule]:
        """Return quadrature rules for a step's law. The spread between them is their error."""

    @abstractmethod
    def draw_last(self, rng: Generator, count: int) -> Floats:
        """Return states (count, K) from the last step's law."""


# The operations that are left, at the start and after each step, and the laws once it has them.
type Work = Iterator[float | FilteredLaws]


def before(operations: float, work: Work) -> Steps[float, None, Any]:
    """Do the work and return its laws, with that many operations still to come after it."""
    for found in work:
        if isinstance(found, FilteredLaws):
            return found
        yield found + operations


class Recursion(Method[SequentialProblem]):
    kinds = (Kind.TIME_SERIES,)
    libraries: ClassVar[tuple[str, ...]] = ()  # that its expectations need

    @abstractmethod
    def recurse(self, model: StateSpaceModel, budget: Budget) -> Work: ...

    def cost(self, problem: SequentialProblem) -> Cost:
        return Cost(sweeps_per_sample=0.0)

    def default_budgets(self, problem: SequentialProblem) -> tuple[float, ...]:
        """A long series gets as much time as `exact` does, and uses only what it needs."""
        is_long = problem.model.steps > MAX_SHORT_STEPS
        return (Budget.solving_seconds,) if is_long else super().default_budgets(problem)

    def prepare(self, problem: SequentialProblem) -> None:
        for library in ("scipy.special", *self.libraries * bool(problem.expectations.names)):
            import_module(library)

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        return RecursionRun(self, problem, budget)


class RecursionRun(Run):
    laws: FilteredLaws | None = None

    def __init__(self, method: Recursion, problem: SequentialProblem, budget: Budget) -> None:
        self._problem, self._budget, model = problem, budget, problem.model
        self._allowed = budget.operations(model.steps * model.operations)
        if budget.samples:  # it draws none, so their number sets no limit
            self._allowed = max(self._allowed, budget.solving_seconds * OPERATIONS_PER_SECOND)
        self._done = self._left = self._spent = 0.0
        self._expected = np.zeros((2, len(problem.expectations.names), model.steps))
        self._work = self._steps(method.recurse(model, budget))

    @quietly
    def advance(self, spent: float) -> None:
        self._spent, pause = spent, self._done + self._budget.samples_per_stretch(1.0)
        while self._done < pause and not self.finished:
            self.finished = next(self._work, True) is True

    def _steps(self, work: Work) -> Iterator[None]:
        expectations, steps = self._problem.expectations, self._problem.model.steps
        a_step = EXPECTATION_OPERATIONS * len(expectations.names)
        try:
            for found in work:
                if isinstance(found, FilteredLaws):
                    self.laws = found
                else:
                    self._require(found + a_step * steps)
                    yield
        except Declined:
            if self.laws is None:  # else a coarser answer stands
                raise
        assert self.laws
        for step in range(steps if a_step else 0):
            self._require(a_step * (steps - step))
            rules = self.laws.rules(step)
            results = [(expectations.evaluate(at), weights) for at, weights in rules]
            means = [values @ weights / weights.sum() for values, weights in results]
            error = np.zeros(len(expectations.names))
            if len(rules) > 1:
                # On an event, all the rules can agree by chance, and be off by one point's weight.
                grain = np.std(results[0][0], axis=1) / len(rules[0][1])
                error = np.hypot(np.std(means, axis=0, ddof=1), grain) / np.sqrt(len(rules))
            self._expected[:, :, step] = np.mean(means, axis=0), error
            yield

    def _require(self, left: float) -> None:
        """Decline unless that much more work fits, at the pace seen so far or else the usual."""
        self._done, self._left = self._done + max(self._left - left, 0), left
        needed = (self._done + left) / self._allowed
        if self._budget.seconds and self._spent > PACE_SHARE and self._done:
            needed = self._spent * (1 + left / self._done)
        if needed > 1:
            seconds = needed * self._allowed / OPERATIONS_PER_SECOND
            raise Declined(f"needs about {seconds:.2g} s, and has {self._budget}")

    @quietly
    def estimate(self) -> Estimate:
        if self.laws and not self._expected.size:
            self.finished = True
        if not (self.finished and self.laws):
            raise NoAnswer(f"It was not finished in {self._budget}. Give it more seconds.")
        estimate = self.laws.estimate(self._problem.summaries)
        values, errors = estimate.values, estimate.standard_errors
        assert values is not None
        errors = np.zeros(len(values)) if errors is None else errors
        is_expectation = self._problem.quantities.statistic == Statistic.EXPECTATION
        values[is_expectation], errors[is_expectation] = self._expected.reshape(2, -1)
        if not np.isfinite(np.append(values, self.laws.log_evidence)).all():
            raise NoAnswer(OVERFLOW)
        return replace(
            estimate,
            standard_errors=errors,
            log_evidence=self.laws.log_evidence,
            log_evidence_standard_error=self.laws.error,
            exact=not errors.any(),
        )


def log_product(matrix: Floats, log_matrix: Floats, logs: Floats) -> Floats:
    """Return ln(matrix @ exp(logs)). A state that underflowed could never come back."""
    sums = matrix @ np.exp(logs)
    found = np.log(sums)
    if (is_small := sums < SMALLEST_SUM).any():
        terms = log_matrix[is_small] + logs
        top = np.maximum(terms.max(axis=1), -1e300)
        found[is_small] = top + np.log(np.exp(terms - top[:, None]).sum(axis=1))
    return found
