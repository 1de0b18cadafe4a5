"""A time series in a table: a row is a step, and a blank cell is a missing observation."""

import logging
import re
from collections.abc import Callable, Sequence
from itertools import dropwhile
from pathlib import Path

import numpy as np

from harness.errors import InputError, did_you_mean
from harness.estimate import Floats
from harness.problems.discrete.dynamic import UnrolledNetwork
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.cases import read_cases
from harness.problems.formats.series_cells import (
    DATE,
    SeriesColumn,
    columns_of,
    is_reading,
    numbers_of,
    stripped,
)
from harness.problems.formats.series_times import check_times, is_index, time_columns
from harness.problems.formats.tables import Row, counted, folded, quoted, read_sheet
from harness.problems.formats.text import shown

_SPLIT_DECIMAL = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)

_note = logging.getLogger(__name__).warning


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
    times = time_columns(columns_of(header, rows), wanted)
    # A blank row is only a spacer if steps have dates, or other columns beside their one number.
    if times or (len(header) > 1 and width in (None, 1)):
        rows = [row for row in rows if not row.is_blank]
    columns = columns_of(header, rows)
    has_empty_column = header == [""] and any(len(row.cells) > 1 for row in rows)
    if has_empty_column and not wanted and is_index(columns[0]):
        raise InputError(
            f"{path}: the first column counts the rows, and the next is empty, so there are no "
            "observations. If the first holds them, give `--param column=1`."
        )
    chosen = _chosen(path, columns, times, wanted, width)
    check_times(path, [columns[place] for place in times], rows)
    table = np.column_stack([numbers_of(path, column, rows, delimiter) for column in chosen])
    if np.isnan(table).all():
        raise InputError(f"{path}: {quoted([each.name for each in chosen])} holds no number.")
    return table


def read_steps(path: Path, network: UnrolledNetwork) -> dict[str, str]:
    """Return the evidence in a table whose columns are a dynamic network's variables."""
    stems, size = network.stems, len(network.stems)
    one_step = DiscreteModel(network.name, stems, network.states[:size], network.factors)
    table = read_cases(path, one_step)
    for fault in table.faults:
        raise InputError(f"{path}, row {fault.row}: {fault.cause}")
    sheet = read_sheet(path, stems)
    rows = [stripped(row) for row in sheet.rows if not row.is_blank]
    columns = columns_of([name.strip() for name in sheet.header.cells], rows)
    times = [columns[place] for place in time_columns(columns, stems)]
    check_times(path, times, rows)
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


def _rows_of(path: Path, wanted: Sequence[str]) -> tuple[list[Row], str]:
    sheet = read_sheet(path)
    rows = list(map(stripped, (*sheet.above, sheet.header, *sheet.rows)))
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
        if is_index(SeriesColumn("", [cells[0] for cells in split])):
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
    # Each column of numbers or of dates, with the test that tells its data from its titles.
    tests = [
        (column.cells, test)
        for column in columns_of([""] * width, rows)
        for test in (is_reading, DATE.fullmatch)
        if _holds_below_titles(column, test)
    ]
    first = next((at for at in range(len(rows)) if any(t(cells[at]) for cells, t in tests)), None)
    if first is None:
        raise InputError(f"{path}: found no column of numbers. A series has a row for each step.")
    # The rows above the data that have some text in those columns.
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


def _holds_below_titles(column: SeriesColumn, test: Callable[[str], object]) -> bool:
    """Tell whether most cells pass the test, from the first that does."""
    below = dropwhile(lambda cell: not test(cell), column.cells)
    return SeriesColumn(column.name, list(below)).is_mostly(test)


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


def _chosen(
    path: Path,
    columns: list[SeriesColumn],
    times: list[int],
    wanted: Sequence[str],
    width: int | None,
) -> list[SeriesColumn]:
    others = [column for place, column in enumerate(columns) if place not in times]
    found = [_named(path, columns, name) for name in wanted]
    found = found or [column for column in others if column.is_mostly(is_reading)]
    if not found:
        raise InputError(
            f"{path}: none of the columns {quoted([column.name for column in columns])} holds "
            "numbers that are not times. If one has the observations, give `--param column=NAME`."
        )
    if len(found) != (width or len(found)):
        names = quoted([column.name for column in found])
        raise InputError(
            f"{path}: the model observes {counted(width or 1, 'number')} at each step, a row a "
            f"step, but found {counted(len(found), 'column')} of numbers. Choose from "
            f"{names}, with `--param column=NAME`, or `column:` in a config."
            + " If these are one column with decimal commas, put a name above it."
            * all(column.name.isdecimal() for column in found)
        )
    unused = [column.name for column in columns if column not in found and any(column.cells)]
    if not wanted and (len(unused) > len(times) or len(found) > 1):
        rest = f", and left out {quoted(unused)}" * bool(unused)
        _note("%s: read the observations from %s%s.", path, quoted([c.name for c in found]), rest)
    return found


def _named(path: Path, columns: list[SeriesColumn], name: str) -> SeriesColumn:
    found = [column for column in columns if column.name == name]
    found = found or [column for column in columns if folded(column.name) == folded(name)]
    if len(found) > 1:
        raise InputError(f"{path}: two columns are named {name!r}. Give its number, from 1.")
    if found or (name.isdecimal() and (found := columns[int(name) - 1 : int(name)])):
        return found[0]
    advice = did_you_mean(name, [column.name for column in columns])
    raise InputError(f"{path} has no column {name!r}. {advice}")
