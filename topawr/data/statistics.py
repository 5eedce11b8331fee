"""The statistics that a LeRobot dataset stores for each episode, and for all of them."""

import numpy as np
from numpy.typing import NDArray

from topawr.data.video import Footage

type Stats = dict[str, NDArray]
# How often each colour has each level: (3, 256).
type Histogram = NDArray[np.float64]

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
# A camera's statistics come from this many frames of each episode, and from about this many pixels a side.
_FRAMES, _SIDE = 8, 100
_LEVELS = np.arange(256) / 255


def column_stats(column: NDArray) -> Stats:
    """Exact, for (frames, ...) numbers."""
    values = column.astype(np.float64)
    with np.errstate(invalid="ignore"):  # a column that no policy reads may hold infinity
        stats = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
        quantiles = np.quantile(values, list(_QUANTILES.values()), axis=0)
    return stats | {"count": np.array([len(values)])} | dict(zip(_QUANTILES, quantiles, strict=True))


def histogram(footage: Footage, frames: NDArray[np.int64]) -> Histogram:
    """It sums to the number of `frames`, so that histograms can be added."""
    stamps = footage.stamps[frames]
    keys = stamps[np.isin(stamps, footage.key_stamps)]
    choices = keys if len(keys) >= len(stamps) / 4 else stamps  # a key frame decodes by itself
    chosen = np.unique(choices[((np.arange(_FRAMES) + 0.5) * len(choices) / _FRAMES).astype(int)])
    step, counts = max(1, max(footage.size) // _SIDE), np.zeros((3, 256))
    for picture in footage.decode(chosen.tolist(), small=footage.size):
        counts += [np.bincount(picture[::step, ::step, colour].ravel(), minlength=256) for colour in range(3)]
    return counts * len(frames) / counts[0].sum()


def camera_stats(counts: Histogram) -> Stats:
    """Of each colour, from 0 to 1."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    mean, seen = shares @ _LEVELS, shares > 0
    stats = {
        "min": _LEVELS[seen.argmax(axis=1)],
        "max": _LEVELS[-1 - seen[:, ::-1].argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (_LEVELS - mean[:, None]) ** 2).sum(axis=1)),
    } | {name: _LEVELS[(shares.cumsum(axis=1) >= q).argmax(axis=1)] for name, q in _QUANTILES.items()}
    return {name: x[:, None, None] for name, x in stats.items()} | {"count": np.array([round(counts[0].sum())])}
