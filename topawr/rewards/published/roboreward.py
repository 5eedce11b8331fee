"""RoboReward (Lee et al., arXiv 2601.00675): a grade from 1 to 5 for how a whole video ends.

It has no curve of its own, so it grades several prefixes, as if the video had ended there.
"""

import re
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
from huggingface_hub import hf_hub_download

from topawr.rewards import answers
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.published import trained_vlm
from topawr.rewards.published.trained_vlm import PICTURE, Prompts, turn
from topawr.rewards.sampling import spread
from topawr.rewards.scorer import Scorer
from topawr.support.errors import TopawrError
from topawr.support.texts import read_text
from topawr.vlm.model import Snippet

PREFIXES = 8
# The most frames of a video that the model is shown. vLLM would drop any more.
_MOST_FRAMES = 32
_OURS = (
    "Grade how far the robot in this video has got with its task when the video ends. Speed does not count.\n"
    "1: nothing that matters for the task has changed.\n2: a small step has been made.\n"
    "3: much is done, but something important is missing.\n4: only one small thing is missing.\n5: all is done.\n"
    "Reply with 'ANSWER: ' and the grade.\n\nTask: {task}" + PICTURE
)


def estimate(prompts: Prompts, video: Video) -> Estimate:
    """progress = (grade − 1) / 4. Nothing has changed in the first frame, which is grade 1 by definition."""
    lasts, grades = spread(len(video.order), PREFIXES + 1), [1]
    for last in lasts[1:]:
        prefix = Snippet(tuple(video.order[spread(last + 1, _MOST_FRAMES)].tolist()))
        question = turn(prompts["user"], [prefix], 128, task=video.task)
        grades.append(answers.ask_trained(video.vlm, video.reel, question, read_grade))
    progress = np.interp(np.arange(len(video.order)), lasts, (np.array(grades) - 1) / 4)
    return Estimate(progress, notes={"grades": grades[1:]})


def read_grade(reply: str) -> int:
    found = re.findall(r"ANSWER[\s*]*:[\s*]*(\d+(?:[.,]\d+)?)", reply, re.IGNORECASE)
    if not found or found[-1] not in list("12345"):
        raise ValueError("it has no 'ANSWER:' with a grade from 1 to 5")
    return int(found[-1])


def _from_model_card(checkpoint: str) -> Prompts | None:
    """The card has the prompt, from the line that states the answer's form to the line for the task."""
    with suppress(TopawrError, OSError, ValueError, httpx.HTTPError):  # there is no card
        card = Path(checkpoint).expanduser() / "README.md"
        if not card.parent.is_dir() and checkpoint.count("/") == 1:
            card = Path(hf_hub_download(checkpoint, card.name))
        lines = "\n".join(read_text(card).splitlines())
        if found := re.search(r"^.*ANSWER: <score>\n(?:.*\n){5,8}?Task:", lines, re.MULTILINE):
            return {"user": found[0] + " {task}" + PICTURE}
    return None


def _requests(frames: int) -> tuple[int, int]:
    return min(frames - 1, PREFIXES), PREFIXES * answers.ATTEMPTS


def make(request: Request) -> Scorer:
    models = trained_vlm.checkpoint_of(request, "teetone/RoboReward-8B")
    remedy = "That prompt is read from the README.md of --model, and none was found there."
    prompts = trained_vlm.choose_prompts("roboreward", _from_model_card(models.name), {"user": _OURS}, remedy)
    return trained_vlm.scorer("roboreward", models, prompts, estimate, _requests)
