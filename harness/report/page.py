"""The report: one HTML file that opens with no network."""

import json
from collections.abc import Sequence
from importlib.metadata import distribution
from math import ceil, isnan
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.problems.tasks import Kind
from harness.report.advice import advise
from harness.report.charts.across import across_charts
from harness.report.charts.calibration import calibration_charts
from harness.report.charts.decoding import decoding_charts
from harness.report.charts.draws import draw_charts
from harness.report.charts.errors import error_charts
from harness.report.charts.figure import Looks, looks_of
from harness.report.charts.tracks import track_charts
from harness.report.charts.variables import variable_charts
from harness.report.columns import COLUMNS, OUTCOMES, by_rank, cell, filled, outcome
from harness.report.comparison import Comparison
from harness.report.crossings import crossings
from harness.report.files import write_whole
from harness.report.findings import findings
from harness.report.text import budget_text
from harness.scoring.ranking import error_column, largest_budgets
from harness.scoring.rows import ScoredProblem
from harness.scoring.tables import Scores

MAX_SHOWN_PROBLEMS = 300  # each adds about 100 kB, and a browser stalls on a much larger page
_ESTIMATION = (error_charts, calibration_charts, variable_charts)
CHARTS = {
    Kind.NETWORK: (*_ESTIMATION, draw_charts),
    Kind.DENSITY: (draw_charts, *_ESTIMATION),
    Kind.TIME_SERIES: (track_charts, *_ESTIMATION),
    Kind.DATA: _ESTIMATION,
}


def write_page(studies: Sequence[Scores], path: Path) -> None:
    comparison = Comparison(studies)
    looks = looks_of(comparison)
    shown = comparison.problems[:: ceil(len(comparison.problems) / MAX_SHOWN_PROBLEMS) or 1]
    page = _templates().get_template("page.html")
    # Read, not imported: the page needs nothing of Plotly but its script.
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    text = page.render(
        studies=list(zip(comparison.study_names, studies, strict=True)),
        title=", ".join(comparison.study_names),
        trial_count=sum(len(scores.trials) for scores in studies),
        findings=findings(comparison),
        looks=looks,
        problem_count=len(comparison.problems),
        sections=[_section(problem, looks) for problem in shown],
        across=list(across_charts(shown, looks)),
        all_rows=[row for problem in shown for row in by_rank(problem.rows)],
        plotly=plotly.read_text(encoding="utf-8"),
    )
    write_whole(path, text)


def _section(problem: ScoredProblem, looks: Looks) -> dict[str, Any]:
    largest = largest_budgets(problem.rows)
    fallback = "map_log_value" if filled(["map_log_value"], largest) else "disagreement"
    is_optimum = problem.outline.task.is_optimum
    charts = (decoding_charts,) if is_optimum else CHARTS[problem.outline.kind]
    return {
        "outline": problem.outline,
        "truth": problem.truth,
        "no_truth_reason": problem.no_truth_reason,
        "advice": advise(problem),
        "crossings": crossings(problem),
        "measure": error_column(problem) or fallback,
        "largest": {row.method: row for row in largest},
        "rows": by_rank(problem.rows),
        "remarks": _remarks(problem),
        "charts": [chart for make in charts for chart in make(problem, looks)],
    }


def _remarks(problem: ScoredProblem) -> dict[tuple[str, str], list[str]]:
    """Return the budgets at which each method gave each reason or warning."""
    remarks: dict[tuple[str, str], list[str]] = {}
    for row in problem.rows:
        for text in filter(None, (row.summary["reason"], row.summary.get("warning"))):
            remarks.setdefault((row.method, text), []).append(budget_text(row.budget))
    return remarks


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {"COLUMNS": COLUMNS, "OUTCOMES": OUTCOMES, "filled": filled}
    environment.filters |= {
        "outcome": outcome,
        "cell": cell,
        "budget": budget_text,
        "yaml": _as_yaml,
    }
    environment.tests["nan"] = isnan
    return environment


def _as_yaml(record: Any) -> str:
    return yaml.safe_dump(json.loads(json.dumps(record)), sort_keys=False, allow_unicode=True)
