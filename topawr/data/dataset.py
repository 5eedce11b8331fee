"""Opens a LeRobot dataset (v2.0, v2.1, v3.0) or a folder of videos. Nothing here writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from topawr.data import agreement, clips, hub, metadata
from topawr.data.episode import Episode
from topawr.support.errors import TopawrError, first_line

# The `robot_type` of our simulator's recordings.
SIMULATED_ROBOT = "so100_sim"
# The simulator has a scene with the faults of real recordings, and one with none.
SCENES = ("realistic", "clean")
# Over how much of the simulator's table the objects start.
AREAS = ("usual", "wide")
# The `version` of a folder of videos.
PLAIN_VIDEOS = "plain videos"


@dataclass(frozen=True)
class Dataset:
    repo_id: str
    root: Path
    # The content of meta/info.json, corrected by the files.
    info: dict[str, Any]
    episodes: tuple[Episode, ...]

    @property
    def version(self) -> str:
        return self.info["codebase_version"]

    @property
    def fps(self) -> float:
        return float(self.info["fps"])

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        return self.info["features"]

    @property
    def cameras(self) -> list[str]:
        return metadata.cameras_of(self.info)

    @property
    def simulated(self) -> bool:
        return self.info.get("robot_type") == SIMULATED_ROBOT

    @property
    def is_pusht(self) -> bool:
        """LeRobot's own recording of it has the robot type "unknown"."""
        named = "pusht" in f"{self.info.get('robot_type')} {self.repo_id}".lower()
        return named and list(self.features.get("action", {}).get("shape", ())) == [2]

    @property
    def scene(self) -> str:
        """Of a simulated recording. Only the realistic scene has a wrist camera, and that survives any copy."""
        return "realistic" if self.simulated and "observation.images.wrist" in self.cameras else "clean"

    @property
    def area(self) -> str:
        """Of a simulated recording. It is a note on a feature, since LeRobot keeps those in a copy."""
        notes = self.features.get("observation.environment_state", {}).get("info") or {}
        return "wide" if self.simulated and notes.get("area") == "wide" else "usual"

    def declares_depth(self, camera: str) -> bool:
        feature = self.features[camera]
        details = feature.get("info") or feature.get("video_info") or {}
        return bool(details.get("is_depth_map") or details.get("video.is_depth_map"))

    def as_recorded_in(self, episodes: Sequence[Episode]) -> "Dataset":
        """With these episodes' rate and sizes. They may be unlike the others, or downloaded only just now."""
        return replace(self, info=agreement.corrected_info(self.info, episodes))

    def existing(self, files: Iterable[Path]) -> set[Path]:
        """Those that are here, or can be fetched."""
        return hub.existing(self.repo_id, self.root, files)

    def fetch(self, files: Iterable[Path | None]) -> None:
        hub.fetch(self.repo_id, self.root, (file for file in files if file))

    def fetch_videos(self, episodes: Iterable[Episode], camera: str) -> None:
        self.fetch(episode.videos[camera][0] for episode in episodes if camera in episode.videos)


def open_dataset(id_or_folder: str, root: Path | None = None, update: bool = False) -> Dataset:
    """With `update`, a download of ours first moves on to the Hub's latest commit."""
    repo_id, folder = hub.locate(id_or_folder, root, clips.TABLES, update)
    if not (folder / "meta/info.json").is_file():
        return _open_clips(repo_id, folder)
    try:
        info, episodes = _read(repo_id, folder)
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, OSError, pa.ArrowException) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise TopawrError(
            f"The metadata in {folder / 'meta'} is damaged: {detail}.",
            "Restore it from a copy. A recording that was killed before it finished cannot be read.",
        ) from error
    if not episodes:
        raise TopawrError(f"{folder} has no episodes.", "The recording stopped before one was saved: record it again.")
    return Dataset(repo_id, folder, info, tuple(episodes))


def _read(repo_id: str, folder: Path) -> tuple[dict[str, Any], list[Episode]]:
    def episodes_by(info: dict[str, Any]) -> list[Episode]:
        listed = metadata.EpisodeReader(folder, info, partial(hub.fetch, repo_id, folder)).episodes()
        return agreement.corrected_episodes(listed, info["codebase_version"])

    episodes = episodes_by(stated := metadata.read_info(folder))
    info = agreement.corrected_info(stated, episodes)
    return info, episodes if info["fps"] == stated["fps"] else episodes_by(info)


def _open_clips(repo_id: str, folder: Path) -> Dataset:
    entries = clips.list_clips(folder)
    if not entries:
        nested = next(folder.glob("*/meta/info.json"), None)
        raise TopawrError(
            f"{folder} is not a dataset: it has no meta/info.json, and no videos.",
            f"Did you mean {nested.parents[1]}?"
            if nested
            else "Give the folder that holds meta/, or one with videos and a CSV with the columns video and task.",
        )
    episodes = tuple(clips.clip_episodes(folder, entries, partial(hub.fetch, repo_id, folder)))
    features = {clips.CAMERA: {"dtype": "video"}}
    info = {"codebase_version": PLAIN_VIDEOS, "fps": max(episode.fps for episode in episodes), "features": features}
    return Dataset(repo_id, folder, info, episodes)
