"""The methods over all the problems: their performance profiles."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.report.charts.figure import Axis, Chart, Looks, View
from harness.report.text import budget_text
from harness.scoring.standings import Ranking

MARKERS = 6  # on a line: enough to name it, and few enough to leave its steps clear


def telling(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return those that set several methods against several problems, the fullest first."""
    kept = [each for each in rankings if len(each.problems) > 1 and len(each.standings) > 1]
    return sorted(kept, key=lambda each: len(each.problems) * len(each.standings))[::-1]


def profile_charts(rankings: Sequence[Ranking], looks: Looks) -> Iterator[Chart]:
    views = {
        budget_text(ranking.budget): _profiles(ranking, looks)
        for ranking in telling(rankings)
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
