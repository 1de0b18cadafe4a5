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
from harness.errors import InputError, NoAnswer
from harness.estimate import Doubt, Estimate, Quantities, Statistic
from harness.running.budget import Budget

FIRST_SAMPLES = 2000  # few enough for a sampler in plain Python
MARGIN = 1.5  # on the size that should just do, so that the planned run nearly always does
# A short run's errors and time are mostly floors and set-up, so they are not projected far.
MIN_GROWTH, BLIND_GROWTH, MAX_GROWTH = 2.0, 8.0, 50.0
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
    run: Callable[[Budget, int], Estimate], quantities: Quantities, precision: float, limit: Budget
) -> tuple[Estimate, Budget]:
    """Return the last run's answer and budget. `run` takes a budget and the run's number."""
    spending = _Spending(limit)
    budget, answer, failure = spending.first(), None, None
    for number in range(MAX_RUNS):
        growth = BLIND_GROWTH
        try:
            found = run(budget, number)
        except NoAnswer as error:
            failure, found = (
                error,
                Estimate(samples=budget.samples or 0, seconds=budget.seconds or 0),
            )
        else:
            answer, width = (found, budget), half_width(found, quantities)
            if found.reliable:
                growth = np.clip(MARGIN * (width / precision) ** 2, MIN_GROWTH, MAX_GROWTH)
        spending.add(found)
        is_met = found.values is not None and found.reliable and width <= precision
        is_hopeless = any(doubt.code in LASTING_DOUBTS for doubt in found.doubts)
        if found.exact or (is_met and number) or is_hopeless:
            break
        if (larger := spending.after(budget, found.seconds, growth)) is None:
            break
        budget = larger
    if answer is None:
        raise failure or NoAnswer("It gave no answer.")
    return _concluded(answer[0], quantities, precision, spending), answer[1]


class _Spending:
    """Runs are sized in samples, which repeat exactly, until the time limit is in sight."""

    def __init__(self, limit: Budget) -> None:
        self.limit, self.samples, self.seconds = limit, 0, 0.0

    def add(self, run: Estimate) -> None:
        self.samples, self.seconds = self.samples + run.samples, self.seconds + run.seconds

    def first(self) -> Budget:
        most = self.limit.samples or inf
        samples = FIRST_SAMPLES if most >= 4 * FIRST_SAMPLES else int(most)
        solving = min(self.limit.solving_seconds, (self.limit.seconds or inf) / 2)
        return replace(self.limit, samples=samples, seconds=None, solving_seconds=solving)

    def after(self, last: Budget, took: float, growth: float) -> Budget | None:
        """Return the next run's budget, or None if what is left would buy no better run."""
        if self.limit.samples:
            samples = _within(growth, last.samples or 0, self.limit.samples - self.samples)
            return replace(last, samples=ceil(samples)) if samples else None
        left = (self.limit.seconds or 0) - self.seconds
        if last.samples and growth * took < left / 4:
            solving = min(last.solving_seconds, left / 4)
            return replace(last, samples=ceil(growth * last.samples), solving_seconds=solving)
        seconds = _within(min(growth, BLIND_GROWTH), last.seconds or took, left)
        return replace(last, samples=None, seconds=seconds) if seconds else None


def _within(growth: float, last: float, left: float) -> float:
    """A run that would leave too little for a larger one takes all that is left."""
    if left <= last:
        return 0
    return growth * last if growth * last < left / 3 else left


def _concluded(
    answer: Estimate, quantities: Quantities, precision: float, spending: _Spending
) -> Estimate:
    width, doubts = half_width(answer, quantities), answer.doubts
    if width > precision:
        needed = f" That needs about {(width / precision) ** 2:.2g} times the budget."
        text = (
            f"The precision of {precision:g} was not reached within the budget of "
            f"{spending.limit}: the widest 95% interval is ± {width:.2g}."
        )
        doubts += (Doubt(Code.IMPRECISE, text + needed * (answer.reliable and width < inf)),)
    details = {"half_width": width, "last_run_samples": answer.samples, **answer.details}
    return replace(
        answer, doubts=doubts, details=details, samples=spending.samples, seconds=spending.seconds
    )
