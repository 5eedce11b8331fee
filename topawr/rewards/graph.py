"""Graph progress, after PRIME (arXiv 2610.23769): the shortest way to a good ending, through any episode.

Frames are nodes. Steps lead to an episode's next frame; hops lead to frames of any episode that are close
in joint space and look alike. A stall adds no distance, and a mistake lengthens the way that is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, spatial

from topawr.weighting.advantage import Array

SAMPLE_FPS = 4.0
# The share of the episodes whose endings are taken as goals.
GOAL_SHARE = 1 / 3

# Of this many nearest frames by joints, a node hops to the few that also look most alike.
_CANDIDATES, _HOPS = 30, 6
_PATCHES = 3
_LOOK_WEIGHT = 2.0
# A hop costs _TOLL + _HOP_COST·gap⁴ steps. Without the toll, chains of short hops go anywhere for nothing.
_TOLL, _HOP_COST = 0.5, 3.0
# No hop skips more of an episode than this: an arm back at home looks much as it did at the start.
_MAX_SKIP = 0.4
# How many times over an ending's distance from the goals is charged to its whole episode.
_SHORTFALL = 2.0
# Beyond this many times the usual starting distance, a frame is simply lost.
_LOST = 1.5
_REFERENCE_ENDINGS = 150


@dataclass(frozen=True)
class Track:
    """One episode's nodes."""

    # (nodes, joints) and (nodes, patches, width).
    joints: NDArray
    patches: NDArray


def agreeing_endings(tracks: Sequence[Track]) -> list[int]:
    """The episodes whose last frames agree most: successes end alike, and failures each in their own way."""
    endings = np.stack([track.patches[-1] for track in tracks])
    references = endings[:: -(-len(endings) // _REFERENCE_ENDINGS)]  # keeps the cost linear
    nearest = max(1, round(len(references) * GOAL_SHARE)) + 1
    spread = [np.sort(_look_gap(references, ending))[:nearest].mean() for ending in endings]
    return best_share(-np.array(spread))


def best_share(scores: Array) -> list[int]:
    return sorted(np.argsort(-scores)[: max(1, round(len(scores) * GOAL_SHARE))].tolist())


def distances(tracks: Sequence[Track], goals: Sequence[int]) -> list[Array]:
    """For each node, the length in steps of the shortest way to the end of one of the `goals` episodes."""
    lasts = np.cumsum([len(track.joints) for track in tracks]) - 1
    distance = sparse.csgraph.dijkstra(_reversed_edges(tracks, lasts), indices=lasts[list(goals)], min_only=True)
    starts = np.append(0, lasts[:-1] + 1)
    usual = float(np.median(distance[starts][np.isfinite(distance[starts])]))
    distance = np.minimum(distance, _LOST * usual)
    # An episode that goes through the motions with an empty hand looks fine until its end, and is one cheap
    # hop from a goal even there. What its ending lacks is therefore spread over all of it.
    endings = distance[lasts]
    shortfall = _SHORTFALL * np.maximum(endings - np.quantile(endings, GOAL_SHARE), 0)
    charges = np.minimum(shortfall, np.maximum(usual - endings, 0))
    pieces = np.split(distance, starts[1:])
    return [piece + np.linspace(0, charge, len(piece)) for piece, charge in zip(pieces, charges, strict=True)]


def _reversed_edges(tracks: Sequence[Track], lasts: NDArray[np.int64]) -> sparse.csr_array:
    joints = np.concatenate([track.joints for track in tracks])
    spread = joints.std(axis=0)
    joints = joints / np.maximum(spread, 0.1 * spread.max() + 1e-9)  # a joint that only jitters stays small
    patches = np.concatenate([track.patches for track in tracks])
    nodes = np.arange(len(joints))
    walkers = np.setdiff1d(nodes, lasts)

    moves = np.linalg.norm(joints[walkers + 1] - joints[walkers], axis=1)
    looks = np.concatenate([_look_gap(track.patches[1:], track.patches[:-1]) for track in tracks])
    moving = moves >= 0.1 * np.quantile(moves, 0.9)
    units = np.median(moves[moving]) + 1e-9, np.median(looks[moving]) + 1e-9

    def gap(move: Array, look: Array) -> Array:
        """1 is a usual step of a moving arm."""
        return np.sqrt(((move / units[0]) ** 2 + _LOOK_WEIGHT * (look / units[1]) ** 2) / (1 + _LOOK_WEIGHT))

    # Capped, so that distance counts time spent moving, and a fast move is no longer than a slow one.
    steps = np.minimum(gap(moves, looks), 1) + 1e-6
    walked = np.zeros(len(nodes))
    walked[walkers + 1] = steps
    phase = np.concatenate([w.cumsum() / w.sum() for w in np.split(walked, lasts[:-1] + 1)])

    apart, others = spatial.KDTree(joints).query(joints, min(_CANDIDATES + 1, len(nodes)))
    gaps = gap(apart, np.array([_look_gap(patches[row], patches[node]) for node, row in enumerate(others)]))
    ahead = others - nodes[:, None]
    is_step = (ahead == 0) | ((ahead == 1) & np.isin(nodes, walkers)[:, None])
    gaps[is_step | (phase[others] - phase[:, None] > _MAX_SKIP)] = np.inf
    best = np.argsort(gaps, axis=1)[:, :_HOPS]
    hops = _TOLL + _HOP_COST * np.take_along_axis(gaps, best, axis=1).ravel() ** 4
    sources = np.concatenate([walkers, np.repeat(nodes, best.shape[1])])
    targets = np.concatenate([walkers + 1, np.take_along_axis(others, best, axis=1).ravel()])
    costs = np.concatenate([steps, hops])
    real = np.isfinite(costs)
    return sparse.csr_array((costs[real], (targets[real], sources[real])), shape=(len(nodes), len(nodes)))


def _look_gap(one: NDArray, other: NDArray) -> Array:
    """The distance of the few patches that differ most."""
    squares = np.square(one.astype(np.float32) - other).sum(axis=-1)
    return np.sqrt(np.partition(squares, -_PATCHES, axis=-1)[..., -_PATCHES:].mean(axis=-1))
