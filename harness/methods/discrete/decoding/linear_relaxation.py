"""The linear relaxation: the integer program's indicators may lie anywhere from 0 to 1.

Its value bounds the optimum from above, and a solution that is wholly integral is optimal. The
bound is worked out afresh from the solver's multipliers, so it holds whatever their tolerances.
"""

from dataclasses import replace

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate, Integers
from harness.kernels.messages.dual_ascent import FREE, decode_in_order, dual_bound, new_dual
from harness.kernels.search.local_moves import best_states
from harness.kernels.search.spin_sweeps import is_binary_pairwise
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.highs_process import Report
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.methods.discrete.decoding.program import MAX_COUNT, ProgramRun
from harness.problems.discrete.factors import gather_runs
from harness.running.budget import Budget
from harness.running.method import Trait

INTEGRAL = 1 - 1e-6  # ten times the solver's tolerance on feasibility


class LinearRelaxation(Decoder[DecodingRun]):
    """The relaxed program's bound, its rounded assignment, and the variables that are integral."""

    name = "linear-relaxation"
    traits = (Trait.BOUNDS, Trait.EXACT_ON_TREES)
    default_seconds = 10.0

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        return _Simplex(best, budget)


class _Simplex(ProgramRun):
    """A sample is a simplex iteration."""

    is_integer = False

    def __init__(self, best: Incumbent, budget: Budget) -> None:
        super().__init__(
            best,
            budget,
            solver="simplex",
            presolve="off",  # or a solve that is stopped early would leave no multipliers
            simplex_iteration_limit=min(budget.samples or MAX_COUNT, MAX_COUNT),
        )
        self._integral: Integers | None = None  # once solved: (V,) states, or FREE if fractional
        self._indicators = np.empty(0)  # once solved: one for each state

    def take(self, report: Report) -> None:
        best, graph, dual = self.best, self.best.graph, new_dual(self.best.graph)
        singles = np.flatnonzero(np.diff(graph.first_arc) == 1)
        own, _ = gather_runs(dual.first_shift, graph.first_arc[singles])
        dual.shifts[own] = graph.log_table[gather_runs(graph.first_entry, singles)[0]]
        if report.multipliers is not None:
            joint, _ = gather_runs(dual.first_shift, self.program.arcs)
            dual.shifts[joint] = -report.multipliers[graph.variable_count :] / self.program.scale
        best.tighten(dual_bound(graph, best.uses, dual))

        states, first_state = np.full(graph.variable_count, FREE), best.uses.first_state
        if report.status == "kOptimal" and report.indicators is not None:
            largest = best_states(report.indicators, first_state)
            is_integral = report.indicators[first_state[:-1] + largest] > INTEGRAL
            self._integral = np.where(is_integral, largest, FREE)
            self._indicators, states = report.indicators, self._integral.copy()
        decode_in_order(graph, best.uses, dual, np.flatnonzero(states == FREE), states)
        best.polish(states)

    def conclude(self) -> None:
        super().conclude()
        if not self.finished:
            self.take(Report())

    def estimate(self) -> Estimate:
        found, view = super().estimate(), self.best.simplified
        if self._integral is None:
            doubt = (
                f"The relaxation was not solved in {self.budget}. The bound holds, but is looser "
                "than its value. Try a larger budget, or `dual-decomposition`."
            )
            return (
                found if found.exact else replace(found, doubts=(Doubt(Code.NOT_CONVERGED, doubt),))
            )
        problem, is_fractional = self.best.problem, np.zeros(len(view.first_state) - 1, bool)
        is_fractional[view.variables[self._integral == FREE]] = True
        names, chosen = problem.quantities, view.first_state[:-1]
        chosen = chosen + view.assignments(np.maximum(self._integral, 0))
        integral = {
            names.variables[variable]: names.state[chosen[variable]]
            for variable in np.flatnonzero(~is_fractional).tolist()
        }
        fractional: dict[str, dict[str, float]] = {}
        indicators = view.marginals(self._indicators[: len(view.quantities)])
        for index in np.flatnonzero(is_fractional[names.variable]).tolist():
            states = fractional.setdefault(names.variables[names.variable[index]], {})
            states[names.state[index]] = max(0.0, float(indicators[index]))
        persists = is_binary_pairwise(problem.graph) or not is_fractional.any()
        note = f"{len(integral):,} of {len(is_fractional):,} variables came out integral."
        if integral and is_fractional.any():
            note += (
                " The model is binary and pairwise, so some optimum has their states."
                if persists
                else " Their states need not be those of any optimum."
            )
        details = {
            **found.details,
            "integral": integral,
            "fractional": fractional,
            "persistent": persists,
        }
        return replace(found, notes=(*found.notes, note), details=details)
