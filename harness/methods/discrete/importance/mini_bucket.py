"""Importance sampling from weighted mini-buckets (Liu, Fisher and Ihler), for any discrete model.

Each variable is drawn from the product of its mini-buckets' weighted conditionals. By Hölder's
inequality that product sums to at most one, so no weight exceeds the mini-buckets' bound on Z.
"""

from math import log2
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import SeedSequence
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from harness.estimate import Integers
from harness.kernels.elimination.mini_buckets import Partition, partition, tighten
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import Order, find_order
from harness.kernels.sampling.step_plan import WEIGH, forward_steps
from harness.kernels.search.simplify import Simplified, ancestral_closure, simplify
from harness.methods.discrete.cutset import PLANNING_SEED, require_room
from harness.methods.discrete.importance.proposal import Proposal
from harness.methods.discrete.importance.run import ImportanceRun
from harness.methods.discrete.importance.summing import planned_operations, summing_run
from harness.problems.discrete.factors import Factors, pack_factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import Cost, sweep_operations
from harness.running.method import Guarantee, Method, Run, Trait
from harness.running.phases import SET_UP_SHARE

ADVICE = "Try a larger budget or `max_table`, `block-gibbs` or `annealed-importance`."
ORDER_SHARE = 0.25  # of the set-up; the passes that tighten the bound get the rest
MIN_PASSES, MAX_PASSES = 3, 10  # the first few do most of the tightening
OPERATIONS_PER_ENTRY, OPERATIONS_PER_PART = 10, 1000  # in one pass
BYTES_PER_ENTRY = 64  # a table, its message and its belief, and the sampler's copies
MAX_TABULATED = 4096  # a larger product is quicker formed at each draw than read from memory


class MiniBucketImportance(Method[DiscreteProblem]):
    """Draws guided by bounded elimination, which also gives an upper bound on ln Z."""

    name = "mini-bucket-importance"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.DRAWS, Trait.WEIGHTS, Trait.BOUNDS)

    max_table: Count | None = None
    tally: Literal["rao-blackwell", "count"] = "rao-blackwell"

    def cost(self, problem: DiscreteProblem) -> Cost:
        """In sweeps: a fifth for the cheapest proposal, and the rest for draws to judge it."""
        return Cost(2500 * sweep_operations(problem.graph))

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        budget.require_set_up(min_operations(problem.graph))
        operations = SET_UP_SHARE * planned_operations(budget, problem.graph)
        max_entries = self.max_table or np.inf
        proposal = mini_bucket_proposal(problem, operations, max_entries, budget.memory)
        if self.tally == "count":
            return ImportanceRun(problem, proposal, budget, seed, ADVICE)
        return summing_run(problem, proposal, budget, seed, ADVICE, self.max_table)


def min_operations(graph: Factors) -> float:
    """Return what the cheapest proposal costs to make."""
    parts = OPERATIONS_PER_PART * len(graph.scope) / 2
    return MIN_PASSES * (parts + OPERATIONS_PER_ENTRY * len(graph.log_table))


def mini_bucket_proposal(
    problem: DiscreteProblem, operations: float, max_entries: float, memory: int
) -> Proposal:
    view, tables, drawn, order, log_bound, largest = mini_bucket_guide(
        problem, operations, max_entries, memory
    )
    steps = forward_steps(tables, drawn, order, min(max_entries, MAX_TABULATED))
    return Proposal(
        view, steps, log_bound, log_bound, upper_bound=log_bound, details={"largest_table": largest}
    )


class Guide(NamedTuple):
    view: Simplified
    tables: Factors  # with the bound, their product is the view's graph
    drawn: Integers  # the variable that each table serves to draw
    order: Integers  # of drawing
    log_bound: float
    largest_table: int


def mini_bucket_guide(
    problem: DiscreteProblem, operations: float, max_entries: float, memory: int
) -> Guide:
    """Return the largest tables that the operations and the memory allow."""
    view = simplify(problem)
    graph = view.graph
    require_room(graph, max_entries)
    # A variable with no evidence below it is best drawn last, from its own table.
    is_barren = ~ancestral_closure(problem, np.zeros(len(problem.free), bool))
    child = problem.child[view.factors]
    is_barren_table = (child >= 0) & is_barren[child]
    core = np.flatnonzero(~is_barren[view.variables])
    core_graph = graph.subset(~is_barren_table).sliced(is_barren[view.variables] - 1)
    tables, drawn, order, log_bound, largest = _eliminated(
        core_graph, operations, max_entries, memory
    )
    if log_bound == -np.inf:
        raise problem.impossible()

    number = np.full(len(problem.free), WEIGH)  # a forced variable's table is all ones
    number[view.variables] = np.arange(graph.variable_count)
    barren = number[problem.order[is_barren[problem.order]]]
    tables = tables._replace(cardinality=graph.cardinality, scope=core[tables.scope])
    return Guide(
        view,
        tables.joined(graph.subset(is_barren_table)),
        np.concatenate((core[drawn], number[child[is_barren_table]])),
        np.concatenate((core[order[::-1]], barren[barren != WEIGH])),
        log_bound + view.log_constant,
        largest,
    )


class _Elimination(NamedTuple):
    tables: Factors  # with the bound, their product is the graph
    drawn: Integers  # the variable that each table serves to draw
    order: Integers
    log_bound: float
    largest_table: int


def _eliminated(graph: Factors, operations: float, max_entries: float, memory: int) -> _Elimination:
    """Order the variables, split each bucket to fit, and pass messages to tighten the bound."""
    order = find_order(graph, ORDER_SHARE * operations, PLANNING_SEED, effort_per_entry=20)
    operations -= min(order.operations, ORDER_SHARE * operations)
    order = order._replace(variables=_depth_first(graph, order))
    graph, leftovers = _capped(graph, max_entries)
    parts = _largest_affordable(graph, order.variables, operations, max_entries, memory)
    passes = int(np.clip(operations // _pass_operations(parts), MIN_PASSES, MAX_PASSES))
    tables, log_bound = tighten(graph, parts, passes)
    # A capped factor and its stand-in enter when the last of that factor's variables is drawn.
    rank = np.argsort(order.variables)
    firsts = [rank[leftovers.scope_of(pair)].min() for pair in range(0, leftovers.factor_count, 2)]
    drawn = np.concatenate((parts.scope[:, 0], np.repeat(order.variables[firsts], 2)))
    largest = int(parts.sizes.max(initial=1))
    return _Elimination(tables.joined(leftovers), drawn, order.variables, log_bound, largest)


def _depth_first(graph: Factors, order: Order) -> Integers:
    """Return an order with the same tables, in which each subtree's variables stand together.

    Partial assignments then merge as soon as a subtree is drawn.
    """
    if order.log_largest == np.inf or not (root := graph.variable_count):
        return order.variables
    parents = order.tree(neighbours_of(graph)).parent % (root + 1)
    tree = csr_array((np.ones(root), (parents, np.arange(root))), shape=(root + 1, root + 1))
    return order.variables[depth_first_order(tree, root, return_predecessors=False)[:0:-1]]


def _pass_operations(parts: Partition) -> float:
    return OPERATIONS_PER_ENTRY * parts.sizes.sum() + OPERATIONS_PER_PART * (len(parts.sizes) + 1)


def _largest_affordable(
    graph: Factors, order: Integers, operations: float, max_entries: float, memory: int
) -> Partition:
    """Bisect on the log of the cap, from the size of the graph's own tables upwards."""
    least = int(max(np.diff(graph.first_entry).max(initial=1), graph.cardinality.max(initial=1)))
    most = min(max_entries, operations / OPERATIONS_PER_ENTRY, memory / BYTES_PER_ENTRY)
    if operations < 4 * min_operations(graph):  # trying a cap costs a good part of a pass
        most = min(most, 4 * least)
    best, low, high = None, log2(least), log2(max(most, least))
    cap = high
    while high > low:
        parts = partition(graph, order, round(2**cap))
        passes = MIN_PASSES if parts.is_split else 1
        fits = parts.sizes.sum() * BYTES_PER_ENTRY <= memory
        if fits and passes * _pass_operations(parts) <= operations:
            best, low = parts, cap if parts.is_split else high
        else:
            high = cap
        cap = (low + high) / 2
        if high - low < 0.5:
            break
    return best or partition(graph, order, least)


def _capped(graph: Factors, max_entries: float) -> tuple[Factors, Factors]:
    """Replace each factor that is too large by its maximum over some of its variables.

    Also return, for each, the factor and the inverse of its stand-in: a ratio of at most one.
    """
    is_large = np.diff(graph.first_entry) > max_entries
    scopes, tables = [], []
    for factor in np.flatnonzero(is_large).tolist():
        scope, table = graph.scope_of(factor).tolist(), graph.log_table_of(factor)
        scopes.append(scope.copy())
        tables.append(table)
        while table.size > max_entries:
            potentials = np.exp(table - table.max())
            axis = min(range(table.ndim), key=lambda axis: potentials.max(axis).mean())
            table = table.max(axis)
            del scope[axis]
        scopes.append(scope)
        tables.append(table)
    stand_ins = pack_factors(graph.cardinality, scopes[1::2], tables[1::2])
    tables[1::2] = [np.where(table > -np.inf, -table, 0.0) for table in tables[1::2]]
    leftovers = pack_factors(graph.cardinality, scopes, tables)
    return graph.subset(~is_large).joined(stand_ins), leftovers
