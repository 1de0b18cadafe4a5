"""Tree-reweighted belief propagation: the least upper bound on ln Z that some forests can give.

The model's log is the mean of the forests', so ln Z is at most the mean of their ln Z, however
potential is shifted among the copies of a variable. That bound is convex in the shifts, and least
where the copies' marginals agree. Each iteration passes messages exactly through every forest and
takes a quasi-Newton step that lowers the bound, so the bound always holds and it must converge.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import SeedSequence
from pydantic import Field, NonNegativeFloat

from harness.estimate import Estimate, Floats
from harness.kernels.messages import propagation
from harness.kernels.messages.factor_messages import is_clipped, new_messages
from harness.kernels.numerics.quasi_newton import SUFFICIENT_SHARE, Secant, quasi_newton_step
from harness.methods.discrete.variational.base import VariationalRun
from harness.methods.discrete.variational.forests import covering_forests, side_by_side
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.iteration import IterativeMethod
from harness.running.method import Run, Trait

HISTORY = 8  # the usual value for L-BFGS
LONGEST_SHIFT = 20.0  # nats in one step: beyond that, marginals saturate and show no curvature
MIN_CURVATURE = 1e-6  # so that a state of no probability takes no endless step
SET_UP_OPERATIONS_PER_ENTRY = 200  # of a forest's tables: to lay them out, and for one pass
MAX_FORESTS = 1000  # each is a copy of the variables, so more is surely a slip


class TreeReweighted(IterativeMethod[DiscreteProblem]):
    """Convex message passing over spanning forests, with an upper bound on the log evidence."""

    name = "tree-reweighted"
    traits = (Trait.BOUNDS, Trait.EXACT_ON_TREES)

    tolerance: NonNegativeFloat = 1e-4  # on how far the forests' marginals are from their mean
    # At least: more are added until every factor is in one.
    forests: Annotated[Count, Field(le=MAX_FORESTS)] = 4

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _TreeReweightedRun(self, problem, budget)


class _Point(NamedTuple):
    shifts: Floats  # (forests, Q) summing to 0 over the forests
    log_partition: float  # summed over the forests
    marginals: Floats  # (Q,) their mean
    gradient: Floats  # (forests, Q) each forest's marginals less that mean
    is_exact: bool  # false if a message was clipped, which would void the proof


class _TreeReweightedRun(VariationalRun):
    def __init__(self, method: TreeReweighted, problem: DiscreteProblem, budget: Budget) -> None:
        super().__init__(method, problem, budget)
        forests = covering_forests(self.graph, method.forests, budget.memory)
        entries = float(forests.sum(axis=0) @ np.diff(self.graph.first_entry))
        budget.require_set_up(SET_UP_OPERATIONS_PER_ENTRY * entries)
        self._count, self._forests = len(forests), side_by_side(self.graph, forests)
        self._messages = new_messages(self._forests)
        self._order = np.arange(self._forests.factor_count)
        self._points = self._descend()
        # No assignment of positive probability has a lower log value.
        finite = np.where(self.graph.log_table > -np.inf, self.graph.log_table, np.inf)
        self._least_log_value = np.minimum.reduceat(finite, self.graph.first_entry[:-1]).sum()

    def _evaluate(self, shifts: Floats) -> _Point:
        messages = self._messages
        messages.log_priors[:] = shifts.ravel()
        propagation.run_sweeps(self._forests, messages, self._order, 0, 2, 0.0, 0.0, False)
        log_partition = propagation.bethe_log_partition(self._forests, messages)
        marginals = np.exp(messages.log_beliefs).reshape(shifts.shape)
        mean = marginals.mean(axis=0)
        is_exact = not is_clipped(messages)
        return _Point(shifts, log_partition, mean, marginals - mean, is_exact)

    def _descend(self) -> Iterator[_Point]:
        """L-BFGS with backtracking, which yields its best point after every evaluation."""
        point = self._evaluate(np.zeros((self._count, self.graph.cardinality.sum())))
        history: deque[Secant] = deque(maxlen=HISTORY)
        while True:
            step = _next_step(point, history)
            step /= max(1.0, np.abs(step).max(initial=0) / LONGEST_SHIFT)
            while True:
                yield point
                trial = self._evaluate(point.shifts + step)
                enough = point.log_partition + SUFFICIENT_SHARE * np.vdot(point.gradient, step)
                # By convexity a slope that still falls proves a descent that rounding would hide.
                if trial.log_partition <= enough or np.vdot(trial.gradient, step) <= 0:
                    break
                step /= 3
            turn = trial.gradient - point.gradient
            if (curvature := float(np.vdot(turn, step))) > 1e-12 * np.vdot(step, step):
                history.append((step, turn, curvature))
            point = trial

    def update(self, until: int) -> tuple[int, float]:
        self._point = next(self._points)
        least = self._least_log_value - 1 - 1e-9 * abs(self._least_log_value)
        if self._point.is_exact and self._point.log_partition / self._count < least:
            raise self.problem.impossible()
        return self.samples + 1, float(np.abs(self._point.gradient).max(initial=0))

    def _bound(self) -> float:
        return self._point.log_partition / self._count + self.simplified.log_constant

    def levels(self) -> Mapping[str, float]:
        return {"bound": self._bound()}

    def answer(self) -> Estimate:
        return Estimate(
            values=self.simplified.marginals(self._point.marginals),
            log_evidence=self._bound(),
            upper_bound=self._bound() if self._point.is_exact else None,
            exact=self._count == 1 and self._point.is_exact,
            details={"forests": self._count},
        )


def _next_step(point: _Point, history: deque[Secant]) -> Floats:
    """A state's marginal stands in for its curvature to begin with."""
    scale = 1 / (point.marginals + MIN_CURVATURE)
    if history:
        _, turn, curvature = history[-1]
        scale *= curvature / np.vdot(turn * scale, turn)
    step = quasi_newton_step(-point.gradient, lambda slope: slope * scale, history)
    # The bound holds only while the shifts cancel, so rounding must not let them drift.
    return step - step.mean(axis=0)
