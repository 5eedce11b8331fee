"""Finds the task's object in a first frame. It is the thing that begins in different places, and is then taken away.

That shows its colours in the demonstrations. By those it is also found in a trial in which it never moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

# Pictures are compared at this width.
WIDTH = 160
# Fewer episodes do not show what the empty table looks like.
LEAST_EPISODES = 5
# A pixel differs from a picture if it is this many levels from all of that picture's pixels within this window.
_LEVELS, _WINDOW = 10, np.ones((5, 5), np.uint8)
# Levels in one bin of the colour table: of the brightness, and of each of the two hues.
_BINS = np.array([10, 8, 8])
_COLOURS = (8, 32, 32)
_BLUR_PIXELS = 2.0
# Shares of the usual peak at which the object is there at all, and of this peak at which it ends.
_PRESENT, _EDGE = 0.2, 0.3
# It is the object if it holds this share of all that looks like it, and this share of it is gone at the end...
_ALONE, _GONE = 0.45, 0.5
# ...in this share of the demonstrations.
_AGREEMENT = 0.7

# From the left and from the top, in pixels of a picture that is `WIDTH` wide.
type Place = NDArray[np.float64]


@dataclass(frozen=True)
class ObjectFinder:
    # The usual red, green and blue of the first frames, and their median picture.
    light: NDArray
    background: NDArray
    # For each colour: how much it speaks for the object.
    colours: NDArray
    least_peak: float = 0.0
    # The share of the demonstrations in which it found one thing, which was then taken away.
    agreement: float = 0.0

    @classmethod
    def fit(cls, firsts: Sequence[NDArray], lasts: Sequence[NDArray]) -> Self | None:
        """From each demonstration's first and last picture. None if they do not show one object."""
        if len(firsts) < LEAST_EPISODES:
            return None
        light = np.median(firsts, axis=(0, 1, 2))
        before, after = ([_colours_of(picture, light) for picture in pictures] for pictures in (firsts, lasts))
        background = np.median(before, axis=0).astype(np.uint8)
        gone = [_differs(first, last) for first, last in zip(before, after, strict=True)]
        taken = np.array([_count(x[mask & _differs(x, background)]) for x, mask in zip(before, gone, strict=True)])
        share_taken = taken.sum(axis=0) / (_count(np.array(before)) + len(before))
        finder = cls(light, background, share_taken**2 * (taken > 0).mean(axis=0))

        evidence = [finder._evidence(first) for first in firsts]
        least_peak = _PRESENT * float(np.median([seen.max() for seen in evidence]))
        agrees = [seen.max() > least_peak and _is_taken(seen, mask) for seen, mask in zip(evidence, gone, strict=True)]
        agreement = float(np.mean(agrees))
        return replace(finder, least_peak=least_peak, agreement=agreement) if agreement >= _AGREEMENT else None

    def find(self, picture: NDArray) -> Place | None:
        evidence = self._evidence(picture)
        if evidence.max() <= self.least_peak:
            return None
        moments = cv2.moments(_strongest(evidence))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    def _evidence(self, picture: NDArray) -> NDArray:
        colours = _colours_of(picture, self.light)
        evidence = self.colours[_bins(colours)] * _differs(colours, self.background)
        return cv2.GaussianBlur(evidence.astype(np.float32), (0, 0), _BLUR_PIXELS)


def _is_taken(evidence: NDArray, gone: NDArray) -> bool:
    blob = _strongest(evidence)
    return bool(blob.sum() >= _ALONE * evidence.sum() and blob[gone].sum() >= _GONE * blob.sum())


def _strongest(evidence: NDArray) -> NDArray:
    """The evidence in the patch around its peak, and 0 elsewhere."""
    _, patches = cv2.connectedComponents((evidence >= _EDGE * evidence.max()).astype(np.uint8))
    return evidence * (patches == patches.flat[evidence.argmax()])


def _colours_of(picture: NDArray, light: NDArray) -> NDArray:
    """Lab colours in the usual light. Brightness counts less, or a shadow would pass for a thing."""
    relit = picture * light / np.maximum(np.median(picture, axis=(0, 1)), 1)
    colours = cv2.cvtColor(relit.clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2LAB)
    return colours // np.array([4, 1, 1], np.uint8)


def _differs(picture: NDArray, other: NDArray) -> NDArray[np.bool_]:
    lowest, highest = cv2.erode(other, _WINDOW), cv2.dilate(other, _WINDOW)
    return np.maximum(cv2.subtract(lowest, picture), cv2.subtract(picture, highest)).max(axis=2) > _LEVELS


def _bins(colours: NDArray) -> NDArray[np.intp]:
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(colours // _BINS, -1, 0)), _COLOURS))


def _count(colours: NDArray) -> NDArray:
    return np.bincount(_bins(colours).ravel(), minlength=np.prod(_COLOURS))
