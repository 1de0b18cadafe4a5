"""Which problems of two studies ask the same question, and by which truth they are judged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.estimate import ROUNDING, Floats
from harness.problems.tasks import Kind
from harness.scoring.rows import ScoredProblem
from harness.scoring.tables import Scores, score

HASHED_AS_CODE = (Kind.DENSITY, Kind.TIME_SERIES)  # the other kinds are hashed by their tables


def twin_of(problem: ScoredProblem, others: Sequence[ScoredProblem]) -> ScoredProblem | None:
    """Return the same question in another study: under the same name, or else under any."""
    same = [other for other in others if other.outline.digest == problem.outline.digest]
    return min(same, key=lambda other: other.outline.name != problem.outline.name, default=None)


def on_one_truth(base: Scores, new: Scores) -> tuple[Scores, Scores]:
    """A sampled truth differs between studies, and one may lack it. The baseline's counts."""
    judges = {p.outline.digest: p for s in (new, base) for p in s.study.problems if p.truth}

    def rescored(scores: Scores) -> Scores:
        problems = list(scores.problems)
        for at, own in enumerate(scores.study.problems):
            judge = judges.get(own.outline.digest, own)
            if judge.truth and not (own.truth and _is_same(own.truth.values, judge.truth.values)):
                stored = replace(own, truth=judge.truth, cases=judge.cases)
                (problems[at],) = score(replace(scores.study, problems=[stored])).problems
        return replace(scores, problems=problems)

    return rescored(base), rescored(new)


def _is_same(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and np.allclose(first, second, 1e-9, 0, equal_nan=True)


def differ_in_version(first: Scores, second: Scores) -> bool:
    versions = (scores.study.manifest.get("versions", {}) for scores in (first, second))
    return len({each.get("harness-source") for each in versions}) > 1


def recognised(new: Scores, base: Scores) -> Scores:
    """Give the baseline's hash to each problem that differs from its namesake only in that.

    A hash of code holds within one version of the harness. Across versions, the truths decide.
    """
    if not differ_in_version(base, new):
        return new
    namesakes = {problem.outline.name: problem for problem in base.problems}
    problems = []
    for problem in new.problems:
        if (old := namesakes.get(problem.outline.name)) and _has_same_answer(old, problem):
            problem = replace(problem, outline=replace(problem.outline, digest=old.outline.digest))
        problems.append(problem)
    return replace(new, problems=problems)


def _has_same_answer(old: ScoredProblem, new: ScoredProblem) -> bool:
    first, second = (
        (o.kind, o.task, o.description, o.quantities.variables, o.quantities.asked.tolist())
        for o in (old.outline, new.outline)
    )
    if first != second or old.outline.kind not in HASHED_AS_CODE or not (old.truth and new.truth):
        return False
    gaps = []
    if old.truth.map_log_value is not None and new.truth.map_log_value is not None:
        gaps.append(old.truth.map_log_value - new.truth.map_log_value)
    if old.truth.values is not None and new.truth.values is not None:
        scales = (
            1.0 if old.truth.scales is None else np.where(old.truth.scales, old.truth.scales, 1)
        )
        differences = (old.truth.values - new.truth.values) / scales
        gaps += differences[np.isfinite(differences)].tolist()
    return (
        bool(gaps) and max(map(abs, gaps)) <= old.truth.precision + new.truth.precision + ROUNDING
    )
