"""An upper bound on marginal MAP, by weighted mini-buckets.

Taking a maximum before a sum, in place of after it, can only raise the result. So every order gives
a bound, and the model's own min-fill order is often better than one that sums first. A power sum of
any weight is above the maximum too.
"""

from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Flags
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.mini_buckets import partition, tighten
from harness.kernels.elimination.order_search import find_order
from harness.problems.discrete.factors import Factors
from harness.running.costs import OPERATIONS_PER_SECOND, STRETCH_OPERATIONS

BOUND_SHARE = 0.08  # of the budget
PASSES = 5  # the first few do most of the tightening
OPERATIONS_PER_ENTRY, BYTES_PER_ENTRY = 50, 32  # over those passes
OPERATIONS_PER_ARC = 4000  # of one try, with the smallest tables
# Of a maximised variable. A small weight is nearer to a maximum, but can make the matching of a
# split bucket overshoot, so both are tried. With no split there is nothing to match.
SPLIT_WEIGHTS, WHOLE_WEIGHTS = (1.0, 0.2), (1e-4,)
MAX_OPERATIONS = 0.5 * OPERATIONS_PER_SECOND  # of one try, which cannot be interrupted
LOG_WIDEST = 100.0  # even far beyond any table, min-fill splits fewer buckets than a sweep does


def upper_bound(
    graph: Factors,
    is_summed: Flags,
    operations: float,
    memory: float,
    max_table: int | None,
    seed: SeedSequence,
) -> Work[float]:
    """Return infinity if even the smallest tables would take too long."""
    operations, least = max(operations, STRETCH_OPERATIONS), OPERATIONS_PER_ARC * len(graph.scope)
    if least > operations:
        return inf
    left, free = operations, find_order(graph, 0.0, seed, log_cap=LOG_WIDEST)
    constrained = free.variables[np.argsort(~is_summed[free.variables], kind="stable")]
    entries = min(operations / (2 * len(SPLIT_WEIGHTS)), MAX_OPERATIONS) / OPERATIONS_PER_ENTRY
    entries, bound = min(entries, memory / BYTES_PER_ENTRY), inf
    own_table = int(np.diff(graph.first_entry).max(initial=graph.cardinality.max(initial=1)))
    yield free.operations
    for order in (free.variables, constrained):
        table = max(int(min(entries, max_table or inf)), own_table)
        while (parts := partition(graph, order, table)).sizes.sum() > entries and table > own_table:
            table = max(min(table // 2, int(10 * table * entries / parts.sizes.sum())), own_table)
        for weight in SPLIT_WEIGHTS if parts.is_split else WHOLE_WEIGHTS:
            _, found = tighten(graph, parts, PASSES, np.where(is_summed[order], 1.0, weight))
            bound = min(bound, found)
            yield (spent := max(OPERATIONS_PER_ENTRY * parts.sizes.sum(), least))
            if (left := left - spent) < least:
                return bound
    return bound
