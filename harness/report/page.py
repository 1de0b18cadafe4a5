"""The report: one HTML file that opens with no network."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from math import ceil, isnan
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.report.advice import Advice
from harness.report.charts import vega
from harness.report.charts.across import across_charts
from harness.report.charts.drawing import drawing
from harness.report.charts.figure import Chart, Looks, looks_of
from harness.report.charts.listing import as_one, problem_charts
from harness.report.charts.ranking import profile_charts, telling
from harness.report.charts.script import vega_script
from harness.report.columns import COLUMNS, OUTCOMES, cell, filled, measure, outcome
from harness.report.comparison import Comparison
from harness.report.crossings import crossings
from harness.report.files import FORMULA, HARMLESS, write_whole
from harness.report.finding import FEW_PROBLEMS
from harness.report.findings import findings
from harness.report.glossary import SHADES, described_methods, ranking_note, shade, terms
from harness.report.text import budget_text, printable
from harness.scoring.ranking import best_first, largest_budgets
from harness.scoring.rows import ScoredProblem
from harness.scoring.tables import Scores

MAX_SHOWN_PROBLEMS = 300  # each adds about 100 kB, and a browser stalls on a much larger page


def write_page(studies: Sequence[Scores], path: Path) -> None:
    comparison = Comparison(studies)
    looks, problems = looks_of(comparison), comparison.problems
    shown = problems[:: ceil(len(problems) / MAX_SHOWN_PROBLEMS) or 1]
    tolerance = studies[0].study.tolerance
    sections = [_section(each, comparison.advice[each], looks, tolerance) for each in shown]
    profiles = list(profile_charts(comparison, looks))
    is_few = len(problems) <= FEW_PROBLEMS
    ranked = telling(comparison.rankings)
    is_profile_first = profiles and any(len(each.problems) > FEW_PROBLEMS for each in ranked)
    headline = profiles.pop() if is_profile_first else _first_charts(sections)
    names = [*looks, *comparison.study_names, *(problem.outline.name for problem in problems)]
    rows = [row for problem in problems for row in problem.rows]
    page = _templates().get_template("page.html")
    text = page.render(
        studies=list(zip(comparison.study_names, studies, strict=True)),
        title=", ".join(comparison.study_names),
        trial_count=sum(len(row.trials) * row.summary.get("cases", 1) for row in rows),
        findings=findings(comparison),
        prose=_Prose(names),
        headline=headline,
        looks=looks,
        problem_count=len(problems),
        is_few=is_few,
        sections=sections,
        rankings=ranked,
        profiles=profiles,
        across=list(across_charts(shown, looks)),
        all_rows=[row for section in sections for row in section["rows"]],
        methods=described_methods(comparison),
        terms=terms(comparison),
        library=vega_script(),
        shared={
            "vega": vega.specification(),
            "formula": FORMULA.pattern,
            "harmless": HARMLESS.pattern,
        },
    )
    write_whole(path, text)


def _section(
    problem: ScoredProblem, advice: Advice, looks: Looks, tolerance: float | None
) -> dict[str, Any]:
    largest = largest_budgets(problem.rows)
    return {
        "outline": problem.outline,
        "truth": problem.truth,
        "no_truth_reason": problem.no_truth_reason,
        "advice": advice,
        "crossings": crossings(problem),
        "measure": measure(problem),
        "largest": {row.method: (row, shade(problem, row, tolerance)) for row in largest},
        "rows": best_first(problem, problem.rows),
        "remarks": _remarks(problem),
        "charts": list(problem_charts(problem, looks)),
    }


def _first_charts(sections: Sequence[dict[str, Any]]) -> Chart | None:
    firsts = [(each["outline"].name, each["charts"][0]) for each in sections if each["charts"]]
    return as_one(firsts[:FEW_PROBLEMS]) if firsts else None


class _Prose:
    """Sets what stands between backticks as code. A backtick in a user's name is only that."""

    def __init__(self, names: Iterable[str]) -> None:
        own = sorted((name for name in names if "`" in name), key=len, reverse=True)
        self._parts = re.compile("|".join([*map(re.escape, own), "`([^`]+)`", "[^`]", "`"]))

    def __call__(self, sentence: str) -> str:
        if "`" not in sentence:
            return sentence
        code = Markup("<code>{}</code>")
        parts = self._parts.finditer(sentence)
        return Markup().join(code.format(part[1]) if part[1] else part[0] for part in parts)


def _remarks(problem: ScoredProblem) -> dict[tuple[str, str], list[str]]:
    """Return the budgets at which each method gave each reason or warning."""
    remarks: dict[tuple[str, str], list[str]] = {}
    for row in problem.rows:
        for text in filter(None, (row.summary["reason"], row.summary.get("warning"))):
            remarks.setdefault((row.method, text), []).append(budget_text(row.budget))
    return remarks


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {
        "COLUMNS": COLUMNS,
        "OUTCOMES": OUTCOMES,
        "SHADES": SHADES,
        "SHAPES": vega.SHAPES,
        "filled": filled,
    }
    environment.filters |= {
        "outcome": outcome,
        "cell": cell,
        "drawing": drawing,
        "printable": printable,
        "note": ranking_note,
        "budget": budget_text,
        "yaml": _as_yaml,
    }
    environment.tests["nan"] = isnan
    return environment


def _as_yaml(record: Any) -> str:
    return yaml.safe_dump(json.loads(json.dumps(record)), sort_keys=False, allow_unicode=True)
