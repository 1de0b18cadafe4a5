"""The states, and pairs of states, that a SAT solver proves impossible though no table shows it.

In a planning model the first can settle most variables, and leave the rest narrow. With the
second, unit propagation sees most dead ends at once. Work is counted, and never timed.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from harness.estimate import Flags, Integers
from harness.kernels.compiler import untimed
from harness.kernels.search.clauses import formula_of
from harness.kernels.search.constraints import has_zeros, possible_states
from harness.kernels.search.sat import OPERATIONS_PER_ITEM, PROPAGATIONS_PER_CALL
from harness.problems.discrete.factors import Factors, owners_of, starts_of
from harness.problems.discrete.problem import DiscreteProblem

OPERATIONS_PER_PROPAGATION, OPERATIONS_PER_SOLVE = 100, 20_000  # these solves learn few clauses
PATIENCE = 200  # solves that prove nothing, beyond one for each proof, before pairs are given up
MAX_PAIRED_STATES = 2**14  # a bit for each pair then takes 32 MiB


def with_backbone(problem: DiscreteProblem, operations: float) -> DiscreteProblem:
    """Return the problem with tables that forbid what that many operations prove impossible.

    Its answers are the same. If nothing new is proved, it is the same object.
    """
    if not _is_affordable(graph := problem.graph, operations):
        return problem
    log_table = np.zeros(problem.first_state[-1])
    for state, holds in _Prover(graph, operations).examine([], possible_states(graph)):
        log_table[state] = -np.inf if holds is None else 0.0
    singles = graph.singles(log_table)
    if np.isneginf(singles.log_maxima()).any():
        raise problem.impossible()
    if not (proved := singles.subset(singles.log_minima() < 0)).factor_count:
        return problem
    child = np.concatenate((problem.child, np.full(proved.factor_count, -1)))
    return replace(problem, graph=graph.joined(proved), child=child)


def forbidden_pairs(graph: Factors, order: Integers, operations: float) -> Integers:
    """Return states (pairs, 2) that never hold together. Early variables are examined first."""
    ranks, pairs = np.argsort(order)[owners_of(starts_of(graph.cardinality))], []
    if len(ranks) <= MAX_PAIRED_STATES and _is_affordable(graph, operations):
        prover, patience = _Prover(graph, operations), PATIENCE
        seen_with = np.zeros((len(ranks), -(-len(ranks) // 8)), np.uint8)
        for first in np.argsort(ranks, kind="stable").tolist():
            if patience < 0 or prover.propagations_left < 1:
                break
            is_unseen = (ranks > ranks[first]) & (np.unpackbits(seen_with[first]) == 0)[
                : len(ranks)
            ]
            for second, holds in prover.examine([first], is_unseen):
                if holds is None:
                    pairs.append((first, second))
                else:
                    seen_with[holds] |= np.packbits(holds)
                patience += 1 if holds is None else -1
    return np.array(pairs, np.int64).reshape(-1, 2)


def _is_affordable(graph: Factors, operations: float) -> bool:
    loading = OPERATIONS_PER_ITEM * len(graph.log_table)
    return has_zeros(graph) and loading < operations and bool(find_spec("pysat"))


class _Prover:
    def __init__(self, graph: Factors, operations: float) -> None:
        with untimed():
            from pysat.solvers import Minisat22

        formula = formula_of(graph)
        self._solver, self._of_state = Minisat22(formula.clauses()), formula.of_state
        self._operations = operations - OPERATIONS_PER_ITEM * len(formula.literals)

    @property
    def propagations_left(self) -> float:
        made = self._solver.accum_stats()["propagations"]
        return self._operations / OPERATIONS_PER_PROPAGATION - made

    def examine(self, given: list[int], is_unseen: Flags) -> Iterator[tuple[int, Flags | None]]:
        """Solve for each flagged state with those given, unless an earlier solve has decided it.

        Yield it with the states that hold in the solution, or with None if there is none.
        """
        solver, of_state = self._solver, self._of_state
        assumed = of_state[given].tolist()
        while is_unseen.any() and (left := self.propagations_left) >= 1:
            self._operations -= OPERATIONS_PER_SOLVE
            is_consistent, implied = solver.propagate(assumed) if assumed else (True, [])
            is_unseen &= is_consistent & ~self._flags(implied)[-of_state]
            if not is_unseen[state := int(is_unseen.argmax())]:
                return
            is_unseen[state], literals = False, [*assumed, int(of_state[state])]
            solver.prop_budget(int(min(left, PROPAGATIONS_PER_CALL)))
            is_possible = solver.solve_limited(literals, expect_interrupt=True)
            if is_possible:
                holds = self._flags(solver.get_model())[of_state]
                is_unseen &= ~holds
                solver.set_phases(of_state[is_unseen].tolist())  # so that few solves show them all
                self._operations -= OPERATIONS_PER_ITEM * len(of_state)
                yield state, holds
            elif is_possible is not None:
                solver.add_clause([-literal for literal in literals])
                yield state, None

    def _flags(self, literals: list[int]) -> Flags:
        """Return an array to be indexed by literals: negative ones count from its end."""
        flags = np.zeros(2 * len(self._of_state) + 1, bool)
        flags[literals] = True
        return flags
