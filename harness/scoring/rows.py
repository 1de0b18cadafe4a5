"""The scores of one method at one budget: its row of the summary, and its trials' rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Estimate, Floats, Series, Truth
from harness.problems.discrete.explanations import map_gap
from harness.problems.problem import Outline
from harness.running.budget import Budget
from harness.running.method import Guarantee
from harness.running.trial import Status, Trial
from harness.scoring.accuracy import Moments, Replicates, has_error_bars
from harness.scoring.curves import curve_of, optimum_slack
from harness.scoring.forecasts import Calibration
from harness.scoring.study import StoredCases, StoredProblem, StoredRow
from harness.scoring.verdict import Tolerance, claim_verdict, sampler_verdict
from harness.truth.cdfs import at_true_quantiles

REPORTED_LOGS = ("log_evidence", "map_log_value", "lower_bound", "upper_bound")
MAX_CURVES = 9  # replicates whose curves are kept for the report
MAX_KEPT_ERRORS = 64  # quantities, evenly spaced, whose errors the gate looks into


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredRow:
    method: str
    guarantee: Guarantee
    budget: Budget
    summary: dict[str, Any]  # by column; one that does not apply is absent or NaN
    trials: list[dict[str, Any]]
    is_sampler: bool = False
    claims_accuracy: bool = True  # by error bars, a proof or a second opinion; else it converged
    never_drawn: Mapping[str, float] = field(default_factory=dict)  # states, by true probability
    rare_below: float | None = None  # its verdict does not speak for the states rarer than this
    moments: Moments | None = None
    example: Estimate | None = None  # one replicate, to be drawn
    doubt_codes: Sequence[str] = ()  # of its replicates, the commonest first
    curves: Sequence[Mapping[str, Series]] = field(default_factory=list)
    curve: Sequence[Mapping[str, float]] = ()  # its error against time
    warned: Estimate | None = None  # the replicate whose doubts are the row's `warning`
    errors: Floats | None = None  # (answers, K) of evenly spaced quantities, in pooled units
    worst_in_tolerances: float = np.nan  # the largest of the quantities' errors, over its tolerance
    # (C,) each case's mean squared error. With no truth, plus a term that all methods share.
    case_losses: Floats | None = None
    calibration: Calibration | None = None  # on simulated cases

    @property
    def is_whole(self) -> bool:
        return self.summary["answered"] == self.summary["replicates"]

    def number(self, column: str) -> float:
        value = self.summary.get(column)
        return np.nan if value is None else float(value)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredProblem:
    outline: Outline
    truth: Truth | None
    no_truth_reason: str
    rows: Sequence[ScoredRow]
    cases: StoredCases | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)  # proven, on ln Z, where there is no truth


def score_row(
    problem: StoredProblem,
    row: StoredRow,
    trials: Sequence[Trial],
    tolerance: Tolerance,
    draws: Floats | None = None,
) -> ScoredRow:
    """If the problem is C cases in one, `draws` (trials, C) has each run's effective draws."""
    outline, truth = problem.outline, problem.truth
    key = {"problem": outline.name, "method": row.method, "budget": str(row.budget)}
    records = [key | _trial_record(trial, truth) for trial in trials]
    answers = [record for record in records if record["status"] == Status.OK]
    stored = [trial.estimate for trial in trials if trial.estimate and trial.status == Status.OK]
    estimates = [at_true_quantiles(estimate, outline.quantities, truth) for estimate in stored]
    summary: dict[str, Any] = {**key, "replicates": len(trials), "answered": len(answers)}
    summary |= outcome_of(trials)
    scored = ScoredRow(
        method=row.method,
        guarantee=row.guarantee,
        budget=row.budget,
        summary=summary,
        trials=records,
    )
    if not estimates:
        return scored

    authors = {estimate.answered_by or row.built_in for estimate in estimates}
    if truth and row.built_in and (shared := set(truth.route.split(", ")) & authors):
        summary["truth_route"] = ", ".join(sorted(shared))
    if draws is not None:
        draws = draws[[trial.status == Status.OK for trial in trials]]
    replicates = Replicates(estimates, outline.quantities, truth, draws)
    is_sampler = (
        row.guarantee == Guarantee.CONSISTENT
        and outline.task.is_expectation
        and not all(estimate.exact for estimate in estimates)
    )
    held, counted = replicates.coverage(is_sampler)
    with np.errstate(invalid="ignore"):
        each: dict[str, Any] = replicates.each() | {"coverage": held / counted}
        summary["coverage"] = float(held.sum() / counted.sum())
    if len(replicates.judged):
        each["accuracy"] = replicates.accuracies(tolerance.allowed(replicates))
    for column, numbers in each.items():
        for record, number in zip(answers, numbers.tolist(), strict=True):
            record[column] = number
    if is_one_run := any(estimate.has_doubt(Code.FIXED_SEED) for estimate in estimates):
        replicates = Replicates(estimates[:1], outline.quantities, truth, draws)
    summary |= replicates.pooled() | _over_trials(answers)
    if not is_sampler:
        summary["verdict"] = claim_verdict(replicates, truth, tolerance).value
    else:
        summary["ess_claimed"] = replicates.ess_claimed()
        if len(replicates.judged):
            is_whole = len(answers) == len(trials)
            summary |= sampler_verdict(
                replicates, tolerance, is_whole=is_whole, is_one_run=is_one_run
            )
            summary["ess_true"] = replicates.ess_true()
            summary["ess_true_per_second"] = summary["ess_true"] / (summary["seconds"] or np.nan)
    example = next((estimate for estimate in estimates if estimate.trace), estimates[0])
    codes = Counter(doubt.code for estimate in estimates for doubt in estimate.doubts if doubt.code)
    errors = replicates.errors[:, :: len(replicates.judged) // MAX_KEPT_ERRORS + 1]
    return replace(
        scored,
        doubt_codes=[code for code, _ in codes.most_common()],
        is_sampler=is_sampler,
        claims_accuracy=any(e.exact or e.checked_by or has_error_bars(e) for e in estimates),
        never_drawn=replicates.never_drawn() if is_sampler else {},
        rare_below=tolerance.rare_below(replicates) if is_sampler else None,
        moments=replicates.moments,
        example=replace(example, intervals=None, standard_errors=None, checkpoints=()),
        warned=next((replace(each, checkpoints=()) for each in estimates if each.doubts), None),
        curve=curve_of(stored, outline, truth),
        errors=errors.copy() if errors.size else None,
        worst_in_tolerances=replicates.worst_in_tolerances(tolerance.absolute),
        curves=[estimate.series for estimate in estimates[:MAX_CURVES]],
    )


def outcome_of(trials: Sequence[Trial], noun: str = "replicates") -> dict[str, str]:
    """A row with any answer is `ok`, unless a replicate crashed: that must not go unseen."""
    missing = [trial for trial in trials if trial.status != Status.OK]
    if not missing:
        return {"status": Status.OK.value, "reason": ""}
    counts = Counter(trial.status for trial in missing)
    status = Status.FAILED if Status.FAILED in counts else counts.most_common(1)[0][0]
    reason = next(trial.reason for trial in missing if trial.status == status)
    if len(missing) < len(trials):
        reason = f"{len(missing)} of {len(trials)} {noun} gave no answer ({status}): {reason}"
        status = status if status == Status.FAILED else Status.OK
    return {"status": status.value, "reason": reason}


def _trial_record(trial: Trial, truth: Truth | None) -> dict[str, Any]:
    record: dict[str, Any] = {
        "replicate": trial.replicate,
        "status": trial.status.value,
        "reason": trial.reason,
        "processor": trial.processor,
    }
    if (estimate := trial.estimate) is None or trial.status != Status.OK:
        return record
    record |= {
        "reliable": estimate.reliable,
        "exact": estimate.exact,
        "answered_by": estimate.answered_by,
        "checked_by": estimate.checked_by,
        "checked_error": estimate.checked_error,
        "samples": estimate.samples,
        "seconds": estimate.seconds,
        "log_evidence": estimate.log_evidence,
        "log_evidence_standard_error": estimate.log_evidence_standard_error,
        "map_log_value": estimate.map_log_value,
        "lower_bound": estimate.lower_bound,
        "upper_bound": estimate.upper_bound,
        "ess": trial.ess,
        "r_hat": trial.r_hat,
        "trace_draws": trial.trace_draws,
        "ess_total": _ess_total(trial, estimate),
        "warning": " ".join(estimate.doubts),
    }
    if truth and truth.log_evidence is not None and estimate.log_evidence is not None:
        record["log_evidence_error"] = abs(estimate.log_evidence - truth.log_evidence)
    if truth and (gap := map_gap(estimate, truth)) is not None:
        record["map_gap"] = 0.0 if abs(gap) <= optimum_slack(truth) else gap
    return record


def _ess_total(trial: Trial, estimate: Estimate) -> float | None:
    """A trace holds only some of the chains' draws, so its ESS is scaled up to them all."""
    details = estimate.details
    chains, burn_in = details.get("chains"), details.get("burn_in")
    if not (trial.ess and trial.trace_draws):
        return None
    # A ladder's samples count its hot rungs too.
    if not (isinstance(chains, int) and isinstance(burn_in, int)) or "temperatures" in details:
        return None
    return trial.ess * (estimate.samples - chains * burn_in) / trial.trace_draws


def _over_trials(answers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def known(column: str) -> list[Any]:
        return [value for record in answers if (value := record.get(column)) is not None]

    columns: dict[str, Any] = {
        "reliable": float(np.mean(known("reliable"))),
        "warning": next(filter(None, known("warning")), ""),
    }
    of_traces = "ess", "ess_total", "r_hat", "trace_draws"
    for column in ("samples", "seconds", *of_traces, *REPORTED_LOGS):
        if values := known(column):
            columns[column] = median(values)
    if errors := known("log_evidence_error"):
        columns["log_evidence_error"] = root_mean_square(errors)
    if gaps := known("map_gap"):
        columns["map_gap"] = float(np.mean(gaps))
        columns["optimum_reached"] = sum(gap <= 0 for gap in gaps) / len(gaps)
    return columns


def root_mean_square(numbers: Iterable[float]) -> float:
    return float(np.sqrt(np.mean(np.square(np.fromiter(numbers, np.float64)))))
