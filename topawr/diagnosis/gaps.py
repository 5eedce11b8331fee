"""Places at which few demonstrations begin. All are in pixels of one picture, as arrays of (count, 2)."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree, QhullError

from topawr.diagnosis.objects import LEAST_EPISODES, Place

# One demonstration does not teach a place, so the distance to this many counts.
_NEIGHBOURS = 2
# A place is in a gap if it is further from the demonstrations than this share of them are from each other.
_USUAL = 0.9
# A group of failures reaches so many such distances from its middle.
_GROUP = 2.0


def in_gaps(demonstrated: NDArray, places: NDArray) -> NDArray[np.bool_]:
    if len(demonstrated) < LEAST_EPISODES or not len(places):
        return np.zeros(len(places), bool)
    return loneliness(demonstrated, places) > _spacing(demonstrated)


def loneliness(demonstrated: NDArray, places: NDArray) -> NDArray[np.float64]:
    """For each place: how far the nearest demonstrations are."""
    return KDTree(demonstrated).query(places, _NEIGHBOURS)[0].mean(axis=1)


def largest_group(demonstrated: NDArray, places: NDArray) -> tuple[Place, float]:
    """The middle and the radius of the ring that holds most of `places`."""
    spacing = _spacing(demonstrated)
    group = places[max(KDTree(places).query_ball_point(places, _GROUP * spacing), key=len)]
    middle = group.mean(axis=0)
    return middle, float(np.linalg.norm(group - middle, axis=1).max() + spacing / 2)


def emptiest(demonstrated: NDArray) -> Place | None:
    """The place between the demonstrations that is furthest from all of them. Beyond them the arm may not reach."""
    try:
        outline = Delaunay(demonstrated)
    except (QhullError, ValueError):  # too few, or all on one line
        return None
    low, high = demonstrated.min(axis=0), demonstrated.max(axis=0)
    grid = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
    inside = grid[outline.find_simplex(grid) >= 0]
    if not len(inside):
        return None
    place = inside[KDTree(demonstrated).query(inside)[0].argmax()]
    return place if in_gaps(demonstrated, place[None])[0] else None


def _spacing(demonstrated: NDArray) -> float:
    to_others = KDTree(demonstrated).query(demonstrated, _NEIGHBOURS + 1)[0][:, 1:].mean(axis=1)
    return max(2.0, float(np.quantile(to_others, _USUAL)))
