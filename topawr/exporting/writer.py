"""Writes pieces of episodes as a new dataset."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from topawr.data import choose, limits
from topawr.data.dataset import Dataset
from topawr.data.images import Pictures
from topawr.data.provenance import PROVENANCE_FILE
from topawr.data.statistics import Stats, camera_stats
from topawr.data.video import scan_file
from topawr.data.writer import DatasetWriter, Features, picture_column
from topawr.exporting.columns import Table, take
from topawr.exporting.pieces import Piece
from topawr.exporting.videos import write_video
from topawr.support.console import progress_bar
from topawr.support.errors import EpisodeError
from topawr.support.threads import threads

# Files that stay true whichever frames are kept.
_COMPANIONS = ("LICENSE*", "NOTICE*", "meta/modality.json", "meta/subtasks.parquet", PROVENANCE_FILE)


@dataclass
class Filmed:
    piece: Piece
    # By camera. One whose frames are pictures has no video.
    videos: dict[str, Path] = field(default_factory=dict)
    stats: dict[str, Stats] = field(default_factory=dict)
    is_encoded: bool = False


def write_dataset(
    folder: Path, dataset: Dataset, table: Table, pieces: Mapping[int, Sequence[Piece]]
) -> tuple[list[Filmed], dict[int, str]]:
    """The new episodes, and why a source episode could not be written. `pieces` is by source episode."""
    example = next(iter(pieces.values()))[0].demo
    features = table.features | _camera_features(dataset, list(example.footage))
    info = {key: dataset.info[key] for key in ("robot_type", "tools", "fps") if key in dataset.info}
    in_order = {key: features[key] for key in [*dataset.features, *features] if key in features}
    writer = DatasetWriter(folder, info | {"features": in_order}, table.tasks)
    written, faults, depth = [], {}, _depth_stats(dataset)
    with (
        TemporaryDirectory(dir=folder) as scratch,
        threads(min(8, os.cpu_count() or 1)) as pool,
        progress_bar("Writing", len(pieces)) as advance,
    ):
        jobs = {index: pool.submit(_film, parts, Path(scratch), dataset.fps) for index, parts in pieces.items()}
        for index, job in jobs.items():
            try:
                episodes = job.result()
            except EpisodeError as error:
                faults[index], episodes = error.one_line, []
            for filmed in episodes:
                _add(writer, table, filmed, depth, dataset.fps)
            written += episodes
            advance(1)
    if not written:
        raise choose.nothing_usable(dataset, faults)
    writer.save()
    for file in (file for pattern in _COMPANIONS for file in dataset.root.glob(pattern) if file.is_file()):
        with suppress(EpisodeError):  # a link to a file elsewhere on this machine
            (folder / file.relative_to(dataset.root)).write_bytes(limits.inside(dataset.root, file).read_bytes())
    return written, faults


def _film(pieces: Sequence[Piece], folder: Path, fps: float) -> list[Filmed]:
    episodes = [Filmed(piece) for piece in pieces]
    for filmed in episodes:
        demo, frames = filmed.piece.demo, filmed.piece.frames
        for number, (camera, footage) in enumerate(demo.only(frames).footage.items()):
            if not isinstance(footage, Pictures):
                filmed.videos[camera] = path = folder / f"{demo.episode.index}-{frames[0]}-{number}.mp4"
                filmed.is_encoded |= write_video(footage, fps, path)
                footage = scan_file(path)
            filmed.stats[camera] = camera_stats(footage)
    return episodes


def _add(writer: DatasetWriter, table: Table, filmed: Filmed, depth: Mapping[str, Stats], fps: float) -> None:
    piece = filmed.piece
    demo = piece.demo.only(piece.frames)
    columns = take(table.columns[demo.episode.index], piece.frames, fps, piece.is_ending)
    columns |= {camera: picture_column(x) for camera, x in demo.footage.items() if isinstance(x, Pictures)}
    for camera, video in filmed.videos.items():
        video.rename(writer.next_video(camera))
    stats = {camera: found | depth.get(camera, {}) for camera, found in filmed.stats.items()}
    writer.add(columns, demo.frame_tasks, stats)


def _camera_features(dataset: Dataset, cameras: Sequence[str]) -> Features:
    features = {camera: dict(dataset.features[camera]) for camera in cameras}
    for camera, feature in features.items():
        is_grey = feature["dtype"] == "image" or (feature.get("info") or {}).get("video.channels") == 1
        if is_grey and dataset.declares_depth(camera):
            feature["shape"] = [*feature["shape"][:2], 1]
    return features


def _depth_stats(dataset: Dataset) -> dict[str, Stats]:
    """LeRobot keeps these in metres or millimetres, which a video does not hold. So they stay the source's."""
    with suppress(OSError, ValueError, KeyError, AttributeError, TypeError):
        stated = json.loads((dataset.root / "meta/stats.json").read_bytes())
        cameras = [camera for camera in dataset.cameras if dataset.declares_depth(camera)]
        return {key: {name: np.array(x) for name, x in stated[key].items() if name != "count"} for key in cameras}
    return {}
