"""Error against time and against samples, and what the error is made of."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from harness.report.charts.figure import DOTTED, Chart, Looks, Mark, guide, log_axis
from harness.report.columns import COLUMNS
from harness.report.text import budget_text, duration, figure
from harness.scoring.ranking import by_method, error_column, largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow

BAND = (0.1, 0.9)
BAND_CAPTION = "Bands hold the middle 80% of the replicates."


def error_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    truth = problem.truth
    precision = truth.precision if truth else 0.0
    column = "rmse" if error_column(problem) == "rmse" else "disagreement"
    title, meaning = COLUMNS[column].title, COLUMNS[column].meaning
    rows = [row for row in problem.rows if row.number(column) > precision]
    timed = _timed(problem)
    if rows and (not timed or len(rows) > len(timed)):
        yield Chart(
            f"{title.capitalize()} against time",
            f"A point for each budget. {meaning} Lower left is better. "
            f"{BAND_CAPTION if column == 'rmse' else ''}",
            _with_limits(curves(rows, "seconds", column, looks), problem, rows, column, looks),
            log_axis("seconds"),
            log_axis(title),
        )
    if samplers := [row for row in rows if row.is_sampler and row.number("samples") > 0]:
        yield Chart(
            f"{title.capitalize()} against samples",
            "An unbiased sampler runs parallel to the 1/√N line of independent exact draws. "
            "A curve that flattens has met its bias.",
            _against_samples(samplers, column, looks),
            log_axis("samples"),
            log_axis(title),
        )
    if split := [row for row in rows if row.number("bias") ** 2 + row.number("variance") > 0]:
        yield _bias_and_variance(split, looks)
    blur = max(precision, truth.log_evidence_precision if truth else 0.0)
    if rows := [row for row in problem.rows if row.number("log_evidence_error") > blur]:
        yield Chart(
            "Error of the log evidence",
            f"{COLUMNS['log_evidence_error'].meaning} {BAND_CAPTION}",
            curves(rows, "seconds", "log_evidence_error", looks),
            log_axis("seconds"),
            log_axis("error of ln Z, in nats"),
        )


def _timed(problem: ScoredProblem) -> list[ScoredRow]:
    """Return each method's largest budget that has an error, if any of them has checkpoints."""
    precision = problem.truth.precision if problem.truth else np.inf
    rows = [row for row in largest_budgets(problem.rows) if row.number("rmse") > precision]
    return rows if any(len(row.curve) > 1 for row in rows) else []


def anytime_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    if not (rows := _timed(problem)):
        return
    marks = [mark for row in rows for mark in _checkpoints(row, "seconds", looks)]
    yield Chart(
        "Anytime curves",
        "The error of the answer so far, at checkpoints within each method's largest budget. The "
        f"clock stands still at each. Lower left is better. {BAND_CAPTION} A dotted line to the "
        "right is a method that has finished, and an upright one is an answer with no error.",
        _with_limits(marks, problem, rows, "rmse", looks),
        log_axis("seconds"),
        log_axis("error"),
    )


def _checkpoints(row: ScoredRow, across: str, looks: Looks) -> list[Mark]:
    if len(row.curve) < 2:
        return curves([row], across, "rmse", looks)
    columns = across, "rmse", "rmse_low", "rmse_high"
    x, y, low, high = np.array([[point.get(c, np.nan) for point in row.curve] for c in columns])
    texts = [
        f"{row.method}: {COLUMNS[across].title} {COLUMNS[across].show(at)}, error {figure(error)}"
        for at, error in zip(x, y, strict=True)
    ]
    look, sizes = looks[row.method], [4] * (len(x) - 1) + [8]
    return [look.band(x, np.maximum(low, high / 100), high), look.curve(x, y, texts, sizes)]


def curves(rows: Sequence[ScoredRow], across: str, up: str, looks: Looks) -> list[Mark]:
    """Return a curve for each method through its budgets, with a band where trials have `up`."""
    marks = []
    for method, group in by_method(rows).items():
        look, group = looks[method], sorted(group, key=lambda row: row.number(across))
        x, y = ([row.number(column) for row in group] for column in (across, up))
        spreads = [[trial[up] for trial in row.trials if up in trial] for row in group]
        if all(spreads):
            low, high = np.array([np.quantile(spread, BAND) for spread in spreads]).T
            low = np.maximum(low, high / 100)
            whisker = look.segments([x[0]] * 2, [low[0], high[0]], width=6, opacity=0.25)
            marks.append(look.band(x, low, high) if len(group) > 1 else whisker)
        marks.append(look.curve(x, y, tips(group, across, up)))
    return marks


def tips(rows: Sequence[ScoredRow], *columns: str) -> list[str]:
    def shown(row: ScoredRow) -> str:
        return ", ".join(f"{COLUMNS[c].title} {COLUMNS[c].show(row.number(c))}" for c in columns)

    return [f"{row.method}, {budget_text(row.budget)}: {shown(row)}" for row in rows]


def _with_limits(
    marks: list[Mark], problem: ScoredProblem, drawn: Sequence[ScoredRow], column: str, looks: Looks
) -> list[Mark]:
    """Extend a finished approximation to the right, and stand an exact answer at its time."""
    longest = max(row.number("seconds") for row in drawn)
    errors = np.concatenate([mark.y for mark in marks])
    span = [errors[errors > 0].min() / 1.5, np.nanmax(errors)]
    for method, (*_, row) in by_method(problem.rows).items():
        seconds, error, look = row.number("seconds"), row.number(column), looks[method]
        if row in drawn and not row.is_sampler:
            marks.append(
                look.line([seconds, longest], [error] * 2, width=1.5, dash=DOTTED, in_legend=False)
            )
        elif 0 <= error <= (problem.truth.precision if problem.truth else 0):
            tip = f"{method}: no error, in {duration(seconds)}"
            look = replace(look, remark=" (no error)")
            marks.append(look.line([seconds] * 2, span[::-1], width=1.5, dash=DOTTED))
            marks.append(look.points([seconds], span[:1], [tip]))
    return marks


def _against_samples(samplers: Sequence[ScoredRow], column: str, looks: Looks) -> list[Mark]:
    marks = []
    for group in by_method(samplers).values():
        if len(group) == 1 and column == "rmse":
            marks += _checkpoints(group[0], "samples", looks)
        else:
            marks += curves(group, "samples", column, looks)
    deviations = [row.number("rmse") * np.sqrt(row.number("ess_true")) for row in samplers]
    if np.isnan(deviations).all():
        return marks
    counts = np.concatenate([mark.x[mark.x > 0] for mark in marks])
    ends = np.array([min(counts) / 2, max(counts) * 2])
    return [guide("exact draws, 1/√N", ends, np.nanmedian(deviations) / np.sqrt(ends)), *marks]


def _bias_and_variance(rows: Sequence[ScoredRow], looks: Looks) -> Chart:
    points = {row: np.array([row.number("variance"), row.number("bias") ** 2]) for row in rows}
    sizes = np.array(list(points.values()))
    # A millionth of the other part is as good as none, and would only stretch the axes.
    visible = sizes[sizes > 1e-6 * sizes.sum(1, keepdims=True)]
    ends = [visible.min() / 10, visible.max() * 2]
    marks = [guide("equal parts", ends, ends)]
    for method, group in by_method(rows).items():
        x, y = np.maximum([points[row] for row in group], ends[0]).T
        hollow = (np.minimum(x, y) == ends[0]).tolist()
        marks.append(looks[method].points(x, y, tips(group, "variance", "bias"), hollow=hollow))
    return Chart(
        "Bias² against variance",
        "The two parts of the squared error, a point for each budget. Above the line, more "
        "replicates would not help. A hollow point at the edge has none of one part.",
        marks,
        log_axis("variance"),
        log_axis("bias²"),
    )
