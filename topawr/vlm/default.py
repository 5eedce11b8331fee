"""Which VLM fits on this machine. It does not import transformers, which takes seconds."""

from collections.abc import Sequence
from dataclasses import dataclass

import psutil
import torch

from topawr.support.devices import own_device

CPU_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


@dataclass(frozen=True)
class _Shape:
    # Bytes in bfloat16: the decoder's layers, which --bits shrinks, and all other weights.
    decoder: float
    rest: float
    layers: int
    width: int


_ACCELERATOR_MODELS = {
    "Qwen/Qwen3-VL-8B-Instruct": _Shape(13.9e9, 3.65e9, 36, 4096),
    "Qwen/Qwen3-VL-4B-Instruct": _Shape(7.3e9, 1.6e9, 36, 2560),
    "Qwen/Qwen3-VL-2B-Instruct": _Shape(2.8e9, 1.45e9, 28, 2048),
}
# Bytes of one token's keys and values in one layer: 8 heads of 128 in each of these models.
_CACHED = 2 * 8 * 128 * 2
# A token's picture features enter at four depths. Each is held by block, joined, and once more on its way in.
_FEATURE_COPIES = 4 * 3
# Bytes for the activations when the engine works in small pieces, its float32 logits, and the allocator's waste: a
# fixed part, and one for each unit of the model's width.
_WORKING_ROOM, _ROOM_BY_WIDTH = 0.5e9, 0.25e6
_TOKEN_PIXELS, _TIMESTAMP_TOKENS, _MAX_TOKENS = 32, 10, 32_768
_FRAME_SIZE, _SMALLER_FRAME_SIZES = 640, (448, 320)

# A video's count of frames shown, height and width.
type Size = tuple[int, int, int]

# Where the videos are not known yet: a usual episode of 20 s, and the longest that a model is shown.
USUAL: Sequence[Size] = ((40, 480, 640),)
LONGEST: Sequence[Size] = ((128, 480, 640),)
_SHORTEST: Sequence[Size] = ((1, 1, 1),)


@dataclass(frozen=True)
class Choice:
    model: str
    frame_size: int | None = None

    def need(self, videos: Sequence[Size], bits: int | None = None) -> float:
        """Bytes, for the largest of the videos."""
        shape = _ACCELERATOR_MODELS[self.model]
        weights = shape.decoder * ((bits + 0.5) / 16 if bits else 1) + shape.rest
        per_token = shape.layers * _CACHED + _FEATURE_COPIES * shape.width * 2
        return weights + per_token * max(map(self._tokens, videos)) + _WORKING_ROOM + _ROOM_BY_WIDTH * shape.width

    def _tokens(self, video: Size) -> int:
        frames, height, width = video
        scale = min(1.0, (self.frame_size or _FRAME_SIZE) / max(height, width)) / _TOKEN_PIXELS
        return min(_MAX_TOKENS, -(-frames // 2) * (round(height * scale) * round(width * scale) + _TIMESTAMP_TOKENS))


def choices(frame_size: int | None = None) -> list[Choice]:
    """The best first. Last comes the smallest model on smaller frames, unless the user chose their size."""
    whole = [Choice(name, frame_size) for name in _ACCELERATOR_MODELS]
    return whole if frame_size else whole + [Choice(whole[-1].model, size) for size in _SMALLER_FRAME_SIZES]


def default_model(memory: float, bits: int | None = None, videos: Sequence[Size] = LONGEST) -> str:
    """The largest Qwen3-VL that can score these videos in so many bytes, else SmolVLM2."""
    return next((name for name in _ACCELERATOR_MODELS if Choice(name).need(videos, bits) <= memory), CPU_MODEL)


def fits_qwen(device: str | None) -> bool:
    return default_model(memory_bytes(own_device(device)), videos=USUAL) != CPU_MODEL


def memory_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return torch.mps.recommended_max_memory() if device.type == "mps" else 0


def free_bytes(device: torch.device) -> float:
    """Without what the desktop and other programs hold."""
    if device.type == "cuda":
        kept_for_us = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + kept_for_us
    if device.type != "mps":
        return 0
    # A Mac's GPU shares the memory of all other programs, and its recommended maximum does not count them.
    return min(memory_bytes(device) - torch.mps.current_allocated_memory(), psutil.virtual_memory().available)


def would_swap(model: str, device: torch.device, bits: int | None) -> bool:
    """Whether loading it would fill a Mac's memory. MPS raises only far beyond that, when the machine has stalled."""
    is_known = device.type == "mps" and model in _ACCELERATOR_MODELS
    return is_known and Choice(model).need(_SHORTEST, bits) > free_bytes(device)
