"""A time series in a table: a row is a step, and a blank cell is a missing observation."""

import logging
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.errors import InputError, did_you_mean
from harness.estimate import Flags, Floats
from harness.problems.discrete.dynamic import UnrolledNetwork
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.cases import WORKBOOKS, read_cases
from harness.problems.formats.tables import MISSING_MARK, Row, counted, folded, listed, read_sheet
from harness.problems.formats.text import format_suffix, shown

_TIME_NAME = re.compile(
    r"(.*[ _.-])?(t|time|timestamp|date|datetime|year|step|period|index|id|row|no\.?|#)|unnamed: 0"
)
_CYCLE_NAME = re.compile(r"quarter|month|week|day|hour|minute")  # these may start again
_DATE = re.compile(
    r"(\d{1,4}([-/.])\w{1,3}\2\d{1,2}(\d\d)?|\d{4}([-/]\d\d?|[- ]?[qmw]\d\d?)|\d\d?:\d\d(:\d\d)?"
    r"|(\d\d?\.?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*[- .]+\d+,?)([ t].*)?",
    re.IGNORECASE,
)
_PACKED_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
_CLOCK = re.compile(r"\d\d?:")
# With a unit or a slip too, which is then refused.
_LIKE_A_NUMBER = re.compile(r"\W{0,3}(\d.*|inf(inity)?)", re.IGNORECASE)
_WHOLE = re.compile(r"\d+(\.0+)?")
_GROUPED = r"[+-]?(([1-9]\d{{0,2}}([{0}'’\xa0\u202f]\d{{3}})+|\d+)([{1}]\d*)?|[{1}]\d+)(e[+-]?\d+)?"
_NUMBER_BY_MARK = {
    mark: re.compile(_GROUPED.format(other, mark), re.IGNORECASE) for mark, other in (".,", ",.")
}
_SPLIT_DECIMAL = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)
GAP = 1.5  # times the usual spacing: months differ by less, and a missing row by more

_note = logging.getLogger(__name__).warning


class _Column(NamedTuple):
    name: str  # or its number from 1, if it has none
    cells: list[str]  # empty where missing

    def is_mostly(self, test: Callable[[str], object]) -> bool:
        filled = list(filter(None, self.cells))
        return 2 * sum(map(bool, map(test, filled))) > len(filled)


def read_series(path: Path, wanted: Sequence[str], width: int | None) -> Floats:
    """Return (steps, columns): the wanted ones, or else all of numbers but for dates and indices.

    `width` is how many the model observes, if that is known.
    """
    rows, delimiter = _rows_of(path, wanted)
    header, rows = _split_header(path, rows)
    if len(header) == 1:
        _check_blank_lines(path, rows)
    else:
        rows = [row for row in rows if len(row.cells) > 1 or not row.is_blank]
    for row in rows:
        if not row.is_blank and (any(row.cells[len(header) :]) or len(row.cells) < len(header)):
            raise InputError(
                f"{path}, row {row.number}: this row has {counted(len(row.cells), 'cell')}, and "
                f"the table {counted(len(header), 'column')}. For a missing observation, leave "
                "its cell blank. With decimal commas, put semicolons between the cells."
            )
    times = _time_columns(_columns(header, rows), wanted)
    if times or len(header) > 1 == (width or 1):  # a row with no date is then only a spacer
        rows = [row for row in rows if not row.is_blank]
    columns = _columns(header, rows)
    chosen = _chosen(path, columns, times, wanted, width)
    _check_times(path, [columns[place] for place in times], rows)
    table = np.column_stack([_numbers(path, column, rows, delimiter) for column in chosen])
    if np.isnan(table).all():
        raise InputError(f"{path}: {listed([each.name for each in chosen])} holds no number.")
    return table


def read_steps(path: Path, network: UnrolledNetwork) -> dict[str, str]:
    """Return the evidence in a table whose columns are a dynamic network's variables."""
    stems, size = network.stems, len(network.stems)
    one_step = DiscreteModel(network.name, stems, network.states[:size], network.factors)
    table = read_cases(path, one_step)
    for fault in table.faults:
        raise InputError(f"{path}, row {fault.row}: {fault.cause}")
    sheet = read_sheet(path, stems)
    rows = [_stripped(row) for row in sheet.rows if not row.is_blank]
    columns = _columns([name.strip() for name in sheet.header.cells], rows)
    times = [columns[place] for place in _time_columns(columns, stems)]
    _check_times(path, times, rows)
    steps = table.states
    if times:  # a row with no date is then only a spacer
        steps = steps[np.isin(table.rows, [row.number for row in rows])]
    if len(steps) > network.steps:
        raise InputError(
            f"{path} has {len(steps):,} steps, and {network.name} is unrolled to "
            f"{network.steps:,}. Give `steps` of at least {len(steps)}."
        )
    for note in table.notes:
        _note(note)
    states = steps.ravel()
    seen = np.flatnonzero(states >= 0).tolist()
    return {network.variables[at]: network.states[at][states[at]] for at in seen}


def _stripped(row: Row) -> Row:
    return Row(row.number, [cell.strip().replace("−", "-") for cell in row.cells])


def _is_reading(cell: str) -> bool:
    return bool(_LIKE_A_NUMBER.fullmatch(cell)) and not _DATE.fullmatch(cell)


def _is_number(cell: str) -> bool:
    return any(number.fullmatch(cell) for number in _NUMBER_BY_MARK.values())


def _columns(header: Sequence[str], rows: Sequence[Row]) -> list[_Column]:
    def cell(row: Row, place: int) -> str:
        text = row.cells[place] if place < len(row.cells) else ""
        return "" if MISSING_MARK.fullmatch(text) else text

    return [
        _Column(name or str(place + 1), [cell(row, place) for row in rows])
        for place, name in enumerate(header)
    ]


def _rows_of(path: Path, wanted: Sequence[str]) -> tuple[list[Row], str]:
    if format_suffix(path) in WORKBOOKS:
        raise InputError(f"{path}: a workbook cannot be read. Save the sheet as CSV in UTF-8.")
    sheet = read_sheet(path)
    rows = list(map(_stripped, (*sheet.above, sheet.header, *sheet.rows)))
    while not rows[-1].cells:
        rows.pop()
    # One column with decimal commas looks like two of whole numbers, under a name for one.
    lengths = [len(row.cells) for row in rows if not row.is_blank]
    split = [row.cells for row in rows if len(row.cells) > 1]
    if (
        sheet.delimiter == ","
        and 1 in lengths
        and split
        and all(_SPLIT_DECIMAL.fullmatch(",".join(cells)) for cells in split)
        and not any(name.isdigit() for name in wanted)
    ):
        if _is_index(_Column("", [cells[0] for cells in split])):
            raise InputError(
                f"{path}: {shown(','.join(split[0]))} may be an index and an observation, or one "
                "number with a decimal comma. Name both columns, or write decimals with a point."
            )
        _note("%s: read as one column with decimal commas.", path)
        filled = {row.number: [",".join(row.cells)] for row in rows}
        numbers = range(rows[0].number, rows[-1].number + 1)
        return [Row(number, filled.get(number, [])) for number in numbers], ";"
    return rows, sheet.delimiter


def _split_header(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header is the last row of text above the numbers. Without one, the names are blank."""
    width = max((at + 1 for row in rows for at, cell in enumerate(row.cells) if cell), default=1)
    tests = [
        (column.cells, test)
        for column in _columns([""] * width, rows)
        for test in (_is_reading, _DATE.fullmatch)
        if _Column("", list(dropwhile(lambda cell: not test(cell), column.cells))).is_mostly(test)  # noqa: B023
    ]
    first = next((at for at in range(len(rows)) if any(t(cells[at]) for cells, t in tests)), None)
    if first is None:
        raise InputError(f"{path}: found no column of numbers. A series has a row for each step.")
    texts = [at for at in range(first) if any(cells[at] for cells, _ in tests)]
    if not texts and _is_numbered_header(path, rows[first:]):
        texts = [first]
    if width == 1 and len(texts) > 1 and re.search(r"\b\d", rows[texts[-1]].cells[0]):
        texts.pop()  # such as "about 12", under the real header
    start = texts[-1] + 1 if texts else 0
    names = rows[start - 1].cells if texts else []
    if len(names) < 2 <= width:  # a title, over a table with no header
        names = []
    while width > 1 and not any(rows[start].cells[1:]) and start < first:
        if len(rows[start].cells) > 1 and not rows[start].is_blank:
            break  # a label with its observation missing
        start += 1
    if titles := sum(not row.is_blank for row in rows[:start]) - bool(names):
        above = f"the header {shown(','.join(names))}" if names else "the table"
        _note("%s: skipped %s above %s.", path, counted(titles, "row"), above)
    if names:  # a longer row is then a fault, and not another column
        width = min(width, len(names))
    return [*names, *[""] * width][:width], rows[start:]


def _is_numbered_header(path: Path, rows: list[Row]) -> bool:
    """pandas heads columns that have no names with 0, 1, ..., and their index with a blank."""
    top, below = rows[0].cells, [cell for row in rows[1:] for cell in row.cells if cell]
    numbered = [str(place) for place in range(len(top))]
    if top == numbered and below and all("." in cell for cell in below):
        raise InputError(
            f"{path}, row {rows[0].number}: {shown(','.join(top))} may be a header or the first "
            "observation. Give the columns names, or write the numbers with a decimal point."
        )
    return len(top) > 1 and top == ["", *numbered[:-1]]


def _check_blank_lines(path: Path, rows: list[Row]) -> None:
    """A single column has no other way to write a missing observation."""
    blank = [row.number for row in rows if row.is_blank]
    if len(blank) > 2 and any(all(row.is_blank for row in rows[at::2]) for at in (0, 1)):
        raise InputError(
            f"{path}: every second line is empty. Remove those lines, or write NA in them if "
            "they are missing observations."
        )
    if blank:
        count = counted(len(blank), "empty line")
        _note("%s: took %s, from row %d on, as missing observations.", path, count, blank[0])


def _is_index(column: _Column) -> bool:
    """Tell whether it holds whole numbers that nearly always go up, or down, by one."""
    moves = np.diff(list(map(float, filter(_WHOLE.fullmatch, column.cells))))
    is_whole = column.is_mostly(_WHOLE.fullmatch)
    return is_whole and len(moves) > 1 and max((moves == 1).mean(), (moves == -1).mean()) > 0.75


def _time_columns(columns: list[_Column], wanted: Sequence[str]) -> list[int]:
    """A time shows by its name or by its cells. A column that stands alone must show both."""
    spared, times = set(map(folded, wanted)), []
    for place, column in enumerate(columns):
        name = folded(column.name)
        signs = (
            _TIME_NAME.fullmatch(name) or _CYCLE_NAME.fullmatch(name),
            column.is_mostly(_DATE.fullmatch) or _is_index(column),
        )
        is_time = any(column.cells) and (any(signs) if len(columns) > 1 else all(signs))
        times += [place] if is_time and spared.isdisjoint((name, str(place + 1))) else []
    return times


def _chosen(
    path: Path, columns: list[_Column], times: list[int], wanted: Sequence[str], width: int | None
) -> list[_Column]:
    others = [column for place, column in enumerate(columns) if place not in times]
    found = [_named(path, columns, name) for name in wanted]
    found = found or [column for column in others if column.is_mostly(_is_reading)]
    if not found:
        raise InputError(
            f"{path}: none of the columns {listed([column.name for column in columns])} holds "
            "numbers that are not times. If one has the observations, give `--param column=NAME`."
        )
    if len(found) != (width or len(found)):
        names = listed([column.name for column in found])
        raise InputError(
            f"{path}: the model observes {counted(width or 1, 'number')} at each step, a row a "
            f"step, but found {counted(len(found), 'column')} of numbers. Choose from "
            f"{names}, with `--param column=NAME`, or `column:` in a config."
            + " If these are one column with decimal commas, put a name above it."
            * all(column.name.isdecimal() for column in found)
        )
    unused = [column.name for column in columns if column not in found and any(column.cells)]
    if not wanted and (len(unused) > len(times) or len(found) > 1):
        rest = f", and left out {listed(unused)}" * bool(unused)
        _note("%s: read the observations from %s%s.", path, listed([c.name for c in found]), rest)
    return found


def _named(path: Path, columns: list[_Column], name: str) -> _Column:
    found = [column for column in columns if column.name == name]
    found = found or [column for column in columns if folded(column.name) == folded(name)]
    if len(found) > 1:
        raise InputError(f"{path}: two columns are named {name!r}. Give its number, from 1.")
    if found or (name.isdecimal() and (found := columns[int(name) - 1 : int(name)])):
        return found[0]
    advice = did_you_mean(name, [column.name for column in columns])
    raise InputError(f"{path} has no column {name!r}. {advice}")


def _numbers(path: Path, column: _Column, rows: list[Row], delimiter: str) -> Floats:
    def fault(at: int, what: str) -> InputError:
        where = f"{path}, row {rows[at].number}, column {column.name!r}"
        return InputError(f"{where}: {shown(column.cells[at])} {what}")

    marks, cells = [".", ","], column.cells
    for at, cell in enumerate(cells):
        marks = [mark for mark in marks if not cell or _NUMBER_BY_MARK[mark].fullmatch(cell)]
        if not marks and _is_number(cell):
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


def _check_times(path: Path, times: list[_Column], rows: list[Row]) -> None:
    """A row is a step, so refuse rows that are out of order, and tell of any that seem left out."""
    timed = [(column, _moments(path, column, rows)) for column in times if len(rows) > 1]
    moving = [(column, np.diff(moments)) for column, moments in timed if moments is not None]

    def at_first(flags: Flags, column: _Column) -> str:
        at, cells = int(flags.argmax()) + 1, column.cells
        return f"{path}, row {rows[at].number}: {shown(cells[at])} follows {shown(cells[at - 1])}"

    for column, moves in sorted(moving, key=lambda each: each[1].min()):  # any that falls, first
        goes_on = np.any([others > 0 for _, others in moving], axis=0)
        is_back = (moves < 0) | ~goes_on
        if _CYCLE_NAME.fullmatch(folded(column.name)) or _CLOCK.match(column.cells[0]):
            is_back = ~goes_on & (len(moving) > 1 or goes_on.mean() < 0.5)  # it may start again
        if is_back.any():
            raise InputError(
                f"{at_first(is_back, column)} in the column {column.name!r}. Give one row for each "
                "step, the earliest first, or remove that column if it is not the time."
            )
        if (moves > 0).all() and (is_gap := moves > GAP * np.median(moves)).any():
            _note(
                f"{at_first(is_gap, column)}, but each row is taken as one step. If steps are "
                "missing, add rows for them with the observation blank."
            )


def _moments(path: Path, column: _Column, rows: list[Row]) -> Floats | None:
    """Return the times as numbers, or None if they are only labels."""
    test = _DATE.fullmatch if column.is_mostly(_DATE.fullmatch) else _is_number
    if not column.is_mostly(test):
        return None
    if not test(column.cells[-1]) and all(column.cells[:-1]):
        raise InputError(
            f"{path}, row {rows[-1].number}: {shown(column.cells[-1])} is no time, unlike the rest "
            f"of the column {column.name!r}. If this row is a total or a note, remove it."
        )
    import pandas as pd

    if test is _is_number and not all(map(_PACKED_DATE.fullmatch, column.cells)):
        found = [pd.to_numeric([cell.replace(",", ".") for cell in column.cells], "coerce")]
    else:
        with warnings.catch_warnings(action="ignore"):  # about the formats that it tries
            found = [
                pd.to_datetime(column.cells, errors="coerce", dayfirst=is_day_first, utc=True)
                for is_day_first in (False, True)
            ]
        found = [(dates - dates[0]).total_seconds().to_numpy() for dates in found]
    whole = [moments for moments in found if not np.isnan(moments).any()]
    # 01/02 may be in January or February. The right reading is in order, and the more even.
    return min(whole, key=lambda at: ((np.diff(at) <= 0).sum(), np.diff(at).std()), default=None)
