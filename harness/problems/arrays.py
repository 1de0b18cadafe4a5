"""Arrays of variables, and the names of their entries: "theta[0]", or "theta[Choate]"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from math import prod
from typing import Any, Self

import numpy as np

_BY_POSITION = re.compile(r"(.+)\[([0-9]+(?:,[0-9]+)*)\]", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Array:
    """As in xarray. An axis may lack a name, and its coordinates."""

    name: str
    shape: tuple[int, ...]
    dims: tuple[str | None, ...]
    coords: tuple[Sequence[Any] | None, ...]


class Entry(str):
    """The name of an array's entry, which knows its place, whatever model comes to list it."""

    array: Array
    index_in_array: tuple[int, ...]

    def __new__(cls, text: str, array: Array, index: tuple[int, ...]) -> Self:
        entry = super().__new__(cls, text)
        entry.array, entry.index_in_array = array, index
        return entry

    def __getnewargs__(self) -> tuple[str, Array, tuple[int, ...]]:  # type: ignore[override]
        return str(self), self.array, self.index_in_array


def entry_name(array: str, labels: Iterable[object]) -> str:
    return f"{array}[{','.join(map(str, labels))}]"


def labelled(
    name: str,
    shape: tuple[int, ...],
    dims: Sequence[str | None] | None,
    coords: Mapping[str, Sequence[Any] | None],
) -> tuple[str, ...]:
    """Name an array's entries by their coordinates, or by position on an axis that has none."""
    if not shape:
        return (name,)
    # PyMC checks neither the number of a Deterministic's dims nor their lengths.
    named = tuple(dims) if dims and len(dims) == len(shape) else (None,) * len(shape)
    found = [coords.get(dim) if dim else None for dim in named]
    fitting = [
        at if at is not None and len(at) == size else None
        for at, size in zip(found, shape, strict=True)
    ]
    kept = [dim if at is own else None for dim, at, own in zip(named, found, fitting, strict=True)]
    array, places = Array(name, shape, tuple(kept), tuple(fitting)), list(np.ndindex(shape))
    axes = list(map(_axis_labels, shape, named, fitting))
    texts = [entry_name(name, map(list.__getitem__, axes, index)) for index in places]
    if len(set(texts)) < len(texts):  # labels with commas ran together
        texts = [entry_name(name, index) for index in places]
    return tuple(Entry(text, array, index) for text, index in zip(texts, places, strict=True))


def _axis_labels(size: int, dim: str | None, coords: Sequence[Any] | None) -> list[str]:
    positions = list(map(str, range(size)))
    labels = positions if coords is None else list(map(label_of, coords))
    if len(set(labels)) < size:
        return positions
    # A position always means that position, so labels such as 1, 2, 3 must be told apart.
    moved = {label for label, own in zip(labels, positions, strict=True) if label != own}
    return labels if moved.isdisjoint(positions) else [f"{dim}={label}" for label in labels]


def label_of(coordinate: Any) -> str:
    if isinstance(coordinate, np.datetime64) and not np.isnat(coordinate):
        coordinate = coordinate.astype("datetime64[us]").item()
    match coordinate:
        case tuple():  # of a MultiIndex
            return f"({','.join(map(label_of, coordinate))})"
        case bytes():
            return coordinate.decode(errors="replace")
        case datetime() if coordinate == coordinate:  # pandas' NaT is a datetime too
            return (coordinate.date() if coordinate.time() == time() else coordinate).isoformat()
    return str(coordinate)


def node_name(name: str) -> str:
    """A DataTree reads a slash as a path, and keeps two names for its own axes."""
    return name.replace("/", "∕") + "_" * (name in ("chain", "draw"))


def place_of(variable: str) -> tuple[str, tuple[int, ...]]:
    """Return the name of a variable's array, and its index there. A scalar is its own array."""
    if isinstance(variable, Entry):
        return variable.array.name, variable.index_in_array
    if found := _BY_POSITION.fullmatch(variable):
        return found[1], tuple(map(int, found[2].split(",")))
    return variable, ()


def other_spellings(variable: str) -> tuple[str, ...]:
    """Return an entry's name by position, and with its dims, as in theta[school=Choate]."""
    if not isinstance(variable, Entry):
        return ()
    array, index = variable.array, variable.index_in_array
    pairs = [
        at if coords is None else f"{dim}={label_of(coords[at])}"
        for at, dim, coords in zip(index, array.dims, array.coords, strict=True)
    ]
    return entry_name(array.name, index), entry_name(array.name, pairs)


def members(variables: Sequence[str]) -> dict[str, list[int]]:
    """Return the rows of each array, and of each scalar."""
    rows = defaultdict(list)
    for row, variable in enumerate(variables):
        rows[place_of(variable)[0]].append(row)
    return dict(rows)


def whole_array(entries: Sequence[str]) -> Array | None:
    """Return the array whose entries these are, if they are all there and in order."""
    last = entries[-1]
    name, index = place_of(last)
    shape, blank = tuple(at + 1 for at in index), (None,) * len(index)
    array = last.array if isinstance(last, Entry) else Array(name, shape, blank, blank)
    if not index or prod(array.shape) != len(entries):
        return None
    return array if [place_of(one)[1] for one in entries] == list(np.ndindex(array.shape)) else None


class ByName[T](dict[str, T]):
    """Numbers by variable. An entry that is listed by its labels is also found by its position."""

    def __init__(self, pairs: Iterable[tuple[str, T]] = ()) -> None:
        listed = list(pairs)
        super().__init__((str(name), value) for name, value in listed)
        self._entries = [name for name, _ in listed if isinstance(name, Entry)]
        self._spellings: dict[str, str] = {}

    def _key(self, name: Any) -> Any:
        if super().__contains__(name):
            return name
        if not self._spellings:
            self._spellings = {
                other: entry for entry in self._entries for other in other_spellings(entry)
            }
        return self._spellings.get(name, name)

    def __getitem__(self, name: str) -> T:
        return super().__getitem__(self._key(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._key(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(self._key(name), default)
