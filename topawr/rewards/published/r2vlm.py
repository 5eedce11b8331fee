"""R²VLM (Zhang et al., arXiv 2603.17312): notes_k, progress_k = model(task, snippet_k, notes_{k−1}).

The model sees four frames at a time. All that it knows of the earlier ones is its own notes on the task's steps.
We have not seen its authors' prompt or the tags of its answer: both are ours.
"""

import re

import numpy as np

from topawr.rewards import answers
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.published import trained_vlm
from topawr.rewards.published.trained_vlm import Prompts, turn
from topawr.rewards.scorer import Scorer
from topawr.vlm.model import Snippet

SNIPPET_FRAMES = 4
_NO_NOTES = "None: this is the first part."
_OURS = (
    "{picture}This is the next part of a long video. The task is: {task}\nYour notes on the parts before:\n{notes}\n"
    "Write the notes again. List the task's steps, and say which are done by now and which are not. Then give the "
    "share of the steps that is done, from 0 to 100. Reply so: <think>the notes</think><answer>the number</answer>"
)


def estimate(prompts: Prompts, video: Video) -> Estimate:
    count, notes = len(video.order), _NO_NOTES
    lasts, shares = [0], [0.0]
    for first in range(0, count, SNIPPET_FRAMES):
        places = np.minimum(np.arange(first, first + SNIPPET_FRAMES), count - 1)
        snippet = Snippet(tuple(video.order[places].tolist()))
        question = turn(prompts["user"], [snippet], 1024, task=video.task, notes=notes)
        notes, share = answers.ask_trained(video.vlm, video.reel, question, read_answer)
        lasts.append(int(places[-1]))
        shares.append(share)
    return Estimate(np.interp(np.arange(count), lasts, shares), notes={"last_notes": notes})


def read_answer(reply: str) -> tuple[str, float]:
    """The new notes, and the progress."""
    share = answers.percentage(answers.tagged(reply, "answer"))
    notes = re.sub(r"</?think>", "", reply.rpartition("<answer>")[0]).strip()
    if not notes:
        raise ValueError("it has no notes")
    return notes, share


def _requests(frames: int) -> tuple[int, int]:
    snippets = -(-frames // SNIPPET_FRAMES)
    return snippets, snippets * answers.ATTEMPTS


def make(request: Request) -> Scorer:
    models = trained_vlm.checkpoint_of(request, "zhangyuelin/R2VLM-Alfred-RL")
    return trained_vlm.scorer(
        "r2vlm", models, trained_vlm.choose_prompts("r2vlm", None, {"user": _OURS}), estimate, _requests
    )
