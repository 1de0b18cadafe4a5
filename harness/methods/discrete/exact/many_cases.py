"""Exact marginals of many cases at once: one plan of elimination, with a case in each lane.

A variable that every case observes is sliced out of the tables. One that only some observe gets a
reading: a further variable, always given, which names its state or says that it is unobserved.
Where the tables are large and few of their entries agree with a case, the cases take turns in the
same plan instead, and visit only those entries.
"""

from functools import partial
from math import exp, inf, log
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Flags, Floats, Integers
from harness.kernels.elimination.clique_plan import plan_cliques
from harness.kernels.elimination.cliques import sum_out
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import Order, find_order
from harness.kernels.elimination.sliced_cliques import sum_out_sliced
from harness.kernels.sampling.lane_step import make_lanes
from harness.kernels.search.simplify import Simplified, ancestral_closure, simplify
from harness.problems.discrete.factors import Factors, log_of, owners_of, pack_factors, starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.costs import LAST_CACHE_BYTES, VECTOR_LANES, lanes_for

MAX_LANE_ENTRIES, MAX_ENTRIES = 2e6, 1e7  # over all the tables; either takes about 400 MB
# Of both passes: for an entry in a lane, and for an entry and a clique when cases take turns.
LANE_OPERATIONS, SLICED_OPERATIONS, CLIQUE_OPERATIONS = 3.0, 12.0, 200.0
SET_UP_OPERATIONS = 10.0  # for each entry
SEARCH_SHARE, MAX_SEARCH_OPERATIONS = 0.03, 5e8  # of the passes; orders hardly improve after that
MIN_SEARCHED_OPERATIONS = 1e9  # less work than this is done before the search could be compiled
SEARCH_GAIN = 16  # the most by which so short a search shrinks a greedy order's tables


class CasePlan(NamedTuple):
    simplified: Simplified
    is_given: Flags  # over its variables: those that every case observes
    read: Integers  # those that only some do
    is_constant: Flags  # over its factors: those with only given variables
    order: Order  # of the variables that are not given
    is_sliced: bool  # whether the cases take turns
    operations: float  # of one case; infinite if the tables are too large


def plan_cases(problem: DiscreteProblem, observers: Integers, cases: int) -> CasePlan:
    """The problem holds the shared evidence, and `observers` (V,) count each variable's cases."""
    simplified = simplify(problem, ancestral_closure(problem, problem.is_asked | (observers > 0)))
    observers = observers[simplified.variables]
    is_given = observers == cases
    rest = simplified.graph.sliced(np.where(is_given, 0, -1))
    is_constant = np.diff(rest.first_arc) == 0
    rest = rest.subset(~is_constant)
    search = partial(find_order, rest, log_cap=log(SEARCH_GAIN * MAX_ENTRIES))
    order, per_entry = search(0.0, SeedSequence(0)), LANE_OPERATIONS * cases
    if per_entry * exp(order.log_total) > MIN_SEARCHED_OPERATIONS:
        effort = SEARCH_SHARE * per_entry
        order = search(
            MAX_SEARCH_OPERATIONS, SeedSequence(0), effort_per_entry=effort, first_pass=order
        )
    read = np.flatnonzero((observers > 0) & ~is_given)
    entries, readings = exp(order.log_total), np.square(simplified.graph.cardinality[read]).sum()
    side_by_side = in_turns = inf
    if max(entries, readings) <= MAX_LANE_ENTRIES:
        side_by_side = LANE_OPERATIONS * entries
    if entries <= MAX_ENTRIES:
        agreeing = _agreeing_entries(rest, order, observers[~is_given] / cases)
        in_turns = SLICED_OPERATIONS * agreeing + CLIQUE_OPERATIONS * rest.variable_count
    operations = min(side_by_side, in_turns) + SET_UP_OPERATIONS * entries / cases
    return CasePlan(
        simplified, is_given, read, is_constant, order, in_turns < side_by_side, operations
    )


def _agreeing_entries(graph: Factors, order: Order, share_observed: Floats) -> float:
    """Return how many entries agree with a case on average, if its blanks fall independently."""
    tree = order.tree(neighbours_of(graph))
    states = (share_observed + (1 - share_observed) * graph.cardinality)[order.variables]
    is_member = np.arange(tree.separator.shape[1]) < tree.width[:, None]
    return float(states @ states[tree.separator * is_member].prod(axis=1, where=is_member))


class CaseLanes:
    """A plan with its memory. It answers up to `width` cases in a call."""

    def __init__(self, plan: CasePlan, cases: int) -> None:
        self._plan, graph = plan, plan.simplified.graph
        whole = graph if plan.is_sliced else _with_readings(graph, plan.read)
        block = np.flatnonzero(~plan.is_given)[plan.order.variables]
        self._cliques = plan_cliques(whole, [block], round(exp(plan.order.log_largest)))
        self.width = min(lanes_for(LAST_CACHE_BYTES / 8 / self._cliques.rows, VECTOR_LANES), cases)
        self._lanes = make_lanes(whole.cardinality, self.width, SeedSequence(0))
        self._work = np.empty(self._cliques.rows * (1 if plan.is_sliced else self.width))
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
        simplified, is_given, width = self._plan.simplified, self._plan.is_given, observed.shape[1]
        is_seen = observed >= 0
        quantity = simplified.first_state[:-1, None] + np.maximum(observed, 0)
        states = self._state[quantity[simplified.variables]]
        log_evidence = simplified.log_constant + self._log_constants(states)
        states[~is_seen[simplified.variables] & ~is_given[:, None]] = -1
        eliminate = self._in_turns if self._plan.is_sliced else self._side_by_side
        found = eliminate(states, log_evidence)  # which it adds to
        found[self._first_state[:-1][is_given, None] + states[is_given], np.arange(width)] = 1.0
        # Rounding could leave an observed state's probability just off 1.
        sums = np.add.reduceat(found, self._first_state[:-1])
        found /= np.repeat(np.where(sums > 0, sums, 1.0), simplified.graph.cardinality, axis=0)

        marginals = np.repeat(simplified.settled[:, None], width, axis=1)
        marginals[simplified.quantities] = found
        is_ruled_out = (self._is_ruled_out[quantity] & is_seen).any(axis=0)
        return marginals, np.where(is_ruled_out, -inf, log_evidence)

    def _side_by_side(self, states: Integers, log_evidence: Floats) -> Floats:
        lanes, (count, width) = self._lanes, states.shape
        lanes.states[:count, :width] = np.maximum(states, 0)
        lanes.states[count:, :width] = states[self._plan.read] + 1
        found = np.zeros((self._first_state[-1], width))
        sum_out(self._cliques, lanes._replace(log_weights=log_evidence), self._work, width, found)
        return found

    def _in_turns(self, states: Integers, log_evidence: Floats) -> Floats:
        found = np.zeros((states.shape[1], self._first_state[-1]))
        entries = np.empty(self._cliques.largest_table, np.int64)
        sum_out_sliced(self._cliques, states.T.copy(), self._work, entries, log_evidence, found)
        return found.T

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
