"""Whether an exact answer fits a budget, and the plan for it, found before allocating a table."""

from math import exp, inf, log
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Flags
from harness.kernels.bucket_plan import DOWNWARD_COST, Plan, plan_buckets
from harness.kernels.ordering import LOG_HOPELESS, find_order
from harness.kernels.simplify import Simplified, ancestral_closure, simplify
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Job
from harness.running.budget import OPERATIONS_PER_SECOND, Budget

DEFAULT_SECONDS = 10.0  # also the work allowed under a budget of samples, which exact draws none of
LEAST_OPERATIONS = 1e6
SEARCH_SHARE = 0.11  # of the time, for orders
SPLITTING_SHARE = 0.03  # of the time, for a split that shows no progress
WORK_SHARE = 0.8  # of the time, which leaves room for the search and for a poor prediction
TABLE_SHARE = 0.8  # of the memory
SEARCH_OPERATIONS_PER_ENTRY = 0.6  # about a fifth of what the passes cost
SEARCH_GAIN = 2**11  # the most by which a search may shrink the tables of a greedy order
SET_UP_OPERATIONS, SET_UP_OPERATIONS_PER_ENTRY = 3e5, 30


class Part(NamedTuple):
    simplified: Simplified
    plan: Plan | None  # None when no variable is left


class Planner:
    """Makes plans within a budget, or raises Declined with the reason."""

    def __init__(self, budget: Budget, seed: SeedSequence, max_table: int | None = None) -> None:
        self._seconds, self._memory = budget.seconds or DEFAULT_SECONDS, budget.memory
        self._operations = max(self._seconds * OPERATIONS_PER_SECOND, LEAST_OPERATIONS)
        self._seed, self._max_table = seed, max_table
        self._searched = 0.0

    def plan(
        self, graph: Factors, *, share: float = 1.0, downward_cost: float = DOWNWARD_COST
    ) -> Plan:
        """Plan for a graph that has a variable, in a share of the time."""
        operations = share * self._operations
        order = find_order(
            graph,
            SEARCH_SHARE * operations,
            self._seed,
            effort_per_entry=SEARCH_OPERATIONS_PER_ENTRY,
            log_cap=min(LOG_HOPELESS, log(min(operations, self._max_table or inf) * SEARCH_GAIN)),
        )
        self._searched += order.operations
        size = f"a table of {exp(order.log_largest):.3g} entries"
        if order.log_largest == inf:
            size = "tables far beyond that"
        if self._max_table and order.log_largest > log(self._max_table) + 1e-12:
            raise Declined(f"max_table is {self._max_table:,}, and the junction tree needs {size}")
        limits = TABLE_SHARE * self._memory, WORK_SHARE * operations
        if order.log_largest < inf and (plan := plan_buckets(graph, order, *limits, downward_cost)):
            return plan
        raise Declined(
            f"no exact answer fits {self._seconds:g} s and {self._memory / 2**20:,.4g} MiB: "
            f"the best elimination order found needs {size}"
        )

    def part(
        self,
        problem: DiscreteProblem,
        needed: Flags | None = None,
        *,
        share: float = 1.0,
        downward_cost: float = DOWNWARD_COST,
    ) -> Part:
        simplified = simplify(problem, needed)
        if simplified.graph.variable_count == 0:
            return Part(simplified, None)
        return Part(
            simplified, self.plan(simplified.graph, share=share, downward_cost=downward_cost)
        )

    def parts(self, problem: DiscreteProblem) -> list[Part]:
        """Return parts that each hold all the evidence, and together all that is asked."""
        if problem.job is Job.MAP:
            return [self.part(problem, downward_cost=0.0)]
        asked = np.ones(len(problem.free), bool)
        if problem.wanted:
            asked = np.isin(problem.free, problem.wanted)
        needed = ancestral_closure(problem, asked)
        try:
            return [self.part(problem, needed)]
        except Declined:
            if problem.is_directed and (parts := self._split(problem, needed)):
                return parts
            raise

    def _split(self, problem: DiscreteProblem, needed: Flags) -> list[Part] | None:
        """Take a few leaves at a time, with their ancestors: the other leaves are then barren."""
        graph = problem.graph.subset((problem.child < 0) | needed[problem.child])
        is_leaf = np.bincount(graph.scope, minlength=len(needed)) == 1
        leaves = problem.order[is_leaf[problem.order]]
        set_up = SET_UP_OPERATIONS + SET_UP_OPERATIONS_PER_ENTRY * len(problem.graph.log_table)
        parts, done, self._searched = [], 0.0, 0.0
        pending = np.array_split(leaves, 2) if len(leaves) > 1 else []
        while pending:
            if self._searched > (SPLITTING_SHARE + SEARCH_SHARE * done) * self._operations:
                return None
            group, wanted = pending.pop(), np.zeros(len(needed), bool)
            wanted[group], share = True, len(group) / len(leaves)
            self._searched += set_up
            try:
                # A quarter of its share, so that groups that fail waste little on the search.
                closure = ancestral_closure(problem, wanted)
                parts.append(self.part(problem, closure, share=share / 4))
                done += share
            except Declined:
                if len(group) == 1:
                    return None
                pending += np.array_split(group, 2)
        return parts
