"""The processes that `torchrun` or `accelerate launch` started, and those that load batches."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from multiprocessing import resource_tracker
from typing import Any


def world() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if "MASTER_ADDR" not in os.environ:
        return 0, 1
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def gather[T](value: T) -> list[T]:
    """Every process's value, in every process. It waits for the slowest, and needs no shared disk."""
    size = world()[1]
    if size == 1:
        return [value]
    from torch import distributed

    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
    values: list[Any] = [None] * size
    distributed.all_gather_object(values, value)
    return values


def ignore_ctrl_c(worker: int) -> None:
    """The terminal sends it to every process. A worker that died of it would keep the main one from saving."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def starting_workers() -> Iterator[None]:
    """They inherit a blocked Ctrl-C, for the seconds of imports before they can ignore it. Windows cannot block it."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
