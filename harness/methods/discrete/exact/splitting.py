"""Splitting a Bayesian network into ancestral sub-networks, where those cost less than the whole.

A group of leaves needs only its own ancestors and the evidence's. The other variables are barren,
and the edges that marry their parents go with them, so a few groups can be far narrower than the
whole. The leaves are halved again and again, and one greedy order prices each group.
"""

from collections.abc import Callable
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Integers
from harness.kernels.elimination.order_search import Order
from harness.kernels.search.simplify import Simplified, ancestral_closure, leaves_of, simplify
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem

# What it costs to plan and pass one junction tree, measured on the bnlearn networks.
TREE_OPERATIONS, OPERATIONS_PER_VARIABLE = 4e5, 2e3
OPERATIONS_PER_FACTOR_ENTRY, OPERATIONS_PER_BUCKET_ENTRY = 10, 2.5
PRICING_OPERATIONS, PRICING_OPERATIONS_PER_ENTRY = 1.5e5, 0.5  # beside a group's greedy order
MIN_OPERATIONS = 2e7  # below this, further trees cost about what their smaller tables save
PRICING_SHARE = 0.05  # of a group's cost: the most that looking for a cheaper split may waste


class Group(NamedTuple):
    leaves: Integers
    simplified: Simplified
    order: Order
    operations: float


class Splitter:
    def __init__(
        self,
        problem: DiscreteProblem,
        needed: Flags,
        first_pass: Callable[[Factors], Order],
        max_table: int | None,
    ) -> None:
        self._problem, self._first_pass, self._spent = problem, first_pass, 0.0
        self._log_max_table = log(max_table or inf) + 1e-12
        self.whole = self._priced(leaves_of(problem, needed), simplify(problem, needed))

    def cheaper_groups(self, max_operations: float) -> list[Group]:
        """Return groups that cover the leaves for less than the whole and the limit, or none."""
        if len(self.whole.leaves) < 2 or self.whole.operations < MIN_OPERATIONS:
            return []
        # Every group holds the ancestors of the evidence, so none can cost less than they do.
        self._least = self._group(self.whole.leaves[:0]).operations
        return self._halves(self.whole, min(self.whole.operations, max_operations), inf)

    def _halves(self, group: Group, limit: float, deadline: float) -> list[Group]:
        """Return the cheapest split found under the limit, before the work spent passes a mark."""
        deadline = min(deadline, self._spent + PRICING_SHARE * limit)
        is_affordable = self._spent + 2 * PRICING_OPERATIONS < deadline
        if len(group.leaves) < 2 or limit < 2 * self._least or not is_affordable:
            return []
        groups = []
        for leaves in np.array_split(group.leaves, 2):
            half = self._group(leaves)
            found = self._halves(half, min(half.operations, limit), deadline) or [half]
            groups += found
            if (limit := limit - sum(each.operations for each in found)) <= 0:
                return []
        return groups

    def _group(self, leaves: Integers) -> Group:
        problem, whole = self._problem, self.whole.simplified
        wanted = np.zeros(len(problem.free), bool)
        wanted[leaves] = True
        group = self._priced(leaves, whole.pruned(problem, ancestral_closure(problem, wanted)))
        self._spent += PRICING_OPERATIONS + group.order.operations
        self._spent += PRICING_OPERATIONS_PER_ENTRY * len(whole.graph.log_table)
        return group

    def _priced(self, leaves: Integers, simplified: Simplified) -> Group:
        graph = simplified.graph
        order = self._first_pass(graph)
        operations = (
            TREE_OPERATIONS
            + OPERATIONS_PER_VARIABLE * graph.variable_count
            + OPERATIONS_PER_FACTOR_ENTRY * len(graph.log_table)
            + OPERATIONS_PER_BUCKET_ENTRY * exp(order.log_total)
        )
        # What cannot be split keeps its price, as a longer search may still bring it under.
        if order.log_largest > self._log_max_table and len(leaves) > 1:
            operations = inf
        return Group(leaves, simplified, order, operations)
