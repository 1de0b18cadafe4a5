"""An upper bound by node splitting: the junction tree, on a graph whose wide parts are cut loose.

Each variable that makes the graph wide gets a copy in each of its factors. The copies need not
agree, so the optimum of what is left bounds the true one. The tables are first shifted by dual
decomposition, so the bound is at least as tight as the dual's own.
"""

from math import inf, log

import numpy as np

from harness.kernels.elimination import junction_tree
from harness.kernels.elimination.bucket_plan import plan_buckets
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import Order, narrow_order
from harness.kernels.messages.dual_ascent import Dual, shifted_tables
from harness.methods.discrete.decoding.blocks import FIRST_TABLE, MAX_TABLE
from harness.methods.discrete.decoding.decoder import Decoder, SteppedRun
from harness.methods.discrete.decoding.dual_decomposition import DualDecomposition
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.methods.discrete.exact.planning import TABLE_SHARE, planning_operations
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import Cost
from harness.running.method import Trait

# Half a pass gives no bound, so a plan takes only this share of the budget.
PLAN_SHARE = 0.4
OPERATIONS_PER_ENTRY = 3  # of a table: to fill it, and to take its maxima
# It stops when doubling its iterations closed under a tenth of the gap: no proof is coming.
UNTIL_STALLED = DualDecomposition(tolerance=0.1)


class NodeSplitting(Decoder[DecodingRun]):
    """Tightens dual decomposition's bound by solving all but a few variables exactly."""

    name = "node-splitting"
    traits = (Trait.BOUNDS,)

    max_table: Count | None = None

    def cost(self, problem: DiscreteProblem) -> Cost:
        """An order, a plan and a pass. Tables below a block's add little to the dual's bound."""
        graph = problem.graph
        tables = OPERATIONS_PER_ENTRY * FIRST_TABLE * graph.variable_count
        return Cost(max(3 * planning_operations(graph), tables) / PLAN_SHARE)

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        budget.require_set_up(3 * planning_operations(best.graph))
        return _Splitting(best, budget, self.max_table or inf)


class _Splitting(SteppedRun):
    def steps(self) -> Work[None]:
        if self.best.dual is None:
            yield from self.consult(UNTIL_STALLED, 0.5)
        assert self.best.dual is not None
        operations, memory = PLAN_SHARE * self.operations, TABLE_SHARE * self.budget.memory
        yield from bound_by_splitting(self.best, self.best.dual, operations, memory, self.max_table)


def bound_by_splitting(
    best: Incumbent, dual: Dual, operations: float, memory: float, max_table: float = inf
) -> Work[None]:
    count, own_table = best.graph.variable_count, np.diff(best.graph.first_entry).max()
    table = max(min(operations / OPERATIONS_PER_ENTRY / count, MAX_TABLE, max_table), own_table)
    graph, costs = shifted_tables(best.graph, dual), np.ones(count)
    order = narrow_order(
        neighbours_of(graph), graph.cardinality, log(table), costs, best.new_seed()
    )
    yield order.operations
    is_cut = np.ones(count, bool)
    is_cut[order.variables] = False
    copied, scope = np.flatnonzero(is_cut[graph.scope]), graph.scope.copy()
    scope[copied] = count + np.arange(len(copied))
    cardinality = np.concatenate((graph.cardinality, graph.cardinality[graph.scope[copied]]))
    split = graph._replace(cardinality=cardinality, scope=scope)
    # A copy is in one factor, so it goes first, at the cost of that factor's table.
    variables = np.concatenate((scope[copied], np.flatnonzero(is_cut), order.variables))
    largest = max(order.log_largest, log(own_table))
    order = Order(
        variables, np.full(len(variables), largest), largest, largest + log(len(variables))
    )
    if plan := plan_buckets(split, order, memory, operations, 0.0):
        bound, (states,) = yield from junction_tree.best_assignment(split, plan)
        if bound == -inf:
            raise best.problem.impossible()
        best.tighten(bound)
        states[graph.scope[copied]] = states[count:]
        best.polish(states[:count])
