"""What the findings say of the rows that meet each concern, and the detail that follows."""

from collections.abc import Callable
from math import isnan

import numpy as np

from harness.diagnostics.codes import Code
from harness.errors import listed
from harness.report.concerns import overconfidence
from harness.report.finding import Phrase, Rows
from harness.report.text import budget_text, counted, figure, percent
from harness.scoring.rows import ScoredRow

LOSSES = {
    "failed": "crashed",
    "timeout": "ran out of time or memory",
    "no-answer": "found no answer",
    "skipped": "declined to answer",
}
CAUSES: dict[str, str] = {
    Code.TOO_SHORT: "the run was too short to judge",
    Code.NOT_MIXED: "the chains did not mix",
    Code.DRIFT: "the chains had not settled",
    Code.DIVERGENCES: "Hamiltonian paths diverged",
    Code.LOW_ESS: "too few draws were effective",
    Code.HEAVY_WEIGHTS: "a few draws held most of the weight",
    Code.HEAVY_TAILS: "a mean or a variance may not exist",
    Code.IMPROPER: "the density's integral is infinite",
    Code.MISSED_MASS: "the draws missed part of the posterior",
    Code.LOST_STATE: "the particles lost the state",
    Code.NOT_CONVERGED: "it stopped before it converged",
    Code.NO_OPTIMUM: "there is no maximum",
    Code.DISAGREEMENT: "another method contradicted it",
    Code.FIXED_SEED: "it ignores its seed",
    Code.INCOMPLETE: "the answer was incomplete",
    Code.OWN: "a check of the method's own failed",
}


def _worst(rows: Rows, size: Callable[[ScoredRow], float]) -> tuple[ScoredRow, str]:
    """Return the row that is quoted for them all, and the words that single it out."""
    row = max(rows, key=lambda row: np.nan_to_num(size(row), nan=-np.inf))
    if len(rows) == 1:
        return row, ""
    facts = {
        "method": f"for {row.method}",
        "problem": f"on {row.summary['problem']}",
        "budget": f"at {budget_text(row.budget)}",
    }
    varied = [text for key, text in facts.items() if len({r.summary[key] for r in rows}) > 1]
    return row, f", {' '.join(varied)}"


def _miss(rows: Rows) -> str:
    def is_in_log(row: ScoredRow) -> bool:
        error = np.nan_to_num(row.number("max_error"))
        return not row.worst_in_tolerances > 1 and row.number("log_evidence_error") > error

    column, words = "max_error", "error in any one quantity is {}"
    if all("map_gap" in row.summary for row in rows):
        column, words = "map_gap", "mean gap to the optimum is {} nats"
    elif all(map(is_in_log, rows)):
        column, words = "log_evidence_error", "error in ln Z is {} nats"
    row, which = _worst(rows, lambda row: row.number(column))
    size = figure(row.number(column))
    if column == "max_error" and _is_worst_in_deviations(row):
        words += " posterior standard deviations"
    return f"The largest {words.format(size)}{which}." if size else ""


def _is_worst_in_deviations(row: ScoredRow) -> bool:
    if not (moments := row.moments) or not len(moments.index):
        return False
    return moments.scale[np.nan_to_num(moments.mse / moments.scale**2).argmax()] != 1


def _bias(rows: Rows) -> str:
    share = 1 - float(np.average([row.number("reliable") for row in rows], weights=_answers(rows)))
    warned = f"{percent(share)} of those runs gave a warning" if share else "There was no warning"
    return f"{_miss(rows)} {warned}."


def _answers(rows: Rows) -> list[int]:
    return [max(row.summary["answered"], 1) for row in rows]


def _lost_runs(status: str) -> Callable[[Rows], str]:
    def detail(rows: Rows) -> str:
        if all("cases" in row.summary for row in rows):  # one lost case spoils a whole replicate
            asked, done = (sum(r.summary[c] for r in rows) for c in ("cases", "cases_answered"))
            return f"That left {asked - done:,} of {counted(asked, 'case')} without an answer."
        runs = [trial["status"] == status for row in rows for trial in row.trials]
        return "" if all(runs) else f"That is {sum(runs):,} of those {counted(len(runs), 'run')}."

    return detail


def _narrowness(rows: Rows) -> str:
    row, which = _worst(rows, overconfidence)
    if isnan(ratio := overconfidence(row)):
        return _miss(rows)
    width = f"{figure(np.sqrt(ratio))} times too narrow" if ratio < 1e12 else "of no width"
    held = percent(row.number("coverage"))
    covered = f", and held the truth {held} of the time instead of 95%" if held else ""
    return f"{'At worst' + which + ', the' if which else 'The'} error bars were {width}{covered}."


def _causes(rows: Rows) -> str:
    codes = dict.fromkeys(code for row in rows for code in row.doubt_codes)
    causes = [CAUSES.get(code, f"`{code}` was raised") for code in codes]
    return f"The warnings were that {listed(causes, most=4)}." if causes else ""


def _settling(rows: Rows) -> str:
    row, which = _worst(rows, lambda row: row.number("replicates_needed"))
    note = row.summary.get("verdict_note", "")
    return f"At worst{which}, {note[:1].lower()}{note[1:]}" if which and note else note


def _likeliest_missed(rows: Rows) -> str:
    row, which = _worst(rows, lambda row: max(row.never_drawn.values()))
    state, true = next(iter(row.never_drawn.items()))
    return f"The likeliest of them is {state} = {figure(true)}{which}."


MISSING = {status: Phrase(verb, verb, _lost_runs(status)) for status, verb in LOSSES.items()}
BIASED = Phrase("disagrees with the truth", "disagree with the truth", _bias)
INEXACT = Phrase("wrongly claims to be exact", "wrongly claim to be exact", _miss)
REFUTED = Phrase("is ruled out by the bounds", "are ruled out by the bounds", lambda rows: "")
FAR = Phrase("is far from the truth", "are far from the truth", _miss)
OVERCONFIDENT = Phrase(
    "wrongly called itself reliable", "wrongly called themselves reliable", _narrowness
)
DOUBTFUL = Phrase("doubted most of its own answers", "doubted most of their own answers", _causes)
UNDECIDED = Phrase("is inconclusive", "are inconclusive", _settling)
NEVER_DRAWN = Phrase(
    "never drew some possible states", "never drew some possible states", _likeliest_missed
)
COPIES = Phrase(
    "ignores the `rng` that it is given",
    "ignore the `rng` that they are given",
    lambda rows: "Such replicates are copies, and count as one run.",
)
OWN_ROUTE = Phrase(
    "shares its code with the truth",
    "share their code with the truth",
    lambda rows: "A small error there proves nothing.",
)
