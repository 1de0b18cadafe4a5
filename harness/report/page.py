"""The report: one HTML file that opens with no network."""

from collections.abc import Sequence
from pathlib import Path

from harness.report.files import write_whole
from harness.scoring.tables import Scores


def write_page(studies: Sequence[Scores], path: Path) -> None:
    tables = "".join(scores.summary.to_html(index=False, na_rep="") for scores in studies)
    write_whole(path, f'<!doctype html><meta charset="utf-8">{tables}')
