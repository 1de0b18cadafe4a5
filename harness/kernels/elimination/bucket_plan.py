"""A junction tree with a bucket for each variable, and where its messages will lie in memory.

Two things trade time for memory. The buckets can be cut into segments that share one space, each
passed up again just before it is passed down. And variables can be held fixed, with the passes
repeated for each of their joint states. A plan rests on the graph's shape alone, not its tables.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.bucket_blocks import Buckets, count_operations, new_walk
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import Order
from harness.problems.discrete.factors import Factors, starts_of

CELL_BYTES = 8
OPERATIONS_PER_FRESH_CELL = 2.0  # the system must find and clear the memory
OPERATIONS_PER_CASE = 1e5
DOWNWARD_COST = 1.6  # of passing marginals down, beside the upward pass
SMALL_CELLS = 2**22  # no time is won by saving memory below this
SEGMENT_SHARES = (1.0, 0.7, 0.5, 0.25, 0.1)  # of the memory, to try for the shared space


class Plan(NamedTuple):
    buckets: Buckets
    variable: Integers  # (V,) the graph's variable that each bucket eliminates
    fixed: Integers  # the buckets whose variables are held fixed
    first_cell: Integers  # (F + V,) where each table starts
    cells: int  # for all the tables
    scratch_cells: int  # for the posteriors of one bucket's children
    segments: Integers  # where each starts among the buckets, and then V
    is_transient: Flags  # (V,) whether a later segment overwrites the bucket's message
    work: Floats  # (V,) operations to pass each bucket up once
    upward_cost: float  # of the first pass up, which also meets fresh memory, beside that work
    operations: float  # for a whole query

    @property
    def bytes(self) -> int:
        return CELL_BYTES * (self.cells + self.scratch_cells)


def plan_buckets(
    graph: Factors,
    order: Order,
    memory: float = inf,
    max_operations: float = inf,
    downward_cost: float = DOWNWARD_COST,
    *,
    keeps_messages: bool = False,
) -> Plan | None:
    """Return the quickest plan found within both limits, or None. No table is allocated.

    The graph needs a variable, each factor needs one too, and the order's sizes must be finite.
    A plan that `keeps_messages` has one segment.
    """
    buckets, variable, parent = bucket_tree(graph, order)
    max_cells = memory / CELL_BYTES
    if graph.first_entry[-1] + 3 * graph.variable_count > max_cells:
        return None
    best, cases, fixed = None, 1.0, list[int]()
    while True:
        work = np.empty(len(parent))
        count_operations(buckets, new_walk(buckets), work)
        passes = cases * ((1 + downward_cost) * work.sum() + OPERATIONS_PER_CASE)
        if passes > max_operations:
            return best
        layout = _lay_out(buckets, parent, max_cells)
        if layout and not (keeps_messages and layout[-1].any()):
            _, cells, scratch, _, is_transient = layout
            fresh = OPERATIONS_PER_FRESH_CELL * (cells + scratch)
            operations = passes + fresh + cases * float(work @ is_transient)
            if operations <= max_operations:
                costs = work, 1 + fresh / cases / work.sum(), operations
                best = Plan(buckets, variable, np.array(fixed, np.int64), *layout, *costs)
                max_operations = operations
            if cells < SMALL_CELLS:
                return best
        if (bucket := _heaviest(buckets)) is None:
            return best
        cases, fixed = cases * buckets.states[bucket], [*fixed, bucket]
        buckets = _holding_fixed(buckets, bucket)


def bucket_tree(graph: Factors, order: Order) -> tuple[Buckets, Integers, Integers]:
    """Return the buckets, with every subtree in one run, and their variables and parents."""
    neighbours = neighbours_of(graph)
    variable = order.variables[postorder(order.tree(neighbours).parent)]
    parent, width, separator = order._replace(variables=variable).tree(neighbours)
    count, states = len(variable), graph.cardinality[variable]
    bucket_of = np.empty(count, np.int64)
    bucket_of[variable] = np.arange(count)
    arc_bucket = bucket_of[graph.scope]
    # A factor goes to the first of its variables. One with a single state is in no separator.
    rank = np.where(states[arc_bucket] > 1, arc_bucket, arc_bucket + count)
    home = np.minimum.reduceat(rank, graph.first_arc[:-1]) % count
    home = np.concatenate((home, np.where(parent < 0, count, parent)))
    is_member = np.arange(separator.shape[1]) < width[:, None]
    separator *= is_member
    buckets = Buckets(
        states,
        width,
        separator,
        starts_of(np.bincount(home, minlength=count)[:count]),
        np.argsort(home, kind="stable"),
        graph.first_arc,
        arc_bucket,
        graph.strides(),
        np.concatenate((np.diff(graph.first_entry), states[separator].prod(1, where=is_member))),
    )
    return buckets, variable, parent


@kernel
def postorder(parent: Integers) -> Integers:
    count = len(parent)
    size, nodes = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    for node in range(count):
        size[node] += 1
        size[parent[node]] += size[node]
    # Now `size` turns into the end of the places left under a node; the last stands for the roots.
    size[count] = count
    for node in range(count - 1, -1, -1):
        place = size[parent[node]] - 1
        size[parent[node]] -= size[node]
        nodes[place], size[node] = node, place
    return nodes


def _members(buckets: Buckets) -> Flags:
    return np.arange(buckets.separator.shape[1]) < buckets.width[:, None]


def _heaviest(buckets: Buckets) -> int | None:
    """Return the variable that is in most of the large messages, or None if they are all tiny."""
    sizes = buckets.size[-len(buckets.states) :].astype(np.float64)
    members = buckets.separator[_members(buckets)]
    weight = np.bincount(members, np.repeat(sizes, buckets.width), len(sizes))
    return int(np.argmax(weight * (buckets.states > 1))) if sizes.max() > 1 else None


def _holding_fixed(buckets: Buckets, bucket: int) -> Buckets:
    states, size = buckets.states.copy(), buckets.size.copy()
    holds = ((buckets.separator == bucket) & _members(buckets)).any(1)
    size[-len(states) :][holds] //= states[bucket]
    states[bucket] = 1
    return buckets._replace(states=states, size=size)


def _lay_out(
    buckets: Buckets, parent: Integers, max_cells: float
) -> tuple[Integers, int, int, Integers, Flags] | None:
    """Return the plan's fields from `first_cell` to `is_transient`, if some segments fit."""
    count, first_cell = len(parent), starts_of(buckets.size)
    sizes = buckets.size[-count:]
    scratch = int(np.bincount(parent + 1, sizes).max())
    if first_cell[-1] + scratch <= max_cells:
        segments = np.array([0, count])
        return first_cell[:-1], int(first_cell[-1]), scratch, segments, np.zeros(count, bool)
    factor_cells = int(first_cell[-count - 1])
    free, ends = max_cells - scratch - factor_cells, starts_of(sizes)
    for share in SEGMENT_SHARES if free > 2 * sizes.max() else ():
        # Counted from the end, so that the last segment, which is passed up only once, is full.
        segment = (ends[-1] - ends[:-1] - 1) // max(1, int(share * free - sizes.max()))
        is_shared = (segment == segment[parent]) & (parent >= 0)
        segments = np.flatnonzero(np.diff(segment, prepend=-1, append=-1))
        kept, shared = starts_of(sizes * ~is_shared), starts_of(sizes * is_shared)
        cells = factor_cells + int(kept[-1] + np.diff(shared[segments]).max())
        if cells + scratch <= max_cells:
            within = shared[:-1] - np.repeat(shared[segments[:-1]], np.diff(segments))
            places = factor_cells + np.where(is_shared, kept[-1] + within, kept[:-1])
            first_cell = np.concatenate((first_cell[: -count - 1], places))
            return first_cell, cells, scratch, segments, is_shared & (segment != segment[-1])
    return None
