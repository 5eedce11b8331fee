"""The folder that `topawr record` writes: what its episodes must be like, and for which trials they were made."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
from pydantic.dataclasses import dataclass

from topawr.data.dataset import Dataset, open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.data.parquet import COUNTERS
from topawr.data.provenance import PROVENANCE_FILE
from topawr.data.writer import tidy
from topawr.hardware.recorder import ENCODERS, codec_of, features_of
from topawr.policies.card import Card, describe
from topawr.support.errors import TopawrError
from topawr.support.files import read_versioned, require_empty, shown, write_json, writing
from topawr.trials.journal import saved_episodes

FORMAT_VERSION = 1
# It names a folder of this computer, so it is apart from what an export or an upload takes.
_TARGETED_FILE = ".topawr/where.json"
# What a recording holds before its first episode is saved.
_BEGINNINGS = {"meta", "videos", ".topawr"}
_ANOTHER = "Give another --out, and --units as in this dataset. `topawr train` learns from both with dataset.extra."


@dataclass(frozen=True)
class Targeted:
    """From `first_episode` on, the episodes begin where the trials in this folder failed."""

    trials: str
    first_episode: int

    def save(self, root: Path) -> None:
        write_json(root / _TARGETED_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})


def from_here(root: Path, trials: Path) -> str:
    """The way to the trials from the dataset, so that both can move together. Another drive has no such way."""
    with suppress(ValueError):
        return trials.resolve().relative_to(root.resolve(), walk_up=True).as_posix()
    return str(trials.resolve())


def read_targeted(root: Path) -> Targeted | None:
    return read_versioned(root / _TARGETED_FILE, FORMAT_VERSION, lambda content: Targeted(**content), "Delete it.")


def open_recording(root: Path) -> Dataset | None:
    """The dataset to continue, or None for a new one. What a kill left of an unsaved take is deleted."""
    is_ours = (root / PROVENANCE_FILE).is_file()
    if is_ours:
        with writing(root), suppress(ValueError, KeyError, pa.ArrowException):  # opening it names the damage
            tidy(root)
    if not saved_episodes(root):
        if not (is_ours and {path.name for path in root.iterdir()} <= _BEGINNINGS):
            require_empty(root, "--out")
        return None
    dataset = open_dataset(str(root))
    if dataset.version != "v3.0":
        raise _cannot_continue(dataset, f"its format is {dataset.version}, not v3.0")
    return dataset


def card_of_recording(dataset: Dataset) -> Card:
    """With the task and the first frame of its latest episodes."""
    demos, _ = load_demos(dataset, dataset.episodes[-10:], [key for key in (STATE, ACTION) if key in dataset.features])
    if not demos or len(demos[0].columns) < len((STATE, ACTION)):
        raise _cannot_continue(dataset, "its joints cannot be read")
    return describe(dataset, demos, cameras=dataset.cameras)


def require_alike(dataset: Dataset, names: Mapping[str, Sequence[str]], cameras: Mapping[str, tuple[int, int]]) -> None:
    """Raises unless a take with these numbers and pictures can join the dataset."""
    ours = features_of(cameras, names)
    for key, feature in dataset.features.items():
        if key in COUNTERS:
            continue
        if key not in ours or any(ours[key][part] != feature[part] for part in ("dtype", "shape")):
            raise _cannot_continue(dataset, f"this robot gives no {key} like the dataset's")
        if feature["dtype"] == "video" and codec_of(feature) not in ENCODERS:
            raise _cannot_continue(dataset, f"its videos are in {codec_of(feature)}")
    if not math.isclose(dataset.fps, round(dataset.fps)):
        raise _cannot_continue(dataset, f"its rate is {dataset.fps:g} frames a second")


def _cannot_continue(dataset: Dataset, why: str) -> TopawrError:
    return TopawrError(f"{shown(dataset.root)} cannot be continued: {why}.", _ANOTHER)
