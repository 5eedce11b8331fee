"""Turns what the user typed, or left out, into a dataset, a camera and episodes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from topawr import config, workspace
from topawr.console import note
from topawr.episodes import hub
from topawr.episodes.dataset import Dataset, Episode
from topawr.errors import TopawrError, unknown_choice
from topawr.files import shown

_CAMERA_PREFIX = "observation.images."
_ON_THE_ARM = re.compile("wrist|hand|gripper|arm")


@dataclass
class DatasetProfile:
    """A file in `datasets/`: a short name for a dataset and how to label it."""

    repo_id: str
    root: Path | None = None
    camera: str | None = None
    task: str | None = None


@dataclass(frozen=True)
class Skipped:
    episode: int
    reason: str


def dataset_profile(
    given: str | Path | None, root: str | Path | None = None, defaults: Sequence[workspace.Entry] = ()
) -> DatasetProfile:
    """For a profile's name, a folder or a Hub id. If none is given, the first of `defaults`."""
    if given is None and root is None:
        if not defaults:
            raise TopawrError(
                "No dataset was given, and none has been used in this working directory.",
                "Name one: `topawr relabel --repo-id user/dataset`, or for training dataset.repo_id=user/dataset.",
            )
        note(f"Using the latest dataset here that fits: {defaults[0].repo_id} in {shown(Path(defaults[0].root))}")
        return DatasetProfile(defaults[0].repo_id, Path(defaults[0].root))
    if given is None:
        return DatasetProfile(str(root))
    text, path = str(given), Path(given).expanduser()
    profile = DatasetProfile(text)
    if not path.is_dir() and (config.is_yaml(path) or text in config.available("datasets")):
        profile = config.load(DatasetProfile, "datasets", config.find("datasets", text))
    return replace(profile, root=Path(root)) if root else profile


def nothing_usable(dataset: Dataset, reasons: dict[int, str]) -> TopawrError:
    lines = [f"Episode {index}: {reason}" for index, reason in list(reasons.items())[:3]]
    more = [f"And {len(reasons) - 3} more."] if len(reasons) > 3 else []
    return TopawrError(f"No chosen episode of {dataset.repo_id} can be used.", "\n".join(lines + more))


def short_name(camera: str) -> str:
    return camera.removeprefix(_CAMERA_PREFIX)


def colour_cameras(dataset: Dataset) -> list[str]:
    """Cameras that have files, without depth streams, which are often declared as plain video."""

    def usable(camera: str) -> bool:
        feature = dataset.features[camera]
        details = feature.get("info") or feature.get("video_info") or {}
        if "depth" in camera.lower() or details.get("video.is_depth_map") or details.get("is_depth_map"):
            return False
        files = {episode.videos[camera][0] for episode in dataset.episodes}
        return hub.is_download(dataset.root) or any(file.is_file() for file in files)

    return [camera for camera in dataset.cameras if usable(camera)]


def choose_camera(dataset: Dataset, wanted: str | None) -> str:
    """The named camera, else the first fixed one: a camera on the arm sees little of the scene."""
    if not dataset.cameras:
        raise TopawrError(
            f"{dataset.root} has no video camera.",
            "If it stores images, convert a copy: lerobot-edit-dataset --operation.type convert_image_to_video.",
        )
    if wanted is not None:
        for camera in (wanted, _CAMERA_PREFIX + wanted):
            if camera in dataset.cameras:
                return camera
        raise unknown_choice("camera", wanted, map(short_name, dataset.cameras))
    cameras = colour_cameras(dataset)
    if not cameras:
        example = dataset.episodes[0].videos[dataset.cameras[0]][0]
        raise TopawrError(
            f"{dataset.root} has no video files of a colour camera (looked for {example}).",
            "Copy or download its videos/ folder; one camera is enough.",
        )
    return min(cameras, key=lambda camera: bool(_ON_THE_ARM.search(short_name(camera).lower())))


def choose_episodes(dataset: Dataset, wanted: str | Iterable[int] | None) -> list[Episode]:
    """All episodes, or those in a list such as "0-9,12"."""
    if wanted is None:
        return list(dataset.episodes)
    text = wanted if isinstance(wanted, str) else ",".join(map(str, wanted))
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
        chosen.update(index for index in known if first <= index <= last)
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
