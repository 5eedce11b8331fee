"""Compares where two pictures were taken from. It goes by their edges, which another light leaves in place."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

# Height and width of the grey pictures that are compared.
SIZE = (72, 96)
# Grey levels a pixel. Steeper edges all count alike, so that one bright object does not outweigh the room.
_STEEP = 3.0
_MOST_SHIFT = 0.3
_SHIFTS = np.hypot(fft.fftfreq(SIZE[0])[:, None] * SIZE[0] / SIZE[1], fft.fftfreq(SIZE[1]))

type Edges = NDArray[np.complex64]


@dataclass(frozen=True)
class Overlay:
    """Correlations of two pictures' edges, where 1 is the same picture."""

    in_place: float
    shifted: float
    # The shift that fits best, as a share of the picture's width.
    shift: float


def edges_of(grey: NDArray) -> Edges:
    """The spectrum of the picture's slopes, at a length of 1."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
    slopes = cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8) + 1j * cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
    slopes /= np.abs(slopes) + _STEEP
    return fft.fft2(slopes / (np.linalg.norm(slopes) + 1e-9)).astype(np.complex64)


def overlay(one: Edges, other: Edges) -> Overlay:
    fits = fft.ifft2(one * other.conj()).real
    best = np.where(_SHIFTS <= _MOST_SHIFT, fits, -1).argmax()
    return Overlay(float(fits[0, 0]), float(fits.flat[best]), float(_SHIFTS.flat[best]))
