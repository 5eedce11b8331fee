"""Training batches. They equal LeRobotDataset's, but are cut from arrays."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from topawr.data.demos import Demo
from topawr.support.arrays import Array
from topawr.support.errors import EpisodeError
from topawr.training.frames import FrameSource
from topawr.training.image_size import Size


class Samples(torch.utils.data.Dataset):
    """Indexed by an array of rows, which count the frames of `demos` in order."""

    def __init__(
        self,
        demos: Sequence[Demo],
        windows: Mapping[str, Sequence[int] | None],
        size: Size | None = None,
        skips: NDArray[np.bool_] | None = None,
    ) -> None:
        """`windows` gives each feature's offsets in frames from the sample's own; None is that frame alone.

        Offsets into the future do not count the rows in `skips`, unless the sample is one of those itself.
        """
        self._demos = demos
        self._windows = windows
        self.frames = FrameSource(demos, size)
        self._lengths = np.array([demo.episode.length for demo in demos])
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._columns = {key: np.concatenate([d.columns[key] for d in demos]) for key in demos[0].columns}
        self._skips = np.zeros(len(self), bool) if skips is None else skips.copy()
        self._skips[self._starts + self._lengths - 1] = False  # a window is padded with its episode's last row
        self._unskipped = np.append(np.flatnonzero(~self._skips), len(self))

    def __len__(self) -> int:
        return int(self._lengths.sum())

    def __getitem__(self, rows: NDArray[np.int64]) -> dict[str, Any]:
        try:
            return self._batch(rows)
        except EpisodeError as error:  # a loader process would hand it on as a bare RuntimeError
            return {"error": error.cause, "remedy": error.remedy}

    def _batch(self, rows: NDArray[np.int64]) -> dict[str, Any]:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        starts, last = self._starts[owners, None], self._lengths[owners, None] - 1
        batch: dict[str, Any] = {"index": torch.as_tensor(rows)}
        for key, window in self._windows.items():
            wanted = self._reached(rows[:, None], np.array(window or [0])) - starts
            frames = wanted.clip(0, last)
            if key in self._columns:
                values = torch.from_numpy(self._columns[key][starts + frames])
            else:
                images = [self.frames.read(owner, key, shown) for owner, shown in zip(owners, frames, strict=True)]
                values = torch.from_numpy(np.stack(images)).permute(0, 1, 4, 2, 3)
            batch[key] = values if window else values[:, 0]
            if window:
                batch[f"{key}_is_pad"] = torch.from_numpy(frames != wanted)
        places = zip(owners, rows - self._starts[owners], strict=True)
        return batch | {"task": [self._demos[owner].task_at(frame) for owner, frame in places]}

    def _reached(self, rows: NDArray[np.int64], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        ahead = self._unskipped.take(np.searchsorted(self._unskipped, rows) + offsets, mode="clip")
        return np.where((offsets > 0) & ~self._skips[rows], ahead, rows + offsets)


def batch_rows(shares: Array, size: int, seed: int, first_step: int, last_step: int) -> Iterator[NDArray[np.int64]]:
    """The rows of each step's batch. They depend only on the seed and the step, so a resumed run is exact.

    In each epoch a row appears in proportion to its share, to within one: equal shares give a plain shuffle.
    """
    length = int(np.count_nonzero(shares))
    edges = np.cumsum(shares) * (length / shares.sum())
    first_epoch, skipped = divmod(first_step * size, length)

    def rows() -> Iterator[np.int64]:
        for epoch in count(first_epoch):
            rng = np.random.default_rng([seed, epoch])
            drawn = np.searchsorted(edges, np.arange(length) + rng.uniform(0.001, 0.999), side="right")
            yield from rng.permutation(drawn)

    stream = islice(rows(), skipped, None)
    for _ in range(first_step, last_step):
        yield np.fromiter(stream, np.int64, size)
