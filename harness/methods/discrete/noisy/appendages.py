"""Ordinary tables that hang on one cause or finding each, such as a cause's own risk factors."""

from math import inf, log
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from harness.estimate import Floats, Integers
from harness.kernels.elimination.bucket_plan import plan_buckets
from harness.kernels.elimination.junction_tree import finish, marginals
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import find_order
from harness.problems.discrete.factors import Factors, log_of, owners_of, starts_of


class Appendages(NamedTuple):
    """H quantities that depend on all else only through a variable of two states, their anchor."""

    quantities: Integers = np.empty(0, np.int64)  # (H,)
    anchors: Integers = np.empty((0, 2), np.int64)  # (H, 2) its quantities
    conditionals: Floats = np.empty((0, 2))  # (H, 2) given each of those


def sum_appendages(graph: Factors, anchors: Integers) -> tuple[float, Floats, Appendages] | None:
    """Return these tables' ln Z and marginals, and how the marginals follow the anchors'.

    Return None if the tables connect two anchors, or summing them needs a larger table.
    """
    starts, others = neighbours_of(graph)
    count, first = graph.variable_count, starts_of(graph.cardinality)
    arcs = csr_array((np.ones(len(others)), others, starts), (count, count))
    part = connected_components(arcs, directed=False)[1]
    if len(np.unique(part[anchors])) < len(anchors):
        return None
    graph = graph.joined(graph.singles(np.zeros(first[-1])))
    log_cap = log(np.diff(graph.first_entry).max()) + 1e-9
    order = find_order(graph, 0.0, SeedSequence(0), log_cap=log_cap)
    if order.log_largest == inf or not (plan := plan_buckets(graph, order)):
        return None
    log_partition, values, _ = finish(marginals(graph, plan))
    pairs, given = first[anchors, None] + np.arange(2), []
    for state in range(2):  # the parts are independent, so all the anchors can be fixed at once
        log_table, is_possible = graph.log_table.copy(), values[pairs[:, state]] > 0
        log_table[-first[-1] :][pairs[:, 1 - state]] = log_of(~is_possible)
        given.append(finish(marginals(graph._replace(log_table=log_table), plan)).variables)
    anchor_of = np.full(count, -1)
    anchor_of[part[anchors]] = np.arange(len(anchors))
    own = anchor_of[part[owners_of(first)]]
    own[pairs] = -1
    hung = np.flatnonzero(own >= 0)
    return log_partition, values, Appendages(hung, pairs[own[hung]], np.transpose(given)[hung])
