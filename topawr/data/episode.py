"""One episode: where its frames, joints and annotations are."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topawr.data import limits, parquet
from topawr.data.images import picture_size, scan_pictures
from topawr.data.video import Footage, frame_size, scan_between, scan_file, scan_span
from topawr.support.errors import EpisodeError

# Rates that differ by more than the first share are not the same, and by less than the second they are.
_OTHER_RATE, _SAME_RATE = 0.05, 0.02


@dataclass(frozen=True)
class Episode:
    index: int
    task: str
    length: int
    # The dataset-wide `index` of its first frame.
    start: int
    fps: float
    # The Parquet file with its joints and actions. A plain video has none, and keeps its own timestamps.
    data: Path | None
    # For each camera: the file with its frames, and the second at which the episode starts in it.
    videos: dict[str, tuple[Path, float]]
    # The dataset's folder.
    root: Path
    # For each camera whose file holds other episodes too: the second at which this one ends in it.
    ends: dict[str, float] = field(default_factory=dict)
    # The steps and the outcome (see `outcomes`) that the metadata gives it.
    subtasks: tuple[str, ...] = ()
    outcome: float | None = None
    # The task that its row in meta/episodes gives it, if its frames have another. Earlier releases stored that one.
    listed_task: str | None = None
    # The dataset's task texts, by the `task_index` of a frame.
    task_list: dict[int, str] = field(default_factory=dict, repr=False)
    # Why it cannot be used at all, or not with some camera.
    fault: EpisodeError | None = field(default=None, repr=False)
    video_faults: dict[str, EpisodeError] = field(default_factory=dict, repr=False)

    def require_length(self) -> None:
        if self.fault:
            raise self.fault
        if self.length < 2:
            frames = "1 frame" if self.length == 1 else f"{self.length} frames"
            raise EpisodeError(f"It is only {frames} long.", "Record it again.")
        limits.require_length("It", self.length, self.length / self.fps)

    def footage(self, camera: str) -> Footage:
        path, offset = self.videos[camera]
        if self.data is None:
            footage = scan_file(limits.inside(self.root, path))
            self.require_length()
            return footage
        self.require_length()
        if path == self.data:
            return scan_pictures(self.root, path, camera, self._rows(path), self.fps)
        kept, end = self._kept_frames(), self.ends.get(camera)
        if kept is not None and end != np.inf and self.video_length(camera) > kept[-1]:
            return scan_span(self._video(camera), offset, int(kept[-1]) + 1, self.fps, end).only(kept)
        return scan_span(self._video(camera), offset, self.length, self.fps, end)

    def video_length(self, camera: str) -> int:
        """How many frames its part of the video holds, whatever `length` says."""
        return len(self._video_times(camera))

    def picture_size(self, camera: str) -> tuple[int, int]:
        """Height and width."""
        path, _ = self.videos[camera]
        if path == self.data:
            return picture_size(self.root, path, camera, int(self._rows(path)[0]))
        return frame_size(self._video(camera))

    def recorded_fps(self) -> float:
        """`fps`, unless its timestamps and a video agree on another rate."""
        if (times := self.timestamps()) is None:
            return self.fps
        rate = 1 / float(np.median(np.diff(times)))
        for camera in self.videos if abs(rate / self.fps - 1) > _OTHER_RATE else ():
            with suppress(EpisodeError):
                shown = times if self.videos[camera][0] == self.data else self._video_times(camera)
                if len(shown) > 1 and abs(rate * np.median(np.diff(shown)) - 1) < _SAME_RATE and 1 <= rate <= 1000:
                    return round(rate, 2)
        return self.fps

    def table(self, columns: Iterable[str]) -> pa.Table:
        """Its rows of the data file."""
        self.require_length()
        if self.data is None:
            raise EpisodeError("It is a plain video, with no joints or actions.", "Use a LeRobot recording.")
        return pa.concat_tables(parquet.read_rows(self.data, tuple(columns), self._rows(self.data)))

    @property
    def stored_tasks(self) -> list[str]:
        """The texts under which labels and runs may know it."""
        return [self.task] if self.listed_task is None else [self.task, self.listed_task]

    def frame_tasks(self) -> list[str]:
        """Each frame's text, as LeRobot reads it. Empty if the rows do not give one for every frame."""
        numbers = self.counter("task_index")
        texts = [] if numbers is None else [self.task_list.get(number, "") for number in numbers.tolist()]
        return texts if all(texts) else []

    def counter(self, name: str) -> NDArray[np.float64] | None:
        """A column such as `index`, if it can be read."""
        with suppress(EpisodeError):
            return parquet.counter(self.data, name, self._rows(self.data)) if self.data else None
        return None

    def _video(self, camera: str) -> Path:
        if camera in self.video_faults:
            raise self.video_faults[camera]
        return limits.inside(self.root, self.videos[camera][0])

    def _video_times(self, camera: str) -> NDArray[np.float64]:
        start, end, margin = self.videos[camera][1], self.ends.get(camera, np.inf), 0.25 / self.fps
        return scan_between(self._video(camera), start - margin, end - margin).times

    def timestamps(self) -> NDArray[np.float64] | None:
        """None unless they are there, and rise."""
        times = self.counter("timestamp")
        return times if times is not None and (np.diff(times) > 0).all() else None

    def _kept_frames(self) -> NDArray[np.int64] | None:
        """The frame of each row, if rows were deleted, as by a script that trims pauses. LeRobot goes by these."""
        if (times := self.timestamps()) is None or not 0 <= times[0] < times[-1] < limits.MAX_SECONDS:
            return None
        frames = (times * self.fps).round().astype(np.int64)
        on_frames = np.allclose(times * self.fps, frames, rtol=0, atol=0.05)
        return frames if on_frames and frames[-1] >= self.length else None

    def _rows(self, data: Path) -> NDArray[np.int64]:
        self.require_length()
        limits.require_file(limits.inside(self.root, data), "data file")
        rows = parquet.episode_rows(data, self.index, self.length)
        if len(rows) != self.length:
            cause = f"{data} holds {len(rows)} of its frames, but meta/ says {self.length}."
            raise EpisodeError(cause, "Restore the dataset.")
        return rows
