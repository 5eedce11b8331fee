"""Writes datasets in LeRobot's format v3.0.

LeRobot's own writer needs torch, encodes every frame, and loses all episodes if it is killed. Here an episode exists
from the moment at which the episode list is replaced: its files are written before that, and the totals after.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from topawr.data import parquet
from topawr.data.images import Pictures, encoded_pictures
from topawr.data.listing import Row, list_tasks
from topawr.data.metadata import TEMPLATES, cameras_of
from topawr.data.parquet import COUNTERS
from topawr.data.statistics import Stats, column_stats, pooled
from topawr.data.video import opened_video
from topawr.support.files import replacing, write_json

# Numbers are (frames, ...). Texts and pictures are as Arrow holds them.
type Column = NDArray | pa.Array
type Features = dict[str, dict[str, Any]]

# LeRobot's defaults: how many files a folder holds, and the sizes at which it begins a new one.
_LIMITS = {"chunks_size": 1000, "data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
_DATA, _VIDEO = TEMPLATES["v3"]["data_path"], TEMPLATES["v3"]["video_path"]
_LIST = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


class DatasetWriter:
    """Begins a dataset, or continues the one that is in its folder. Episodes that are added exist after `save`.

    Each episode has video files of its own, so LeRobot can later delete or split episodes without encoding.
    """

    def __init__(self, folder: Path, info: Mapping[str, Any], tasks: Sequence[str] = ()) -> None:
        """For a new dataset, `info` has the fps, the features, and anything else for info.json."""
        self._folder, self._rows = folder, saved_rows(folder)
        if self._rows:
            self._info, self._tasks = _stored_info(folder), list(list_tasks(folder).values())
        else:
            counters = {key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in COUNTERS.items()}
            fps = int(info["fps"]) if info["fps"] % 1 == 0 else info["fps"]  # LeRobot expects 30, not 30.0
            self._info = {"codebase_version": "v3.0", **info, "fps": fps, **_LIMITS, **TEMPLATES["v3"]}
            self._info["features"], self._tasks = info["features"] | counters, list(tasks)
        self._file_number = _unused_number(self._rows)
        self._unsaved: list[Row] = []
        # The episodes of the next data file.
        self._tables: list[pa.Table] = []

    @property
    def features(self) -> Features:
        """Without the counters, which `add` fills in."""
        return {key: feature for key, feature in self._info["features"].items() if key not in COUNTERS}

    def next_video(self, camera: str) -> Path:
        """Where the video of the episode that is added next belongs."""
        path = self._folder / _VIDEO.format(video_key=camera, **_place(self._file_number))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def add(
        self,
        columns: Mapping[str, Column],
        tasks: Sequence[str],
        cameras: Mapping[str, Stats],
        starts: Mapping[str, float] | None = None,
    ) -> None:
        """`tasks` has each frame's text. `starts` has the second at which the episode begins in a video, if not 0."""
        videos = [camera for camera in cameras if camera not in columns]
        if not self._rows:
            self._describe_videos(videos)
        texts, length = list(dict.fromkeys(tasks)), len(tasks)
        self._tasks += [text for text in texts if text not in self._tasks]
        first = self._rows[-1]["dataset_to_index"] if self._rows else 0
        columns = dict(columns) | self._counters(tasks, first)

        row = {"episode_index": len(self._rows), "tasks": texts, "length": length}
        row |= _prefixed("data", _place(self._file_number - len(self._tables)))
        row |= {"dataset_from_index": first, "dataset_to_index": first + length}
        for camera in videos:
            start = (starts or {}).get(camera, 0.0)
            span = {"from_timestamp": start, "to_timestamp": start + length / self._info["fps"]}
            row |= _prefixed(f"videos/{camera}", _place(self._file_number) | span)
        numbers = {key: column_stats(column) for key, column in columns.items() if isinstance(column, np.ndarray)}
        row |= _stats_cells(numbers | dict(cameras))

        self._rows.append(row)
        self._unsaved.append(row)
        self._tables.append(pa.table({key: _arrow(column) for key, column in columns.items()}))
        self._file_number += 1
        if sum(table.nbytes for table in self._tables) > _LIMITS["data_files_size_in_mb"] * 2**20:
            self._write_data()

    def save(self) -> None:
        if not self._unsaved:
            return
        self._write_data()
        with replacing(self._folder / "meta/tasks.parquet") as scratch:
            numbers = pd.DataFrame({"task_index": range(len(self._tasks))}, pd.Index(self._tasks, name="task"))
            numbers.to_parquet(scratch)
        if len(self._unsaved) == len(self._rows):  # so that no episode list is ever without it
            write_json(self._folder / "meta/info.json", self._info | {"total_episodes": 0})
        self._write_list()
        write_totals(self._folder)

    def _counters(self, tasks: Sequence[str], first: int) -> dict[str, NDArray]:
        frames, numbers = np.arange(len(tasks)), {text: self._tasks.index(text) for text in set(tasks)}
        counters = {
            "timestamp": frames / self._info["fps"],
            "frame_index": frames,
            "episode_index": np.full_like(frames, len(self._rows)),
            "index": first + frames,
            "task_index": np.array([numbers[text] for text in tasks]),
        }
        return {key: values.astype(COUNTERS[key])[:, None] for key, values in counters.items()}

    def _describe_videos(self, cameras: Sequence[str]) -> None:
        """As they really are. Some recorders state a codec by a name that LeRobot does not know."""
        for camera in cameras:
            feature = dict(self._info["features"][camera])
            stated = {"video.channels": 3} | (feature.pop("video_info", None) or {}) | (feature.get("info") or {})
            with opened_video(self.next_video(camera)) as container:
                stream = container.streams.video[0]
                found = {"video.height": stream.height, "video.width": stream.width, "video.fps": self._info["fps"]}
                found |= {"video.codec": stream.codec.canonical_name, "video.pix_fmt": stream.pix_fmt}
            self._info["features"][camera] = feature | {"info": stated | found | {"has_audio": False}}

    def _write_data(self) -> None:
        if not self._tables:
            return
        path = _file_of(self._folder, self._rows[-1])
        with replacing(path) as scratch, pq.ParquetWriter(scratch, self._tables[0].schema) as file:
            for table in self._tables:  # LeRobot reads an episode as one row group
                file.write_table(table, row_group_size=len(table))
        self._tables = []

    def _write_list(self) -> None:
        """Adds to its last file. A recording that LeRobot's writer began has several."""
        files = _list_files(self._folder)
        place = _place(0)
        if files:
            earlier = parquet.read_whole(files[-1])
            place = {name: earlier[f"meta/episodes/{name}"][0].as_py() for name in place}
        table = pa.Table.from_pylist([row | _prefixed("meta/episodes", place) for row in self._unsaved])
        if files:
            table = pa.concat_tables([earlier, table.select(earlier.column_names).cast(earlier.schema)])
        with replacing(self._folder / _LIST.format(**place)) as scratch:
            pq.write_table(table, scratch)
        self._unsaved = []


def saved_rows(folder: Path) -> list[Row]:
    """The episode list of a dataset that we wrote."""
    rows = [row for file in _list_files(folder) for row in parquet.read_whole(file).to_pylist()]
    if (folder / "meta/info.json").exists() and _stored_info(folder)["total_episodes"] > len(rows):
        raise ValueError(f"{folder / 'meta/episodes'} has lost episodes")
    return rows


def write_totals(folder: Path) -> None:
    """Bring stats.json and info.json up to date with the episodes that are saved."""
    info, rows = _stored_info(folder), saved_rows(folder)
    lengths, cameras = [row["length"] for row in rows], cameras_of(info)
    keys = [key for key in info["features"] if f"stats/{key}/mean" in rows[0] and key not in cameras]
    tables = [parquet.read_whole(file, keys) for file in dict.fromkeys(_file_of(folder, row) for row in rows)]
    stats = {key: column_stats(np.concatenate([parquet.as_array(table[key]) for table in tables])) for key in keys}
    stats |= {camera: pooled([_stats_in(row, camera) for row in rows], lengths) for camera in cameras}
    plain = {key: {name: values.tolist() for name, values in stats[key].items()} for key in stats}
    write_json(folder / "meta/stats.json", plain)
    totals = {"total_episodes": len(rows), "total_frames": sum(lengths), "total_tasks": len(list_tasks(folder))}
    write_json(folder / "meta/info.json", info | totals | {"splits": {"train": f"0:{len(rows)}"}})


def tidy(folder: Path) -> None:
    """After a kill or a full disk: delete the files of an episode that was not saved, and count one that was."""
    rows = saved_rows(folder)
    place = _place(_unused_number(rows))
    for file in (*folder.glob(_DATA.format(**place)), *folder.glob(_VIDEO.format(video_key="*", **place))):
        file.unlink()
    for path in sorted(folder.glob("data/**"), reverse=True):  # an empty data/ would pass for a recording
        with suppress(OSError):
            path.rmdir()
    totals = len(rows), sum(row["length"] for row in rows)
    if rows and tuple(map(_stored_info(folder).get, ("total_episodes", "total_frames"))) != totals:
        write_totals(folder)


def delete_last_episode(folder: Path) -> None:
    """One that `DatasetWriter` saved by itself. A kill on the way leaves it whole, or gone."""
    file, count = _list_files(folder)[-1], len(saved_rows(folder))
    write_json(folder / "meta/info.json", _stored_info(folder) | {"total_episodes": count - 1})
    if len(rows := parquet.read_whole(file)) == 1:
        file.unlink()
    else:
        with replacing(file) as scratch:
            pq.write_table(rows.slice(0, len(rows) - 1), scratch)
    tidy(folder)


def change_last_frame(folder: Path, episode: int, values: Mapping[str, float]) -> None:
    """Of a saved episode, with all the statistics that depend on it."""
    row = saved_rows(folder)[episode]
    data = _change_last_row(_file_of(folder, row), episode, values)
    rows = data["episode_index"].to_numpy() == episode
    stats = {key: column_stats(data[key].to_numpy()[rows, None]) for key in values}
    _change_last_row(_file_of(folder, row, "meta/episodes", _LIST), episode, _stats_cells(stats))
    write_totals(folder)


def picture_column(footage: Pictures) -> pa.Array:
    files = encoded_pictures(footage.root, footage.path, footage.column, footage.stamps.tolist())
    return pa.array([{"bytes": content, "path": None} for content in files], _PICTURE)


def _change_last_row(file: Path, episode: int, cells: Mapping[str, Any]) -> pa.Table:
    table = parquet.read_whole(file)
    row = np.flatnonzero(table["episode_index"].to_numpy() == episode)[-1]
    for key, value in cells.items():
        column, field = table[key].to_pylist(), table.field(key)
        column[row] = value
        table = table.set_column(table.column_names.index(key), field, pa.array(column, field.type))
    with replacing(file) as scratch:
        pq.write_table(table, scratch)
    return table


def _stored_info(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "meta/info.json").read_bytes())


def _list_files(folder: Path) -> list[Path]:
    return parquet.files_in(folder / "meta/episodes")


def _place(number: int) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(number, _LIMITS["chunks_size"]), strict=True))


def _file_of(folder: Path, row: Row, prefix: str = "data", template: str = _DATA) -> Path:
    return folder / template.format(chunk_index=row[f"{prefix}/chunk_index"], file_index=row[f"{prefix}/file_index"])


def _unused_number(rows: Sequence[Row]) -> int:
    """For the files of the next episode. It is that episode's own number, unless episodes were deleted."""
    last = rows[-1] if rows else {}
    prefixes = [key.removesuffix("/file_index") for key in last if key.endswith("/file_index")]
    used = [last[f"{x}/chunk_index"] * _LIMITS["chunks_size"] + last[f"{x}/file_index"] for x in prefixes]
    return max(len(rows), max(used, default=-1) + 1)


def _prefixed(prefix: str, cells: Mapping[str, Any]) -> Row:
    return {f"{prefix}/{name}": value for name, value in cells.items()}


def _stats_cells(stats: Mapping[str, Stats]) -> Row:
    return {f"stats/{key}/{name}": values.tolist() for key in stats for name, values in stats[key].items()}


def _stats_in(row: Row, key: str) -> Stats:
    return {cell.rpartition("/")[2]: value for cell, value in row.items() if cell.rpartition("/")[0] == f"stats/{key}"}


def _arrow(column: Column) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column
    array = pa.array(column.ravel())
    for size in reversed(column.shape[1:]) if column.shape[1:] != (1,) else ():
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
