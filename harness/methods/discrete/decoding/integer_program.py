"""The integer program, by HiGHS's branch and cut: exact given the time, and else with its gap."""

from collections import deque
from math import ceil, inf

import numpy as np

from harness.estimate import Floats
from harness.kernels.search.constraints import has_zeros
from harness.kernels.search.local_moves import best_states, chosen_entries
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.dual_decomposition import DualDecomposition
from harness.methods.discrete.decoding.highs_process import Report
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.methods.discrete.decoding.iterated_modes import favourite_states
from harness.methods.discrete.decoding.neighbourhood_search import NeighbourhoodSearch
from harness.methods.discrete.decoding.program import MAX_COUNT, ProgramRun, count_nonzeros
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import Cost, sweep_operations
from harness.running.driver import paced
from harness.running.method import Guarantee, Trait

MAX_PRESOLVED = 50_000  # nonzeros: presolving a larger program can take the whole budget
BOUND_SLACK = 1e-7  # for each column, in scaled costs: HiGHS's tolerance on a reduced cost
# What HiGHS needs to get anywhere, and what a node of its search costs.
OPERATIONS_PER_NONZERO, SWEEPS_PER_NODE = 3e4, 2000
START_SHARE, MAX_START_SWEEPS = 0.03, 3000  # for each of two searches: enough for a few crossings
SWEEPS_PER_ITERATION = 30  # of dual decomposition


class IntegerProgram(Decoder[DecodingRun]):
    """Branch and cut on indicators of states and entries: a proof, or the gap that is left."""

    name = "integer-program"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.BOUNDS,)
    default_seconds = 10.0

    def cost(self, problem: DiscreteProblem) -> Cost:
        nonzeros = count_nonzeros(simplify(problem).graph)
        return Cost(OPERATIONS_PER_NONZERO * nonzeros, SWEEPS_PER_NODE)

    def improve(self, best: Incumbent, budget: Budget) -> DecodingRun:
        return _BranchAndCut(best, budget)


def _find_start(best: Incumbent, budget: Budget) -> None:
    """HiGHS finds nothing until its root node is done, which can take the whole budget."""
    sweep, bound = sweep_operations(best.graph), best.bound
    sweeps = min(START_SHARE * budget.operations(SWEEPS_PER_NODE * sweep) / sweep, MAX_START_SWEEPS)
    best.polish(favourite_states(best))
    for method, samples in (
        (DualDecomposition(), sweeps / SWEEPS_PER_ITERATION),
        (NeighbourhoodSearch(), sweeps),
    ):
        if not best.is_proven:
            brief = Budget(samples=ceil(samples), memory=budget.memory)
            deque(paced(run := method.improve(best, brief), brief, 0.0), 0)
            run.conclude()
    best.bound = bound  # the bounds and the proof are to be the program's own


class _BranchAndCut(ProgramRun):
    """A sample is a node of the search tree."""

    is_integer = True

    def __init__(self, best: Incumbent, budget: Budget) -> None:
        is_reducible = has_zeros(best.graph) and count_nonzeros(best.graph) < MAX_PRESOLVED
        super().__init__(
            best,
            budget,
            mip_rel_gap=0.0,
            mip_abs_gap=0.0,
            mip_max_nodes=min(budget.samples or MAX_COUNT, MAX_COUNT),
            # On other programs, these three take long and find little.
            presolve="on" if is_reducible else "off",
            mip_detect_symmetry=False,
            mip_heuristic_run_feasibility_jump=False,
        )
        if best.value == -inf:
            _find_start(best, budget)

    def first_columns(self) -> Floats | None:
        best, first_state = self.best, self.best.uses.first_state
        if best.value == -inf:
            return None
        of_states, of_entries = np.zeros(first_state[-1]), np.zeros(len(best.graph.log_table))
        of_states[first_state[:-1] + best.states] = 1.0
        of_entries[chosen_entries(best.graph, best.states)] = 1.0
        return np.concatenate((of_states, of_entries[self.program.entries]))

    def take(self, report: Report) -> None:
        best, program = self.best, self.program
        if report.indicators is not None:
            value = best.offer(best_states(report.indicators, best.uses.first_state))
            if report.status == "kOptimal" and value > -inf:
                best.tighten(best.value)
        if np.isfinite(report.min_cost):
            least = report.min_cost - BOUND_SLACK * len(program.costs)
            best.tighten(program.ceiling - least / program.scale)
