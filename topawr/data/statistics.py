"""The statistics that a LeRobot dataset stores, and that a policy is normalised by.

LeRobot's own need torch, and only estimate the quantiles.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from topawr.data.video import Footage

type Stats = dict[str, NDArray]

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
# A camera's statistics come from this many frames of each episode, and from at most this many pixels a side.
_FRAMES, _SIDE = 8, 64


def column_stats(column: NDArray) -> Stats:
    """Exact, for (frames, ...) numbers."""
    values = column.astype(np.float64)
    with np.errstate(invalid="ignore"):  # a column that no policy reads may hold infinity
        stats = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
        quantiles = np.quantile(values, list(_QUANTILES.values()), axis=0)
    return stats | {"count": np.array([len(values)])} | dict(zip(_QUANTILES, quantiles, strict=True))


def camera_stats(footage: Footage) -> Stats:
    """Of each colour, from 0 to 1, with the shape (3, 1, 1)."""
    keys = footage.stamps[np.isin(footage.stamps, footage.key_stamps)]
    choices = keys if len(keys) >= len(footage) / 4 else footage.stamps  # a key frame decodes by itself
    chosen = np.unique(choices[((np.arange(_FRAMES) + 0.5) * len(choices) / _FRAMES).astype(int)])
    step = math.ceil(max(footage.size) / _SIDE)
    pixels = np.stack([picture[::step, ::step] for picture in footage.decode(chosen.tolist(), small=footage.size)])
    return column_stats(pixels.reshape(-1, 3, 1, 1) / 255) | {"count": np.array([len(footage)])}


def pooled(parts: Sequence[Stats], lengths: Sequence[int]) -> Stats:
    """Of several episodes together. Each quantile is only the mean of theirs."""
    stacked = {name: np.array([part[name] for part in parts], float) for name in parts[0]}
    stats = {name: np.average(values, axis=0, weights=lengths) for name, values in stacked.items()}
    variance = np.average(stacked["std"] ** 2 + (stacked["mean"] - stats["mean"]) ** 2, axis=0, weights=lengths)
    ends = {"min": stacked["min"].min(axis=0), "max": stacked["max"].max(axis=0)}
    return stats | ends | {"std": np.sqrt(variance), "count": np.array([sum(lengths)])}
