"""Clusters of variables that change together, and the smaller graph in which each is one variable.

This is the renormalisation of Houdayer and Martin's genetic algorithm, for any factors and states.
The graph must be a simplified one, in which every variable has two states or more.
"""

from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.neighbours import Neighbours
from harness.problems.discrete.factors import Factors

HELD = -1  # in place of a cluster, for a variable that keeps its first choice
OPERATIONS_PER_ARC = 30  # to find the clusters, and their graph


class Clusters(NamedTuple):
    """C clusters of V variables. A cluster's state 0 is the assignment that is being improved."""

    cluster: Integers  # (V,)
    cardinality: Integers  # (C,)
    choices: Integers  # (V, states) each variable's state under each state of its cluster

    def assignment(self, states: Integers) -> Integers:
        """Return the variables' states, given the clusters'."""
        return self.choices[np.arange(len(self.cluster)), np.append(states, 0)[self.cluster]]


def singletons(cardinality: Integers, states: Integers, free: Integers) -> Clusters:
    """Make each free variable a cluster with all of its states, numbered in the order given."""
    cluster = np.full(len(states), HELD)
    cluster[free] = np.arange(len(free))
    choices = (states[:, None] + np.arange(cardinality.max())) % cardinality[:, None]
    return Clusters(cluster, cardinality[free], choices)


def clusters_of(
    neighbours: Neighbours, cardinality: Integers, pool: Integers, *, flips: bool
) -> Clusters:
    """Join the neighbours that split the assignments (N, V) into the same groups.

    A cluster has a state for each group, so every assignment of the pool is among the clusters'.
    One on which they all agree is held, or with `flips` may move each variable to its next state.
    """
    groups = np.empty(pool.shape[::-1], np.int64)
    choices = np.zeros((len(cardinality), max(2, min(len(pool), int(cardinality.max())))), np.int64)
    counts = _group(cardinality, pool, groups, choices)
    cluster, roots = _join(*neighbours, groups, (counts > 1) | flips)
    return Clusters(cluster, np.maximum(counts[roots], 2), choices)


@kernel
def _group(cardinality: Integers, pool: Integers, groups: Integers, choices: Integers) -> Integers:
    """Number each variable's states as they first appear in the pool. Return how many do."""
    counts = np.zeros(len(groups), np.int64)
    for variable in range(len(groups)):
        choices[variable, 1] = (pool[0, variable] + 1) % cardinality[variable]
        for member in range(len(pool)):
            group = 0
            while group < counts[variable] and choices[variable, group] != pool[member, variable]:
                group += 1
            groups[variable, member], choices[variable, group] = group, pool[member, variable]
            counts[variable] = max(counts[variable], group + 1)
    return counts


@kernel
def _join(
    first: Integers, neighbours: Integers, groups: Integers, is_free: Flags
) -> tuple[Integers, Integers]:
    """Return each variable's cluster, and a variable of each cluster."""
    cluster, count = np.full(len(groups), HELD), 0
    roots, stack = np.empty(len(groups), np.int64), np.empty(len(groups), np.int64)
    for root in range(len(groups)):
        if cluster[root] != HELD or not is_free[root]:
            continue
        cluster[root], roots[count], stack[0], height = count, root, root, 1
        while height:
            height -= 1
            for other in neighbours[first[stack[height]] : first[stack[height] + 1]]:
                is_alike, member = cluster[other] == HELD, 1
                while is_alike and member < groups.shape[1]:
                    is_alike, member = groups[other, member] == groups[root, member], member + 1
                if is_alike:
                    cluster[other], stack[height], height = count, other, height + 1
        count += 1
    return cluster, roots[:count]


def crossover(graph: Factors, neighbours: Neighbours, one: Integers, other: Integers) -> Integers:
    """Take the better side in each piece where two assignments differ. No entry may be a zero."""
    clusters = clusters_of(neighbours, graph.cardinality, np.stack((one, other)), flips=False)
    pieces = coarsened(graph, clusters)  # no two touch, so each has one factor, on it alone
    states = np.empty(pieces.variable_count, np.int64)
    states[pieces.scope] = pieces.log_table.reshape(-1, 2).argmax(axis=1)
    return clusters.assignment(states)


def coarsening_operations(graph: Factors) -> float:
    return OPERATIONS_PER_ARC * len(graph.scope)


def coarsened(graph: Factors, clusters: Clusters) -> Factors:
    """Return the graph of the clusters, less a constant. Factors over the same ones are merged."""
    assert graph.cardinality.min(initial=2) > 1, "a cluster's table would outgrow its factor's"
    return Factors(clusters.cardinality, *_coarsen(graph, clusters))


@kernel(_nrt=False, forceinline=True)
def _slot(slots: Integers, first_arc: Integers, scope: Integers, members: Integers) -> int:
    """Return where the factor over these members is, or else the empty slot that it would take."""
    slot = 0
    for member in members:
        slot = (slot + member + 1) * 1_000_003 % len(slots)
    while slots[slot] >= 0:
        start = first_arc[slots[slot]]
        is_same = first_arc[slots[slot] + 1] - start == len(members)
        for place in range(len(members)):
            is_same = is_same and scope[start + place] == members[place]
        if is_same:
            break
        slot = (slot + 1) % len(slots)
    return slot


@kernel
def _coarsen(graph: Factors, clusters: Clusters) -> tuple[Integers, Integers, Integers, Floats]:
    factors, (cluster, cardinality, choices) = len(graph.first_arc) - 1, clusters
    first_arc, first_entry = np.zeros(factors + 1, np.int64), np.zeros(factors + 1, np.int64)
    scope, log_table = np.empty(len(graph.scope), np.int64), np.zeros(len(graph.log_table))
    slots = np.full(2 * factors + 1, -1)  # a hash table of the new factors, by their scopes
    states, count = np.zeros(len(cardinality) + 1, np.int64), 0  # the last stands for HELD
    for factor in range(factors):
        arcs = range(graph.first_arc[factor], graph.first_arc[factor + 1])
        start = end = first_arc[count]
        size = 1
        for arc in arcs:  # an insertion sort, which drops repeats
            member, place = cluster[graph.scope[arc]], start
            while place < end and scope[place] < member:
                place += 1
            if member != HELD and (place == end or scope[place] != member):
                for later in range(end, place, -1):
                    scope[later] = scope[later - 1]
                scope[place], end, size = member, end + 1, size * cardinality[member]
        if end == start:
            continue
        slot = _slot(slots, first_arc, scope, scope[start:end])
        if slots[slot] < 0:
            slots[slot], first_arc[count + 1] = count, end
            first_entry[count + 1] = first_entry[count] + size
            count += 1
        merged = slots[slot]
        for entry in range(first_entry[merged], first_entry[merged + 1]):
            offset = 0
            for arc in arcs:
                variable = graph.scope[arc]
                state = choices[variable, states[cluster[variable]]]
                offset = offset * graph.cardinality[variable] + state
            log_table[entry] += graph.log_table[graph.first_entry[factor] + offset]
            for place in range(end - 1, start - 1, -1):  # count on, and back to zero after the last
                states[scope[place]] += 1
                if states[scope[place]] < cardinality[scope[place]]:
                    break
                states[scope[place]] = 0
    first_arc, first_entry = first_arc[: count + 1], first_entry[: count + 1]
    return first_arc, scope[: first_arc[-1]], first_entry, log_table[: first_entry[-1]]
