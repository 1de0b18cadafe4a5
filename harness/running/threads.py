"""Threads for kernels, which release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def cores(*, physical: bool = False) -> int:
    """Return the cores that this process may use, within its affinity and container quota."""
    from joblib import cpu_count

    return cpu_count(only_physical_cores=physical)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="harness-kernel")


def map_threaded[T, R](work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Return the results in the items' order, so that sums over them ignore the thread count."""
    if threads == 1 or len(items) <= 1:
        return [work(item) for item in items]
    return list(_pool(threads).map(work, items))
