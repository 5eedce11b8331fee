"""The graph of one task, and how far each frame of an episode is from its goals.

Frames are nodes. Steps lead to an episode's next node; hops lead to nodes of other episodes that are close
in joint space and look alike. A stall adds no distance, and a mistake lengthens the way that is left.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, spatial

from topawr.labels.measurement import Key
from topawr.rewards.fitting import Track
from topawr.support.arrays import Array

# The share of the episodes whose endings are taken as goals, when no success is known.
GOAL_SHARE = 1 / 3

# Of this many nearest nodes by joints, a node hops to the few that also look most alike.
_CANDIDATES, _HOPS = 30, 6
_PATCHES = 3
_LOOK_WEIGHT = 2.0
# The arm is still while it stays within this share of a fast step.
_STILL = 0.1
# A hop costs _TOLL + _HOP_COST·gap⁴ steps. Without the toll, chains of short hops go anywhere for nothing.
_TOLL, _HOP_COST = 0.5, 3.0
# No hop skips more of the task than this: an arm back at home looks much as it did at the start.
_MAX_SKIP = 0.4
# An episode with less than this share of the goals' steps has not gone through the whole task.
_SHORTEST = 0.75
# How many times over an ending's distance from the goals is charged to its whole episode.
_SHORTFALL = 2.0
# Beyond this many times the usual starting distance, a frame is simply lost.
_LOST = 1.5


@dataclass(frozen=True)
class _Route:
    """One episode's nodes."""

    # Their places among the track's anchors.
    places: NDArray[np.int64]
    joints: NDArray
    # Steps from the first node.
    walked: Array


class Graph:
    def __init__(self, tracks: Sequence[Track], goals: Collection[Key]) -> None:
        spread = np.concatenate([track.joints for track in tracks]).std(axis=0)
        self._spread = np.maximum(spread, 0.1 * spread.max() + 1e-9)  # a joint that only jitters stays small
        moves = np.concatenate([_moves(track.joints / self._spread) for track in tracks])
        looks = np.concatenate([look_gap(looks_of(track)[1:], looks_of(track)[:-1]) for track in tracks])
        self._still = _STILL * np.quantile(moves, 0.9)
        self._units = [np.median(gaps[moves >= self._still]) + 1e-9 for gaps in (moves, looks)]

        episodes = [self._nodes(track) for track in tracks]
        counts, is_goal = [len(route.places) for route in episodes], np.array([track.key in goals for track in tracks])
        self._shortest = _SHORTEST * np.median(np.array([route.walked[-1] for route in episodes])[is_goal]) + 1e-9
        self._numbers = {track.key: number for number, track in enumerate(tracks)}
        self._owners = np.repeat(np.arange(len(tracks)), counts)
        self._phases = np.concatenate([self._phase(route) for route in episodes])
        self._looks = np.concatenate(
            [looks_of(track)[route.places] for track, route in zip(tracks, episodes, strict=True)]
        )
        self._tree = spatial.KDTree(np.concatenate([route.joints for route in episodes]))
        lasts = np.cumsum(counts) - 1
        self._goals = lasts[is_goal]

        hops = [self._hops(track, route) for track, route in zip(tracks, episodes, strict=True)]
        targets, costs = (np.concatenate(parts) for parts in zip(*hops, strict=True))
        nodes = np.arange(len(self._owners))
        walkers = np.setdiff1d(nodes, lasts)
        steps = np.concatenate([np.diff(route.walked) for route in episodes]) + 1e-6  # an edge of 0 would be no edge
        real = np.isfinite(costs)
        self._sources = np.concatenate([walkers, nodes[np.nonzero(real)[0]]])
        self._targets = np.concatenate([walkers + 1, targets[real]])
        self._costs = np.concatenate([steps, costs[real]])

        distance = self._node_distances(np.full(len(nodes), True))
        starts = distance[lasts - counts + 1]
        self._usual = float(np.median(starts[np.isfinite(starts)]))
        endings = np.minimum((costs + distance[targets]).min(axis=1)[lasts], _LOST * self._usual)
        self._good_ending = np.quantile(endings, GOAL_SHARE)

    def distances(self, track: Track) -> Array:
        """For each anchor, the length in steps of the shortest way to a goal, in the graph without its episode."""
        route = self._nodes(track)
        targets, costs = self._hops(track, route)
        leaving = (costs + self._node_distances(self._others(track.key))[targets]).min(axis=1)
        # It may walk on to any later node before it leaves its episode.
        distance = np.minimum.accumulate((leaving + route.walked)[::-1])[::-1] - route.walked
        distance = np.minimum(distance, _LOST * self._usual)
        # An episode that goes through the motions with an empty hand looks fine until its end, and is one cheap
        # hop from a goal even there. What its ending lacks is therefore spread over all of it.
        shortfall = _SHORTFALL * max(distance[-1] - self._good_ending, 0)
        charge = min(shortfall, max(self._usual - distance[-1], 0))
        distance += charge * self._phase(route)
        return np.interp(np.arange(len(track.anchors)), route.places, distance)

    def _others(self, key: Key) -> NDArray[np.bool_]:
        """Which nodes are not that episode's. If it is the only goal, its last node has to stay."""
        others = self._owners != self._numbers.get(key, -1)
        if not others[self._goals].any():
            others[self._goals] = True
        return others

    def _node_distances(self, present: NDArray[np.bool_]) -> Array:
        kept = present[self._sources] & present[self._targets]
        backwards = self._costs[kept], (self._targets[kept], self._sources[kept])
        edges = sparse.csr_array(backwards, shape=(len(present), len(present)))
        return sparse.csgraph.dijkstra(edges, indices=self._goals[present[self._goals]], min_only=True)

    def _nodes(self, track: Track) -> _Route:
        """A stretch in which the arm is still has a node only at each end, or its frames would crowd out all hops."""
        joints, kept = track.joints / self._spread, [0]
        for place in range(1, len(joints)):
            if np.linalg.norm(joints[place] - joints[kept[-1]]) >= self._still:
                kept += [place - 1, place]
        places = np.unique([*kept, len(joints) - 1])
        looks = looks_of(track)[places]
        # Capped, so that distance counts time spent moving, and a fast move is no longer than a slow one.
        steps = np.minimum(self._gap(_moves(joints[places]), look_gap(looks[1:], looks[:-1])), 1)
        return _Route(places, joints[places], np.append(0.0, steps.cumsum()))

    def _phase(self, route: _Route) -> Array:
        """How much of the task's steps each node has behind it, from 0 to 1."""
        return route.walked / max(route.walked[-1], self._shortest)

    def _hops(self, track: Track, route: _Route) -> tuple[NDArray[np.int64], Array]:
        """(nodes, hops): where they lead, and what they cost. One that is not allowed costs infinity."""
        others = self._others(track.key)
        count = min(_CANDIDATES + int((~others).sum()), len(others))
        apart, near = self._tree.query(route.joints, range(1, count + 1))
        first = np.argsort(~others[near], axis=1, kind="stable")[:, :_CANDIDATES]
        apart, near = (np.take_along_axis(table, first, axis=1) for table in (apart, near))
        looks = looks_of(track)[route.places]
        gaps = self._gap(apart, np.array([look_gap(self._looks[row], x) for row, x in zip(near, looks, strict=True)]))
        gaps[~others[near] | (self._phases[near] - self._phase(route)[:, None] > _MAX_SKIP)] = np.inf
        best = np.argsort(gaps, axis=1)[:, :_HOPS]
        return np.take_along_axis(near, best, axis=1), _TOLL + _HOP_COST * np.take_along_axis(gaps, best, axis=1) ** 4

    def _gap(self, move: Array, look: Array) -> Array:
        """1 is a usual step of a moving arm."""
        return np.sqrt(
            ((move / self._units[0]) ** 2 + _LOOK_WEIGHT * (look / self._units[1]) ** 2) / (1 + _LOOK_WEIGHT)
        )


def looks_of(track: Track) -> NDArray:
    """(anchors, patches, width), from the graph's one camera."""
    (looks,) = track.pictures.values()
    return looks


def look_gap(one: NDArray, other: NDArray) -> Array:
    """The distance of the few patches that differ most."""
    squares = np.square(one.astype(np.float32) - other.astype(np.float32)).sum(axis=-1)
    return np.sqrt(np.partition(squares, -_PATCHES, axis=-1)[..., -_PATCHES:].mean(axis=-1))


def _moves(joints: NDArray) -> Array:
    return np.linalg.norm(np.diff(joints, axis=0), axis=1)
