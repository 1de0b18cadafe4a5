"""The methods ranked over all of a study's problems, at each budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from harness.estimate import Floats
from harness.running.budget import Budget
from harness.scoring.paired import LEVEL, shown_to_beat
from harness.scoring.ranking import by_budget, error_column, losses, mean_ranks
from harness.scoring.rows import ScoredProblem, ScoredRow

WORST_LOG_RATIO = 700.0  # about the largest that a float holds; a missing answer has twice it


@dataclass(frozen=True, eq=False, kw_only=True)
class Standing:
    method: str
    mean_rank: float
    wins: int  # problems on which it came first, alone or tied
    answered: int  # problems on which it has a rank of its own; on the others it is last
    beats: Sequence[str]
    ratios: Floats  # its error over the best, on each problem that has such a ratio; inf for none

    def profile(self) -> tuple[Floats, Floats]:
        """Return its performance profile: rising ratios from 1, and the share within each."""
        steps = np.union1d([1.0], self.ratios[np.isfinite(self.ratios)])
        within = np.searchsorted(np.sort(self.ratios), steps, side="right")
        return steps, within / max(len(self.ratios), 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    budget: Budget
    problems: Sequence[str]
    standings: Sequence[Standing]  # best first
    friedman_p: float  # NaN with fewer than three methods, or one problem

    def records(self) -> list[dict[str, Any]]:
        shared = {
            "budget": str(self.budget),
            "problems": len(self.problems),
            "friedman_p": self.friedman_p,
        }
        return [shared | vars(each) | {"beats": "; ".join(each.beats)} for each in self.standings]


def rankings(problems: Sequence[ScoredProblem]) -> list[Ranking]:
    """Return a ranking for each budget, samples before seconds, by rising size."""
    groups: dict[str, list[tuple[ScoredProblem, list[ScoredRow]]]] = {}
    for problem in problems:
        if losses(problem):
            for budget, rows in by_budget(problem.rows).items():
                groups.setdefault(budget, []).append((problem, rows))
    found = map(_ranking, groups.values())
    return sorted(found, key=lambda each: (each.budget.seconds or 0, each.budget.samples or 0))


def _ranking(group: list[tuple[ScoredProblem, list[ScoredRow]]]) -> Ranking:
    methods = list(dict.fromkeys(row.method for _, rows in group for row in rows))
    shape = len(methods), len(group)
    ranks, log_ratios = np.empty(shape), np.full(shape, np.inf)
    was_run, has_answer = np.zeros(shape, bool), np.zeros(shape, bool)
    has_ratio = np.ones(len(group), bool)
    for at, (problem, rows) in enumerate(group):
        known, column = losses(problem), error_column(problem)
        row_of = {row.method: row for row in rows}
        lined_up = [row_of.get(method) for method in methods]
        ranks[:, at] = mean_ranks(lined_up, known)
        was_run[:, at] = [row is not None for row in lined_up]
        has_answer[:, at] = [row in known for row in lined_up]
        has_ratio[at] = column != "excess_mse"  # a difference of errors says nothing of a ratio
        for index, row in enumerate(lined_up):
            if row and row.is_whole and row in known:
                size = known[row] if has_ratio[at] else ranks[index, at]
                # An optimiser's loss is a log already: its ratio is one of probabilities.
                log_ratios[index, at] = size if problem.outline.task.is_optimum else np.log(size)
    is_solved = np.isfinite(log_ratios)
    best = log_ratios.min(0, where=is_solved, initial=np.finfo(float).max)
    log_ratios = np.where(
        is_solved, np.minimum(log_ratios - best, WORST_LOG_RATIO), 2 * WORST_LOG_RATIO
    )
    ratios = np.exp(log_ratios, where=is_solved, out=np.full(shape, np.inf))[:, has_ratio]

    friedman_p, means = _friedman(ranks), dict(zip(methods, ranks.mean(1).tolist(), strict=True))
    # Not having been asked counts against a mean rank, but shows nothing of a method.
    paired = dict(zip(methods, np.where(was_run, log_ratios, np.nan), strict=True))
    beaten = {} if friedman_p > LEVEL else shown_to_beat(paired)
    order = sorted(methods, key=means.__getitem__)
    standings = [
        Standing(
            method=method,
            mean_rank=means[method],
            wins=int((has_answer[index] & (ranks[index] == ranks.min(0))).sum()),
            answered=int(has_answer[index].sum()),
            beats=[m for m in order if m in beaten.get(method, ()) and means[m] > means[method]],
            ratios=ratios[index],
        )
        for index, method in enumerate(methods)
    ]
    return Ranking(
        budget=group[0][1][0].budget,
        problems=[problem.outline.name for problem, _ in group],
        standings=sorted(standings, key=lambda standing: standing.mean_rank),
        friedman_p=friedman_p,
    )


def _friedman(ranks: Floats) -> float:
    methods, problems = ranks.shape
    if methods < 3 or problems < 2:
        return np.nan
    if not np.ptp(ranks, axis=0).any():
        return 1.0
    return float(stats.friedmanchisquare(*ranks).pvalue)
