"""Weighted model counting by Ganak: search with clause learning and a cache of components.

One count gives ln Z, and one more the probability of each state that is not tied to another.
Ganak has no limit of its own on time or memory, so it runs in a process that can be ended.
"""

from contextlib import suppress
from importlib.util import find_spec
from itertools import combinations, pairwise
from math import inf, log
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.estimate import Doubt, Estimate, Floats, Integers
from harness.kernels.search.clauses import formula_of
from harness.kernels.search.simplify import ancestral_closure, simplify
from harness.methods.discrete.bounds import crude_bounds
from harness.methods.discrete.exact.planning import DEFAULT_SECONDS
from harness.problems.discrete.factors import Factors, owners_of, starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import Cost
from harness.running.method import Guarantee, Method, Run
from harness.running.phases import SET_UP_SHARE
from harness.running.servers import Server

# Nothing counts Ganak's work, so with no clock it gets only what it is sure to finish.
MAX_UNTIMED_ASSIGNMENTS = 2**20
OPERATIONS_PER_ENTRY = 1000  # to turn a table into clauses, and send them
MAX_LOG_RATIO = 1400.0  # within a table: a literal and its negation each hold half in a double
POLL_SECONDS = 0.02


def is_mostly_constraints(graph: Factors) -> bool:
    """Say whether at least half of the tables that join variables hold zeros."""
    holds_zero = (graph.log_minima() == -np.inf)[np.diff(graph.first_arc) > 1]
    return bool(holds_zero.any() and holds_zero.mean() >= 0.5)


class ModelCounting(Method[DiscreteProblem]):
    """Ganak's exact weighted count, for models that are mostly constraints, at any width."""

    name = "model-counting"
    guarantee = Guarantee.EXACT
    default_seconds = DEFAULT_SECONDS

    def declines(self, problem: DiscreteProblem) -> str | None:
        if not is_mostly_constraints(problem.graph):
            return "needs zeros in at least half of the tables that join variables"
        if not (find_spec("pyganak") and find_spec("pysat")):
            return "needs the packages pyganak and python-sat, which not every platform has"
        return None

    def cost(self, problem: DiscreteProblem) -> Cost:
        graph = problem.graph
        pairs = int(graph.cardinality @ graph.cardinality)
        return Cost(OPERATIONS_PER_ENTRY * (len(graph.log_table) + pairs), 0.0)

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        budget.require_set_up(operations := self.cost(problem).operations)
        budget.require_memory(operations / 10, "its clauses", "Try a sampler.")
        return _CountingRun(problem, budget)


class _CountingRun(Run):
    def __init__(self, problem: DiscreteProblem, budget: Budget) -> None:
        asked = problem.quantities.asked[problem.first_state[:-1]]
        self._budget, self._view = budget, simplify(problem, ancestral_closure(problem, asked))
        graph = self._view.graph
        if budget.samples and np.log(graph.cardinality).sum() > log(MAX_UNTIMED_ASSIGNMENTS):
            raise Declined("needs a budget of seconds for a model this large")
        lower, upper = crude_bounds(problem, SET_UP_SHARE * budget.operations(1))
        if lower is None:
            raise NoAnswer("A SAT solver found no assignment of positive probability in time.")
        self._of_state, booleans, clauses, log_weights, log_scale = _weighted_formula(graph)
        self._log_scale = log_scale + self._view.log_constant
        is_asked = problem.quantities.asked[self._view.quantities]
        wanted = np.unique(np.abs(self._of_state[is_asked])).tolist()
        bracket = lower - self._log_scale, upper - self._log_scale
        self._replies: list[Any] = []  # ln Z, the number of further counts, and their results
        self._server = Server(Path(__file__).with_name("ganak_server.py"))
        self._server.send((booleans, clauses, log_weights, bracket, wanted))
        self._failure, self._first_count = f"it ran out of its {budget}", 0.0

    def advance(self, spent: float) -> None:
        try:
            reply = self._server.receive(POLL_SECONDS)
        except ChildProcessError as cause:
            self._failure, self.finished = f"its process ended ({cause})", True
            return
        if reply is not None:
            self._replies.append(reply)
            self._first_count = self._first_count or spent
        self.finished = len(self._replies) == 3
        if len(self._replies) == 2 and (needed := self._replies[1]) * self._first_count > 1:
            self._failure = f"its {needed:,} further counts would not fit in {self._budget}"
            self.finished = True
        with suppress(psutil.Error):
            if psutil.Process(self._server.process.pid).memory_info().rss > self._budget.memory:
                self._failure = f"it ran out of its {self._budget.memory / 2**20:,.0f} MiB"
                self.finished = True

    def estimate(self) -> Estimate:
        self._server.end()
        if not self._replies:
            raise NoAnswer(f"Ganak has no count: {self._failure}.")
        log_evidence = self._replies[0] + self._log_scale
        if len(self._replies) == 3:
            values = self._view.marginals(self._probabilities(self._replies[2]))
            return Estimate(values=values, log_evidence=log_evidence, exact=True)
        text = (
            f"Ganak has the exact log evidence, but no marginals: {self._failure}. "
            "Ask for a few variables, or try `auto`."
        )
        return Estimate(
            log_evidence=log_evidence,
            log_evidence_standard_error=0.0,
            lower_bound=log_evidence,
            upper_bound=log_evidence,
            doubts=(Doubt(Code.INCOMPLETE, text),),
        )

    def _probabilities(self, of_boolean: dict[int, float]) -> Floats:
        true = np.array([of_boolean.get(abs(each), np.nan) for each in self._of_state.tolist()])
        return np.where(self._of_state > 0, true, 1 - true)


def _weighted_formula(
    graph: Factors,
) -> tuple[Integers, int, list[list[int]], dict[int, float], float]:
    """Return the states' literals, the Booleans, the clauses, literals' log weights and a scale.

    Each entry that is neither zero nor its table's largest gets a Boolean that is true just when
    the entry is the one in use. For a table on one variable, that is the state's own literal.
    """
    formula, first_state, maxima = (
        formula_of(graph),
        starts_of(graph.cardinality),
        graph.log_maxima(),
    )
    of_state, booleans, clauses = formula.of_state, formula.boolean_count, formula.clauses()
    for first, end in pairwise(first_state.tolist()):
        if end - first > 2:
            clauses += map(list, combinations((-of_state[first:end]).tolist(), 2))
    factors, depths = owners_of(graph.first_entry), dict[int, float]()
    below = graph.log_table - maxima[factors]
    for entry in np.flatnonzero((below < 0) & (below > -inf)).tolist():
        scope, place = graph.scope_of(factors[entry]), entry - graph.first_entry[factors[entry]]
        states = np.unravel_index(place, graph.cardinality[scope])
        literals = of_state[first_state[scope] + states].tolist()
        literal = literals[0]
        if len(literals) > 1 or depths.get(literal, 0.0) + below[entry] < -MAX_LOG_RATIO:
            booleans = literal = booleans + 1
            clauses += [[-literal, each] for each in literals]
            clauses.append([literal, *(-each for each in literals)])
        depths[literal] = depths.get(literal, 0.0) + float(below[entry])
    if min(depths.values(), default=0.0) < -MAX_LOG_RATIO:
        raise Declined("has a table whose entries differ by more than Ganak's weights can")
    log_weights, log_scale = dict[int, float](), float(maxima.sum())
    for boolean in {abs(literal) for literal in depths}:
        true, false = depths.get(boolean, 0.0), depths.get(-boolean, 0.0)
        log_weights |= {boolean: (true - false) / 2, -boolean: (false - true) / 2}
        log_scale += (true + false) / 2
    return of_state, booleans, clauses, log_weights, log_scale
