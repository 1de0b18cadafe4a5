"""Sampling until every 95% interval is as narrow as the user needs.

To stop a run as soon as its intervals look narrow would favour the moments when they are too
narrow. So each run is a fresh one, whose size was fixed beforehand by the run before it, and the
answer rests on the last run alone (Stein's two-stage procedure).
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, inf

import numpy as np

from harness.diagnostics.codes import Code
from harness.diagnostics.intervals import NORMAL_QUANTILE
from harness.errors import Declined, InputError, NoAnswer
from harness.estimate import Doubt, Estimate, Quantities, Statistic
from harness.kernels.compiler import working_seconds
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, sample_operations
from harness.running.method import Method

FIRST_SAMPLES, FIRST_SECONDS = 2000, 0.05  # a brief run that most samplers can judge themselves by
AUTO_SOLVING_SECONDS = 1.0  # for an exact route, which `auto` plans anew in every run
MARGIN = 1.5  # on the size that should just do, so that the planned run nearly always does
# A short run's errors and time are mostly floors and set-up, so they are not projected far.
MIN_GROWTH, BLIND_GROWTH, MAX_GROWTH = 2.0, 8.0, 50.0
# Of the time left: for a run that the clock cannot stop, and for one that is unlikely to suffice.
MAX_UNTIMED_SHARE, MAX_INTERIM_SHARE = 1 / 3, 1 / 6
MAX_COUNTED_SHARE = 0.01  # of the time, for a first run: NUTS can take fifty times its count
MAX_RUNS = 16
LASTING_DOUBTS = {Code.IMPROPER, Code.HEAVY_TAILS, Code.FIXED_SEED, Code.INCOMPLETE}


def half_width(estimate: Estimate, quantities: Quantities) -> float:
    """Return how far the widest 95% interval reaches from its estimate, in that one's own units."""
    if estimate.exact:
        return 0.0
    if estimate.values is None or estimate.standard_errors is None:
        raise InputError(
            "`precision` needs a method that gives error bars, and this one gives none. "
            "Name a sampler, or leave the method out."
        )
    reach = NORMAL_QUANTILE * estimate.standard_errors
    if estimate.intervals is not None:
        reach = np.fmax(reach, np.abs(estimate.intervals - estimate.values).max(axis=0))
    is_judged = quantities.asked & (quantities.statistic != Statistic.VARIANCE)
    return float(
        np.nan_to_num(reach[is_judged & np.isfinite(estimate.values)], nan=inf).max(initial=0)
    )


def run_to_precision(
    run: Callable[[Budget, int], Estimate],
    method: Method,
    problem: Problem,
    precision: float,
    limit: Budget,
) -> tuple[Estimate, Budget]:
    """Return the last answer and its budget. `run` takes a budget and the run's number."""
    spending, answer, failure = _Spending(limit), None, None
    budget = _first_budget(method, problem, limit)
    for number in range(MAX_RUNS):
        started, growth = working_seconds(), None
        try:
            found = run(budget, number)
        except (Declined, NoAnswer) as error:
            if isinstance(error, Declined) and budget.samples:  # more samples would not mend that
                raise
            failure = error
            spending.add(budget.samples or 0, working_seconds() - started)
        else:
            answer, width = (found, budget), half_width(found, problem.quantities)
            spending.add(found.samples, found.seconds)
            # No run before the first had sized it, so that counts only if it drew nothing.
            is_met = found.reliable and width <= precision and (number or not found.samples)
            if is_met or found.exact or any(map(found.has_doubt, LASTING_DOUBTS)):
                break
            if found.reliable:
                growth = max(MARGIN * (width / precision) ** 2, MIN_GROWTH)
        if (larger := spending.after(budget, growth)) is None:
            break
        budget = larger
    if answer is None:
        raise failure or NoAnswer("It gave no answer.")
    return _concluded(answer[0], problem.quantities, precision, spending), answer[1]


def _first_budget(method: Method, problem: Problem, limit: Budget) -> Budget:
    """Runs of so many samples repeat exactly. But others' code can take any time over them."""
    solving = AUTO_SOLVING_SECONDS if method.delegates else limit.solving_seconds
    limit = replace(limit, solving_seconds=min(solving, MAX_UNTIMED_SHARE * (limit.seconds or inf)))
    if limit.seconds is None:
        most = limit.samples or 0
        return replace(limit, samples=FIRST_SAMPLES if most >= 4 * FIRST_SAMPLES else most)
    counted = FIRST_SAMPLES * sample_operations(problem) / OPERATIONS_PER_SECOND
    if method.is_foreign or problem.sources or counted > MAX_COUNTED_SHARE * limit.seconds:
        return replace(limit, seconds=min(FIRST_SECONDS, MAX_INTERIM_SHARE * limit.seconds))
    return replace(limit, samples=FIRST_SAMPLES, seconds=None)


class _Spending:
    """What the runs have taken of the limit, and what the next may take."""

    def __init__(self, limit: Budget) -> None:
        self.limit, self.samples, self.seconds, self._last_seconds = limit, 0, 0.0, 0.0

    def add(self, samples: int, seconds: float) -> None:
        self.samples, self.seconds = self.samples + samples, self.seconds + seconds
        self._last_seconds = seconds

    def after(self, last: Budget, growth: float | None) -> Budget | None:
        """Return the next budget, or None if what is left would buy no better run.

        `growth` is what should suffice, where the last run could tell.
        """
        most = BLIND_GROWTH if last.seconds or not growth else MAX_GROWTH
        step, should_suffice = min(growth or most, most), bool(growth and growth <= most)
        if self.limit.samples:
            size, left = last.samples or 0, self.limit.samples - self.samples
            is_last = step * size > (1 if should_suffice else MAX_UNTIMED_SHARE) * left
            samples = left if is_last else ceil(step * size)
            return replace(last, samples=samples) if samples > size else None
        return self._within_time(last, step, should_suffice)

    def _within_time(self, last: Budget, step: float, should_suffice: bool) -> Budget | None:
        took = max(self._last_seconds, last.seconds or 0, 1e-9)
        if (room := ((self.limit.seconds or 0) - self.seconds) / took) <= 1:
            return None
        interim = min(step, MAX_INTERIM_SHARE * room)
        if last.samples and should_suffice and step <= MAX_UNTIMED_SHARE * room:
            return replace(last, samples=ceil(step * last.samples))
        if last.samples and interim >= BLIND_GROWTH:  # its time may have been mostly set-up
            return replace(last, samples=ceil(interim * last.samples))
        if not should_suffice:
            step = interim if interim >= MIN_GROWTH else room
        seconds = float(f"{min(step, room) * took:.3g}")  # messages print it
        return replace(last, samples=None, seconds=seconds)


def _concluded(
    answer: Estimate, quantities: Quantities, precision: float, spending: _Spending
) -> Estimate:
    width, doubts = half_width(answer, quantities), answer.doubts
    if width > precision:
        factor = float(f"{(width / precision) ** 2:.2g}")
        needed = f" That needs about {factor:,g} times the budget."
        text = (
            f"The precision of {precision:g} was not reached within the budget of "
            f"{spending.limit}: the widest 95% interval is ± {width:.2g}."
        )
        doubts += (Doubt(Code.IMPRECISE, text + needed * (answer.reliable and width < inf)),)
    details = {"half_width": width, "last_run_samples": answer.samples, **answer.details}
    return replace(
        answer, doubts=doubts, details=details, samples=spending.samples, seconds=spending.seconds
    )
