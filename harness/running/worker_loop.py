"""The inside of a worker process: take a call, make it, and send back what came of it."""

import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from enum import StrEnum, auto
from typing import Any, NamedTuple

import cloudpickle
import psutil
from numba.core import event

from harness.kernels.compiler import untimed

# What one call may spend in all on imports and compiling, beyond its own limit.
UNTIMED_SECONDS = 600.0
BACKSTOP_MARGIN_SECONDS = 5.0  # so that a parent which is there acts first, and can say why

LIMIT_VARIABLE = "PGM_HARNESS_LIMIT"  # the call's seconds, so that a program can be ended in time


class Request(NamedTuple):
    call: bytes  # a pickled function and arguments, which may need the import path below
    seconds: float
    import_path: list[str]
    folder: str
    variables: dict[str, str | None]  # of the environment, that changed since the last call


class Signal(StrEnum):
    PAUSED = auto()  # this and the next come with the worker's resident bytes at that moment
    RESUMED = auto()
    COMPILING = auto()
    RETURNED = auto()  # this and the next come with a pickle
    RAISED = auto()


class _Reporter(event.Listener):
    """Tells the parent when a call compiles or is untimed, which stops its limits."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send, self._lock, self._process = send, threading.RLock(), psutil.Process()
        self._pauses, self._seconds = 0, 0.0

    def allow(self, seconds: float) -> None:
        self._seconds = seconds
        _set_backstop(seconds)

    def on_start(self, started: event.Event) -> None:
        with self._lock:
            self._pauses += 1
            if self._pauses == 1:
                _set_backstop(self._seconds + UNTIMED_SECONDS)
                self._send((Signal.PAUSED.value, self._process.memory_info().rss))
        if started.kind == "numba:compile":
            self._send((Signal.COMPILING.value, None))

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._pauses -= 1
            if self._pauses == 0:
                _set_backstop(self._seconds)
                self._send((Signal.RESUMED.value, self._process.memory_info().rss))


def unlimited() -> AbstractContextManager[None]:
    """Stop a worker's time limit but not the clock, for timed work that is no part of a trial."""
    return event.trigger_event("harness:unlimited")


def _set_backstop(seconds: float) -> None:
    """Have the system end this process then, in case the parent is no longer there to."""
    if hasattr(signal, "setitimer"):
        delay = min(seconds + BACKSTOP_MARGIN_SECONDS, 1e8) if seconds else 0
        signal.setitimer(signal.ITIMER_REAL, delay)


def _pickled_error(error: BaseException) -> bytes:
    """Return the error with its traceback as a note, or its text if it cannot be rebuilt."""
    note = "In the worker:\n" + "".join(traceback.format_exception(error))
    error.add_note(note)
    if isinstance(error, Exception):
        with suppress(Exception):
            pickle.loads(content := cloudpickle.dumps(error))
            return content
    stand_in = RuntimeError(f"{type(error).__name__}: {error}")
    stand_in.add_note(note)
    return pickle.dumps(stand_in)


def _answer(request: Request) -> tuple[Signal, bytes]:
    try:
        with untimed():
            sys.path[:] = request.import_path
            os.chdir(request.folder)
            for name, text in request.variables.items():
                os.environ.pop(name, None) if text is None else os.environ.update({name: text})
            os.environ[LIMIT_VARIABLE] = str(request.seconds)
            function, arguments = pickle.loads(request.call)
        return Signal.RETURNED, cloudpickle.dumps(function(*arguments))
    except BaseException as error:
        return Signal.RAISED, _pickled_error(error)


def serve(receive: Callable[[], Any], send: Callable[[object], None]) -> None:
    reporter = _Reporter(send)
    # The lock is also held while a kernel is loaded from the cache.
    for name in ("numba:compile", "numba:compiler_lock", "harness:untimed", "harness:unlimited"):
        event.register(name, reporter)
    while True:
        request = Request(*receive())
        reporter.allow(request.seconds)
        kind, content = _answer(request)
        reporter.allow(0)
        send((kind.value, content))
