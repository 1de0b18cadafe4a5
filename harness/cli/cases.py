"""What `query --cases` prints. Answers are printed as they come, so that none is held for long."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from harness.api.case_answers import MAX_LINES_SHOWN, AnswerRows, Block
from harness.api.cases import Batch, summary_path
from harness.cli import FAILED
from harness.experiment.execution.progress import Progress, tell
from harness.problems.formats.text import typed_path
from harness.problems.problem import Problem
from harness.report.text import printable
from harness.running.method import Method


def print_cases(
    problem: Problem,
    method: Method,
    cases: str,
    effort: Mapping[str, Any],
    out: str | None,
    inputs: Iterable[object],
    as_json: bool,
) -> int:
    """Return the exit status."""
    batch = Batch(problem, method, cases, effort)
    rows = AnswerRows(batch.answers, printable, "\n")

    def show(block: Block) -> None:
        if as_json:
            for case in block.cases:
                record = json.dumps(batch.answers.record(block, case), allow_nan=False)
                sys.stdout.write((",\n" if case else '{"cases": [\n') + record)
        elif out is None:
            sys.stdout.write(("" if block.first else rows.header) + rows.of(block))

    # On a terminal, the answers themselves show the progress, and a bar would be drawn over them.
    is_quiet = sys.stdout.isatty() and (as_json or out is None)
    answers = batch.run(Progress(shown=not is_quiet), out, inputs, on_block=show)
    if as_json:
        print("\n], " + json.dumps(answers.totals()).removeprefix("{"))
    sys.stdout.flush()
    for warning in answers.warnings:
        tell(printable(f"warning: {warning}"))
    for note in (notes := answers.notes)[:MAX_LINES_SHOWN]:
        tell(printable(f"note: {note}"))
    if len(notes) > MAX_LINES_SHOWN:
        tell("note: --out and --json give the notes on every case.")
    tell(printable(answers.heading))
    if out is not None:
        tell(f"Wrote {out}, and each case's log evidence to {summary_path(typed_path(out))}.")
    return FAILED if answers.faults else 0
