"""Qwen3-VL, dense and mixture-of-experts."""

from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import InterpolationMode, resize
from transformers import PreTrainedModel, ProcessorMixin

from topawr.episodes.video import Frames
from topawr.vlm.family import Layout, split_turn

_VIDEO_TOKEN_TYPE = 2


class Qwen3VL:
    def __init__(self, model: PreTrainedModel, processor: ProcessorMixin, frame_size: int | None) -> None:
        self.model = model
        self.processor = processor
        self.frame_size = frame_size or 640
        self.frames_per_block: int = processor.video_processor.temporal_patch_size
        self.placeholder_id: int = processor.video_token_id
        self._merge: int = processor.video_processor.merge_size
        self._token_pixels: int = processor.video_processor.patch_size * self._merge

    def grid(self, height: int, width: int) -> tuple[int, int]:
        scale = min(1.0, self.frame_size / max(height, width)) / self._token_pixels
        return max(1, round(height * scale)), max(1, round(width * scale))

    def encode(self, frames: Frames) -> Tensor:
        rows, columns = self.grid(*frames.shape[1:3])
        # The processor would shrink frames as the clip grows; a frame must look the same in every prefix.
        size = [rows * self._token_pixels, columns * self._token_pixels]
        video = resize(torch.from_numpy(frames).permute(0, 3, 1, 2), size, InterpolationMode.BICUBIC)
        inputs = self.processor.video_processor(
            videos=[video.contiguous()],
            do_resize=False,
            do_sample_frames=False,
            cap_pixels_per_frame=False,
            return_tensors="pt",
        ).to(self.model.device)
        output = self.model.model.get_video_features(inputs["pixel_values_videos"], inputs["video_grid_thw"])
        depths = [output.pooler_output, *output.deepstack_features]
        return torch.stack([depth[0].unflatten(0, (-1, rows * columns)) for depth in depths], dim=1)

    def layout(self, times: Sequence[float], grid: tuple[int, int]) -> Layout:
        start, end = self.processor.vision_start_token, self.processor.vision_end_token
        opening, closing = split_turn(self.processor, self.processor.video_token)
        picture = start + self.processor.video_token * (grid[0] * grid[1]) + end
        middles = [(block[0] + block[-1]) / 2 for block in batched(times, self.frames_per_block)]
        # Each block has its own markers, so the template's outer pair goes.
        blocks = [f"<{middle:.1f} seconds>{picture}" for middle in middles]
        return Layout(opening.removesuffix(start), blocks, closing.removeprefix(end))

    def positions(self, ids: Tensor, grid: tuple[int, int]) -> Tensor:
        visual = ids == self.placeholder_id
        blocks = int(visual.sum()) // (grid[0] * grid[1])
        patches = torch.tensor([[blocks, grid[0] * self._merge, grid[1] * self._merge]])
        types = visual[None].int() * _VIDEO_TOKEN_TYPE
        return self.model.model.get_rope_index(ids[None], types, video_grid_thw=patches)[0]

    def deep_inputs(self, visual: Tensor, features: Tensor) -> dict[str, object]:
        return {"visual_pos_masks": visual[None], "deepstack_visual_embeds": list(features)}
