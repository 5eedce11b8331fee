"""Smaller pictures. The checkpoint shrinks full-size frames itself, with LeRobot's own parts."""

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from numpy.typing import NDArray
from torch.nn import functional

from topawr.policies.checkpoint import processor_settings
from topawr.support.errors import TopawrError
from topawr.training.policy import CHUNKED

# Height and width.
type Size = tuple[int, int]


def chosen_size(config: PreTrainedConfig, longer_side: int | None, recorded: Size) -> Size | None:
    """The size that the policy sees, or None for the `recorded` one. A fine-tuned policy keeps its own."""
    if config.type not in CHUNKED:
        if longer_side:
            raise TopawrError(
                f"image_size is for act, diffusion and keypoint. {config.type} resizes its pictures itself.",
                "Set image_size=null.",
            )
        return None
    scale = (longer_side or max(recorded)) / max(recorded)
    wanted = (max(1, round(recorded[0] * scale)), max(1, round(recorded[1] * scale))) if scale < 1 else None
    if config.type != "act" and (config.resize_shape or config.pretrained_path):
        if wanted and wanted != config.resize_shape:
            raise TopawrError(
                "This policy's picture size is already fixed, by policy.path or policy.resize_shape.",
                "Set image_size=null.",
            )
        return config.resize_shape
    return _parents_size(str(config.pretrained_path)) if config.pretrained_path and not longer_side else wanted


def shrink(frame: NDArray[np.uint8], size: Size | None) -> NDArray[np.uint8]:
    """As the checkpoint does, to within the rounding to bytes."""
    if size is None:
        return frame
    picture = torch.from_numpy(np.ascontiguousarray(frame))[None].permute(0, 3, 1, 2)
    return functional.interpolate(picture, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()


def _parents_size(parent: str) -> Size | None:
    size = processor_settings(parent, "image_crop_resize_processor").get("resize_size")
    return (size[0], size[1]) if size else None
