"""Whether an exact answer fits a budget, and the plan for it, found before allocating a table."""

from contextlib import suppress
from math import exp, inf, log
from typing import NamedTuple

from numpy.random import SeedSequence

from harness.errors import Declined
from harness.kernels.elimination.bucket_plan import DOWNWARD_COST, Plan, plan_buckets
from harness.kernels.elimination.order_search import LOG_HOPELESS, Order, find_order
from harness.kernels.search.simplify import Simplified, ancestral_closure, simplify
from harness.methods.discrete.exact.splitting import Group, Splitter
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, UNNOTICED_OPERATIONS

DEFAULT_SECONDS = Budget.solving_seconds
SEARCH_SHARE = 0.11  # of the time, for orders
WORK_SHARE = 0.8  # of the time, which leaves room for the search and for a poor prediction
TABLE_SHARE = 0.8  # of the memory, which leaves room for the model and the answer
SEARCH_OPERATIONS_PER_ENTRY = 0.6  # about a fifth of what the passes cost
SEARCH_GAIN = 2**11  # the most by which a search may shrink the tables of a greedy order
PLANNING_OPERATIONS_PER_ARC = 500  # for one greedy order and its plan


def planning_operations(graph: Factors) -> float:
    return PLANNING_OPERATIONS_PER_ARC * len(graph.scope)


class Part(NamedTuple):
    simplified: Simplified
    plan: Plan | None  # None when no variable is left


class Survey(NamedTuple):
    whole: Group
    groups: list[Group]  # that cost less together, or none
    operations: float  # of the cheaper choice, by greedy orders; infinite if it passes `max_table`


class Planner:
    """Makes plans within a budget, or raises Declined with the reason."""

    def __init__(
        self, budget: Budget, seed: SeedSequence, max_table: int | None = None, share: float = 1.0
    ) -> None:
        self.budget, self._memory = budget, budget.memory
        self._seconds = share * (budget.seconds or budget.solving_seconds)
        self._operations = max(self._seconds * OPERATIONS_PER_SECOND, UNNOTICED_OPERATIONS)
        self._seed, self.max_table = seed, max_table
        self.max_operations = WORK_SHARE * self._operations
        self.max_bytes = TABLE_SHARE * self._memory

    def plan(
        self,
        graph: Factors,
        *,
        share: float = 1.0,
        downward_cost: float = DOWNWARD_COST,
        first_pass: Order | None = None,
        order: Order | None = None,
        keeps_messages: bool = False,
    ) -> Plan:
        """Plan for a graph that has a variable, in a share of the time."""
        order = order or self.order(graph, share, first_pass)
        limits = self.max_bytes, share * self.max_operations, downward_cost
        if self.allows(order) and (
            plan := plan_buckets(graph, order, *limits, keeps_messages=keeps_messages)
        ):
            return plan
        raise self.refusal(order)

    def order(self, graph: Factors, share: float = 1.0, first_pass: Order | None = None) -> Order:
        operations = share * self._operations
        return find_order(
            graph,
            SEARCH_SHARE * operations,
            self._seed,
            effort_per_entry=SEARCH_OPERATIONS_PER_ENTRY,
            log_cap=self._log_cap(operations),
            first_pass=first_pass,
        )

    def allows(self, order: Order) -> bool:
        return order.log_largest < log(self.max_table or inf) + 1e-12

    def refusal(self, order: Order) -> Declined:
        size = f"a table of {exp(order.log_largest):.3g} entries"
        if order.log_largest == inf:
            size = "tables far beyond that"
        if self.max_table and not self.allows(order):
            return Declined(f"max_table is {self.max_table:,}, and the junction tree needs {size}")
        return Declined(
            f"no exact answer fits {self._seconds:g} s and {self._memory / 2**20:,.4g} MiB: "
            f"the best elimination order found needs {size}"
        )

    def part(
        self,
        simplified: Simplified,
        *,
        share: float = 1.0,
        downward_cost: float = DOWNWARD_COST,
        first_pass: Order | None = None,
    ) -> Part:
        if (graph := simplified.graph).variable_count == 0:
            return Part(simplified, None)
        plan = self.plan(graph, share=share, downward_cost=downward_cost, first_pass=first_pass)
        return Part(simplified, plan)

    def survey(self, problem: DiscreteProblem) -> Survey:
        """Price the marginals by one greedy order. `parts` can go on from that."""
        needed = ancestral_closure(problem, problem.is_asked)
        splitter = Splitter(problem, needed, self._first_pass, self.max_table)
        groups = splitter.cheaper_groups(self._operations) if problem.is_directed else []
        chosen = groups or [splitter.whole]
        fits = all(each.order.log_largest <= log(self.max_table or inf) + 1e-12 for each in chosen)
        total = sum(each.operations for each in chosen)
        return Survey(splitter.whole, groups, total if fits else inf)

    def parts(self, problem: DiscreteProblem, survey: Survey | None = None) -> list[Part]:
        """Return parts that each hold all the evidence, and together all that is asked."""
        if not (problem.is_directed or survey):
            return [self.part(simplify(problem))]
        whole, groups, _ = survey or self.survey(problem)
        if groups:
            total = sum(group.operations for group in groups)
            with suppress(Declined):
                return [
                    self.part(each.simplified, share=each.operations / total, first_pass=each.order)
                    for each in groups
                ]
        return [self.part(whole.simplified, first_pass=whole.order)]

    def _first_pass(self, graph: Factors) -> Order:
        return find_order(graph, 0.0, self._seed, log_cap=self._log_cap(self._operations))

    def _log_cap(self, operations: float) -> float:
        return min(LOG_HOPELESS, log(min(operations, self.max_table or inf) * SEARCH_GAIN))
