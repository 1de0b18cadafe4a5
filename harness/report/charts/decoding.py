"""The search for a best assignment: value and bound against time, and pictures of the result."""

from collections.abc import Iterator

import numpy as np

from harness.estimate import Floats, Series
from harness.report.charts.calibration import share_chart
from harness.report.charts.drawing import picture, shortened
from harness.report.charts.figure import (
    DOTTED,
    PLAIN,
    Axis,
    Chart,
    Looks,
    View,
    guide,
    log_axis,
    truth_line,
)
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow

MIN_MARGIN = 1e-3  # nats: values that differ by rounding must not set the axis
LONGEST_SIDE, PICTURES_ACROSS = 100, 3
GAP, TITLE_HEIGHT = 0.06, 0.2  # between pictures and above each, in a picture's widths


def decoding_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    rows = [r for r in largest_budgets(problem.rows) if np.isfinite(r.number("map_log_value"))]
    if not rows:
        return
    truth = problem.truth
    yield _progress(rows, truth.map_log_value if truth else None, looks)
    if judged := [row for row in problem.rows if row.number("optimum_reached") >= 0]:
        yield share_chart("How often the optimum is reached", judged, "optimum_reached", looks)
    if any(row.example and row.example.explanations for row in rows):
        yield _explanations(problem, rows, looks)
    if (given := problem.outline.picture) is not None:
        yield _pictures(problem, rows, given)


def _progress(rows: list[ScoredRow], optimum: float | None, looks: Looks) -> Chart:
    marks, finals, times = [], [], []
    for row in rows:
        look = looks[row.method]
        for name, column in (("value", "map_log_value"), ("bound", "upper_bound")):
            if not np.isfinite(final := row.number(column)):
                continue
            x, y = _median_curve([curves[name] for curves in row.curves if name in curves])
            # The whole row's median ends the curve; a method that records none has only that.
            is_before = x < row.number("seconds")
            x, y = np.append(x[is_before], row.number("seconds")), np.append(y[is_before], final)
            is_bound = name == "bound"
            tip = f"{row.method}: {name} {final:.9g}"
            marks += [
                look.line(
                    x, y, steps=True, dash=DOTTED if is_bound else None, in_legend=not is_bound
                ),
                look.points(x[-1:], y[-1:], [tip], size=13 if is_bound else 8, hollow=is_bound),
            ]
            finals.append(final)
            times += [x[0], x[-1]]
    if optimum is not None:
        marks.insert(0, guide("optimum", [min(times) / 2, max(times) * 2], [optimum] * 2))
        finals.append(optimum)
    # One loose bound would flatten all the values.
    values = [row.number("map_log_value") for row in rows] + ([] if optimum is None else [optimum])
    spread = np.ptp(values)
    top = min(max(finals), max(values) + (spread if spread > MIN_MARGIN else np.inf))
    margin = max(0.15 * (top - min(values)), MIN_MARGIN)
    near = Axis("log value", ends=(min(values) - margin, top + margin))
    return Chart(
        "Value and bound against time",
        "Solid: the best log value so far. Dotted, with a hollow end: the proven upper bound. "
        "Where they meet, the answer is proven optimal. Medians over replicates.",
        marks,
        log_axis("seconds"),
        Axis("log value"),
        {"near the end": View([], y=near), "the whole search": View([])},
    )


def _explanations(problem: ScoredProblem, rows: list[ScoredRow], looks: Looks) -> Chart:
    lists = [(looks[row.method], row.example.explanations) for row in rows if row.example]
    longest = max(len(found) for _, found in lists)
    marks = []
    for look, found in lists:
        values = [explanation.log_value for explanation in found]
        tips = [f"{look.label}: number {k}, {value:.9g}" for k, value in enumerate(values, 1)]
        marks += [look.curve(range(1, len(found) + 1), values, tips)] * bool(found)
    if problem.truth and (best := problem.truth.explanations[:longest]):
        marks.append(truth_line(range(1, len(best) + 1), [each.log_value for each in best]))
    return Chart(
        "The best explanations",
        "The log values of the assignments that one run listed, best first. A method that falls "
        "below the truth has missed one.",
        marks,
        Axis("place in the list", is_whole=True),
        Axis("log value"),
    )


def _median_curve(curves: list[Series]) -> tuple[Floats, Floats]:
    """Return the median of step curves, from the time when all of them have begun."""
    if not curves:
        return np.empty(0), np.empty(0)
    first, last = max(c.x[0] for c in curves), max(c.x[-1] for c in curves)
    x = np.unique(np.geomspace(first, last, 60).clip(first, last))
    return x, np.median([c.y[np.searchsorted(c.x, x, "right") - 1] for c in curves], axis=0)


def _pictures(problem: ScoredProblem, rows: list[ScoredRow], given: Floats) -> Chart:
    truth, quantities = problem.truth, problem.outline.quantities
    assignments = [("an optimum", truth.assignment if truth else None)]
    assignments += [(row.method, row.example.assignment) for row in rows if row.example]
    highest = np.maximum(np.bincount(quantities.variable) - 1, 1)
    pictures = [("given", given)] + [
        (title, np.where(states < 0, 0.5, states / highest).reshape(given.shape))
        for title, states in assignments
        if states is not None
    ]
    step, height = -(-max(given.shape) // LONGEST_SIDE), np.clip(np.divide(*given.shape), 0.1, 3)
    marks = []
    for place, (title, shades) in enumerate(pictures):
        row, column = divmod(place, PICTURES_ACROSS)
        x, y = column * (1 + GAP), -row * (height + TITLE_HEIGHT) - TITLE_HEIGHT
        greys = np.repeat(20 + 215 * shades[::step, ::step, None], 3, axis=2)
        marks.append(picture(greys, (x, x + 1), (y, y - height)))
        marks.append(PLAIN.texts([x + 0.5], [y - 0.02], [shortened(title, 20)]))
    across, down = PICTURES_ACROSS * (1 + GAP) - GAP, height - y
    return Chart(
        "Pictures",
        "The given image, and what one run of each method made of it.",
        marks,
        Axis(ends=(0, across), is_hidden=True),
        Axis(ends=(-down, 0), is_hidden=True),
        aspect=float(down / across),
    )
