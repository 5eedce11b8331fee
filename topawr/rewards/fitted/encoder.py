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
    from torch import Tensor

MODEL = "timm/resnet18.a1_in1k"
# A picture's height and width. Its features are 256 numbers for each of 5 by 6 cells.
SIZE = (72, 96)

type Features = NDArray[np.uint8]  # (frames, cells, channels)

_BLOCKS = [f"layer{layer}.{block}" for layer in (1, 2, 3) for block in (0, 1)]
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
            layers = self._layers
        import torch

        like = layers["conv1"][0]
        mean, std = (torch.tensor(each, device=like.device)[:, None, None] for each in (_MEAN, _STD))
        features = []
        with torch.inference_mode():
            for batch in torch.from_numpy(pictures).split(_CPU_BATCH if like.is_cpu else _GPU_BATCH):
                grid = _forward(layers, ((batch.to(like.device).permute(0, 3, 1, 2) - mean) / std).to(like.dtype))
                features.append((_LEVELS * grid.float().sqrt()).round().clamp(max=255).byte().flatten(2).mT.cpu())
        return torch.cat(features).contiguous().numpy()

    @cached_property
    def _file(self) -> Path:
        return download(MODEL, "model.safetensors")[0]

    @cached_property
    def _layers(self) -> dict[str, tuple["Tensor", "Tensor"]]:
        """Each convolution's weight and bias, with its batch norm folded in. torchvision is slow to import."""
        import torch
        from safetensors.torch import load_file
        from torch.nn.utils.fusion import fuse_conv_bn_weights

        from topawr.support.devices import own_device

        device, stored = own_device(self._device), load_file(self._file)
        is_fast = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        norms = {"conv1": "bn1"} | {f"{block}.conv{n}": f"{block}.bn{n}" for block in _BLOCKS for n in (1, 2)}
        norms |= {f"{block}.downsample.0": f"{block}.downsample.1" for block in ("layer2.0", "layer3.0")}
        layers = {}
        for name, norm in norms.items():
            mean, variance, scale, shift = (
                stored[f"{norm}.{x}"] for x in ("running_mean", "running_var", "weight", "bias")
            )
            fused = fuse_conv_bn_weights(stored[f"{name}.weight"], None, mean, variance, 1e-5, scale, shift)
            weight, bias = (each.detach().to(device, torch.bfloat16 if is_fast else torch.float32) for each in fused)
            layers[name] = weight.contiguous(memory_format=torch.channels_last), bias
        return layers


def _forward(layers: dict[str, tuple["Tensor", "Tensor"]], pixels: "Tensor") -> "Tensor":
    from torch.nn.functional import conv2d, max_pool2d

    def convolve(name: str, grid: "Tensor", stride: int = 1) -> "Tensor":
        weight, bias = layers[name]
        return conv2d(grid, weight, bias, stride, padding=weight.shape[-1] // 2)

    grid = max_pool2d(convolve("conv1", pixels, 2), 3, 2, 1).relu_()
    for block in _BLOCKS:
        halves = f"{block}.downsample.0" in layers
        skipped = convolve(f"{block}.downsample.0", grid, 2) if halves else grid
        inner = convolve(f"{block}.conv1", grid, 2 if halves else 1).relu_()
        grid = convolve(f"{block}.conv2", inner).add_(skipped).relu_()
    return grid
