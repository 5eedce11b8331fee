"""Generative value learning (Ma et al., arXiv 2411.04549): shuffled frames, and a generated percentage for each.

Shuffled, a frame's place says nothing, so the model has to look. The first frame is 0 by definition.
"""

import zlib

import numpy as np

from topawr.rewards import answers
from topawr.rewards.estimates import measured_by
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.scorer import Scorer

FRAMES = 16
_OPENING = (
    "A robot was given this task: {task}\nFrame 1 is the scene at the start, when 0% of the task is done. Frames 2 to "
    "{last} are from later in the same attempt, in random order."
)
_QUESTION = (
    "\nJudge each frame by what it shows, not by its place in the list. How much of the task is done in it, as a "
    "whole percentage from 0 to 100? Answer with {count} lines and nothing else, from 'Frame 2:' on."
)


def estimate(video: Video) -> Estimate:
    count = len(video.order) - 1
    shuffled = 1 + np.random.default_rng(zlib.crc32(video.footage.fingerprint.encode())).permutation(count)
    # Frame k is the kth picture, since some models' templates take the pictures out of the text and number them.
    frames = answers.numbered_frames(video.order[[0, *shuffled]].tolist())
    parts = [_OPENING.format(task=video.task, last=count + 1), *frames, _QUESTION.format(count=count)]
    progress = np.zeros(count + 1)
    progress[shuffled] = answers.ask_shares(video.vlm, video.reel, parts, answers.labels("Frame", count + 1)[1:])
    return Estimate(progress, notes={"shown_in_order": shuffled.tolist()})


def make(request: Request) -> Scorer:
    prompt, requests = _OPENING + _QUESTION, (1, answers.ATTEMPTS)
    return Scorer("gvl", measured_by(estimate), request.models, prompt, frames=FRAMES, requests=lambda _: requests)
