"""Measures the motion of a recording's episodes. It reads only the files that are on this disk."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from numpy.typing import NDArray

from topawr.data.arm import Arm, read_arm
from topawr.data.choose import colour_cameras
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.interventions import take_overs
from topawr.labels.motion import Motion
from topawr.motion.grasps import firm_grasps, last_release, regrasps
from topawr.motion.loops import find_detours
from topawr.motion.scene import settled_from
from topawr.motion.stops import REST_S, Pace, bridges_through, find_stops
from topawr.support.arrays import Spans
from topawr.support.errors import EpisodeError
from topawr.support.threads import threads

_THREADS = 4
# As a share of how far an arm may move in a rest.
_SAME_POSE = 0.1


def measure_motion(dataset: Dataset, episodes: Sequence[Episode]) -> dict[int, Motion]:
    """By episode. One whose joints cannot be read is left out."""
    arm = read_arm(dataset, episodes)
    if not arm.poses:
        return {}
    readable = {episode.index: episode for episode in episodes if episode.index in arm.poses}
    pace, cameras = Pace.of(arm, dataset.fps), colour_cameras(dataset)
    grasps, taken = firm_grasps(arm, dataset.fps), take_overs(dataset, readable.values())
    misses: dict[int, list[int]] = defaultdict(list)
    for regrasp in regrasps(arm, readable):
        misses[regrasp.episode] += regrasp.tries[:-1]

    def measure(index: int) -> Motion:
        motion = _timing(arm, readable[index], pace, cameras)
        return replace(motion, grasps=grasps[index], misses=tuple(misses[index]), take_overs=taken.get(index))

    with threads(_THREADS) as pool:
        return dict(zip(readable, pool.map(measure, readable), strict=True))


def _timing(arm: Arm, episode: Episode, pace: Pace, cameras: Sequence[str]) -> Motion:
    index, states = episode.index, arm.states(episode.index)
    stops = _once_settled(find_stops(arm, index, pace), episode, cameras, arm.poses[index], pace)
    bridges = tuple(frame for span in stops for frame in bridges_through(span, states, pace))
    return Motion(stops, bridges, find_detours(arm, index, pace), release=last_release(arm, index))


def _once_settled(stops: Spans, episode: Episode, cameras: Sequence[str], poses: NDArray, pace: Pace) -> Spans:
    """Each stop from when the scene is at rest too. Before the arm's first move, the task has not begun."""
    rests = [(first, stop) for first, stop in stops if first > 0 and stop - first > REST_S * episode.fps]
    settled = {first: first for first, _ in stops}
    for camera in cameras if rests else ():
        with suppress(EpisodeError):
            footage = episode.footage(camera)
            for first, stop in rests:
                settled[first] = max(
                    settled[first], settled_from(footage, (first, stop), poses, _SAME_POSE * pace.rest)
                )
    return tuple((settled[first], stop) for first, stop in stops if stop - settled[first] > 1)
