"""The best assignments, exactly: sum out what is to be summed, and maximise over what is left.

Sums and maxima do not commute, so marginal MAP can be far wider than the model's marginals are.
"""

from dataclasses import replace
from math import inf, isnan, log
from typing import NamedTuple, Self

import numpy as np
from numpy.random import SeedSequence

from harness.errors import ImpossibleEvidence
from harness.estimate import Estimate, Explanation, Flags, Integers
from harness.kernels.compiler import untimed
from harness.kernels.elimination import junction_tree
from harness.kernels.elimination.bucket_plan import Plan
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.k_best import k_best, listing_operations
from harness.kernels.elimination.order_search import Order, find_order, given_order
from harness.kernels.elimination.summing_out import (
    Pieces,
    Summation,
    alone,
    constrained_order,
    plan_summation,
    sum_out,
)
from harness.kernels.search.simplify import Simplified, ancestral_closure, simplify
from harness.methods.discrete.exact.planning import DEFAULT_SECONDS, Planner
from harness.problems.discrete.explanations import is_maximised
from harness.problems.discrete.factors import Factors, log_of, owners_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget

LOG_EASY_SUM = log(1e6)  # entries: such a sum takes less time than looking for gates would
BYTES_PER_LISTED_STATE = 100  # of one explanation: its copies and changes, and its names at the end


class Maximisation(NamedTuple):
    """A problem's graph without barren variables, and what is to be done with each that is left."""

    problem: DiscreteProblem
    simplified: Simplified
    is_summed: Flags
    is_ranked: Flags  # two explanations must differ on these
    top: int  # as many explanations as are asked for, if there are that many assignments
    sweep: Integers | None  # an order of the summed variables that a greedy search would not find

    @classmethod
    def of(cls, problem: DiscreteProblem, budget: Budget) -> Self:
        maximised = is_maximised(problem)
        view, sweep = _simplified(problem, maximised)
        is_ranked = _in(view, problem.is_asked if problem.top > 1 else maximised)
        log_assignments = np.log(view.graph.cardinality[is_ranked]).sum()
        count = round(np.exp(min(log(problem.top), log_assignments)))
        if count > 1:
            needed = BYTES_PER_LISTED_STATE * count * len(problem.free)
            budget.require_memory(needed, f"{count:,} explanations", "Ask for fewer.")
        return cls(problem, view, ~_in(view, maximised), is_ranked, count, sweep)

    @property
    def crude_bound(self) -> float:
        """An upper bound on the graph's values, from the largest entry of each table."""
        problem, view = self.problem, self.simplified
        if problem.is_directed:
            highest = problem.graph.log_maxima()[problem.child < 0].sum() + problem.log_constant
            return float(highest - view.log_constant)
        log_terms = np.log(view.graph.cardinality[self.is_summed]).sum()
        return float(view.graph.log_maxima().sum() + log_terms)

    def estimate(self, found: list[Explanation], variables: Integers) -> Estimate:
        """Return assignments of these variables of the graph, with its values, as the problem's."""
        problem, view = self.problem, self.simplified
        states = np.zeros((len(found), view.graph.variable_count), np.int64)
        states[:, variables] = [each.assignment for each in found]
        own = view.assignments(states)[:, : len(problem.free)]
        assignments = np.where(is_maximised(problem), own, -1)
        values = [each.log_value + view.log_constant for each in found]
        return listing(problem, list(map(Explanation, assignments, values)))


def _in(view: Simplified, flags: Flags) -> Flags:
    return np.isin(view.variables, np.flatnonzero(flags))


def _simplified(problem: DiscreteProblem, maximised: Flags) -> tuple[Simplified, Integers | None]:
    plain = simplify(problem, ancestral_closure(problem, maximised))
    return _by_gates(problem, plain, maximised) or (plain, None)


def _by_gates(
    problem: DiscreteProblem, plain: Simplified, maximised: Flags
) -> tuple[Simplified, Integers] | None:
    """Rewrite any noisy-MAX gates, unless that would make the sums no easier."""
    if maximised.all() or np.diff(plain.graph.first_arc).max(initial=0) <= 2:
        return None
    log_total = find_order(
        alone(plain.graph, ~_in(plain, maximised)), 0.0, SeedSequence(0)
    ).log_total
    if log_total < LOG_EASY_SUM and not problem.model.owners:
        return None
    with untimed():  # imported late, as few queries need it
        from harness.methods.discrete.noisy.explaining import as_chains
    if not (chains := as_chains(problem, maximised)):
        return None
    view, turns = chains
    is_summed = ~_in(view, maximised)
    order = given_order(alone(view.graph, is_summed), np.argsort(turns[is_summed]))
    return (view, order.variables) if order.log_total < max(log_total, LOG_EASY_SUM) else None


def listing(problem: DiscreteProblem, found: list[Explanation]) -> Estimate:
    """The explanations are best first. A log value of NaN is one that could not be computed."""
    value = None if isnan(found[0].log_value) else found[0].log_value
    return Estimate(
        assignment=found[0].assignment,
        map_log_value=value,
        explanations=tuple(found) if problem.top > 1 else (),
        lower_bound=value,
    )


def as_proven(problem: DiscreteProblem, estimate: Estimate) -> Estimate:
    count = len(estimate.explanations) or 1
    note = (
        f"Only {count:,} of the {problem.top:,} explanations that were asked for "
        f"{'is' if count == 1 else 'are'} possible: any other has probability zero."
    )
    notes = (note,) * (count < problem.top)
    return replace(estimate, upper_bound=estimate.map_log_value, exact=True, notes=notes)


def explain(problem: DiscreteProblem, planner: Planner) -> tuple[Work[Estimate], float]:
    """Return the work and its operations, or raise Declined before any table is allocated."""
    goal = Maximisation.of(problem, planner.budget)
    pieces = Pieces(goal.simplified.graph, goal.is_summed)
    orders = [pieces.best_order(planner.order)]
    if goal.sweep is not None:
        swept = given_order(alone(goal.simplified.graph, goal.is_summed), goal.sweep)
        orders.append(pieces.riding_order(swept.variables, swept.log_largest))
    summation = planned_sums(pieces, min(orders, key=lambda order: order.log_largest), planner)
    is_ranked = goal.is_ranked[pieces.outer]
    plan = planned_maxima(pieces.remainder(), is_ranked, goal.top, planner, summation)

    def work() -> Work[Estimate]:
        graph, log_constant = yield from sum_out(summation)
        found = yield from k_best(graph, plan, goal.top, is_ranked)
        if not found or log_constant == -inf:
            raise problem.impossible()
        found = [Explanation(each.assignment, each.log_value + log_constant) for each in found]
        estimate = as_proven(problem, goal.estimate(found, pieces.outer))
        return replace(estimate, details=sizes_of(summation.plan, plan))

    operations = listing_operations(pieces.remainder(), goal.top - 1)
    return work(), operations + summation.operations + (plan.operations if plan else 0.0)


def sizes_of(*plans: Plan | None) -> dict[str, object]:
    return {
        "width": max((int(plan.buckets.width.max()) for plan in plans if plan), default=0),
        "table_bytes": max((plan.bytes for plan in plans if plan), default=0),
    }


def planned_sums(pieces: Pieces, order: Order, planner: Planner) -> Summation:
    if order.log_largest < inf:
        summation = plan_summation(pieces, order)
        order = order._replace(log_largest=log(summation.largest_table))
        is_quick = summation.operations <= planner.max_operations
        if is_quick and summation.bytes <= planner.max_bytes and planner.allows(order):
            return summation
    raise planner.refusal(order)


def planned_maxima(
    graph: Factors, is_ranked: Flags, count: int, planner: Planner, before: Summation
) -> Plan | None:
    if not graph.variable_count:
        return None
    order = constrained_order(graph, ~is_ranked & (count > 1), planner.order)
    share = 1 - before.operations / planner.max_operations
    return planner.plan(
        graph, share=share, downward_cost=0.0, order=order, keeps_messages=count > 1
    )


def summed_log_value(
    problem: DiscreteProblem, assignment: Integers, budget: Budget | None = None
) -> float:
    """Return an assignment's log value, summed over the variables at -1, or raise Declined."""
    if (assignment >= 0).all():
        return problem.log_value(assignment)
    graph, variable = problem.graph, owners_of(problem.first_state)
    is_taken = np.arange(len(variable)) == (problem.first_state[:-1] + assignment)[variable]
    holding = graph.singles(log_of(is_taken)).subset(assignment >= 0)
    child = np.append(problem.child, np.full(holding.factor_count, -1))
    held = replace(problem, graph=graph.joined(holding), child=child)
    try:
        simplified, sweep = _simplified(held, assignment >= 0)
    except ImpossibleEvidence:
        return -inf
    planner = Planner(budget or Budget(seconds=DEFAULT_SECONDS), SeedSequence(0))
    swept = None if sweep is None else given_order(simplified.graph, sweep)
    _, plan = planner.part(simplified, downward_cost=0.0, first_pass=swept)
    work = plan and junction_tree.log_partition(simplified.graph, plan)
    return simplified.log_constant + (junction_tree.finish(work) if work else 0.0)
