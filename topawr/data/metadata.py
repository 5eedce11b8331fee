"""Reads LeRobot's `meta/` folder. What a home-made writer left out is worked out from the rest, where it can be."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from string import Formatter
from typing import Any

from topawr.data import limits, parquet
from topawr.data.episode import Episode
from topawr.data.listing import Listing, Row, list_episodes, list_tasks, parsed
from topawr.data.outcome_words import EPISODE_SUCCESS, outcome_if_any
from topawr.support.console import warn
from topawr.support.errors import EpisodeError, TopawrError
from topawr.support.texts import read_text

VERSIONS = ("v2.0", "v2.1", "v3.0")
TEMPLATES = {
    "v2": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    },
    "v3": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
}
# Written by LeRobot's SARM annotator, the coarser first.
_SUBTASK_COLUMNS = ("sparse_subtask_names", "subtask_names", "dense_subtask_names")
_MOST_LOST = 10_000
_LOST_REMEDY = "If its recording was killed, record it again. If you removed it, choose only the others."


def cameras_of(info: dict[str, Any]) -> list[str]:
    return [key for key, feature in info["features"].items() if feature["dtype"] in ("video", "image")]


def read_info(folder: Path) -> dict[str, Any]:
    """meta/info.json, with its version, rate, path templates and feature types filled in."""
    info = parsed(read_text(limits.inside(folder, folder / "meta/info.json")), "info.json")
    guessed = "v3.0" if (folder / "meta/episodes").is_dir() else "v2.1"
    version = "v" + str(info.get("codebase_version") or guessed).strip().lower().removeprefix("v")
    version += ".0" * ("." not in version)
    if version not in VERSIONS:
        raise TopawrError(f"{folder} is in LeRobot's format {version}.", f"Convert it to one of {', '.join(VERSIONS)}.")
    for key, feature in info["features"].items():
        feature["dtype"] = str(feature.get("dtype") or ("video" if "image" in key else "float32")).strip().lower()
    details = [feature.get("info") or feature.get("video_info") or {} for feature in info["features"].values()]
    rates = [info.get("fps"), *(detail.get("video.fps") for detail in details)]
    fps = next((rate for rate in rates if rate is not None), None)
    if fps is None:
        raise KeyError("fps")
    if not 0 < float(fps) < math.inf:
        raise ValueError(f"fps is {fps}")
    templates = {key: info.get(key) or default for key, default in TEMPLATES[version[:2]].items()}
    return info | templates | {"codebase_version": version, "fps": float(fps)}


class EpisodeReader:
    def __init__(self, folder: Path, info: dict[str, Any], fetch: Callable[[list[Path]], None]) -> None:
        self._fetch = fetch
        self._folder = folder
        self._info = info
        self._task_list: dict[int, str] = {}
        with suppress(ValueError, TopawrError):  # the episodes may name their tasks too
            self._task_list = list_tasks(folder)

    def episodes(self) -> list[Episode]:
        listing = list_episodes(self._folder, self._info)
        listed = list(self._listed(listing))
        lost = list(self._lost(listing, {episode.data for episode in listed if episode.data}))
        for damage in listing.damage:
            warn(f"In {self._folder}, {damage}. The episodes that it lists are left out.")
        texts = set(self._task_list.values())  # if it lacks an episode's text, only that episode's rows can tell
        self._fetch([episode.data for episode in listed if episode.data and texts and episode.task not in texts])
        return sorted(listed + lost, key=lambda episode: episode.index)

    def _listed(self, listing: Listing) -> Iterator[Episode]:
        rows = listing.rows
        cameras, fps = cameras_of(self._info), self._info["fps"]
        files = {index: self._files(index, row) for index, row in rows.items()}
        keys = {camera: f"videos/{camera}/file_index" for camera in cameras}
        numbered = {camera: key for camera, key in keys.items() if any(key in row for row in rows.values())}
        users = Counter(paths[camera] for paths in files.values() for camera in cameras)
        start, filled = 0, dict.fromkeys(users, 0.0)
        for index, paths in files.items():
            row = rows[index]
            length = self._length(index, row, paths["data"])
            videos = {}
            for camera in cameras:
                offset = float(row.get(f"videos/{camera}/from_timestamp", filled[paths[camera]]))
                if not math.isfinite(offset):
                    raise ValueError(f"episode {index} starts at second {offset}")
                videos[camera], filled[paths[camera]] = (paths[camera], offset), offset + length / fps
            start = int(row.get("dataset_from_index", start))
            if not (0 <= index < 2**31 and 0 <= length < 2**40 and 0 <= start < 2**62):
                raise ValueError(f"episode {index} has {length} frames from frame {start}")
            ends = {c: _end(row, c, videos[c][1]) for c in cameras if users[paths[c]] > 1}
            subtasks = next((tuple(map(str, row[key])) for key in _SUBTASK_COLUMNS if row.get(key)), ())
            twice = EpisodeError("meta/episodes lists two episodes with its number.", "Merge the datasets again.")
            yield Episode(
                index=index,
                task=self._task(row),
                length=length,
                start=start,
                fps=fps,
                data=paths["data"],
                videos=videos,
                root=self._folder,
                ends=ends,
                subtasks=subtasks,
                outcome=outcome_if_any(str(row.get(EPISODE_SUCCESS, ""))),
                task_list=self._task_list,
                fault=twice if index in listing.conflicting else None,
                # A recording that encodes its videos in batches was killed, or a camera came later.
                video_faults={camera: _no_video(camera) for camera, key in numbered.items() if key not in row},
            )
            start += length

    def _lost(self, listing: Listing, data_files: set[Path]) -> Iterator[Episode]:
        """Episodes that info.json counts and the list lacks. If nothing is left of them, only the count is old."""
        total = self._info["total_episodes"] if isinstance(self._info.get("total_episodes"), int) else 0
        if len(listing.rows) >= total and not listing.damage:
            return
        count = min(max(total, max(listing.rows, default=0)), len(listing.rows) + _MOST_LOST)
        is_v3 = self._info["codebase_version"] == "v3.0"
        held: dict[int, Path] = {}
        files = parquet.files_in(self._folder / "data") if is_v3 else []
        unlisted = [file for file in files if file not in data_files]
        for file in files:
            with suppress(EpisodeError):
                held |= dict.fromkeys(parquet.episode_lengths(limits.inside(self._folder, file)) or (), file)
        for index in (index for index in range(count) if index not in listing.rows):
            paths = self._files(index, {})
            present = [path for path in paths.values() if path.is_file()]
            left = ([held[index]] if index in held else unlisted) if is_v3 else present
            if listing.damage or left:
                why = listing.damage[0] if listing.damage else f"{left[0].relative_to(self._folder).as_posix()} is left"
                fault = EpisodeError(f"meta/ counts it but does not list it, and {why}.", _LOST_REMEDY)
                videos = {camera: (paths[camera], 0.0) for camera in cameras_of(self._info)}
                yield Episode(index, "", 0, 0, self._info["fps"], paths["data"], videos, self._folder, fault=fault)

    def _files(self, index: int, row: Row) -> dict[str, Path]:
        chunk = index // int(self._info.get("chunks_size") or 1000)

        def path(template: str, prefix: str, **names: str) -> Path:
            numbers = {key: int(row.get(f"{prefix}/{key}", 0)) for key in ("chunk_index", "file_index")}
            numbers |= {"chunk_index": chunk} if self._info["codebase_version"] != "v3.0" else {}
            return self._path(template, numbers | names | {"episode_chunk": chunk, "episode_index": index})

        files = {"data": path("data_path", "data")}
        for camera in cameras_of(self._info):
            is_video = self._info["features"][camera]["dtype"] == "video"
            files[camera] = path("video_path", f"videos/{camera}", video_key=camera) if is_video else files["data"]
        return files

    def _path(self, template: str, names: dict[str, Any]) -> Path:
        for _, name, width, conversion in Formatter().parse(self._info[template]):
            if name is not None and (name not in names or conversion or not re.fullmatch(r"\d{0,2}d?", width or "")):
                raise TopawrError(
                    f"{template} in {self._folder / 'meta/info.json'} has a field that cannot be filled: {{{name}}}.",
                    f"Use only these, with at most a width like :03d: {', '.join(names)}.",
                )
        path = PureWindowsPath(self._info[template].format(**names))  # which takes both kinds of slash
        if path.anchor or ".." in path.parts:
            raise TopawrError(
                f"{template} in {self._folder / 'meta/info.json'} leads out of the dataset's folder: {path.as_posix()}",
                "Put the files in the folder, and give their path from there.",
            )
        return self._folder.joinpath(*path.parts)

    def _length(self, index: int, row: Row, data: Path) -> int:
        with suppress(KeyError, ValueError, TypeError, OverflowError):
            return int(row["length"])
        if "dataset_to_index" in row:
            return int(row["dataset_to_index"]) - int(row["dataset_from_index"])
        self._fetch([data])
        if not data.is_file():
            raise ValueError(f"episode {index} has no number as its length, and no data file to take it from")
        return len(parquet.episode_rows(limits.inside(self._folder, data), index))

    def _task(self, row: Row) -> str:
        tasks = row.get("tasks") or row.get("task") or [row.get("task_index")]
        # GR00T's datasets list a validity label after the task.
        task = tasks[0] if isinstance(tasks, list) else tasks
        if isinstance(task, str):
            return task.strip()
        texts = self._task_list or list_tasks(self._folder)  # raises if it is damaged
        return next(iter(texts.values())) if task is None and len(texts) == 1 else texts.get(task, "")


def _no_video(camera: str) -> EpisodeError:
    return EpisodeError(f"meta/ names no video of {camera} for it.", "Record it again.")


def _end(row: Row, camera: str, offset: float) -> float:
    """Where the video is shorter than the episode, the frames after this are the next episode's."""
    end = float(row.get(f"videos/{camera}/to_timestamp", math.inf))
    return end if end > offset else math.inf
