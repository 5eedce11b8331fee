"""The processes that `torchrun` or `accelerate launch` started."""

import os
from datetime import timedelta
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
