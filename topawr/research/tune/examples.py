"""The videos that are made from one episode, the questions about them, and the right answers.

The right answer is always the progress of the last frame shown. So a frozen video gains nothing, a reversed one
loses, and a model that only counts frames is wrong about both.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from topawr.research.tune.targets import Target
from topawr.research.tune.texts import Texts
from topawr.rewards.method import Video
from topawr.rewards.questions import ANSWERS, PROMPT, SUCCESS_QUESTIONS
from topawr.rewards.topreward import in_blocks, query
from topawr.vlm.model import Query

# How many of its prefixes each video is asked about.
_PREFIXES = {"real": 14, "reversed": 9, "rewound": 5, "frozen": 3, "cut": 4, "undone": 7}
# A task often ends as it began, with the arm at home. Where a video starts at the end, nothing shows that yet.
_BACKWARDS, _UNKNOWABLE_SHARE = ("reversed", "rewound"), 0.25
_MORE_WORDINGS = 2


@dataclass(frozen=True)
class Example:
    """One video. Each query is asked after one prefix, and has one entry in each array."""

    queries: list[Query]
    progress: NDArray[np.float32]
    weight: NDArray[np.float32]
    # Queries with the same number differ only in the task's wording.
    group: NDArray[np.int64]


def make_examples(video: Video, target: Target, texts: Texts, rng: np.random.Generator) -> list[Example]:
    whole = in_blocks(video)[0]
    orders = _orders(whole.order.reshape(-1, video.vlm.frames_per_block), rng)
    return [_example(name, replace(whole, order=order.ravel()), target, texts, rng) for name, order in orders.items()]


def _orders(blocks: NDArray[np.int64], rng: np.random.Generator) -> dict[str, NDArray[np.int64]]:
    """Each as (blocks, frames). Whole blocks are moved, since the model has encoded those already."""
    places, last = np.arange(len(blocks)), len(blocks) - 1
    stop, turn = (int(last * rng.uniform(*shares)) for shares in ((0.2, 0.7), (0.4, 0.8)))
    return {
        "real": blocks,
        "reversed": blocks[::-1],
        "rewound": blocks[np.clip(last - places * rng.uniform(1.1, 1.8), 0, last).astype(int)],
        "frozen": np.full_like(blocks, blocks[0, 0]),
        "cut": np.where(places[:, None] <= stop, blocks, blocks[stop, -1]),
        # At twice the speed, then back, and then on again.
        "undone": blocks[np.minimum(2 * places, turn // 2 + abs(places - turn)).clip(0, last)],
    }


def _example(name: str, video: Video, target: Target, texts: Texts, rng: np.random.Generator) -> Example:
    block = video.vlm.frames_per_block
    frames = video.sampled[video.order[block - 1 :: block]]
    progress, weight = target.progress[frames], target.weight[frames]
    first, last = int(len(frames) * _UNKNOWABLE_SHARE) if name in _BACKWARDS else 0, len(frames) - 1
    parts = np.array_split(np.arange(first + 1, last), _PREFIXES[name] - 2)
    asked = sorted({first, last, *(int(rng.choice(part)) for part in parts if len(part))})
    best, anywhere = max(asked, key=lambda prefix: (progress[prefix], prefix)), int(rng.choice(asked))

    def ask(prefix: int, task: str, prompt: str = PROMPT, answers: tuple[str, ...] = ANSWERS) -> Query:
        return query(replace(video, task=task), prompt, answers, (prefix,))

    reworded = [best, anywhere] * _MORE_WORDINGS
    rows = [(ask(prefix, texts.right(rng)), progress[prefix], weight[prefix], prefix) for prefix in asked + reworded]
    for prefix in (best, best, anywhere):
        rows.append((ask(prefix, texts.wrong(rng)), 0.0, 1.0, -len(rows)))
    # The success scores come from these questions, which the adapter would otherwise change at random.
    for prompt, answers, after in SUCCESS_QUESTIONS.values():
        prefix = asked[rng.choice(after)]
        rows.append((ask(prefix, video.task, prompt, answers), progress[prefix], weight[prefix], -len(rows)))
    queries, shares, weights, groups = zip(*rows, strict=True)
    return Example(list(queries), np.array(shares, np.float32), np.array(weights, np.float32), np.array(groups))
