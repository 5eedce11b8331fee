"""Plants known flaws in a copy of a real recording, so that a reward can be tested against them."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.footage import write_video
from topawr.data.choose import colour_cameras
from topawr.data.dataset import Dataset
from topawr.data.demos import STATE, load_demos

FPS, WIDTH, HEIGHT = 10, 192, 144
FLAWS = ("none", "stall", "undo", "stuck")
# What is happening from one frame to the next. A natural pause of the operator's is neither work nor planted.
WORK, IDLE, UNDOING, OTHER = range(4)

_VIDEOS = "videos/{video_key}/{episode_index:03d}.mp4"
_DATA = "data/{episode_index:03d}.parquet"
# In grey levels, and as a share of each joint's standard deviation.
_PIXEL_NOISE, _JOINT_NOISE = 2.0, 0.005


@dataclass(frozen=True)
class Planted:
    flaw: str
    # For each frame: the source's frame that it shows, and what happens on the way to the next.
    shown: np.ndarray
    doing: np.ndarray
    joints: np.ndarray


def plant(source: Dataset, root: Path, seed: int, most: int = 50) -> list[Planted]:
    """Writes the flawed copy, with all its cameras, as a v2.1 dataset."""
    rng, cameras = np.random.default_rng(seed), colour_cameras(source)
    demos, _ = load_demos(source, source.episodes[:most], [STATE, *cameras])
    spread = np.concatenate([demo.columns[STATE] for demo in demos]).std(axis=0)
    flaws = rng.permutation([FLAWS[n % len(FLAWS)] for n in range(len(demos))])
    (root / "data").mkdir(parents=True)
    planted = []
    for index, (demo, flaw) in enumerate(zip(demos, flaws.tolist(), strict=True)):
        frames = np.arange(0, demo.episode.length - 0.5, source.fps / FPS).round().astype(int)
        joints = demo.columns[STATE][frames]
        shown, doing = _edit(np.linalg.norm(np.diff(joints / (spread + 1e-9), axis=0), axis=1), flaw, rng)
        joints = joints[shown] + rng.normal(0, _JOINT_NOISE * spread, (len(shown), len(spread)))
        states = joints.astype(np.float32).tolist()
        keys = {"episode_index": [index] * len(shown), "frame_index": range(len(shown))}
        pq.write_table(pa.table(keys | {STATE: states}), root / _DATA.format(episode_index=index))
        for camera in cameras:
            pictures = _degraded(demo.footage[camera].read(frames, shrink=_shrink)[shown], rng)
            path = root / _VIDEOS.format(video_key=camera, episode_index=index)
            write_video(path, pictures, FPS, options={"g": "2", "preset": "veryfast"})
        planted.append(Planted(flaw, shown, doing, joints))
    _write_metadata(root, cameras, [demo.episode.task for demo in demos], planted)
    return planted


def _edit(moves: np.ndarray, flaw: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Which frames to show, and what happens between them."""
    length, two_seconds = len(moves) + 1, 2 * FPS
    middle = round(length * rng.uniform(0.4, 0.6))
    back = np.arange(middle - 1, max(middle - 1 - two_seconds, -1), -1)
    to_and_fro = np.concatenate([back, back[::-1] + 1])
    inserted = {
        "none": [],
        "stall": [middle] * round(rng.uniform(2, 3) * FPS),
        "undo": to_and_fro,
        "stuck": np.resize(to_and_fro, length - middle - 1),
    }[flaw]
    course = np.concatenate([np.arange(middle + 1), inserted, [] if flaw == "stuck" else np.arange(middle + 1, length)])
    head, tail = (round(seconds * FPS) for seconds in rng.uniform(0.5, 3, 2))
    shown = np.pad(course.astype(int), (head, tail), mode="edge")
    steps = np.diff(shown)
    speed = np.convolve(moves, np.ones(5) / 5, "same")
    moving = (speed > 0.2 * speed.mean())[np.minimum(shown[:-1], shown[1:]).clip(max=len(moves) - 1)]
    doing = np.select([steps == 0, ~moving, steps < 0], [IDLE, OTHER, UNDOING], WORK)
    if flaw == "stuck":
        doing[head + middle :][doing[head + middle :] != IDLE] = OTHER
    return shown, np.append(doing, IDLE)


def _shrink(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def _degraded(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another light, a camera that was shifted, and sensor noise."""
    down, right = rng.integers(0, 7, 2)
    shifted = np.pad(frames, ((0, 0), (3, 3), (3, 3), (0, 0)), "edge")[:, down : down + HEIGHT, right : right + WIDTH]
    noise = _PIXEL_NOISE * rng.standard_normal(shifted.shape, np.float32)
    return (shifted * np.float32(rng.uniform(0.85, 1.15)) + noise).clip(0, 255).astype(np.uint8)


def _write_metadata(root: Path, cameras: list[str], tasks: list[str], planted: list[Planted]) -> None:
    features = {camera: {"dtype": "video", "shape": [HEIGHT, WIDTH, 3]} for camera in cameras}
    features[STATE] = {"dtype": "float32", "shape": [planted[0].joints.shape[1]]}
    info = {"codebase_version": "v2.1", "fps": FPS, "video_path": _VIDEOS, "data_path": _DATA, "features": features}
    rows = [{"episode_index": n, "length": len(each.shown), "tasks": [tasks[n]]} for n, each in enumerate(planted)]
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
