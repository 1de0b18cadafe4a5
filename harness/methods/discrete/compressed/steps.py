"""Each factor as a tensor train over the stretch of the frontier that it spans."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harness.errors import Declined
from harness.estimate import Floats
from harness.kernels.numerics.log_tables import log_range
from harness.methods.discrete.compressed.layout import Layout
from harness.problems.discrete.factors import Factors

MAX_LOG_RANGE = 230.0  # so that a table's least entry, times a core's, does not underflow
END = -1  # a place with one state, which is always there, so that a train is never empty


class Site(NamedTuple):
    variable: int
    core: Floats  # (left bond, state, right bond)
    is_before: bool  # whether the variable is in the frontier before the step
    is_after: bool


class Step(NamedTuple):
    first: int  # where its sites begin in the frontier
    sites: list[Site]
    log_scale: float
    growth: int  # the most entries that it makes of a core, for each pair of the core's ranks

    def reversed(self) -> "Step":
        sites = [Site(v, core, after, before) for v, core, before, after in self.sites]
        return self._replace(sites=sites)


def plan_steps(graph: Factors, layout: Layout) -> Iterator[Step]:
    """A variable enters the frontier with its first factor, and is summed out with its last."""
    # The factors on one variable are multiplied in as it enters.
    log_fields: list[Floats] = [np.zeros(states) for states in graph.cardinality]
    for factor in np.flatnonzero(np.diff(graph.first_arc) == 1).tolist():
        log_fields[graph.scope_of(factor)[0]] += graph.log_table_of(factor)
    places, variables = layout.places.tolist(), [*np.argsort(layout.places).tolist(), END]
    states, frontier = [*graph.cardinality.tolist(), 1], [END]
    for scope, log_table, finished in _tables(graph, layout):
        table, log_scale, spread = _exponential(log_table)
        cores = dict(zip(scope, _cores_of(table), strict=True))
        new = [v for v in scope if places[v] not in frontier]
        for variable in new:
            insort(frontier, places[variable])
            field, log_field_scale, field_spread = _exponential(log_fields[variable])
            cores[variable] = cores[variable] * field[:, None]
            log_scale, spread = log_scale + log_field_scale, spread + field_spread
        if spread > MAX_LOG_RANGE:
            raise Declined(
                f"needs tables whose positive entries differ by less than e^{MAX_LOG_RANGE:.0f}, "
                f"and here they differ by e^{spread:.0f}. Try `exact`, or a sampler."
            )
        first, last = (bisect_left(frontier, places[scope[end]]) for end in (0, -1))
        if last - first + 1 in (len(new), len(finished)):  # it needs a core to start from
            first -= 1
        sites, bond = [], 1
        for variable in (variables[place] for place in frontier[first : last + 1]):
            core = cores[variable] if variable in cores else _identity(bond, states[variable])
            sites.append(Site(variable, core, variable not in new, variable not in finished))
            bond = core.shape[2]
        for variable in finished:
            frontier.remove(places[variable])
        yield Step(first, sites, log_scale, _growth(sites))


def _growth(sites: list[Site]) -> int:
    """A site that is summed out is merged into its neighbour, which takes over its bond."""
    if all(site.is_before and site.is_after for site in sites):
        return max(site.core.size for site in sites)
    bonds = sorted([1, *(site.core.shape[2] for site in sites)])
    return bonds[-1] * bonds[-2] * max(site.core.shape[1] for site in sites)


def _tables(graph: Factors, layout: Layout) -> Iterator[tuple[list[int], Floats, list[int]]]:
    """Yield scopes in the frontier's order, their tables, and the variables that they finish.

    A marginal is read while its variable is in the frontier, so each needs two steps or more.
    """
    joint = graph.subset(np.diff(graph.first_arc) > 1)
    uses = np.bincount(joint.scope, minlength=graph.variable_count)
    left = np.maximum(uses, 2)
    for variable in np.flatnonzero(uses == 0).tolist():
        for finished in ([], [variable]):
            yield [variable], np.zeros(graph.cardinality[variable]), finished
    for factor in layout.factors:
        axes = np.argsort(layout.places[graph.scope_of(factor)])
        scope = graph.scope_of(factor)[axes].tolist()
        left[scope] -= 1
        yield scope, graph.log_table_of(factor).transpose(axes), [v for v in scope if not left[v]]
        for variable in (v for v in scope if uses[v] == 1):
            yield [variable], np.zeros(graph.cardinality[variable]), [variable]


def _exponential(log_table: Floats) -> tuple[Floats, float, float]:
    """Return a table over its largest entry, the log of that, and the range of its logs."""
    high, low = log_range(log_table.ravel(), log_table.size)
    return np.exp(log_table - high), high, high - low


def _cores_of(table: Floats) -> list[Floats]:
    """Split a table into a train by merging equal rows, which leaves every entry as it is."""
    lefts, rights, rest = [], [], table[None, ..., None]
    while rest.ndim > 3:
        left, right = _first_core(rest), _first_core(rest.T)
        if len(left[1]) <= len(right[1]):
            lefts.append(left[0])
            rest = left[1]
        else:
            rights.append(right[0].T)
            rest = right[1].T
    return [*lefts, rest, *rights[::-1]]


def _first_core(train: Floats) -> tuple[Floats, Floats]:
    rows, numbers = train.reshape(-1, *train.shape[2:]), dict[bytes, int]()
    kinds = [numbers.setdefault(row.tobytes(), len(numbers)) for row in rows]
    distinct = np.empty((len(numbers), *rows.shape[1:]))
    distinct[kinds] = rows
    return np.eye(len(numbers))[kinds].reshape(*train.shape[:2], -1), distinct


@lru_cache
def _identity(bond: int, states: int) -> Floats:
    return np.broadcast_to(np.eye(bond)[:, None], (bond, states, bond))
