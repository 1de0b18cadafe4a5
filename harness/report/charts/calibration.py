"""Whether a method's own error bars can be believed."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.report.charts.errors import curves, tips
from harness.report.charts.figure import Axis, Chart, Looks, guide, log_axis
from harness.report.columns import COLUMNS
from harness.scoring.ranking import by_method
from harness.scoring.rows import ScoredProblem, ScoredRow


def calibration_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    rows = [
        row
        for row in problem.rows
        if row.number("ess_true") > 0 and 0 < row.number("ess_claimed") < np.inf
    ]
    if rows:
        sizes = [row.number("ess_true") for row in rows]
        ends = [min(sizes) / 2, max(sizes) * 2]
        yield Chart(
            "Claimed against true ESS",
            "What a run is worth in independent exact draws, by its own standard errors and by "
            "its real error. Above the line, a method is too sure of itself.",
            [guide("honest", ends, ends), *curves(rows, "ess_true", "ess_claimed", looks)],
            log_axis("true ESS"),
            log_axis("claimed ESS"),
        )
    if rows := [row for row in problem.rows if row.number("coverage") >= 0]:
        yield share_chart("Coverage", rows, "coverage", looks, target=0.95)


def share_chart(
    title: str, rows: Sequence[ScoredRow], column: str, looks: Looks, target: float | None = None
) -> Chart:
    """Return a line of points for each method, one a budget."""
    groups = by_method(rows)
    marks = [guide(f"{target:.0%}", [target] * 2, [-1, len(groups)])] if target else []
    for place, (method, group) in enumerate(groups.items()):
        shares = [row.number(column) for row in group]
        sizes = np.linspace(11, 5, len(group))[::-1].round().tolist()
        marks.append(
            looks[method].points(
                shares, [place] * len(group), tips(group, column), size=sizes, in_legend=False
            )
        )
    return Chart(
        title,
        f"{COLUMNS[column].meaning} Larger points are larger budgets.",
        marks,
        Axis(COLUMNS[column].title, ends=(-0.04, 1.04), is_share=True),
        Axis(names=list(groups)),
    )
