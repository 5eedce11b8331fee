"""Chooses where torch computes."""

import os

import torch

from topawr.support import gpus
from topawr.support.errors import unknown_choice


def choose_device(wanted: str | None = None) -> torch.device:
    """The named device, else CUDA, MPS or the CPU, in that order."""
    usable = gpus.usable_gpus()
    present = ["cuda"] * (0 in usable) + [f"cuda:{n}" for n in usable]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if not usable:
        gpus.check_device(wanted)
    if wanted is not None and wanted not in present:
        raise unknown_choice("or absent device", wanted, present)
    return torch.device(wanted or present[0])


def own_device(wanted: str | None = None) -> torch.device:
    """As `choose_device`, but under torchrun each process takes its own GPU."""
    chosen = choose_device(wanted)
    if chosen.type != "cuda" or wanted not in (None, "cuda"):
        return chosen
    usable = gpus.usable_gpus()
    return torch.device("cuda", usable[int(os.environ.get("LOCAL_RANK", 0)) % len(usable)])


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception for it. MPS and the CPU say so in words."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("of memory", "allocate memory"))
