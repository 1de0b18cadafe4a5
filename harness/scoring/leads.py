"""Whether one row's lead over another, on one problem, is more than noise."""

from collections.abc import Iterable

import numpy as np
from scipy.special import fdtrc

from harness.estimate import Floats
from harness.scoring.changes import Difference, Ratio
from harness.scoring.excess import below_zero_test
from harness.scoring.paired import LEVEL
from harness.scoring.ranking import best_first, error_column, losses
from harness.scoring.rows import ScoredProblem, ScoredRow

LEAD = 1.1  # of errors. Machines differ from run to run by more than a smaller lead is worth


def each_run(row: ScoredRow, column: str) -> Floats:
    """Return the column's number for each replicate that has one."""
    numbers = np.array([trial.get(column) for trial in row.trials], float)
    return numbers[np.isfinite(numbers)]


def at_least_two(runs: Floats) -> Floats:
    """One run of a deterministic method stands for any number."""
    return np.resize(runs, max(len(runs), 2))


def shared_cases(first: ScoredRow, second: ScoredRow) -> tuple[Floats, Floats] | None:
    """Return two rows' losses on the cases that both reached, if there are several."""
    if first.case_losses is None or second.case_losses is None:
        return None
    count = min(len(first.case_losses), len(second.case_losses))
    return (first.case_losses[:count], second.case_losses[:count]) if count > 1 else None


def not_shown_worse(problem: ScoredProblem, rows: Iterable[ScoredRow]) -> list[ScoredRow]:
    """Return the best of these rows, and then the others that are not shown to be worse."""
    known = losses(problem)
    ranked = best_first(problem, (row for row in rows if row in known))
    return [
        row
        for row in ranked
        if row.is_whole == ranked[0].is_whole
        and (known[row] == known[ranked[0]] or not is_shown_worse(problem, row, ranked[0]))
    ]


def is_shown_worse(
    problem: ScoredProblem, row: ScoredRow, best: ScoredRow, handicap: float = 1.0
) -> bool:
    """`handicap` multiplies the row's error, as for the longer time that it took."""
    column = error_column(problem)
    if cases := shared_cases(best, row):
        return below_zero_test(cases[0] - handicap**2 * cases[1]) <= LEVEL / 2
    if column == "excess_mse":
        return False
    pair = [each_run(each, column or "map_log_value") for each in (best, row)]
    if any(r.is_sampler and len(runs) < 2 for r, runs in zip((best, row), pair, strict=True)):
        return False
    ahead, behind = map(at_least_two, pair)
    if problem.outline.task.is_optimum and column in ("map_gap", None):
        sign = 1 if column else -1
        return Difference(sign * ahead, sign * behind, 0).change(LEVEL / 2).low > 0
    ahead, behind = (np.maximum(runs, np.finfo(float).eps) for runs in (ahead, behind))
    behind = handicap * behind
    if np.square(behind).mean() <= LEAD**2 * np.square(ahead).mean():
        return False
    return _is_far_behind(ahead, behind) or Ratio(ahead, behind, LEAD).change(LEVEL / 4).low > LEAD


def _is_far_behind(ahead: Floats, behind: Floats) -> bool:
    """An F-test, for a large gap over a few scattered runs, where Fieller's interval is too wide.

    Each run counts for one degree of freedom, as if all its errors moved together. The worst run
    of the row behind is left out, so that one wild run decides nothing.
    """
    usual = np.sort(behind)[:-1]
    ratio = np.square(usual).mean() / np.square(LEAD * ahead).mean()
    # A deterministic error is known exactly.
    freedoms = len(usual) if np.ptp(behind) else 1e6, len(ahead) if np.ptp(ahead) else 1e6
    return bool(fdtrc(*freedoms, ratio) <= LEVEL / 4)
