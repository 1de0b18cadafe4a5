"""A problem's cases joined into one large problem, and their answers into one answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from harness.diagnostics.intervals import student_intervals
from harness.estimate import Doubt, Estimate, Quantities, Statistic
from harness.problems.continuous.summaries import CDF_LEVELS
from harness.running.trial import Status, Trial
from harness.scoring.forecasts import rows_of
from harness.scoring.study import StoredProblem


def answers_of(trials: Sequence[Trial]) -> list[Estimate | None]:
    return [trial.estimate for trial in trials]


def joined_problem(stored: StoredProblem, count: int) -> StoredProblem:
    """Return the problem that the first cases make together."""
    cases = stored.cases
    assert cases is not None
    each, truth = stored.outline.quantities, cases.truth
    quantities = Quantities(
        variables=each.variables * count,
        variable=(each.variable + len(each.variables) * np.arange(count)[:, None]).ravel(),
        state=each.state * count,
        statistic=np.tile(each.statistic, count),
        asked=cases.asked[:count].ravel(),
    )
    if truth is not None:
        arrays = ("values", "draw_variances", "scales")
        cut: dict[str, Any] = {name: getattr(truth, name)[: len(quantities)] for name in arrays}
        truth = replace(truth, **cut, log_evidence=_total(cases.log_evidences, count))
    return replace(stored, outline=replace(stored.outline, quantities=quantities), truth=truth)


def _total(log_evidences: Any, count: int) -> float | None:
    total = float(np.array(log_evidences, float)[:count].sum())
    return None if np.isnan(total) else total


def joined_trial(trials: Sequence[Trial], replicate: int, quantities: Quantities) -> Trial:
    """Return one replicate's answers to the cases as one answer."""
    answers, size = answers_of(trials), len(quantities)
    if not (given := [answer for answer in answers if answer]):
        return replace(trials[0], replicate=replicate)
    values, errors, intervals, points = rows_of(answers, "values", (size,)), None, None, None
    if any(answer.standard_errors is not None for answer in given):
        errors = rows_of(answers, "standard_errors", (size,))
        errors[[bool(answer and answer.exact) for answer in answers]] = 0.0
        own = rows_of(answers, "intervals", (2, size)).swapaxes(0, 1).reshape(2, -1)
        usual = student_intervals(values.ravel(), errors := errors.ravel(), np.inf)
        intervals = np.where(np.isnan(own), usual, own)
    if any(answer.cdf_points is not None for answer in given):
        shape = np.count_nonzero(quantities.statistic == Statistic.MEAN), len(CDF_LEVELS)
        points = rows_of(answers, "cdf_points", (int(shape[0]), shape[1])).reshape(-1, shape[1])
    doubts: dict[str, Doubt] = {}
    for doubt in (doubt for answer in given for doubt in answer.doubts):
        doubts.setdefault(doubt.code, doubt)
    estimate = Estimate(
        values=values.ravel(),
        standard_errors=errors,
        intervals=intervals,
        cdf_points=points,
        log_evidence=_total([answer and answer.log_evidence for answer in answers], len(answers)),
        exact=all(answer.exact for answer in given),
        doubts=tuple(doubts.values()),
        answered_by=Counter(answer.answered_by for answer in given).most_common(1)[0][0],
        checked_by=given[0].checked_by,
        samples=round(median(answer.samples for answer in given)),
        seconds=float(np.mean([answer.seconds for answer in given])),
    )
    return replace(trials[0], replicate=replicate, status=Status.OK, reason="", estimate=estimate)
