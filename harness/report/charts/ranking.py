"""The methods over all the problems: their performance profiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from harness.report.charts.figure import Axis, Chart, Looks, View
from harness.report.comparison import Comparison
from harness.report.text import budget_text
from harness.scoring.standings import Ranking, rankings

MARKERS = 6  # on a line: enough to name it, and few enough to leave its steps clear
MAX_FACTOR = 10_000  # a larger one mostly measures the rounding of an answer that was exact


def telling(ranked: Sequence[Ranking]) -> list[Ranking]:
    """Return those that set several methods against several problems, the fullest first."""
    kept = [each for each in ranked if len(each.problems) > 1 and len(each.standings) > 1]
    return sorted(kept, key=lambda each: len(each.problems) * len(each.standings))[::-1]


def profile_charts(comparison: Comparison, looks: Looks) -> Iterator[Chart]:
    """Over an exact answer's error, a ratio only measures rounding, so those are also left out."""
    problems, choices = comparison.problems, {"": comparison.rankings}
    if exact := comparison.exact_methods:
        inexact = [replace(p, rows=[r for r in p.rows if r.method not in exact]) for p in problems]
        choices = {", without exact methods": rankings(inexact)} | choices
    has_optima = any(problem.outline.task.is_optimum for problem in problems)
    views = {
        budget_text(ranking.budget) + remark: _profiles(ranking, looks, has_optima)
        for remark, choice in choices.items()
        for ranking in telling(choice)
        if len(ranking.standings[0].ratios)
    }
    caption = (
        "The share of the problems on which a method's error is within a given factor of the "
        "lowest, at equal budget. Higher is better, and the left end counts wins. A line that ends "
        "below 100% has answers missing"
    )
    if has_optima:
        caption += ". For an optimiser, the factor is between the assignments' probabilities."
    else:
        caption += f", or a factor of over {MAX_FACTOR:,}."
    if views:
        up = Axis("share of the problems", ends=(-0.03, 1.03), is_share=True)
        yield Chart("Performance profile", caption, [], y=up, views=views)


def _profiles(ranking: Ranking, looks: Looks, has_optima: bool) -> View:
    limit = np.inf if has_optima else MAX_FACTOR
    profiles = {each.method: each.profile(limit) for each in ranking.standings}
    end = max(2.0, *(float(ratios[-1]) for ratios, _ in profiles.values())) ** 1.01 * 1.2
    marks = []
    for method in (method for method in looks if method in profiles):
        look, (ratios, shares) = looks[method], profiles[method]
        tips = [
            f"{method}: within {r:.3g} times on {s:.0%}"
            for r, s in zip(ratios, shares, strict=True)
        ]
        some = np.s_[:: -(-len(ratios) // MARKERS)]
        marks.append(look.line([*ratios, end], [*shares, shares[-1]], steps=True))
        marks.append(look.points(ratios[some], shares[some], tips[some], size=6))
    return View(marks, Axis("error over the lowest error", is_log=True, ends=(end**-0.03, end)))
