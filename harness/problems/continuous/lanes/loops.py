"""Arrays of known shape as lazy expressions, and the fused loops that work them out.

Every number that depends on the point has a *slot* in one workspace, with a lane for each point.
Slicing, indexing and broadcasting only rearrange slot numbers, so they cost nothing at run time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from harness.estimate import Floats, Integers

MAX_SLOTS, MAX_ITERATIONS = 2**20, 2**24  # 64 MiB of workspace, and as much again of tables
MAX_UNROLLED = 8  # terms of a sum that are written out, so that it fuses with its neighbours
MAX_REPEATED = 5  # operations and leaves that cost about as much as storing their result
TABLED = {"load", "data"}
ROW_BLOCK = 8  # rows of a product that are summed at once, which keeps the multipliers busy
CHEAP = {"load", "data", "literal", "add", "sub", "mul", "neg", "abs", "select", "max", "min"}
CHEAP |= {"lt", "le", "eq", "ne"}  # these are worked out again rather than stored


class Unsupported(Exception):
    """The graph has an operation with no form on lanes, or is too large for them."""


@dataclass(eq=False)
class Node:
    """The expression for entry i of an array. A leaf reads its `table` at i."""

    op: Any  # a name, the address of a C function of numbers, or both for a series and its spare
    args: tuple["Node", ...] = ()
    table: Any = None
    level: int = 0  # of the last loop that must come before it
    work: float = 0  # its operations and leaves, or infinity if one is not cheap


class Varying(NamedTuple):
    shape: tuple[int, ...]
    node: Node


type Array = Varying | np.ndarray


class Sink(NamedTuple):
    node: Node
    slots: Integers
    combine: str | None = None  # with what the slot holds


class Product(NamedTuple):
    matrix: Floats  # whose rows are a multiple of ROW_BLOCK
    vector: Integers
    first: int  # slot of the result


class Loops:
    def __init__(self) -> None:
        self.size, self.iterations = 0, 0
        self.constants: dict[bytes, int] = {}  # the slots that hold them
        self._ready = np.zeros(MAX_SLOTS, np.int32)  # the level after which each slot is known
        self._nodes: dict[Any, Node] = {}
        self._stored: dict[tuple[Node, int], Integers] = {}
        self._sinks: dict[tuple[int, int], list[Sink]] = defaultdict(list)  # by level and length
        self._products: dict[int, list[Product]] = defaultdict(list)

    def allocate(self, count: int) -> Integers:
        self.size += count
        if self.size > MAX_SLOTS:
            raise Unsupported("too many numbers")
        return np.arange(self.size - count, self.size)

    def _count(self, iterations: int) -> None:
        self.iterations += iterations
        if self.iterations > MAX_ITERATIONS:
            raise Unsupported("too many operations")

    def _node(self, op: Any, args: tuple[Node, ...] = (), table: Any = None) -> Node:
        levels = [self._ready[table].max()] if op == "load" else [arg.level for arg in args]
        level = int(max(levels, default=0))
        key = op, args, level, None if table is None else table.tobytes()
        if key not in self._nodes:
            work = 1 + sum(arg.work for arg in args) if op in CHEAP else np.inf
            self._nodes[key] = Node(op, args, table, level, work)
        return self._nodes[key]

    def at(self, slots: Any) -> Array:
        slots = np.asarray(slots).astype(np.int32)
        if not slots.size:
            return np.zeros(slots.shape)
        return Varying(slots.shape, self._node("load", table=slots.ravel()))

    def slots(self, array: Array) -> Any:
        """Return where an array is kept, storing it first if need be."""
        if not isinstance(array, Varying):
            values, places = np.unique(np.asarray(array, float), return_inverse=True)
            for bits in map(bytes, values[:, None]):
                if bits not in self.constants:
                    self.constants[bits] = self.allocate(1)[0]
            found = np.array([self.constants[bytes(one)] for one in values[:, None]], int)
            return found[places].reshape(np.shape(array))
        if array.node.op == "load":
            return array.node.table.reshape(array.shape)
        key = array.node, prod(array.shape)
        if key not in self._stored:
            self._stored[key] = self.allocate(key[1])
            self.write(array, self._stored[key])
        return self._stored[key].reshape(array.shape)

    def moved(self, rearrange: Callable[[Any], Any], array: Array) -> Array:
        if not isinstance(array, Varying):
            return np.asarray(rearrange(array))
        order = np.asarray(rearrange(np.arange(prod(array.shape)).reshape(array.shape)))
        if np.array_equal(order.ravel(), np.arange(prod(array.shape))):
            return Varying(order.shape, array.node)
        if 0 < order.size <= prod(array.shape) and array.node.work <= MAX_REPEATED:
            return Varying(order.shape, self._reordered(array.node, order.ravel()))
        return self.at(self.slots(array).ravel()[order])

    def _reordered(self, node: Node, order: Integers) -> Node:
        """Rearrange an expression's leaves, which spares storing it."""
        args = tuple(self._reordered(arg, order) for arg in node.args)
        return self._node(node.op, args, node.table[order] if node.op in TABLED else node.table)

    def _spread(self, array: Array, shape: tuple[int, ...]) -> Node:
        if isinstance(array, Varying):
            if prod(array.shape) == prod(shape):
                return array.node
            spread = np.broadcast_to(self.slots(array), shape)
            return self._node("load", table=spread.astype(np.int32).ravel())
        values = np.asarray(array, float)
        first = values.ravel()[:1]
        # The steps of a scan share their code only if their data stay out of it.
        if (values == first).all() and (
            prod(shape) > MAX_UNROLLED or 2 * first == (2 * first).round()
        ):
            return self._node("literal", table=first)
        return self._node("data", table=np.broadcast_to(values, shape).ravel())

    def apply(self, op: Any, *given: Any) -> Array:
        """Apply a scalar operation to arrays, which broadcast."""
        arrays = [one if isinstance(one, Varying) else np.asarray(one) for one in given]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if not prod(shape):
            return np.zeros(shape)
        if prod(shape) > MAX_ITERATIONS:
            raise Unsupported("too many operations")
        return Varying(shape, self._node(op, tuple(self._spread(one, shape) for one in arrays)))

    def write(self, array: Array, slots: Integers, combine: str | None = None) -> None:
        """Store an array in slots of its size, or combine it with them. Then they may repeat."""
        if slots.size:
            shape = array.shape if prod(array.shape) == slots.size else slots.shape
            node = self._spread(array, shape)
            level = 1 + max(node.level, int(self._ready[slots].max()))
            self._count(slots.size)
            self._sinks[level, slots.size].append(Sink(node, slots.ravel(), combine))
            self._ready[slots] = level

    def reduce(self, op: str, start: float, array: Array, axes: tuple[int, ...]) -> Array:
        kept = tuple(size for axis, size in enumerate(array.shape) if axis not in axes)
        terms = prod(array.shape) // prod(kept)
        if terms <= MAX_UNROLLED:

            def term(at: int, entries: Any) -> Any:
                return np.moveaxis(entries, axes, range(len(axes))).reshape(terms, *kept)[at]

            parts = (self.moved(partial(term, at), array) for at in range(terms))
            return reduce(partial(self.apply, op), parts)
        totals = self.allocate(prod(kept)).reshape(kept)
        self.write(np.array(start), totals)
        self.write(array, np.broadcast_to(np.expand_dims(totals, axes), array.shape), op)
        return self.at(totals)

    def product(self, matrix: Floats, vector: Integers) -> Integers:
        """Return the slots of a constant matrix times a vector."""
        self._count(matrix.size // ROW_BLOCK)
        padded = np.pad(matrix.astype(float), ((0, -len(matrix) % ROW_BLOCK), (0, 0)))
        slots, level = self.allocate(len(padded)), 1 + int(self._ready[vector].max())
        self._products[level].append(Product(padded, vector, int(slots[0])))
        self._ready[slots] = level
        return slots[: len(matrix)]

    def scheduled(self) -> Iterator[Product | tuple[list[Sink], dict[Node, Integers]]]:
        """Yield the work in order: products, and loops with what they read from earlier ones."""
        owners: dict[tuple[Node, int], tuple[int, int]] = {}
        reads: dict[tuple[int, int], dict[Node, Integers]] = defaultdict(dict)
        for loop in sorted(self._sinks):
            pending, seen = [sink.node for sink in self._sinks[loop]], set()
            while pending:
                if (node := pending.pop()) in seen:
                    continue
                seen.add(node)
                key = node, loop[1]
                if node.op in CHEAP or owners.setdefault(key, loop) == loop:
                    pending += node.args
                    continue
                if key not in self._stored or self._ready[self._stored[key][0]] >= loop[0]:
                    self._stored[key] = slots = self.allocate(loop[1])
                    self._sinks[owners[key]].append(Sink(node, slots))
                reads[loop][node] = self._stored[key]
        for level, length in sorted({*self._sinks, *((level, 0) for level in self._products)}):
            if length:
                yield self._sinks[level, length], reads[level, length]
            else:
                yield from self._products[level]
