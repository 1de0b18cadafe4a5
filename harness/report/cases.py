"""What simulated cases show, in plain sentences: which method to use, and which were found out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from math import comb, isnan
from typing import NamedTuple

import numpy as np

from harness.errors import listed
from harness.estimate import Floats
from harness.report.finding import FEW_PROBLEMS
from harness.report.text import counted, duration, figure
from harness.scoring.cases import beaten_among
from harness.scoring.excess import excess_of
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow

IGNORED = 0.2  # a method that follows the evidence less than this share of the way ignores it
UNUSUAL = 0.05  # evidence with fewer of the cases than this on one side of it is not typical


def case_advice(problem: ScoredProblem) -> tuple[ScoredRow | None, str, list[str]]:
    """With no truth, return the row to use, a sentence, and the methods that are level with it."""
    name, rows = problem.outline.name, best_first_on_cases(problem)
    if not (whole := [row for row in rows if row.is_whole]):
        return None, f"On {name}, no method can be recommended, since none answered every case.", []
    beaten = beaten_among(whole)
    level = [row for row in whole if not any(row.method in each for each in beaten.values())]
    best = min(level, key=lambda row: (bool(_faults(row)), row.summary.get("verdict") != "exact"))
    faults, others = _faults(best), [row for row in whole if row is not best]
    if _ignores(best) or (faults and not others):
        start = f"On {name}, no method can be recommended. The closest is {best.method}"
        return None, f"{start}, and it {faults[0]}.", []
    over = f"over {best.summary['cases']:,} simulated cases"
    time = f"{duration(best.number('seconds'))} a case"
    if not others:
        sentence = f"On {name}, only {best.method} answered every case ({time}), so nothing "
        sentence += f"measures its error. It was not found to be miscalibrated {over}."
    elif best is whole[0]:
        sentence = f"On {name}, use {best.method}: {over}, its measured error is the lowest"
        sentence += f" ({time})."
    else:
        merit = "is exact" if best.summary.get("verdict") == "exact" else "shows no fault"
        sentence = f"On {name}, use {best.method}: it {merit} ({time}), and {over} no method is "
        sentence += "shown to have a lower error."
    if close := [row.method for row in others if row.method not in beaten[best.method]]:
        sentence += f" It cannot be told apart from {listed(close)}."
    elif others:
        sentence += " It is shown to beat every other method that always answered."
    if faults:
        sentence += f" But it {faults[0]}."
    if others and best is whole[0]:
        sentence += f" {_gap(others[0].method, rows[others[0]] - rows[best])}"
    return best, sentence + _typicality(problem), close


def best_first_on_cases(problem: ScoredProblem) -> dict[ScoredRow, Floats]:
    """Return the losses of each method at its largest budget, if it reached all the cases."""
    losses = {
        row: row.case_losses for row in largest_budgets(problem.rows) if row.case_losses is not None
    }
    most = max(map(len, losses.values()), default=0)
    rows = [row for row, each in losses.items() if len(each) == most]
    rows.sort(key=lambda row: (not row.is_whole, losses[row].mean()))
    return {row: losses[row] for row in rows}


def _gap(method: str, differences: Floats) -> str:
    excess = excess_of(differences)
    if isnan(excess.standard_error):
        return "So few cases give no error bar."
    return (
        f"The mean squared error of {method}, which is next, is higher by "
        f"{figure(excess.mean)}, with a standard error of {figure(excess.standard_error)}."
    )


def _typicality(problem: ScoredProblem) -> str:
    assert problem.cases is not None
    own, rough = problem.cases.own_log_evidence, problem.cases.rough_answers
    scope = " This ranking is an average over such cases, and may not hold for any one of them"
    logs = np.array([answer.log_evidence for answer in rough], float)
    logs = logs[np.isfinite(logs)]
    if own is None or not len(logs):
        return f"{scope}."
    # Equal evidence, which small networks often repeat, counts on both sides.
    rarer, likelier = int((logs <= own + 1e-9).sum()), int((logs >= own - 1e-9).sum())
    if min(rarer, likelier) >= UNUSUAL * len(logs):
        verdict = f"is typical of them: it is at least as probable as {rarer} of {len(logs)}"
    else:
        side, beyond = ("less", rarer) if rarer < likelier else ("more", likelier)
        verdict = (
            f"is not typical of them: it is {side} probable than {len(logs) - beyond} of "
            f"{len(logs)}, so the methods may fare otherwise on it"
        )
    return (
        f"{scope}. They observe the same variables as you did. "
        f"Your own evidence {verdict} (ln P is about {figure(own, 4)}, and theirs run "
        f"from {figure(logs.min(), 4)} to {figure(logs.max(), 4)})."
    )


def _ignores(row: ScoredRow) -> bool:
    return row.calibration is not None and row.calibration.followed < IGNORED


class _Fault(NamedTuple):
    of_one: str  # these two can follow the names of one method, or of several
    of_several: str
    size: float
    detail: str

    def __str__(self) -> str:
        return f"{self.of_one}: {self.detail}"


def _faults(row: ScoredRow) -> list[_Fault]:
    if (found := row.calibration) is None:
        return []
    faults = []
    if not isnan(found.followed):
        verbs = ("ignores", "ignore") if _ignores(row) else ("underrates", "underrate")
        one, several = (f"{verb} the evidence" for verb in verbs)
        detail = f"its answers move from the prior {found.followed:.0%} as far as they should"
        faults.append(_Fault(one, several, -found.followed, detail))
    if found.is_miscalibrated:
        word = "sure" if found.is_too_sure else "unsure"
        detail = (
            f"what it called {found.confidence:.1%} likely, on average, came true "
            f"{found.accuracy:.1%} of the time"
        )
        size = abs(found.confidence - found.accuracy)
        faults.append(_Fault(f"is too {word}", f"are too {word}", size, detail))
    return faults


def case_findings(problems: Sequence[ScoredProblem]) -> dict[str, list[str]]:
    pooled = [problem for problem in problems if problem.cases is not None]

    def told(sentences: Callable[[ScoredProblem], Iterable[str]]) -> list[str]:
        groups = [found for problem in pooled if (found := list(sentences(problem)))]
        more = len(groups) - FEW_PROBLEMS
        rest = [f"There is more to say of {counted(more, 'other problem')}: see the tables."]
        return [*chain(*groups[:FEW_PROBLEMS]), *rest * (more > 0)]

    is_checked = any(row.calibration for problem in pooled for row in problem.rows)
    cleared = ["No method was found to be too sure, or to ignore the evidence."] * is_checked
    return {
        "Which gaps are real": told(_gaps),
        "Found out by the simulated cases": told(_found_out) or cleared,
        "Cases left out": told(_left_out),
    }


def _found_out(problem: ScoredProblem) -> Iterator[str]:
    kinds: dict[str, dict[str, _Fault]] = {}
    for row in largest_budgets(problem.rows):
        for fault in _faults(row):
            kinds.setdefault(fault.of_one, {})[row.method] = fault
    for faults in kinds.values():
        methods = sorted(faults, key=lambda method: -faults[method].size)
        start, worst = f"On {problem.outline.name}, {listed(methods, 99)}", faults[methods[0]]
        if len(methods) == 1:
            yield f"{start} {worst}."
        else:
            yield f"{start} {worst.of_several}. The worst is {methods[0]}: {worst.detail}."


def _gaps(problem: ScoredProblem) -> Iterator[str]:
    """Say from where in the order each method is shown to beat all the rest."""
    rows = [row for row in best_first_on_cases(problem) if row.is_whole]
    if len(rows) < 2:
        return
    beaten, methods = beaten_among(rows), [row.method for row in rows]
    sentence = f"On {problem.outline.name}, from the lowest error up: {', '.join(methods)}."
    groups: dict[int, list[str]] = {}
    for method in methods:
        if count := len(list(takewhile(beaten[method].__contains__, reversed(methods)))):
            groups.setdefault(count, []).append(method)
    for count, winners in groups.items():
        whom = methods[-count] + " and all after it" * (count > 1)
        sentence += (
            f" {listed(winners)} {'is' if len(winners) == 1 else 'are'} shown to beat {whom}."
        )
    shown = sum(map(len, beaten.values()))
    if shown > sum(count * len(winners) for count, winners in groups.items()):
        sentence += " `shown_to_beat` in summary.csv has the other gaps that are shown."
    elif shown < comb(len(rows), 2):
        sentence += f" {'Any other' if shown else 'Every'} gap is within the noise between cases."
    yield sentence


def _left_out(problem: ScoredProblem) -> Iterator[str]:
    assert problem.cases is not None
    name, rows = problem.outline.name, [r for r in problem.rows if "cases" in r.summary]
    if 0 < (count := max((row.summary["cases"] for row in rows), default=0)) < len(problem.cases):
        yield (
            f"On {name}, there was time for only the first {count:,} of the "
            f"{len(problem.cases):,} cases. Run it again for more."
        )
    charged = [
        f"{row.method} ({row.summary['cases'] - row.summary['cases_answered']:,})"
        for row in largest_budgets(rows)
        if row.case_losses is not None and row.summary["cases_answered"] < row.summary["cases"]
    ]
    if charged:
        yield (
            f"On {name}, some cases were not always answered by {listed(charged)}. A missing "
            "answer is scored as the worst that could have been given."
        )
