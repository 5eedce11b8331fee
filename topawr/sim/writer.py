"""Writes whole episodes as a LeRobot v3.0 dataset.

LeRobot's own writer is made for a live arm. It copies the whole video after each episode, which gets slow.
Here LeRobot keeps only the metadata.
"""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import av.logging
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.datasets.compute_stats import compute_episode_stats
from lerobot.datasets.feature_utils import get_hf_features_from_features
from lerobot.datasets.io_utils import write_info
from lerobot.datasets.video_utils import concatenate_video_files
from numpy.typing import NDArray

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.hardware.filming import ENCODER, Film, Stats

# By LeRobot's feature names.
type Frame = Mapping[str, NDArray]

_EPISODES_PER_FILE = 100


class Writer:
    """The dataset can be read after `close`."""

    def __init__(self, repo_id: str, folder: Path, fps: int, features: dict[str, dict[str, Any]], task: str) -> None:
        av.logging.set_libav_level(av.logging.ERROR)
        # LeRobot insists on making the folder. The caller gives an empty one.
        shutil.rmtree(folder, ignore_errors=True)
        self._meta = LeRobotDatasetMetadata.create(repo_id, fps, features, SIMULATED_ROBOT, folder)
        self._meta.save_episode_tasks([task])
        self._task = task
        self._schema = get_hf_features_from_features(self._meta.features).arrow_schema
        self._scratch = folder / "unfinished"
        self._scratch.mkdir()
        # The episodes that each data file and each video file will hold.
        self._tables: dict[Path, list[pa.Table]] = defaultdict(list)
        self._clips: dict[Path, list[Path]] = defaultdict(list)

    def add(self, frames: Sequence[Frame]) -> None:
        meta, episode, length = self._meta, self._meta.total_episodes, len(frames)
        place = {"chunk_index": 0, "file_index": episode // _EPISODES_PER_FILE}
        columns = self._columns(frames)
        stats = compute_episode_stats(columns, meta.features)
        tables = self._tables[meta.root / meta.data_path.format(**place)]
        start = sum(map(len, tables))
        in_video = place | {"from_timestamp": start / meta.fps, "to_timestamp": (start + length) / meta.fps}
        details: dict[str, float] = {f"data/{name}": value for name, value in place.items()}
        for key in meta.video_keys:
            pictures, clip = [frame[key] for frame in frames], self._scratch / f"{key}.{episode}.mp4"
            stats[key] = _film(pictures, meta.fps, clip)
            self._clips[meta.root / meta.video_path.format(video_key=key, **place)].append(clip)
            details |= {f"videos/{key}/{name}": value for name, value in in_video.items()}
        tables.append(pa.table({key: column.tolist() for key, column in columns.items()}, self._schema))
        meta.save_episode(episode, length, [self._task], stats, details)

    def close(self) -> None:
        for path, tables in self._tables.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with pq.ParquetWriter(path, self._schema) as file:
                for table in tables:  # LeRobot reads an episode as one row group
                    file.write_table(table)
        for path, clips in self._clips.items():
            concatenate_video_files(clips, path)
        if self._meta.total_episodes:
            self._meta.update_video_info(video_encoder=ENCODER)
            write_info(self._meta.info, self._meta.root)
        self._meta.finalize()
        shutil.rmtree(self._scratch)

    def _columns(self, frames: Sequence[Frame]) -> dict[str, NDArray]:
        meta, numbers = self._meta, np.arange(len(frames))
        vectors = {key: np.stack([frame[key] for frame in frames]) for key in frames[0] if key not in meta.video_keys}
        return vectors | {
            "timestamp": numbers / meta.fps,
            "frame_index": numbers,
            "episode_index": np.full_like(numbers, meta.total_episodes),
            "index": meta.total_frames + numbers,
            "task_index": np.zeros_like(numbers),
        }


def _film(pictures: Sequence[NDArray], fps: int, path: Path) -> Stats:
    """Returns each colour's statistics as LeRobot stores them: from 0 to 1."""
    film = Film(path, fps)
    try:
        for picture in pictures:
            film.add(picture)
        stats = film.finish()
    except OSError:
        film.abandon()  # or PyAV prints a traceback when it collects the open file
        raise
    return {name: x if name == "count" else x[:, None, None] / 255 for name, x in stats.items()}
