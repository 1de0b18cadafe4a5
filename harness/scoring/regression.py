"""Each problem, method and budget of a new study, tested against the same row of a baseline."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import ROUNDING, Floats
from harness.running.method import Guarantee
from harness.running.trial import Status
from harness.scoring.changes import (
    AimedRatio,
    Contrast,
    Difference,
    Ratio,
    Standardised,
    levels,
)
from harness.scoring.checks import Check, Outcome, PendingCheck, judged
from harness.scoring.leads import at_least_two, each_run, shared_cases
from harness.scoring.matching import on_one_truth, recognised, twin_of
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.tables import Scores

SPEED_MARGIN = 1.5  # times as long: runs on like shared machines often differ by a third
SPARE_SECONDS = 0.01  # beyond that margin, since a short run can lose a time slice to anything
ERROR_MARGIN = 0.01  # a share of an error, or nats of a log value: more than rounding moves either
MIN_ALIKE = 4  # fewer runs of a random search can all agree by luck, over one time in 100
STEADIER = 0.9  # the standardised error is tested too where its spread is below this share


def regression_checks(base: Scores, new: Scores, speed_margin: float = SPEED_MARGIN) -> list[Check]:
    base, new = on_one_truth(base, recognised(new, base))
    found = list(_study_checks(base, new, speed_margin))
    shares = iter(levels([each.need for each in found if isinstance(each, PendingCheck)]).tolist())
    return [
        check
        for each in found
        for check in (each.made(next(shares)) if isinstance(each, PendingCheck) else [each])
    ]


def _study_checks(base: Scores, new: Scores, speed_margin: float) -> Iterator[Check | PendingCheck]:
    names = {problem.outline.name for problem in new.problems}
    met, changed = set(), set()
    for problem in base.problems:
        twin = twin_of(problem, new.problems)
        rows = {(row.method, str(row.budget)): row for row in twin.rows} if twin else {}
        for row in problem.rows:
            check = _check_of(row)
            if other := rows.get((row.method, str(row.budget))):
                met.add(other)
                yield from _row_checks(check, problem, row, other, speed_margin)
            elif not row.summary["answered"]:
                yield replace(check, reason="the baseline has no answer")
            elif not twin and problem.outline.name in names:
                changed.add(problem.outline.name)
                reason = "the two studies ask different questions under this name"
                yield replace(check, outcome=Outcome.UNDECIDED, reason=reason)
            elif new.study.is_complete:
                reason = "it is missing from the new study"
                yield replace(check, outcome=Outcome.REGRESSED, reason=reason)
            else:
                yield replace(check, outcome=Outcome.UNDECIDED, reason="it has not been run yet")
    for row in (row for problem in new.problems for row in problem.rows if row not in met):
        check = _check_of(row)
        if crash := _crash(check, row):
            yield crash
        elif check.problem not in changed:
            yield replace(check, reason="the baseline lacks it")


def _check_of(row: ScoredRow) -> Check:
    return Check(problem=row.summary["problem"], method=row.method, budget=str(row.budget))


def _crash(check: Check, row: ScoredRow) -> Check | None:
    if row.summary["status"] != Status.FAILED:
        return None
    reason = f"it now crashes ({row.summary['reason'].rstrip('.')})"
    return replace(check, measure="answers", outcome=Outcome.REGRESSED, reason=reason)


def _row_checks(
    check: Check, problem: ScoredProblem, base: ScoredRow, new: ScoredRow, speed_margin: float
) -> Iterator[Check | PendingCheck]:
    answers = replace(check, measure="answers")
    if base.summary["status"] != Status.FAILED and (crash := _crash(check, new)):
        yield crash
        return
    if not base.summary["answered"]:
        yield replace(answers, reason="the baseline has no answer")
        return
    unlike = _unlike(base, new)
    if lost := _lost(base, new):
        yield replace(answers, outcome=Outcome.REGRESSED, reason=lost)
        if not new.summary["answered"]:
            return
    if base.budget.seconds and unlike:
        yield replace(answers, reason=f"its budget is in seconds, and {unlike}")
        return
    if not (base.is_whole and new.is_whole) and min(len(base.trials), len(new.trials)) > 1:
        missed = [
            np.array([t["status"] != Status.OK for t in r.trials], float) for r in (base, new)
        ]
        shares = replace(answers, base=1 - missed[0].mean(), new=1 - missed[1].mean())
        yield PendingCheck(shares, Difference(missed[0], missed[1], 0.0))
    if not new.summary["answered"]:
        return
    # Under a budget of seconds a slower machine draws less, and an error goes as the root of that.
    allowed = (speed_margin if speed_margin < inf else SPEED_MARGIN) ** 0.5 - 1
    margin = max(allowed if base.budget.seconds else 0.0, ERROR_MARGIN)
    measures = _measures(problem, base)
    if not measures:
        yield replace(check, measure="rmse", reason="there is no truth to measure its error by")
    for measure in measures:
        main = replace(check, measure=measure, is_main=measure == measures[0])
        yield _error_check(main, base, new, margin)
    if speed_margin < inf:
        yield _speed_check(replace(check, measure="seconds"), base, new, speed_margin)


def _unlike(base: ScoredRow, new: ScoredRow) -> str:
    first, second = ({t["processor"] for t in row.trials} - {""} for row in (base, new))
    if len(first | second) > 1:
        return "the processors differ"
    return "the numbers of threads differ" if base.budget.threads != new.budget.threads else ""


def _lost(base: ScoredRow, new: ScoredRow) -> str:
    """Say what the row no longer gives, where chance cannot be the cause."""
    if not new.summary["answered"]:
        reason = f"it now gives no answer ({new.summary['reason'].rstrip('.')})"
        return reason if base.is_whole or 2 * base.summary["answered"] > len(base.trials) else ""
    if base.moments and new.moments and np.setdiff1d(base.moments.index, new.moments.index).size:
        return "it now leaves out quantities that it gave"
    if base.summary.get("verdict") == "exact" and new.summary.get("verdict") == "disagrees":
        return "it claims to be exact, and no longer is"
    return ""


def _measures(problem: ScoredProblem, row: ScoredRow) -> list[str]:
    """Return the trials' columns that measure its error, the main one first."""
    columns = ["rmse" if len(each_run(row, "rmse")) else "brier", "log_evidence_error"]
    if problem.outline.task.is_optimum and len(each_run(row, "map_log_value")):
        columns = ["map_gap" if "map_gap" in row.summary else "map_log_value"]
    return [column for column in columns if len(each_run(row, column))]


def _error_check(
    check: Check, base: ScoredRow, new: ScoredRow, margin: float
) -> Check | PendingCheck:
    is_optimum = check.measure in ("map_gap", "map_log_value")
    column = "map_log_value" if is_optimum else check.measure
    before, after = each_run(base, column), each_run(new, column)
    if not len(after):
        return replace(
            check,
            outcome=Outcome.REGRESSED,
            reason=f"it no longer gives what `{check.measure}` measures",
        )
    cases = shared_cases(base, new)
    if cases and column == "brier":
        before, after = cases
    elif cases and column == "rmse" and min(len(before), len(after)) < 2 and new.is_sampler:
        before, after = np.sqrt(cases)  # each case is a run of its own
    is_identical = len(before) == len(after) and np.allclose(before, after, 1e-9, 0)
    check = replace(check, is_identical=is_identical)
    kind: Callable[[Floats, Floats, float], Contrast] = Difference
    values: tuple[float, float]
    if is_optimum:
        gap = np.nan_to_num(base.number("map_gap")) if base.budget.seconds else 0.0
        values, margin = (before.mean(), after.mean()), max(ERROR_MARGIN, margin * gap)
        if check.measure == "map_gap":
            values = base.number("map_gap"), base.number("map_gap") + values[0] - values[1]
        before, after = -before, -after
    elif check.measure == "brier":
        # Most of the score is the cases' own noise. The spread of answers is the method's part.
        own = np.nan_to_num(base.number("variance")) * ((1 + margin) ** 2 - 1)
        values, margin = (before.mean(), after.mean()), max(ROUNDING, own)
        if cases:  # which the pairs share
            before, after = np.zeros(len(before)), after - before
    else:
        values = np.sqrt(np.square(before).mean()), np.sqrt(np.square(after).mean())
        before, after = np.maximum(before, ROUNDING), np.maximum(after, ROUNDING)
        is_noisy = np.ptp(before) > 0 or np.ptp(after) > 0
        kind, margin = AimedRatio if check.is_main and is_noisy else Ratio, 1 + margin
    check = replace(check, base=float(values[0]), new=float(values[1]))
    contrast = kind(at_least_two(before), at_least_two(after), margin)

    pairs = (base, before), (new, after)
    is_flat = not (np.ptp(before) or np.ptp(after))
    if any(_is_one_draw(row, runs, is_optimum and is_flat) for row, runs in pairs):
        found = judged(check, contrast, 0.5)
        if check.is_main and found.outcome is Outcome.REGRESSED:
            reason = "it is worse, but has too few independent replicates to rule out chance"
            return replace(check, outcome=Outcome.UNDECIDED, reason=reason)
        if is_identical:
            return replace(check, outcome=Outcome.PASSED, scale=found.scale, change=found.change)
        return replace(check, reason="it has too few independent replicates")
    return PendingCheck(check, contrast, _second_view(contrast, base, new, check.measure))


def _is_one_draw(row: ScoredRow, runs: Floats, may_be_luck: bool) -> bool:
    """Whether a random method's runs show nothing of its spread. Another has none to show."""
    if row.guarantee != Guarantee.CONSISTENT or row.summary.get("verdict") == "exact":
        return False
    return Code.FIXED_SEED in row.doubt_codes or len(runs) < (MIN_ALIKE if may_be_luck else 2)


def _second_view(first: Contrast, base: ScoredRow, new: ScoredRow, measure: str) -> Contrast | None:
    if measure != "rmse" or base.case_losses is not None or not isinstance(first, AimedRatio):
        return None
    if base.errors is None or new.errors is None or base.errors.shape[1] != new.errors.shape[1]:
        return None
    if not all(np.ptp(errors, axis=0).max() > ROUNDING for errors in (base.errors, new.errors)):
        return None
    second = Standardised.of(base.errors, new.errors, first.margin)
    return second if second.spread < STEADIER * first.spread else None


def _speed_check(
    check: Check, base: ScoredRow, new: ScoredRow, margin: float
) -> Check | PendingCheck:
    before, after = (np.maximum(each_run(row, "seconds"), 1e-6) for row in (base, new))
    check = replace(check, base=base.number("seconds"), new=new.number("seconds"))
    if unlike := _unlike(base, new):
        return replace(check, reason=unlike)
    if min(len(before), len(after)) < 2:
        return replace(check, reason="there is only one replicate")
    allowed = np.log(margin + SPARE_SECONDS / np.median(before))
    return PendingCheck(check, Difference(np.log(before), np.log(after), allowed))
