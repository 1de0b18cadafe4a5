"""Variable elimination along a path, with the message kept as a tensor train of low rank.

Passes go there and back at rising ranks. Each keeps what matters beside the last one's messages,
and the product of two opposite messages gives the marginals. Such passes can agree because both
have lost the same mode, so the work is then repeated along a path that crosses the first.
"""

from collections.abc import Iterator
from math import inf, isfinite, isqrt, log, sqrt

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.estimate import Doubt, Estimate
from harness.kernels.search.simplify import simplify
from harness.methods.discrete.compressed.layout import WALKS, Layout, find_layouts
from harness.methods.discrete.compressed.passes import ROUNDING, Answer, run_pass
from harness.methods.discrete.compressed.steps import Step, plan_steps
from harness.methods.discrete.compressed.train import Message, Train
from harness.problems.discrete.factors import Factors
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.costs import CALL_OPERATIONS, OPERATIONS_PER_SECOND, Cost, sweep_operations
from harness.running.method import Guarantee, Method, Run

# Below this rank, or below the number of states, whole modes can be lost without a trace.
MIN_RANK = 8
RANK_GROWTH = sqrt(2)  # a pass then costs at most three times the last
MIN_PASSES = 4  # the first has no opposite, and the third has the first rank that is believed
MAX_PASSES_AT_RANK = 6  # by then they repeat themselves
TOLERANCE = 1e-5  # far below any sampler's error
CHECK_TOLERANCE = 1e-3  # for a path that has only to confirm another
MAX_ERROR = 0.01  # beyond this, the passes' differences no longer tell the size of the error
STEP_OPERATIONS = 3 * CALL_OPERATIONS  # the least for a factor, in a pass or in planning
PRICED_FACTORS = 40_000  # over all the walks that `cost` tries, which then take about 50 ms


class CompressedElimination(Method[DiscreteProblem]):
    """Elimination with tensor trains for messages: nearly exact on grids of any width."""

    name = "compressed-elimination"
    guarantee = Guarantee.APPROXIMATE
    default_seconds = 10.0

    max_table: Count | None = None  # the most entries in any core of a train
    rank: Count | None = None  # the highest to try

    def cost(self, problem: DiscreteProblem) -> Cost:
        """A plane needs a rank of about 16, and each further place in a span about trebles it."""
        graph, factors = problem.graph, _joint_factors(problem.graph)
        if not 0 < factors <= PRICED_FACTORS:
            return Cost(MIN_PASSES * STEP_OPERATIONS * factors)
        layout = find_layouts(graph, min(WALKS, PRICED_FACTORS // factors))[0]
        log_rank = log(2 * MIN_RANK) + (layout.spans.mean() - 2)
        return Cost(MIN_PASSES * _pass_operations(graph, layout, log_rank))

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _CompressedRun(self, problem, budget)


def _joint_factors(graph: Factors) -> int:
    return int(np.count_nonzero(np.diff(graph.first_arc) > 1))


def _pass_operations(graph: Factors, layout: Layout, log_rank: float) -> float:
    if not len(layout.factors):
        return 0.0
    ranks = np.exp(np.minimum(layout.log_states / 2, min(log_rank, 20)))  # exact, or as asked
    pivoting = np.diff(graph.first_entry)[layout.factors].mean() * ranks**3
    return len(layout.factors) * float(np.mean((layout.spans - 1) * (STEP_OPERATIONS + pivoting)))


class _CompressedRun(Run):
    """A sample buys the work of a sweep, but few samples still buy as much as they do `exact`."""

    def __init__(
        self, method: CompressedElimination, problem: DiscreteProblem, budget: Budget
    ) -> None:
        self._method, self._budget, self._done, self._spent = method, budget, 0.0, 0.0
        self._sweep = sweep_operations(problem.graph)
        self._operations = budget.operations(self._sweep)
        if budget.samples:
            self._operations = max(self._operations, budget.solving_seconds * OPERATIONS_PER_SECOND)
        self._require(MIN_PASSES * STEP_OPERATIONS * _joint_factors(problem.graph))
        self._view = simplify(problem)
        self._graph = self._view.graph
        self._min_rank = int(self._graph.cardinality.max(initial=MIN_RANK))
        self._answers: dict[int, Answer] = {}  # the latest of each path
        self._work = self._follow_paths()

    def advance(self, spent: float) -> None:
        samples = self._budget.samples
        self._spent = self._done / self._operations if samples else spent
        pause = self._done + self._budget.samples_per_stretch(1.0)
        with np.errstate(all="ignore"):  # a pass that fails shows it in its error
            while self._done < pause and not self.finished:
                operations = next(self._work, None)
                self._done += operations or 0.0
                self.finished = operations is None
        if samples:
            self.samples = min(round(self._done / self._sweep), samples)
            self.finished |= self._done >= self._operations

    def _follow_paths(self) -> Iterator[float]:
        if not self._graph.variable_count:
            self._answers[0] = Answer(np.empty(0), np.empty(0), 0.0, ROUNDING, inf, 1)
            return
        for path, layout in enumerate(find_layouts(self._graph)):
            is_check = self._least_error() < TOLERANCE
            try:
                yield from self._follow(path, layout, CHECK_TOLERANCE if is_check else TOLERANCE)
            except Declined:
                if not path:
                    raise
            if (
                self._least_error() < TOLERANCE
                and not path
                and self._answers[0].truncated_to == inf
            ):
                return
            # More than two paths are worth trying only when the error is neither tiny nor hopeless.
            if path and not TOLERANCE <= self._least_error() <= 10 * MAX_ERROR:
                return

    def _follow(self, path: int, layout: Layout, tolerance: float) -> Iterator[float]:
        self._require(MIN_PASSES * _pass_operations(self._graph, layout, 0))
        steps = []
        for step in plan_steps(self._graph, layout):
            steps.append(step)
            yield STEP_OPERATIONS
        max_table = self._method.max_table or self._budget.memory
        max_rank = self._max_rank(steps, layout, max_table)
        rank, repeats, before = min(MIN_RANK, max_rank), 0, None
        messages: list[Message] = []
        while repeats < MAX_PASSES_AT_RANK:
            started = self._spent
            found = yield from run_pass(self._graph, steps, messages, Train(rank, max_table))
            if not isfinite(found.log_partition):
                if found.truncated_to == inf:  # so a higher rank would find no more
                    return
                messages.clear()
            else:
                self._answers[path] = answer = found.widened(before or found)
                if answer.error < tolerance and answer.truncated_to >= 2 * self._min_rank:
                    return
                before = found
            steps = [step.reversed() for step in reversed(steps)]
            share, higher = self._spent - started, min(round(rank * RANK_GROWTH), max_rank)
            if self._spent + share > 1:
                return
            if higher > rank and self._spent + share * (higher / rank) ** 3 < 1:
                rank, repeats = higher, 0
            repeats += 1

    def _require(self, operations: float) -> None:
        if operations > self._operations * (1 - self._spent):
            seconds = operations / OPERATIONS_PER_SECOND
            raise Declined(
                f"needs about {seconds:.2g} s of work for its first passes, and has {self._budget}"
            )

    def _max_rank(self, steps: list[Step], layout: Layout, max_table: int) -> int:
        """For the next pass, each keeps the cores that it changes and a list of them a step."""
        growths = [step.growth for step in steps]
        travel = np.abs(np.diff([step.first for step in steps])).sum()
        cores = 2 * (travel + sum(len(step.sites) for step in steps))
        entries = cores * self._graph.cardinality.mean()
        entries += 4 * max(step.growth * len(step.sites) for step in steps)  # while at work
        fixed = 400 * cores + 8 * len(steps) * layout.log_states.max(initial=0) / log(2)
        self._budget.require_memory(fixed + 8 * entries, "its messages", "Give it more memory.")
        if max(growths) > max_table:
            raise Declined(
                f"needs tables of {max(growths):,} entries, and max_table is {max_table:,}"
            )
        squared = min((self._budget.memory - fixed) / (8 * entries), max_table / np.median(growths))
        return min(isqrt(int(squared)), self._method.rank or max_table)

    def _least_error(self) -> float:
        return min((each.error for each in self._answers.values()), default=inf)

    def estimate(self) -> Estimate:
        if not self._answers:
            raise NoAnswer(
                f"In {self._budget}, no pass reached its end with an assignment of positive "
                "probability. Try a larger budget, or `auto`."
            )
        best, *others = sorted(
            self._answers.values(),
            key=lambda each: (each.truncated_to < self._min_rank, each.error),
        )
        witnesses = [each for each in others if each.error <= MAX_ERROR]
        for other in witnesses:
            best = best.widened(other, 2 * other.error)
        errors = np.zeros(len(self._view.settled))
        errors[self._view.quantities] = best.errors
        return Estimate(
            values=self._view.marginals(best.marginals),
            standard_errors=errors,
            log_evidence=best.log_partition + self._view.log_constant,
            log_evidence_standard_error=best.log_error if best.log_error < inf else None,
            doubts=_doubts(best, self._min_rank * (1 if witnesses else 2)),
            notes=("This is an approximation. Its errors are the differences between its passes.",),
            details={
                "rank": None if best.truncated_to == inf else best.truncated_to,
                "paths": len(self._answers),
                "largest_table": max(each.largest_table for each in (best, *others)),
            },
        )


def _doubts(answer: Answer, min_rank: int) -> tuple[Doubt, ...]:
    if answer.error == inf:
        fault = "its last pass could not be checked against the one before"
    elif answer.error > MAX_ERROR:
        fault = f"its passes differ by {answer.error:.2g}, above the limit of {MAX_ERROR}"
    elif answer.truncated_to < min_rank:
        fault = f"its rank was {answer.truncated_to}, and below {min_rank} it can lose a whole mode"
    else:
        return ()
    advice = "Try a larger budget, `rank` or `max_table`, or another method."
    return (Doubt(Code.NOT_CONVERGED, f"It did not converge: {fault}. {advice}"),)
