"""When a slow, consistent sampler overtakes a fast, biased method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.report.text import duration, figure
from harness.running.method import Guarantee
from harness.scoring.ranking import by_method, largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow


@dataclass(frozen=True)
class Crossing:
    approximate: ScoredRow
    sampler: str | None  # the first to get below its error; None when none did
    seconds: float  # with no sampler, the longest that any ran
    is_bracketed: bool = False  # otherwise the sampler's first answer was already enough

    def __str__(self) -> str:
        row = self.approximate
        start = (
            f"{row.method} stops at an error of {figure(row.number('rmse'))} after "
            f"{duration(row.number('seconds'))}"
        )
        if self.sampler is None:
            return f"{start}; no sampler overtook it within {duration(self.seconds)}."
        when = "at about" if self.is_bracketed else "with its first answer, at"
        return f"{start}; {self.sampler} overtakes it {when} {duration(self.seconds)}."


def crossings(problem: ScoredProblem) -> list[Crossing]:
    rows = [row for row in problem.rows if row.is_whole and row.number("rmse") > 0]
    samplers = by_method([row for row in rows if row.is_sampler])
    if not samplers:
        return []
    longest = max(row.number("seconds") for row in rows if row.is_sampler)
    found = []
    for row in largest_budgets(rows):
        if row.guarantee == Guarantee.APPROXIMATE and row.summary["verdict"] == "approximate":
            each = filter(None, (_crossing(row, curve) for curve in samplers.values()))
            found.append(min(each, key=lambda c: c.seconds, default=Crossing(row, None, longest)))
    return found


def _crossing(approximate: ScoredRow, curve: Sequence[ScoredRow]) -> Crossing | None:
    """Find where the sampler's error gets below for good, by a straight line on log axes."""
    level = approximate.number("rmse")
    checkpoints = [(p["seconds"], p["rmse"]) for p in curve[-1].curve if p.get("rmse", 0) > 0]
    budgets = [(row.number("seconds"), row.number("rmse")) for row in curve]
    points = np.array(sorted(checkpoints if len(checkpoints) > 1 else budgets))
    above = np.flatnonzero(points[:, 1] >= level)
    if not len(above):
        return Crossing(approximate, curve[0].method, points[0, 0])
    if above[-1] == len(points) - 1:
        return None
    log_seconds, log_errors = np.log(points[[above[-1] + 1, above[-1]]]).T
    seconds = float(np.exp(np.interp(np.log(level), log_errors, log_seconds)))
    return Crossing(approximate, curve[0].method, seconds, is_bracketed=True)
