"""Stochastic enumeration (Rubinstein), with unit propagation and the merging of equal futures.

A pass grows many partial assignments by one variable at a time. Propagation ends those that break
a constraint, and those that leave the same problem behind are merged. When too many are left, a
random subset is kept, chosen by the mini-buckets' view of their futures and weighted to be
unbiased. The passes are independent, and their spread gives the errors. A pass that drops nothing
is exact.
"""

from dataclasses import replace
from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.diagnostics.marginals import uncertain_states, weighted_estimate
from harness.diagnostics.weights import MIN_ESS, RatioSums, WeightSums
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.sampling.enumeration import enumerate_once, plan_enumeration
from harness.kernels.sampling.lanes import substream
from harness.methods.discrete.importance.mini_bucket import min_operations, mini_bucket_guide
from harness.methods.discrete.importance.run import nothing_drawn, ratios_of_problem
from harness.methods.discrete.importance.summing import planned_operations
from harness.methods.discrete.kept import possible_in
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, Cost, sweep_operations
from harness.running.method import Guarantee, Method, Run, Trait
from harness.running.threads import map_threaded

ADVICE = "Try a larger budget, or `model-counting`."
# A wider pass merges more, so there are only as many passes as error bars need.
PASSES, MIN_EFFECTIVE_PASSES = 32, 12
PILOT_WIDTH = 16  # enough to show what a row costs
GUIDE_SHARE = 0.15  # of the budget: less than a proposal's, as thinning corrects a poor guide
SWEEPS_PER_ROW = 25  # what a row costs in a pass, with its guide and its propagation
MAX_PASS_OPERATIONS = OPERATIONS_PER_SECOND / 2  # a pass cannot be interrupted
BYTES_PER_ARC = 20
PILOT, PASSING = range(2)


class StochasticEnumeration(Method[DiscreteProblem]):
    """Many partial assignments at once, with unit propagation: for tables with zeros."""

    name = "stochastic-enumeration"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.BOUNDS,)

    max_table: Count | None = None  # on the guide's tables, and on the rows that a pass keeps

    def cost(self, problem: DiscreteProblem) -> Cost:
        return Cost(PASSES * PILOT_WIDTH * _row_operations(problem), SWEEPS_PER_ROW)

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        budget.require_set_up(min_operations(problem.graph) + _row_operations(problem))
        return _EnumerationRun(problem, self.max_table or inf, budget, seed)


def _row_operations(problem: DiscreteProblem) -> float:
    """A row has bits for the whole model, and is copied at each variable."""
    graph = problem.graph
    copying = graph.variable_count * (problem.first_state[-1] + graph.factor_count) / 64
    return SWEEPS_PER_ROW * sweep_operations(graph) + float(copying)


class _EnumerationRun(Run):
    def __init__(
        self, problem: DiscreteProblem, max_table: float, budget: Budget, seed: SeedSequence
    ) -> None:
        self._problem, self._seed = problem, seed
        operations = planned_operations(budget, problem.graph)
        operations *= SWEEPS_PER_ROW if budget.samples else 1
        guide = mini_bucket_guide(problem, GUIDE_SHARE * operations, max_table, budget.memory // 2)
        self._view, self._upper_bound, graph = guide.view, guide.log_bound, guide.view.graph
        self._plan, log_constant = plan_enumeration(graph, guide.tables, guide.order)
        self._log_constant = log_constant + guide.view.log_constant
        self._means, self._ratios = WeightSums.of(np.empty(0)), RatioSums.of(*self._none())
        self._exact: Estimate | None = None
        self._width = int(min(PILOT_WIDTH, max_table))
        per_row = self._pass(PILOT)[2] / self._width if graph.variable_count else 1.0
        wanted = (budget.samples or (1 - GUIDE_SHARE) * operations / per_row) / PASSES
        row_bytes = BYTES_PER_ARC * len(guide.view.quantities)
        row_bytes += 16 * (self._plan.words + 8) * graph.cardinality.max(initial=1)
        fitting = budget.memory / 2 / row_bytes
        self._width = max(int(min(wanted, max_table, fitting, MAX_PASS_OPERATIONS / per_row)), 1)
        self._threads = max(min(budget.threads, int(fitting / self._width)), 1)
        self._stretch = budget.samples_per_stretch(per_row * self._width) * self._threads
        self._most = max(budget.samples // self._width, 1) if budget.samples else None
        self._details = {
            "width": self._width,
            "largest_table": max(guide.largest_table, self._width),
        }

    def _none(self) -> tuple[Floats, Floats]:
        return np.empty(0), np.empty((0, len(self._view.quantities)))

    def _pass(self, number: int) -> tuple[float, Floats, float]:
        marginals = np.zeros(len(self._view.quantities))
        log_total, is_whole, operations = 0.0, True, 0.0
        if len(marginals):
            rng = np.random.default_rng(substream(self._seed, PASSING, number))
            log_total, is_whole, operations = enumerate_once(
                self._plan, self._plan.words, self._width, rng, marginals
            )
        log_total += self._log_constant
        if is_whole and log_total == -inf:
            raise self._problem.impossible()
        if is_whole:
            values = self._view.marginals(np.minimum(marginals, 1))
            self._exact = Estimate(values=values, log_evidence=log_total, exact=True)
        return log_total, marginals, operations

    def advance(self, spent: float) -> None:
        if not self._exact:
            done = self._means.count
            numbers = range(1 + done, 1 + min(done + self._stretch, self._most or inf))
            for log_total, marginals, _ in map_threaded(self._pass, numbers, self._threads):
                self._means += WeightSums.of(np.array([log_total]))
                self._ratios += RatioSums.of(np.array([log_total]), marginals[None])
                if self._exact:
                    break
        self.samples = self._means.count * self._width
        self.finished = bool(self._exact) or self._means.count == self._most

    def estimate(self) -> Estimate:
        if self._exact:
            return replace(self._exact, upper_bound=self._exact.log_evidence)
        means, ratios = self._means, self._ratios
        if not means.ess:
            message = f"All {self.samples:,} partial assignments met a dead end. {ADVICE}"
            raise nothing_drawn(self._problem, self._seed, message)
        ess = min(ratios.ess, means.ess * self._width)
        # Of many passes, a dozen that hold all the weight are a sign of heavier ones to come.
        needed = np.clip(means.count / 3, MIN_EFFECTIVE_PASSES, MIN_ESS)
        doubts: tuple[Doubt, ...] = ()
        if means.ess < needed or ess < MIN_ESS:
            text = (
                f"The {means.count:,} passes disagree or are too few: their effective number is "
                f"{means.ess:.0f} and the effective sample size {ess:,.0f}, where error bars need "
                f"{needed:.0f} and {MIN_ESS}. {ADVICE}"
            )
            ess, doubts = min(ess, means.ess), (Doubt(Code.LOW_ESS, text),)
        is_uncertain = uncertain_states(self._problem.quantities, possible_in(self._view))
        ratios = ratios_of_problem(ratios, self._view)
        estimate = weighted_estimate(ratios, means, ess, 1 / self.samples, is_uncertain, doubts)
        error = max(means.log_mean_error, 1 / self.samples)
        return replace(
            estimate,
            log_evidence_standard_error=error,
            ess=ess,
            upper_bound=self._upper_bound,
            details=self._details | {"passes": means.count},
        )
