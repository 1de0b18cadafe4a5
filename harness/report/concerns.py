"""What can be amiss with a row. The findings, the page and `--fail-on` all go by these."""

from collections.abc import Callable
from math import isnan

from scipy.special import chdtri

from harness.scoring.rows import ScoredRow

FAR_TOLERANCES = 5.0  # 0.05 in a probability, by default: enough to change a decision
FAR_NATS = 1.0  # in a log value or ln Z: a factor of e
FAR_FOLLOWED = 0.8  # of the way from the prior to where simulated cases' evidence points
OVERCONFIDENCE = 2.0  # claimed over true ESS
CHANCE = 1e-3  # of calling honest error bars too narrow


def is_far_off(row: ScoredRow) -> bool:
    """Whatever its guarantee and verdict, a typical run misses some quantity by a long way."""
    if "map_gap" in row.summary:
        return row.number("map_gap") > FAR_NATS
    if row.calibration and row.calibration.followed < FAR_FOLLOWED:
        return True
    return row.worst_in_tolerances > FAR_TOLERANCES or row.number("log_evidence_error") > FAR_NATS


def is_unreliable(row: ScoredRow) -> bool:
    return row.number("reliable") < 0.5


def overconfidence(row: ScoredRow) -> float:
    """Return how many times its true ESS a sampler claimed."""
    return row.number("ess_claimed") / row.number("ess_true")


def is_overconfident(row: ScoredRow) -> bool:
    if row.calibration and row.calibration.is_too_sure and "rmse" not in row.summary:
        return True
    if not (row.is_sampler and row.claims_accuracy) or is_unreliable(row):
        return False
    if isnan(ratio := overconfidence(row)):
        return row.summary.get("verdict") == "disagrees" and "rmse" in row.summary
    # At worst all of a replicate's errors move together, which leaves one degree of freedom each.
    count = row.summary["answered"] or 1
    return bool(ratio > max(OVERCONFIDENCE, chdtri(count, CHANCE) / count))


def _has_verdict(word: str) -> Callable[[ScoredRow], bool]:
    return lambda row: row.summary.get("verdict") == word


def _has_trial(column: str, word: str) -> Callable[[ScoredRow], bool]:
    return lambda row: any(trial.get(column) == word for trial in row.trials)


CONCERNS: dict[str, Callable[[ScoredRow], bool]] = {
    **{word: _has_verdict(word) for word in ("disagrees", "inconclusive", "approximate")},
    "far-off": is_far_off,
    "wrong": _has_trial("accuracy", "wrong"),
    "overconfident": is_overconfident,
    "unreliable": is_unreliable,
    **{word: _has_trial("status", word) for word in ("failed", "timeout", "no-answer", "skipped")},
}


def is_judged(word: str, row: ScoredRow) -> bool:
    """Whether the row had what it takes to meet that concern, so that not meeting it is news."""
    has_error = any(row.number(name) >= 0 for name in ("rmse", "map_gap", "log_evidence_error"))
    is_testable = row.summary["answered"] > 1 if row.is_sampler else "verdict" in row.summary
    return {
        "disagrees": has_error and is_testable and row.summary.get("verdict") != "approximate",
        "inconclusive": has_error,
        "far-off": has_error or row.calibration is not None,
        "wrong": any("accuracy" in trial for trial in row.trials),
        "overconfident": overconfidence(row) > 0 or row.calibration is not None,
        "approximate": row.summary["answered"] > 0,
        "unreliable": row.summary["answered"] > 0,
    }.get(word, True)
