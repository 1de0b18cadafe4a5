"""Importance sampling from weighted mini-buckets (Liu, Fisher and Ihler), for any discrete model.

Each variable is drawn from the product of its mini-buckets' weighted conditionals. By Hölder's
inequality that product sums to at most one, so no weight exceeds the mini-buckets' bound on Z.
"""

from dataclasses import replace
from math import log2

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Estimate, Integers
from harness.kernels.lanes import substream
from harness.kernels.mini_buckets import Partition, partition, tighten
from harness.kernels.ordering import find_order
from harness.kernels.simplify import simplify
from harness.kernels.steps import forward_steps
from harness.methods.discrete.importance.proposal import Proposal
from harness.methods.discrete.importance.run import ImportanceRun
from harness.problems.discrete.factors import Factors, pack_factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run

ADVICE = "Try a larger budget or `max_table`, `block-gibbs` or `annealed-importance`."
SET_UP_SHARE = 0.3  # of the budget
ORDER_SHARE = 0.25  # of the set-up
LEAST_PASSES, MOST_PASSES = 3, 10
OPERATIONS_PER_ENTRY, OPERATIONS_PER_PART = 10, 700  # in one pass
OPERATIONS_PER_DRAW = 5  # of one variable
BYTES_PER_ENTRY = 64
LEAST_OPERATIONS = 1e6
MOST_TABULATED = 4096
PLANNING, DRAWING = range(2)


class MiniBucketImportance(Method[DiscreteProblem]):
    """Draws guided by bounded elimination, which also gives an upper bound on ln Z."""

    name = "mini-bucket-importance"
    guarantee = Guarantee.CONSISTENT

    max_table: Count | None = None

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        per_sample = OPERATIONS_PER_DRAW * max(problem.graph.variable_count, 1)
        operations = SET_UP_SHARE * budget.expected_samples(per_sample) * per_sample
        proposal = mini_bucket_proposal(
            problem,
            max(operations, LEAST_OPERATIONS),
            self.max_table or np.inf,
            budget.memory,
            substream(seed, PLANNING),
        )
        return _BoundedRun(problem, proposal, budget, substream(seed, DRAWING), ADVICE)


class _BoundedRun(ImportanceRun):
    def estimate(self) -> Estimate:
        return replace(super().estimate(), upper_bound=self._proposal.log_bound)


def least_operations(graph: Factors) -> float:
    """Return what the cheapest proposal costs to make."""
    parts = OPERATIONS_PER_PART * len(graph.scope) / 2
    return LEAST_PASSES * (parts + OPERATIONS_PER_ENTRY * len(graph.log_table))


def mini_bucket_proposal(
    problem: DiscreteProblem,
    operations: float,
    most_entries: float,
    memory: int,
    seed: SeedSequence,
) -> Proposal:
    """Return the proposal of the largest tables that the operations and the memory allow."""
    view = simplify(problem)
    if (states := view.graph.cardinality.max(initial=1)) > most_entries:
        raise Declined(f"max_table={most_entries} is less than a variable's {states} states")
    order = find_order(view.graph, ORDER_SHARE * operations, seed, effort_per_entry=20)
    operations -= min(order.operations, ORDER_SHARE * operations)
    graph, leftovers = _capped(view.graph, most_entries)
    parts = _largest_affordable(graph, order.variables, operations, most_entries, memory)
    passes = int(np.clip(operations // _pass_operations(parts), LEAST_PASSES, MOST_PASSES))
    tables, log_bound = tighten(graph, parts, passes)
    if log_bound == -np.inf:
        raise problem.impossible()

    # A capped factor and its stand-in enter when the last of that factor's variables is drawn.
    rank = np.argsort(order.variables)
    firsts = [rank[leftovers.scope_of(pair)].min() for pair in range(0, leftovers.factor_count, 2)]
    drawn = np.concatenate((parts.scope[:, 0], np.repeat(order.variables[firsts], 2)))
    tables = tables.joined(leftovers) if leftovers.factor_count else tables
    steps = forward_steps(tables, drawn, order.variables[::-1], min(most_entries, MOST_TABULATED))
    log_bound += view.log_constant
    details = {"largest_table": int(parts.sizes.max(initial=1)), "is_split": parts.is_split}
    return Proposal(view, steps, log_bound, log_bound, details=details)


def _pass_operations(parts: Partition) -> float:
    return OPERATIONS_PER_ENTRY * parts.sizes.sum() + OPERATIONS_PER_PART * (len(parts.sizes) + 1)


def _largest_affordable(
    graph: Factors, order: Integers, operations: float, most_entries: float, memory: int
) -> Partition:
    """Bisect on the log of the cap, from the size of the graph's own tables upwards."""
    least = max(np.diff(graph.first_entry).max(initial=1), graph.cardinality.max(initial=1))
    most = min(most_entries, operations / OPERATIONS_PER_ENTRY, memory / BYTES_PER_ENTRY)
    if operations < 4 * least_operations(graph):  # trying a cap costs a good part of a pass
        most = min(most, 4 * least)
    best, low, high = None, log2(least), log2(max(most, least))
    cap = high
    while high > low:
        parts = partition(graph, order, round(2**cap))
        passes = LEAST_PASSES if parts.is_split else 1
        fits = parts.sizes.sum() * BYTES_PER_ENTRY <= memory
        if fits and passes * _pass_operations(parts) <= operations:
            best, low = parts, cap if parts.is_split else high
        else:
            high = cap
        cap = (low + high) / 2
        if high - low < 0.5:
            break
    return best or partition(graph, order, least)


def _capped(graph: Factors, most_entries: float) -> tuple[Factors, Factors]:
    """Replace each factor that is too large by its maximum over some of its variables.

    Also return, for each, the factor and the inverse of its stand-in: a ratio of at most one.
    """
    is_large = np.diff(graph.first_entry) > most_entries
    scopes, tables = [], []
    for factor in np.flatnonzero(is_large):
        scope, table = graph.scope_of(factor).tolist(), graph.log_table_of(factor)
        scopes.append(scope.copy())
        tables.append(table)
        while table.size > most_entries:
            potentials = np.exp(table - table.max())
            axis = min(range(table.ndim), key=lambda axis: potentials.max(axis).mean())  # noqa: B023
            table = table.max(axis)
            del scope[axis]
        scopes.append(scope)
        tables.append(table)
    stand_ins = pack_factors(graph.cardinality, scopes[1::2], tables[1::2])
    tables[1::2] = [np.where(table > -np.inf, -table, 0.0) for table in tables[1::2]]
    leftovers = pack_factors(graph.cardinality, scopes, tables)
    return graph.subset(~is_large).joined(stand_ins), leftovers
