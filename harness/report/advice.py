"""Which method to use on one problem, and why."""

from dataclasses import dataclass
from math import isnan

import numpy as np

from harness.report.text import duration, figure, listed, percent
from harness.scoring.ranking import MAX_TIED_ERROR, best_first, error_column, largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow

NOISE_DEVIATIONS = 2.0


@dataclass(frozen=True)
class Advice:
    method: str | None  # None when no method can be recommended
    sentence: str


def advise(problem: ScoredProblem) -> Advice:
    """Recommend only a method that always answered and was not shown to be wrong."""
    name, error = problem.outline.name, error_column(problem)
    ranked = best_first(problem, (row for row in problem.rows if "rank" in row.summary))
    if not ranked:
        return Advice(None, _without_ranks(problem))
    refuted = {
        row.method
        for row in largest_budgets(problem.rows)
        if row.summary.get("verdict") == "disagrees"
    }
    sound = [row for row in ranked if row.is_whole and row.method not in refuted]
    if not sound:
        fault = "disagrees with the truth" if ranked[0].is_whole else "did not always answer"
        return Advice(
            None,
            f"On {name}, no method can be recommended. The closest is {ranked[0].method} "
            f"({_result(ranked[0], error)}), and it {fault}.",
        )
    best, reason = _choose(sound, error)
    sentence = f"On {name}, use {best.method}: {reason}."
    if ranked[0].method in refuted:
        sentence += f" {ranked[0].method} has a lower error, but is shown to be biased."
    if best.summary.get("verdict") == "exact":
        if inexact := [row for row in sound if row.summary.get("verdict") != "exact"]:
            second, reason = _choose(inexact, error)
            sentence += f" Among inexact methods, take {second.method}: {reason}."
    elif best.number("reliable") < 0.5:
        sentence += " Its own diagnostics failed, though."
    elif error == "rmse" and problem.truth and problem.truth.precision > MAX_TIED_ERROR:
        precision = problem.truth.precision
        close = [r.method for r in largest_budgets(sound) if r.number(error) <= precision]
        if best.method in close and len(close) > 1:
            sentence += f" The errors of {listed(close)} are all within the truth's precision."
    return Advice(best.method, sentence)


def _choose(ranked: list[ScoredRow], error: str | None) -> tuple[ScoredRow, str]:
    best = ranked[0]
    if best.summary.get("verdict") == "exact":
        return best, f"it is exact in {duration(best.number('seconds'))}"
    if error is None:
        return best, f"it finds the highest value ({_result(best, error)}); the optimum is unknown"
    # Equal samples are not equal time, so samplers are compared by what a second buys.
    rates = [row for row in largest_budgets(ranked) if row.number("ess_true_per_second") > 0]
    if isnan(best.number("ess_true_per_second")) or len(rates) < 2:
        return _most_accurate(ranked, error)
    first, second, *_ = sorted(rates, key=lambda row: -row.number("ess_true_per_second"))
    ratio = first.number("ess_true_per_second") / second.number("ess_true_per_second")
    noise = np.hypot(_relative_noise(first), _relative_noise(second))
    if np.log(ratio) > NOISE_DEVIATIONS * noise:
        margin = f"{figure(ratio)} times as fast as {second.method}"
    elif first.number("reliable") < 0.5 <= second.number("reliable"):
        return second, (
            f"it passes its own checks ({_result(second, error)}), and {first.method}, "
            "whose lead is within the noise, does not"
        )
    else:
        margin = f"though its lead over {second.method} is within the noise"
    return first, f"it gains accuracy fastest ({_result(first, error)}), {margin}"


def _most_accurate(ranked: list[ScoredRow], error: str) -> tuple[ScoredRow, str]:
    best = ranked[0]
    if len({row.method for row in ranked}) == 1:
        return best, _result(best, error)
    if error == "rmse" and best.number(error) > 0 and np.isfinite(_relative_noise(best)):
        level = [
            row
            for row in ranked
            if row.number(error) > 0
            and 2 * np.log(row.number(error) / best.number(error))
            <= min(NOISE_DEVIATIONS * np.hypot(_relative_noise(best), _relative_noise(row)), 1)
        ]
        trusted = [row for row in level if not row.number("reliable") < 0.5] or level
        if (quickest := min(trusted, key=lambda row: row.number("seconds"))) is not best:
            return quickest, (
                f"it is the quickest of those within the noise of the lowest error "
                f"({_result(quickest, error)})"
            )
    return best, f"it comes closest ({_result(best, error)})"


def _relative_noise(row: ScoredRow) -> float:
    """Return the standard error of the mean squared error, as a share of it."""
    squares = np.square([trial["rmse"] for trial in row.trials])
    if len(squares) < 2 or not squares.any():
        return np.inf
    return float(squares.std(ddof=1) / squares.mean() / np.sqrt(len(squares)))


def _result(row: ScoredRow, error: str | None) -> str:
    time = duration(row.number("seconds"))
    if error is None:
        return f"{figure(row.number('map_log_value'), 7)} in {time}"
    if error != "map_gap":
        return f"error {figure(row.number(error))} in {time}"
    if reached := row.number("optimum_reached"):
        return f"optimal in {percent(reached)} of runs of {time}"
    return f"{figure(row.number(error))} nats short after {time}"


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
    if doubtful := [row.method for row in answered if row.number("reliable") < 0.5]:
        sentence += f" The diagnostics of {', '.join(doubtful)} failed."
    return sentence
