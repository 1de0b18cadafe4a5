"""Which tables are noisy-MAX gates, told from their entries alone."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from harness.estimate import Floats, Integers
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.noisy_max import higher

MAX_PERMUTED_STATES = 5  # of more, only the given order and its reverse are tried


class Reading(NamedTuple):
    """A table as a constant times the law of the highest of a leak and its inputs' effects."""

    output: int
    order: tuple[int, ...]  # the output's state at each level, from absence upwards
    leak: Floats  # (levels,)
    effects: dict[int, Floats]  # (input's states, levels), by the input
    log_scale: float
    misfit: float  # the largest relative error in an entry

    def order_passed(self, variable: int) -> tuple[int, ...] | None:
        """Return the input's states by level, if each surely brings about a level of its own."""
        is_possible = self.effects[variable] > 0
        order = tuple(is_possible.argmax(0).tolist())
        is_sure = is_possible.sum() == len(is_possible) == len(order) == len(set(order))
        return order if is_sure else None


def read_gates(
    graph: Factors, factors: Integers, is_directed: bool, tolerance: float
) -> dict[int, list[Reading]]:
    """Return every way to read each of these tables, leaving out those with none."""
    by_shape, readings = defaultdict(list), defaultdict(list)
    sizes, first = graph.cardinality[graph.scope].tolist(), graph.first_arc.tolist()
    for factor in factors.tolist():
        by_shape[tuple(sizes[first[factor] : first[factor + 1]])].append(factor)
    for shape, group in by_shape.items():
        logs = graph.log_table[graph.first_entry[group][:, None] + np.arange(np.prod(shape))]
        peaks = logs.max(1, keepdims=True)
        tables = np.exp(logs - peaks)
        # An entry that underflows would be taken for a zero.
        is_faithful = ((tables > 1e-300) | (logs == -np.inf)).all(1)
        for axis in range(len(shape))[-1 if is_directed else 0 :]:
            turned = np.moveaxis(tables.reshape(-1, *shape), axis + 1, -1)
            sums = turned.sum(-1).reshape(len(group), -1)
            kept = np.flatnonzero(is_faithful & (_misfits(sums, sums[:, :1]) <= tolerance))
            if not len(kept) or shape[axis] == 1:
                continue
            scales = sums[kept, 0]
            laws = turned[kept] / scales.reshape(-1, *[1] * len(shape))
            for order in _orders(laws, tolerance):
                misfits, leaks, effects = _fitted(laws[..., order])
                for at in np.flatnonzero(misfits <= tolerance).tolist():
                    inputs = graph.scope_of(factor := group[kept[at]]).tolist()
                    output, log_scale = inputs.pop(axis), peaks[kept[at], 0] + np.log(scales[at])
                    own = {v: effect[at] for v, effect in zip(inputs, effects, strict=True)}
                    reading = Reading(output, order, leaks[at], own, log_scale, misfits[at])
                    readings[factor].append(reading)
    return dict(readings)


@np.errstate(all="ignore")
def _misfits(one: Floats, other: Floats) -> Floats:
    return np.where(one == other, 0.0, np.abs(one / other - 1)).reshape(len(one), -1).max(1)


def _orders(laws: Floats, tolerance: float) -> Iterator[tuple[int, ...]]:
    """Yield the orders of levels worth trying: the chance of absence must be a product."""
    states = tuple(range(laws.shape[-1]))
    split = laws.reshape(len(laws), laws.shape[1], -1, len(states))
    product = split.sum(1, keepdims=True) * split.sum(2, keepdims=True)
    gaps = np.abs(split * split.sum((1, 2), keepdims=True) - product)
    may_be_lowest = (gaps <= 4 * tolerance * product).all((1, 2)).any(0)
    orders = permutations(states) if len(states) <= MAX_PERMUTED_STATES else (states, states[::-1])
    return (order for order in orders if may_be_lowest[order[0]])


def _fitted(laws: Floats) -> tuple[Floats, Floats, list[Floats]]:
    """Fit a gate to each table (tables, *inputs, levels), and say how far off it is.

    The row of the lowest levels is the leak. Changing one input from there shows its effect.
    """
    count, *shape, levels = laws.shape
    each, heights = np.arange(count), laws.reshape(count, -1, levels) @ np.arange(levels)
    quiet = np.unravel_index(heights.argmin(1), shape)
    rebuilt = leaks = laws[each, *quiet]
    effects = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for axis in range(len(shape)):
            rows = np.moveaxis(laws, axis + 1, -2)[each, *quiet[:axis], *quiet[axis + 1 :]]
            effects.append(effect := _effect(rows, leaks[:, None]))
            rebuilt = higher(rebuilt[..., None, :], np.expand_dims(effect, (*range(1, axis + 1),)))
        return _misfits(rebuilt, laws), leaks, effects


def _effect(rows: Floats, leak: Floats) -> Floats:
    """Undo `higher` a level at a time. A difference that is all rounding is a zero."""
    effect, at_most = np.zeros_like(rows), leak.cumsum(-1)
    for level in range(rows.shape[-1]):
        excess = rows[..., level] - leak[..., level] * effect.sum(-1)
        is_real = excess > 1e-14 * rows[..., level]
        effect[..., level] = np.where(is_real, excess / at_most[..., level], 0.0)
    return effect / effect.sum(-1, keepdims=True)
