"""Spanning forests that between them hold every factor, laid side by side as one graph."""

import numpy as np

from harness.errors import Declined
from harness.estimate import Flags, Integers
from harness.kernels.compiler import kernel
from harness.kernels.messages.propagation import plan_sweep
from harness.kernels.numerics.union_find import root_of
from harness.problems.discrete.factors import Factors, starts_of

BYTES_PER_ENTRY = 40  # the copies and the indices that `side_by_side` makes
BYTES_PER_STATE = 400  # mostly the optimiser's history


def covering_forests(graph: Factors, least: int, memory: int) -> Flags:
    """Return flags (forests, F). Factors used least go first, and among those the strongest."""
    by_strength = np.argsort(graph.log_minima() - graph.log_maxima(), kind="stable")
    uses, forests, needed = np.zeros(graph.factor_count, np.int64), list[Flags](), 0
    while len(forests) < least or not uses.all():
        chosen = np.zeros(graph.factor_count, bool)
        order = by_strength[np.argsort(uses[by_strength], kind="stable")]
        groups = np.arange(graph.variable_count)
        _choose_forest(
            graph.first_arc, graph.scope, order, groups, np.full_like(groups, -1), chosen
        )
        if chosen.all():
            return chosen[None]
        forests.append(chosen)
        uses += chosen
        needed += BYTES_PER_ENTRY * int(np.diff(graph.first_entry) @ chosen)
        needed += BYTES_PER_STATE * int(graph.cardinality.sum())
        if needed > memory:
            raise Declined(
                f"its {len(forests)} or more forests do not fit in {memory / 2**20:,.4g} MiB"
            )
    return np.array(forests)


def side_by_side(graph: Factors, forests: Flags) -> Factors:
    """Return a graph with a copy of the variables for each forest, and its factors in sweep order.

    Each log table is divided by the share of the forests that hold it, so their mean is the graph.
    """
    shares = np.repeat(forests.mean(axis=0), np.diff(graph.first_entry))
    copies = list(map(graph._replace(log_table=graph.log_table / shares).subset, forests))
    joined = Factors(
        np.tile(graph.cardinality, len(copies)),
        starts_of(np.concatenate([np.diff(copy.first_arc) for copy in copies])),
        np.concatenate([copy.scope + i * graph.variable_count for i, copy in enumerate(copies)]),
        starts_of(np.concatenate([np.diff(copy.first_entry) for copy in copies])),
        np.concatenate([copy.log_table for copy in copies]),
    )
    order = plan_sweep(joined).factors
    first_arc, scope = _runs_in_order(joined.first_arc, joined.scope, order)
    first_entry, log_table = _runs_in_order(joined.first_entry, joined.log_table, order)
    return Factors(joined.cardinality, first_arc, scope, first_entry, log_table)


def _runs_in_order(
    starts: Integers, items: np.ndarray, order: Integers
) -> tuple[Integers, np.ndarray]:
    ordered = np.empty_like(items)
    _copy_runs(starts, items, order, ordered)
    return starts_of(np.diff(starts)[order]), ordered


@kernel(_nrt=False)
def _copy_runs(starts: Integers, items: np.ndarray, order: Integers, ordered: np.ndarray) -> None:
    place = 0
    for run in order:
        for item in range(starts[run], starts[run + 1]):
            ordered[place], place = items[item], place + 1


@kernel(_nrt=False)
def _choose_forest(
    first_arc: Integers,
    scope: Integers,
    order: Integers,
    groups: Integers,
    seen_by: Integers,
    chosen: Flags,
) -> None:
    """Kruskal's rule: take each factor whose variables are all in different trees so far."""
    for factor in order:
        chosen[factor] = True
        for arc in range(first_arc[factor], first_arc[factor + 1]):
            group = root_of(groups, scope[arc])
            chosen[factor] &= seen_by[group] != factor
            seen_by[group] = factor
        if chosen[factor]:
            joined = root_of(groups, scope[first_arc[factor]])
            for arc in range(first_arc[factor], first_arc[factor + 1]):
                groups[root_of(groups, scope[arc])] = joined
