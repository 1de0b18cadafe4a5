"""Summing some variables out, which leaves a factor on the boundary of each piece that they form.

A piece is a connected set of those variables, and its boundary is the other variables that share a
factor with it. Each piece gets its own copy of its boundary, so the pieces are eliminated apart,
however wide the graph that they leave may be.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.bucket_blocks import count_operations, new_walk
from harness.kernels.elimination.bucket_plan import Plan, bucket_tree
from harness.kernels.elimination.junction_tree import Tree, Work
from harness.kernels.elimination.neighbours import breadth_first, neighbours_of
from harness.kernels.elimination.order_search import LOG_HOPELESS, Order
from harness.problems.discrete.factors import Factors, log_of, starts_by, starts_of

LOG_COUNTABLE = 56 * np.log(2)  # the sizes of a plan's tables must add up within 64 bits

type FindOrder = Callable[[Factors], Order]


def pieces_of(graph: Factors, is_inner: Flags) -> Integers:
    """Number the pieces that the flagged variables form. Any other variable has -1."""
    inner, piece = np.flatnonzero(is_inner), np.full(len(is_inner), -1)
    met, distance = breadth_first(*neighbours_of(graph).among(inner), np.arange(len(inner)))
    piece[inner[met]] = np.cumsum(distance[met] == 1) - 1
    return piece


def alone(graph: Factors, is_kept: Flags) -> Factors:
    """Return the shape of the graph when the other variables are held."""
    held = graph.sliced(np.where(is_kept, -1, 0))
    return held.subset(np.diff(held.first_arc) > 0)


class Pieces:
    """Every variable must have two states or more, and every factor a variable."""

    def __init__(self, graph: Factors, is_inner: Flags) -> None:
        self.inner, self.outer = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
        piece, count = pieces_of(graph, is_inner), graph.variable_count
        of_factor = np.maximum.reduceat(piece[graph.scope], graph.first_arc[:-1])
        inside, outside = graph.subset(of_factor >= 0), graph.subset(of_factor < 0)
        number = np.where(is_inner, np.cumsum(is_inner), np.cumsum(~is_inner)) - 1

        keys = np.repeat(of_factor[of_factor >= 0], np.diff(inside.first_arc)) * count
        is_copied, scope = ~is_inner[inside.scope], number[inside.scope]
        copies, copy = np.unique((keys + inside.scope)[is_copied], return_inverse=True)
        scope[is_copied] = len(self.inner) + copy
        self._owner, copied = np.divmod(copies, max(count, 1))
        self._copied, states = number[copied], graph.cardinality[copied]

        self.piece = piece[self.inner]
        self.log_boundaries = np.bincount(self._owner, np.log(states), piece.max(initial=-1) + 1)
        # The inner variables, and then the copies.
        cardinality = np.concatenate((graph.cardinality[self.inner], states))
        self.graph = inside._replace(cardinality=cardinality, scope=scope)
        self._outside = outside._replace(
            cardinality=graph.cardinality[self.outer], scope=number[outside.scope]
        )

    def remainder(self, log_table: Floats | None = None) -> Factors:
        """Return the graph of the outer variables. With no sums, it is fit only for planning."""
        sizes = np.exp(self.log_boundaries[self.log_boundaries > 0]).round().astype(np.int64)
        first_arc = np.unique(starts_by(self._owner, 0))
        sums = np.empty(0) if log_table is None else log_table
        outside = self._outside
        return outside.joined(
            Factors(outside.cardinality, first_arc, self._copied, starts_of(sizes), sums)
        )

    def order_from(self, variables: Integers, log_largest: float) -> Order:
        """Return the order that takes the inner variables so, and whose tables are no larger."""
        copies = np.arange(len(self.inner), self.graph.variable_count)
        return bounded_order(np.concatenate((variables, copies)), log_largest)

    def riding_order(self, variables: Integers, log_largest: float) -> Order:
        """Extend an order of the inner variables alone. At worst, a boundary joins every table."""
        log_largest += self.log_boundaries.max(initial=0)
        return self.order_from(variables, log_largest if log_largest < LOG_COUNTABLE else inf)

    def best_order(self, find: FindOrder) -> Order:
        """Order the graph with each boundary made a clique, and root each tree at that clique."""
        count, inner = self.graph.variable_count, len(self.inner)
        if self.log_boundaries.max(initial=0) > LOG_HOPELESS:
            return self.order_from(np.arange(inner), inf)
        first_arc = np.unique(starts_by(self._owner, 0))
        cliques = Factors(
            self.graph.cardinality, first_arc, np.arange(inner, count), 0 * first_arc, np.empty(0)
        )
        order = find(joined := self.graph.joined(cliques))
        if order.log_largest == inf:
            return order
        parent, width, separator = order.tree(neighbours_of(joined))
        turns = _turns_from_the_root(parent, width, separator, order.variables >= inner)
        variables = order.variables[np.argsort(turns, kind="stable")]
        rooted = self.order_from(variables[variables < inner], order.log_largest)
        return rooted._replace(operations=order.operations)


def bounded_order(variables: Integers, log_largest: float) -> Order:
    sizes = np.full(len(variables), log_largest)
    return Order(variables, sizes, log_largest, log_largest + np.log(max(len(sizes), 1)))


@kernel
def _turns_from_the_root(
    parent: Integers, width: Integers, separator: Integers, is_boundary: Flags
) -> Integers:
    """The path from a boundary up to the root is turned round, and all else hangs on it as before.

    So a variable of that path goes the later, the nearer to the boundary it first appears.
    """
    count = len(parent)
    turns, is_on_path = np.arange(count), is_boundary.copy()
    for node in range(count):
        if is_on_path[node]:
            turns[node] = max(turns[node], 2 * count - node)
            for place in range(width[node]):
                member = separator[node, place]
                turns[member], is_on_path[member] = max(turns[member], 2 * count - node), True
    return turns


def constrained_order(graph: Factors, is_first: Flags, find: FindOrder) -> Order:
    """Return an order of the whole graph in which the flagged variables go before the others."""
    if not is_first.any():
        return find(graph)
    shape = graph._replace(first_entry=0 * graph.first_entry, log_table=np.empty(0))
    pieces = Pieces(shape, is_first)
    if (first := pieces.best_order(find)).log_largest == inf:
        return bounded_order(np.arange(graph.variable_count), inf)
    rest = find(pieces.remainder())
    variables = pieces.inner[first.variables[: len(pieces.inner)]], pieces.outer[rest.variables]
    return bounded_order(np.concatenate(variables), max(first.log_largest, rest.log_largest))


class Summation(NamedTuple):
    pieces: Pieces
    plan: Plan | None  # None when there is nothing to sum
    roots: Integers  # the bucket that gives each piece's sum

    @property
    def operations(self) -> float:
        return self.plan.operations if self.plan else 0.0

    @property
    def bytes(self) -> int:
        return self.plan.bytes if self.plan else 0

    @property
    def largest_table(self) -> int:
        if not self.plan:
            return 1
        states, size = self.plan.buckets.states, self.plan.buckets.size
        return int((states * size[-len(states) :]).max())


def plan_summation(pieces: Pieces, order: Order) -> Summation:
    """Plan one pass up, in which a message's memory is used again once its parent has read it."""
    graph, inner = pieces.graph, len(pieces.inner)
    if not inner:
        return Summation(pieces, None, np.empty(0, np.int64))
    buckets, variable, parent = bucket_tree(graph, order)
    count, is_inner = len(parent), variable < inner
    is_root = is_inner & ((parent < 0) | ~is_inner[parent])
    places, cells = _stacked(np.where(is_root, -1, parent), buckets.size[-count:])
    factor_cells, work = int(graph.first_entry[-1]), np.empty(count)
    count_operations(buckets, new_walk(buckets), work)
    plan = Plan(
        buckets,
        variable,
        fixed=np.empty(0, np.int64),
        first_cell=np.concatenate((graph.first_entry[:-1], factor_cells + places)),
        cells=factor_cells + cells,
        scratch_cells=2 * int(buckets.size[-count:][is_root].sum()),  # for the sums' copies
        segments=np.array([0, count]),
        is_transient=np.zeros(count, bool),
        work=work,
        upward_cost=1.0,
        operations=float(work.sum()),
    )
    roots = np.flatnonzero(is_root)
    return Summation(pieces, plan, roots[np.argsort(pieces.piece[variable[roots]])])


@kernel
def _stacked(parent: Integers, size: Integers) -> tuple[Integers, int]:
    """Lay out the messages of a forest in postorder on two stacks, by the parity of their depth.

    A bucket's children are then on top of the other stack. A root's message is kept.
    """
    count = len(parent)
    side, places = np.zeros(count, np.int64), np.zeros(count, np.int64)
    children, height, most = np.zeros(count, np.int64), np.zeros(3, np.int64), np.zeros(3, np.int64)
    for node in range(count - 1, -1, -1):
        side[node] = 2 if parent[node] < 0 else (side[parent[node]] + 1) % 2
    for node in range(count):
        own = side[node]
        places[node] = height[own]
        height[own] += size[node]
        most[own] = max(most[own], height[own])
        height[(own + 1) % 2] -= children[node]
        if parent[node] >= 0:
            children[parent[node]] += size[node]
    for node in range(count):
        places[node] += (side[node] > 0) * most[0] + (side[node] > 1) * most[1]
    return places, most[0] + most[1] + most[2]


def sum_out(summation: Summation) -> Work[tuple[Factors, float]]:
    """Return the graph of the outer variables, and the log of a constant that multiplies it."""
    pieces, plan, roots = summation
    if not plan:
        return pieces.remainder(), 0.0
    tree = Tree(pieces.graph, plan, maximise=False)
    next(tree.cases())
    yield from tree.upward()
    (buckets, tables, _), factors, sums = tree.parts, pieces.graph.factor_count, [np.empty(0)]
    for table in factors + roots[pieces.log_boundaries > 0]:
        cells = tables.cells[tables.first_entry[table] :][: buckets.size[table]]
        sums.append(cells if tables.in_logs[table] else log_of(cells))
    is_counted = np.concatenate((np.ones(factors, bool), plan.variable < len(pieces.inner)))
    return pieces.remainder(np.concatenate(sums)), float(tables.log_scale[is_counted].sum())
