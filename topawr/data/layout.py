"""LeRobot's format v3.0: which files there are, and what they hold. Its own writer needs torch, and encodes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from topawr.data.images import Pictures, encoded_pictures
from topawr.data.metadata import TEMPLATES
from topawr.data.statistics import Stats, column_stats

# Numbers are (frames, ...). Texts and pictures are as Arrow holds them.
type Column = NDArray | pa.Array
type Features = dict[str, dict[str, Any]]

COUNTERS = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")
# LeRobot's defaults: how many files a folder holds, and the sizes at which it begins a new one.
_LIMITS = {"chunks_size": 1000, "data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


class Layout:
    """Add the episodes inside a `with` block, and then `finish`.

    Each episode has video files of its own, so LeRobot can later delete or split episodes without encoding.
    """

    def __init__(self, folder: Path, fps: float, tasks: Sequence[str]) -> None:
        self._folder, self._fps, self._tasks = folder, fps, list(tasks)
        self._rows: list[dict[str, Any]] = []
        self._numbers: list[dict[str, NDArray]] = []
        self._frames = self._bytes = 0
        self._data_file = -1
        self._writer: pq.ParquetWriter | None = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def next_video(self, camera: str) -> Path:
        """Where the video of the episode that is added next belongs."""
        return self._new_file(TEMPLATES["v3"]["video_path"].format(video_key=camera, **_place(len(self._rows))))

    def add(
        self,
        columns: Mapping[str, Column],
        tasks: Sequence[str],
        starts: Mapping[str, float],
        stats: Mapping[str, Stats],
    ) -> None:
        """`tasks` has each frame's. `starts` has the second at which it begins in each video, and `stats` theirs."""
        episode, frames, names = len(self._rows), np.arange(len(tasks)), list(dict.fromkeys(tasks))
        numbers = {name: self._tasks.index(name) for name in names}
        owners, task_numbers = np.full_like(frames, episode), np.array([numbers[task] for task in tasks])
        counters = zip(COUNTERS, (frames / self._fps, frames, owners, self._frames + frames, task_numbers), strict=True)
        columns = dict(columns) | {key: values.astype(COUNTERS[key])[:, None] for key, values in counters}
        self._append(pa.table({key: _arrow(column) for key, column in columns.items()}))
        self._numbers.append({key: column for key, column in columns.items() if isinstance(column, np.ndarray)})
        row = {"episode_index": episode, "tasks": names, "length": len(frames)}
        row |= {f"data/{key}": value for key, value in _place(self._data_file).items()}
        row |= {"dataset_from_index": self._frames, "dataset_to_index": self._frames + len(frames)}
        for camera, start in starts.items():
            span = {"from_timestamp": start, "to_timestamp": start + len(frames) / self._fps}
            row |= {f"videos/{camera}/{key}": value for key, value in (_place(episode) | span).items()}
        stats = {key: column_stats(column) for key, column in self._numbers[-1].items()} | dict(stats)
        row |= {f"stats/{key}/{name}": x.tolist() for key, own in stats.items() for name, x in own.items()}
        self._rows.append(row | {f"meta/episodes/{key}": value for key, value in _place(0).items()})
        self._frames += len(frames)

    def finish(self, features: Features, stats: Mapping[str, Mapping[str, Any]], more: Mapping[str, Any]) -> None:
        """`stats` are added to those of the numbers, or replace them. `more` goes into info.json."""
        pq.write_table(pa.Table.from_pylist(self._rows), self._new_file("meta/episodes/chunk-000/file-000.parquet"))
        tasks = pd.DataFrame({"task_index": range(len(self._tasks))}, index=pd.Index(self._tasks, name="task"))
        tasks.to_parquet(self._folder / "meta/tasks.parquet")
        counted = {key: column_stats(np.concatenate([own[key] for own in self._numbers])) for key in self._numbers[0]}
        info = {"codebase_version": "v3.0", **more, "fps": plain_rate(self._fps)}
        info |= {"total_episodes": len(self._rows), "total_frames": self._frames, "total_tasks": len(self._tasks)}
        info |= _LIMITS | {"splits": {"train": f"0:{len(self._rows)}"}} | TEMPLATES["v3"]
        info["features"] = features | {key: {"dtype": x, "shape": [1], "names": None} for key, x in COUNTERS.items()}
        for name, content in {"stats": counted | dict(stats), "info": info}.items():
            text = json.dumps(content, indent=2, default=lambda values: values.tolist())
            (self._folder / f"meta/{name}.json").write_text(text + "\n")

    def _append(self, table: pa.Table) -> None:
        if self._writer is None or self._bytes + table.nbytes > _LIMITS["data_files_size_in_mb"] * 2**20:
            self._open.close()
            self._data_file, self._bytes = self._data_file + 1, 0
            path = self._new_file(TEMPLATES["v3"]["data_path"].format(**_place(self._data_file)))
            self._writer = self._open.enter_context(pq.ParquetWriter(path, table.schema))
        self._writer.write_table(table, row_group_size=len(table))  # LeRobot reads an episode as one row group
        self._bytes += table.nbytes

    def _new_file(self, name: str) -> Path:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name


def picture_column(footage: Pictures, frames: NDArray[np.int64]) -> pa.Array:
    files = encoded_pictures(footage.root, footage.path, footage.column, footage.stamps[frames].tolist())
    return pa.array([{"bytes": content, "path": None} for content in files], _PICTURE)


def plain_rate(fps: float) -> float:
    """LeRobot expects 30, not 30.0."""
    return int(fps) if fps == int(fps) else fps


def _place(number: int) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(number, _LIMITS["chunks_size"]), strict=True))


def _arrow(column: Column) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column
    array = pa.array(column.ravel())
    for size in reversed(column.shape[1:]) if column.shape[1:] != (1,) else ():
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
