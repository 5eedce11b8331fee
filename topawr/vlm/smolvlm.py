"""SmolVLM2."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel, ProcessorMixin
from transformers.image_utils import SizeDict
from transformers.modeling_outputs import BaseModelOutputWithPooling

from topawr.vlm.family import Family, Layout, split_turn

# The processor's own header states the frame count and duration, which no two prefixes share.
HEADER = "You are provided the following series of frames from a video.\n"


class SmolVLM(Family):
    frames_per_block = 1

    def __init__(self, model: PreTrainedModel, processor: ProcessorMixin, frame_size: int | None) -> None:
        self.model = model
        self.processor = processor
        self.placeholder_id: int = processor.image_token_id
        vision = model.config.vision_config
        token_pixels = vision.patch_size * model.config.scale_factor
        self._side = max(1, min(frame_size or vision.image_size, vision.image_size) // token_pixels)
        self.frame_size: int = self._side * token_pixels
        # The processor takes the frame size from these, and ignores arguments.
        processor.video_processor.max_image_size = {"longest_edge": self.frame_size}
        processor.image_processor.max_image_size = processor.image_processor.size = {"longest_edge": self.frame_size}
        processor.image_processor.do_image_splitting = False
        processor.image_seq_len = self._side**2

    def grid(self, height: int, width: int) -> tuple[int, int]:
        return self._side, self._side

    def shrink(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if frame.shape[:2] == (self.frame_size, self.frame_size):
            return frame
        stock, video = self.processor.video_processor, torch.from_numpy(np.ascontiguousarray(frame))[None]
        small = stock.resize(video.permute(0, 3, 1, 2), SizeDict(**dict(stock.size)), stock.resample)
        return small[0].permute(1, 2, 0).contiguous().numpy()

    def encode(self, frames: NDArray[np.uint8]) -> Tensor:
        video = torch.from_numpy(frames).permute(0, 3, 1, 2)
        inputs = self.processor.video_processor(
            videos=[video], do_resize=False, do_sample_frames=False, return_tensors="pt"
        )
        pixels = inputs["pixel_values"].to(self.model.device)
        features = self.model.model.get_image_features(pixels).pooler_output[0]
        return features.unflatten(0, (len(frames), 1, -1))

    def with_features(self, inputs: dict[str, Any], features: list[Tensor]) -> dict[str, Any]:
        encoded = BaseModelOutputWithPooling(pooler_output=[torch.cat(features)])
        kept = {key: value for key, value in inputs.items() if not key.startswith("pixel_")}
        return kept | {"mm_encoder_outputs": {"image": encoded}}

    def layout(self, times: Sequence[float], grid: tuple[int, int]) -> Layout:
        opening, closing = split_turn(self.processor, self.processor.video_token)
        border, image = self.processor.fake_image_token, self.processor.image_token
        picture = border + self.processor.global_image_token + image * (grid[0] * grid[1]) + border
        blocks = [f"\nFrame from {int(time // 60):02d}:{int(time % 60):02d}:{picture}" for time in times]
        return Layout(opening + HEADER, blocks, "\n\n" + closing)

    def positions(self, ids: Tensor, grid: tuple[int, int]) -> Tensor:
        return torch.arange(len(ids))[None]

    def deep_inputs(self, visual: Tensor, features: Tensor) -> dict[str, object]:
        return {}
