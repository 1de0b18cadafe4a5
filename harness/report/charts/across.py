"""Charts that span problems: fits against the number of rows, and the times of overtaking."""

import re
from collections.abc import Iterator, Sequence

from harness.report.charts.figure import Axis, Chart, Looks, Mark, View, guide, log_axis
from harness.report.columns import COLUMNS
from harness.report.crossings import Crossing, crossings
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow

ROWS_IN_NAME = re.compile(r"\(rows=[^,)]*\)|rows=[^,)]*, |, rows=[^,)]*")
AGAINST_ROWS = {
    "rmse": "Root mean squared error of the parameters. A consistent fit falls as 1/√rows.",
    "bias": "The part of the parameters' error that replicates share. None was found where a "
    "point is missing.",
    "variance": "Mean variance of a parameter between data sets.",
    "seconds": "Median wall time of a fit.",
}


def across_charts(problems: Sequence[ScoredProblem], looks: Looks) -> Iterator[Chart]:
    found = {p.outline.name: each for p in problems if (each := crossings(p))}
    if len(found) > 1:
        yield _overtaking(found, looks)
    families = _families(problems)
    for column, caption in AGAINST_ROWS.items():
        views = {
            ROWS_IN_NAME.sub("", family[0].outline.name): View(lines)
            for family in families
            if (lines := _against_rows(family, column, looks))
        }
        if views:
            title = COLUMNS[column].title
            up = log_axis("seconds" if column == "seconds" else title)
            heading = f"{title.capitalize()} against rows"
            yield Chart(heading, caption, [], log_axis("rows"), up, views)


def _families(problems: Sequence[ScoredProblem]) -> list[list[ScoredProblem]]:
    """Group the learning problems that differ only in their number of rows."""
    families: dict[bytes, list[ScoredProblem]] = {}
    for problem in sorted(problems, key=lambda problem: problem.outline.rows or 0):
        truth = problem.truth
        if problem.outline.rows and truth and truth.values is not None:
            families.setdefault(truth.values.tobytes(), []).append(problem)
    return [family for family in families.values() if len(family) > 1]


def _against_rows(family: list[ScoredProblem], column: str, looks: Looks) -> list[Mark]:
    points: dict[str, list[tuple[int, ScoredRow]]] = {}
    for problem in family:
        for row in largest_budgets(problem.rows):
            if row.number(column) > 0:
                count = problem.outline.rows or 0
                points.setdefault(row.method, []).append((count, row))
    lines = [
        looks[method].curve([count for count, _ in curve], [row.number(column) for _, row in curve])
        for method, curve in points.items()
    ]
    if column == "rmse" and lines:
        x, y = lines[0].x, lines[0].y
        ends = [x[0] / 2, x[-1] * 2]
        lines.insert(0, guide("1/√rows", ends, [y[-1] * (x[-1] / end) ** 0.5 for end in ends]))
    return lines


def _overtaking(found: dict[str, list[Crossing]], looks: Looks) -> Chart:
    points: dict[str, list[tuple[int, Crossing]]] = {}
    for place, each in enumerate(found.values()):
        for crossing in each:
            points.setdefault(crossing.approximate.method, []).append((place, crossing))
    drawn = []
    for order, (method, marks) in enumerate(points.items()):
        shift = 0.5 * ((order + 0.5) / len(points) - 0.5)
        drawn.append(
            looks[method].points(
                [crossing.seconds for _, crossing in marks],
                [place + shift for place, _ in marks],
                [str(crossing) for _, crossing in marks],
                symbol=[
                    looks[method].symbol if c.is_bracketed else "left" if c.sampler else "right"
                    for _, c in marks
                ],
                hollow=[not crossing.is_bracketed for _, crossing in marks],
            )
        )
    return Chart(
        "When sampling overtakes",
        "The time after which some sampler has a lower error than the approximation. "
        "A hollow arrow to the left: already at its first answer. To the right: not within the "
        "longest run.",
        drawn,
        log_axis("seconds"),
        Axis(names=list(found)),
    )
