"""What ends a run: each method at its largest budget, best first, then the findings.

A terminal is read from its end, so the recommendation comes last.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import isnan

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from harness.errors import listed
from harness.problems.tasks import Kind
from harness.report.columns import cell, filled, outcome
from harness.report.comparison import Comparison
from harness.report.findings import ADVICE, findings
from harness.report.text import budget_text, counted, printable
from harness.scoring.ranking import best_first, by_budget, error_column, largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.study import WITHHELD
from harness.scoring.tables import Scores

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
MAX_TABLES = 100  # more would scroll out of a terminal's memory
TRUTH_OPTIONS = (
    "To allow it longer, pass --truth-seconds S (in a config, limits.truth_seconds). To score "
    "against a run that you trust, pass its summaries as --reference FILE (in a config, reference)."
)


def summary_table(scores: Scores) -> RenderableType:
    parts = [part for problem in scores.problems[:MAX_TABLES] for part in _problem_parts(problem)]
    if (more := len(scores.problems) - MAX_TABLES) > 0:
        parts.append(Text(f"summary.csv has the rows of {counted(more, 'more problem')}.\n"))
    found = findings(Comparison([scores]))
    for heading, sentences in sorted(found.items(), key=lambda item: item[0] == ADVICE):
        parts.append(Text(heading, "bold"))
        parts += [Padding.indent(Text(printable(sentence)), 2) for sentence in sentences]
    return Group(*parts)


def _problem_parts(problem: ScoredProblem) -> list[RenderableType]:
    outline = problem.outline
    rows = best_first(problem, largest_budgets(problem.rows))
    truth = f"truth: {problem.truth.origin}" if problem.truth else "no truth"
    heading = Text.assemble(
        (printable(outline.name), "bold"), printable(f": {outline.description}; {truth}")
    )
    measures = [error] if (error := error_column(problem)) else ["disagreement", "map_log_value"]
    if any(
        isnan(row.number(measures[0])) and row.number("log_evidence_error") >= 0 for row in rows
    ):
        measures.append("log_evidence_error")  # for a method that gives only that
    if error == "excess_mse":
        measures.append("excess_mse_standard_error")
    columns = filled(
        ["seconds", *measures, "optimum_reached", "ess_true_per_second", "reliable"], rows
    )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("method", overflow="fold")
    for column in columns.values():
        table.add_column(column.title, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    methods_by_reason = defaultdict(list)
    for row in rows:
        method = printable(row.method)
        table.add_row(
            Text(method),
            *(cell(row, name) for name in columns),
            Text(outcome(row), STYLES.get(outcome(row), "")),
        )
        if reason := " ".join(row.summary["reason"].split()):
            cut = "…" if len(reason) > LONGEST_REASON else ""
            methods_by_reason[f"{printable(reason[:LONGEST_REASON])}{cut}"].append(method)
    notes = [Text(_budgets(rows), "dim")] if len(by_budget(problem.rows)) > 1 else []
    notes += [
        Text(f"{', '.join(methods)}: {reason}", "dim")
        for reason, methods in methods_by_reason.items()
    ]
    if not problem.truth and problem.no_truth_reason:
        reason = printable(problem.no_truth_reason.rstrip("."))
        notes.append(Text(f"There is no truth: {reason}."))
        was_sought = problem.cases is None and WITHHELD not in problem.no_truth_reason
        if was_sought and outline.kind is Kind.DENSITY and outline.task.is_expectation:
            notes.append(Text(TRUTH_OPTIONS))
    return [heading, table, *notes, Text()]


def _budgets(rows: Sequence[ScoredRow]) -> str:
    usual, *others = sorted(by_budget(rows).values(), key=len, reverse=True)
    sentence = f"Each method is shown at its largest budget: {budget_text(usual[0].budget)}"
    for group in others:
        sentence += f", or {budget_text(group[0].budget)} for {listed([r.method for r in group])}"
    return printable(f"{sentence}.")
