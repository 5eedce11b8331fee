"""The label file, in LeRobot's score format so that its viewer and its RA-BC read it.

LeRobot's own writer needs a complete v3.0 dataset, so we write the format ourselves.
"""

import base64
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from topawr.data import limits
from topawr.data.dataset import Dataset
from topawr.labels.measurement import STEP, Measurement, Settings
from topawr.support import workspace
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import replacing

FORMAT_VERSION = 2
DEFAULT_NAME = "topawr"
# ACT's default action chunk.
PREVIEW_HORIZON = 100
INFO_KEY = b"lerobot.scores.info"

_PREFIX = "topawr."
_ARROW_SCHEMA = b"ARROW:schema"
_DERIVED: dict[str, dict[str, object]] = {
    "progress": {"description": "Progress, on one scale for the whole task.", "bounds": [0.0, 1.0]},
    "advantage": {"description": "Progress over the next action chunk, less a frozen video's."},
    "weight": {"description": "Training weight at the stated horizon, with a mean of 1."},
}


@dataclass(frozen=True)
class Labels:
    settings: Settings
    # Which reading of the measurements became `topawr.progress`.
    progress_from: str
    # The action chunk, in frames, of the stored advantages and weights.
    horizon: int
    # By episode index.
    measurements: dict[int, Measurement]
    # Why an episode that was asked for has no measurement.
    missing: dict[int, str] = field(default_factory=dict)
    # The signal check's result when the file was written.
    signal: dict[str, Any] | None = None
    # The user's table of outcomes: its `path` from the label file's folder, and its `sha256`.
    outcomes_file: dict[str, str] | None = None
    # The name of the label file beside this one in which the fitted reward has measured the same episodes.
    witness: str | None = None

    @cached_property
    def by_key(self) -> dict[tuple[str, str], Measurement]:
        """By video and task, so labels survive a move, a new repo id, and the renumbering after a deletion."""
        return {measurement.key: measurement for measurement in self.measurements.values()}

    @property
    def outcomes(self) -> dict[int, float]:
        """Those that were known when it was labelled."""
        return {index: each.outcome for index, each in self.measurements.items() if each.outcome is not None}


def label_path(folder: Path, name: str = DEFAULT_NAME) -> Path:
    if not name.strip() or name.startswith(".") or "/" in name or "\\" in name:
        raise TopawrError(f"'{name}' cannot name a label file.", "Use a plain name, with no slash.")
    return folder / "scores" / f"{name}.parquet"


def label_folder(dataset: Dataset) -> Path:
    """The dataset's own, unless that is in the Hub's cache, which may be cleared at any time."""
    return workspace.OUTPUTS / "labels" / slug(dataset) if limits.snapshot_repository(dataset.root) else dataset.root


def label_files(dataset: Dataset) -> list[Path]:
    """Where its labels are or would be: those made in this working directory, the latest first, then its own."""
    made = [Path(each.path) for each in workspace.recent("labels") if Path(each.root) == dataset.root.resolve()]
    return [*made, label_path(label_folder(dataset)), label_path(dataset.root)]


def find_labels(dataset: Dataset, given: str | Path | None = None) -> Path | None:
    """The label file with that name or path. If none is given, the dataset's latest, if it has any."""
    if given is None:
        return next((file for file in label_files(dataset) if file.is_file()), None)
    named = [file.with_name(f"{Path(given).name}.parquet") for file in label_files(dataset)]
    for file in (Path(given).expanduser(), *named):
        if file.is_file():
            return file
    raise TopawrError(f"{dataset.repo_id} has no labels '{given}'.", "Give the --name or the path of a label file.")


def slug(dataset: Dataset) -> str:
    return "".join(letter if letter.isalnum() or letter in "_-" else "-" for letter in dataset.repo_id)


def model_path(labels: Path, settings: Settings) -> Path:
    """Where a fitted reward keeps its model. It is named by its scope, so earlier labels keep theirs."""
    return labels.with_name(f"{settings.reward}-{settings.scope}.npz")


def find_model_file(given: Path) -> Path:
    """A fitted reward's model, from its own file, from labels that were made with it, or from their dataset."""
    labels = label_path(given) if given.is_dir() else given
    remedy = "Give the dataset that `topawr relabel --reward fitted` labelled, or its label file."
    if not labels.is_file():
        raise TopawrError(f"There is no fitted model: {labels} does not exist.", remedy)
    path = labels if labels.suffix == ".npz" else model_path(labels, read_labels(labels).settings)
    if not path.is_file():
        raise TopawrError(f"There is no fitted model beside {labels}.", remedy)
    return path


def write_labels(path: Path, dataset: Dataset, labels: Labels, derived: Mapping[str, NDArray]) -> None:
    """`derived` has progress, advantage, weight and success scores for every frame, in the episodes' order."""
    measurements = dict(sorted(labels.measurements.items()))
    raw = sorted({name for measurement in measurements.values() for name in measurement.values})
    starts = {episode.index: episode.start for episode in dataset.episodes}
    tables, row = [], 0
    for index, measurement in measurements.items():
        frames = np.arange(measurement.length, dtype=np.int64)
        values = {name: derived[name][row : row + len(frames)].astype(np.float32) for name in derived}
        for name in raw:
            values[name] = np.full(len(frames), np.nan, np.float32)
            values[name][measurement.anchors] = measurement.values.get(name, np.nan)
        if STEP in measurement.values:  # a frame belongs to the step of the anchor that follows it
            values[STEP] = measurement.values[STEP][np.searchsorted(measurement.anchors[:-1], frames)]
        keys = {"index": starts[index] + frames, "episode_index": frames * 0 + index, "frame_index": frames}
        tables.append(pa.table(keys | {_PREFIX + name: values[name] for name in sorted(values)}))
        row += len(frames)
    schema = tables[0].schema.with_metadata(_metadata(dataset, labels, raw, list(derived)))
    with (
        replacing(path) as scratch,
        scratch.open("wb") as file,
        pq.ParquetWriter(file, schema, write_page_checksum=True) as writer,
    ):
        for table in tables:  # LeRobot's merge needs one row group an episode
            writer.write_table(table, row_group_size=table.num_rows)


def read_verified(path: Path) -> pa.Table:
    """Pages have checksums. The metadata has none, but Arrow stores it twice."""
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        table, plain = file.read(), file.metadata.metadata or {}
    table.validate(full=True)
    if _ARROW_SCHEMA in plain:
        copy = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(plain[_ARROW_SCHEMA]))).metadata or {}
        if INFO_KEY in copy and copy[INFO_KEY] != plain.get(INFO_KEY):
            raise ValueError("the two copies of its metadata differ")
    return table


def read_labels(path: Path) -> Labels:
    try:
        table = read_verified(path)
        ours = json.loads((table.schema.metadata or {}).get(INFO_KEY, "{}")).get("topawr")
        if ours is None:
            raise TopawrError(f"{path} was not written by topawr.", "Use labels under another name.")
        if ours["format_version"] > FORMAT_VERSION:
            raise TopawrError(f"{path} was written by a newer topawr.", "Upgrade topawr.")
        settings = Settings(**ours["settings"] | {"wordings": tuple(ours["settings"]["wordings"])})
        columns = {name.removeprefix(_PREFIX): table[name].to_numpy() for name in table.column_names}
        by_episode = np.lexsort((columns["frame_index"], columns["episode_index"]))
        owners = columns["episode_index"][by_episode]
        measurements = {}
        for index, episode in sorted((int(index), episode) for index, episode in ours["episodes"].items()):
            rows = by_episode[slice(*np.searchsorted(owners, [index, index + 1]))]
            if not np.array_equal(columns["frame_index"][rows], np.arange(episode.get("length", len(rows)))):
                raise ValueError(f"rows of episode {index} are missing, or there twice")
            values = {name: columns[name][rows] for name in episode["measured"]}
            anchors = np.flatnonzero(~np.isnan([x for name, x in values.items() if name != STEP]).all(axis=0))
            values = {name: column[anchors] for name, column in values.items()}
            if not (len(anchors) and np.isfinite(list(values.values())).all()):
                raise ValueError(f"the measurements of episode {index} are NaN or infinite")
            more = episode.get("notes", {}), episode.get("fps")
            measurements[index] = Measurement(
                episode["fingerprint"], episode["task"], len(rows), anchors, values, *more
            )
        missing = {int(index): reason for index, reason in ours.get("missing", {}).items()}
        optional = ours.get("signal"), ours.get("outcomes_file"), ours.get("witness")
        return Labels(settings, ours["progress_from"], ours["horizon"], measurements, missing, *optional)
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise TopawrError(
            f"The label file {path} is damaged: {first_line(error)}.", "Move it away and relabel."
        ) from error


def _metadata(dataset: Dataset, labels: Labels, raw: list[str], derived: list[str]) -> dict[bytes, str]:
    success = {
        "description": "How done the task looks at the episode's end; equal in all its frames.",
        "allow_nan": True,
    }
    signals = {name: {"greater_is_better": True, **_DERIVED.get(name, success)} for name in derived}
    rates = {episode.index: episode.fps for episode in dataset.episodes}
    for name in raw:
        description = "A raw measurement at a prefix's last frame; NaN elsewhere."
        signals[name] = {"description": description, "greater_is_better": None, "allow_nan": True}
    ours = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(labels.settings),
        "progress_from": labels.progress_from,
        "horizon": labels.horizon,
        "missing": labels.missing,
        "signal": labels.signal,
        "outcomes_file": labels.outcomes_file,
        "witness": labels.witness,
        "episodes": {
            index: {"fingerprint": item.fingerprint, "task": item.task, "measured": sorted(item.values)}
            | {"notes": item.notes, "fps": rates[index], "length": item.length}
            for index, item in labels.measurements.items()
        },
    }
    identity = {
        "lerobot_version": version("lerobot"),
        "repo_id": dataset.repo_id,
        "revision": dataset.version,
        "total_episodes": len(dataset.episodes),
        "total_frames": sum(episode.length for episode in dataset.episodes),
    }
    info = {"signals": {_PREFIX + name: signal for name, signal in signals.items()}, "topawr": ours}
    return {
        b"lerobot.scores.format": "lerobot.scores",
        b"lerobot.scores.schema_version": "1",
        b"lerobot.scores.dataset": json.dumps(identity, sort_keys=True),
        INFO_KEY: json.dumps(info, sort_keys=True),
    }
