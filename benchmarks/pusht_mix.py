"""A Push-T recording of mixed quality. A third is a person's; the rest is **scripted** from other episodes of theirs.

Every episode is played in the simulator and filmed there, so that the three kinds look alike.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gym_pusht.envs import PushTEnv
from scipy.ndimage import gaussian_filter1d

from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Demo, load_demos
from topawr.hardware.recorder import Frame, Recorder
from topawr.sim.truth import TRUTH_FILE, TRUTH_SCHEMA

CAMERA = "observation.image"
# The share of the target that the block covers in a success, and at most in a failure.
SUCCESS, FAILURE = 0.85, 0.6
FPS, BOARD = 10, 512
_ATTEMPTS = 12

type Spoil = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def _sloppy(actions: np.ndarray, block: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four times the operator stops for 1 to 3 s, or backs away from the block for as long and comes back."""
    is_free = np.linalg.norm(block[4:, :2] - block[:-4, :2], axis=1) < 0.5
    places = np.sort(rng.permutation(np.flatnonzero(is_free) + 2)[:4])
    parts = np.split(actions, places)
    for part, place in enumerate(places):
        hand, along = actions[place - 1], np.linspace(0, 1, rng.integers(FPS, 3 * FPS))
        away = np.angle(complex(*(hand - block[place, :2]))) + rng.uniform(-1, 1) + rng.uniform(-1, 1) * along
        reach = rng.choice([0, rng.uniform(60, 140)]) * np.sin(np.pi * along)
        parts[part] = np.concatenate([parts[part], hand + reach[:, None] * np.c_[np.cos(away), np.sin(away)]])
    return np.concatenate(parts)


def _failed(actions: np.ndarray, block: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The operator's aim drifts by about 30 pixels, and they do not react to where the block goes."""
    drift = gaussian_filter1d(rng.normal(size=(len(actions) + 60, 2)), FPS, axis=0)[30:-30]
    return actions + 30 * drift / np.sqrt(np.square(drift).mean()) * np.minimum(np.arange(len(actions)) / 5, 1)[:, None]


KINDS: dict[str, Spoil] = {"human": lambda actions, block, rng: actions, "sloppy": _sloppy, "failed": _failed}


def write_mix(source: Path, folder: Path, each: int, seed: int) -> None:
    """`each` episodes of every kind. Kinds and outcomes are only in the file of truths, which no reward reads."""
    dataset, rng = open_dataset(str(source)), np.random.default_rng(seed)
    demos, _ = load_demos(dataset, dataset.episodes, [STATE, ENVIRONMENT, ACTION])
    unused = iter(rng.permutation(len(demos)))
    features = {key: dataset.features[key] for key in (CAMERA, STATE, ENVIRONMENT, ACTION)}
    features = {
        key: {"dtype": x["dtype"], "shape": tuple(x["shape"]), "names": x["names"]} for key, x in features.items()
    }
    world, truths = PushTEnv(), []
    with closing(Recorder(folder, FPS, "pusht", features)) as recorder:
        for index, kind in enumerate(rng.permutation(np.repeat(list(KINDS), each)).tolist()):
            actions = None
            while actions is None:
                demo = demos[next(unused)]
                actions = _attempt(world, demo, kind, rng)
            frames, coverage = _play(world, demo, actions, film=True)
            recorder.add_episode(frames, demo.episode.task)
            truths.append({"episode_index": index, "flaw": kind, "success": kind != "failed", "progress": coverage})
    pq.write_table(pa.Table.from_pylist(truths, TRUTH_SCHEMA), folder / TRUTH_FILE)


def _attempt(world: PushTEnv, demo: Demo, kind: str, rng: np.random.Generator) -> np.ndarray | None:
    """Actions that end as their kind should."""
    for _ in range(1 if kind == "human" else _ATTEMPTS):
        actions = KINDS[kind](demo.columns[ACTION], demo.columns[ENVIRONMENT], rng).clip(0, BOARD).astype(np.float32)
        best = max(_play(world, demo, actions, film=False)[1])
        if best < FAILURE if kind == "failed" else best > SUCCESS:
            return actions
    return None


def _play(world: PushTEnv, demo: Demo, actions: np.ndarray, film: bool) -> tuple[list[Frame], list[float]]:
    start = np.r_[demo.columns[STATE][0], demo.columns[ENVIRONMENT][0]].astype(float)
    state, _ = world.reset(options={"reset_to_state": start})
    # The simulator turns the block after placing it, which moves it. The second time that is allowed for.
    state, _ = world.reset(options={"reset_to_state": start + np.r_[0, 0, start[2:4] - state[2:4], 0]})
    frames, coverage = [], []
    for action in actions:
        frame = {STATE: state[:2].astype(np.float32), ENVIRONMENT: state[2:].astype(np.float32), ACTION: action}
        frames.append(frame | {CAMERA: world._render()} if film else frame)
        state, _, _, _, info = world.step(action)
        coverage.append(float(info["coverage"]))
    return frames, coverage
