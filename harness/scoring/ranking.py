"""What sets one problem's rows against each other: their rank and, with no truth, agreement."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from harness.estimate import Statistic
from harness.scoring.accuracy import is_probability
from harness.scoring.rows import ScoredProblem, ScoredRow, root_mean_square

# A sampled truth's precision is that of its worst quantity. Its noise adds alike to every row's
# error, so errors below that precision still show which row is nearer.
MAX_TIED_ERROR = 1e-3
MIN_TIED_ERROR = 1e-12  # rounding, even where the truth is a closed form


def error_column(problem: ScoredProblem) -> str | None:
    """Return the summary's column that measures error on this problem, if any does."""
    if (truth := problem.truth) is not None:
        if problem.outline.task.is_optimum and truth.map_log_value is not None:
            return "map_gap"
        asked = problem.outline.quantities.asked
        if truth.values is not None and np.isfinite(truth.values[asked]).any():
            return "rmse"
    if any(np.isfinite(row.number("excess_mse")) for row in problem.rows):
        return "excess_mse"
    return None if truth is None or truth.log_evidence is None else "log_evidence_error"


def losses(problem: ScoredProblem) -> dict[ScoredRow, float]:
    """Return what the rows are ranked by, lower being better, for those that have it.

    Errors that the truth is too coarse to tell apart are equal. With none, only optimisers rank.
    """
    column, floor = error_column(problem), -np.inf
    if column == "excess_mse":  # these differ from it by a constant, and compare across studies
        return {r: float(r.case_losses.mean()) for r in problem.rows if r.case_losses is not None}
    if problem.truth:
        floor = float(np.clip(problem.truth.precision, MIN_TIED_ERROR, MAX_TIED_ERROR))
    found = {
        row: float(np.maximum(row.number(column), floor))
        if column
        else -round(row.number("map_log_value"), 7)
        for row in problem.rows
    }
    return {row: loss for row, loss in found.items() if not np.isnan(loss)}


def _order(row: ScoredRow, known: Mapping[ScoredRow, float]) -> tuple[int, float]:
    """Rows that always answered come first, then those that sometimes did, then the rest."""
    return (not row.is_whole, known[row]) if row in known else (2, 0.0)


def ranks(problem: ScoredProblem) -> dict[ScoredRow, int]:
    """Rank each row among those of its budget. Equal rows share a rank, whatever their times."""
    known = losses(problem)
    places: dict[ScoredRow, int] = {}
    for rows in by_budget(list(known)).values():
        keys = sorted(_order(row, known) for row in rows)
        places |= {row: 1 + bisect_left(keys, _order(row, known)) for row in rows}
    return places


def mean_ranks(rows: Sequence[ScoredRow], known: Mapping[ScoredRow, float]) -> list[float]:
    """Rank as rank tests do: equal rows share the mean of their places, and no answer is last."""
    keys = [_order(row, known) for row in rows]
    ordered = sorted(keys)
    return [(1 + bisect_left(ordered, key) + bisect_right(ordered, key)) / 2 for key in keys]


def best_first(problem: ScoredProblem, rows: Iterable[ScoredRow]) -> list[ScoredRow]:
    """Sort some of a problem's rows by error, whatever their budgets. A proof breaks a tie."""
    known = losses(problem)
    return sorted(rows, key=lambda r: (_order(r, known), r.summary.get("verdict") != "exact"))


def by_budget(rows: Sequence[ScoredRow]) -> dict[str, list[ScoredRow]]:
    groups: dict[str, list[ScoredRow]] = {}
    for row in rows:
        groups.setdefault(str(row.budget), []).append(row)
    return groups


def by_method(rows: Sequence[ScoredRow]) -> dict[str, list[ScoredRow]]:
    """Return each method's rows by rising budget, any with no answer first."""
    groups: dict[str, list[ScoredRow]] = {}
    for row in rows:
        groups.setdefault(row.method, []).append(row)
    return {method: sorted(group, key=_size) for method, group in groups.items()}


def largest_budgets(rows: Sequence[ScoredRow]) -> list[ScoredRow]:
    """Return each method's row at the largest budget that it answered."""
    return [group[-1] for group in by_method(rows).values()]


def _size(row: ScoredRow) -> tuple[bool, float, float]:
    return row.summary["answered"] > 0, row.budget.seconds or 0, row.budget.samples or 0


def disagreements(problem: ScoredProblem) -> dict[ScoredRow, float]:
    """Return how far each row's mean answer is from the median of the other methods' answers.

    It is a root mean square over probabilities and means, the means in posterior deviations.
    """
    quantities = problem.outline.quantities
    means = {}
    for row in problem.rows:
        if row.moments is not None and len(row.moments.index):
            means[row] = np.full(len(quantities), np.nan)
            means[row][row.moments.index] = row.moments.mean
    voters = largest_budgets(list(means))
    if len(voters) < 2:
        return {}
    distances = {}
    for row, mean in means.items():
        others = np.array([means[v] for v in voters if v.method != row.method])
        consensus = np.ma.median(np.ma.masked_invalid(others), axis=0).filled(np.nan)
        deviation = np.full(len(quantities.variables), np.nan)
        is_variance = (quantities.statistic == Statistic.VARIANCE) & (consensus > 0)
        deviation[quantities.variable[is_variance]] = np.sqrt(consensus[is_variance])
        unit = np.where(
            quantities.statistic == Statistic.MEAN, deviation[quantities.variable], np.nan
        )
        gaps = (mean - consensus) / np.where(is_probability(quantities), 1.0, unit)
        if np.isfinite(gaps).any():
            distances[row] = root_mean_square(gaps[np.isfinite(gaps)])
    return distances
