"""Where a batch's pictures come from: memory if they all fit there, else videos that are kept open."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import psutil
from av.container import InputContainer
from numpy.typing import NDArray

from topawr.data.demos import Demo
from topawr.data.images import Pictures
from topawr.data.video import Footage, Frames, open_video, opened_video
from topawr.support.console import note, progress_bar
from topawr.support.errors import EpisodeError, TopawrError
from topawr.support.threads import threads
from topawr.training.image_size import Size, shrink

# Of the memory that is free: the model, the loader and everything else need the rest.
_MEMORY_SHARE = 0.5
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class FrameSource:
    def __init__(self, demos: Sequence[Demo], size: Size | None = None) -> None:
        """`size` is what the pictures are shrunk to."""
        self._demos = demos
        self._size = size
        self._stride = 1
        self._decoded: dict[tuple[int, str], Frames] = {}

    @property
    def decodes(self) -> bool:
        return bool(self._demos[0].footage) and not self._decoded

    def preload(self, draws: int, wanted: bool | None) -> None:
        """Decode everything once: if `wanted`, or by default if it fits and `draws` samples would decode more."""
        keys = [(owner, camera) for owner, demo in enumerate(self._demos) for camera in demo.footage]
        videos = [footage for demo in self._demos for footage in demo.footage.values()]
        size = sum(len(video) * math.prod(self._size or video.shown_size or video.size) * 3 for video in videos)
        pays = 2 * draws >= sum(demo.episode.length for demo in self._demos)  # a seek costs two frames or more
        if not self.decodes or not (pays and size <= _MEMORY_SHARE * _free_bytes() if wanted is None else wanted):
            return
        note(f"Keeping the decoded frames in memory: {size / 1e9:.2f} GB. preload_frames=false reads them as needed.")
        with progress_bar("Decoding", len(keys)) as advance, threads(min(8, os.cpu_count() or 1)) as pool:
            for key, frames in zip(keys, pool.map(self._decode, *zip(*keys, strict=True)), strict=True):
                self._decoded[key] = frames
                advance(1)

    def keep(self, features_of: Callable[[str, Footage], NDArray], sizes: Mapping[str, int], stride: int) -> None:
        """From now on give each camera's features, of every `stride`th frame. `sizes` has their bytes for one frame."""
        frames = sum(math.ceil(demo.episode.length / stride) for demo in self._demos)
        size, free, self._stride = frames * sum(sizes.values()), _free_bytes(), stride
        if size > _MEMORY_SHARE * free:
            cause = f"The pictures' features take {size / 1e9:.1f} GB, and only {free / 1e9:.1f} GB of memory is free."
            raise TopawrError(cause, "Set a smaller image_size, a larger frame_stride, or cache_features=false.")
        note(f"Keeping the pictures' features in memory and in outputs/cache: {size / 1e9:.2f} GB.")
        with progress_bar("Encoding frames", len(self._demos)) as advance:
            for owner, demo in enumerate(self._demos):
                with _naming(demo):
                    self._decoded |= {(owner, camera): features_of(camera, x) for camera, x in demo.footage.items()}
                advance(1)

    def read(self, owner: int, camera: str, frames: NDArray[np.int64]) -> Frames:
        if not self._decoded:
            return self._decode(owner, camera, frames)
        return self._decoded[owner, camera][frames // self._stride]

    def _decode(self, owner: int, camera: str, frames: NDArray[np.int64] | None = None) -> Frames:
        demo = self._demos[owner]
        footage = demo.footage[camera]
        with _naming(demo):
            shrunk = partial(shrink, size=self._size)
            if isinstance(footage, Pictures):
                return footage.read(range(len(footage)) if frames is None else frames, None, shrunk)
            if frames is not None:
                return footage.read(frames, _container(footage.path), shrunk)
            with opened_video(footage.path) as container:
                return footage.read(range(len(footage)), _on_one_thread(container), shrunk)


@contextmanager
def _naming(demo: Demo) -> Iterator[None]:
    try:
        yield
    except EpisodeError as error:
        remedy = "Restore the video, or leave its episode out with dataset.episodes."
        raise EpisodeError(f"Episode {demo.episode.index}: {error.cause}", remedy) from error


def close_videos() -> None:
    """A forked loader must not share this process's file positions, nor a later run a replaced file."""
    _container.cache_clear()


@lru_cache(maxsize=64)
def _container(path: Path) -> InputContainer:
    return _on_one_thread(open_video(path))


def _on_one_thread(container: InputContainer) -> InputContainer:
    """Many videos are read at once, and that is the parallelism."""
    container.streams.video[0].thread_count = 1
    return container


def _free_bytes() -> float:
    """For each of this machine's training processes. A container or a SLURM job may have less than the machine."""
    free = [psutil.virtual_memory().available]
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.is_file() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for file in (_GROUPS / folder / "memory.max", _GROUPS / "memory" / folder / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # absent, or "max"
                    free.append(int(file.read_text()) - psutil.Process().memory_info().rss)
    return min(free) / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
