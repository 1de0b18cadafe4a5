"""One assignment and the changes of a single variable: its value, their size, and a climb."""

from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.problems.discrete.factors import Factors, owners_of, starts_of

MIN_GAIN = 1e-13  # relative: a smaller one may be rounding, and could send a climb in circles


class Uses(NamedTuple):
    """The A arcs, grouped by their variable."""

    first: Integers  # (V + 1,)
    arc: Integers  # (A,)
    factor: Integers  # (A,)
    stride: Integers  # (A,)
    first_state: Integers  # (V + 1,) into the Q states


def uses_of(graph: Factors) -> Uses:
    first, arcs = graph.arcs_by_variable()
    factors = owners_of(graph.first_arc)[arcs]
    return Uses(first, arcs, factors, graph.strides()[arcs], starts_of(graph.cardinality))


def chosen_entries(graph: Factors, states: Integers) -> Integers:
    """Return each factor's entry: several times quicker than in `Factors.log_value`."""
    entries = np.empty(graph.factor_count, np.int64)
    _find_entries(graph, states, entries)
    return entries


def value_of(graph: Factors, states: Integers) -> float:
    return float(graph.log_table[chosen_entries(graph, states)].sum())


def softened(graph: Factors, penalty: float) -> Factors:
    """Put each zero that far below the least other entry of its table."""
    is_zero = np.isneginf(graph.log_table)
    if not is_zero.any():
        return graph
    least = np.minimum.reduceat(np.where(is_zero, np.inf, graph.log_table), graph.first_entry[:-1])
    floor = np.repeat(least - penalty, np.diff(graph.first_entry))
    return graph._replace(log_table=np.where(is_zero, floor, graph.log_table))


@kernel(_nrt=False)
def _find_entries(graph: Factors, states: Integers, entries: Integers) -> None:
    for factor in range(len(entries)):
        offset = 0
        for arc in range(graph.first_arc[factor], graph.first_arc[factor + 1]):
            offset = offset * graph.cardinality[graph.scope[arc]] + states[graph.scope[arc]]
        entries[factor] = graph.first_entry[factor] + offset


def best_states(scores: Floats, first_state: Integers) -> Integers:
    """Return each variable's first state of highest score, given scores (Q,)."""
    starts, variable = first_state[:-1], owners_of(first_state)
    is_best = scores == np.maximum.reduceat(scores, starts)[variable]
    places = np.where(is_best, np.arange(len(scores)), len(scores))
    return np.minimum.reduceat(places, starts) - starts


def climb(graph: Factors, uses: Uses, states: Integers, max_sweeps: int) -> tuple[int, bool]:
    """Give each variable in turn its best state. The start must have positive probability.

    Return the sweeps made, and whether the last one changed nothing.
    """
    is_stale, scores = np.ones(len(states), bool), np.empty(graph.cardinality.max(initial=0))
    return _climb(graph, uses, states, chosen_entries(graph, states), is_stale, scores, max_sweeps)


@kernel(_nrt=False)
def _climb(
    graph: Factors,
    uses: Uses,
    states: Integers,
    entries: Integers,
    is_stale: Flags,
    scores: Floats,
    max_sweeps: int,
) -> tuple[int, bool]:
    for sweep in range(max_sweeps):
        is_settled = True
        for variable in range(len(states)):
            if not is_stale[variable]:
                continue
            count, held, size = graph.cardinality[variable], states[variable], 0.0
            for state in range(count):
                scores[state] = 0.0
            for use in range(uses.first[variable], uses.first[variable + 1]):
                entry, stride = entries[uses.factor[use]], uses.stride[use]
                size += abs(graph.log_table[entry])
                for state in range(count):
                    scores[state] += graph.log_table[entry + (state - held) * stride]
            best = held
            for state in range(count):
                best = state if scores[state] > scores[best] else best
            if scores[best] - scores[held] > MIN_GAIN * size:
                states[variable], is_settled = best, False
                for use in range(uses.first[variable], uses.first[variable + 1]):
                    factor = uses.factor[use]
                    entries[factor] += (best - held) * uses.stride[use]
                    for arc in range(graph.first_arc[factor], graph.first_arc[factor + 1]):
                        is_stale[graph.scope[arc]] = True
            is_stale[variable] = False
        if is_settled:
            return sweep + 1, True
    return max_sweeps, False


def move_sizes(graph: Factors, uses: Uses) -> Floats:
    """Return (V,) roughly the root mean square change in the log value when a variable moves.

    Moves to or from a zero are left out.
    """
    sizes = np.empty(graph.variable_count)
    _measure_moves(graph, uses, sizes)
    return sizes


@kernel(_nrt=False)
def _measure_moves(graph: Factors, uses: Uses, sizes: Floats) -> None:
    for variable in range(len(sizes)):
        count, total = graph.cardinality[variable], 0.0
        for use in range(uses.first[variable], uses.first[variable + 1]):
            factor, stride, squares, moves = uses.factor[use], uses.stride[use], 0.0, 0
            span, row = count * stride, graph.first_entry[factor]
            while row < graph.first_entry[factor + 1]:
                # Half way round, since neighbouring states often differ least.
                for entry in range(span):
                    other = entry + count // 2 * stride
                    other -= span if other >= span else 0
                    change = graph.log_table[row + entry] - graph.log_table[row + other]
                    if abs(change) < np.inf:
                        squares, moves = squares + change * change, moves + 1
                row += span
            total += squares / max(moves, 1)
        sizes[variable] = np.sqrt(total)
