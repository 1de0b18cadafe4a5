"""Stochastic enumeration (Rubinstein), with unit propagation and the merging of equal futures.

A pass grows many partial assignments by one variable at a time. Propagation ends those that break
a constraint, and those that leave the same problem behind are merged. When too many are left, a
random subset is kept, chosen by the mini-buckets' view of their futures and weighted to be
unbiased. The passes are independent, and their spread gives the errors. A pass that drops nothing
is exact.
"""

from dataclasses import replace
from functools import partial
from math import inf
from sys import maxsize

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.marginals import uncertain_states, weighted_estimate
from harness.diagnostics.weights import MIN_ESS, RatioSums, WeightSums
from harness.estimate import Estimate, Floats
from harness.kernels.sampling.enumeration import enumerate_once, plan_enumeration
from harness.kernels.sampling.lanes import substream
from harness.methods.discrete.counting.backbone import forbidden_pairs, with_backbone
from harness.methods.discrete.importance.mini_bucket import min_operations, mini_bucket_guide
from harness.methods.discrete.importance.run import nothing_drawn, ratios_of_problem
from harness.methods.discrete.importance.summing import planned_operations
from harness.methods.discrete.kept import possible_in
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, Cost, sweep_operations, timed_operations
from harness.running.method import Guarantee, Method, Run, Trait
from harness.running.phases import PILOT_SHARE, SET_UP_SHARE
from harness.running.threads import map_threaded

ADVICE = "Try a larger budget, or `model-counting`."
# A wider pass merges more, so there are only as many passes as error bars need.
PASSES, MIN_EFFECTIVE_PASSES = 32, 12
PILOT_WIDTH = 16  # enough to show what a row costs
GUIDE_SHARE = 0.15  # of the budget: less than a proposal's, as thinning corrects a poor guide
SWEEPS_PER_ROW = 25  # what a row costs in a pass, with its guide and its propagation
MAX_PASS_OPERATIONS = OPERATIONS_PER_SECOND / 2  # a pass cannot be interrupted
BYTES_PER_ARC = 20
# A loose guide misleads, so its power is chosen by trial, at the cost of one pass for each.
GUIDE_POWERS, TRIAL_PASSES = (1.0, 0.5, 0.2), 8
HEAD_START = 1.0  # nats over a trial, for the whole guide: less is chance
SIZING, TRYING, PASSING = range(3)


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
        pruned = with_backbone(problem, PILOT_SHARE * operations)
        guide = mini_bucket_guide(pruned, GUIDE_SHARE * operations, max_table, budget.memory // 2)
        self._view, self._upper_bound, graph = guide.view, guide.log_bound, guide.view.graph
        pairs = forbidden_pairs(graph, guide.order, SET_UP_SHARE * operations)
        self._plan, log_constant = plan_enumeration(graph, guide.tables, guide.order, pairs)
        self._log_constant = log_constant + guide.view.log_constant
        self._means = WeightSums.of(np.empty(0))
        self._ratios = RatioSums.of(np.empty(0), np.empty((0, len(guide.view.quantities))))
        self._exact: Estimate | None = None

        width = int(min(PILOT_WIDTH, max_table))
        per_row = max(self._pass(width, 1.0, SIZING)[2] / width, 1.0)
        operations *= 1 - GUIDE_SHARE - SET_UP_SHARE * (len(pairs) > 0)
        row_bytes = BYTES_PER_ARC * len(guide.view.quantities)
        row_bytes += 16 * (self._plan.words + 8) * int(graph.cardinality.max(initial=1))
        fitting = budget.memory / 2 / row_bytes

        def width_at(per_row: float) -> int:
            wanted = (budget.samples or operations / per_row) / (PASSES + len(GUIDE_POWERS))
            return max(int(min(wanted, max_table, fitting, MAX_PASS_OPERATIONS / per_row)), 1)

        self._power, self._width = 1.0, width_at(per_row)
        if not self._exact:
            timed = timed_operations(self._choose_power, len(GUIDE_POWERS) * self._width)
            if budget.seconds:  # the cost of a row varies severalfold with the model
                self._width = width_at(per_row := max(timed, per_row / 2))
        self._threads = max(min(budget.threads, int(fitting / self._width)), 1)
        self._stretch = budget.samples_per_stretch(per_row * self._width) * self._threads
        self._most = max(budget.samples // self._width, 1) if budget.samples else None
        self._details = {
            "width": self._width,
            "guide_power": self._power,
            "largest_table": max(guide.largest_table, self._width),
        }

    def _choose_power(self) -> None:
        self._power = max(GUIDE_POWERS, key=self._trial)

    def _trial(self, power: float) -> tuple[int, float]:
        """Score narrow passes. All are unbiased, so the higher their logs, the less they vary."""
        width = -(-self._width // TRIAL_PASSES)
        logs = np.array([self._pass(width, power, TRYING, n)[0] for n in range(TRIAL_PASSES)])
        return int((logs > -inf).sum()), logs[logs > -inf].sum() + HEAD_START * (power == 1)

    def _pass(self, width: int, power: float, *stream: int) -> tuple[float, Floats, float]:
        marginals = np.zeros(len(self._view.quantities))
        log_total, is_whole, operations = 0.0, True, 0.0
        if len(marginals):
            rng = np.random.default_rng(substream(self._seed, *stream))
            log_total, is_whole, operations = enumerate_once(
                self._plan, self._plan.words, width, power, rng, marginals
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
            numbers = range(done, min(done + self._stretch, self._most or maxsize))
            one_pass = partial(self._pass, self._width, self._power, PASSING)
            for log_total, marginals, _ in map_threaded(one_pass, numbers, self._threads):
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
        if doubts := means.group_doubts("passes", needed, ess, ADVICE):
            ess = min(ess, means.ess)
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
