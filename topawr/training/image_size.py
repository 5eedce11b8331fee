"""Smaller pictures. The checkpoint shrinks full-size frames itself, with LeRobot's own parts.

Every loader process imports this, so it must not import LeRobot.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

# Height and width.
type Size = tuple[int, int]


def shrink(frame: NDArray[np.uint8], size: Size | None) -> NDArray[np.uint8]:
    """As the checkpoint does, to within the rounding to bytes."""
    if size is None:
        return frame
    picture = torch.from_numpy(np.ascontiguousarray(frame))[None].permute(0, 3, 1, 2)
    return functional.interpolate(picture, size, mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
