"""Draws where the trials began. Shapes differ as well as colours, for those who see few colours."""

from collections.abc import Mapping
from itertools import batched

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.diagnosis.objects import Place
from topawr.trials.trials import Trial

_WHITE, _BLACK, _BLUE, _RED, _YELLOW = (255, 255, 255), (0, 0, 0), (70, 170, 255), (255, 70, 60), (255, 220, 0)
# How many times larger than the small pictures: the map, and each first frame.
_MAP_ZOOM, _FRAME_ZOOM = 5, 1.5
_FRAMES_IN_A_ROW, _MOST_FRAMES = 5, 30
_LEGEND_HEIGHT = 34


def draw_map(
    usual: NDArray, demonstrated: NDArray, trials: Mapping[Trial, Place], gap: tuple[Place, float] | None
) -> NDArray[np.uint8]:
    """`gap` is a ring's middle and radius."""
    picture = _zoomed(usual, _MAP_ZOOM)
    if gap:
        cv2.circle(picture, _point(gap[0]), round(gap[1] * _MAP_ZOOM), _YELLOW, 3, cv2.LINE_AA)
    for place in demonstrated:
        _dot(picture, _point(place))
    for trial, place in sorted(trials.items(), key=lambda item: not item[0].succeeded):
        x, y = _point(place)
        _mark(picture, (x, y), trial.succeeded)
        if not trial.succeeded:
            _write(picture, str(trial.position + 1), (x + 11, y + 5))

    legend, middle = np.full((_LEGEND_HEIGHT, picture.shape[1], 3), 40, np.uint8), _LEGEND_HEIGHT // 2
    _dot(legend, (20, middle))
    _mark(legend, (190, middle), True)
    _mark(legend, (310, middle), False)
    texts = {20: "demonstration", 190: "success", 310: "failure, with its position"}
    if gap:
        cv2.circle(legend, (570, middle), 10, _YELLOW, 2, cv2.LINE_AA)
        texts[570] = "few demonstrations"
    for left, text in texts.items():
        _write(legend, text, (left + 16, middle + 5))
    return np.vstack([picture, legend])


def draw_first_frames(firsts: Mapping[Trial, NDArray], usual: NDArray | None) -> NDArray[np.uint8]:
    """The failures first, after the demonstrations' `usual` view."""
    trials = sorted(firsts, key=lambda trial: (trial.succeeded, trial.position))[:_MOST_FRAMES]
    size = firsts[trials[0]].shape[1::-1]
    titled = {"demonstrations": cv2.resize(usual, size)} if usual is not None else {}
    titled |= {f"{x.position + 1}: {'success' if x.succeeded else 'FAILURE'}": firsts[x] for x in trials}
    panels = [_zoomed(picture, _FRAME_ZOOM) for picture in titled.values()]
    for title, panel in zip(titled, panels, strict=True):
        _write(panel, title, (6, 18))
    panels += [np.zeros_like(panels[0])] * (-len(panels) % min(len(panels), _FRAMES_IN_A_ROW))
    return np.vstack([np.hstack(row) for row in batched(panels, _FRAMES_IN_A_ROW)])


def as_jpeg(picture: NDArray) -> bytes:
    return cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def _zoomed(picture: NDArray, zoom: float) -> NDArray:
    return cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)


def _point(place: Place) -> tuple[int, int]:
    x, y = ((place + 0.5) * _MAP_ZOOM).round().astype(int).tolist()
    return x, y


def _dot(picture: NDArray, point: tuple[int, int]) -> None:
    for colour, radius in ((_BLACK, 6), (_WHITE, 4)):
        cv2.circle(picture, point, radius, colour, cv2.FILLED, cv2.LINE_AA)


def _mark(picture: NDArray, point: tuple[int, int], is_success: bool) -> None:
    shape, colour = (cv2.MARKER_SQUARE, _BLUE) if is_success else (cv2.MARKER_TILTED_CROSS, _RED)
    for ink, thickness in ((_BLACK, 5), (colour, 2)):
        cv2.drawMarker(picture, point, ink, shape, 13, thickness, cv2.LINE_AA)


def _write(picture: NDArray, text: str, corner: tuple[int, int]) -> None:
    for colour, thickness in ((_BLACK, 3), (_WHITE, 1)):
        cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, thickness, cv2.LINE_AA)
