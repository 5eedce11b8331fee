"""Robo-Dopamine (Tan et al., arXiv 2512.23703): the hop from one picture to another, between a start and a goal.

A hop is from −1 to 1: forwards it is a share of what was left, and backwards a share of what was done. Progress is
the mean of three estimates: the hops from frame to frame added up, the hop from the start, and 1 plus the hop from
the goal.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from topawr.rewards import answers
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.published import trained_vlm
from topawr.rewards.published.demonstration import Comparing, with_key_frames
from topawr.rewards.published.trained_vlm import PICTURE, Prompts, turn
from topawr.rewards.scorer import Scorer

# It takes a front camera and two wrist cameras. Our one camera stands for all three.
_VIEWS = 3
_OURS = (
    "A robot has this task: {task}\nThe scene at the START: {picture}\nThe scene at the END, with the task done: "
    "{picture}\n\nBEFORE, from the front: {picture}\nBEFORE, from the left wrist: {picture}\nBEFORE, from the right "
    "wrist: {picture}\n\nAFTER, from the front: {picture}\nAFTER, from the left wrist: {picture}\nAFTER, from the "
    "right wrist: {picture}\n\nHow did the task move from BEFORE to AFTER? If it advanced, give the percentage of "
    "the remaining work that was done, with a plus sign. If it fell back, give the percentage of the finished work "
    "that was lost, with a minus sign. If you see no difference, give 0%. Reply with a whole number in this form and "
    "nothing else: <score>+NN%</score>"
)


def estimate(prompts: Prompts, video: Video) -> Estimate:
    reel, (_, goal) = with_key_frames(video, 2)
    start, *later = order = video.order.tolist()

    @cache
    def hop(before: int, after: int) -> float:
        question = turn(prompts["user"], [start, goal, *[before] * _VIEWS, *[after] * _VIEWS], 128, task=video.task)
        return answers.ask_trained(video.vlm, reel, question, read_hop)

    incremental = [0.0]
    for before, after in pairwise(order):
        done, share = incremental[-1], hop(before, after)
        incremental.append(done + share * (1 - done if share >= 0 else done))
    forward = [0.0, *(hop(start, frame) for frame in later)]
    backward = [0.0, *(1 + hop(goal, frame) for frame in later)]
    columns = {"incremental": incremental, "forward": forward, "backward": backward}
    return Estimate(np.mean(list(columns.values()), axis=0).clip(0, 1), dict(columns))


def read_hop(reply: str) -> float:
    return answers.percentage(answers.tagged(reply, "score"), -100)


def _from_repository(checkpoint: str) -> Prompts | None:
    text = trained_vlm.authors_texts("examples/inference.py", "Robo-Dopamine", checkpoint).get("SYSTEM_PROMPT", "")
    return {"user": text.replace("<image>", PICTURE)} if text.count("<image>") == 8 and "{task}" in text else None


def _requests(frames: int) -> tuple[int, int]:
    return 3 * frames - 4, 3 * frames * answers.ATTEMPTS


def make(request: Request) -> Scorer:
    models = trained_vlm.checkpoint_of(request, "tanhuajie2001/Robo-Dopamine-GRM-3B", frame_size=320)
    remedy = "To use that prompt, run `git clone https://github.com/FlagOpen/Robo-Dopamine` in this directory."
    prompts = trained_vlm.choose_prompts("robodopamine", _from_repository(models.name), {"user": _OURS}, remedy)
    return trained_vlm.scorer("robodopamine", models, prompts, estimate, _requests, Comparing)
