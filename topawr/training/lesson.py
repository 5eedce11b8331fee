"""What one run learns from: the frames of each episode, in order, and their weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from topawr.assess.assessment import Assessed, assess_together
from topawr.assess.weighting.methods import Weighting
from topawr.data.demos import Demo
from topawr.support.arrays import Array, Mask, Spans, frames_of
from topawr.support.errors import TopawrError
from topawr.training.data import DataSource, demos_of
from topawr.training.recipe import Recipe


@dataclass(frozen=True)
class Part:
    """One piece of an episode, as an episode of its own. Its action chunks end with it."""

    demo: Demo
    weights: Array
    skips: Mask


@dataclass(frozen=True)
class Lesson:
    """Each list has an item for every episode, over all the run's datasets."""

    demos: list[Demo]
    pieces: list[list[Spans]]
    weights: list[Array]
    # Frames at which a chunk may begin, but which other chunks skip. Only a run of format version 3 has any.
    skips: list[Mask]
    # The places of the episodes that are kept for validation.
    held_out: list[int]

    @property
    def trained(self) -> list[int]:
        return [place for place in range(len(self.demos)) if place not in self.held_out]

    @property
    def trained_weights(self) -> Array:
        """With a 0 for each frame that was removed."""
        return np.concatenate([self.weights[place] for place in self.trained])

    def training(self) -> list[Part]:
        return [
            Part(demo, self.weights[n][frames], self.skips[n][frames]) for n, frames, demo in self._cut(self.trained)
        ]

    def validation(self) -> list[Part]:
        return [Part(demo, np.ones(len(x)), np.zeros(len(x), bool)) for _, x, demo in self._cut(self.held_out)]

    def _cut(self, places: Sequence[int]) -> Iterator[tuple[int, np.ndarray, Demo]]:
        for place in places:
            for frames in map(frames_of, self.pieces[place]):
                yield place, frames, self.demos[place].only(frames)


def new_lesson(sources: Sequence[DataSource], recipe: Recipe, horizon: int) -> Lesson:
    """Validation is on what plain cloning would see, so that a run and its baseline can be compared."""
    weighted, plain = _assessed(sources, recipe.weighting, horizon), _assessed(sources, Weighting("uniform"), horizon)
    usable = [place for place, episode in enumerate(plain) if episode.pieces]
    held_out = [usable[place] for place in _held_out(len(usable), recipe)]
    pieces = [(plain if place in held_out else weighted)[place].pieces for place in range(len(plain))]
    demos = demos_of(sources)
    skips = [np.zeros(demo.episode.length, bool) for demo in demos]
    return Lesson(demos, pieces, [episode.weights for episode in weighted], skips, held_out)


def _assessed(sources: Sequence[DataSource], weighting: Weighting, horizon: int) -> list[Assessed]:
    assessments = assess_together([source.facts for source in sources], weighting, horizon)
    return [episode for assessment in assessments for episode in assessment.episodes.values()]


def _held_out(count: int, recipe: Recipe) -> list[int]:
    """Whole episodes: neighbouring frames are near copies of each other."""
    held = max(1, round(count * recipe.dataset.validation)) if recipe.dataset.validation else 0
    if held >= count:
        raise TopawrError(f"Holding out {held} of {count} episodes leaves none.", "Lower dataset.validation.")
    return sorted(np.random.default_rng(recipe.seed).permutation(count)[:held].tolist())
