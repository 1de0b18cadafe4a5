"""Threads for kernels, which release the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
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


def stream_threaded[T, R](
    work: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """Yield the results in order while later items are at work, so that no thread waits."""
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])
