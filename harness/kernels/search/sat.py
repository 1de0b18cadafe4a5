"""Assignments of positive probability from MiniSat, through PySAT."""

from importlib.util import find_spec

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Floats, Integers
from harness.kernels.compiler import untimed
from harness.kernels.search.clauses import formula_of
from harness.kernels.search.local_moves import best_states
from harness.problems.discrete.factors import starts_of
from harness.problems.discrete.problem import DiscreteProblem

OPERATIONS_PER_PROPAGATION = 200  # with its share of the clause learning
OPERATIONS_PER_ITEM = 300  # a literal or a state that passes through Python
PROPAGATIONS_PER_CALL = 10**6  # Ctrl-C is noticed between calls


class SatSolver:
    """Keeps what it learns between solves. Its work is counted, so no result rests on the clock."""

    def __init__(self, problem: DiscreteProblem) -> None:
        if not find_spec("pysat"):
            raise NoAnswer(
                "Finding an assignment of positive probability needs a SAT solver here: "
                "pip install python-sat"
            )
        with untimed():
            from pysat.solvers import Minisat22

        formula = formula_of(problem.graph)
        self._problem, self._of_state = problem, formula.of_state
        self._first_state = starts_of(problem.graph.cardinality)
        self._solver = Minisat22(formula.clauses())
        self.operations = 0

    def solve(self, preferences: Floats, operations: float) -> Integers | None:
        """Try each variable's favourite of the states (Q,) first. None if operations run out."""
        solver, of_state, firsts = self._solver, self._of_state, self._first_state[:-1]
        preferences = np.nan_to_num(preferences)  # so that a state that holds beats any other
        favourites = of_state[firsts + best_states(preferences, self._first_state)]
        phases = -np.arange(1, of_state.max() + 1)
        phases[np.abs(favourites) - 1] = favourites
        solver.set_phases(phases.tolist())
        self.operations += OPERATIONS_PER_ITEM * len(phases)
        # Even a formula with no conflict needs a propagation for each Boolean.
        left, is_satisfied = operations / OPERATIONS_PER_PROPAGATION + 2 * len(phases), None
        while is_satisfied is None and left >= 1:
            before = solver.accum_stats()["propagations"]
            solver.prop_budget(int(min(left, PROPAGATIONS_PER_CALL)))
            # With this flag PySAT leaves Python's handler of Ctrl-C in place.
            is_satisfied = solver.solve_limited(expect_interrupt=True)
            used = max(solver.accum_stats()["propagations"] - before, 1)
            left, self.operations = left - used, self.operations + OPERATIONS_PER_PROPAGATION * used
        if is_satisfied is None:
            return None
        if not is_satisfied:
            raise self._problem.impossible()
        model = solver.get_model()
        phases[: len(model)] = model
        holds = phases[np.abs(of_state) - 1] == of_state
        return best_states(np.where(holds, preferences, -np.inf), self._first_state)
