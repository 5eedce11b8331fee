"""Scripted rewards whose verdicts are known. They test the audit itself, and `relabel` does not offer them."""

import zlib

import numpy as np

from topawr.data.doubts import coarse
from topawr.rewards.method import Video
from topawr.sim.truth import read_truth
from topawr.support.arrays import Array
from topawr.support.errors import TopawrError


def true_progress(video: Video) -> Array:
    """The simulator's ground truth for each frame that is shown, if it is asked about the scene's own task."""
    truth = read_truth(video.episode.root) if video.episode else {}
    if not video.episode or video.episode.index not in truth:
        raise TopawrError("Only a simulated recording has a true progress.", "Make one with `topawr sim record`.")
    progress = np.array(truth[video.episode.index]["progress"])[video.sampled[video.order]]
    return progress * (video.task == video.episode.task)


def clock(video: Video) -> Array:
    """Rises with time, whatever is shown."""
    return video.times / video.times[-1]


def change(video: Video) -> Array:
    """Rises with every change in the picture, whichever way it goes."""
    looks = np.array([coarse(frame) for frame in video.frames])
    return np.cumsum([0, *np.abs(np.diff(looks, axis=0)).mean(axis=(1, 2, 3))])


def noise(video: Video) -> Array:
    seed = zlib.crc32(repr((video.footage.fingerprint, video.task, video.order.tolist())).encode())
    return np.random.default_rng(seed).uniform(0, 1, len(video.order))


REFERENCES = {function.__name__: function for function in (true_progress, clock, change, noise)}
