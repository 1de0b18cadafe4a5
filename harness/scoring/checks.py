"""The record of one of the gate's tests, and how an interval becomes its outcome."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from math import inf, nan

import numpy as np

from harness.scoring.changes import AimedRatio, Change, Contrast, Ratio

# With fewer runs than this a test can miss a growth so large, which chance seldom gives.
FEW_RUNS, GLARING = 10, 5.0


class Outcome(StrEnum):
    REGRESSED = "regressed"
    UNDECIDED = "undecided"  # it cannot be tested, and that keeps the gate from passing
    IMPROVED = "improved"
    PASSED = "passed"
    NOT_COMPARED = "not-compared"


@dataclass(frozen=True, kw_only=True)
class Check:
    """One measure of one row. Its numbers are NaN where no test was made."""

    problem: str
    method: str
    budget: str
    measure: str = "row"  # or "answers", "seconds", "standardised_error", or a measure of error
    outcome: Outcome = Outcome.NOT_COMPARED
    reason: str = ""  # a clause, for an outcome that its numbers do not explain
    base: float = nan
    new: float = nan
    scale: str = ""  # of the next four: "ratio" or "difference". Higher is worse
    change: float = nan
    low: float = nan
    high: float = nan
    detectable: float = nan
    level: float = nan  # the chance that this test alone raises a false alarm
    is_main: bool = False  # it is the row's measure of error
    is_identical: bool = False  # every replicate repeats the baseline's number


@dataclass(frozen=True)
class PendingCheck:
    """A check that waits for its share of the false alarms."""

    check: Check
    contrast: Contrast
    second: Contrast | None = None  # another view of the same errors

    @property
    def need(self) -> float:
        return min(self.contrast.need, self.second.need if self.second else inf)

    def made(self, level: float) -> Iterator[Check]:
        level = level / 2 if self.second else level
        first = judged(self.check, self.contrast, level)
        if self.second:
            second = judged(self.check, self.second, level)
            first = replace(first, detectable=min(first.detectable, second.detectable))
            has_grown = first.outcome is Outcome.PASSED and first.change > self.contrast.margin
            if has_grown and second.outcome is Outcome.REGRESSED:
                yield replace(
                    second, measure="standardised_error", base=nan, new=nan, is_main=False
                )
                first = replace(first, outcome=Outcome.REGRESSED)
        is_few = min(len(self.contrast.base), len(self.contrast.new)) < FEW_RUNS
        is_glaring = isinstance(self.contrast, AimedRatio) and first.change > GLARING
        if is_few and is_glaring and first.outcome is Outcome.PASSED:
            reason = f"its error is over {GLARING:g} times as large, but its replicates are few"
            first = replace(first, outcome=Outcome.UNDECIDED, reason=reason)
        yield first


def judged(check: Check, contrast: Contrast, level: float) -> Check:
    found = contrast.change(level)
    is_ratio = isinstance(contrast, Ratio)
    outcome = Outcome.PASSED
    if found.low > contrast.margin:
        outcome = Outcome.REGRESSED
    elif found.high < (1 / contrast.margin if is_ratio else -contrast.margin):
        outcome = Outcome.IMPROVED
    if check.measure == "seconds":  # times are tested as logs
        found, is_ratio = Change(*np.exp(np.minimum(found, 700))), True
    size, low, high, detectable = map(float, found)
    return replace(
        check,
        outcome=outcome,
        scale="ratio" if is_ratio else "difference",
        change=size,
        low=low,
        high=high,
        detectable=detectable,
        level=level,
    )
