"""Reads rows of a data file. One row group may hold hundreds of episodes, so the latest reads are kept."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from topawr.support.errors import EpisodeError, first_line

type Version = tuple[int, int, int]

COUNTERS = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")


@dataclass(frozen=True)
class _Outline:
    names: list[str]
    # The row at which each group begins, and the last one ends.
    ends: NDArray[np.int64]
    # Those of LeRobot's counters that the file has, such as frame_index.
    counters: dict[str, NDArray[np.float64]]
    # The rows of each episode_index, if the file has that column.
    episodes: dict[int, NDArray[np.int64]] | None


def files_in(folder: Path) -> list[Path]:
    """Without the hidden twins that macOS leaves on a USB stick."""
    return sorted(folder.glob("**/[!.]*.parquet"))


def row_count(path: Path) -> int:
    with _explained(path):
        return pq.read_metadata(path).num_rows


def column_names(path: Path) -> list[str]:
    return _outline(path).names


def episode_lengths(path: Path) -> dict[int, int] | None:
    """By the number that its rows carry, if they carry one."""
    episodes = _outline(path).episodes
    return None if episodes is None else {index: len(rows) for index, rows in episodes.items()}


def episode_rows(path: Path, index: int, length: int | None = None) -> NDArray[np.int64]:
    """In its frames' order. A file of one episode, or of just its `length`, is that episode, whatever its number."""
    outline = _outline(path)
    episodes, rows = outline.episodes, np.arange(outline.ends[-1])
    if episodes is not None and len(rows) != length and (length is not None or len(episodes) > 1):
        rows = episodes.get(index, rows[:0])
    frames = counter(path, "frame_index", rows)
    return rows if frames is None or len(np.unique(frames)) < len(rows) else rows[np.argsort(frames)]


def counter(path: Path, name: str, rows: NDArray[np.int64]) -> NDArray[np.float64] | None:
    """None unless each of these rows has a number for it."""
    values = _outline(path).counters.get(name)
    return values[rows] if values is not None and np.isfinite(values[rows]).all() else None


def read_rows(path: Path, columns: tuple[str, ...], rows: NDArray[np.int64]) -> Iterator[pa.Table]:
    """A table for each run of `rows` that lies in one row group."""
    outline = _outline(path)
    if absent := [name for name in columns if name not in outline.names]:
        raise EpisodeError(f"{path} has no column {absent[0]}.", "Restore the dataset.")
    groups = np.searchsorted(outline.ends, rows, side="right") - 1
    with _explained(path):
        for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(groups)) + 1) if len(rows) else []:
            group = int(groups[places[0]])
            yield _group(path, _version(path), columns, group).take(rows[places] - outline.ends[group])


def read_whole(path: Path, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(columns)


def as_array(column: pa.ChunkedArray) -> NDArray | None:
    """(rows, ...), with at least one more axis. None unless all rows have the same shape."""
    array, shape = column.combine_chunks(), []
    array = getattr(array, "storage", array)
    while pa.types.is_list(array.type) or pa.types.is_large_list(array.type) or pa.types.is_fixed_size_list(array.type):
        lengths = pc.unique(pc.list_value_length(array)).to_pylist()
        if len(lengths) != 1 or lengths[0] is None:
            return None
        array = array.flatten()
        shape += lengths
    return array.to_numpy(zero_copy_only=False).reshape(len(column), *(shape or [1]))


def _version(path: Path) -> Version:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _outline(path: Path) -> _Outline:
    with _explained(path):
        return _read_outline(path, _version(path))


@lru_cache(maxsize=8)
def _read_outline(path: Path, version: Version) -> _Outline:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        ends = np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])
        names, counters = file.schema_arrow.names, {}
        for name in COUNTERS.keys() & names:
            column = file.read([name])[0]
            with suppress(ValueError, TypeError):
                counters[name] = np.asarray(as_array(column), float).reshape(ends[-1])
    owners = counters.get("episode_index")
    return _Outline(names, ends, counters, None if owners is None else _rows_by_owner(owners))


def _rows_by_owner(owners: NDArray[np.float64]) -> dict[int, NDArray[np.int64]]:
    order = np.argsort(owners, kind="stable")
    numbers, firsts = np.unique(owners[order], return_index=True)
    parts = np.split(order, firsts[1:])
    return {int(number): rows for number, rows in zip(numbers, parts, strict=False) if np.isfinite(number)}


@lru_cache(maxsize=2)
def _group(path: Path, version: Version, columns: tuple[str, ...], group: int) -> pa.Table:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        table = file.read_row_group(group, list(columns))
    table.validate(full=True)
    return table


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, IndexError) as error:
        raise EpisodeError(f"{path} cannot be read: {first_line(error)}.", "Restore the file.") from error
