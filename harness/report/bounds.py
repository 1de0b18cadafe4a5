"""What proven bounds on ln Z show, where a network has no truth."""

from collections.abc import Iterable, Iterator
from math import isfinite

from harness.scoring.bounds import proven
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem
from harness.scoring.verdict import Verdict


def bound_findings(problems: Iterable[ScoredProblem]) -> Iterator[str]:
    for problem in (each for each in problems if any(map(isfinite, each.bounds))):
        name = problem.outline.name
        sentence = f"On {name}, there is no truth, but {proven(*problem.bounds)}."
        if problem.outline.description.startswith("Markov"):
            sentence += (
                " A Markov network cannot be simulated, so such bounds are all that can judge a "
                "method on it. An answer within them may still be wrong."
            )
        yield sentence
        for row in largest_budgets(problem.rows):
            if note := row.summary.get("verdict_note"):
                is_refuted = row.summary["verdict"] == Verdict.DISAGREES
                verb = "is shown to be wrong" if is_refuted else "is off"
                yield f"On {name}, {row.method} {verb}. {note}"
