"""A column of states, held as its different cells and a code for each row.

A column has few different cells, so each of them is looked up only once.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.problems.limits import MAX_DATA_CELLS, check_size


class Column(NamedTuple):
    name: str
    values: list[Any]  # text or a DataFrame's numbers, as they first occur; then None, if missing
    codes: NDArray[np.signedinteger]  # (rows,) into values

    def first_row(self, code: int) -> int:
        return int((self.codes % len(self.values) == code).argmax())


class _Numbering(dict[str, int]):
    def __missing__(self, cell: str) -> int:
        return self.setdefault(cell, len(self))


def text_columns(origin: str, names: Sequence[str], rows: Iterable[Iterable[str]]) -> list[Column]:
    """Each row has a cell for each name, and any more are left out."""
    numberings, codes = [_Numbering() for _ in names], array("i")
    for cells in rows:
        codes.extend(map(_Numbering.__getitem__, numberings, cells))
        check_size(origin, len(codes), "cells", MAX_DATA_CELLS, "Give fewer rows at once.")
    by_column = np.frombuffer(codes, np.int32).reshape(-1, len(names)).T
    return list(map(Column, map(str.strip, names), map(list, numberings), by_column))


def frame_column(origin: str, name: object, cells: Any, advice: str = "") -> Column:
    """Take a pandas Series or Index."""
    try:
        codes, values = cells.factorize()
    except TypeError:
        raise InputError(
            f"{origin}: the column {str(name)!r} holds lists or mappings, but a cell is one "
            f"state. {advice}".strip()
        ) from None
    # A missing cell's code is -1, which picks the last value.
    missing = [None] if (codes < 0).any() else []
    return Column(str(name).strip(), values.tolist() + missing, codes.astype(np.int32))
