"""The columns of a series file that tell the time, and whether its rows are in their order."""

import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.estimate import Flags, Floats
from harness.problems.formats.series_cells import (
    DATE,
    SeriesColumn,
    is_number,
)
from harness.problems.formats.tables import Row, folded
from harness.problems.formats.text import shown

_TIME_NAME = re.compile(
    r"(.*[ _.-])?(t|time|timestamp|date|datetime|year|step|period|index|id|row|no\.?|#)|unnamed: 0"
)
_CYCLE_NAME = re.compile(r"quarter|month|week|day|hour|minute")  # these may start again
_PACKED_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
_CLOCK = re.compile(r"\d\d?:")
_WHOLE = re.compile(r"\d+(\.0+)?")
GAP = 1.5  # times the usual spacing: months differ by less, and a missing row by more

_note = logging.getLogger(__name__).warning


def is_index(column: SeriesColumn) -> bool:
    """Tell whether it holds whole numbers that nearly always go up, or down, by one."""
    moves = np.diff(list(map(float, filter(_WHOLE.fullmatch, column.cells))))
    is_whole = column.is_mostly(_WHOLE.fullmatch)
    return is_whole and len(moves) > 1 and max((moves == 1).mean(), (moves == -1).mean()) > 0.75


def time_columns(columns: list[SeriesColumn], wanted: Sequence[str]) -> list[int]:
    """A time shows by its name or by its cells. A column that stands alone must show both."""
    spared, times = set(map(folded, wanted)), []
    for place, column in enumerate(columns):
        name = folded(column.name)
        signs = (
            _TIME_NAME.fullmatch(name) or _CYCLE_NAME.fullmatch(name),
            column.is_mostly(DATE.fullmatch) or is_index(column),
        )
        is_time = any(column.cells) and (any(signs) if len(columns) > 1 else all(signs))
        times += [place] if is_time and spared.isdisjoint((name, str(place + 1))) else []
    return times


def check_times(path: Path, times: list[SeriesColumn], rows: list[Row]) -> None:
    """A row is a step, so refuse rows that are out of order, and tell of any that seem left out."""
    timed = [(column, _moments(path, column, rows)) for column in times if len(rows) > 1]
    moving = [(column, np.diff(moments)) for column, moments in timed if moments is not None]

    def at_first(flags: Flags, column: SeriesColumn) -> str:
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


def _moments(path: Path, column: SeriesColumn, rows: list[Row]) -> Floats | None:
    """Return the times as numbers, or None if they are only labels."""
    test = DATE.fullmatch if column.is_mostly(DATE.fullmatch) else is_number
    if not column.is_mostly(test):
        return None
    if not test(column.cells[-1]) and all(column.cells[:-1]):
        raise InputError(
            f"{path}, row {rows[-1].number}: {shown(column.cells[-1])} is no time, unlike the rest "
            f"of the column {column.name!r}. If this row is a total or a note, remove it."
        )
    import pandas as pd

    if test is is_number and not all(map(_PACKED_DATE.fullmatch, column.cells)):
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
