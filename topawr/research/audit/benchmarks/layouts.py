"""Opens a benchmark's data. What a reward must not see, such as the true progress, is kept beside the dataset."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from topawr.data import choose, clips, hub
from topawr.data.dataset import PLAIN_VIDEOS, Dataset, open_dataset
from topawr.data.episode import Episode
from topawr.data.profile import DatasetProfile
from topawr.support.arrays import Array
from topawr.support.errors import TopawrError, first_line
from topawr.support.texts import read_text

_OXE_EPISODES = 20
_ROBOREWARD_INDEX, _CONTEXT_INDEX = "test/metadata.jsonl", "episodes.jsonl"


@dataclass(frozen=True)
class Part:
    """One dataset of a benchmark."""

    dataset: Dataset
    # What its paper takes, unless a flag says otherwise. None is the usual camera, and all episodes.
    camera: str | None = None
    episodes: list[int] | None = None
    # By episode: the true progress of each frame, and the subset that it belongs to.
    progress: Mapping[int, Array] = field(default_factory=dict)
    subsets: Mapping[int, str] = field(default_factory=dict)


def any_dataset(profile: DatasetProfile) -> Part:
    """A LeRobot dataset, or a folder of videos."""
    return Part(open_dataset(profile.repo_id, profile.root))


def open_x_embodiment(profile: DatasetProfile) -> Part:
    """TOPReward's authors take 20 episodes of each set, from its first camera."""
    dataset = open_dataset(profile.repo_id, profile.root)
    first = [episode.index for episode in dataset.episodes[:_OXE_EPISODES]]
    return Part(dataset, next(iter(dataset.cameras), None), first)


def roboreward(profile: DatasetProfile) -> Part:
    """A line has file_name, task and reward. The first folder of the file's name is its subset."""

    def read(folder: Path, row: dict[str, Any]) -> tuple[clips.Entry, str]:
        if row["reward"] not in range(1, 6):
            raise ValueError(f"the reward is {row['reward']!r}, not 1 to 5")
        video = _inside(folder, row["file_name"])
        return clips.Entry(video, row["task"].strip(), (row["reward"] - 1) / 4), video.relative_to(folder).parts[0]

    dataset, subsets = _indexed(profile, _ROBOREWARD_INDEX, read)
    return Part(dataset, subsets=subsets)


def roboreward_or_any(profile: DatasetProfile) -> Part:
    has_index = profile.root and _index_in(profile.root.expanduser(), _ROBOREWARD_INDEX)
    return roboreward(profile) if has_index else any_dataset(profile)


def context_progress(profile: DatasetProfile) -> Part:
    """With its steps' texts, but not their times, unless the profile's subtasks are "none"."""

    def read(folder: Path, row: dict[str, Any]) -> tuple[clips.Entry, Array]:
        steps = () if profile.subtasks == "none" else tuple(step.strip() for step in row["subtask_instructions"])
        return clips.Entry(_inside(folder, row["video"]), row["instruction"].strip(), None, steps), _true_progress(row)

    dataset, progress = _indexed(profile, _CONTEXT_INDEX, read)
    return Part(dataset, progress=progress)


def _true_progress(row: dict[str, Any]) -> Array:
    """p(f) = (k + (f − s) / (e − 1 − s)) / K in the kth of K steps, which spans the frames [s, e).

    Where the robot first only watches, `gt_progress` gives the two frames between which it rises.
    """
    frames = np.arange(row["num_frames"])
    if delayed := row.get("gt_progress"):
        return np.interp(frames, [delayed["start_frame"], delayed["end_frame"]], [0, 1])
    steps = row["subtask_boundaries"]
    corners = [frame for start, end in steps for frame in (start, end - 1)]
    return np.interp(frames, corners, [(k + done) / len(steps) for k in range(len(steps)) for done in (0, 1)])


def _indexed[T](
    profile: DatasetProfile, index: str, read: Callable[[Path, dict[str, Any]], tuple[clips.Entry, T]]
) -> tuple[Dataset, dict[int, T]]:
    """The videos that a JSON Lines file lists, numbered by line. Only the chosen ones are downloaded."""
    repo_id, root = hub.locate(profile.repo_id, profile.root, [index])
    if not (file := _index_in(root, index)):
        raise TopawrError(f"{root} has no {index}.", f"Give --root the folder that {repo_id} was downloaded to.")
    rows = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        try:
            rows += [read(file.parent, json.loads(line))] if line.strip() else []
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            detail = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise TopawrError(f"{file}, line {number}: {detail}.", "Download the file again.") from error
    if not rows:
        raise TopawrError(f"{file} lists no videos.", "Download the file again.")
    entries = [entry for entry, _ in rows]
    info = {"codebase_version": PLAIN_VIDEOS, "features": {clips.CAMERA: {"dtype": "video"}}}
    unread = tuple(Episode(number, "", 0, 0, 1, None, {}, root) for number in range(len(entries)))
    dataset = Dataset(repo_id, root, info, unread)
    dataset.fetch(entries[episode.index].video for episode in choose.choose_episodes(dataset, profile.episodes))
    episodes = tuple(clips.clip_episodes(root, entries, lambda files: None))
    dataset = replace(dataset, info=info | {"fps": max(episode.fps for episode in episodes)}, episodes=episodes)
    return dataset, {number: more for number, (_, more) in enumerate(rows)}


def _index_in(root: Path, index: str) -> Path | None:
    """The root may also be the index's own folder."""
    return next((file for file in (root / index, root / Path(index).name) if file.is_file()), None)


def _inside(folder: Path, name: str) -> Path:
    path = PureWindowsPath(name)  # which takes both kinds of slash
    if not path.parts or path.anchor or ".." in path.parts:
        raise ValueError(f"'{name}' is not a path inside the folder")
    return folder.joinpath(*path.parts)
