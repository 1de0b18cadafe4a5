"""A problem's cases pooled into one row for each method and budget.

The cases are scored as one large problem, whose quantities are theirs, one case after another.
What a method left unanswered is charged as the worst answer that it could have given.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from harness.estimate import Flags, Floats, Quantities, Truth
from harness.running.trial import Status, Trial
from harness.scoring.accuracy import Moments
from harness.scoring.excess import below_zero_test, excess_of
from harness.scoring.forecasts import Events, rows_of
from harness.scoring.joining import answers_of, joined_problem, joined_trial
from harness.scoring.paired import shown_to_beat
from harness.scoring.ranking import by_budget, disagreements, ranks
from harness.scoring.rows import ScoredProblem, ScoredRow, outcome_of, root_mean_square, score_row
from harness.scoring.study import StoredCases, StoredProblem, StoredRow, Study
from harness.scoring.verdict import Tolerance
from harness.truth.cdfs import at_true_quantiles

# Taken over the answered cases alone, these would flatter a method that gives up on hard ones.
NEED_EVERY_ANSWER = (
    "bias", "variance", "hellinger", "max_error", "relative_error", "log_evidence_error",
    "ess_true", "ess_true_per_second", "accuracy",
)  # fmt: skip
OF_ONE_CASE = ("log_evidence", "log_evidence_error")  # a sum over the cases would mislead

type Runs = Sequence[Sequence[Trial]]  # by replicate, and then by case


def score_cases(study: Study, stored: StoredProblem, tolerance: Tolerance) -> ScoredProblem:
    cases = stored.cases
    assert cases is not None
    running = [row for row in stored.rows if not row.skip_reason]
    reached = [min(row.replicates, len(cases)) for row in running] or [len(cases)]
    # When a study is cut short, all rows are scored on the same first cases, but for stragglers.
    count = min(each for each in reached if 2 * each >= max(reached))

    def runs_of(row: StoredRow) -> Runs:
        trials, size = study.load_trials(row), len(cases)
        return [trials[at * size :][:count] for at in range(max(len(trials) // size, 1))]

    events = None
    if cases.outcomes is not None:
        firsts = (answers_of(runs_of(row)[0]) for row in running)
        events = Events(stored.outline.quantities, cases, count, firsts)
    rows = [
        score_row(stored, row, study.load_trials(_one_case(row, cases)), tolerance)
        if row.skip_reason
        else _score_row(stored, row, runs_of(row), count, events, tolerance)
        for row in stored.rows
    ]
    problem = ScoredProblem(
        outline=stored.outline,
        truth=stored.truth,
        no_truth_reason=stored.no_truth_reason,
        rows=rows,
        cases=cases,
    )
    if not _is_scored(cases):
        whole = replace(problem, outline=joined_problem(stored, count).outline)
        for row, distance in disagreements(whole).items():
            row.summary["disagreement"] = distance
        problem = replace(problem, rows=[_averaged(row, stored) for row in rows])
    _add_excesses(problem.rows, count)
    for row, place in ranks(problem).items():
        row.summary["rank"] = place
    return problem


def _is_scored(cases: StoredCases) -> bool:
    return cases.truth is not None or cases.outcomes is not None


def _one_case(row: StoredRow, cases: StoredCases) -> StoredRow:
    return replace(row, replicates=row.replicates // len(cases))


def _score_row(
    stored: StoredProblem,
    row: StoredRow,
    runs: Runs,
    count: int,
    events: Events | None,
    tolerance: Tolerance,
) -> ScoredRow:
    cases = stored.cases
    assert cases is not None
    quantities, reached = stored.outline.quantities, len(runs[0])
    whole = joined_problem(stored, reached)
    joined = [joined_trial(trials, replicate, quantities) for replicate, trials in enumerate(runs)]
    answers = [answers_of(trials) for trials in runs]
    draws = np.array(
        [[each and (each.ess or each.samples) for each in run] for run in answers], float
    )
    scored = score_row(whole, row, joined, tolerance, draws)
    summary, records = scored.summary, scored.trials

    is_answered = np.array([[answer is not None for answer in run] for run in answers])
    losses = calibration = None
    if events is not None:
        forecasts = np.array([events.forecasts(run) for run in answers])
        if np.isfinite(forecasts).any():
            calibration = events.calibration(forecasts)
            outcomes = events.outcomes[:reached]
            worst = np.maximum(outcomes, 1 - outcomes)
            is_missing = np.isnan(forecasts)
            losses = np.square(np.where(is_missing, worst, forecasts - outcomes)).mean(2)
            is_answered &= ~is_missing.any(2)
            _fill(records, "brier", losses.mean(1))
    if whole.truth is not None:
        losses, has_gaps = _true_losses(joined, whole.outline.quantities, whole.truth, reached)
        is_answered &= ~has_gaps
        if losses is not None:
            _fill(records, "rmse", np.sqrt(losses.mean(1)))
            summary["rmse"] = float(np.sqrt(losses.mean()))

    for columns, trials in zip([summary, *records], [[*chain(*runs)], *runs], strict=True):
        columns.update(_over_runs(trials, cases, reached))
    for record, flags in zip(records, is_answered, strict=True):
        if not flags.all():
            _mark_unanswered(record, flags)
    is_done = is_answered.all(1) & (reached == count)
    summary |= {"answered": int(is_done.sum()), "cases": reached}
    summary["cases_answered"] = int(is_answered.all(0).sum())
    if not is_answered.all():
        _mark_unanswered(summary, is_answered)
    elif reached < count:
        summary["reason"] = f"was too slow to reach more than {reached:,} of the {count:,} cases"
    if not is_done.all() and summary.get("verdict") == "agrees":
        summary |= {"verdict": "inconclusive", "verdict_note": "Some answers are missing."}
    if given := [answer for answer in chain(*answers) if answer]:
        summary["reliable"] = float(np.mean([answer.reliable for answer in given]))
    codes = Counter(doubt.code for answer in given for doubt in answer.doubts)
    scored = replace(
        scored,
        case_losses=None if losses is None else losses.mean(0),
        calibration=calibration,
        doubt_codes=[code for code, _ in codes.most_common() if code],
        example=None,
        warned=None,
        curve=(),
        errors=scored.errors if is_done.all() else None,
        moments=scored.moments if is_answered.all() or whole.truth is None else None,
        never_drawn=scored.never_drawn if is_answered.all() else {},
    )
    return _averaged(scored, stored) if _is_scored(cases) else scored


def _fill(records: Sequence[dict[str, Any]], column: str, numbers: Floats) -> None:
    for record, number in zip(records, numbers.tolist(), strict=True):
        record[column] = number


def _true_losses(
    joined: Sequence[Trial], quantities: Quantities, truth: Truth, count: int
) -> tuple[Floats | None, Flags]:
    """Return (R, C) each case's share of the mean squared error, and whether it has gaps."""
    assert truth.values is not None and truth.scales is not None
    restated = [t.estimate and at_true_quantiles(t.estimate, quantities, truth) for t in joined]
    scales = np.where(truth.scales == 0, 1.0, truth.scales)
    errors = np.abs(rows_of(restated, "values", (len(quantities),)) - truth.values) / scales
    is_judged = quantities.asked & np.isfinite(truth.values + scales)
    # As in any problem, a method may leave out a whole kind of quantity.
    offered = quantities.statistic[is_judged & np.isfinite(errors).any(0)]
    is_judged &= np.isin(quantities.statistic, np.unique(offered))
    is_missing = is_judged & ~np.isfinite(errors)
    has_gaps = is_missing.reshape(len(joined), count, -1).any(2)
    if not is_judged.any():
        return None, has_gaps
    # A mean has no worst answer. It is charged a deviation, or the method's largest error if more.
    largest = max(errors[is_judged & ~is_missing].max(), 1.0)
    worst = np.where(quantities.is_probability, np.fmax(truth.values, 1 - truth.values), largest)
    squares = np.square(np.where(is_missing, worst, np.where(is_judged, errors, 0)))
    return squares.reshape(len(joined), count, -1).sum(2) * count / is_judged.sum(), has_gaps


def _over_runs(trials: Sequence[Trial], cases: StoredCases, count: int) -> dict[str, Any]:
    """Return the columns that count each run on a case alike."""
    columns: dict[str, Any] = outcome_of(trials, "runs") | dict.fromkeys(OF_ONE_CASE)
    if cases.log_evidences is not None:
        claims = np.array(
            [trial.estimate and trial.estimate.log_evidence for trial in trials], float
        )
        errors = claims.reshape(-1, count) - cases.log_evidences[:count]
        columns["log_evidence_error"] = root_mean_square(errors.ravel())
    return columns


def _mark_unanswered(columns: dict[str, Any], is_answered: Flags) -> None:
    for column in NEED_EVERY_ANSWER:
        columns.pop(column, None)
    columns["reason"] = columns["reason"] or (
        f"{np.count_nonzero(~is_answered):,} of {is_answered.size:,} runs left out some quantities"
    )
    if "replicate" in columns and columns["status"] == Status.OK:
        columns["status"] = Status.NO_ANSWER.value


def _averaged(row: ScoredRow, stored: StoredProblem) -> ScoredRow:
    """Give each quantity its moments' means over the cases."""
    if (moments := row.moments) is None:
        return row
    quantities = stored.outline.quantities
    index, places, counts = np.unique(
        moments.index % len(quantities), return_inverse=True, return_counts=True
    )
    names = ("truth", "mean", "variance", "mse", "scale")
    means = {name: np.bincount(places, getattr(moments, name)) / counts for name in names}
    is_unseen = (means["mean"] == 0) & (means["truth"] > 0) & bool(row.never_drawn)
    unseen = sorted(zip(means["truth"][is_unseen].tolist(), index[is_unseen], strict=True))
    never_drawn = {quantities.describe(at): true for true, at in reversed(unseen)}
    return replace(row, moments=Moments(index=index, **means), never_drawn=never_drawn)


def _add_excesses(rows: Sequence[ScoredRow], count: int) -> None:
    losses = {row: row.case_losses for row in rows if row.case_losses is not None}
    firsts = [row for row, each in losses.items() if len(each) == count] or list(losses)
    firsts = [row for row in firsts if row.method == firsts[0].method]
    for budget, group in by_budget(list(losses)).items():
        first = next((row for row in firsts if str(row.budget) == budget), firsts[-1])
        beaten = beaten_among(group)
        for row in group:
            shared = min(len(losses[row]), len(losses[first]))
            excess = excess_of(losses[row][:shared] - losses[first][:shared])
            row.summary.update(
                excess_mse=excess.mean,
                excess_mse_standard_error=excess.standard_error,
                excess_mse_low=excess.low,
                excess_mse_high=excess.high,
                excess_over=f"{first.method} at {first.budget}",
                shown_to_beat="; ".join(beaten.get(row.method, ())),
            )


def beaten_among(rows: Sequence[ScoredRow]) -> dict[str, list[str]]:
    """Say whom each method is shown to beat, of those that were scored on the same cases."""
    losses = {row.method: row.case_losses for row in rows if row.case_losses is not None}
    most = max(map(len, losses.values()), default=0)
    return shown_to_beat(
        {m: each for m, each in losses.items() if len(each) == most}, below_zero_test
    )
