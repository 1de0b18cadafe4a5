"""Telling when a run paid for a first use of some code, so that its time would mislead."""

import sys

from numba.core import event

from harness.estimate import Estimate

# A first use costs up to a second or so, which matters only to a run shorter than this.
LONGEST_WARM_UP_SECONDS = 10.0


class _KernelLoads(event.Listener):
    """Numba takes its compiler's lock to compile a kernel, and to load one from the cache."""

    count = 0

    def on_start(self, _: event.Event) -> None:
        self.count += 1

    def on_end(self, _: event.Event) -> None:
        pass


_kernel_loads = _KernelLoads()
event.register("numba:compiler_lock", _kernel_loads)
_warmed: set[int] = set()  # the pairs of problem and method that have had a warm-up here


def code_loaded() -> int:
    """Return a count that grows whenever this process loads a module or a kernel."""
    return len(sys.modules) + _kernel_loads.count


def was_warm_up(loaded_before: int, pair: tuple[bytes, bytes], estimate: Estimate) -> bool:
    """Tell whether a run must be made again. That happens at most once for a problem and method."""
    if code_loaded() <= loaded_before or hash(pair) in _warmed:
        return False
    _warmed.add(hash(pair))
    return estimate.seconds < LONGEST_WARM_UP_SECONDS
