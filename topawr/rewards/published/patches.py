"""What a frame looks like, patch by patch, to DINOv2. A small object would vanish in a mean."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.data.video import Footage
from topawr.support.cache import cached
from topawr.support.downloads import download, download_weights, hide_loading_bars
from topawr.support.errors import TopawrError, first_line

MODEL = "facebook/dinov2-small"

# Height and width: 8 by 11 patches.
_SIZE = (112, 154)
# A random projection to this width keeps distances, and 500 episodes in half a gigabyte.
_WIDTH = 64
_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class PatchEncoder:
    def __init__(self, device: str | None) -> None:
        self._device = device

    def __call__(self, footage: Footage, frames: NDArray[np.int64]) -> NDArray[np.float16]:
        """(frames, patches, width)."""
        chunks = np.array_split(frames, -(-len(frames) // 32))
        folder, name = f"patches-{self.revision[:8]}", f"{footage.fingerprint}-{len(frames)}"
        return cached(folder, name, lambda: np.concatenate([self._encode(footage.read(chunk)) for chunk in chunks]))

    @cached_property
    def revision(self) -> str:
        return download(MODEL, "config.json")[0].parent.name

    def _encode(self, frames: NDArray[np.uint8]) -> NDArray[np.float16]:
        import torch

        small = np.stack([cv2.resize(frame, _SIZE[::-1], interpolation=cv2.INTER_AREA) for frame in frames])
        pixels = torch.tensor((small / 255 - _MEAN) / _STD, dtype=torch.float32).permute(0, 3, 1, 2)
        with torch.inference_mode():
            patches = self._model(pixels.to(self._model.device)).last_hidden_state[:, 1:].cpu().numpy()
        projection, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(patches.shape[-1], _WIDTH)))
        return (patches @ projection).astype(np.float16)

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModel

        from topawr.support.devices import choose_device

        hide_loading_bars()
        device = choose_device(self._device)
        download_weights(MODEL)
        try:
            return AutoModel.from_pretrained(MODEL).to(device).eval()
        except OSError as error:
            raise TopawrError(
                f"Cannot load {MODEL}: {first_line(error)}.", "Its first use needs a connection."
            ) from error
