"""ProgressLM (Zhang et al., arXiv 2601.15224): places one frame among a demonstration's key frames, and reasons.

It may answer "n/a" for a frame that matches none. Such a frame is treated like one that was not sampled.
"""

from functools import cache

import numpy as np

from topawr.rewards import answers
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.published import trained_vlm
from topawr.rewards.published.demonstration import Comparing, with_key_frames
from topawr.rewards.published.trained_vlm import PICTURE, Prompts, turn
from topawr.rewards.scorer import Scorer
from topawr.support.errors import EpisodeError

KEY_FRAMES = 5
# In its authors' repository today, and in an older clone.
_PROMPT_FILES = ("eval/qwen25vl/codes/prompts/visual_demo_prompt.py", "eval/qwen25vl/visual_demo_prompt.py")
# Here <image> is text, as it was in the model's training.
_SHARES = " ".join(f"<image> {100 * number // (KEY_FRAMES - 1)}%" for number in range(KEY_FRAMES))
_OURS = (
    "A robot has this task: {task}\nThese pictures show it being done, from start to finish:"
    + PICTURE * KEY_FRAMES
    + f"So much of the task is done in each: {_SHARES}\nThis picture is from another attempt:{PICTURE}"
    "Find the picture of the demonstration that it is most like. Then decide whether it is ahead of that or behind, "
    "and how much of the task is done. If it fits none, write n/a for the number and the percentage. Reply so:\n"
    "<ref_think>why that picture</ref_think>\n<ref>its number</ref>\n<score_think>ahead or behind</score_think>\n"
    "<score>a percentage</score>"
)


def estimate(prompts: Prompts, video: Video) -> Estimate:
    reel, keys = with_key_frames(video, KEY_FRAMES)

    @cache
    def share(frame: int) -> float | None:
        question = turn(prompts["user"], [*keys, frame], 2048, task=video.task)
        return answers.ask_trained(video.vlm, reel, question, read_share)

    shares = np.array([share(frame) for frame in video.order.tolist()], float)
    matched = ~np.isnan(shares)
    if not matched.any():
        raise EpisodeError(
            "The model matches none of its frames to the reference demonstration.",
            "Check the task text, and mark a good episode with `topawr mark`.",
        )
    progress = np.interp(video.times, video.times[matched], shares[matched])
    return Estimate(progress, notes={"unmatched_seconds": video.times[~matched].round(2).tolist()})


def read_share(reply: str) -> float | None:
    """As its authors read it: a number up to 1 with no % is a share already."""
    text = answers.tagged(reply, "score")
    if text.lower().strip('"') in ("n/a", "na"):
        return None
    share = answers.percentage(text)
    return float(text) if "%" not in text and float(text) <= 1 else share


def _from_repository(checkpoint: str) -> Prompts | None:
    found = (trained_vlm.authors_texts(file, "ProgressLM", checkpoint) for file in _PROMPT_FILES)
    texts = next(filter(None, found), {})
    names = ["VISUAL_DEMO_SYSTEM_PROMPT", "{task_goal}", "{progress_shifts}"]
    names += [f"VISUAL_DEMO_INSTRUCTION_PART{number}" for number in (1, 2, 3)]
    if not texts.keys() >= set(names):
        return None
    role, goal, shares, shown, now, request = (texts[name] for name in names)
    return {"user": f"{role}{goal}{{task}}{shown}{PICTURE * KEY_FRAMES}{shares}{_SHARES}{now}{PICTURE}{request}"}


def make(request: Request) -> Scorer:
    models = trained_vlm.checkpoint_of(request, "Raymond-Qiancx/ProgressLM-3B-RL")
    remedy = "To use that prompt, run `git clone https://github.com/ProgressLM/ProgressLM` in this directory."
    prompts = trained_vlm.choose_prompts("progresslm", _from_repository(models.name), {"user": _OURS}, remedy)
    return trained_vlm.scorer("progresslm", models, prompts, estimate, lambda n: (n, n * answers.ATTEMPTS), Comparing)
