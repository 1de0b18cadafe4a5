"""The short table that ends a run: each method at its largest budget, best first."""

from collections.abc import Callable
from math import inf, isnan

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from harness.report.text import duration, figure, percent, printable
from harness.scoring.ranking import error_column, largest_budgets
from harness.scoring.tables import ScoredProblem, Scores

STYLES = {
    "agrees": "green",
    "exact": "green",
    "disagrees": "red",
    "failed": "red",
    "timeout": "yellow",
    "no-answer": "yellow",
    "skipped": "dim",
}
LONGEST_REASON = 200


def summary_table(scores: Scores) -> RenderableType:
    return Group(*(part for problem in scores.problems for part in _problem_parts(problem)))


def _problem_parts(problem: ScoredProblem) -> list[RenderableType]:
    subject, outline = problem.subject, problem.subject.outline
    rows = sorted(largest_budgets(problem.rows), key=lambda row: row.summary.get("rank", inf))
    truth = f"truth: {subject.truth.origin}" if subject.truth else "no truth, so no errors"
    heading = Text.assemble(
        (printable(outline.name), "bold"), printable(f": {outline.description}; {truth}")
    )
    columns: dict[str, tuple[str, Callable[[float], str]]] = {
        "samples": ("samples", figure),
        "seconds": ("time", duration),
    }
    if error := error_column(subject):
        columns[error] = (error, figure)
    else:
        columns["disagreement"] = ("disagreement", figure)
        columns["map_log_value"] = ("value", lambda value: figure(value, 8))
    columns["optimum_reached"] = ("optimal", percent)
    columns["ess_true_per_second"] = ("ESS/s", figure)
    columns["reliable"] = ("reliable", percent)
    columns = {
        column: style
        for column, style in columns.items()
        if not all(isnan(row.number(column)) for row in rows)
    }

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("method", overflow="fold")
    for title, _ in columns.values():
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    notes = []
    for row in rows:
        summary, method = row.summary, printable(row.cell.method)
        outcome = summary.get("verdict", "") if summary["status"] == "ok" else summary["status"]
        table.add_row(
            Text(method),
            *(show(row.number(column)) for column, (_, show) in columns.items()),
            Text(outcome, STYLES.get(outcome, "")),
        )
        if reason := " ".join(summary["reason"].split()):
            cut = "…" if len(reason) > LONGEST_REASON else ""
            notes.append(Text(f"{method}: {printable(reason[:LONGEST_REASON])}{cut}", "dim"))
    return [heading, table, *notes, Text()]
