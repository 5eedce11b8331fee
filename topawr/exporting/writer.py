"""Writes pieces of episodes as a new dataset."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topawr.data import choose, limits
from topawr.data.dataset import Dataset
from topawr.data.images import Pictures
from topawr.data.layout import Layout, picture_column, plain_rate
from topawr.data.statistics import Histogram, Stats, camera_stats, histogram
from topawr.exporting.columns import Columns, take
from topawr.exporting.pieces import Piece
from topawr.exporting.videos import Written, video_info, write_video
from topawr.support.console import progress_bar
from topawr.support.errors import EpisodeError
from topawr.support.threads import threads

# Files that stay true whichever frames are kept.
_COMPANIONS = ("LICENSE*", "NOTICE*", "meta/modality.json", "meta/subtasks.parquet")


@dataclass(frozen=True)
class _Filmed:
    # By camera. One whose frames are pictures has no video.
    videos: dict[str, Written]
    histograms: dict[str, Histogram]


@dataclass(frozen=True)
class Outcome:
    # In the order of the new episodes, and for each whether a video had to be encoded.
    pieces: list[Piece]
    encoded: list[bool]
    # By source episode: why it could not be written.
    faults: dict[int, str]


def write_dataset(folder: Path, dataset: Dataset, columns: Columns, pieces: Mapping[int, Sequence[Piece]]) -> Outcome:
    """`pieces` is by source episode."""
    done, totals = Outcome([], [], {}), dict[str, Histogram]()
    cameras: dict[str, dict[str, Any]] = {}
    depth = _depth_stats(dataset)
    with (
        Layout(folder, dataset.fps, columns.tasks) as layout,
        threads(min(8, os.cpu_count() or 1)) as pool,
        progress_bar("Writing", len(pieces)) as advance,
    ):
        jobs = {index: pool.submit(_film, own, folder, dataset.fps) for index, own in pieces.items()}
        for index, job in jobs.items():
            try:
                filmed = job.result()
            except EpisodeError as error:
                done.faults[index], filmed = error.one_line, []
            for piece, own in zip(pieces[index], filmed, strict=False):
                cameras = cameras or {key: _feature(dataset, key, own.videos.get(key)) for key in piece.demo.footage}
                _add(layout, dataset, columns, piece, own, depth)
                totals = {camera: totals.get(camera, 0) + counts for camera, counts in own.histograms.items()}
                done.pieces.append(piece)
                done.encoded.append(not all(video.is_copy for video in own.videos.values()))
            advance(1)
    for left in folder.glob("*.mp4"):  # of episodes that failed
        left.unlink()
    if not done.pieces:
        raise choose.nothing_usable(dataset, done.faults)
    stats = {camera: depth.get(camera) or camera_stats(counts) for camera, counts in totals.items()}
    more: dict[str, Any] = {key: dataset.info[key] for key in ("robot_type", "tools") if key in dataset.info}
    order = {key: {} for key in dataset.features if key in cameras or key in columns.features}  # type: ignore[var-annotated]
    layout.finish(order | columns.features | cameras, stats, more)
    for file in (file for pattern in _COMPANIONS for file in dataset.root.glob(pattern) if file.is_file()):
        with suppress(EpisodeError):  # a link to a file elsewhere on this machine
            (folder / file.relative_to(dataset.root)).write_bytes(limits.inside(dataset.root, file).read_bytes())
    return done


def _film(pieces: Sequence[Piece], folder: Path, fps: float) -> list[_Filmed]:
    filmed = []
    for piece in pieces:
        frames, own = piece.frames, _Filmed({}, {})
        for number, (camera, footage) in enumerate(piece.demo.footage.items()):
            own.histograms[camera] = histogram(footage, frames)
            if not isinstance(footage, Pictures):
                path = folder / f"{piece.demo.episode.index}-{frames[0]}-{number}.mp4"
                own.videos[camera] = write_video(footage, frames, fps, path)
        filmed.append(own)
    return filmed


def _add(
    layout: Layout, dataset: Dataset, columns: Columns, piece: Piece, filmed: _Filmed, depth: Mapping[str, Stats]
) -> None:
    index, frames = piece.demo.episode.index, piece.frames
    values = take(columns.values[index], frames, dataset.fps, piece.is_ending)
    for camera, footage in piece.demo.footage.items():
        if isinstance(footage, Pictures):
            values[camera] = picture_column(footage, frames)
        else:
            filmed.videos[camera].path.rename(layout.next_video(camera))
    starts = {camera: video.lead_in / dataset.fps for camera, video in filmed.videos.items()}
    stats = {camera: camera_stats(counts) for camera, counts in filmed.histograms.items()}
    stats |= {camera: depth[camera] | {"count": stats[camera]["count"]} for camera in stats if camera in depth}
    layout.add(values, [columns.frame_tasks[index][frame] for frame in frames], starts, stats)


def _feature(dataset: Dataset, camera: str, video: Written | None) -> dict[str, Any]:
    """With what the video really is. Some recorders state a codec by a name that LeRobot does not know."""
    feature = dict(dataset.features[camera])
    details = {"video.channels": 3} | (feature.pop("video_info", None) or {}) | (feature.get("info") or {})
    if _is_depth(dataset, camera) and (video is None or details["video.channels"] == 1):
        feature["shape"] = [*feature["shape"][:2], 1]
    return feature | {"info": details | video_info(video.path, plain_rate(dataset.fps))} if video else feature


def _is_depth(dataset: Dataset, camera: str) -> bool:
    details = dataset.features[camera].get("info") or {}
    return bool(details.get("is_depth_map") or details.get("video.is_depth_map"))


def _depth_stats(dataset: Dataset) -> dict[str, Stats]:
    """LeRobot keeps these in metres or millimetres, which a video does not hold. So they stay the source's."""
    with suppress(OSError, ValueError, KeyError, AttributeError, TypeError):
        stated = json.loads((dataset.root / "meta/stats.json").read_bytes())
        cameras = [camera for camera in dataset.cameras if _is_depth(dataset, camera)]
        return {camera: {name: np.array(x) for name, x in stated[camera].items()} for camera in cameras}
    return {}
