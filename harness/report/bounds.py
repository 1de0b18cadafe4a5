"""What proven bounds on ln Z show, where a network has no truth."""

from collections.abc import Iterable, Iterator

from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem


def bound_findings(problems: Iterable[ScoredProblem]) -> Iterator[str]:
    for problem in (problem for problem in problems if not problem.truth):
        for row in largest_budgets(problem.rows):
            if note := row.summary.get("verdict_note"):
                yield f"On {problem.outline.name}, {row.method} is wrong. {note}"
