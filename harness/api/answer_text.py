"""An answer as plain text. A table library takes seconds over 100,000 variables."""

from collections.abc import Iterable, Mapping, Sequence
from math import exp, isfinite, isnan
from textwrap import wrap
from typing import Any

from harness.diagnostics.codes import Code
from harness.estimate import Estimate
from harness.report.text import duration, printable

type Entry = tuple[str, str, float, float | None]  # variable, state, value and standard error
type Row = tuple[Sequence[str], float, float | None]  # names, value and standard error
type Table = list[list[str]]

NOTE_WIDTH = 100
MAX_STATE_COLUMNS = 8  # variables that fit side by side in a terminal


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as lines, in columns, with any control characters spelled out."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def answer_text(title: str, estimate: Estimate, tables: Sequence[Table], note: str | None) -> str:
    standing = "exact" if estimate.exact else "approximate"
    standing += "" if estimate.exact or estimate.checked_by else ", not checked"
    standing += "" if estimate.reliable else ", NOT RELIABLE"
    samples = f", {estimate.samples:,} samples" if estimate.samples > 1 else ""
    heading = [printable(f"{title}: {standing}{samples}, {duration(estimate.seconds)}")]
    if estimate.checked_by:
        stance = "contradicts" if estimate.has_doubt(Code.DISAGREEMENT) else "does not contradict"
        heading.append(f"Checked by {estimate.checked_by}, which {stance} it.")
        if estimate.checked_error is not None:
            heading[-1] += f" The largest gap is {estimate.checked_error:.2g}."
    parts = [
        heading,
        *map(aligned, tables),
        aligned(_totals(estimate)),
        wrap(note or "", NOTE_WIDTH),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def assignment_table(states: Mapping[str, str]) -> Table:
    return [["variable", "state"], *map(list, states.items())] if states else []


def explanation_table(
    explanations: Sequence[Mapping[str, Any]], log_evidence: float | None
) -> Table:
    """With many variables, each explanation after the first is given by where it differs."""
    titles = ["rank", "log value", *["probability"] * (log_evidence is not None)]
    best, rows = explanations[0]["map"], []
    for rank, each in enumerate(explanations, 1):
        value = each["map_log_value"]
        numbers = [str(rank), "unknown" if value is None else f"{value:.9g}"]
        if log_evidence is not None:
            numbers.append("" if value is None else f"{exp(value - log_evidence):.6g}")
        if len(best) <= MAX_STATE_COLUMNS:
            rows.append([*numbers, *each["map"].values()])
            continue
        shown = [pair for pair in each["map"].items() if rank == 1 or best[pair[0]] != pair[1]]
        if rank > 1:
            shown.insert(0, ("as in 1, but for:" if shown else "as in 1", ""))
        blank = [""] * len(numbers)
        rows += [[*(blank if place else numbers), *pair] for place, pair in enumerate(shown)]
    return [[*titles, *(best if len(best) <= MAX_STATE_COLUMNS else ("variable", "state"))], *rows]


def quantity_table(entries: Iterable[Entry], titles: Sequence[str], is_exact: bool) -> Table:
    rows, previous = [], None
    for variable, state, value, error in entries:
        if not isnan(value):
            rows.append(((variable * (variable != previous), state), value, error))
            previous = variable
    return _numbers(["variable", *titles], rows, is_exact)


def joint_table(variables: Iterable[str], cells: Iterable[Row], is_exact: bool) -> Table:
    return _numbers([*variables, "probability"], cells, is_exact)


def expectation_table(entries: Iterable[Entry], is_exact: bool) -> Table:
    rows = (((name,), value, error) for name, _, value, error in entries)
    return _numbers(["expectation", "value"], rows, is_exact)


def _numbers(titles: Sequence[str], rows: Iterable[Row], is_exact: bool) -> Table:
    lines = [
        [*names, f"{value:.6g}", "" if error is None or is_exact else f"± {error:.2g}"]
        for names, value, error in rows
    ]
    error_title = "standard error" if any(line[-1] for line in lines) else ""
    return [[*titles, error_title], *lines] if lines else []


def _totals(estimate: Estimate) -> Table:
    totals = {"log evidence": estimate.log_evidence, "log value": estimate.map_log_value}
    if len(estimate.explanations) > 1:  # their table has it
        del totals["log value"]
    if not estimate.exact:
        totals |= {"lower bound": estimate.lower_bound, "upper bound": estimate.upper_bound}
    rows = {title: f"{x:.9g}" for title, x in totals.items() if x is not None and isfinite(x)}
    if (
        (error := estimate.log_evidence_standard_error)
        and isfinite(error)
        and "log evidence" in rows
    ):
        rows["log evidence"] += f" ± {error:.2g}"
    return [[title, text] for title, text in rows.items()]
