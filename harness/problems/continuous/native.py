"""A function of points as a C function, so that one compiled sampler serves every density."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil

import numpy as np

from harness.estimate import Floats

LANES = 8  # points that compiled code takes at once: the widest vector of doubles
# Its arguments are the points (D, n), the results (rows, n), n and a workspace. 0 means success.
SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p
)

type Mapper = Callable[[Callable[[Floats], Floats], list[Floats], int], list[Floats]]
_threads: ContextVar[tuple[int, Mapper] | None] = ContextVar("threads", default=None)


@contextmanager
def using_threads(threads: int, map_threaded: Mapper) -> Iterator[None]:
    """Let compiled functions share their points among threads, whichever method calls them."""
    token = _threads.set((threads, map_threaded))
    try:
        yield
    finally:
        _threads.reset(token)


def in_parts(function: Callable[[Floats], Floats], points: Floats, most: int) -> Floats:
    """Call a compiled function on the points, in up to `most` parts if there are threads."""
    if not (given := _threads.get()) or (parts := min(given[0], most)) < 2:
        return function(points)
    width = LANES * ceil(points.shape[1] / parts / LANES)
    split = np.split(points, range(width, points.shape[1], width), axis=1)
    return np.hstack(given[1](function, split, given[0]))


class Native:
    address: int
    is_compiled = False  # it runs without Python, and so on any number of threads

    @property
    def workspace(self) -> int:
        """The address of this thread's."""
        return 0

    def reraise(self) -> None:
        """Raise the error that a call met, which cannot pass through compiled code."""


class Callback(Native):
    """Calls back into Python, with all the points at once."""

    def __init__(self, function: Callable[[Floats], Floats], inputs: int, outputs: int) -> None:
        errors: list[BaseException] = []

        def view(address: int, rows: int, count: int) -> Floats:
            numbers = (ctypes.c_double * (rows * count)).from_address(address)
            return np.frombuffer(numbers).reshape(rows, count)

        def evaluate(points: int, results: int, count: int, _: int) -> int:
            try:
                view(results, outputs, count)[:] = function(view(points, inputs, count).copy())
            except BaseException as error:  # Ctrl-C too
                errors.append(error)
            return len(errors)

        self._errors, self._function = errors, SIGNATURE(evaluate)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def reraise(self) -> None:
        if self._errors:
            raise self._errors.pop()
