"""Starts or continues a LeRobot v3.0 recording, through LeRobot's own writer."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import av.logging
from datasets.utils import disable_progress_bars
from lerobot.datasets import LeRobotDataset

from topawr.data.demos import ACTION, STATE
from topawr.data.so_arm import KEYS
from topawr.hardware.filming import ENCODER, Films


class _Recording(LeRobotDataset):
    @staticmethod
    def _build_streaming_encoder(fps: int, *_: object, **__: object) -> Films:
        return Films(fps)


def features_of(
    cameras: Mapping[str, tuple[int, int]], vectors: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, Any]]:
    """`cameras` gives each one's height and width; `vectors` names the rest. The joints default to an SO arm's."""
    named = {ACTION: KEYS, STATE: KEYS, **vectors}
    features = {key: {"dtype": "float32", "shape": (len(n),), "names": list(n)} for key, n in named.items()}
    for key, size in cameras.items():
        features[key] = {"dtype": "video", "shape": (*size, 3), "names": ["height", "width", "channels"]}
    return features


def open_recording(
    repo_id: str, folder: Path, fps: int, robot_type: str, features: dict[str, dict[str, Any]]
) -> LeRobotDataset:
    av.logging.set_libav_level(av.logging.ERROR)
    options = {"root": folder, "video_backend": "pyav", "rgb_encoder": ENCODER, "streaming_encoding": True}
    if (folder / "meta/episodes").is_dir():
        dataset = _Recording.resume(repo_id, **options)
    else:
        # LeRobot insists on making the folder. Callers give an empty one, or their own with no episode in it.
        shutil.rmtree(folder, ignore_errors=True)
        dataset = _Recording.create(repo_id, fps, features, robot_type=robot_type, **options)
    disable_progress_bars()  # opening a dataset switches them on
    return dataset
