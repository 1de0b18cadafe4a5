"""Exact marginals of many cases at once: one plan of elimination, with a case in each lane.

A variable that every case observes is sliced out of the tables. One that only some observe gets a
reading: a further variable, always given, which names its state or says that it is unobserved.
"""

from functools import partial
from math import exp, inf, log
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Flags, Floats, Integers
from harness.kernels.elimination.clique_plan import plan_cliques
from harness.kernels.elimination.cliques import sum_out
from harness.kernels.elimination.order_search import Order, find_order
from harness.kernels.sampling.lane_step import make_lanes
from harness.kernels.search.simplify import Simplified, ancestral_closure, simplify
from harness.problems.discrete.factors import Factors, log_of, owners_of, pack_factors, starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.costs import LAST_CACHE_BYTES, VECTOR_LANES, lanes_for

MAX_ENTRIES = 2e6  # over all the tables: one vector of lanes then takes about 400 MB
OPERATIONS_PER_ENTRY = 3.0  # of both passes, in one lane
SEARCH_SHARE, MAX_SEARCH_OPERATIONS = 0.03, 5e8  # of the passes; orders hardly improve after that
MIN_SEARCHED_OPERATIONS = 1e9  # less work than this is done before the search could be compiled
SEARCH_GAIN = 16  # the most by which so short a search shrinks a greedy order's tables


class CasePlan(NamedTuple):
    simplified: Simplified
    is_given: Flags  # over its variables: those that every case observes
    read: Integers  # those that only some do
    is_constant: Flags  # over its factors: those with only given variables
    order: Order  # of the variables that are not given

    @property
    def operations(self) -> float:
        """Those of one case, or infinity if the tables are too large."""
        readings = np.square(self.simplified.graph.cardinality[self.read]).sum()
        entries = exp(self.order.log_total)
        return OPERATIONS_PER_ENTRY * entries if max(entries, readings) <= MAX_ENTRIES else inf


def plan_cases(problem: DiscreteProblem, observers: Integers, cases: int) -> CasePlan:
    """The problem holds the shared evidence, and `observers` (V,) count each variable's cases."""
    simplified = simplify(problem, ancestral_closure(problem, problem.is_asked | (observers > 0)))
    observers = observers[simplified.variables]
    is_given = observers == cases
    rest = simplified.graph.sliced(np.where(is_given, 0, -1))
    is_constant = np.diff(rest.first_arc) == 0
    search = partial(find_order, rest.subset(~is_constant), log_cap=log(SEARCH_GAIN * MAX_ENTRIES))
    order, per_entry = search(0.0, SeedSequence(0)), OPERATIONS_PER_ENTRY * cases
    if per_entry * exp(order.log_total) > MIN_SEARCHED_OPERATIONS:
        effort = SEARCH_SHARE * per_entry
        order = search(
            MAX_SEARCH_OPERATIONS, SeedSequence(0), effort_per_entry=effort, first_pass=order
        )
    read = np.flatnonzero((observers > 0) & ~is_given)
    return CasePlan(simplified, is_given, read, is_constant, order)


class CaseLanes:
    """A plan with its memory. It answers up to `width` cases in a call."""

    def __init__(self, plan: CasePlan, cases: int) -> None:
        self._plan, graph = plan, plan.simplified.graph
        whole = _with_readings(graph, plan.read)
        block = np.flatnonzero(~plan.is_given)[plan.order.variables]
        self._cliques = plan_cliques(whole, [block], round(exp(plan.order.log_largest)))
        self.width = min(lanes_for(LAST_CACHE_BYTES / 8 / self._cliques.rows, VECTOR_LANES), cases)
        self._lanes = make_lanes(whole.cardinality, self.width, SeedSequence(0))
        self._work = self._cliques.workspace(self._lanes)
        self._constants = graph.subset(plan.is_constant)
        self._first_state = starts_of(graph.cardinality)
        # For each of the problem's quantities, its state in the simplified graph.
        self._state = np.zeros(len(plan.simplified.settled), np.int64)
        self._state[plan.simplified.quantities] = (
            np.arange(self._first_state[-1]) - self._first_state[owners_of(self._first_state)]
        )
        self._is_ruled_out = plan.simplified.settled == 0
        self._is_ruled_out[plan.simplified.quantities] = False

    def answer(self, observed: Integers) -> tuple[Floats, Floats]:
        """From states (V, cases), -1 where unobserved, to marginals (Q, cases) and log evidence.

        An impossible case has a log evidence of minus infinity, and marginals of no meaning.
        """
        simplified, is_given, read, _, _ = self._plan
        lanes, width, count = self._lanes, observed.shape[1], len(is_given)
        is_seen = observed >= 0
        quantity = simplified.first_state[:-1, None] + np.maximum(observed, 0)
        states = self._state[quantity[simplified.variables]]
        lanes.states[:count, :width] = states
        lanes.states[count:, :width] = (states[read] + 1) * is_seen[simplified.variables[read]]
        lanes.log_weights[:width] = simplified.log_constant + self._log_constants(states)

        found = np.zeros((self._first_state[-1], width))
        found[self._first_state[:-1][is_given, None] + states[is_given], np.arange(width)] = 1.0
        sum_out(self._cliques, lanes, self._work, width, found)
        # Rounding could leave an observed state's probability just off 1.
        sums = np.add.reduceat(found, self._first_state[:-1])
        found /= np.repeat(np.where(sums > 0, sums, 1.0), simplified.graph.cardinality, axis=0)

        marginals = np.repeat(simplified.settled[:, None], width, axis=1)
        marginals[simplified.quantities] = found
        is_ruled_out = (self._is_ruled_out[quantity] & is_seen).any(axis=0)
        return marginals, np.where(is_ruled_out, -inf, lanes.log_weights[:width])

    def _log_constants(self, states: Integers) -> Floats:
        factors = self._constants
        shifts = states[factors.scope] * factors.strides()[:, None]
        entries = factors.first_entry[:-1, None] + np.add.reduceat(shifts, factors.first_arc[:-1])
        return factors.log_table[entries].sum(axis=0)


def _with_readings(graph: Factors, read: Integers) -> Factors:
    """A reading's state 0 allows every state of its variable, and state s + 1 only s."""
    counts = graph.cardinality[read]
    cardinality = np.append(graph.cardinality, counts + 1)
    scopes = list(enumerate(read.tolist(), graph.variable_count))
    tables = (log_of(np.vstack((np.ones(count), np.eye(count)))) for count in counts)
    return Factors(cardinality, *graph[1:]).joined(pack_factors(cardinality, scopes, tables))
