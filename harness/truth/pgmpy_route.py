"""pgmpy's variable elimination, called so that it is either right or declines.

Left to itself, pgmpy merges equal factors, prunes impossible evidence unseen, underflows, and may
plan a table of any size. So the evidence is sliced out and the tables are scaled here, from the
model's own arrays, and only its "greedy" contraction of a Markov network is used, once planned.
"""

from collections.abc import Iterable
from importlib import import_module
from itertools import chain, combinations
from math import isfinite, log, prod
from typing import Any, NamedTuple
from warnings import catch_warnings

import numpy as np

from harness.errors import Declined
from harness.estimate import Estimate, Floats
from harness.kernels.compiler import untimed, working_seconds
from harness.problems.discrete.factors import log_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import JOINT, MAP

MIN_SUM = 1e-280
MAX_FACTORS = 5000  # planning one contraction can take their number squared
MAX_JOINT_STATES = 2**20
MAX_AXES = 32
BYTES_PER_ENTRY = 24  # a contraction holds its two operands and its result
SECONDS_PER_FACTOR = 5e-5
FLOPS_PER_SECOND = 1e9
MIN_QUERIES = 5  # one slow query among the first says little of the others


class _Table(NamedTuple):
    scope: list[int]  # the model's variables, none observed
    entries: Floats  # the largest is 1
    log_scale: float


def pgmpy_declines(problem: DiscreteProblem, seconds: float) -> str | None:
    """Say why pgmpy cannot finish, where that is plain without starting it."""
    graph = problem.graph
    if graph.variable_count == 0:
        return "every variable is observed"
    if problem.task == MAP:
        is_small = graph.variable_count <= MAX_AXES
        if not (is_small and prod(graph.cardinality.tolist()) <= MAX_JOINT_STATES):
            return "the joint distribution is too large"
        return None
    always = np.count_nonzero(problem.child < 0)
    queries = len(problem.wanted or problem.free)
    if always > MAX_FACTORS or queries * (always + 10) * SECONDS_PER_FACTOR > seconds:
        return f"{queries:,} queries would take over {seconds:g} s"
    return None


def pgmpy_answer(problem: DiscreteProblem, seconds: float, memory: int) -> Estimate:
    """Return exact marginals, or the best assignment. Raises Declined; run it in a worker."""
    queries = Queries(problem, seconds, memory)
    if problem.task == MAP:
        joint, log_evidence = queries.ask(problem.free.tolist(), 1)
        best = np.unravel_index(joint.argmax(), joint.shape)
        value = log(joint[best]) + log_evidence
        return Estimate(assignment=np.array(best, np.int64), map_log_value=value, exact=True)
    if problem.task == JOINT:
        joint, log_evidence = queries.ask(list(problem.wanted or ()), 1)
        return Estimate(values=joint.ravel(), log_evidence=log_evidence, exact=True)
    values, first = np.full(problem.first_state[-1], np.nan), problem.first_state
    asked = np.searchsorted(problem.free, problem.wanted or problem.free)
    # Shuffled, so that the first queries foretell the time of the rest.
    for place in np.random.default_rng(0).permutation(asked):
        marginal, log_evidence = queries.ask([int(problem.free[place])], len(asked))
        values[first[place] : first[place + 1]] = marginal
    return Estimate(values=values, log_evidence=log_evidence, exact=True)


class Queries:
    def __init__(self, problem: DiscreteProblem, seconds: float, memory: int) -> None:
        with untimed(), catch_warnings(action="ignore"):  # it warns of its own old names
            import_module("pgmpy.inference")
        self._problem, self._seconds, self._memory = problem, seconds, memory
        self._started, self._asked = working_seconds(), 0
        factors = problem.model.factors
        self._scopes = [factors.scope_of(f).tolist() for f in range(factors.factor_count)]
        self._tables = [
            self._sliced(scope, factors.log_table_of(f)) for f, scope in enumerate(self._scopes)
        ]
        # A variable in no factor needs one, or pgmpy would not know its states.
        soft = {v: np.ones(factors.cardinality[v]) for v in _loose_variables(problem)}
        soft |= problem.likelihoods
        self._unary = [self._sliced([v], log_of(row)) for v, row in soft.items()]

    def _sliced(self, scope: list[int], log_table: Floats) -> _Table:
        evidence = self._problem.evidence
        log_table = log_table[tuple(evidence.get(variable, slice(None)) for variable in scope)]
        log_scale = float(log_table.max())
        free = [variable for variable in scope if variable not in evidence]
        return _Table(free, np.exp(log_table - log_scale), log_scale)

    def _needed(self, variables: list[int]) -> Iterable[int]:
        """Of a Bayesian network, keep the variables, all the evidence, and their ancestors."""
        problem = self._problem
        if not problem.is_directed:
            return range(len(self._tables))
        needed, new = set[int](), {*variables, *problem.evidence, *problem.likelihoods}
        while new:
            needed |= new
            new = set(chain.from_iterable(self._scopes[variable] for variable in new)) - needed
        return sorted(needed)

    def ask(self, variables: list[int], queries: int) -> tuple[Floats, float]:
        """Return these variables' joint posterior and the log evidence, as one of some queries."""
        tables = [self._tables[factor] for factor in self._needed(variables)] + self._unary
        log_scale = sum(table.log_scale for table in tables)
        tables = [table for table in tables if table.scope]
        self._plan(tables, variables, queries)
        with np.errstate(all="ignore"):
            sums = _eliminate(tables, variables)
        total = float(sums.sum())
        if not (isfinite(total) and total > MIN_SUM):
            raise Declined("its sums underflow" if total <= MIN_SUM else "its sums overflow")
        return sums / total, log(total) + log_scale

    def _plan(self, tables: list[_Table], variables: list[int], queries: int) -> None:
        """Ask for the path that pgmpy will take, whose cost is not the elimination width's."""
        from opt_einsum import contract_path

        if len(tables) > MAX_FACTORS or max(len(table.scope) for table in tables) > MAX_AXES:
            raise Declined("the model is too large for it")
        number = {variable: index for index, variable in enumerate(_variables_of(tables))}
        operands = [(table.entries, [number[v] for v in table.scope]) for table in tables]
        kept = [number[variable] for variable in variables]
        _, path = contract_path(*chain.from_iterable(operands), kept, optimize="greedy")
        if BYTES_PER_ENTRY * path.largest_intermediate > self._memory:
            raise Declined(f"it plans a table of {path.largest_intermediate:.2g} entries")
        self._asked += 1
        by_then = working_seconds() - self._started + float(path.opt_cost) / FLOPS_PER_SECOND
        if by_then * max(1, queries / max(self._asked, MIN_QUERIES)) > self._seconds:
            raise Declined(f"it would take over {self._seconds:g} s")


def _loose_variables(problem: DiscreteProblem) -> list[int]:
    return np.setdiff1d(problem.free, problem.model.factors.scope).tolist()


def _variables_of(tables: list[_Table]) -> Iterable[int]:
    return dict.fromkeys(chain.from_iterable(table.scope for table in tables))


def _eliminate(tables: list[_Table], variables: list[int]) -> Any:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteMarkovNetwork

    network = DiscreteMarkovNetwork()
    network.add_nodes_from(_variables_of(tables))
    for scope, entries, _ in tables:
        network.add_edges_from(combinations(scope, 2))
        network.add_factors(DiscreteFactor(scope, entries.shape, entries))
    engine = VariableElimination(network)
    return engine.query(variables, elimination_order="greedy", show_progress=False).values
