"""Dual decomposition by sequential reweighted message passing: TRW-S, for factors of any size.

Its bound is valid after any number of iterations, and is never below the linear relaxation's. It
can stall above that, except on binary pairwise models. Where it meets the value, that is a proof.
"""

from dataclasses import replace
from math import inf

import numpy as np
from pydantic import NonNegativeFloat

from harness.estimate import Estimate, Integers
from harness.kernels import dual_ascent
from harness.kernels.neighbours import neighbours_of, sweep
from harness.kernels.propagation import plan_sweep
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.problems.numbers import Count
from harness.running.budget import Budget

OPERATIONS_PER_ARC = 25
EARLY_CHECKS, ITERATIONS_PER_CHECK = 4, 8  # a check decodes, and costs about two iterations
FIRST_JUDGED = 16  # iterations before the bound can be said to have stalled


class DualDecomposition(Decoder):
    """Message passing that lowers an upper bound, and decodes assignments on the way."""

    name = "dual-decomposition"

    # It has converged when the later half of its iterations closed less than this share of the gap.
    tolerance: NonNegativeFloat = 1e-6
    max_iterations: Count = 100_000

    def improve(self, best: Incumbent, budget: Budget) -> "DualRun":
        return DualRun(self, best, budget)


class DualRun(DecodingRun):
    """An iteration is a pass along the order and a pass back."""

    def __init__(self, method: DualDecomposition, best: Incumbent, budget: Budget) -> None:
        super().__init__(best, budget)
        graph, self._tolerance = best.graph, method.tolerance
        self._most = min(method.max_iterations, budget.samples or method.max_iterations)
        self.dual = dual_ascent.new_dual(graph)
        self._passes = dual_ascent.plan_passes(graph, best.uses, *_order(best))
        work = np.diff(graph.first_entry) @ np.diff(graph.first_arc)
        self._stretch = budget.samples_per_stretch(2 * work + OPERATIONS_PER_ARC * len(graph.scope))
        self._checked, self._has_converged = 0, False
        self._milestone, self._bound_then = FIRST_JUDGED // 2, inf

    def advance(self, spent: float) -> None:
        is_early = self.samples < EARLY_CHECKS
        next_check = min(
            2 * self._checked if is_early else self._checked + ITERATIONS_PER_CHECK, self._most
        )
        until = min(max(next_check, 1), self.samples + self._stretch)
        for _ in range(until - self.samples):
            for direction in self._passes:
                dual_ascent.pass_messages(self.best.graph, self.best.uses, self.dual, direction)
        self.samples = until
        if until >= next_check:
            self.conclude()
            self.finished = self.best.is_proven or self._has_converged or until >= self._most

    def conclude(self) -> None:
        if self._checked == self.samples:
            return
        best, self._checked = self.best, self.samples
        parts = best.graph, best.uses, self.dual
        best.tighten(bound := dual_ascent.dual_bound(*parts))
        # Against the last pass, whose messages have summed up all that is still undecided.
        states = np.full(best.graph.variable_count, dual_ascent.FREE)
        dual_ascent.decode_in_order(*parts, self._passes[0].order, states)
        best.polish(states)
        if self.samples >= self._milestone:
            self._has_converged = self._bound_then - bound < self._tolerance * (bound - best.value)
            self._milestone, self._bound_then = 2 * self.samples, bound

    def estimate(self) -> Estimate:
        found = super().estimate()
        converged = bool(self._has_converged or found.exact)
        return replace(found, details={**found.details, "converged": converged})


def _order(best: Incumbent) -> tuple[Integers, bool]:
    """Return the model's own order or, for a forest, one from the leaves in; and which it is."""
    graph, count = best.graph, best.graph.variable_count
    if len(graph.scope) < count + graph.factor_count and plan_sweep(graph).is_forest:
        return sweep(neighbours_of(graph), np.arange(count))[0][::-1].copy(), True
    return np.argsort(np.argsort(best.problem.order)[best.simplified.variables]), False
