"""What a reward can ask of a model, wherever that runs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topawr.support.errors import TopawrError

type Advance = Callable[[float], None]

# Spelled like a model's control token: <|im_end|>, <image>, [INST].
_CONTROL = re.compile(r"<(?=[^<>\s]{1,60}>)|\[(?=/?[A-Z_]{2,30}\])")


@dataclass
class Reel:
    """An episode's sampled frames. Questions name them by number, so that each is encoded only once."""

    # (count, height, width, 3), RGB.
    frames: NDArray[np.uint8]
    # Whatever the model has made of them so far.
    encoded: dict[tuple[int, ...], Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Query:
    """A question that follows a video in an unclosed user turn."""

    # Which frame of the reel is shown at each of `times` (seconds), in whole blocks.
    order: tuple[int, ...]
    times: tuple[float, ...]
    question: str
    answers: tuple[str, ...]
    # The blocks after which it is asked, counted as a list's items are. Default: every one.
    after: tuple[int, ...] | None = None

    def blocks(self, frames_per_block: int) -> list[int]:
        every = list(range(len(self.order) // frames_per_block))
        return every if self.after is None else [every[block] for block in self.after]


@dataclass(frozen=True)
class Form:
    """An answer of one line for each label, as `label: value`. A local model is held to it; a server is only asked."""

    labels: tuple[str, ...]
    numeric: bool = False
    # The answer may end after this many lines. Default: all.
    least: int | None = None
    tokens_per_line: int = 40


@dataclass(frozen=True)
class Snippet:
    """Frames of the reel as one video. The model is told that they are a second apart."""

    order: tuple[int, ...]


@dataclass(frozen=True)
class Turn:
    """A prompt that a model was trained on. It is sent as it is, so a user's words in it must be `plain` already."""

    # Texts, frame numbers and at most one snippet.
    parts: tuple[str | int | Snippet, ...]
    # Of the reply.
    most_tokens: int
    system: str = ""


def ignore(share: float) -> None:
    """The `Advance` of a caller with no progress bar."""


def not_a_number() -> TopawrError:
    return TopawrError(
        "The model's answer is not a number.",
        "Its weights may be damaged: download it again. On a GPU, they may overflow in float16: try --device cpu.",
    )


def plain(text: str) -> str:
    """The text with a zero-width space in whatever a tokenizer would take for a control token."""
    return _CONTROL.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


class Vlm(ABC):
    # A prefix can only end on a whole block.
    frames_per_block: int
    # How many episodes are worth working on at once.
    concurrency = 1
    # While it is set, any further question fails. Only a server has work in other threads.
    cancelled: Event | None = None

    @abstractmethod
    def max_frames(self, height: int, width: int) -> int:
        """The most frames of this size that one question can follow."""

    @abstractmethod
    def shrink(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """A frame at the size at which the model sees it. It is called while decoding, from another thread."""

    @abstractmethod
    def ask(self, reel: Reel, queries: Sequence[Query], advance: Advance = ignore) -> list[NDArray[np.float32]]:
        """For each query, log P(answer) as (prefixes, answers); -inf where a server does not list that answer.

        `advance` gets shares that add up to 1.
        """

    @abstractmethod
    def generate(self, reel: Reel, parts: Sequence[str | int], form: Form, attempt: int = 0) -> str:
        """The reply to a turn of texts and frame numbers. Attempt 0 is greedy; later ones sample, with a seed."""

    def chat(self, reel: Reel, turn: Turn, attempt: int = 0) -> str:
        """The reply in the model's own form, or "" if it was cut off. Attempts are as in `generate`."""
        raise NotImplementedError

    def logprobs(
        self,
        frames: NDArray[np.uint8],
        times: Sequence[float],
        question: str,
        answers: Sequence[str],
        orders: Sequence[Sequence[int]],
        advance: Advance = ignore,
    ) -> NDArray[np.float32]:
        """One question about several orders of the same frames, as (orders, prefixes, answers)."""
        queries = [Query(tuple(order), tuple(times), question, tuple(answers)) for order in orders]
        return np.stack(self.ask(Reel(frames), queries, advance))
