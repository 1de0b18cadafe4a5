"""Exact inference by two passes over a junction tree: sum-product, or max-product for an optimum.

The cost is exponential in the width of the elimination order. A problem that does not fit the
budget is declined before any table is allocated. Where noisy-MAX gates make the width, the routes
in `noisy` sum them in a cheaper order.
"""

from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate, Integers
from harness.kernels.compiler import untimed
from harness.kernels.elimination import junction_tree
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.sampling.lanes import substream
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.exact.explanations import explain, sizes_of
from harness.methods.discrete.exact.joint_table import joint_work
from harness.methods.discrete.exact.planning import (
    DEFAULT_SECONDS,
    Part,
    Planner,
    planning_operations,
)
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.problems.tasks import JOINT
from harness.running.budget import Budget
from harness.running.costs import STRETCH_OPERATIONS, Cost
from harness.running.method import Guarantee, Method, Run, Trait
from harness.running.phases import SET_UP_SHARE

if TYPE_CHECKING:
    from harness.methods.discrete.noisy.routes import Route

# Operations to recognise gates. The tables of one size are mostly read together.
LOOKING_PER_TABLE, LOOKING_PER_ENTRY, LOOKING_PER_SIZE = 3e4, 100, 1e6
CLEAR_GAIN = 30  # more than a search for orders usually wins over a greedy one
PACE_SHARE = 0.1  # of the time, after which the pace is believed
# The pace varies, so a near miss is given its chance; but not for so long that `auto` has no
# time left for a sampler. The allowance falls to nothing at this share of the time.
EARLY_ALLOWANCE, ALLOWANCE_END = 0.3, 0.5


class Exact(Method[DiscreteProblem]):
    """A junction tree: all marginals and the log evidence, or the most probable assignments."""

    name = "exact"
    guarantee = Guarantee.EXACT
    tasks = ("marginals", "joint", "map", "marginal-map")
    traits = (Trait.EXPLANATIONS,)
    default_seconds = DEFAULT_SECONDS

    max_table: Count | None = None  # decline if the tree's largest table has more entries

    def cost(self, problem: DiscreteProblem) -> Cost:
        """Marginals may need only a small part of the model, and planning is what shows that."""
        return Cost(planning_operations(problem.graph) if problem.task.is_optimum else 0.0, 0.0)

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        planner, survey, route = Planner(budget, seed, self.max_table), None, None
        if problem.task == JOINT:
            return _ExactRun(*joint_work(problem, planner), budget)
        if problem.task.is_optimum:
            return _ExactRun(*explain(problem, planner), budget)
        if (np.diff(problem.model.factors.first_arc) > 2).any():
            survey = planner.survey(problem)
            route = _route_by_gates(problem, planner, survey.operations)
            if route and CLEAR_GAIN * route.operations < survey.operations:
                return _ExactRun(*route, budget)
        try:
            parts = planner.parts(problem, survey)
        except Declined:
            if not route:
                raise
            return _ExactRun(*route, budget)
        operations = sum(plan.operations for _, plan in parts if plan)
        if route and route.operations < operations:
            return _ExactRun(*route, budget)
        return _ExactRun(_marginalise(problem, parts), operations, budget)


def _route_by_gates(problem: DiscreteProblem, planner: Planner, rough: float) -> "Route | None":
    """Look for noisy-MAX gates only where that costs little beside the junction tree."""
    tables = problem.model.factors
    looking = LOOKING_PER_TABLE * tables.factor_count + LOOKING_PER_ENTRY * len(tables.log_table)
    looking += LOOKING_PER_SIZE * len(set(np.diff(tables.first_entry).tolist()))
    if CLEAR_GAIN * looking > rough or looking > SET_UP_SHARE * planner.max_operations:
        return None
    with untimed():  # imported late, as few queries need it
        from harness.methods.discrete.noisy.routes import noisy_route
    return noisy_route(problem, planner, rough)


def exact_draws(
    problem: DiscreteProblem, count: int, seed: SeedSequence, budget: Budget | None = None
) -> Integers:
    """Return independent draws (count, V) from the posterior, or raise Declined.

    The budget limits the junction tree, and not the drawing.
    """
    planner = Planner(budget or Budget(seconds=DEFAULT_SECONDS), substream(seed, 0))
    simplified, plan = planner.part(simplify(problem), downward_cost=0.0)
    states = np.empty((count, 0), np.int64)
    if plan:
        work = junction_tree.draws(simplified.graph, plan, count, substream(seed, 1))
        log_partition, states = junction_tree.finish(work)
        if log_partition == -inf:
            raise problem.impossible()
    return simplified.assignments(states)


def _marginalise(problem: DiscreteProblem, parts: list[Part]) -> Work[Estimate]:
    values = np.full(problem.first_state[-1], np.nan)
    for simplified, plan in parts:
        log_partition, found = 0.0, np.empty(0)
        if plan:
            log_partition, found, _ = yield from junction_tree.marginals(simplified.graph, plan)
        log_evidence = log_partition + simplified.log_constant
        if log_evidence == -inf:
            raise problem.impossible()
        values = np.where(np.isnan(values), simplified.marginals(found), values)
    if problem.is_directed and not problem.has_evidence:
        log_evidence = 0.0
    sizes = sizes_of(*(plan for _, plan in parts))
    return Estimate(values=values, log_evidence=log_evidence, exact=True, details=sizes)


class _ExactRun(Run):
    def __init__(self, work: Work[Estimate], operations: float, budget: Budget) -> None:
        self._work, self._operations, self._budget = work, operations, budget
        self._done, self._spent_planning = 0.0, 0.0

    def advance(self, spent: float) -> None:
        if self._done == 0:
            self._spent_planning = spent
        elif self._budget.seconds and (passing := spent - self._spent_planning) > PACE_SHARE:
            needed = self._spent_planning + passing * self._operations / self._done
            if needed > 1 + EARLY_ALLOWANCE * max(1 - spent / ALLOWANCE_END, 0):
                seconds = needed * self._budget.seconds
                raise Declined(f"needs about {seconds:.2g} s on this machine, not {self._budget}")
        pause = self._done + STRETCH_OPERATIONS
        try:
            # Work that counts no operations is set-up, which the pace leaves out.
            while self._done < pause and (operations := next(self._work)):
                self._done += operations
        except StopIteration as stop:
            self._estimate: Estimate = stop.value
            self.finished = True

    def estimate(self) -> Estimate:
        if not self.finished:
            raise NoAnswer(
                f"The junction tree was not finished in {self._budget}. Give it more seconds."
            )
        return self._estimate
