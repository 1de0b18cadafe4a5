"""What sets one problem's rows against each other: their rank and, with no truth, agreement."""

from collections.abc import Sequence

import numpy as np

from harness.estimate import Statistic
from harness.scoring.accuracy import is_probability
from harness.scoring.rows import ScoredProblem, ScoredRow, root_mean_square

# A sampled truth's precision is that of its worst quantity. Its noise adds alike to every row's
# error, so errors below that precision still show which row is nearer.
MAX_TIED_ERROR = 1e-3


def error_column(problem: ScoredProblem) -> str | None:
    """Return the summary's column that measures error on this problem, if it has a truth."""
    if (truth := problem.truth) is None:
        return None
    if problem.outline.task.is_optimum and truth.map_log_value is not None:
        return "map_gap"
    if (
        truth.values is not None
        and np.isfinite(truth.values[problem.outline.quantities.asked]).any()
    ):
        return "rmse"
    return None if truth.log_evidence is None else "log_evidence_error"


def ranks(problem: ScoredProblem) -> dict[ScoredRow, int]:
    """Whole rows come first, then lower error, then a proof of being exact, then less time.

    Errors that the truth is too coarse to tell apart are equal. With none, only optimisers rank.
    """
    rows = problem.rows
    if problem.truth is not None and (column := error_column(problem)):
        floor = min(problem.truth.precision, MAX_TIED_ERROR)
        losses = [np.maximum(row.number(column), floor) for row in rows]
    else:
        losses = [-round(row.number("map_log_value"), 7) for row in rows]
    keys = {
        row: (not row.is_whole, loss, row.summary.get("verdict") != "exact", row.number("seconds"))
        for row, loss in zip(rows, losses, strict=True)
        if not np.isnan(loss)
    }
    return {row: place for place, row in enumerate(sorted(keys, key=keys.__getitem__), 1)}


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
