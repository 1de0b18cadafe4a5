"""Rows of data, from a CSV file or a DataFrame. Every cell is text, and none may be missing."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.errors import InputError
from harness.problems.formats.columns import Column, frame_column, text_columns
from harness.problems.formats.tables import (
    MISSING_MARK,
    counted,
    misfit,
    number_or_text,
    quoted,
    read_sheet,
)
from harness.problems.formats.text import shown
from harness.problems.learning.problem import Columns
from harness.problems.limits import MAX_DATA_CELLS, MAX_DATA_ROWS, check_size
from harness.problems.names import Names

MAX_FOUND_STATES = 1000
MAX_SPARSE_STATES = 100  # with more, a column needs two rows a value
MAX_NUMERIC_STATES = 20  # with more, a column of numbers looks measured
MIN_ROWS_TO_JUDGE = 20
MAX_NOTES = 10
FEWER_ROWS = "Take a sample of the rows."
BINNING = "Each value is a state, so bin measurements into a few ranges, and leave out identifiers."

type States = Sequence[Sequence[str]]


class Table(NamedTuple):
    states: States
    columns: Columns
    notes: list[str]  # what was left out, or may have been meant otherwise


def read_data(path: Path, variables: Sequence[str], states: States | None) -> Table:
    """With no `states`, each variable has those that occur, in sorted order."""
    sheet = read_sheet(path, variables)
    origin, header, width = sheet.origin, sheet.header.cells, sheet.width
    places = _places(sheet.where(sheet.header), header, variables)
    rows, empty = array("q"), array("q")

    def cells() -> Iterator[Iterable[str]]:
        for row in sheet.rows:
            if row.is_blank:
                empty.append(row.number)
            elif fault := misfit(row.cells, header, width):
                raise InputError(f"{sheet.where(row)} {fault}")
            else:
                rows.append(row.number)
                yield map(row.cells.__getitem__, places)

    columns = text_columns(origin, variables, cells())
    notes = [f"{origin}: skipped {counted(len(empty), 'empty row')}."] if empty else []
    notes += _unused_notes(origin, header, places)
    table = _table(origin, columns, rows, states, notes)
    known = {state for names in table.states for state in names}
    table.notes.extend(sheet.title_notes(known, max(len(variables), 2)))
    return table


def frame_data(frame: Any, variables: Sequence[str], states: States | None) -> Table:
    origin, header = "the data", list(map(str, frame.columns))
    places = _places(origin, header, variables)
    check_size(origin, len(frame) * len(places), "cells", MAX_DATA_CELLS, FEWER_ROWS)
    columns = [frame_column(origin, header[place], frame.iloc[:, place]) for place in places]
    return _table(origin, columns, frame.index, states, _unused_notes(origin, header, places))


def _places(where: str, header: list[str], variables: Sequence[str]) -> list[int]:
    header = [name.strip() for name in header]
    names, taken = Names(header, f"{where}: the header", "column"), dict[int, str]()
    repeated = {name for place, name in enumerate(header) if names.find(name) != place}
    for variable in variables:
        place = names.find(variable)
        if header[place] in repeated:
            raise InputError(f"{where}: two columns are named {header[place]!r}.")
        if taken.setdefault(place, variable) != variable:
            raise InputError(f"{where}: one column stands for {taken[place]!r} and {variable!r}.")
    return list(taken)


def _unused_notes(origin: str, header: list[str], places: list[int]) -> list[str]:
    used = set(places)
    unused = [name for place, name in enumerate(header) if place not in used and name.strip()]
    note = f"{origin}: left out the columns that the structure lacks: {quoted(unused)}."
    return [note] if unused else []


def _table(
    origin: str, columns: list[Column], rows: Sequence[Any], given: States | None, notes: list[str]
) -> Table:
    """`rows` holds each row's line in the file, or its label in the DataFrame."""
    if not len(rows):
        raise InputError(f"{origin} has a header, but no rows.")
    check_size(origin, len(rows), "rows", MAX_DATA_ROWS, FEWER_ROWS)
    states = given or [_found_states(origin, column) for column in columns]
    numbers = np.empty((len(columns), len(rows)), np.uint16)
    for place, (column, own) in enumerate(zip(columns, states, strict=True)):
        names, by_code = Names(own, f"variable {column.name!r}", "state"), []
        for code, cell in enumerate(column.values):
            try:
                by_code.append(names.find(_filled(column.name, cell)))
            except InputError as error:
                raise InputError(f"{origin}, row {rows[column.first_row(code)]}: {error}") from None
        numbers[place] = np.array(by_code)[column.codes]
    if given is None:
        _refuse_captions(origin, numbers, rows)
        notes += islice(_odd_states([column.name for column in columns], states), MAX_NOTES)
    return Table(states, numbers, notes)


def _filled(variable: str, cell: object) -> str:
    if cell is None:
        raise InputError(
            f"the cell of {variable!r} is missing. If NA or None is a state, read the file with "
            "dtype=str, keep_default_na=False."
        )
    if not (text := str(cell).strip()):
        raise InputError(
            f"the cell of {variable!r} is empty. Fill it in or remove the row: missing values are "
            "not modelled."
        )
    return text


def _found_states(origin: str, column: Column) -> list[str]:
    """Sort them, so that the order of the rows changes nothing."""
    found = {str(cell).strip() for cell in column.values if cell is not None} - {""}
    rows = len(column.codes)
    limit = min(MAX_FOUND_STATES, max(MAX_SPARSE_STATES, rows // 2))
    if len(found) > limit:
        raise InputError(
            f"{origin}: the column {column.name!r} has {len(found):,} different values in "
            f"{rows:,} rows, such as {shown(min(found))}, and the limit is {limit:,}. {BINNING}"
        )
    return sorted(found, key=lambda state: (number_or_text(state), state))


def _refuse_captions(origin: str, numbers: Columns, rows: Sequence[Any]) -> None:
    """A row of units or of totals would pass for states, but for being unlike all the others."""
    if len(rows) >= MIN_ROWS_TO_JUDGE and len(numbers) > 1:
        for end in (0, -1):
            if all((column == column[end]).sum() == 1 for column in numbers):
                raise InputError(
                    f"{origin}, row {rows[end]}: no cell of this row occurs in another, so it "
                    "looks like units or totals. Remove it, or give the states in a model file."
                )


def _odd_states(variables: Sequence[str], states: States) -> Iterator[str]:
    for variable, names in zip(variables, states, strict=True):
        words = [state for state in names if number_or_text(state)[0]]
        if (numbers := len(names) - len(words)) > MAX_NUMERIC_STATES:
            yield f"{variable!r} holds {numbers:,} different numbers. {BINNING}"
        if numbers > len(words) == 1 and not MISSING_MARK.fullmatch(words[0]):
            yield f"{words[0]!r} is taken as a state of {variable!r}, whose others are numbers."
        for before, state in zip([None, *names], names, strict=False):
            if before and number_or_text(before) == number_or_text(state.removesuffix(".")):
                yield f"{variable!r} has both {before!r} and {state!r}, taken as different states."
            if MISSING_MARK.fullmatch(state):
                yield f"{state!r} is taken as a state of {variable!r}, not as a missing value."
