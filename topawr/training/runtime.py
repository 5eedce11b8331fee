"""Where a run computes, and how precisely."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState

from topawr.support.console import note, warn
from topawr.support.devices import choose_device
from topawr.support.errors import TopawrError
from topawr.training.policy import CHUNKED, policy_type
from topawr.training.recipe import Recipe


def make_accelerator(recipe: Recipe, resumed: Path | None) -> Accelerator:
    device, precision = _device(recipe), recipe.mixed_precision
    if device.index is not None:
        raise TopawrError(f"device is {device}.", f"Set device=cuda and CUDA_VISIBLE_DEVICES={device.index}.")
    if precision == "fp16" and device.type == "cpu":
        raise TopawrError("fp16 needs a GPU.", "Set mixed_precision=bf16 or no.")
    if precision == "auto":  # other policies choose their own precision, with policy.dtype
        pays = has_bfloat16(device) and policy_type(recipe.policy, resumed) in CHUNKED
        precision = "bf16" if pays else "no"
    if device.type == "cpu" and recipe.steps >= 20_000 and not recipe.cache_features:
        note("On a CPU, this may take days. recipe=awr_fast trains a small policy in minutes.")
    # Accelerate keeps one state for the whole process, and refuses a second run with other settings.
    AcceleratorState._reset_state(reset_partial_state=not torch.distributed.is_initialized())
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision=precision,
        kwargs_handlers=[
            DistributedDataParallelKwargs(find_unused_parameters=True),
            InitProcessGroupKwargs(timeout=timedelta(hours=3)),  # the others wait while one downloads
        ],
    )


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Elsewhere torch imitates it, which is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def gpu_settings(recipe: Recipe) -> Iterator[None]:
    """As `lerobot-train` sets them. It is undone, since a reward's float32 logits must not be rounded."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark
    if recipe.tf32 is not None:
        matmul.allow_tf32 = cudnn.allow_tf32 = recipe.tf32
    cudnn.deterministic, cudnn.benchmark = recipe.cudnn_deterministic, not recipe.cudnn_deterministic
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = before


def _device(recipe: Recipe) -> torch.device:
    """`device` must be there. LeRobot's `policy.device` gives way to another, as it does in `lerobot-train`."""
    wished = str(recipe.policy.get("device") or "").removesuffix(":0")
    if recipe.device or wished not in ("cuda", "mps", "xpu"):
        return choose_device(recipe.device or wished or None)
    if (best := choose_device()).type != wished:
        warn(f"policy.device is {wished}, but there is none here. Training uses the {best.type}.")
    return best
