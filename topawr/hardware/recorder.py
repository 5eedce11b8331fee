"""Records frames as they come, as a new LeRobot dataset or as more episodes of one that it began earlier."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topawr.data.demos import ACTION, ENVIRONMENT, STATE
from topawr.data.filming import Film
from topawr.data.so_arm import KEYS
from topawr.data.statistics import camera_stats
from topawr.data.video import scan_file
from topawr.data.writer import DatasetWriter, Features

# By LeRobot's feature names. Pictures are (height, width, 3) bytes.
type Frame = Mapping[str, ArrayLike]

# For H.264. LeRobot's default, AV1, takes much of a laptop's CPU, so it only continues a dataset that has it.
_ENCODING = {"g": 2, "crf": 20, "preset": "veryfast"}
ENCODERS = {
    "h264": ("libx264", {name: str(value) for name, value in _ENCODING.items()} | {"threads": "1"}),
    "av1": ("libsvtav1", {"g": "2", "crf": "30", "preset": "12"}),
}


def features_of(
    cameras: Mapping[str, tuple[int, int]], vectors: Mapping[str, Sequence[str]], area: str = "usual"
) -> Features:
    """`cameras` gives each one's height and width; `vectors` names the rest. The joints default to an SO arm's."""
    features: Features = {}
    for key, names in {ACTION: KEYS, STATE: KEYS, **vectors}.items():
        features[key] = {"dtype": "float32", "shape": [len(names)], "names": list(names)}
    if area != "usual" and ENVIRONMENT in features:  # LeRobot merges only equal features, and earlier ones have no note
        features[ENVIRONMENT]["info"] = {"area": area}
    info = {f"video.{name}": value for name, value in _ENCODING.items()} | {"is_depth_map": False}
    for key, size in cameras.items():
        features[key] = {"dtype": "video", "shape": [*size, 3], "names": ["height", "width", "channels"], "info": info}
    return features


def codec_of(feature: Mapping[str, Any]) -> str:
    return (feature.get("info") or {}).get("video.codec", "h264")


class Recorder:
    """`add` an episode's frames, and `keep` or `discard` it. After `save`, no kill can lose the kept episodes."""

    def __init__(self, folder: Path, fps: int, robot_type: str, features: Features) -> None:
        """A recording that is continued keeps its own features."""
        self._writer = DatasetWriter(folder, {"robot_type": robot_type, "fps": fps, "features": features})
        self._fps = fps
        self._films: dict[str, Film] = {}
        self._numbers: dict[str, list[NDArray]] = defaultdict(list)

    def add(self, frame: Frame) -> None:
        for key, feature in self._writer.features.items():
            value = np.atleast_1d(frame[key])
            if list(value.shape) != list(feature["shape"]):
                raise ValueError(f"{key} has the shape {list(value.shape)}, but the recording has {feature['shape']}")
            if feature["dtype"] == "video":
                self._film(key).add(value)
            else:
                self._numbers[key].append(value.astype(feature["dtype"]))

    def keep(self, task: str, ending: Mapping[str, float] | None = None) -> None:
        """`ending` has values for the last frame that are known only now, such as the outcome."""
        columns = {key: np.stack(values) for key, values in self._numbers.items()}
        for key, value in (ending or {}).items():
            columns[key][-1] = value
        for film in self._films.values():
            film.finish()
        cameras = {key: camera_stats(scan_file(film.path)) for key, film in self._films.items()}
        self._writer.add(columns, [task] * len(columns[ACTION]), cameras)
        self._films.clear()
        self._numbers.clear()

    def add_episode(self, frames: Iterable[Frame], task: str) -> None:
        for frame in frames:
            self.add(frame)
        self.keep(task)

    def discard(self) -> None:
        for film in self._films.values():
            film.abandon()
        self._films.clear()
        self._numbers.clear()

    def save(self) -> None:
        self._writer.save()

    def close(self) -> None:
        self.discard()
        self.save()

    def _film(self, camera: str) -> Film:
        if camera not in self._films:
            encoder = ENCODERS[codec_of(self._writer.features[camera])]
            self._films[camera] = Film(self._writer.next_video(camera), self._fps, *encoder)
        return self._films[camera]
