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
from topawr.data.layout import COUNTERS, Column, Features
from topawr.data.listing import list_tasks
from topawr.data.outcomes import REWARD, SUCCESS
from topawr.support.console import note
from topawr.support.errors import EpisodeError, TopawrError

# These may be set in an episode's last frame alone.
_DONE = "next.done"
_ENDINGS = (_DONE, "next.truncated", SUCCESS, REWARD)
# LeRobot's annotations of a whole episode. Each has a timestamp, and every frame repeats them all.
_ANNOTATIONS = "language_persistent"


@dataclass(frozen=True)
class Columns:
    features: Features
    # By episode index and feature.
    values: dict[int, dict[str, Column]]
    # The source's list of tasks keeps its order, since other columns may point into it.
    tasks: list[str]
    # By episode index, each frame's.
    frame_tasks: dict[int, list[str]]


def read_all_columns(dataset: Dataset, episodes: Sequence[Episode]) -> tuple[Columns, dict[int, str]]:
    """And why an episode cannot be read. A column is kept if all the episodes have it in one form."""
    listed: dict[int | None, str] = {}
    with suppress(ValueError, TopawrError):  # the episodes name their tasks too
        listed = {number: text.strip() for number, text in list_tasks(dataset.root).items()}
    values, frame_tasks, reasons = {}, {}, {}
    for episode in episodes:
        try:
            table = episode.table(key for key in parquet.column_names(episode.data) if key not in dataset.cameras)  # type: ignore[arg-type]
        except EpisodeError as error:
            reasons[episode.index] = error.one_line
            continue
        own = {key: _column(table[key], dataset.features.get(key, {}).get("dtype")) for key in table.column_names}
        frame_tasks[episode.index] = _frame_tasks(episode, own.get("task_index"), listed)
        values[episode.index] = own
    features = {}
    for key in dict.fromkeys([*dataset.features, *(key for own in values.values() for key in own)]):
        if not values or key in COUNTERS or key in dataset.cameras or key.startswith("__index_level"):
            continue
        forms = {_form(own.get(key)) for own in values.values()}
        if len(forms) == 1 and None not in forms:
            features[key] = _feature(dataset, key, next(iter(values.values()))[key])
        else:
            why = "differs between frames or episodes" if any(key in x for x in values.values()) else "is empty"
            note(f"The column {key} {why}, so it is left out.")
    kept = {index: {key: own[key] for key in features} for index, own in values.items()}
    tasks = list(dict.fromkeys([*listed.values(), *(task for own in frame_tasks.values() for task in own)]))
    return Columns(features, kept, tasks, frame_tasks), reasons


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


def _column(chunks: pa.ChunkedArray, stated: str | None) -> Column | None:
    """None unless it holds texts, annotations, or the same count of numbers in every frame."""
    array, shape = chunks.combine_chunks(), list[int]()
    if stated == "language":
        return array
    array = getattr(array, "storage", array)
    while hasattr(array, "flatten") and not pa.types.is_struct(array.type):
        lengths = pc.unique(pc.list_value_length(array)).to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            return None
        array, shape = array.flatten(), [*shape, *lengths]
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return array.cast(pa.string()) if len(array) == len(chunks) else None
    values = array.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "biuf":
        return None
    with suppress(TypeError):  # no such type, or one that would lose the values
        values = values.astype(stated or values.dtype, casting="same_kind") if stated != "object" else values
    return values.reshape(len(chunks), *(shape or [1]))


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


def _frame_tasks(episode: Episode, numbers: Column | None, listed: Mapping[int | None, str]) -> list[str]:
    """The episode's task, unless its frames have that one and others."""
    own = [listed.get(number) for number in numbers.ravel().tolist()] if isinstance(numbers, np.ndarray) else []
    is_sound = len(own) == episode.length and episode.task in own and None not in own
    return list(map(str, own)) if is_sound else [episode.task] * episode.length
