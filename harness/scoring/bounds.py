"""With no truth, proven bounds on ln Z can still show that an estimate is wrong."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

import numpy as np

from harness.estimate import Flags, Floats
from harness.methods.registry import find_class
from harness.problems.tasks import MARGINALS, Kind
from harness.running.pilots import DEVIATIONS, MARGIN
from harness.running.trial import Status
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.study import StoredProblem
from harness.scoring.verdict import Verdict


def judged_by_bounds(stored: StoredProblem, problem: ScoredProblem) -> ScoredProblem:
    """Give a verdict and a note to each row whose ln Z is ruled out."""
    outline = problem.outline
    if problem.truth or stored.cases or (outline.kind, outline.task) != (Kind.NETWORK, MARGINALS):
        return problem
    ours = {row.method for row in stored.rows if _is_ours(row.built_in)}
    provers = [row for row in problem.rows if row.method in ours]
    lower = float(np.fmax.reduce(_column(provers, "lower_bound"), initial=stored.bounds[0]))
    upper = float(np.fmin.reduce(_column(provers, "upper_bound"), initial=stored.bounds[1]))
    for row in problem.rows:
        row.summary.update(_judgement(row, lower, upper))
    return replace(problem, bounds=(lower, upper))


def _is_ours(name: str) -> bool:
    """A bound from a user's code or another program is a claim to be judged, and no proof."""
    found = find_class(name, Kind.NETWORK, MARGINALS)
    return found is not None and not found.is_foreign


def _column(rows: Iterable[ScoredRow], name: str) -> Floats:
    answers = (trial for row in rows for trial in row.trials if trial["status"] == Status.OK)
    return np.array([trial.get(name) for trial in answers], float)


def _judgement(row: ScoredRow, lower: float, upper: float) -> dict[str, str]:
    logs, errors, is_exact, lowers, uppers = (
        _column([row], name)
        for name in (
            "log_evidence",
            "log_evidence_standard_error",
            "exact",
            "lower_bound",
            "upper_bound",
        )
    )
    wrong = {"verdict": Verdict.DISAGREES.value}
    for side, claims, is_false in (
        ("lower", lowers, lowers > upper + MARGIN),
        ("upper", uppers, uppers < lower - MARGIN),
    ):
        if is_false.any():
            claim = f"Its {side} bound of {claims[is_false][0]:.6g}"
            return wrong | {"verdict_note": f"{claim} is false, since {proven(lower, upper)}."}
    # An approximation claims no error bar. A sampler that gives none has its replicates' spread.
    known = logs[np.isfinite(logs)]
    spread = known.std(ddof=1) if row.is_sampler and len(known) > 2 else np.nan
    errors = np.where(is_exact == 1, 0.0, np.where(np.isnan(errors), spread, errors))
    outside = np.maximum(lower - logs, logs - upper) - MARGIN
    if not _is_usual(outside > 0):
        return {}
    note = f"It gives ln Z = {np.nanmedian(logs):.6g}, but {proven(lower, upper)}."
    if _is_usual(outside > DEVIATIONS * errors):
        return wrong | {"verdict_note": f"{note} That gap is beyond its error bars."}
    return {"verdict_note": note} if np.isnan(errors).all() else {}


def _is_usual(flags: Flags) -> bool:
    """One unlucky replicate among many does not condemn a row."""
    return bool(2 * flags.sum() > len(flags))


def proven(lower: float, upper: float) -> str:
    if lower > -inf and upper < inf:
        return f"ln Z is proven to lie between {lower:.6g} and {upper:.6g}"
    return "ln Z is proven to be " + (
        f"at most {upper:.6g}" if upper < inf else f"at least {lower:.6g}"
    )
