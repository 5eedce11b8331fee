"""Plants one fault of a given kind in an episode of a real recording, and writes a copy of the recording with it."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from benchmarks.footage import write_video
from topawr.data.choose import colour_cameras
from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, STATE, feature_names, load_demos

_VIDEOS, _DATA = "videos/{video_key}/{episode_index:03d}.mp4", "data/{episode_index:03d}.parquet"
# Grey levels.
_NOISE = 2.0

type Seconds = tuple[float, float] | None


@dataclass(frozen=True)
class Take:
    """One episode in memory."""

    state: np.ndarray
    action: np.ndarray
    pictures: dict[str, np.ndarray]
    # None: they only count the frames, as LeRobot's do.
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.state)

    def showing(self, frames: Sequence[int] | np.ndarray) -> "Take":
        return Take(self.state[frames], self.action[frames], {key: x[frames] for key, x in self.pictures.items()})

    def through(self, camera: str, first: int, stop: int, change: Callable[[np.ndarray], np.ndarray]) -> "Take":
        frames = self.pictures[camera].copy()
        frames[first:stop] = [change(frame) for frame in frames[first:stop]]
        return replace(self, pictures=self.pictures | {camera: frames})


class Source:
    """A real recording, with its pictures at most `width` wide. Each method named like a kind of finding plants one."""

    def __init__(self, dataset: Dataset, width: int = 320, most: int | None = None) -> None:
        self.dataset, self.fps, self.cameras, self._width = dataset, dataset.fps, colour_cameras(dataset), width
        self.demos, _ = load_demos(dataset, dataset.episodes[:most], [STATE, ACTION, *self.cameras])
        self._range = np.ptp(np.concatenate([demo.columns[STATE] for demo in self.demos]), axis=0)
        names = feature_names(dataset, ACTION)
        self._gripper = max((n for n, name in enumerate(names) if "gripper" in name), default=len(names) - 1)
        usual = np.median([np.ptp(demo.columns[STATE], axis=0) for demo in self.demos], axis=0)
        is_used = usual > 0.25 * self._range
        self._joints = [n for n in np.flatnonzero(is_used) if n != self._gripper and "gripper" not in names[n]]

    def take(self, index: int) -> Take:
        demo, pictures = self.demos[index], {}
        for camera, footage in demo.footage.items():
            width = min(self._width, footage.size[1])
            pictures[camera] = footage.read(range(len(footage)), small=(width * 3 // 4, width))
        return Take(demo.columns[STATE], demo.columns[ACTION], pictures)

    def idle(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        at, count = self._busy(take, 1, rng)[0] + round(self.fps / 2), round(rng.uniform(2, 4) * self.fps)
        take = take.showing([*range(at), *[at] * count, *range(at, len(take))])
        for camera in self.cameras:
            take = take.through(camera, at, at + count, lambda frame: _noisy(frame, rng))
        return take, self._seconds(at, at + count)

    def undone(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """Two seconds of work are played backwards and done again. The first try and its undoing are lost."""
        grip = take.action[:, self._gripper]
        release = np.flatnonzero(np.abs(grip - grip[-1]) > np.ptp(grip) / 2)[-1]  # the way home is no work
        first, stop = self._busy(take.showing(range(release)), 2, rng)
        frames = [*range(stop), *range(stop, first, -1), *range(first, len(take))]
        return take.showing(frames), self._seconds(first, 2 * stop - first)

    def unfinished(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        travelled = np.cumsum(self._speed(take))
        return take.showing(range(np.searchsorted(travelled, rng.uniform(0.3, 0.6) * travelled[-1]))), None

    def regrasp(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """The first grasp is played backwards, and then again."""
        grip = take.action[:, self._gripper]
        grip = -grip if set(grip) == {0, 1} else grip  # a switch is 1 when closed
        at = int(np.argmax(np.maximum.accumulate(grip) - grip > 0.4 * np.ptp(grip)))
        first, stop = at - round(rng.uniform(0.4, 0.7) * self.fps), at + round(rng.uniform(0.3, 0.5) * self.fps)
        frames = [*range(stop), *range(stop, first, -1), *range(first, len(take))]
        return take.showing(frames), self._seconds(at, at + 2 * (stop - first))

    def camera_dark(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        gain = rng.uniform(0, 0.25)
        return self._in_camera(take, rng, lambda frame: _noisy(frame * gain, rng))

    def camera_frozen(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        held: list[np.ndarray] = []

        def first_one(frame: np.ndarray) -> np.ndarray:
            held.append(frame.copy() if not held else held[0])
            return held[0]

        return self._in_camera(take, rng, first_one)

    def camera_blurred(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        share = rng.uniform(0.008, 0.02)
        return self._in_camera(take, rng, lambda x: _noisy(cv2.GaussianBlur(x, (0, 0), share * x.shape[1]), rng))

    def camera_swapped(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        return replace(take, pictures=dict(zip(take.pictures, reversed(take.pictures.values()), strict=True))), None

    def camera_moved(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """The last camera, which must be a fixed one: for the whole episode, or by a knock during it."""
        height, width = take.pictures[self.cameras[-1]].shape[1:3]
        move, bearing = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-3, 3), 1), rng.uniform(0, 6.3)
        move[:, 2] += rng.uniform(0.04, 0.12) * width * np.array([np.cos(bearing), np.sin(bearing)])
        at = round(rng.uniform(0.25, 0.75) * len(take)) if rng.random() < 0.5 else 0
        moved = take.through(
            self.cameras[-1], at, len(take), lambda x: cv2.warpAffine(x, move, (width, height), borderMode=2)
        )
        return moved, self._seconds(at, at) if at else None

    def frames_dropped(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        first, stop = self._busy(take, rng.uniform(0.3, 1), rng)
        frames = np.array([*range(first), *range(stop, len(take))])
        times = frames / self.fps if rng.random() < 0.5 else None
        return replace(take.showing(frames), times=times), self._seconds(first, first)

    def joint_jump(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        joint, first, state = rng.choice(self._joints), rng.integers(5, len(take) - 10), take.state.copy()
        stop = first + rng.integers(1, 3)
        state[first:stop, joint] += rng.choice([-1, 1]) * rng.uniform(0.2, 0.6) * self._range[joint]
        return replace(take, state=state), self._seconds(first, stop)

    def joint_stuck(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """While the joint should be moving, or throughout."""
        joint, state = rng.choice(self._joints), take.state.copy()
        first, stop = (0, len(take)) if rng.random() < 0.3 else self._busy(take, rng.uniform(1.5, 3), rng, [joint])
        state[first:stop, joint] = state[first, joint]
        return replace(take, state=state), self._seconds(first, stop) if stop - first < len(take) else None

    def joint_not_following(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """It sags or is pushed aside, within a fifth of a second."""
        joint, state = rng.choice(self._joints), take.state.copy()
        first, stop = self._busy(take, rng.uniform(1.5, 3), rng)
        ramp = np.interp(range(len(take)), [first, first + self.fps / 5, stop - self.fps / 5, stop], [0, 1, 1, 0])
        state[:, joint] += rng.choice([-1, 1]) * rng.uniform(0.2, 0.4) * self._range[joint] * ramp
        return replace(take, state=state), self._seconds(first, stop)

    def duplicate(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """The first episode, which never has a fault, with other noise or with its ends trimmed."""
        take = self.take(0)
        for camera in self.cameras:
            take = take.through(camera, 0, len(take), lambda frame: _noisy(frame, rng))
        return take.showing(range(7, len(take) - 5)) if rng.random() < 0.5 else take, None

    def unusual(self, take: Take, rng: Generator) -> tuple[Take, Seconds]:
        """The arm's path is mirrored about its start, in every joint that it uses."""
        state, action = take.state.copy(), take.action.copy()
        state[:, self._joints] = 2 * state[0, self._joints] - state[:, self._joints]
        centre = take.state[0, self._joints] if state.shape == action.shape else 0  # or else they are speeds
        action[:, self._joints] = 2 * centre - action[:, self._joints]
        return replace(take, state=state, action=action), None

    def write(self, root: Path, changed: Mapping[int, Take], untouched: Path) -> Path:
        """A v2.1 dataset. All videos are compressed alike, and the unchanged ones only once, in `untouched`."""
        rows = []
        for index, demo in enumerate(self.demos):
            if index in changed:
                self._write_episode(root, index, changed[index])
            else:
                if not (untouched / _DATA.format(episode_index=index)).exists():
                    self._write_episode(untouched, index, self.take(index))
                for name in self._files(index):
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(untouched / name, root / name)
            length = len(changed[index]) if index in changed else demo.episode.length
            rows.append({"episode_index": index, "length": length, "tasks": [demo.episode.task]})
        features = {camera: {"dtype": "video"} for camera in self.cameras}
        features |= {key: self.dataset.features[key] for key in (STATE, ACTION)}
        paths = {"video_path": _VIDEOS, "data_path": _DATA}
        (root / "meta").mkdir()
        info = {"codebase_version": "v2.1", "fps": self.fps, "features": features, **paths}
        (root / "meta/info.json").write_text(json.dumps(info))
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return root

    def _files(self, index: int) -> list[str]:
        """The data file is the last."""
        videos = [_VIDEOS.format(video_key=camera, episode_index=index) for camera in self.cameras]
        return [*videos, _DATA.format(episode_index=index)]

    def _write_episode(self, root: Path, index: int, take: Take) -> None:
        *videos, data = (root / name for name in self._files(index))
        for path, frames in zip(videos, take.pictures.values(), strict=True):
            write_video(path, frames, round(self.fps), options={"g": "2", "preset": "veryfast", "crf": "26"})
        times = np.arange(len(take)) / self.fps if take.times is None else take.times
        columns = {"episode_index": [index] * len(take), "frame_index": range(len(take)), "timestamp": times}
        data.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns | {STATE: take.state.tolist(), ACTION: take.action.tolist()}), data)

    def _in_camera(self, take: Take, rng: Generator, change: Callable) -> tuple[Take, Seconds]:
        first, stop = (0, len(take)) if rng.random() < 0.3 else self._busy(take, rng.uniform(1.5, 3), rng)
        changed = take.through(str(rng.choice(self.cameras)), first, stop, change)
        return changed, self._seconds(first, stop) if stop - first < len(take) else None

    def _speed(self, take: Take, joints: list[int] | None = None) -> np.ndarray:
        return np.linalg.norm(
            np.gradient((take.state / (self._range + 1e-9))[:, joints or self._joints], axis=0), axis=1
        )

    def _busy(self, take: Take, seconds: float, rng: Generator, joints: list[int] | None = None) -> tuple[int, int]:
        """A stretch that the arm begins and ends in motion, and in which it travels further than in most.

        Where the arm rests, nobody could say when a fault began, or that a picture is frozen.
        """
        speed, count = self._speed(take, joints), round(seconds * self.fps)
        travelled, at_ends = np.convolve(speed, np.ones(count + 1), "valid"), np.minimum(speed[:-count], speed[count:])
        starts = np.arange(round(self.fps), len(travelled) - round(self.fps))
        starts = starts[travelled[starts] >= np.quantile(travelled[starts], 0.7)]
        first = int(rng.choice(starts[at_ends[starts] >= np.median(at_ends[starts])]))
        return first, first + count

    def _seconds(self, first: int, stop: int) -> Seconds:
        return first / self.fps, stop / self.fps


def _noisy(frame: np.ndarray, rng: Generator) -> np.ndarray:
    return (frame + _NOISE * rng.standard_normal((*frame.shape[:2], 1), np.float32)).clip(0, 255).astype(np.uint8)
