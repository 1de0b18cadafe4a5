"""The integer program, by HiGHS's branch and cut: exact given the time, and else with its gap."""

from contextlib import suppress
from math import inf
from typing import Any

import numpy as np

from harness.errors import NoAnswer
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.methods.discrete.decoding.iterated_modes import favourite_states
from harness.methods.discrete.decoding.program import MOST_COUNT, ProgramDecoder, ProgramRun
from harness.running.budget import Budget
from harness.running.method import Guarantee

BOUND_SLACK = 1e-7  # for each column, in scaled costs: HiGHS's tolerance on a reduced cost


class IntegerProgram(ProgramDecoder):
    """Branch and cut on indicators of states and entries: a proof, or the gap that is left."""

    name = "integer-program"
    guarantee = Guarantee.CONSISTENT

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        return _BranchAndCut(best, budget)


class _BranchAndCut(ProgramRun):
    """A sample is a node of the search tree."""

    def __init__(self, best: Incumbent, budget: Budget) -> None:
        super().__init__(best, budget, is_integer=True)
        self._found: list[Any] = []
        self._least_cost = 0.0
        self.set(mip_rel_gap=0.0, mip_abs_gap=0.0)
        if budget.samples:
            self.set(mip_max_nodes=min(budget.samples, MOST_COUNT))
        best.tighten(self.program.ceiling)
        # A start, so that there is an answer however soon the time is up.
        if best.value == -inf:
            with suppress(NoAnswer):
                best.polish(favourite_states(best))
        if best.value > -inf:
            start = self.indicators(best.states)
            self.solver.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        self.solver.cbMipInterrupt.subscribe(self._on_progress)
        self.solver.cbMipImprovingSolution.subscribe(self._on_solution)

    def _on_progress(self, event: Any) -> None:
        self._least_cost = event.data_out.mip_dual_bound
        event.interrupt(self.is_stopping)

    def _on_solution(self, event: Any) -> None:
        self._found.append(np.array(event.data_out.mip_solution))

    def advance(self, spent: float) -> None:
        super().advance(spent)
        self._take_news()

    def _take_news(self) -> None:
        while self._found:
            self.best.offer(self.rounded(self._found.pop(0)))
        if np.isfinite(self._least_cost):
            least = self._least_cost - BOUND_SLACK * len(self.program.costs)
            self.best.tighten(self.program.ceiling - least / self.program.scale)

    def collect(self, status: str) -> None:
        info, solution = self.solver.getInfo(), self.solver.getSolution()
        self.samples, self._least_cost = max(info.mip_node_count, 0), info.mip_dual_bound
        self._take_news()
        if solution.value_valid:
            value = self.best.offer(self.rounded(solution.col_value))
            if status == "kOptimal" and value > -inf:
                self.best.tighten(self.best.value)
