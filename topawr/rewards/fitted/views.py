"""A view is the joints or one camera. Each frame becomes one short vector for each view. No progress enters here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topawr.rewards.fitted.encoder import Features
from topawr.rewards.fitting import Track

# Mostly float32, which halves the time of the regressions.
type Floats = NDArray

JOINTS = "joints"

_CHANNELS, _COMPONENTS = 32, 32
# Principal components are found on about this many rows.
_ROWS = 2000
# Differences below this come from rounding: some CPUs give equal rows of a product unequal last digits.
ROUNDING = 1e-4


@dataclass(frozen=True)
class Projection:
    mean: Floats
    axes: Floats

    @classmethod
    def fit(cls, rows: Floats, count: int, whitening: float) -> Self:
        """Principal components, by subspace iteration, with a total variance of 1.

        A `whitening` of 1 would make all of them equally large. Some helps a small object against a large arm.
        """
        mean = rows.mean(axis=0)
        rows = rows - mean
        if np.abs(rows).max() < ROUNDING:
            rows = np.zeros_like(rows)
        basis: Floats = np.random.default_rng(0).standard_normal((rows.shape[1], count + 16), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        _, sizes, turn = np.linalg.svd(rows @ basis, full_matrices=False)
        axes = (basis @ turn.T / (sizes + 0.01 * sizes[0] + 1e-6) ** whitening)[:, :count]
        return cls(mean, axes / (np.sqrt(np.square(rows @ axes).sum(axis=1).mean()) or 1))

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.mean) @ self.axes


@dataclass(frozen=True)
class CameraView:
    """What is where, what is there anywhere, and what has changed since the first frame.

    The last two still hold when the camera has moved, and the last when the light has changed.
    """

    spread: Floats
    channels: Projection
    parts: list[Projection]

    @classmethod
    def fit(cls, episodes: Sequence[Features]) -> Self:
        stride = max(1, sum(map(len, episodes)) // _ROWS)
        few = [features[::stride] for features in episodes]
        cells = np.concatenate(few).reshape(-1, few[0].shape[-1])
        cells = cells[:: max(1, len(cells) // (4 * _ROWS)) | 1].astype(np.float32)
        spread = cells.std(axis=0) + 0.1 * cells.std() + 1e-3
        view = cls(spread, Projection.fit(cells / spread, _CHANNELS, 0), [])
        parts = [np.concatenate(by_episode) for by_episode in zip(*map(view._parts, few), strict=True)]
        return cls(spread, view.channels, [Projection.fit(part, _COMPONENTS, 0.5) for part in parts])

    def __call__(self, features: Features) -> Floats:
        pairs = zip(self.parts, self._parts(features), strict=True)
        return np.hstack([project(part) for project, part in pairs]) / np.float32(np.sqrt(len(self.parts)))

    def _parts(self, features: Features) -> tuple[Floats, Floats, Floats]:
        grid = features / self.spread
        placed = self.channels(grid.reshape(-1, grid.shape[-1])).reshape(len(grid), -1)
        return placed, np.hstack([2 * grid.mean(axis=1), grid.max(axis=1)]), placed - placed[0]


@dataclass(frozen=True)
class Views:
    # Standardises the joints, so that their units do not matter.
    joints: Projection | None
    cameras: dict[str, CameraView]

    @classmethod
    def fit(cls, tracks: Sequence[Track]) -> Self:
        joints = np.concatenate([track.joints for track in tracks]).astype(np.float32)
        moves = np.ptp(joints, axis=0) > 0
        axes = np.diag(1 / np.where(moves, joints.std(axis=0), 1))[:, moves] / np.sqrt(moves.sum() or 1)
        names = sorted({camera for track in tracks for camera in track.pictures})
        cameras = {x: CameraView.fit([track.pictures[x] for track in tracks if x in track.pictures]) for x in names}
        return cls(Projection(joints.mean(axis=0), axes.astype(np.float32)) if moves.any() else None, cameras)

    def __call__(self, track: Track) -> dict[str, Floats]:
        """Those that the track has."""
        points = {name: view(track.pictures[name]) for name, view in self.cameras.items() if name in track.pictures}
        return points | ({JOINTS: self.joints(track.joints)} if self.joints and track.joints.size else {})
