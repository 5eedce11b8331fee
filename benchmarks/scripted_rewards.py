"""Rewards made from the simulator's ground truth, written as ordinary label files. None is a model's output.

The simulated VLM's constants were fixed before any weighting was tuned.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from topawr.data.dataset import open_dataset
from topawr.labelling.plan import control_episodes
from topawr.labelling.publish import derive_and_write
from topawr.labels.file import Labels, label_path
from topawr.labels.measurement import Measurement, Settings
from topawr.labels.store import Store
from topawr.rewards.sampling import sample_frames
from topawr.sim import camera
from topawr.sim.truth import read_truth

# From true progress at the anchors to the margins, in nats, of the real video and of the frozen one.
type Model = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def true(progress: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return progress, progress * 0


def simulated_vlm(progress: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A saturating signal of about 3.7 nats, an offset and a clock that differ by episode, and AR(1) noise."""
    signal = 6 * (1 - np.exp(-2 * progress)) / (1 - np.exp(-2))
    bias = rng.normal(0, 1) + rng.normal(1, 0.25) * np.log1p(np.arange(len(progress))) - 6
    return signal + bias + _wander(len(progress), rng), signal[0] + bias + _wander(len(progress), rng)


def noise(progress: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return _wander(len(progress), rng), _wander(len(progress), rng)


# Each with the frames a second at which it is measured.
MODELS: dict[str, tuple[Model, float]] = {"true": (true, 20), "simulated_vlm": (simulated_vlm, 2), "noise": (noise, 2)}


def write_labels(folder: Path, name: str, seed: int) -> Path:
    model, fps = MODELS[name]
    dataset, rng = open_dataset(str(folder)), np.random.default_rng(seed)
    controls = control_episodes({episode.index: episode.length for episode in dataset.episodes}, 8)
    measurements = {}
    for episode, known in zip(dataset.episodes, read_truth(folder).values(), strict=True):
        footage = episode.footage(camera.KEY)
        anchors = sample_frames(footage.times, fps, len(footage))
        real, frozen = model(np.array(known["progress"])[anchors], rng)
        values = _logps("", real) | (_logps("frozen_", frozen) if episode.index in controls else {})
        measurements[episode.index] = Measurement(footage.fingerprint, episode.task, len(footage), anchors, values)
    settings = Settings("topreward", f"scripted: {name}", str(seed), "", (), camera.KEY, fps, None)
    store = Store(label_path(folder, name), settings)
    derive_and_write(store, dataset, Labels(settings, "margin", 20, measurements))
    return store.path


def _wander(length: int, rng: np.random.Generator, sigma: float = 0.3, memory: float = 0.7) -> np.ndarray:
    values = [rng.normal(0, sigma)]
    for _ in range(length - 1):
        values.append(memory * values[-1] + rng.normal(0, sigma * np.sqrt(1 - memory**2)))
    return np.array(values)


def _logps(prefix: str, margin: np.ndarray) -> dict[str, np.ndarray]:
    signs = {"true": -1, "false": 1}
    return {
        f"{prefix}logp_{answer}": -np.logaddexp(0, sign * margin).astype(np.float32) for answer, sign in signs.items()
    }
