"""A table of cases: a column is a variable, a row is a case, and a blank cell is unobserved."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.estimate import Integers
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.columns import Column, frame_column, text_columns
from harness.problems.formats.tables import (
    MISSING_MARK,
    Row,
    Sheet,
    counted,
    folded,
    misfit,
    number_or_text,
    quoted,
    read_sheet,
)
from harness.problems.formats.text import shown, typed_path

UNOBSERVED, UNKNOWN = -1, -2
IDENTIFIER = re.compile(r"(.*[ _.-])?(id|idnum|index|case|row|no\.?|number|#)|unnamed: 0[.\d]*")
DECIMAL_COMMA = re.compile(r"(?<=\d),(?!\d{3}$)")  # 1,000 could be either a thousand or one
NEAR_NAME = 0.75  # of difflib's ratio: smokr for smoker, but not date for dose
# What pandas reads as missing by default, apart from the spellings of NaN in old C libraries.
PANDAS_MISSING = {"#N/A", "#NA", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}


class Fault(NamedTuple):
    """Why a case has no answer."""

    case: int  # from 0
    row: int | str  # its line in the file, from 1, or its label in the DataFrame
    cause: str

    def __str__(self) -> str:
        return f"row {self.row} (case {self.case}): {self.cause}"


@dataclass(frozen=True, eq=False)
class CaseTable:
    """Faulty rows keep their places, with nothing observed."""

    origin: str
    model: DiscreteModel
    variables: Integers  # (columns,) the model's number for each
    cells: NDArray[np.signedinteger]  # (cases, columns) a state, or UNOBSERVED
    rows: Sequence[Any]  # (cases,) as in Fault
    causes: dict[int, str]  # of the faults, by case
    notes: tuple[str, ...]  # what was left out, or may have been meant otherwise

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def states(self) -> NDArray[np.int32]:
        """(cases, the model's variables)"""
        return self.states_of(slice(None))

    def states_of(self, cases: slice) -> NDArray[np.int32]:
        cells = self.cells[cases]
        states = np.full((len(cells), len(self.model.variables)), UNOBSERVED, np.int32)
        states[:, self.variables] = cells
        return states

    def evidence(self, case: int) -> dict[str, str]:
        seen = zip(self.variables.tolist(), self.cells[case].tolist(), strict=True)
        names, states = self.model.variables, self.model.states
        return {names[index]: states[index][state] for index, state in seen if state >= 0}

    @cached_property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(self.fault(case, self.causes[case]) for case in sorted(self.causes))

    def fault(self, case: int, cause: str) -> Fault:
        return Fault(case, self.row_of(case), cause)

    def row_of(self, case: int) -> int | str:
        row = self.rows[case]
        return int(row) if isinstance(row, int | np.integer) else str(row)


class _Cells(NamedTuple):
    """A table as it was given, before its names are looked up."""

    origin: str
    columns: list[Column]
    rows: Sequence[Any]
    causes: dict[int, str]  # by case
    notes: list[str]


def read_cases(given: Any, model: DiscreteModel) -> CaseTable:
    """Read a CSV file or a DataFrame. A fault of the whole table raises, and a row's is listed."""
    if isinstance(given, str | PathLike):
        origin, columns, rows, causes, notes = _from_file(typed_path(given), model)
    else:
        origin, columns, rows, causes, notes = _from_frame(given, model)
    used = _columns_by_variable(origin, columns, model)
    if unused := _unused_columns(origin, columns, used, model):
        notes.append(f"{origin}: left out the columns that name no variable: {quoted(unused)}.")
    _refuse_lost_states(origin, used, model)
    if not len(rows):
        raise InputError(f"{origin} has a header, but no rows.")
    narrowest = np.min_scalar_type(UNKNOWN - max(len(model.states[variable]) for variable in used))
    cells, marks = np.empty((len(rows), len(used)), narrowest), dict[str, None]()
    for place, (variable, column) in enumerate(used.items()):
        states, refusals, own_marks = _states_of(column.values, model, variable)
        cells[:, place] = states[column.codes]
        marks |= dict.fromkeys(own_marks)
        for case in np.flatnonzero(cells[:, place] == UNKNOWN).tolist():
            causes.setdefault(case, refusals[column.codes[case]])
    cells[list(causes)] = UNOBSERVED
    notes += _mark_notes(origin, list(marks), used, model)
    notes += _merged_notes(origin, used, model)
    variables = np.array(list(used), np.int64)
    return CaseTable(origin, model, variables, cells, rows, causes, tuple(notes))


def _from_file(path: Path, model: DiscreteModel) -> _Cells:
    sheet = read_sheet(path, model.variables[: model.own_count])
    known = {state for states in model.states for state in states}
    notes = sheet.title_notes(known)
    header, width = sheet.header.cells, sheet.width
    rows, causes, blank, padding = array("q"), dict[int, str](), list[int](), [""] * len(header)
    # A row may well repeat the header if a variable has a state of its own name.
    unrepeated = padding if known.issuperset(header) else header

    def cells_of(row: Row) -> list[str]:
        rows.append(row.number)
        if row.is_blank:
            blank.append(row.number)
        elif fault := misfit(row.cells, unrepeated, width):
            causes[len(rows) - 1] = f"this row {fault}"
            return padding
        return row.cells + padding

    columns = text_columns(sheet.origin, header, map(cells_of, _case_rows(sheet, notes)))
    if blank:
        notes.append(
            f"{path}: took {counted(len(blank), 'blank row')}, from row {blank[0]} on, "
            f"as {'a case' if len(blank) == 1 else 'cases'} with nothing observed."
        )
    return _Cells(sheet.origin, columns, rows, causes, notes)


def _case_rows(sheet: Sheet, notes: list[str]) -> Iterator[Row]:
    """An empty line is no case, except that a single column has no other way to write a blank."""
    is_single, waiting, skipped = len(sheet.header.cells) == 1, list[Row](), 0
    for row in sheet.rows:
        if len(row.cells) <= (0 if is_single else 1) and row.is_blank:
            waiting.append(row)
            continue
        if is_single:
            yield from waiting
        else:
            skipped += len(waiting)
        waiting.clear()
        yield row
    if skipped:
        notes.append(f"{sheet.origin}: skipped {counted(skipped, 'empty line')} between cases.")
    if is_single and waiting:
        notes.append(
            f"{sheet.origin}: skipped {counted(len(waiting), 'empty line')} at the end. For a "
            'last case with nothing observed, write "".'
        )


def _from_frame(frame: Any, model: DiscreteModel) -> _Cells:
    if not hasattr(frame, "itertuples"):
        raise InputError(f"cases must be a CSV file or a DataFrame, not a {type(frame).__name__}.")
    origin = "the cases"
    levels = [name for name in frame.index.names if name in model.variables and name not in frame]
    named = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    advice = "Give soft evidence as `evidence`, which every case shares."
    columns = [frame_column(origin, name, cells, advice) for name, cells in named]
    return _Cells(origin, columns, frame.index, {}, [])


def _columns_by_variable(
    origin: str, columns: list[Column], model: DiscreteModel
) -> dict[int, Column]:
    used: dict[int, Column] = {}
    refusals = []
    for column in columns:
        try:
            variable = model.names.find(column.name)
        except InputError as error:
            refusals += [error] if column.name else []
            continue
        if variable in used:
            raise InputError(
                f"{origin}: two columns are named {model.variables[variable]!r}. Remove one."
            )
        used[variable] = column
    if not used:
        raise InputError(
            f"{origin}: no column is named for a variable, and the first row must name them, "
            f"with commas, semicolons or tabs between. {refusals[0] if refusals else ''}".strip()
        )
    return used


def _unused_columns(
    origin: str, columns: list[Column], used: dict[int, Column], model: DiscreteModel
) -> list[str]:
    """Refuse a column that may be a variable under another name: its evidence would be lost."""
    absent = [variable for variable in range(model.own_count) if variable not in used]
    by_name = {folded(model.variables[variable]): variable for variable in absent}
    taken, unused = {column.name for column in used.values()}, []
    for place, column in enumerate(columns):
        filled = [str(cell).strip() for cell in column.values if cell is not None]
        filled = [cell for cell in filled if cell and not MISSING_MARK.fullmatch(cell)]
        if column.name in taken or not filled:
            continue
        unused.append(column.name or f"column {place + 1}")
        if IDENTIFIER.fullmatch(folded(column.name)) or not (place or column.name):
            continue
        if (stem := column.name.rpartition(".")[0]) in taken:  # how pandas renames a repeat
            raise InputError(f"{origin}: two columns are named {stem!r}. Remove one.")
        keys = set(map(number_or_text, filled))
        fitting = (v for v in absent if keys <= set(map(number_or_text, model.states[v])))
        near = [
            by_name[name] for name in get_close_matches(folded(column.name), by_name, 1, NEAR_NAME)
        ]
        if (variable := near[0] if near else next(fitting, None)) is not None:
            raise InputError(
                f"{origin}: {model.name} has no variable {shown(unused[-1])}, but this column "
                f"looks like one. Did you mean {model.variables[variable]!r}? Rename the column, "
                "or remove it."
            )
    return unused


def _refuse_lost_states(origin: str, used: dict[int, Column], model: DiscreteModel) -> None:
    if any(PANDAS_MISSING.intersection(column.values) for column in used.values()):
        return  # so pandas has left them as text
    for variable, column in used.items():
        lost = sorted(PANDAS_MISSING.intersection(model.states[variable]))
        if lost and None in column.values:
            raise InputError(
                f"{origin}: {column.name!r} has missing cells and a state {lost[0]!r}, which "
                "pandas reads as missing. Give the file's path, or read it with dtype=str, "
                "keep_default_na=False. If those cells are unobserved, give cases.fillna('')."
            )


def _states_of(
    values: list[Any], model: DiscreteModel, variable: int
) -> tuple[NDArray[np.int32], dict[int, str], list[str]]:
    """Return each value's state, why any has none, and the marks that were taken for a blank."""
    spelled, names = model.states[variable], model.state_names(variable)
    exact, alike = {name: state for state, name in enumerate(spelled)}, _alike(spelled)
    states, refusals, marks = np.full(len(values), UNOBSERVED, np.int32), {}, []
    for place, value in enumerate(values):
        cell = "" if value is None else str(value).strip()
        # A spreadsheet rewrites 01 and 1.0 as 1, and may keep the apostrophe that marks text.
        spellings = cell, cell.removeprefix("'"), DECIMAL_COMMA.sub(".", cell)
        found = next(filter(None, map(alike.get, map(number_or_text, spellings))), None)
        if isinstance(value, str) and (value in exact or cell in exact):
            states[place] = exact[value if value in exact else cell]
        elif not cell:
            continue
        elif found and len(found) == 1:
            states[place] = found[0]
        elif found:
            either = " or ".join(repr(spelled[state]) for state in found)
            states[place] = UNKNOWN
            refusals[place] = f"{cell} could be {either} of {model.variables[variable]!r}."
        elif MISSING_MARK.fullmatch(cell):
            marks.append(cell)
        else:
            try:
                states[place] = names.find(cell)
            except InputError as error:
                states[place], refusals[place] = UNKNOWN, str(error)
    return states, refusals, marks


def _mark_notes(
    origin: str, marks: list[str], used: dict[int, Column], model: DiscreteModel
) -> Iterator[str]:
    if not marks:
        return
    yield f"{origin}: took {quoted(marks)} as unobserved."
    for variable, column in used.items():
        for mark in set(marks).intersection(model.states[variable], column.values):
            yield f"{origin}: but {mark!r} is a state of {column.name!r}, and is observed there."


def _merged_notes(origin: str, used: dict[int, Column], model: DiscreteModel) -> Iterator[str]:
    for variable, column in used.items():
        for group in _alike(states := model.states[variable]).values():
            names = [states[state] for state in group]
            if len(group) > 1 and len(seen := set(names).intersection(column.values)) == 1:
                yield (
                    f"{origin}: {column.name!r} has the states {quoted(names)}, which a "
                    f"spreadsheet saves alike. Only {seen.pop()!r} occurs, and is taken as written."
                )


def _alike(states: Sequence[str]) -> dict[object, list[int]]:
    groups: dict[object, list[int]] = {}
    for state, name in enumerate(states):
        groups.setdefault(number_or_text(name), []).append(state)
    return groups
