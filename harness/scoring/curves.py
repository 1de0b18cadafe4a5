"""Error against time within one budget, pooled over the replicates' checkpoints."""

from collections import defaultdict
from collections.abc import Sequence
from math import log2

import numpy as np

from harness.estimate import Estimate, Truth
from harness.problems.discrete.explanations import map_gap
from harness.problems.problem import Outline
from harness.scoring.accuracy import Replicates
from harness.truth.cdfs import at_true_quantiles

MEASURES = ("seconds", "samples", "rmse", "map_gap")
# `rmse` is pooled as in the summary and `map_gap` is a mean, and the others are medians. Each has
# the ends of the range that holds the middle 80% of the replicates.
CURVE_COLUMNS = [
    "checkpoint",
    "replicates",
    *(f"{measure}{end}" for measure in MEASURES for end in ("", "_low", "_high")),
]
SPREAD = (0.1, 0.9)

type Point = dict[str, float]  # by column; one that does not apply is absent


def curve_of(answers: Sequence[Estimate], outline: Outline, truth: Truth | None) -> list[Point]:
    """Return a row's points in the order of time. The last is its replicates' final answers.

    The answers are as they were stored. With no truth there is no error, and so no curve.
    """
    if truth is None or not answers:
        return []
    points = [_point(group, outline, truth) for group in (*_by_time(answers), answers)]
    scored = [point for point in points if "rmse" in point or "map_gap" in point]
    return [{"checkpoint": number} | point for number, point in enumerate(scored)]


def _by_time(answers: Sequence[Estimate]) -> list[list[Estimate]]:
    """Group the earlier answers by doublings of time, where most replicates have one."""
    end = float(np.median([answer.seconds for answer in answers]))
    groups: dict[int, dict[int, Estimate]] = defaultdict(dict)
    for replicate, answer in enumerate(answers):
        for earlier in answer.checkpoints or _best_so_far(answer, end):
            if earlier.seconds > 0 and (doubling := round(log2(earlier.seconds / end))) < 0:
                groups[doubling][replicate] = earlier
    common = [doubling for doubling in sorted(groups) if 2 * len(groups[doubling]) > len(answers)]
    return [list(groups[doubling].values()) for doubling in common]


def _best_so_far(answer: Estimate, end: float) -> list[Estimate]:
    """Read an optimiser's best value at each halving of the time."""
    if len(answer.explanations) > 1:  # the history of the best says nothing of the list's
        return []
    if answer.map_log_value is None or (values := answer.series.get("value")) is None:
        return []
    times = end / 2.0 ** np.arange(20, 0, -1)
    places = np.searchsorted(values.x, times, "right") - 1
    return [
        Estimate(map_log_value=float(values.y[place]), seconds=float(seconds))
        for seconds, place in zip(times, places, strict=True)
        if place >= 0
    ]


def _point(answers: Sequence[Estimate], outline: Outline, truth: Truth) -> Point:
    each = {"seconds": np.array([answer.seconds for answer in answers])}
    if all(answer.samples for answer in answers):
        each["samples"] = np.array([answer.samples for answer in answers])
    point: Point = {name: float(np.median(numbers)) for name, numbers in each.items()}
    if None not in (found := [map_gap(answer, truth) for answer in answers]):
        gaps = np.array(found)
        each["map_gap"] = np.where(np.abs(gaps) <= optimum_slack(truth), 0.0, gaps)
        point["map_gap"] = float(each["map_gap"].mean())
    restated = [at_true_quantiles(answer, outline.quantities, truth) for answer in answers]
    if errors := Replicates(restated, outline.quantities, truth).each():
        each["rmse"] = errors["rmse"]
        point["rmse"] = float(np.sqrt(np.square(errors["rmse"]).mean()))
    for name, numbers in each.items():
        low, high = np.quantile(numbers, SPREAD, method="nearest")
        point |= {f"{name}_low": float(low), f"{name}_high": float(high)}
    return {"replicates": len(answers)} | point


def optimum_slack(truth: Truth) -> float:
    """Sums of the same logs in another order differ by rounding."""
    return max(1e-9 * abs(truth.map_log_value or 0.0), truth.precision)
