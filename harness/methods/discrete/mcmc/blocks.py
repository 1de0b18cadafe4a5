"""Choosing blocks from the model alone: narrow ones, which keep tied variables together.

Blocks come in layers. Each layer takes as many variables as stay narrow, and favours the variables
and the ties that no earlier layer holds.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from harness.errors import Declined
from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.neighbours import Neighbours, neighbours_of
from harness.kernels.elimination.order_search import narrow_order
from harness.kernels.numerics.union_find import root_of
from harness.kernels.sampling.lanes import substream
from harness.methods.discrete.cutset import PLANNING_SEED
from harness.problems.discrete.factors import Factors, owners_of, starts_by

# A factor's strength is the range of its logs. One that holds a zero counts as the strongest.
STRONG, STRONGEST = 3.0, 30.0  # odds of 20 to 1 slow single changes, and those of e³⁰ stop them
MAX_LAYERS, LAYERS_FOR_TIES = 12, 5  # each adds a pass to every sweep, so ties alone get few
UNSEEN_COST = 1e4  # of leaving out a variable that no layer holds: more than any of its ties


def choose_blocks(graph: Factors, max_entries: int, max_variables: int | None) -> list[Integers]:
    """Return blocks that together hold every variable, each in its order of elimination."""
    neighbours, factor_of_arc = neighbours_of(graph), owners_of(graph.first_arc)
    strengths, firsts = _strengths(graph), graph.scope[graph.first_arc[:-1]]
    fits = np.diff(graph.first_entry) <= max_entries
    fits &= np.diff(graph.first_arc) <= (max_variables or np.inf)
    is_loose, is_unseen = fits & (strengths > 0), np.ones(graph.variable_count, bool)
    blocks = []
    for layer in range(MAX_LAYERS):
        wishes = np.where(is_loose, strengths, 0.01 * strengths)
        labels = np.zeros(graph.variable_count, np.int64)
        if max_variables:
            labels = _clusters(graph, np.argsort(-wishes, kind="stable"), max_variables)
        # Favouring all loose ties alike would leave each of them cut in some other place.
        wishes *= np.random.default_rng(substream(PLANNING_SEED, layer)).lognormal(size=len(wishes))
        costs = 1.0 + np.bincount(graph.scope, wishes[factor_of_arc], graph.variable_count)
        costs += UNSEEN_COST * (is_unseen & (layer > 0))
        kept = narrow_order(
            _within(neighbours, labels),
            graph.cardinality,
            log(max_entries + 0.5),
            costs,
            PLANNING_SEED,
        ).variables
        kept = kept[np.argsort(labels[kept], kind="stable")]
        blocks += np.split(kept, np.flatnonzero(np.diff(labels[kept])) + 1)

        block_of = -1 - np.arange(graph.variable_count)
        block_of[kept], is_unseen[kept] = labels[kept], False
        is_apart = block_of[graph.scope] != block_of[firsts][factor_of_arc]
        is_loose &= np.bincount(factor_of_arc, is_apart, graph.factor_count) > 0
        is_tied = layer + 1 < LAYERS_FOR_TIES and (strengths[is_loose] >= STRONG).any()
        if not is_unseen.any() and not is_tied:
            break
    return blocks + list(np.flatnonzero(is_unseen)[:, None])


def order_blocks(graph: Factors, named: Sequence[Integers], max_entries: int) -> list[Integers]:
    """Order the user's blocks, and give each variable that they leave out a block of its own."""
    neighbours, is_unseen = neighbours_of(graph), np.ones(graph.variable_count, bool)
    blocks = []
    for number, members in enumerate(named, 1):
        costs, log_cap = np.ones(len(members)), log(max_entries + 0.5)
        order = narrow_order(
            neighbours.among(members), graph.cardinality[members], log_cap, costs, PLANNING_SEED
        )
        if len(order.variables) < len(members):
            raise Declined(f"block {number} needs a table of over {max_entries:,} entries")
        blocks.append(members[order.variables])
        is_unseen[members] = False
    return blocks + list(np.flatnonzero(is_unseen)[:, None])


def _strengths(graph: Factors) -> Floats:
    ranges = graph.log_maxima() - graph.log_minima()
    return np.where(np.diff(graph.first_arc) > 1, np.minimum(ranges, STRONGEST), 0.0)


def _within(neighbours: Neighbours, labels: Integers) -> Neighbours:
    here = owners_of(neighbours.first)
    is_inside = labels[here] == labels[neighbours.variable]
    return Neighbours(starts_by(here[is_inside], len(labels)), neighbours.variable[is_inside])


@kernel
def _clusters(graph: Factors, factors: Integers, most: int) -> Integers:
    """Join each factor's variables in turn, unless that makes a cluster of over `most`."""
    count = len(graph.cardinality)
    leader, size, seen_by = np.arange(count), np.ones(count, np.int64), np.zeros(count, np.int64)
    for factor in factors:
        scope, total = graph.scope[graph.first_arc[factor] : graph.first_arc[factor + 1]], 0
        for member in scope:
            root = root_of(leader, member)
            total += size[root] if seen_by[root] != factor + 1 else 0
            seen_by[root] = factor + 1
        if total <= most:
            joined = root_of(leader, scope[0])
            for member in scope:
                leader[root_of(leader, member)] = joined
            size[joined] = total
    for variable in range(count):
        leader[variable] = root_of(leader, variable)
    return leader
