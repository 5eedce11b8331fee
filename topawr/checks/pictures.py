"""What the checks need to know of a video. It is decoded once, a few frames a second, and the result is cached."""

from dataclasses import dataclass, fields

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.checks import views
from topawr.data.video import Footage
from topawr.support.cache import cached

# Raise it with any change to what is measured.
_CACHE = "pictures-1"
_RATE, _MOST_SAMPLES = 3.0, 2400
# The longest side that is decoded. Then heights and widths: noise cancels in cells, and a thumbnail has the colours.
_DECODED, _CELLS, _THUMBNAIL = 320, (30, 40), (6, 8)
# In pixels: the blur against which a picture's own is measured.
_BLUR = 2.0
# So many of the steepest pixels give the width of a picture's edges.
_STEEPEST = 0.002


@dataclass(frozen=True)
class PictureStats:
    """Each has a value for each sampled frame, except the last."""

    frames: NDArray[np.int64]
    # From 0 to 255, of the picture's brightest parts.
    brightness: NDArray[np.float32]
    # The width of its sharpest edges, as a share of the picture's.
    blur: NDArray[np.float32]
    # In grey levels, since the sample before: in the cell that changed most, and the mean of all cells.
    change: NDArray[np.float32]
    mean_change: NDArray[np.float32]
    # The three numbers of its `views.Overlay` on the first sample.
    overlays: NDArray[np.float32]
    thumbnails: NDArray[np.uint8]
    # The median of the samples in grey, in which whatever moves is gone.
    background: NDArray[np.uint8]


def picture_stats(footage: Footage, fps: float) -> PictureStats:
    # LeRobot makes every second frame a key frame, and those decode without the others.
    stride = 2 * max(1, int(fps / _RATE / 2 + 0.1), len(footage) // (2 * _MOST_SAMPLES)) if fps > 1.5 * _RATE else 1
    frames = np.unique([*range(0, len(footage), stride), len(footage) - 1])
    record = cached(_CACHE, f"{footage.fingerprint}-{stride}", lambda: _measure(footage, frames), required=False)
    return PictureStats(*(record[each.name] for each in fields(PictureStats)))


def _measure(footage: Footage, frames: NDArray[np.int64]) -> NDArray:
    """As one NumPy record."""
    stamps, places = np.unique(footage.stamps[frames], return_inverse=True)
    reduced = [_reduce(picture) for picture in footage.decode(stamps.tolist(), small=_fitting(footage.size))]
    cells, greys, blur = (np.array(column)[places] for column in zip(*reduced, strict=True))
    steps = [np.abs(now - before) for before, now in zip([cells[0], *cells], cells, strict=False)]
    first = views.edges_of(greys[0])
    overlays = [views.overlay(views.edges_of(grey), first) for grey in greys]
    columns: dict[str, NDArray] = {
        "frames": frames,
        "brightness": np.quantile(cells.max(axis=3), 0.99, axis=(1, 2)).astype(np.float32),
        "blur": blur.astype(np.float32),
        "change": np.array([step.max() for step in steps]),
        "mean_change": np.array([step.mean() for step in steps]),
        "overlays": np.array([(each.in_place, each.shifted, each.shift) for each in overlays], np.float32),
        "thumbnails": np.array([_shrunk(each, _THUMBNAIL) for each in cells]).round().astype(np.uint8),
        "background": np.median(greys, axis=0).astype(np.uint8),
    }
    return np.array(tuple(columns.values()), [(name, each.dtype, each.shape) for name, each in columns.items()])


def _reduce(picture: NDArray[np.uint8]) -> tuple[NDArray, NDArray, float]:
    picture = _shrunk(picture, _fitting(picture.shape))  # pictures in Parquet come at their full size
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return _shrunk(picture, _CELLS).astype(np.float32), _shrunk(grey, views.SIZE), _edge_width(grey)


def _edge_width(grey: NDArray) -> float:
    """A blur of σ flattens an edge of width w by r = √(1 + σ²/w²), whatever its contrast. This solves for w."""
    sharp = grey.astype(np.float32)
    before, after = _steepest(sharp), _steepest(cv2.GaussianBlur(sharp, (0, 0), _BLUR))
    return _BLUR / np.sqrt(max((before / (after + 1e-6)) ** 2 - 1, 0.01)) / max(grey.shape)


def _steepest(grey: NDArray) -> float:
    slopes = cv2.magnitude(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)).ravel()
    count = max(1, round(_STEEPEST * len(slopes)))
    if len(steep := slopes[slopes > slopes.max() / 2]) >= count:  # far fewer to sort
        slopes = steep
    return float(np.partition(slopes, -count)[-count:].mean())


def _fitting(size: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1.0, _DECODED / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _shrunk(picture: NDArray, size: tuple[int, int]) -> NDArray:
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)
