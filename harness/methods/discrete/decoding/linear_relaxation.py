"""The linear relaxation: the integer program's indicators may lie anywhere from 0 to 1.

Its value bounds the optimum from above, and a solution that is wholly integral is optimal. The
bound is worked out afresh from the solver's multipliers, so it holds whatever their tolerances.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from harness.estimate import Estimate, Flags
from harness.kernels.dual_ascent import FREE, decode_in_order, dual_bound, new_dual
from harness.kernels.spins import is_binary_pairwise
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.methods.discrete.decoding.program import MOST_COUNT, ProgramDecoder, ProgramRun
from harness.problems.discrete.factors import gather_runs
from harness.running.budget import Budget

INTEGRAL = 1 - 1e-6


class LinearRelaxation(ProgramDecoder):
    """The relaxed program's bound, its rounded assignment, and the variables that are integral."""

    name = "linear-relaxation"

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        return _Simplex(best, budget)


class _Simplex(ProgramRun):
    """A sample is a simplex iteration."""

    def __init__(self, best: Incumbent, budget: Budget) -> None:
        super().__init__(best, budget, is_integer=False)
        self._is_integral: Flags | None = None  # for each of the graph's variables, once solved
        # Stopped early, a presolved program would leave no multipliers for the bound.
        self.set(solver="simplex", presolve="off")
        if budget.samples:
            self.set(simplex_iteration_limit=min(budget.samples, MOST_COUNT))
            self.solver.cbSimplexInterrupt.subscribe(self._on_iteration)
        best.tighten(self.program.ceiling)

    def _on_iteration(self, event: Any) -> None:
        event.interrupt(self.is_stopping)

    def collect(self, status: str) -> None:
        best, solution = self.best, self.solver.getSolution()
        graph, dual = best.graph, new_dual(best.graph)
        self.samples = max(self.solver.getInfo().simplex_iteration_count, 0)
        singles = np.flatnonzero(np.diff(graph.first_arc) == 1)
        own, _ = gather_runs(dual.first_shift, graph.first_arc[singles])
        dual.shifts[own] = graph.log_table[gather_runs(graph.first_entry, singles)[0]]
        if solution.dual_valid:
            multipliers = np.asarray(solution.row_dual)[graph.variable_count :]
            joint, _ = gather_runs(dual.first_shift, self.program.arcs)
            dual.shifts[joint] = -multipliers / self.program.scale
        best.tighten(dual_bound(graph, best.uses, dual))

        states = np.full(graph.variable_count, FREE)
        if status == "kOptimal":
            columns, first_state = np.asarray(solution.col_value), best.uses.first_state
            rounded = self.rounded(columns)
            self._is_integral = columns[first_state[:-1] + rounded] > INTEGRAL
            states[self._is_integral] = rounded[self._is_integral]
        self._kept = states.copy()
        decode_in_order(graph, best.uses, dual, np.flatnonzero(states == FREE), states)
        best.polish(states)

    def estimate(self) -> Estimate:
        found, view = super().estimate(), self.best.simplified
        if self._is_integral is None:
            doubt = (
                f"The relaxation was not solved in {self.budget}. The bound holds, but is looser "
                "than its value. Try a larger budget, or `dual-decomposition`."
            )
            return found if found.exact else replace(found, doubts=(doubt,))
        problem, is_fractional = self.best.problem, np.zeros(len(view.first_state) - 1, bool)
        is_fractional[view.variables[~self._is_integral]] = True
        names, chosen = problem.quantities, view.first_state[:-1]
        chosen = chosen + view.assignments(np.maximum(self._kept, 0))
        integral = {
            names.variables[variable]: names.state[chosen[variable]]
            for variable in np.flatnonzero(~is_fractional).tolist()
        }
        persists = is_binary_pairwise(problem.graph) or not is_fractional.any()
        note = f"{len(integral):,} of {len(is_fractional):,} variables came out integral."
        if integral and is_fractional.any():
            note += (
                " The model is binary and pairwise, so some optimum has their states."
                if persists
                else " Their states need not be those of any optimum."
            )
        details = {**found.details, "integral": integral, "persistent": persists}
        return replace(found, notes=(*found.notes, note), details=details)
