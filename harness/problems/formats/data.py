"""Rows of data, from a CSV file or a DataFrame. Every cell is text, and none may be missing."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.errors import InputError
from harness.problems.formats.tables import (
    MISSING_MARK,
    counted,
    listed,
    misfit,
    number_or_text,
    read_sheet,
)
from harness.problems.formats.text import shown
from harness.problems.learning.problem import Columns
from harness.problems.limits import MAX_DATA_CELLS, MAX_DATA_ROWS
from harness.problems.names import Names

MAX_FOUND_STATES = 1000
MAX_SPARSE_STATES = 100  # with more, a column needs two rows a value
MAX_NUMERIC_STATES = 20  # with more, a column of numbers looks measured
MIN_ROWS_TO_JUDGE = 20
BINNING = "Each value is a state, so bin measurements into a few ranges, and leave out identifiers."

type States = Sequence[Sequence[str]]
type Row = tuple[str, list[str]]  # where it stands, and its cells


class Table(NamedTuple):
    states: States
    columns: Columns
    notes: list[str]  # what was left out, or may have been meant otherwise


def read_data(path: Path, variables: Sequence[str], states: States | None) -> Table:
    """With no `states`, each variable has those that occur, in sorted order."""
    sheet = read_sheet(path, variables)
    rows = ((sheet.where(row), row.cells) for row in sheet.rows)
    header = sheet.where(sheet.header), sheet.header.cells
    table = _coded(sheet.origin, header, rows, variables, states)
    known = {state for names in table.states for state in names}
    table.notes.extend(sheet.title_notes(known, max(len(variables), 2)))
    return table


def frame_data(frame: Any, variables: Sequence[str], states: States | None) -> Table:
    origin, header = "the data", list(map(str, frame.columns))
    used = sorted(_places(origin, header, variables))
    for row, column in np.argwhere(frame.iloc[:, used].isna().to_numpy())[:1]:
        raise InputError(
            f"{origin}, row {frame.index[row]}: the cell of {header[used[column]]!r} is missing. "
            "If NA or None is a state, read the file with dtype=str, keep_default_na=False."
        )
    labelled = frame.itertuples(name=None)
    rows = ((f"{origin}, row {label}", list(map(str, cells))) for label, *cells in labelled)
    return _coded(origin, (origin, header), rows, variables, states)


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


class _Coder(dict[str, int]):
    """From a column's cells, as they are spelled, to state numbers."""

    def __init__(self, variable: str, states: Sequence[str] | None) -> None:
        self.variable, self.found = variable, dict[str, int]()
        self._known = states and Names(states, f"variable {variable!r}", "state")

    def __missing__(self, cell: str) -> int:
        if not (state := cell.strip()):
            raise InputError(
                f"the cell of {self.variable!r} is empty. Fill it in or remove the row: missing "
                "values are not modelled."
            )
        if len(self.found) >= MAX_FOUND_STATES and state not in self.found:
            raise InputError(
                f"{self.variable!r} has more than {MAX_FOUND_STATES:,} different values, such as "
                f"{shown(state)}. {BINNING}"
            )
        known, found = self._known, self.found
        self[cell] = known.find(state) if known else found.setdefault(state, len(found))
        return self[cell]


def _coded(
    origin: str, header: Row, rows: Iterable[Row], variables: Sequence[str], states: States | None
) -> Table:
    places = _places(*header, variables)
    coders = [_Coder(name, states[at] if states else None) for at, name in enumerate(variables)]
    width = max(place + 1 for place, name in enumerate(header[1]) if name.strip())
    numbers, empty, ends = array("H"), 0, list[str]()
    max_cells = min(MAX_DATA_CELLS, MAX_DATA_ROWS * len(variables))
    for where, cells in rows:
        if not any(map(str.strip, cells)):
            empty += 1
            continue
        if fault := misfit(cells, header[1], width):
            raise InputError(f"{where} {fault}")
        try:
            numbers.extend(map(getitem, coders, map(cells.__getitem__, places)))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if len(numbers) > max_cells:
            limits = f"{MAX_DATA_ROWS:,} rows or {MAX_DATA_CELLS:,} cells"
            raise InputError(f"{origin} passes the limit of {limits}. Take a sample of the rows.")
        ends[1:] = [where]
    if not numbers:
        raise InputError(f"{origin} has a header, but no rows.")
    columns = np.frombuffer(numbers, np.uint16).reshape(-1, len(variables)).T.copy()
    notes = [f"{origin}: skipped {counted(empty, 'empty row')}."] if empty else []
    used = set(places)
    if unused := [name for at, name in enumerate(header[1]) if at not in used and name.strip()]:
        notes.append(f"{origin}: left out the columns that the structure lacks: {listed(unused)}.")
    if states is None:
        _refuse_measurements(origin, coders, columns.shape[1])
        _refuse_captions(columns, ends)
        states = [
            _sort_states(coder, column) for coder, column in zip(coders, columns, strict=True)
        ]
        notes += islice(_odd_states(variables, states), 10)
    return Table(states, columns, notes)


def _refuse_measurements(origin: str, coders: list[_Coder], rows: int) -> None:
    for coder in coders:
        if len(coder.found) > max(MAX_SPARSE_STATES, rows / 2):
            raise InputError(
                f"{origin}: the column {coder.variable!r} has {len(coder.found):,} different "
                f"values in {rows:,} rows, and the limit is {MAX_SPARSE_STATES} or half the rows. "
                f"{BINNING}"
            )


def _refuse_captions(columns: Columns, ends: list[str]) -> None:
    """A row of units or of totals would pass for states, but for being unlike all the others."""
    if columns.shape[1] >= MIN_ROWS_TO_JUDGE and len(columns) > 1:
        for end, where in zip((0, -1), ends, strict=True):
            if all((column == column[end]).sum() == 1 for column in columns):
                raise InputError(
                    f"{where}: no cell of this row occurs in another, so it looks like units or "
                    "totals. Remove it, or give the states in a model file."
                )


def _sort_states(coder: _Coder, column: Columns) -> list[str]:
    """Renumber the column, so that the order of the rows changes nothing."""
    states = sorted(coder.found, key=lambda state: (number_or_text(state), state))
    column[:] = np.argsort([coder.found[state] for state in states])[column]
    return states


def _odd_states(variables: Sequence[str], states: States) -> Iterator[str]:
    for variable, names in zip(variables, states, strict=True):
        words = [state for state in names if number_or_text(state)[0]]
        if (numbers := len(names) - len(words)) > MAX_NUMERIC_STATES:
            yield f"{variable!r} holds {numbers:,} different numbers. {BINNING}"
        if numbers > len(words) == 1 and not MISSING_MARK.fullmatch(words[0]):
            yield f"{words[0]!r} is taken as a state of {variable!r}, whose others are numbers."
        for before, state in zip([None, *names], names, strict=False):
            if before and number_or_text(before) == number_or_text(state):
                yield f"{variable!r} has both {before!r} and {state!r}, taken as different states."
            if MISSING_MARK.fullmatch(state):
                yield f"{state!r} is taken as a state of {variable!r}, not as a missing value."
