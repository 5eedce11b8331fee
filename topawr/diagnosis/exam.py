"""The recorded moments on which policies are compared: the approach to each place where a gripper closes or opens.

Most of an episode forgives a small error. There it does not (arXiv 2606.29898).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topawr.assess.assessment import assess
from topawr.data.arm import is_gripper
from topawr.data.demos import ACTION, STATE, Demo, Observation, feature_names
from topawr.motion.grasps import turns
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant
from topawr.support.arrays import frames_of
from topawr.support.errors import TopawrError
from topawr.training.data import DataSource, gather
from topawr.training.recipe import DatasetOptions

# So many seconds before the gripper turns, the policy is asked where it would go.
_LEADS_S = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4)
_PLAYED_S = 0.4
_MOST_EPISODES, _MOST_QUESTIONS, _BEGINNINGS = 20, 300, 3
# Fewer held-out episodes than this say more of themselves than of the policy.
_LEAST_HELD_OUT = 3


@dataclass(frozen=True)
class Question:
    """What would the policy do at this frame?"""

    demo: Demo
    frame: int
    # So many frames later the demonstration is at the pose that matters.
    lead: int = 0
    _seen: dict[int, list[Observation]] = field(default_factory=dict)

    @property
    def task(self) -> str:
        return self.demo.task_at(self.frame)

    def history(self, ticks: int) -> list[Observation]:
        """The oldest first. It is decoded once for all policies."""
        if ticks not in self._seen:
            frames = np.arange(self.frame - ticks + 1, self.frame + 1).clip(0)
            parts = {key: column[frames] for key, column in self.demo.columns.items() if key != ACTION}
            parts |= {camera: footage.read(frames) for camera, footage in self.demo.footage.items()}
            self._seen[ticks] = [{key: values[tick] for key, values in parts.items()} for tick in range(ticks)]
        return self._seen[ticks]

    def following(self, ticks: int) -> NDArray:
        """The demonstrated actions from this frame on."""
        return self.demo.columns[ACTION].take(np.arange(self.frame, self.frame + ticks), axis=0, mode="clip")


@dataclass(frozen=True)
class Exam:
    # The episodes as they were recorded, and the pieces of them that training would keep.
    demos: list[Demo]
    pieces: list[Demo]
    # False if a policy may have learned from them.
    is_held_out: bool
    action_names: list[str]

    @classmethod
    def of(cls, entrants: Sequence[Entrant], dataset: str | None) -> "Exam":
        """On `dataset`, or else on the first policy's demonstrations."""
        source = _source(entrants, dataset)
        pieces = {index: episode.pieces for index, episode in assess(source.facts).episodes.items()}
        usable = [demo for demo in source.demos if pieces[demo.episode.index]]
        if not usable:
            cause = f"No episode of {source.dataset.repo_id} is good enough to compare a policy with."
            raise TopawrError(cause, "Give other demonstrations with --dataset.")
        unseen = usable
        for entrant in entrants:
            unseen = _unseen(entrant.card, source, unseen)
        is_held_out = len(unseen) >= min(_LEAST_HELD_OUT, len(usable))
        demos = _spread(unseen if is_held_out else usable, _MOST_EPISODES)
        parts = [demo.only(frames_of(piece)) for demo in demos for piece in pieces[demo.episode.index]]
        size = demos[0].columns[ACTION].shape[1]
        names = feature_names(source.dataset, ACTION) or [f"{ACTION}[{place}]" for place in range(size)]
        return cls(demos, parts, is_held_out, names)

    @cached_property
    def critical(self) -> list[Question]:
        """Without a gripper, a pose of each second counts."""
        turning = [(piece, frame) for piece in self.pieces for frame in self._turns(piece)]
        fps = self.pieces[0].episode.fps
        passing = [(piece, frame) for piece in self.pieces for frame in range(piece.episode.length - 1, 0, -round(fps))]
        leads = sorted({max(1, round(seconds * fps)) for seconds in _LEADS_S})
        for moments in (turning, passing):
            moments = _spread(moments, _MOST_QUESTIONS // len(leads))
            if asked := [Question(x, frame - lead, lead) for x, frame in moments for lead in leads if lead <= frame]:
                return asked
        return [Question(piece, 0, 1) for piece in self.pieces]

    @cached_property
    def example(self) -> list[Question]:
        """Along the longest piece, as often as a policy usually looks."""
        piece = max(self.pieces, key=lambda piece: piece.episode.length)
        step = max(round(_PLAYED_S * piece.episode.fps), piece.episode.length // _MOST_QUESTIONS, 1)
        return [Question(piece, frame) for frame in range(0, piece.episode.length, step)]

    @cached_property
    def beginnings(self) -> list[Question]:
        return [Question(demo, 0) for demo in _spread(self.demos, _BEGINNINGS)]

    @cached_property
    def body(self) -> NDArray[np.bool_]:
        """Which numbers of the action are no gripper."""
        return ~np.array([is_gripper(name, place, self.action_names) for place, name in enumerate(self.action_names)])

    @cached_property
    def scale(self) -> NDArray:
        """Each number's spread. One that hardly moves must not count for more than the others."""
        spread = np.concatenate([piece.columns[ACTION] for piece in self.pieces]).std(axis=0)
        return np.maximum(spread, np.median(spread) or 1)

    @cached_property
    def widest_move(self) -> float:
        return float(np.median([np.ptp(demo.columns[ACTION], axis=0)[self.body].max() for demo in self.demos]))

    @cached_property
    def is_by_position(self) -> bool:
        """Whether each number of the action is a goal for the same number of the state."""
        states, actions = (np.concatenate([demo.columns[key] for demo in self.demos]) for key in (STATE, ACTION))
        return states.shape == actions.shape and bool((np.abs(states - actions).mean(axis=0) < self.scale / 2).all())

    def _turns(self, piece: Demo) -> list[int]:
        frames = []
        for gripper in np.flatnonzero(~self.body):
            opening = np.median([np.ptp(demo.columns[ACTION][:, gripper]) for demo in self.demos])
            frames += turns(piece.columns[ACTION][:, gripper] / opening) if opening else []
        return frames


def _source(entrants: Sequence[Entrant], dataset: str | None) -> DataSource:
    card = entrants[0].card
    inputs = [key for entrant in entrants for key in (*entrant.vectors, *entrant.cameras)]
    is_here = not dataset and bool(card.root) and Path(card.root).is_dir()
    options = DatasetOptions(dataset or card.repo_id, card.root if is_here else None, inputs=inputs)
    if is_here and card.labels and Path(card.labels.partition("#")[0]).is_file():
        options.labels = card.labels
    try:
        return gather(options, labelled=bool(options.labels))[0][0]
    except TopawrError as error:
        if dataset:
            raise
        raise TopawrError(error.cause, "Give the policy's demonstrations, or others, with --dataset.") from error


def _unseen(card: Card, source: DataSource, demos: list[Demo]) -> list[Demo]:
    """Those that were held out, or recorded later. What the user left out may be bad, and so does not count."""
    root = source.dataset.root.resolve()
    if str(root) in card.extra_episodes:
        return []
    # A copy is known by the one frame that the card has kept.
    is_its_own = root == Path(card.root) or any(_has_frame(demo, card.first_frame) for demo in source.demos)
    later = card.total_episodes or np.inf
    return [x for x in demos if not is_its_own or x.episode.index in card.held_out or x.episode.index >= later]


def _has_frame(demo: Demo, frame: Mapping[str, Sequence[float]]) -> bool:
    if any(len(values) != demo.columns[key].shape[1] for key, values in frame.items()):
        return False
    matches = [(demo.columns[key] == np.array(values, np.float32)).all(axis=1) for key, values in frame.items()]
    return bool(np.all(matches, axis=0).any())


def _spread[T](items: Sequence[T], most: int) -> list[T]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
