"""The cells of a series file: which are dates, and the numbers that the others spell."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.formats.tables import MISSING_MARK, Row
from harness.problems.formats.text import shown

DATE = re.compile(
    r"(\d{1,4}([-/.])\w{1,3}\2\d{1,2}(\d\d)?|\d{4}([-/]\d\d?|[- ]?[qmw]\d\d?)|\d\d?:\d\d(:\d\d)?"
    r"|(\d\d?\.?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*[- .]+\d+,?)([ t].*)?",
    re.IGNORECASE,
)
# With a unit or a slip too, which is then refused.
_LIKE_A_NUMBER = re.compile(r"\W{0,3}(\d.*|inf(inity)?)", re.IGNORECASE)
_GROUPED = r"[+-]?(([1-9]\d{{0,2}}([{0}'’\xa0\u202f]\d{{3}})+|\d+)([{1}]\d*)?|[{1}]\d+)(e[+-]?\d+)?"
_NUMBER_BY_MARK = {
    mark: re.compile(_GROUPED.format(other, mark), re.IGNORECASE) for mark, other in (".,", ",.")
}


class SeriesColumn(NamedTuple):
    name: str  # or its number from 1, if it has none
    cells: list[str]  # empty where missing

    def is_mostly(self, test: Callable[[str], object]) -> bool:
        filled = list(filter(None, self.cells))
        return 2 * sum(map(bool, map(test, filled))) > len(filled)


def stripped(row: Row) -> Row:
    return Row(row.number, [cell.strip().replace("−", "-") for cell in row.cells])


def is_reading(cell: str) -> bool:
    return bool(_LIKE_A_NUMBER.fullmatch(cell)) and not DATE.fullmatch(cell)


def is_number(cell: str) -> bool:
    return any(number.fullmatch(cell) for number in _NUMBER_BY_MARK.values())


def columns_of(header: Sequence[str], rows: Sequence[Row]) -> list[SeriesColumn]:
    def cell(row: Row, place: int) -> str:
        text = row.cells[place] if place < len(row.cells) else ""
        return "" if MISSING_MARK.fullmatch(text) else text

    return [
        SeriesColumn(name or str(place + 1), [cell(row, place) for row in rows])
        for place, name in enumerate(header)
    ]


def numbers_of(path: Path, column: SeriesColumn, rows: list[Row], delimiter: str) -> Floats:
    def fault(at: int, what: str) -> InputError:
        where = f"{path}, row {rows[at].number}, column {column.name!r}"
        return InputError(f"{where}: {shown(column.cells[at])} {what}")

    marks, cells = [".", ","], column.cells
    for at, cell in enumerate(cells):
        marks = [mark for mark in marks if not cell or _NUMBER_BY_MARK[mark].fullmatch(cell)]
        if not marks and is_number(cell):
            raise fault(at, "has another decimal mark than the rows above. Use one throughout.")
        if not marks:
            raise fault(at, "is not a plain number. For a missing observation, leave it blank.")
    marked = [at for at, cell in enumerate(cells) if "." in cell or "," in cell]
    if len(marks) > 1 and marked:  # each is like 1,120 or 1.120
        marks = ["." if "." in cells[marked[0]] else ","]
        is_usual = marks == ["," if delimiter == ";" else "."]
        if not (is_usual or (marks == ["."] and len(marked) == sum(map(bool, cells)))):
            raise fault(
                marked[0],
                "may have a decimal mark or a thousands separator. Save the numbers with no "
                "thousands separators, and with two or four decimals if they have any.",
            )
    plain = str.maketrans(dict.fromkeys(".,'’\xa0\u202f", "") | {marks[0]: "."})
    numbers = np.array([float(cell.translate(plain) or "nan") for cell in cells])
    for at in np.flatnonzero(np.isinf(numbers)).tolist():
        raise fault(at, "is too large for a 64-bit float.")
    return numbers
