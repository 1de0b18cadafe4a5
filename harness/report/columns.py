"""How each column of the summary is titled, shown and explained."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import inf, isnan
from typing import NamedTuple

from harness.diagnostics.chains import MAX_R_HAT
from harness.report.text import duration, figure, percent
from harness.scoring.ranking import error_column
from harness.scoring.rows import ScoredProblem, ScoredRow


class Column(NamedTuple):
    title: str
    show: Callable[[float], str]
    meaning: str


_log_value = partial(figure, digits=7)

COLUMNS = {
    "rank": Column(
        "rank",
        partial(figure, digits=6),
        "Among the rows of the same problem and budget, lowest error first. Equal errors share a "
        "rank, and rows with answers missing come last.",
    ),
    "samples": Column(
        "samples", figure, "Draws, sweeps, particles or iterations: the median over replicates."
    ),
    "seconds": Column(
        "time", duration, "Median wall time of the inference, without imports and compiling."
    ),
    "rmse": Column(
        "error",
        figure,
        "Root mean squared error over all quantities and replicates: in probability, or for "
        "continuous quantities in posterior standard deviations.",
    ),
    "bias": Column("bias", figure, "The part of the error that replicates share, noise taken out."),
    "variance": Column("variance", figure, "Mean variance of a quantity between replicates."),
    "hellinger": Column(
        "Hellinger", figure, "Mean distance of a marginal from the true one, from 0 to 1."
    ),
    "max_error": Column("worst error", figure, "Largest error of any quantity in any replicate."),
    "relative_error": Column(
        "relative error",
        figure,
        "Largest root mean squared error of a state, over its true probability. A state that was "
        "never drawn has 1.",
    ),
    "log_evidence_error": Column(
        "ln Z error", figure, "Root mean squared error of the log evidence, in nats."
    ),
    "map_gap": Column("gap", figure, "Mean shortfall from the best possible log value, in nats."),
    "optimum_reached": Column("optimal", percent, "Share of replicates that found an optimum."),
    "map_log_value": Column("value", _log_value, "Median log value of the assignment found."),
    "upper_bound": Column(
        "upper bound", _log_value, "Median proven bound on the log value or ln Z."
    ),
    "excess_mse": Column(
        "excess MSE",
        figure,
        "Mean squared error above that of the first method listed, over the same cases. It is "
        "negative if below, and needs no truth where the cases are simulated.",
    ),
    "excess_mse_standard_error": Column(
        "its standard error", figure, "The standard error of the excess MSE, between cases."
    ),
    "disagreement": Column(
        "disagreement",
        figure,
        "Root mean square distance from the median of the other methods. It is not an error: "
        "methods can be wrong together.",
    ),
    "ess_true": Column(
        "true ESS", figure, "How many independent exact draws would give the same squared error."
    ),
    "ess_claimed": Column(
        "claimed ESS",
        figure,
        "The same, by the method's own standard errors. Far above the true ESS, it shows "
        "overconfidence.",
    ),
    "ess_true_per_second": Column(
        "true ESS/s", figure, "True ESS for each second: how fast a sampler gains accuracy."
    ),
    "ess": Column(
        "worst ESS",
        figure,
        "ArviZ's effective sample size of the worst quantity, on the kept trace only; "
        "Kish's, over all draws, for weights.",
    ),
    "r_hat": Column(
        "R-hat",
        lambda value: f"{value:.3f}" if value < 10 else figure(value),
        "How far the chains disagree, for the worst quantity, by ArviZ on the kept trace. It is 1 "
        f"when they agree, and above {MAX_R_HAT} they have not mixed.",
    ),
    "coverage": Column(
        "coverage", percent, "Share of the method's own 95% intervals that hold the truth."
    ),
    "reliable": Column(
        "reliable",
        percent,
        "Share of answers that passed their own diagnostics. A method with no error bars can "
        "only say that it converged, which is no claim to be right.",
    ),
    "replicates_needed": Column(
        "replicates to settle",
        lambda count: "none would" if count == inf else figure(count, 3),
        "About how many replicates in all would decide an inconclusive row.",
    ),
}
OUTCOMES = {
    "agrees": "the bias of every quantity is shown to lie within the tolerance; without a "
    "relative tolerance, that does not speak for states rarer than it",
    "disagrees": "some quantity's bias is shown to lie outside it",
    "inconclusive": "too few samples or replicates to tell",
    "exact": "exact up to rounding",
    "approximate": "no sampler, and no proof of being exact",
}


def filled(names: Iterable[str], rows: Sequence[ScoredRow]) -> dict[str, Column]:
    """Return those of the named columns that apply to some row."""
    return {name: COLUMNS[name] for name in names if not all(isnan(r.number(name)) for r in rows)}


def cell(row: ScoredRow, name: str) -> str:
    value = row.number(name)
    if name == "reliable" and not row.claims_accuracy:
        return {0.0: "not converged", 1.0: "converged"}.get(value, f"{percent(value)} converged")
    return COLUMNS[name].show(value)


def outcome(row: ScoredRow) -> str:
    """Return the verdict, or the status of a row that is not `ok`."""
    status = row.summary["status"]
    return row.summary.get("verdict", "") if status == "ok" else status


def measure(problem: ScoredProblem) -> str:
    """Return the column that stands for a method on this problem, in a table of many."""
    fallback = "map_log_value" if filled(["map_log_value"], problem.rows) else "disagreement"
    return error_column(problem) or fallback
