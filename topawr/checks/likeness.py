"""Tells which live picture is which of the demonstrations' views. The light and the objects may have changed."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from topawr.checks.views import SIZE, edges_of, overlay

type Pictures = Mapping[str, NDArray]

# Likenesses. One camera on two days has about 0.6, two cameras over one table up to 0.45, and two rooms about 0.15.
ALIKE, SOMEWHAT_ALIKE = 0.4, 0.25
# One way of pairing them is better than another from this difference in their sums.
_CLEARLY = 0.2
_PATCHES = (8, 6)
_NEVER = -100.0


def likeness(one: NDArray, other: NDArray) -> float:
    """1 for the same picture. Their edges count twice as much as where their colours lie."""
    greys = (cv2.cvtColor(_shrunk(picture, SIZE[::-1]), cv2.COLOR_RGB2GRAY) for picture in (one, other))
    edges = overlay(*map(edges_of, greys)).shifted
    return (2 * edges + float(_colours(one) @ _colours(other))) / 3


def sure_matches(views: Pictures, live: Pictures) -> dict[str, str]:
    """For each view that can be told: which live picture it is."""
    scores = _scores(views, live)
    best, pairs = _best(scores)
    sure = []
    for view, picture in pairs:
        without = scores.copy()
        without[view, picture] = _NEVER
        if scores[view, picture] >= ALIKE and best - _best(without)[0] >= _CLEARLY:
            sure.append((view, picture))
    # A camera on the arm sees something else in each pose, so it may be known only as the one that is left.
    if 0 < len(sure) == len(views) - 1 == len(live) - 1 and all(scores[pair] >= SOMEWHAT_ALIKE for pair in pairs):
        sure = pairs
    return {list(views)[view]: list(live)[picture] for view, picture in sure}


def better_matches(views: Pictures, live: Pictures) -> dict[str, str]:
    """`live` has a picture under each view's key, and may have others. Returns the views that clearly fit another."""
    scores = _scores(views, live)
    best, pairs = _best(scores)
    as_named = sum(scores[row, list(live).index(key)] for row, key in enumerate(views))
    found = {list(views)[view]: list(live)[picture] for view, picture in pairs}
    return {key: source for key, source in found.items() if key != source} if best - as_named >= _CLEARLY else {}


def _scores(views: Pictures, live: Pictures) -> NDArray:
    scores = [likeness(view, picture) for view in views.values() for picture in live.values()]
    return np.reshape(scores, (len(views), len(live)))


def _best(scores: NDArray) -> tuple[float, list[tuple[int, int]]]:
    rows, columns = linear_sum_assignment(scores, maximize=True)
    return float(scores[rows, columns].sum()), list(zip(rows.tolist(), columns.tolist(), strict=True))


def _colours(picture: NDArray) -> NDArray:
    patches = _shrunk(picture, _PATCHES).astype(float)
    patches -= patches.mean(axis=(0, 1))
    return patches.ravel() / (np.linalg.norm(patches) + 1e-9)


def _shrunk(picture: NDArray, size: tuple[int, ...]) -> NDArray:
    return cv2.resize(np.ascontiguousarray(picture), size, interpolation=cv2.INTER_AREA)
