"""The order in which a path takes the factors, and the order of the variables in its frontier.

A breadth-first walk sweeps a front over the graph. Distances from the two ends of the longest front
give each variable a coordinate along it, so that a factor's variables stand near each other.
"""

from typing import NamedTuple

import numpy as np

from harness.estimate import Floats, Integers
from harness.kernels.elimination.neighbours import Neighbours, breadth_first, neighbours_of, sweep
from harness.problems.discrete.factors import Factors, owners_of

WALKS = 4  # from different roots; more seldom find shorter spans
SMOOTHINGS = 8  # distances are ragged in an irregular graph
PROBES = 200  # factors whose span is measured, which gives the mean to within about a tenth


class Layout(NamedTuple):
    factors: Integers  # those over several variables, in the path's order
    places: Integers  # (V,) a permutation, by which every frontier is sorted
    spans: Floats  # for a sample of the factors: how many places of the frontier each covers
    log_states: Floats  # and the log of the frontier's joint states at that time


def find_layouts(graph: Factors, walks: int = WALKS) -> list[Layout]:
    """Return a layout for each walk, those with the shortest spans first."""
    neighbours, rng = neighbours_of(graph), np.random.default_rng(0)
    layouts, across = [], np.empty(0)
    for walk in range(walks):
        # Every second walk crosses the one before it.
        roots = across.argsort(stable=True) if walk % 2 else rng.permutation(graph.variable_count)
        levels, across = _coordinates(neighbours, roots)
        choices = (_laid_out(graph, levels, y) for y in (across, _smoothed(neighbours, across)))
        layouts.append(min(choices, key=_total_span))
    return sorted(layouts, key=_total_span)


def _total_span(layout: Layout) -> float:
    return float(layout.spans.sum())


def _coordinates(neighbours: Neighbours, roots: Integers) -> tuple[Integers, Floats]:
    """Return the front that holds each variable, and its position along the fronts."""
    met, distances = sweep(neighbours, roots)
    levels = np.zeros_like(met)
    levels[met] = np.cumsum((np.diff(distances[met], prepend=0) != 0) | (distances[met] == 1))
    sizes, ends = np.bincount(levels)[levels], [np.argsort(roots)]
    for _ in range(3):  # from anywhere on the longest front, then from one end, then the other
        ends.append(breadth_first(*neighbours, np.lexsort((-ends[-1], levels, -sizes)))[1])
    # On a closed surface several stretches of a front share a position, so ties need an order too.
    return levels, ends[2] - ends[3] + ends[1] / (len(met) + 1)


def _smoothed(neighbours: Neighbours, values: Floats) -> Floats:
    owners, degrees = owners_of(neighbours.first), np.diff(neighbours.first)
    for _ in range(SMOOTHINGS):
        sums = np.bincount(owners, values[neighbours.variable], len(values))
        values = (values + sums) / (1 + degrees)
    return values


def _laid_out(graph: Factors, levels: Integers, across: Floats) -> Layout:
    """Fronts are taken in alternate directions, so that each factor is near the one before it."""
    places = np.argsort(np.argsort(across, kind="stable"))
    times = np.argsort(np.lexsort((np.where(levels % 2, places, -places), levels)))
    joint = np.flatnonzero(np.diff(graph.first_arc) > 1)

    def over_scopes(extreme: np.ufunc, values: Integers) -> Integers:
        return extreme.reduceat(values[graph.scope], graph.first_arc[:-1])

    latest, earliest = over_scopes(np.maximum, times), over_scopes(np.minimum, times)
    factors = joint[np.lexsort((earliest[joint], latest[joint]))]
    lefts, rights = over_scopes(np.minimum, places), over_scopes(np.maximum, places)
    variables = np.argsort(places)  # the next three go by place
    log_states = np.log(graph.cardinality[variables])
    enters, leaves = times[variables], np.zeros_like(times)
    np.maximum.at(leaves, places[graph.scope], latest[owners_of(graph.first_arc)])
    spans, frontiers = [], []
    for factor in factors[np.random.default_rng(0).permutation(len(factors))[:PROBES]]:
        is_live = (enters <= latest[factor]) & (latest[factor] <= leaves)
        spans.append(np.count_nonzero(is_live[lefts[factor] : rights[factor] + 1]))
        frontiers.append(log_states @ is_live)
    return Layout(factors, places, np.array(spans, float), np.array(frontiers))
