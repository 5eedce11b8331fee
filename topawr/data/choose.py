"""Turns what the user typed, or left out, into a dataset, a camera and episodes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.support.errors import TopawrError, unknown_choice

_CAMERA_PREFIX = re.compile(r"^observation\.(images\.)?")
_ON_THE_ARM = re.compile(r"wrist|hand(?!le|held)|grip|(?<![a-z])(arm|ee|eef)(?![a-z])|arm$|effector")
_NOT_COLOUR = re.compile(r"depth|disparity|segment|mask|tactile")


@dataclass(frozen=True)
class Skipped:
    episode: int
    reason: str


def skipped_lines(skipped: Sequence[Skipped], verbose: bool = False) -> list[str]:
    """One line for all, or with `verbose` one for each."""
    if verbose or len(skipped) < 2:
        return [f"Skipped episode {skip.episode}: {skip.reason}" for skip in skipped]
    first, numbers = skipped[0], as_ranges({skip.episode for skip in skipped})
    if all(skip.reason == first.reason for skip in skipped):
        return [f"Skipped episodes {numbers}, each for the same reason: {first.reason}"]
    return [f"Skipped episodes {numbers} (--json gives every reason). Episode {first.episode}: {first.reason}"]


def nothing_usable(dataset: Dataset, reasons: Mapping[int, str]) -> TopawrError:
    lines = [f"Episode {index}: {reason}" for index, reason in list(reasons.items())[:3]]
    more = [f"And {len(reasons) - 3} more."] if len(reasons) > 3 else []
    return TopawrError(f"No chosen episode of {dataset.repo_id} can be used.", "\n".join(lines + more))


def short_name(camera: str) -> str:
    return _CAMERA_PREFIX.sub("", camera)


def is_on_the_arm(camera: str) -> bool:
    return bool(_ON_THE_ARM.search(short_name(camera).lower()))


def colour_cameras(dataset: Dataset) -> list[str]:
    """Cameras that have files, without depth streams, which are often declared as plain video."""

    def is_colour(camera: str) -> bool:
        return not (_NOT_COLOUR.search(camera.lower()) or dataset.declares_depth(camera))

    def has_files(camera: str) -> bool:
        files = [episode.videos[camera][0] for episode in dataset.episodes]
        return any(map(Path.is_file, files)) or bool(dataset.existing(files))

    return [camera for camera in dataset.cameras if is_colour(camera) and has_files(camera)]


def choose_camera(dataset: Dataset, wanted: str | None) -> str:
    """The named camera, else the first fixed one: a camera on the arm sees little of the scene."""
    if not dataset.cameras:
        raise TopawrError(f"{dataset.root} has no camera.", "Every reward needs one: record with a camera.")
    if wanted is not None:
        for name in (str, short_name, lambda camera: short_name(camera).lower(), lambda c: c.rpartition(".")[2]):
            if len(named := [camera for camera in dataset.cameras if name(camera) == wanted]) == 1:
                return named[0]
        raise unknown_choice("camera", wanted, map(short_name, dataset.cameras))
    cameras = colour_cameras(dataset)
    if not cameras:
        example = dataset.episodes[0].videos[dataset.cameras[0]][0]
        raise TopawrError(
            f"{dataset.root} has no video files of a colour camera (looked for {example}).",
            "Copy or download its videos/ folder; one camera is enough.",
        )
    return min(cameras, key=is_on_the_arm)


def choose_episodes(dataset: Dataset, wanted: str | int | Iterable[int] | None) -> list[Episode]:
    """All episodes, or those in a list such as "0-9,12"."""
    if wanted is None:
        return list(dataset.episodes)
    text = str(wanted) if isinstance(wanted, str | int | float) else ",".join(map(str, wanted))
    known = {episode.index: episode for episode in dataset.episodes}
    chosen: set[int] = set()
    for part in text.strip("[] ").split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise TopawrError(f"Cannot read the episode list '{text}'.", "Write it like 0-9,12.")
        first, last = int(match[1]), int(match[2] or match[1])
        for end in (first, last):
            if end not in known:
                raise TopawrError(f"The dataset has no episode {end}.", f"Choose from {as_ranges(known)}.")
        chosen.update([first] if first == last else (index for index in known if first <= index <= last))
    return [known[index] for index in sorted(chosen)]


def choose_shard(episodes: list[Episode], shard: str | None) -> list[Episode]:
    """Every Nth episode from the Ith, for "I/N"."""
    if shard is None:
        return episodes
    match = re.fullmatch(r"(\d+)/(\d+)", shard.strip())
    if not match or not int(match[1]) < int(match[2]) <= len(episodes):
        raise TopawrError(
            f"Cannot use the shard '{shard}'.",
            f"Write I/N, with I from 0 to N-1 and N at most the number of episodes ({len(episodes)}).",
        )
    return episodes[int(match[1]) :: int(match[2])]


def as_ranges(indices: Iterable[int]) -> str:
    """[0, 1, 2, 5] as "0-2,5"."""
    runs = groupby(enumerate(sorted(indices)), key=lambda pair: pair[1] - pair[0])
    spans = [[index for _, index in run] for _, run in runs]
    return ",".join(str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans)
