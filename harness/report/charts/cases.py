"""What simulated cases show: the gaps between the methods, and whether forecasts come true."""

from collections.abc import Iterator

import numpy as np

from harness.report.cases import best_first_on_cases
from harness.report.charts.figure import Axis, Chart, Looks, guide, log_axis
from harness.report.text import figure
from harness.scoring.excess import excess_of
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem


def case_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    if problem.cases is not None and problem.truth is None:
        yield from _gap_chart(problem, looks)
    marks = []
    for row in largest_budgets(problem.rows):
        if (found := row.calibration) is not None:
            given, seen, look = found.forecasts, found.frequencies, looks[row.method]
            ends = (seen[:, None] + np.outer(found.errors, [-2, 2])).clip(0, 1)
            tips = [f"gave {a:.1%}; {b:.1%} came true" for a, b in zip(given, seen, strict=True)]
            marks.append(look.segments(given.repeat(2), ends, width=1, opacity=0.5))
            marks.append(look.curve(given, seen, tips, size=6))
    if marks:
        yield Chart(
            "Calibration",
            "Of the events that a method gave 30%, did 30% come true in the simulated cases? A "
            "curve that is flatter than the diagonal is too sure. Bars reach two standard errors.",
            [guide("calibrated", [0, 1], [0, 1]), *marks],
            Axis("probability given", ends=(-0.03, 1.03), is_share=True),
            Axis("share that came true", ends=(-0.03, 1.03), is_share=True),
        )


def _gap_chart(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    ranked = list(best_first_on_cases(problem).items())
    gaps = {row.method: excess_of(losses - ranked[0][1]) for row, losses in ranked}
    if not (gaps := {method: gap for method, gap in gaps.items() if gap.mean > 0}):
        return
    floor, marks = min(gap.mean for gap in gaps.values()) / 10, []
    for place, (method, gap) in enumerate(gaps.items()):
        tip = f"{figure(gap.mean)}, from {figure(gap.low)} to {figure(gap.high)}"
        marks += [
            looks[method].segments([max(gap.low, floor), gap.high], [place, place]),
            looks[method].points([gap.mean], [place], [tip], hollow=gap.low <= 0, in_legend=False),
        ]
    yield Chart(
        "Error above the lowest",
        f"Mean squared error above that of {ranked[0][0].method}, over the simulated cases, with "
        "95% intervals. A hollow point's interval reaches below zero.",
        marks,
        log_axis("excess mean squared error"),
        Axis(names=list(gaps)),
    )
