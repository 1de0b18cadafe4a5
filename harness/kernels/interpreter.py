"""Running kernels as the plain Python that they are, where compiling them would take longer.

Compiling the junction tree takes about nine seconds, and a small network needs a tenth of one
without. Python and Numba differ on narrow integers and in the last digit, so this is only for the
kernels of exact inference, which are tested both ways.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import thread_time
from typing import Any

import numpy as np
from numba.core.registry import CPUDispatcher

from harness.kernels.compiler import untimed

MAX_SECONDS = 1.5  # in all, for one process. One that needs more is better served by compiling
TESTED = {
    *("neighbours", "min_fill", "order_search", "elimination_tree"),
    *("bucket_plan", "bucket_blocks", "bucket_passes", "constraints", "simplify"),
    *("summing_out", "k_best", "local_moves"),
}

_compile = CPUDispatcher._compile_for_args


class _NeedsCompiling(BaseException):
    """Not an Exception, so that nothing on the way takes it for a fault of the work."""


class _Interpreter:
    def __init__(self) -> None:
        self.seconds_left = MAX_SECONDS
        self._lock, self._thread = threading.Lock(), 0
        self._deadline: float | None = None
        self._has_interpreted = False

    def attempt[R](self, work: Callable[[], R]) -> R:
        if self.seconds_left > 0 and self._lock.acquire(blocking=False):
            self._thread, self._has_interpreted = threading.get_ident(), False
            CPUDispatcher._compile_for_args = lambda kernel, *given: self._code_for(kernel, *given)
            try:
                return work()
            except _NeedsCompiling:
                pass
            finally:
                CPUDispatcher._compile_for_args = _compile
                self._lock.release()
        return work()

    def _code_for(self, kernel: Any, *arguments: Any) -> Callable[..., Any]:
        """Numba asks this when it has no code for a call, and then calls what it is given."""
        package, _, module = kernel.py_func.__module__.rpartition(".")
        if threading.get_ident() != self._thread or not package.startswith("harness."):
            return _compile(kernel, *arguments)
        if self._deadline is not None:  # one kernel is calling another
            if thread_time() > self._deadline:
                raise _NeedsCompiling
            return kernel.py_func
        if module in TESTED and not _is_cached(kernel):
            return partial(self._interpret, kernel.py_func)
        if module not in TESTED and self._has_interpreted:  # a sampler's draws must repeat exactly
            raise _NeedsCompiling
        return _compile(kernel, *arguments)

    def _interpret(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.seconds_left <= 0:
            raise _NeedsCompiling
        self._deadline, self._has_interpreted = thread_time() + self.seconds_left, True
        try:
            # It stands in for compiling, which no budget counts. Kernels let numbers overflow.
            with untimed(), np.errstate(all="ignore"):
                return function(*arguments)
        except ArithmeticError:  # where compiled code would have gone on with an infinity
            raise _NeedsCompiling from None
        finally:
            self.seconds_left, self._deadline = self._deadline - thread_time(), None


def _is_cached(kernel: Any) -> bool:
    folder = kernel.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*.{kernel.py_func.__name__}-*.nbi"))


_interpreter = _Interpreter()


def promptly[R](work: Callable[[], R]) -> R:
    """Do the work without compiling if that is quick. Otherwise start it again, as usual."""
    return _interpreter.attempt(work)
