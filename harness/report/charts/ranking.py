"""The methods over all the problems: their performance profiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from harness.report.charts.figure import Axis, Chart, Looks, View
from harness.report.text import budget_text
from harness.running.method import Guarantee
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.standings import Ranking, rankings

MARKERS = 6  # on a line: enough to name it, and few enough to leave its steps clear


def is_exact(problem: ScoredProblem, row: ScoredRow) -> bool:
    """An exact method is an estimator's yardstick, but an optimiser's rival."""
    return row.guarantee == Guarantee.EXACT and not problem.outline.task.is_optimum


def telling(ranked: Sequence[Ranking]) -> list[Ranking]:
    """Return those that set several methods against several problems, the fullest first."""
    kept = [each for each in ranked if len(each.problems) > 1 and len(each.standings) > 1]
    return sorted(kept, key=lambda each: len(each.problems) * len(each.standings))[::-1]


def profile_charts(
    problems: Sequence[ScoredProblem], ranked: Sequence[Ranking], looks: Looks
) -> Iterator[Chart]:
    """Over an exact answer's error, a ratio only measures rounding, so those are also left out."""
    choices = {"": ranked}
    inexact = [replace(p, rows=[row for row in p.rows if not is_exact(p, row)]) for p in problems]
    if any(len(a.rows) < len(b.rows) for a, b in zip(inexact, problems, strict=True)):
        choices = {", without exact methods": rankings(inexact)} | choices
    views = {
        budget_text(ranking.budget) + remark: _profiles(ranking, looks)
        for remark, choice in choices.items()
        for ranking in telling(choice)
        if len(ranking.standings[0].ratios)
    }
    if views:
        yield Chart(
            "Performance profile",
            "The share of the problems on which a method's error is within a given factor of the "
            "lowest, at equal budget. Higher is better: the left end counts wins, and a line that "
            "never reaches 100% has answers missing. For an optimiser, the factor is between the "
            "probabilities of the assignments.",
            [],
            y=Axis("share of the problems", ends=(-0.03, 1.03), is_share=True),
            views=views,
        )


def _profiles(ranking: Ranking, looks: Looks) -> View:
    profiles = {each.method: each.profile() for each in ranking.standings}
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
