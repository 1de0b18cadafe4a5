"""The states that zeros rule out, and a search for assignments that they allow."""

from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Flags, Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.search.sat import SatSolver
from harness.problems.discrete.factors import Factors, owners_of, starts_of
from harness.problems.discrete.problem import DiscreteProblem

SEARCH_OPERATIONS = 500_000_000
# A model that is too large for the cache is shuffled only within runs of variables, or every step
# of the search would wait for memory.
CACHED_VARIABLES, SHUFFLED_RUN = 16_384, 512


class Constraints(NamedTuple):
    """The factors that hold a zero, each as the list of rows of states that it allows."""

    first_state: Integers  # (V + 1,) into the Q states
    first_arc: Integers  # (F + 1,) into scope
    scope: Integers
    first_cell: Integers  # (F + 1,) into allowed
    allowed: np.ndarray  # a row is one of the Q states for each variable of the scope
    first_use: Integers  # (V + 1,) into used_by
    used_by: Integers  # the factors that each variable is in


class Domains(NamedTuple):
    is_open: Flags  # (Q,)
    sizes: Integers  # (V,)
    closed: Integers  # (Q, 2) a stack of the states closed so far, with their variables
    pending: Integers  # (F,) a stack of the factors to look at again
    is_pending: Flags  # (F,)
    is_supported: Flags  # (Q,) scratch
    counts: Integers  # the heights of the two stacks, and the operations so far


CLOSED, PENDING, WORK = 0, 1, 2


def has_zeros(graph: Factors) -> bool:
    return bool(graph.log_table.min(initial=0) == -np.inf)


def possible_states(graph: Factors) -> Flags:
    """Return a flag (Q,) for each state: false when arc consistency proves it impossible.

    All are false when it proves that no assignment has positive probability.
    """
    if not has_zeros(graph):
        return np.ones(graph.cardinality.sum(), bool)
    constraints, domains = _unpropagated(graph)
    return domains.is_open & (_propagate(constraints, domains) < 0)


def find_states(
    problem: DiscreteProblem,
    count: int,
    seed: SeedSequence,
    operations: float = SEARCH_OPERATIONS,
    preferences: Floats | None = None,
) -> Integers:
    """Return widely spread assignments (count, V) of positive probability.

    Propagation alone finds most. Where it meets a dead end, the SAT solver takes over.
    They repeat if the operations run out after the first is found. With none found, the error
    tells evidence that is proven impossible from a search that gave up. With `preferences` (Q,),
    the search tries each variable's favourite first, and spends no more than the operations.
    """
    graph, rng = problem.graph, np.random.default_rng(seed)
    states = rng.integers(graph.cardinality, size=(count, graph.variable_count))
    if not has_zeros(graph):
        return states
    constraints, domains = _unpropagated(graph)
    if _propagate(constraints, domains) >= 0:
        raise problem.impossible()
    solver, visits = None, np.zeros(len(domains.is_open))
    for row in range(count):
        limit = operations if row or preferences is not None else max(operations, SEARCH_OPERATIONS)
        left = limit - domains.counts[WORK] - (solver.operations if solver else 0)
        if row and left <= 0:
            return states[np.arange(count) % row]
        # The states that were seen least are tried first, so that a few rows cover them all.
        order = _shuffled(graph.variable_count, rng)
        liked = rng.random(len(visits)) - visits if preferences is None else preferences
        if not _dive(constraints, domains, order, liked, states[row]):
            solver = solver or SatSolver(problem)
            if (found := solver.solve(liked, max(left, 0))) is not None:
                states[row] = found
            elif row:
                return states[np.arange(count) % row]
            else:
                raise NoAnswer(
                    "A SAT solver found no assignment of positive probability in time. That does "
                    "not prove the evidence impossible: `exact` can decide, if the model fits."
                )
        visits[constraints.first_state[:-1] + states[row]] += 1
    return states


def _shuffled(count: int, rng: np.random.Generator) -> Integers:
    if count <= CACHED_VARIABLES:
        return rng.permutation(count)
    runs = np.arange(count + -count % SHUFFLED_RUN).reshape(-1, SHUFFLED_RUN)
    order = rng.permuted(rng.permutation(runs), axis=1).ravel()
    return order[order < count]


def _unpropagated(graph: Factors) -> tuple[Constraints, Domains]:
    graph = graph.subset(graph.log_minima() == -np.inf)
    first_state, count = starts_of(graph.cardinality), graph.factor_count
    rows = np.add.reduceat(graph.log_table > -np.inf, graph.first_entry[:-1], dtype=np.int64)
    first_cell = starts_of(rows * np.diff(graph.first_arc))
    allowed = np.empty(first_cell[-1], np.uint32)
    _list_allowed(graph, first_state, allowed)
    first_use, arcs = graph.arcs_by_variable()
    used_by = owners_of(graph.first_arc)[arcs]
    return (
        Constraints(
            first_state, graph.first_arc, graph.scope, first_cell, allowed, first_use, used_by
        ),
        Domains(
            is_open=np.ones(first_state[-1], bool),
            sizes=graph.cardinality.copy(),
            closed=np.empty((first_state[-1], 2), np.int64),
            pending=np.arange(count),
            is_pending=np.ones(count, bool),
            is_supported=np.zeros(first_state[-1], bool),
            counts=np.array([0, count, 0]),
        ),
    )


@kernel(_nrt=False)
def _list_allowed(graph: Factors, first_state: Integers, allowed: np.ndarray) -> None:
    end = 0
    for factor in range(len(graph.first_arc) - 1):
        first_arc, arity = (
            graph.first_arc[factor],
            graph.first_arc[factor + 1] - graph.first_arc[factor],
        )
        for entry in range(graph.first_entry[factor], graph.first_entry[factor + 1]):
            if graph.log_table[entry] > -np.inf:
                rest = entry - graph.first_entry[factor]
                for place in range(arity - 1, -1, -1):
                    variable = graph.scope[first_arc + place]
                    allowed[end + place] = (
                        first_state[variable] + rest % graph.cardinality[variable]
                    )
                    rest //= graph.cardinality[variable]
                end += arity


@kernel(_nrt=False)
def _close(constraints: Constraints, domains: Domains, variable: int, state: int) -> None:
    counts = domains.counts
    domains.is_open[state] = False
    domains.sizes[variable] -= 1
    domains.closed[counts[CLOSED], 0], domains.closed[counts[CLOSED], 1] = state, variable
    counts[CLOSED] += 1
    for use in range(constraints.first_use[variable], constraints.first_use[variable + 1]):
        factor = constraints.used_by[use]
        if not domains.is_pending[factor]:
            domains.is_pending[factor] = True
            domains.pending[counts[PENDING]] = factor
            counts[PENDING] += 1


@kernel(_nrt=False)
def _reopen(domains: Domains, height: int) -> None:
    for place in range(height, domains.counts[CLOSED]):
        domains.is_open[domains.closed[place, 0]] = True
        domains.sizes[domains.closed[place, 1]] += 1
    domains.counts[CLOSED] = height


@kernel(_nrt=False)
def _propagate(constraints: Constraints, domains: Domains) -> int:
    """Close the states that no allowed row holds. Return a factor left with no row, or -1."""
    counts, allowed, broken = domains.counts, constraints.allowed, -1
    while counts[PENDING] > 0:
        counts[PENDING] -= 1
        factor = domains.pending[counts[PENDING]]
        first_arc, end_arc = constraints.first_arc[factor], constraints.first_arc[factor + 1]
        first, end = constraints.first_cell[factor], constraints.first_cell[factor + 1]
        if broken < 0:
            broken, arity = factor, end_arc - first_arc
            counts[WORK] += 20 + end - first
            for row in range(first, end, arity):
                is_live = True
                for cell in range(row, row + arity):
                    is_live &= domains.is_open[allowed[cell]]
                if is_live:
                    broken = -1
                    for cell in range(row, row + arity):
                        domains.is_supported[allowed[cell]] = True
        if broken < 0:
            for arc in range(first_arc, end_arc):
                variable = constraints.scope[arc]
                states = constraints.first_state[variable], constraints.first_state[variable + 1]
                for state in range(states[0], states[1]):
                    if domains.is_open[state] and not domains.is_supported[state]:
                        _close(constraints, domains, variable, state)
                    domains.is_supported[state] = False
        domains.is_pending[factor] = False
    return broken


@kernel(_nrt=False)
def _dive(
    constraints: Constraints,
    domains: Domains,
    order: Integers,
    preferences: Floats,
    found: Integers,
) -> bool:
    """Give each variable its favourite of the states that survive propagation, and never go back.

    Return whether that reached the end. Leaves the domains as they were.
    """
    first_state, root, is_alive = constraints.first_state, domains.counts[CLOSED], True
    for variable in order:
        first, end = first_state[variable], first_state[variable + 1]
        while is_alive:
            chosen, height = -1, domains.counts[CLOSED]
            for state in range(first, end):
                if domains.is_open[state] and (
                    chosen < 0 or preferences[state] > preferences[chosen]
                ):
                    chosen = state
            for state in range(first, end):
                if domains.is_open[state] and state != chosen:
                    _close(constraints, domains, variable, state)
            domains.counts[WORK] += 20
            if _propagate(constraints, domains) < 0:
                found[variable] = chosen - first
                break
            _reopen(domains, height)
            _close(constraints, domains, variable, chosen)
            is_alive = _propagate(constraints, domains) < 0
    _reopen(domains, root)
    return is_alive
