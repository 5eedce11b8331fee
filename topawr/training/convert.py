"""A dataset as LeRobot needs it: a description to build a policy on, and a v3.0 copy for its checkpoints to name.

LeRobot's own converter works in place, can delete the dataset, and refuses v2.0. This one only reads
the original. Its videos are links wherever LeRobot can read the original's, so the copy is small.
"""

import glob
import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topawr.data.dataset import Dataset
from topawr.data.demos import Demo, feature_names
from topawr.data.images import Pictures
from topawr.data.video import Footage, opened_video
from topawr.data.writer import Column, DatasetWriter, picture_column
from topawr.exporting.videos import write_video
from topawr.support.files import writing
from topawr.support.workspace import OUTPUTS
from topawr.training.statistics import CAMERA_STATS, statistics


@dataclass(frozen=True)
class Meta:
    """What LeRobot's `make_policy` reads of a dataset. Its own reader trusts meta/, and fails on any fault there."""

    fps: float
    features: dict[str, dict[str, Any]]
    stats: dict[str, dict[str, np.ndarray]]


def policy_meta(dataset: Dataset, demos: Sequence[Demo]) -> Meta:
    """Of the features that are loaded, with the sizes that they really have."""
    features = {key: x | {"shape": tuple(x["shape"])} for key, x in _features(dataset, demos[0]).items()}
    stats = {key: {name: x.numpy() for name, x in tensors.items()} for key, tensors in statistics(demos).items()}
    return Meta(dataset.fps, features, stats)


def lerobot_opens(dataset: Dataset, demo: Demo) -> bool:
    """With less than this it fails, downloads over the folder, or believes sizes that the files do not have."""
    meta, needed = dataset.root / "meta", {"total_episodes", "total_frames", "data_path"}
    try:
        info = json.loads((meta / "info.json").read_bytes().decode())
        for file in meta.glob("stats.json"):
            json.loads(file.read_bytes().decode())
        stated = info["features"]
        return (
            info.keys() >= needed
            and (info["codebase_version"], info["fps"]) == ("v3.0", dataset.fps)
            and info["total_episodes"] == len(dataset.episodes)
            and all(feature.keys() >= {"dtype", "shape", "names"} for feature in stated.values())
            and all(stated[key]["shape"] == x["shape"] for key, x in _features(dataset, demo).items())
            and all(stated[camera]["names"][2] in ("channel", "channels") for camera in demo.footage)
            and (meta / "tasks.parquet").is_file()
            and any(meta.glob("episodes/*/*.parquet"))
            and not any(episode.fault for episode in dataset.episodes)
            and not glob.has_magic(str(dataset.root.resolve()))  # it takes the folder's name for a pattern
        )
    except (ValueError, LookupError, TypeError):
        return False


def private_copy(dataset: Dataset, demos: Sequence[Demo]) -> Path:
    """The given episodes and their loaded features, numbered from 0. An equal earlier copy is reused."""
    digest = hashlib.sha256(str(dataset.root.resolve()).encode())
    for demo in demos:
        digest.update(repr([demo.episode, *demo.columns, *(f.fingerprint for f in demo.footage.values())]).encode())
        digest.update(repr(demo.frame_tasks).encode())
        digest.update(b"".join(column.tobytes() for column in demo.columns.values()))
    folder = OUTPUTS / "converted" / f"{dataset.root.resolve().name}-{digest.hexdigest()[:12]}"
    if not folder.is_dir():
        with writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
        with writing(folder), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _write(Path(scratch) / "copy", dataset, demos)
            with suppress(OSError):  # another training process was faster
                (Path(scratch) / "copy").rename(folder)
    return folder


def _write(folder: Path, dataset: Dataset, demos: Sequence[Demo]) -> None:
    features = _features(dataset, demos[0])
    writer = DatasetWriter(
        folder, {"robot_type": dataset.info.get("robot_type"), "fps": dataset.fps, "features": features}
    )
    for demo in demos:
        columns, starts = dict[str, Column](demo.columns), {}
        for camera, footage in demo.footage.items():
            if isinstance(footage, Pictures):
                columns[camera] = picture_column(footage)
            elif _is_on_time(footage, start := demo.episode.videos[camera][1], dataset.fps):
                _link(footage.path, writer.next_video(camera))
                starts[camera] = start
            else:
                write_video(footage, dataset.fps, writer.next_video(camera))
        stats = CAMERA_STATS | {"count": np.array([demo.episode.length])}
        writer.add(columns, demo.frame_tasks, dict.fromkeys(demo.footage, stats), starts)
    writer.save()


def _features(dataset: Dataset, demo: Demo) -> dict[str, dict[str, Any]]:
    features = {
        key: dataset.features[key]
        | {"dtype": "float32", "shape": [column.shape[1]], "names": feature_names(dataset, key) or None}
        for key, column in demo.columns.items()
    }
    for camera, footage in demo.footage.items():
        layout = {"shape": list(footage.read([0])[0].shape), "names": ["height", "width", "channels"]}
        features[camera] = dataset.features[camera] | layout
    return features


def _is_on_time(footage: Footage, start: float, fps: float) -> bool:
    """Whether LeRobot finds each frame, which it looks for within 0.1 ms of its time."""
    with opened_video(footage.path) as container:
        times = footage.stamps * float(container.streams.video[0].time_base or 1)
    return np.allclose(times, start + np.arange(len(footage)) / fps, rtol=0, atol=1e-4)


def _link(source: Path, target: Path) -> None:
    try:
        target.symlink_to(source.resolve())
    except OSError:  # a file system without links
        shutil.copyfile(source, target)
