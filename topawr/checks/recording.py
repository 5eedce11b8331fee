"""Reads what the checks look at: each episode's cameras, joints and timestamps."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from topawr.checks.pictures import PictureStats, picture_stats
from topawr.data.arm import Arm, read_arm
from topawr.data.choose import colour_cameras
from topawr.data.dataset import Dataset
from topawr.data.doubts import DARK
from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.labels.findings import CAMERA_FAULTS, Finding, seconds_of
from topawr.support.console import progress_bar
from topawr.support.errors import EpisodeError
from topawr.support.threads import threads

_MOST_THREADS = 16
# A picture is dim if its brightest parts are below this share of their usual level.
_DIM = 0.35
# A camera counts as fixed if most frames of an episode are at least this much like its first, from 0 to 1.
_FIXED = 0.45


@dataclass(frozen=True)
class Video:
    """One camera's part of one episode."""

    episode: Episode
    footage: Footage
    stats: PictureStats

    def seconds(self, first: int, stop: int) -> tuple[float, float] | None:
        """Of these samples, from midway to the one before until midway to the next. None if they are all."""
        frames = self.stats.frames
        if first == 0 and stop == len(frames):
            return None
        start = (frames[max(first - 1, 0)] + frames[first] + 1) // 2
        end = (frames[stop - 1] + frames[min(stop, len(frames) - 1)]) // 2
        times = self.footage.times
        return round(float(times[start]), 2), round(float(times[end]) + 1 / self.episode.fps, 2)


@dataclass(frozen=True)
class Recording:
    episodes: dict[int, Episode]
    # By camera and episode; and why a video is not among them.
    videos: dict[str, dict[int, Video]]
    unreadable: dict[tuple[str, int], str]
    arm: Arm
    # What the checks before this one found, so that a fault is named once.
    found: list[Finding] = field(default_factory=list)

    @cached_property
    def by_task(self) -> list[list[int]]:
        tasks: dict[str, list[int]] = {}
        for index, episode in self.episodes.items():
            tasks.setdefault(episode.task, []).append(index)
        return list(tasks.values())

    def seconds(self, index: int, first: int, stop: int) -> tuple[float, float]:
        return seconds_of((first, stop), self.episodes[index].fps)

    def earlier(self, index: int, kinds: Collection[str], subject: str | None = None) -> Iterator[Finding]:
        for each in self.found:
            if each.episode == index and each.kind in kinds and subject in (None, each.subject):
                yield each

    def covered(self, index: int, kinds: Collection[str], subject: str | None = None, margin: float = 0) -> NDArray:
        """For each frame, whether an earlier finding of these kinds is within `margin` seconds of it."""
        episode = self.episodes[index]
        times, covered = np.arange(episode.length) / episode.fps, np.zeros(episode.length, bool)
        for each in self.earlier(index, kinds, subject):
            start, end = each.seconds or (0, np.inf)
            covered |= (start - margin <= times) & (times < end + margin)
        return covered

    def is_dim(self, camera: str, index: int) -> NDArray[np.bool_]:
        """For each sample. In such a picture, neither a change nor a blur would show."""
        return self.videos[camera][index].stats.brightness < max(DARK, _DIM * self._brightness[camera])

    def stands_still(self, camera: str) -> bool:
        """Not so a camera on the arm, whatever its name."""
        return self.steadiness(camera) >= _FIXED

    def steadiness(self, camera: str) -> float:
        """How much most of a usual episode correlates with its first frame."""
        return float(np.median([np.quantile(x.stats.overlays[:, 0], 0.2) for x in self.videos[camera].values()]))

    @cached_property
    def _brightness(self) -> dict[str, float]:
        medians = {camera: [np.median(x.stats.brightness) for x in own.values()] for camera, own in self.videos.items()}
        return {camera: float(np.quantile(own, 0.75)) for camera, own in medians.items()}

    def sound_videos(self, camera: str) -> dict[int, Video]:
        """Those in which no fault was found so far."""
        faulty = {each.episode for each in self.found if each.kind in CAMERA_FAULTS and each.subject == camera}
        return {index: video for index, video in self.videos[camera].items() if index not in faulty}


def read_recording(
    dataset: Dataset, episodes: Sequence[Episode], cameras: Sequence[str], known: Mapping[int, Footage]
) -> Recording:
    for camera in cameras:
        dataset.fetch_videos(episodes, camera)
    wanted = [
        (camera, episode)
        for camera in dict.fromkeys([*cameras, *colour_cameras(dataset)])
        for episode in episodes
        if camera in cameras or episode.videos[camera][0].exists()
    ]

    def read(camera: str, episode: Episode) -> Video:
        is_known = episode.index in known and camera == cameras[0]
        footage = known[episode.index] if is_known else episode.footage(camera)
        return Video(episode, footage, picture_stats(footage, episode.fps))

    videos: dict[str, dict[int, Video]] = {}
    unreadable = {}
    workers = min(os.cpu_count() or 1, _MOST_THREADS)
    with progress_bar("Checking cameras", max(1, len(wanted))) as advance, threads(workers) as pool:
        for (camera, episode), reading in [(each, pool.submit(read, *each)) for each in wanted]:
            try:
                video = reading.result()
                videos.setdefault(camera, {})[episode.index] = video
            except EpisodeError as error:
                unreadable[camera, episode.index] = error.one_line
            advance(1)
    return Recording({each.index: each for each in episodes}, videos, unreadable, read_arm(dataset, episodes))
