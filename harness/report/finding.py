"""A finding is a sentence with the rows that it is about, and the rows give it its words."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.errors import listed
from harness.report.text import budget_text, counted
from harness.scoring.rows import ScoredRow

type Rows = Sequence[ScoredRow]

FEW_PROBLEMS = 6  # these are read one by one; more are read through their ranking
MAX_SENTENCES = 3  # of one kind. Beyond that, one sentence lists the methods
MAX_PLACES = 4  # problems that are named, before the rest are counted


class Finding(NamedTuple):
    sentence: str
    rows: Rows = ()


class Phrase(NamedTuple):
    singular: str  # what is said of a method, such as "is inconclusive"
    plural: str
    detail: Callable[[Rows], str]  # a sentence to follow, or nothing

    def verb(self, rows: Rows) -> str:
        return self.singular if len({row.method for row in rows}) == 1 else self.plural


def about(found: Rows, all_rows: Rows, phrase: Phrase) -> list[Finding]:
    """Say the phrase of these rows. Every method is named, and those that fare alike together."""
    budgets: dict[tuple[str, str], int] = defaultdict(int)
    for row in all_rows:
        budgets[row.method, row.summary["problem"]] += 1
    by_method = _grouped(found, lambda row: row.method)
    places = {method: _where(rows, budgets) for method, rows in by_method.items()}
    if len(set(places.values())) <= MAX_SENTENCES:
        return [
            _finding(f"{_methods(rows)} {phrase.verb(rows)} {place}", rows, phrase)
            for place, rows in _grouped(found, lambda row: places[row.method]).items()
        ]
    brief = {method: _briefly(rows, places[method]) for method, rows in by_method.items()}
    groups = _grouped(found, lambda row: brief[row.method])
    each = "; ".join(f"{_methods(rows)} {place}" for place, rows in groups.items())
    return [_finding(f"{len(by_method)} methods {phrase.plural}: {each}", found, phrase)]


def _methods(rows: Rows) -> str:
    methods = list(dict.fromkeys(row.method for row in rows))
    return listed(methods, len(methods))


def _finding(start: str, rows: Rows, phrase: Phrase) -> Finding:
    return Finding(f"{start}. {phrase.detail(rows).strip()}".strip(), rows)


def _grouped(rows: Rows, key: Callable[[ScoredRow], str]) -> dict[str, list[ScoredRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _where(rows: Rows, budgets: dict[tuple[str, str], int]) -> str:
    """Name one method's problems, and its budgets unless that is all of them."""
    problems = defaultdict(list)
    groups = _grouped(rows, lambda row: row.summary["problem"])
    # Few problems go in one order for all methods. Of many, the first given are the worst.
    for problem in sorted(groups) if len(groups) <= MAX_PLACES else groups:
        own = sorted(groups[problem], key=lambda row: row.budget.samples or row.budget.seconds or 0)
        is_all = len(own) == budgets[own[0].method, problem]
        named = listed([budget_text(row.budget) for row in own]).replace(" samples,", ",")
        problems["" if is_all else f" at {named.replace(' samples and', ' and')}"].append(problem)
    always = " at every budget" if len(problems) > 1 else ""
    places = [f"on {listed(each, MAX_PLACES)}{when or always}" for when, each in problems.items()]
    return ", and ".join(places)


def _briefly(rows: Rows, place: str) -> str:
    problems = len({row.summary["problem"] for row in rows})
    return place if problems <= 2 else f"on {counted(problems, 'problem')}"
