"""Chooses where torch computes."""

import os
from contextlib import suppress

import torch

from topawr.support import gpus
from topawr.support.errors import unknown_choice

_OUT_OF_MEMORY = (
    "of memory",
    "allocate memory",
    "not enough memory",
    "Invalid buffer size",
    "_ALLOC_FAILED",
    "bad_alloc",
)


def choose_device(wanted: str | None = None) -> torch.device:
    """The named device, else CUDA, MPS or the CPU, in that order."""
    usable = gpus.usable_gpus()
    present = ["cuda"] * (0 in usable) + [f"cuda:{n}" for n in usable]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if not usable:
        gpus.check_device(wanted)
    if wanted is not None and wanted not in present:
        raise unknown_choice("or absent device", wanted, present)
    if (device := torch.device(wanted or present[0])).type == "mps":
        _limit_mps()
    return device


def own_device(wanted: str | None = None) -> torch.device:
    """As `choose_device`, but under torchrun each process takes its own GPU."""
    chosen = choose_device(wanted)
    if chosen.type != "cuda" or wanted not in (None, "cuda"):
        return chosen
    usable = gpus.usable_gpus()
    return torch.device("cuda", usable[int(os.environ.get("LOCAL_RANK", 0)) % len(usable)])


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's own allocator has an exception for it. Its libraries, MPS and the CPU say so in words."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY)


def _limit_mps() -> None:
    """By itself it raises only at 1.7 times the memory that it can use, and long before that the Mac swaps."""
    if "PYTORCH_MPS_HIGH_WATERMARK_RATIO" not in os.environ:  # the user's own limit
        with suppress(RuntimeError, AttributeError):  # a torch that is built without it
            torch.mps.set_per_process_memory_fraction(1.0)
