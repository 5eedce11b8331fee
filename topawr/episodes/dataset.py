"""The metadata of a LeRobot dataset, formats v2.0, v2.1 and v3.0. Nothing here writes."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from topawr.episodes import hub
from topawr.episodes.video import Footage, scan_span
from topawr.errors import EpisodeError, TopawrError, first_line

VERSIONS = ("v2.0", "v2.1", "v3.0")
# The `robot_type` of our simulator's recordings.
SIMULATED_ROBOT = "so100_sim"


@dataclass(frozen=True)
class Episode:
    index: int
    task: str
    length: int
    # The dataset-wide `index` of its first frame.
    start: int
    fps: float
    # The Parquet file with its joints and actions.
    data: Path
    # For each camera: the video file, and the second at which the episode starts in it.
    videos: dict[str, tuple[Path, float]]

    def require_length(self) -> None:
        if self.length < 2:
            frames = "1 frame" if self.length == 1 else f"{self.length} frames"
            raise EpisodeError(f"It is only {frames} long.", "Record it again.")

    def footage(self, camera: str) -> Footage:
        self.require_length()
        path, offset = self.videos[camera]
        return scan_span(path, offset, self.length, self.fps)

    def table(self, columns: Iterable[str]) -> pa.Table:
        """Its rows of the data file."""
        if not self.data.is_file():
            raise EpisodeError(f"The data file {self.data} is missing.", "Restore the file.")
        try:
            # In v2.x a file is one episode, whatever number its rows carry.
            shared = not self.data.name.startswith("episode_")
            rows = [("episode_index", "=", self.index)] if shared else None
            table = pq.read_table(self.data, columns=list(columns), filters=rows)
        except (pa.ArrowException, OSError) as error:
            raise EpisodeError(f"{self.data} cannot be read: {first_line(error)}.", "Restore it.") from error
        if table.num_rows != self.length:
            cause = f"{self.data} holds {table.num_rows} of its frames, but meta/ says {self.length}."
            raise EpisodeError(cause, "Restore the dataset.")
        return table


@dataclass(frozen=True)
class Dataset:
    repo_id: str
    root: Path
    # The content of meta/info.json.
    info: dict[str, Any]
    episodes: tuple[Episode, ...]

    @property
    def version(self) -> str:
        return self.info["codebase_version"]

    @property
    def fps(self) -> float:
        return float(self.info["fps"])

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        return self.info["features"]

    @property
    def cameras(self) -> list[str]:
        return _cameras(self.info)

    @property
    def simulated(self) -> bool:
        return self.info.get("robot_type") == SIMULATED_ROBOT

    def fetch(self, files: Iterable[Path]) -> None:
        hub.fetch(self.repo_id, self.root, files)


def open_dataset(id_or_folder: str, root: Path | None = None) -> Dataset:
    repo_id, folder = hub.locate(id_or_folder, root)
    info_file = folder / "meta/info.json"
    if not info_file.is_file():
        nested = next(folder.glob("*/meta/info.json"), None)
        raise TopawrError(
            f"{folder} is not a LeRobot dataset: it has no meta/info.json.",
            f"Did you mean {nested.parents[1]}?" if nested else "Give the folder that holds meta/.",
        )
    try:
        info = json.loads(info_file.read_bytes())
        version = info["codebase_version"]
        if version not in VERSIONS:
            raise TopawrError(
                f"{folder} is in LeRobot's format {version}.", f"Convert it to one of {', '.join(VERSIONS)}."
            )
        if not info["fps"] > 0:
            raise ValueError(f"fps is {info['fps']}")
        read = _episodes_v3 if version == "v3.0" else _episodes_v2
        episodes = tuple(read(folder, info)) if info.get("total_episodes") != 0 else ()
    except (ValueError, KeyError, TypeError, OSError, pa.ArrowException) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise TopawrError(
            f"The metadata in {folder / 'meta'} is damaged: {detail}.",
            "Restore it from a copy. A recording that was killed before it finished cannot be read.",
        ) from error
    if not episodes:
        raise TopawrError(f"{folder} has no episodes.", "The recording stopped before one was saved: record it again.")
    return Dataset(repo_id, folder, info, episodes)


def _cameras(info: dict[str, Any]) -> list[str]:
    return [key for key, feature in info["features"].items() if feature["dtype"] == "video"]


def _task(row: dict[str, Any]) -> str:
    # GR00T's datasets list a validity label after the task.
    tasks = row.get("tasks") or [""]
    return (tasks if isinstance(tasks, str) else str(tasks[0])).strip()


def _episodes_v2(folder: Path, info: dict[str, Any]) -> Iterator[Episode]:
    lines = (folder / "meta/episodes.jsonl").read_text(encoding="utf-8-sig").splitlines()
    rows = {row["episode_index"]: row for row in (json.loads(line) for line in lines if line.strip())}
    start = 0
    for index, row in sorted(rows.items()):
        names = {"episode_chunk": index // info.get("chunks_size", 1000), "episode_index": index}
        videos = {
            camera: (folder / info["video_path"].format(video_key=camera, **names), 0.0) for camera in _cameras(info)
        }
        data = folder / info["data_path"].format(**names)
        yield Episode(index, _task(row), int(row["length"]), start, float(info["fps"]), data, videos)
        start += int(row["length"])


def _episodes_v3(folder: Path, info: dict[str, Any]) -> Iterator[Episode]:
    rows = []
    for file in sorted(folder.glob("meta/episodes/*/*.parquet")):
        columns = [name for name in pq.read_schema(file).names if not name.startswith("stats/")]
        rows += pq.read_table(file, columns=columns).to_pylist()
    for row in sorted(rows, key=lambda row: row["episode_index"]):
        videos = {
            camera: (
                folder / info["video_path"].format(video_key=camera, **_file_of(row, f"videos/{camera}")),
                float(row[f"videos/{camera}/from_timestamp"]),
            )
            for camera in _cameras(info)
        }
        data = folder / info["data_path"].format(**_file_of(row, "data"))
        index, length, start = (int(row[key]) for key in ("episode_index", "length", "dataset_from_index"))
        yield Episode(index, _task(row), length, start, float(info["fps"]), data, videos)


def _file_of(row: dict[str, Any], prefix: str) -> dict[str, int]:
    return {key: int(row[f"{prefix}/{key}"]) for key in ("chunk_index", "file_index")}
