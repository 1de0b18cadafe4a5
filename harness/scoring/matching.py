"""Which problems of two studies ask the same question, and by which truth they are judged."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from harness.estimate import ROUNDING, Floats, Truth
from harness.problems.problem import Outline
from harness.problems.tasks import Kind
from harness.scoring.rows import ScoredProblem
from harness.scoring.tables import Scores, score

HASHED_AS_CODE = (Kind.DENSITY, Kind.TIME_SERIES)  # the other kinds are hashed by their tables
UNROUNDED_VERSION = "0.1.0"  # its stored studies have hashes of every bit of a table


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


def hashed_alike(first: Scores, second: Scores, kind: Kind) -> bool:
    """Whether a problem of that kind would have one hash in both studies."""
    return _hashed_by(first, kind) == _hashed_by(second, kind)


def _hashed_by(scores: Scores, kind: Kind) -> Hashable:
    versions, hardware = (scores.study.manifest.get(part, {}) for part in ("versions", "hardware"))
    if kind in HASHED_AS_CODE:
        return versions.get("harness-source"), hardware.get("processor")
    return versions.get("pgm-harness") == UNROUNDED_VERSION


def recognised(new: Scores, base: Scores) -> Scores:
    """Give the baseline's hash to each problem that differs from its namesake only in that.

    Where the hashes cannot be compared, the truths decide.
    """
    namesakes = {problem.outline.name: problem for problem in base.problems}
    stored, problems = list(new.study.problems), list(new.problems)
    for at, problem in enumerate(new.problems):
        old = namesakes.get(problem.outline.name)
        if not old or hashed_alike(base, new, old.outline.kind):
            continue
        if _has_same_answer(old, problem) and not _may_hide_an_edit(old.outline, base, new):
            outline = replace(problem.outline, digest=old.outline.digest)
            stored[at] = replace(stored[at], outline=outline)
            problems[at] = replace(problem, outline=outline)
    return replace(new, study=replace(new.study, problems=stored), problems=problems)


def _may_hide_an_edit(outline: Outline, base: Scores, new: Scores) -> bool:
    """A network's optimum says nothing of its other entries, so the tables must match too."""
    if outline.kind is not Kind.NETWORK or not outline.task.is_optimum:
        return False
    first, second = (
        model_hash(scores, outline.name, "unrounded_model_hash") or model_hash(scores, outline.name)
        for scores in (base, new)
    )
    return first != second


def model_hash(scores: Scores, name: str, key: str = "model_hash") -> str | None:
    listing = scores.study.manifest.get("problems", ())
    return next((problem.get(key) for problem in listing if problem["name"] == name), None)


def _has_same_answer(old: ScoredProblem, new: ScoredProblem) -> bool:
    first, second = (
        (o.kind, o.task, o.description, o.quantities.variables, o.quantities.asked.tolist())
        for o in (old.outline, new.outline)
    )
    # The truth of many cases is their mean, which other cases may share.
    if first != second or old.cases or new.cases or not (old.truth and new.truth):
        return False
    return _agree(old.truth, new.truth)


def _agree(old: Truth, new: Truth) -> bool:
    """Ln Z counts too, since symmetry can give unlike models the same marginals."""
    allowed = old.precision + new.precision + ROUNDING
    agreements = []
    if old.map_log_value is not None and new.map_log_value is not None:
        agreements.append(abs(old.map_log_value - new.map_log_value) <= allowed)
    if old.log_evidence is not None and new.log_evidence is not None:
        sampled = old.log_evidence_precision + new.log_evidence_precision
        agreements.append(abs(old.log_evidence - new.log_evidence) <= allowed + sampled)
    if old.values is not None and new.values is not None:
        scales = 1.0 if old.scales is None else np.where(old.scales, old.scales, 1)
        gaps = np.abs(old.values - new.values) / scales
        agreements += (gaps[np.isfinite(gaps)] <= allowed).tolist()
    return bool(agreements) and all(agreements)
