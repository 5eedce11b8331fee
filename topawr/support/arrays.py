"""Stretches of frames. Everywhere, a span is its first frame and the frame after its last."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
# True or False for each frame.
type Mask = NDArray[np.bool_]
type Span = tuple[int, int]
# In order and apart.
type Spans = tuple[Span, ...]


def spans_of(mask: Mask) -> Spans:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return tuple((first, stop) for first, stop in edges.tolist())


def mask_of(spans: Iterable[Span], length: int) -> Mask:
    mask = np.zeros(length, bool)
    for first, stop in spans:
        mask[first:stop] = True
    return mask


def frames_of(spans: Iterable[Span]) -> NDArray[np.int64]:
    return np.concatenate([np.arange(first, stop) for first, stop in spans])
