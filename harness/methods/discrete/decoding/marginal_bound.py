"""An upper bound on marginal MAP, by weighted mini-buckets.

Taking a maximum before a sum, in place of after it, can only raise the result. So every order gives
a bound, and the model's own narrow order is often better than one that sums first.
"""

from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Flags
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.mini_buckets import partition, tighten
from harness.kernels.elimination.order_search import find_order
from harness.methods.discrete.exact_planning import SEARCH_SHARE
from harness.problems.discrete.factors import Factors
from harness.running.costs import OPERATIONS_PER_SECOND

BOUND_SHARE = 0.06  # of the budget
PASSES = 3  # the first few do most of the tightening
OPERATIONS_PER_ENTRY = 40  # over those passes
MAXIMUM_WEIGHT = 0.01  # a tie between two states then loosens the bound by under 0.01 nats
MAX_OPERATIONS = 0.5 * OPERATIONS_PER_SECOND  # of one bound, which cannot be interrupted
BYTES_PER_ENTRY = 32


def upper_bound(
    graph: Factors,
    is_summed: Flags,
    operations: float,
    memory: float,
    max_table: int | None,
    seed: SeedSequence,
) -> Work[float]:
    free = find_order(graph, SEARCH_SHARE * operations, seed, effort_per_entry=1)
    constrained = free.variables[np.argsort(~is_summed[free.variables], kind="stable")]
    entries = min(operations / 2, MAX_OPERATIONS) / OPERATIONS_PER_ENTRY
    entries, bound = min(entries, memory / BYTES_PER_ENTRY), inf
    own_table = int(np.diff(graph.first_entry).max(initial=graph.cardinality.max()))
    yield free.operations
    for order in (free.variables, constrained):
        table = max(int(min(entries, max_table or inf)), own_table)
        while (parts := partition(graph, order, table)).sizes.sum() > entries and table > own_table:
            table = max(table // 4, own_table)
        weights = np.where(is_summed[order], 1.0, MAXIMUM_WEIGHT)
        bound = min(bound, tighten(graph, parts, PASSES, weights)[1])
        yield OPERATIONS_PER_ENTRY * parts.sizes.sum()
    return bound
