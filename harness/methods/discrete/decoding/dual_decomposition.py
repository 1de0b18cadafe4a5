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
ITERATIONS_PER_CHECK = 16  # at most. A check decodes twice, and costs a few iterations
# A bound can stand still for a while and then fall, so wait that many iterations, or that share.
PATIENCE, PATIENCE_SHARE = 32, 0.05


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
        self._parts = graph, best.uses, self.dual
        self._passes = dual_ascent.plan_passes(graph, best.uses, *_order(best))
        work = np.diff(graph.first_entry) @ np.diff(graph.first_arc)
        operations = 2 * work + OPERATIONS_PER_ARC * len(graph.scope)
        self._stretch = budget.samples_per_stretch(operations)
        self._patience = min(PATIENCE, PATIENCE_SHARE * budget.expected_samples(operations))
        self._checked, self._has_converged = 0, False
        self._milestone, self._bound_then = 1, inf

    def advance(self, spent: float) -> None:
        wait = min(max(self._checked, 1), ITERATIONS_PER_CHECK)
        next_check = min(self._checked + wait, self._most)
        for _ in range(min(self._stretch, next_check - self.samples)):
            self.samples += 1
            dual_ascent.pass_messages(*self._parts, self._passes[0])
            if self.samples == next_check:
                self._decode(self._passes[1].order)
            dual_ascent.pass_messages(*self._parts, self._passes[1])
        if self.samples == next_check:
            self.conclude()
            self.finished = self.best.is_proven or self._has_converged or next_check == self._most

    def _decode(self, order: Integers) -> None:
        """The order must be against the last pass, which has summed up all that is undecided."""
        states = np.full(len(order), dual_ascent.FREE)
        dual_ascent.decode_in_order(*self._parts, order, states)
        self.best.polish(states)

    def conclude(self) -> None:
        if self._checked == self.samples:
            return
        best, self._checked = self.best, self.samples
        best.tighten(bound := dual_ascent.dual_bound(*self._parts))
        self._decode(self._passes[0].order)
        if self.samples >= self._milestone:
            is_stalled = self._bound_then - bound < self._tolerance * (bound - best.value)
            self._has_converged = is_stalled and self.samples >= self._patience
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
