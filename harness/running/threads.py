"""Threads for kernels, which release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="harness-kernel")


def map_threaded[T, R](work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Return the results in the items' order, so that sums over them ignore the thread count."""
    if threads == 1 or len(items) <= 1:
        return [work(item) for item in items]
    return list(_pool(threads).map(work, items))
