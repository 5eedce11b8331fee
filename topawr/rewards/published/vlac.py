"""VLAC (InternRobotics/VLAC): a signed score for each pair of frames, as a percentage of what was left of the task.

value_k = value_{k−1} + (1 − value_{k−1}) · score_k / 100. With a demonstration, the model sees its key frames first.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from topawr.rewards import answers
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.published import trained_vlm
from topawr.rewards.published.demonstration import Comparing, resized, with_key_frames
from topawr.rewards.published.trained_vlm import PICTURE, Prompts, turn
from topawr.rewards.scorer import Scorer
from topawr.support.errors import TopawrError
from topawr.vlm.model import Reel

_PUBLISHED = "InternRobotics/VLAC"
KEY_FRAMES = 6
# Its authors squeeze every picture into one square tile.
_SIDE = 448
_DEMONSTRATION = (
    "<trajectory> <task> {task} </task>:"
    + "".join(f" {100 * number // (KEY_FRAMES - 1)}% {PICTURE}\n" for number in range(KEY_FRAMES))
    + "</trajectory>"
)
_OUR_PAIR = (
    "Image-1: {picture}\nImage-2: {picture}\nHow much nearer to the goal is Image-2 than Image-1? Reply with one "
    "number from -100 to +100, which is negative if it is further away. <task> {task} </task> <score>"
)


def estimate(prompts: Prompts, video: Video) -> Estimate:
    order = video.order.tolist()
    reel, template, context = video.reel, prompts["pair"], []
    # It can do without a demonstration, so it takes no part of one whose steps' boundaries are only guessed.
    if video.demonstration and video.demonstration.part == (0, 1):
        reel, keys = with_key_frames(video, KEY_FRAMES)
        template, context = _DEMONSTRATION + prompts["after_demonstration"], [*keys, order[0]]
    squares = Reel(np.stack([resized(frame, (_SIDE, _SIDE)) for frame in reel.frames]))

    @cache
    def score(before: int, after: int) -> float:
        question = turn(template, [*context, before, after], 32, prompts["system"], task=video.task)
        return answers.ask_trained(video.vlm, squares, question, read_score)

    scores = np.array([0.0, *(score(before, after) for before, after in pairwise(order))])
    return Estimate((1 - np.cumprod(1 - scores)).clip(0, 1), {"pair_score": scores})


def read_score(reply: str) -> float:
    return answers.percentage(reply.rpartition("</think>")[2], -100)


def _from_package(checkpoint: str) -> Prompts | None:
    texts = trained_vlm.authors_texts("evo_vlac/utils/model_utils.py", "VLAC", checkpoint, "evo_vlac")
    pair, after = (texts.get(f"self.dataclient.prompt_templete['{name}']", "") for name in ("v3", "v3_think"))
    if (pair.count("<image>"), after.count("<image>"), (pair + after).count("{}")) != (2, 3, 2):
        return None
    pair, after = (text.replace("{}", "{task}").replace("<image>", PICTURE) for text in (pair, after))
    return {"pair": pair, "after_demonstration": after, "system": texts.get("self.system_prompt", "")}


def make(request: Request) -> Scorer:
    models = trained_vlm.checkpoint_of(request, _PUBLISHED)
    if not models.options.server and models.name == _PUBLISHED:
        raise TopawrError(
            f"{_PUBLISHED} can only be loaded by running its authors' code, and topawr does not do that.",
            f"If you trust it, run `vllm serve {_PUBLISHED} --trust-remote-code` and add --server "
            "http://localhost:8000/v1. Or give --model a copy in the InternVL format of transformers.",
        )
    after_demonstration = "0% {picture}\nThe attempt below began so.\n" + _OUR_PAIR
    ours = {"pair": _OUR_PAIR, "after_demonstration": after_demonstration, "system": ""}
    remedy = "To use that prompt, run `git clone https://github.com/InternRobotics/VLAC` in this directory."
    prompts = trained_vlm.choose_prompts("vlac", _from_package(models.name), ours, remedy)
    return trained_vlm.scorer("vlac", models, prompts, estimate, lambda n: (n - 1, n * answers.ATTEMPTS), Comparing)
