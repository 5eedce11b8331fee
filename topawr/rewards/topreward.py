"""TOPReward (Chen et al. 2026, arXiv 2602.19313): r_k = log P(" True" | video prefix k, statement)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from topawr.labels.measurement import Measurement
from topawr.labels.readings import CUT, OTHER_TASK, REAL, column
from topawr.rewards.controls import control
from topawr.rewards.method import Extras, Video
from topawr.rewards.models import Request
from topawr.rewards.questions import ANSWERS, PROMPT, SUCCESS_QUESTIONS
from topawr.rewards.scorer import Scorer
from topawr.support.errors import EpisodeError
from topawr.vlm.model import Advance, Query, ignore, not_a_number


def in_blocks(video: Video) -> tuple[Video, NDArray[np.int64]]:
    """The video with its last frame filling up its last block, and which of its own frames ends each block."""
    block = video.vlm.frames_per_block
    shown = np.pad(np.arange(len(video.order)), (0, -len(video.order) % block), mode="edge")
    return replace(video, order=video.order[shown], times=video.times[shown]), shown[block - 1 :: block]


def query(
    video: Video, prompt: str = PROMPT, answers: tuple[str, ...] = ANSWERS, after: tuple[int, ...] | None = None
) -> Query:
    question = prompt.replace("{task}", video.task)
    return Query(tuple(video.order.tolist()), tuple(video.times.tolist()), question, answers, after)


def require_numbers(logprobs: Sequence[NDArray[np.float32]]) -> None:
    if any(np.isnan(table).any() for table in logprobs):
        raise not_a_number()
    if not all(np.isfinite(table).all() for table in logprobs):
        raise EpisodeError(
            "An answer is below the last of the tokens that the server lists, so its probability is unknown.",
            "Use a vLLM that has logprob_token_ids.",
        )


def measure(video: Video, extras: Extras, advance: Advance = ignore) -> Measurement:
    """log P(True) and log P(False) after each temporal block, for the video and for each control, in one question."""
    whole, lasts = in_blocks(video)
    texts = [wording.text for wording in extras.wordings]
    queries: dict[str, list[Query]] = {}
    for name in (REAL, *(name for name in extras.controls if name != CUT)):
        shown = control(whole, name, video.vlm.frames_per_block)
        tasks = [shown.task, *(texts if extras.average and name != OTHER_TASK else [])]
        queries[name] = [query(replace(shown, task=task)) for task in tasks]
    reworded = [replace(whole, task=text) for text in [video.task, *texts]] if texts else []
    finals = [query(shown, after=None if extras.average else (-1,)) for shown in reworded]
    success = {name: query(whole, *question) for name, question in SUCCESS_QUESTIONS.items()}
    asked = list(
        dict.fromkeys([*(question for worded in queries.values() for question in worded), *finals, *success.values()])
    )
    answers = dict(zip(asked, video.vlm.ask(video.reel, asked, advance), strict=True))
    require_numbers([answers[question] for question in asked if question not in success.values()])

    values: dict[str, NDArray[np.float32]] = {}
    for name, worded in queries.items():
        true, false = np.mean([answers[question] for question in worded], axis=0).T
        values |= {column(name, "logp_true"): true, column(name, "logp_false"): false}
    notes: dict[str, object] = {}
    if all(np.isfinite(answers[question]).all() for question in success.values()):
        completion, yes = (answers[question] @ [1.0, -1.0] for question in success.values())
        notes["success"] = {"completion_change": float(completion[-1] - completion[0]), "yes_margin": float(yes[0])}
    if finals:
        notes["wording_scores"] = [float(expit(answers[question][-1] @ [1.0, -1.0])) for question in finals]
    return Measurement(video.footage.fingerprint, video.task, len(video.footage), video.sampled[lasts], values, notes)


def _requests(frames: int) -> tuple[int, int]:
    count = -(-frames // 2) + 3
    return count, count


def make(request: Request) -> Scorer:
    return Scorer(request.name, measure, request.models, PROMPT, has_clock=True, requests=_requests)
