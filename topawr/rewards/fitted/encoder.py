"""Turns small pictures into a grid of features, with the first three quarters of a ResNet-18."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from topawr.data.video import Frames
from topawr.support.downloads import download

if TYPE_CHECKING:
    from torch.nn import Module

MODEL = "timm/resnet18.a1_in1k"
# A picture's height and width. Its features are 256 numbers for each of 5 by 6 cells.
SIZE = (72, 96)

type Features = NDArray[np.uint8]  # (frames, cells, channels)

# Its stem's four layers, and three of its four groups of blocks.
_LAYERS = 7
_MEAN, _STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
# A feature is kept in one byte, as this many times its square root.
_LEVELS = 48
# A CPU is fastest while a batch fits in its cache.
_CPU_BATCH, _GPU_BATCH = 16, 512


class Encoder:
    """Several threads may call it at once."""

    def __init__(self, device: str | None = None) -> None:
        self._device = device
        self._loading = Lock()

    @cached_property
    def revision(self) -> str:
        return self._file.parent.name

    @contextmanager
    def in_threads(self) -> Iterator[None]:
        """Held while each core calls it on a thread of its own, so that torch starts no more threads."""
        import torch

        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def __call__(self, pictures: Frames) -> Features:
        """The pictures have the SIZE."""
        with self._loading:
            network = self._network
        import torch

        like = next(network.parameters())
        mean, std = (torch.tensor(rgb, device=like.device)[:, None, None] for rgb in (_MEAN, _STD))
        features = []
        with torch.inference_mode():
            for batch in torch.from_numpy(pictures).split(_CPU_BATCH if like.is_cpu else _GPU_BATCH):
                grid = network(((batch.to(like.device).permute(0, 3, 1, 2) - mean) / std).to(like.dtype))
                features.append((_LEVELS * grid.float().sqrt()).round().clamp(max=255).byte().flatten(2).mT.cpu())
        return torch.cat(features).contiguous().numpy()

    @cached_property
    def _file(self) -> Path:
        return download(MODEL, "model.safetensors")[0]

    @cached_property
    def _network(self) -> "Module":
        """Each batch norm is folded into its convolution, before any rounding to bfloat16."""
        import torch
        from safetensors.torch import load_file
        from torch.fx.experimental.optimization import fuse
        from torchvision.models import resnet18

        from topawr.support.devices import own_device

        with torch.device("meta"):  # random weights would take time, and use up the caller's random numbers
            resnet = resnet18()
        resnet.load_state_dict(load_file(self._file), assign=True)
        network = fuse(torch.nn.Sequential(*list(resnet.children())[:_LAYERS]).eval())
        device = own_device(self._device)
        is_fast = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        dtype = torch.bfloat16 if is_fast else torch.float32
        return network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
