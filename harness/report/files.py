"""The CSV files, which are safe to open in a spreadsheet."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import pandas as pd

    from harness.scoring.tables import Scores

# A spreadsheet evaluates a cell that starts so, unless it is a plain number or only signs.
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
HARMLESS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?|[+-]+")


def as_text(cell: str) -> str:
    """Put an apostrophe, the spreadsheets' mark of text, before what would be a formula."""
    return f"'{cell}" if FORMULA.match(cell) and not HARMLESS.fullmatch(cell) else cell


def write_tables(scores: "Scores", folder: Path) -> None:
    for name in ("summary", "trials", "quantities", "ranking", "curves"):
        write_whole(folder / f"{name}.csv", _csv(getattr(scores, name)))


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Replace the file in one step, so that an interruption leaves the old one."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _csv(table: "pd.DataFrame") -> str:
    from harness.scoring.tables import TEXT_COLUMNS  # late, as a query needs no scoring

    guarded = {
        column: table[column].map({cell: as_text(cell) for cell in table[column].unique()})
        for column in TEXT_COLUMNS.intersection(table.columns)
    }
    # RFC 4180's line ending also has a carriage return inside a name quoted.
    return table.assign(**guarded).to_csv(index=False, lineterminator="\r\n")
