"""Which variables share a factor, and walks over that graph."""

from typing import NamedTuple

import numpy as np

from harness.estimate import Integers
from harness.kernels.compiler import kernel
from harness.problems.discrete.factors import Factors, owners_of, starts_by


class Neighbours(NamedTuple):
    first: Integers  # (V + 1,) into variable
    variable: Integers

    def among(self, kept: Integers) -> "Neighbours":
        """Return the graph on these variables, which must be sorted, renumbered."""
        number = np.full(len(self.first) - 1, -1)
        number[kept] = np.arange(len(kept))
        here, there = number[owners_of(self.first)], number[self.variable]
        inside = (here >= 0) & (there >= 0)
        return Neighbours(starts_by(here[inside], len(kept)), there[inside])


def neighbours_of(graph: Factors) -> Neighbours:
    """A variable with one state makes no table larger, so it is nobody's neighbour."""
    return Neighbours(*_list_neighbours(graph.cardinality, graph.first_arc, graph.scope))


@kernel
def _list_neighbours(
    cardinality: Integers, first_arc: Integers, scope: Integers
) -> tuple[Integers, Integers]:
    count, most = len(cardinality), 0
    # Each variable's arcs form a linked list. Arcs are counted from 1, so that 0 ends a list.
    last_arc, arc_before = np.zeros(count, np.int64), np.zeros(len(scope), np.int64)
    factor_of = np.zeros(len(scope), np.int64)
    for factor in range(len(first_arc) - 1):
        for arc in range(first_arc[factor], first_arc[factor + 1]):
            if cardinality[scope[arc]] > 1:
                factor_of[arc], arc_before[arc] = factor, last_arc[scope[arc]]
                last_arc[scope[arc]] = arc + 1
                most += first_arc[factor + 1] - first_arc[factor] - 1
    first, found = np.zeros(count + 1, np.int64), np.zeros(most, np.int64)
    seen_by, used = np.zeros(count, np.int64), 0
    for variable in range(count):
        seen_by[variable], link = variable + 1, last_arc[variable]
        while link:
            factor, link = factor_of[link - 1], arc_before[link - 1]
            for arc in range(first_arc[factor], first_arc[factor + 1]):
                other = scope[arc]
                if seen_by[other] != variable + 1 and cardinality[other] > 1:
                    seen_by[other], found[used] = variable + 1, other
                    used += 1
        first[variable + 1] = used
    return first, found[:used]


def sweep(neighbours: Neighbours, roots: Integers) -> tuple[Integers, Integers]:
    """Walk each component breadth first from the far side, as seen from its first root.

    `roots` lists all the variables. Return them as they were met, and each variable's distance.
    """
    met, _ = breadth_first(*neighbours, roots)
    return breadth_first(*neighbours, met[::-1].copy())


@kernel
def breadth_first(
    first: Integers, neighbours: Integers, roots: Integers
) -> tuple[Integers, Integers]:
    """Walk each component from its first root, whose distance is 1."""
    met, distance = np.zeros(len(roots), np.int64), np.zeros(len(roots), np.int64)
    done = found = 0
    for root in roots:
        if distance[root] == 0:
            met[found], distance[root] = root, 1
            found += 1
        while done < found:
            variable = met[done]
            done += 1
            for place in range(first[variable], first[variable + 1]):
                other = neighbours[place]
                if distance[other] == 0:
                    met[found], distance[other] = other, distance[variable] + 1
                    found += 1
    return met, distance
