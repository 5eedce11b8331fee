"""Every column of the source's data files, in the types that LeRobot's reader insists on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topawr.data import parquet
from topawr.data.dataset import Dataset
from topawr.data.demos import feature_names
from topawr.data.episode import Episode
from topawr.data.outcomes import REWARD, SUCCESS
from topawr.data.writer import Column, Features
from topawr.support.console import note
from topawr.support.errors import EpisodeError

# These may be set in an episode's last frame alone.
_DONE = "next.done"
_ENDINGS = (_DONE, "next.truncated", SUCCESS, REWARD)
# LeRobot's annotations of a whole episode. Each has a timestamp, and every frame repeats them all.
_ANNOTATIONS = "language_persistent"


@dataclass(frozen=True)
class Table:
    features: Features
    # By episode index and feature.
    columns: dict[int, dict[str, Column]]
    # The source's list of tasks keeps its order, since other columns may point into it.
    tasks: list[str]


def read_all_columns(dataset: Dataset, episodes: Sequence[Episode]) -> tuple[Table, dict[int, str]]:
    """And why an episode cannot be read. A column is kept if all the episodes have it in one form."""
    read, reasons = {}, {}
    for episode in episodes:
        try:
            read[episode.index] = _columns(dataset, episode)
        except EpisodeError as error:
            reasons[episode.index] = error.one_line
    features = {}
    found = dict.fromkeys(key for columns in read.values() for key in columns)
    for key in [key for key in dataset.features | found if _is_copied(dataset, key)] if read else []:
        versions = [columns.get(key) for columns in read.values()]
        forms = set(map(_form, versions))
        if len(forms) == 1 and None not in forms:
            features[key] = _feature(dataset, key, versions[0])
        else:
            why = "differs between frames or episodes" if key in found else "is empty"
            note(f"The column {key} {why}, so it is left out.")
    columns = {index: {key: read[index][key] for key in features} for index in read}
    tasks = list(dict.fromkeys(episodes[0].task_list.values())) if episodes else []
    return Table(features, columns, tasks), reasons


def take(columns: Mapping[str, Column], frames: NDArray[np.int64], fps: float, is_ending: bool) -> dict[str, Column]:
    """These frames of one episode. With `is_ending` they end as it does, although its idle tail may be gone."""
    taken = {key: x[frames] if isinstance(x, np.ndarray) else x.take(frames) for key, x in columns.items()}
    for key in _ENDINGS if is_ending else (_DONE,):
        if isinstance(columns.get(key), np.ndarray):
            taken[key][-1] = np.maximum(columns[key][frames[-1]], columns[key][-1])
    if isinstance(annotations := taken.get(_ANNOTATIONS), pa.ListArray):
        taken[_ANNOTATIONS] = _retimed(annotations, frames, fps)
    return taken


def _retimed(annotations: pa.ListArray, frames: NDArray[np.int64], fps: float) -> pa.ListArray:
    """One from a removed stretch moves to the next frame that is kept. One after the last frame is left out."""
    rows = annotations.flatten()
    if not (pa.types.is_struct(rows.type) and "timestamp" in rows.type.names):
        return annotations
    places = np.searchsorted(frames, np.round(rows.field("timestamp").to_numpy(zero_copy_only=False) * fps))
    times = pa.array(places / fps).cast(rows.type["timestamp"].type)
    fields = [times if name == "timestamp" else rows.field(name) for name in rows.type.names]
    is_kept = places < len(frames)
    counts = np.bincount(pc.list_parent_indices(annotations).to_numpy()[is_kept], minlength=len(frames))
    moved = pa.StructArray.from_arrays(fields, fields=list(rows.type)).filter(is_kept)
    return pa.ListArray.from_arrays(pa.array([0, *counts.cumsum()], pa.int32()), moved, annotations.type)


def _is_copied(dataset: Dataset, key: str) -> bool:
    """The counters and the cameras are written anew. Pandas leaves its index behind."""
    return not (key in parquet.COUNTERS or key in dataset.cameras or key.startswith("__index_level"))


def _columns(dataset: Dataset, episode: Episode) -> dict[str, Column | None]:
    assert episode.data
    keys = [key for key in parquet.column_names(episode.data) if _is_copied(dataset, key)]
    table = episode.table(keys)
    return {key: _column(table[key], dataset.features.get(key, {}).get("dtype")) for key in keys}


def _column(cells: pa.ChunkedArray, stated: str | None) -> Column | None:
    """None unless it holds texts, annotations, or the same count of numbers in every frame."""
    if stated == "language":
        return cells.combine_chunks()
    values = parquet.as_array(cells)
    if values is None or not values.size:
        return None
    if values.size == len(cells) and any(isinstance(value, str) for value in values.flat):
        return pa.array(values.ravel(), pa.string())
    if values.dtype.kind not in "biuf":
        return None
    with suppress(TypeError), np.errstate(over="ignore"):  # no such type, or one of another kind
        converted = values.astype(stated or values.dtype, casting="same_kind")
        if converted.dtype.kind in "biuf" and np.allclose(converted, values, rtol=1e-6, equal_nan=True):
            return converted
    return values


def _form(column: Column | None) -> object:
    if isinstance(column, np.ndarray):
        return column.dtype, column.shape[1:]
    return None if column is None else column.type


def _feature(dataset: Dataset, key: str, column: Column) -> dict[str, object]:
    stated = dataset.features.get(key, {})
    if not isinstance(column, np.ndarray):
        return {"dtype": "language" if stated.get("dtype") == "language" else "string", "shape": [1], "names": None}
    has_names = stated and (column.ndim > 2 or len(feature_names(dataset, key)) == column.shape[1])
    form = {"dtype": column.dtype.name, "shape": list(column.shape[1:])}
    return stated | form | {"names": stated.get("names") if has_names else None}
