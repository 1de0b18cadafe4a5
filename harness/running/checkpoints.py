"""What a run would have answered earlier, for curves of error against time.

An anytime method is asked for its answer so far, with the clock stopped. Many others lay out their
work by the budget, as a chain does its burn-in, and have no answer until late. For the times before
a run's first answer, shorter runs of the same method stand in.
"""

from dataclasses import replace
from math import floor, log2

from numpy.random import SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate
from harness.kernels.compiler import untimed
from harness.kernels.sampling.lanes import substream
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.running.method import Method, Run
from harness.running.worker_loop import unlimited

# Each shorter run has a quarter of the last one's time, so that together they add a third at most.
SHORTENING, MAX_SHORTER_RUNS = 4, 5
LAST_SHARE = 0.7  # of the budget: a later checkpoint would be plotted with the final answer
MIN_SECONDS = 2e-4  # less than any method needs to set up
MAX_STORED_VALUES = 500_000  # in all of a trial's checkpoints: four megabytes
SHORTER_STREAM = 2**31 + 2  # a key that no method, portfolio or check uses


def drive_with_checkpoints(
    method: Method, problem: Problem, budget: Budget, seed: SeedSequence
) -> Estimate:
    """As `drive`. Under a budget of seconds, the estimate also holds earlier answers."""
    room = MAX_STORED_VALUES // max(len(problem.quantities), 1)
    if not (budget.seconds and room):
        return drive(method, problem, budget, seed)
    taken = _Checkpoints(budget.seconds)
    estimate = drive(method, problem, budget, seed, on_stretch=taken.take_if_due)
    if "value" in estimate.series and problem.task.is_optimum:  # that is its curve already
        return estimate
    earlier = [each for each in taken.answers if not _is_final(each, estimate)]
    # A run that ended early would do the same again, and others' code may not heed a short budget.
    is_long = estimate.seconds > budget.seconds / 2 and not estimate.exact
    if is_long and not (method.is_foreign or problem.task.is_optimum):
        with unlimited():
            earlier[:0] = _shorter_runs(method, problem, budget, seed, [*earlier, estimate][0])
    return replace(estimate, checkpoints=tuple(earlier[-room:]))


def _is_final(answer: Estimate, last: Estimate) -> bool:
    """A method that counts no samples may still have moved on."""
    return answer.samples == last.samples > 0


class _Checkpoints:
    """One is due each time that the elapsed share of the budget doubles."""

    def __init__(self, seconds: float) -> None:
        self.answers: list[Estimate] = []
        self._seconds, self._due = seconds, 0.0

    def take_if_due(self, run: Run, elapsed: float) -> None:
        if run.finished or elapsed <= 0 or not self._due <= elapsed < LAST_SHARE * self._seconds:
            return
        with untimed():
            answer = run.so_far()
        if answer is not None:
            self.answers.append(_bare(replace(answer, samples=run.samples, seconds=elapsed)))
            self._due = self._seconds * 2 ** (floor(log2(elapsed / self._seconds)) + 1)


def _shorter_runs(
    method: Method, problem: Problem, budget: Budget, seed: SeedSequence, first: Estimate
) -> list[Estimate]:
    """Return ever longer runs, all well before the first answer of the whole one."""
    answers = [first]
    for number in range(1, MAX_SHORTER_RUNS + 1):
        seconds = (budget.seconds or 0) / SHORTENING**number
        if not MIN_SECONDS <= seconds < answers[0].seconds / 2:
            continue
        shorter = replace(budget, seconds=seconds)
        try:
            answer = drive(method, problem, shorter, substream(seed, SHORTER_STREAM, number))
        except (Declined, NoAnswer):
            break
        if answer.seconds < answers[0].seconds:
            answers.insert(0, _bare(answer))
        if answer.seconds > 2 * seconds:  # its set-up is now most of its time
            break
    return answers[:-1]


def _bare(answer: Estimate) -> Estimate:
    return Estimate(
        values=None if answer.values is None else answer.values.copy(),
        cdf_points=answer.cdf_points,
        log_evidence=answer.log_evidence,
        map_log_value=answer.map_log_value,
        explanations=answer.explanations,
        samples=answer.samples,
        seconds=answer.seconds,
    )
