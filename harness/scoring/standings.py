"""The methods ranked over a study's problems, at each budget."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from harness.estimate import Floats
from harness.running.budget import Budget
from harness.running.method import Guarantee
from harness.scoring.paired import LEVEL, shown_to_beat
from harness.scoring.ranking import by_budget, error_column, losses, mean_ranks
from harness.scoring.rows import ScoredProblem, ScoredRow

WORST_LOG_RATIO = 700.0  # about the largest that a float holds; a missing answer has twice it
MIN_PROBLEMS = 6  # on fewer, even a clean sweep is too likely by chance, so no pair is tested

type Entry = tuple[ScoredProblem, dict[str, ScoredRow]]  # with its rows at one budget, by method


@dataclass(frozen=True, eq=False, kw_only=True)
class Standing:
    method: str
    mean_rank: float
    wins: int  # problems on which it came first, alone or tied
    answered: int  # problems on which it has a rank of its own; on the others it is last
    beats: Sequence[str]
    ratios: Floats  # its error over the best, on each problem that has such a ratio; inf for none

    def profile(self, limit: float = np.inf) -> tuple[Floats, Floats]:
        """Return its performance profile: rising ratios from 1, and the share within each."""
        steps = np.union1d([1.0], self.ratios[self.ratios < limit])
        within = np.searchsorted(np.sort(self.ratios), steps, side="right")
        return steps, within / max(len(self.ratios), 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    budget: Budget
    problems: Sequence[str]
    standings: Sequence[Standing]  # best first
    friedman_p: float  # NaN with fewer than three methods, or one problem
    # Left out, so that all the methods are ranked on the same problems:
    other_methods: Sequence[str]
    other_problems: Sequence[str]

    def records(self) -> list[dict[str, Any]]:
        shared = {
            "budget": str(self.budget),
            "problems": len(self.problems),
            "friedman_p": self.friedman_p,
        }
        return [shared | vars(each) | {"beats": "; ".join(each.beats)} for each in self.standings]


def rankings(problems: Sequence[ScoredProblem]) -> list[Ranking]:
    """Return a ranking for each budget, samples before seconds, by rising size."""
    groups: dict[str, list[Entry]] = defaultdict(list)
    for problem in filter(losses, problems):
        for budget, rows in by_budget(problem.rows).items():
            groups[budget].append((problem, {row.method: row for row in rows}))
    found = map(_ranking, groups.values())
    return sorted(found, key=lambda each: (each.budget.seconds or 0, each.budget.samples or 0))


def exact_methods(problems: Sequence[ScoredProblem]) -> set[str]:
    """Return those whose every answer is exact. They are yardsticks, except among optimisers."""
    is_exact: dict[str, bool] = {}
    for problem in problems:
        for row in problem.rows:
            if row.summary["answered"] or row.guarantee == Guarantee.EXACT:
                fits = is_yardstick(problem, row)
                is_exact[row.method] = fits and is_exact.get(row.method, True)
    return set(filter(is_exact.__getitem__, is_exact))


def is_yardstick(problem: ScoredProblem, row: ScoredRow) -> bool:
    is_exact = row.guarantee == Guarantee.EXACT or row.summary.get("verdict") == "exact"
    return is_exact and not problem.outline.task.is_optimum


def _rivals(group: Sequence[Entry]) -> frozenset[str]:
    """Return the methods that give the largest table with no holes.

    A mean rank over problems that a method was not given would only count how often it is listed.
    """
    line_ups = Counter(frozenset(rows) for _, rows in group)

    def size(methods: frozenset[str]) -> tuple[int, int]:
        problems = sum(count for line_up, count in line_ups.items() if methods <= line_up)
        return (len(methods) - 1) * (problems - 1), len(methods) * problems

    return max(filter(None, [*line_ups, frozenset.intersection(*line_ups)]), key=size)


def _log_losses(problem: ScoredProblem, rows: Sequence[ScoredRow], ranks: Floats) -> Floats:
    """Return the log of each row's error, or inf where it did not always answer."""
    known = losses(problem)
    sizes = np.array([known.get(row, np.inf) if row.is_whole else np.inf for row in rows])
    if not _has_ratio(problem):
        return np.where(sizes < np.inf, np.log(ranks), np.inf)
    # An optimiser's loss is a log already: its ratio is one of probabilities.
    return sizes if problem.outline.task.is_optimum else np.log(sizes)


def _has_ratio(problem: ScoredProblem) -> bool:
    return error_column(problem) != "excess_mse"  # a difference of errors says nothing of a ratio


def _ranking(group: Sequence[Entry]) -> Ranking:
    rivals = _rivals(group)
    listed = dict.fromkeys(method for _, rows in group for method in rows)
    methods = [method for method in listed if method in rivals]
    table = {p: [rows[method] for method in methods] for p, rows in group if rivals <= set(rows)}
    shape = len(methods), len(table)
    ranks, logs, has_answer = np.empty(shape), np.empty(shape), np.empty(shape, bool)
    for at, (problem, rows) in enumerate(table.items()):
        known = losses(problem)
        ranks[:, at] = mean_ranks(rows, known)
        logs[:, at] = _log_losses(problem, rows, ranks[:, at])
        has_answer[:, at] = [row in known for row in rows]
    is_solved = np.isfinite(logs)
    best = logs.min(0, where=is_solved, initial=np.finfo(float).max)
    log_ratios = np.where(is_solved, np.minimum(logs - best, WORST_LOG_RATIO), 2 * WORST_LOG_RATIO)
    ratios = np.exp(log_ratios, where=is_solved, out=np.full(shape, np.inf))
    ratios = ratios[:, [_has_ratio(problem) for problem in table]]

    friedman_p, means = _friedman(ranks), dict(zip(methods, ranks.mean(1).tolist(), strict=True))
    beaten = {}
    if len(table) >= MIN_PROBLEMS and not friedman_p > LEVEL:
        beaten = shown_to_beat(dict(zip(methods, log_ratios, strict=True)))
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
        budget=next(iter(table.values()))[0].budget,
        problems=[problem.outline.name for problem in table],
        standings=sorted(standings, key=lambda standing: standing.mean_rank),
        friedman_p=friedman_p,
        other_methods=[method for method in listed if method not in rivals],
        other_problems=[problem.outline.name for problem, _ in group if problem not in table],
    )


def _friedman(ranks: Floats) -> float:
    methods, problems = ranks.shape
    if methods < 3 or problems < 2:
        return np.nan
    if not np.ptp(ranks, axis=0).any():
        return 1.0
    return float(stats.friedmanchisquare(*ranks).pvalue)
