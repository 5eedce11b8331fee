"""A pool of threads that stops when its caller does."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event


@contextmanager
def threads(most: int, cancelled: Event | None = None) -> Iterator[ThreadPoolExecutor]:
    """After a fault or Ctrl-C, work that has not begun is dropped, and `cancelled` is set until the rest has ended."""
    pool, cancelled = ThreadPoolExecutor(most), cancelled or Event()
    try:
        yield pool
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        cancelled.clear()
