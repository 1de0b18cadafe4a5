"""Which method to use on one problem, and why.

Each method is judged at its largest budget, which is the row that the grid and the terminal show.
Among methods that are about as good, the first listed is named, so that noise decides nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isnan, sqrt

from harness.errors import listed
from harness.estimate import Truth
from harness.report.cases import case_advice
from harness.report.concerns import is_far_off, is_unreliable
from harness.report.text import duration, figure, percent
from harness.running.method import Guarantee
from harness.scoring.leads import is_shown_worse, not_shown_worse
from harness.scoring.ranking import (
    MAX_TIED_ERROR,
    best_first,
    error_column,
    largest_budgets,
    losses,
)
from harness.scoring.rows import ScoredProblem, ScoredRow

JITTER_SECONDS = 0.005  # added to every time that is compared, so that a millisecond counts little
SLOWER = 2.0  # times as long, before time alone decides
FAR_SLOWER = 5.0  # times as long, before a quicker method with a larger error is worth a mention
CLOSE = 1.25  # times the best error. Beyond it, a row is a poor bet even if replicates are few
ALL_FAILED = " Every sampler's own diagnostics failed, so try ten times the budget."


@dataclass(frozen=True)
class Advice:
    row: ScoredRow | None  # None when no method can be recommended
    sentence: str
    tied: Sequence[str] = ()  # the methods over which it has no clear lead

    @property
    def method(self) -> str | None:
        return self.row.method if self.row else None


def advise(problem: ScoredProblem) -> Advice:
    """Recommend only a method that always answered and was not shown to be wrong."""
    if error_column(problem) == "excess_mse":
        return Advice(*case_advice(problem))
    name, known = problem.outline.name, losses(problem)
    rows = [row for row in largest_budgets(problem.rows) if row in known]
    if not rows:
        return Advice(None, _without_ranks(problem))
    closest = best_first(problem, rows)[0]
    sound = [row for row in rows if row.is_whole and row.summary.get("verdict") != "disagrees"]
    if not sound:
        return Advice(
            None,
            f"On {name}, no method can be recommended. The closest is {closest.method} "
            f"({_result(problem, closest)}), and it {_fault(closest)}.",
        )
    sound = [row for row in sound if not is_far_off(row)] or sound
    inexact = [row for row in sound if row.summary.get("verdict") != "exact"]
    exact = [row for row in sound if row not in inexact]
    advice = _quickest_exact(exact) if exact else _choose(problem, inexact)
    best = advice.row or closest
    parts = [f"On {name}, use {advice.sentence}"]
    # One that is right to rounding here has merely not claimed to be exact.
    if exact and (erring := [row for row in inexact if not row.number("rmse") <= Truth.precision]):
        parts.append(f"Among inexact methods, take {_choose(problem, erring).sentence}")
    lowest = min(rows, key=known.__getitem__)
    if lowest not in sound and known[lowest] < known[best]:
        parts.append(f"{lowest.method} has a lower error, but it {_fault(lowest)}.")
    if not exact and problem.truth and problem.truth.precision > MAX_TIED_ERROR:
        close = [row.method for row in sound if row.number("rmse") <= problem.truth.precision]
        if best.method in close and len(close) > 1:
            parts.append(f"The errors of {listed(close)} are all within the truth's precision.")
    return replace(advice, sentence=" ".join(parts))


def _fault(row: ScoredRow) -> str:
    if not row.is_whole:
        return "did not always answer"
    if row.summary.get("verdict") == "disagrees":
        return "disagrees with the truth"
    return "is far from the truth on some quantity"


def _have_all_failed(rows: Sequence[ScoredRow]) -> bool:
    """Tell whether no answer is exact, and every sampler that gave one doubted it."""
    answered = [row for row in largest_budgets(rows) if row.summary["answered"]]
    samplers = [row for row in answered if row.is_sampler]
    is_solved = any(row.summary.get("verdict") == "exact" for row in answered)
    return bool(samplers) and all(map(is_unreliable, samplers)) and not is_solved


def _time(row: ScoredRow) -> float:
    return row.number("seconds") + JITTER_SECONDS


def _quick(rows: Sequence[ScoredRow]) -> list[ScoredRow]:
    least = min(map(_time, rows))
    return [row for row in rows if _time(row) <= SLOWER * least]


def _quickest_exact(rows: Sequence[ScoredRow]) -> Advice:
    """A method that is always exact goes before one that happens to be so on this problem."""
    best, *tied = sorted(_quick(rows), key=lambda row: row.guarantee != Guarantee.EXACT)
    sentence = f"{best.method}: it is exact in {duration(best.number('seconds'))}."
    if names := [row.method for row in tied]:
        sentence += f" The same holds for {listed(names)}, in a similar time."
    return Advice(best, sentence, names)


def _choose(problem: ScoredProblem, rows: Sequence[ScoredRow]) -> Advice:
    """The rows come in the order of the config. The sentence starts with the method's name."""
    known, column = losses(problem), error_column(problem)
    level = not_shown_worse(problem, rows)
    lowest = level[0]
    # Equal samples are not equal time, so samplers are compared by what a second buys.
    rated = [row for row in rows if row.number("ess_true_per_second") > 0]
    if is_by_rate := len(rated) > 1 and set(level) <= set(rated):
        level, close = _level_for_their_time(problem, rated)
    else:
        reach = CLOSE if column in ("rmse", "log_evidence_error") else 1.0
        close = [row for row in rows if row in level and known[row] <= reach * known[lowest]]
    close = [row for row in close if not is_unreliable(row)] or close
    best = (close if is_by_rate else _quick(close))[0]
    tied = [row.method for row in rows if row in level and row is not best]

    sentence = f"{best.method} ({_result(problem, best)})"
    if tied or len(rows) == 1:
        sentence += "."
    elif is_by_rate:
        sentence += f": {_pace(best, rated)}."
    else:
        sentence += ": it comes closest." if column else ": it finds the highest value."
    if is_far_off(best):
        sentence += " Even so, it is far from the truth."
    if is_unreliable(best):
        sentence += " Its own diagnostics failed, though."
        sentence += ALL_FAILED * _have_all_failed(problem.rows)
    if is_by_rate and known[best] > CLOSE * known[lowest] and _time(lowest) > _time(best):
        sentence += f" {lowest.method} gets closer, but takes longer ({_result(problem, lowest)})."
    if tied:
        start = "For the time taken, there" if is_by_rate else "There"
        sentence += f" {start} is no clear gap between {best.method} and {_any_of(tied)}."
    if column == "rmse" and (bargain := _bargain(best, rows)) and bargain.method not in tied:
        sentence += f" {bargain.method} comes close in far less time ({_result(problem, bargain)})."
    if column is None:
        sentence += " The optimum is unknown."
    return Advice(best, sentence, tied)


def _bargain(best: ScoredRow, rows: Sequence[ScoredRow]) -> ScoredRow | None:
    """Return an approximation with at most twice the error, in a small part of the time."""
    quick = [row for row in rows if not row.is_sampler and FAR_SLOWER * _time(row) < _time(best)]
    close = [row for row in quick if row.number("rmse") <= 2 * best.number("rmse")]
    return min(close, key=lambda row: row.number("rmse"), default=None)


def _any_of(methods: Sequence[str]) -> str:
    return methods[0] if len(methods) == 1 else f"any of {listed(methods, most=4)}"


def _level_for_their_time(
    problem: ScoredProblem, samplers: Sequence[ScoredRow]
) -> tuple[list[ScoredRow], list[ScoredRow]]:
    """Return those not shown to gain accuracy more slowly than the best, and the close ones."""
    # In proportion to the errors that they would have, were they all given the same time.
    cost = {row: sqrt(_time(row) / row.number("ess_true")) for row in samplers}
    leader = min(samplers, key=cost.__getitem__)
    scale = {row: cost[row] / row.number("rmse") for row in samplers}
    level = [
        r for r in samplers if not is_shown_worse(problem, r, leader, scale[r] / scale[leader])
    ]
    return level, [row for row in level if cost[row] <= CLOSE * cost[leader]]


def _pace(best: ScoredRow, rated: Sequence[ScoredRow]) -> str:
    rates = {row: row.number("ess_true_per_second") for row in rated}
    rival = max((row for row in rated if row is not best), key=rates.__getitem__)
    if (ratio := rates[best] / rates[rival]) < 1.05:
        return f"it is more accurate than {rival.method}, whose runs are too short to time well"
    return f"it gains accuracy fastest, {figure(ratio)} times as fast as {rival.method}"


def _result(problem: ScoredProblem, row: ScoredRow) -> str:
    time, column = duration(row.number("seconds")), error_column(problem)
    if column is None:
        return f"a log value of {figure(row.number('map_log_value'), 7)} in {time}"
    if column != "map_gap":
        return f"error {figure(row.number(column))} in {time}"
    if reached := row.number("optimum_reached"):
        return f"optimal in {percent(reached)} of runs of {time}"
    return f"{figure(row.number(column))} nats short of the optimum after {time}"


def _without_ranks(problem: ScoredProblem) -> str:
    name = problem.outline.name
    answered = [row for row in largest_budgets(problem.rows) if row.summary["answered"]]
    if not answered:
        return f"On {name}, no method gave an answer."
    lacking = "no answer can be set against the truth" if problem.truth else "there is no truth"
    sentence = f"On {name}, {lacking}, so no error is claimed."
    if apart := [row for row in answered if not isnan(row.number("disagreement"))]:
        odd = max(apart, key=lambda row: row.number("disagreement"))
        distance = figure(odd.number("disagreement"))
        sentence += (
            f" The two methods differ by {distance}."
            if len(apart) == 2
            else f" Farthest from the others is {odd.method}, by {distance}."
        )
    if _have_all_failed(problem.rows):
        sentence += ALL_FAILED
    elif doubtful := [row.method for row in answered if is_unreliable(row)]:
        sentence += f" The diagnostics of {listed(doubtful)} failed."
    if exact := [row.method for row in answered if row.summary.get("verdict") == "exact"]:
        sentence += f" The answer of {listed(exact)} is given as exact, but was not checked."
    return sentence
