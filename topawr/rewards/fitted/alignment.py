"""Lines a task's episodes up with each other, and so learns its stages.

At first a frame's position is the share of its episode's movement so far. Stage models learn from those positions,
the smoother places each episode again by the models that did not learn from it, and that is repeated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import log_expit

from topawr.rewards.fitted.smoother import UNDOING, WORKING, smooth
from topawr.rewards.fitted.stages import Lesson, StageModel, stage_code
from topawr.rewards.fitted.views import Floats

# One stage for so many seconds of movement, within limits.
_STAGE_S, _STAGES = 0.6, (16, 40)
# Neighbouring frames say much the same, so a second of movement counts as only this many observations.
_FRAME_EVIDENCE, _STEP_EVIDENCE, _RETRACE_EVIDENCE = 2.0, 4.0, 6.0
# The chance that a step of undoing retraces the episode's own path.
_UNDOING_RETRACES = 0.9
# A real mistake seldom retraces its path exactly. From the first of these confidences to the second, a model is
# trusted to see that by itself, and a new path counts less and less against undoing.
_TRUSTED, _NEW_PATH = (0.78, 0.88), (1.0, 0.2)
# An episode that moves for much longer than usual is taken to be slow, with this share of its movement of use.
_SLOW_SHARE = 0.9
# The smoother picks the stages that fit best, so even noise is recognised by about this log-likelihood ratio.
_BY_LUCK = 0.3
# Before any evidence: the chance that an episode gets to the end.
FINISHES = 0.6


@dataclass(frozen=True)
class Observed:
    """One episode, anchor by anchor."""

    fold: int
    # By view.
    lifted: Mapping[str, Floats]
    # Seconds, and seconds of movement, since the anchor before.
    seconds: Floats
    effort: Floats
    retracing: Floats


@dataclass(frozen=True)
class Course:
    """Where an episode is in the task, anchor by anchor."""

    # From 0 to 1.
    positions: Floats
    # The probability that it is working, not undoing.
    working: Floats
    # From 0, where the views recognise the stage no better than chance, to 1.
    confidence: Floats

    @property
    def is_through(self) -> bool:
        """Whether it went through all the motions."""
        return bool(self.positions[-1] > 0.9)


def first_courses(episodes: Sequence[Observed]) -> tuple[list[Course], float]:
    """From movement alone, with the seconds of it that the task usually takes.

    Retracing counts as undoing, except in a stage where most episodes do it: there it is part of the task.
    """
    codes = [stage_code(x.effort.cumsum() / (x.effort.sum() + 1e-9), _STAGES[0]) for x in episodes]
    usual = _usual_retracing(episodes, codes)
    undoing = [x.retracing * (1 - np.minimum(2 * code @ usual, 1)) for x, code in zip(episodes, codes, strict=True)]
    travels = [(x.effort * (1 - 2 * undone)).cumsum() for x, undone in zip(episodes, undoing, strict=True)]
    duration = max(float(np.quantile([travel.max() for travel in travels], 0.6)), 0.1)
    positions = [np.clip(travel / max(travel.max(), 0.9 * duration), 0, 1) for travel in travels]
    return [Course(x, 1 - undone, np.zeros_like(x)) for x, undone in zip(positions, undoing, strict=True)], duration


@dataclass(frozen=True)
class Aligner:
    duration: float
    # By view.
    models: dict[str, StageModel]
    # For each stage: the share of steps that retrace, and the mean log-likelihood of its own frames, by view.
    retracing: Floats
    usual: dict[str, Floats]

    @classmethod
    def fit(
        cls,
        episodes: Sequence[Observed],
        courses: Sequence[Course],
        trust: Sequence[float],
        duration: float,
        folds: int,
    ) -> Self:
        """`trust` is how much to learn from each episode, from 0 to 1."""
        stages = int(np.clip(duration / _STAGE_S, *_STAGES))
        grid = _grid(stages)
        weights = [
            (share * course.working * (4 * x.effort + 0.2 * x.seconds)).astype(np.float32)
            for x, course, share in zip(episodes, courses, trust, strict=True)
        ]
        models, usual = {}, {}
        for view in dict.fromkeys(view for episode in episodes for view in episode.lifted):
            lessons = [
                Lesson(x.fold, x.lifted[view], course.positions, weight)
                for x, course, weight in zip(episodes, courses, weights, strict=True)
                if view in x.lifted
            ]
            models[view] = model = StageModel.fit(lessons, stages, folds)
            scores = [_at(model.likelihood(x.lifted, x.fold, stage_code(grid, stages)), x.positions) for x in lessons]
            shares = np.concatenate([stage_code(x.positions, stages) * x.weights[:, None] for x in lessons])
            usual[view] = np.concatenate(scores) @ shares / (shares.sum(axis=0) + 1e-6)
        codes = [stage_code(course.positions, stages) for course in courses]
        return cls(duration, models, _usual_retracing(episodes, codes), usual)

    def closely(self, episode: Observed, confidence: float) -> Course:
        """Also with the mistakes that take a new path. They never cost an episode its ending, though.

        In a task that has a way back, such as wiping, that way would look like one long mistake.
        """
        plain, new_path = self(episode), float(np.interp(confidence, _TRUSTED, _NEW_PATH))
        close = self(episode, new_path=new_path) if new_path < 1 else plain
        return plain if plain.is_through and not close.is_through else close

    def __call__(self, episode: Observed, finishes: float = FINISHES, new_path: float = 1.0) -> Course:
        grid = _grid(len(self.retracing))
        code, views = stage_code(grid, len(self.retracing)), [view for view in episode.lifted if view in self.models]
        frames, onwards = np.zeros((2, len(episode.effort), len(grid)), np.float32)
        for view in views:
            frames += self.models[view].likelihood(episode.lifted[view], episode.fold, code)
            onwards += self.models[view].onwards(episode.lifted[view], episode.fold, code) / len(views)
        # Without this, the stages that are easiest to recognise would draw the frames of their look-alikes.
        even = frames - sum(code @ self.usual[view] for view in views)

        effort, retracing = episode.effort[:, None], episode.retracing[:, None]
        usually = np.clip(code @ self.retracing, 0.02, _UNDOING_RETRACES)
        evidence = np.empty((len(effort), 2, len(grid)), np.float32)
        for direction, sign, chance in (WORKING, 1, usually), (UNDOING, -1, np.array(_UNDOING_RETRACES)):
            retraced = retracing * np.log(chance) + new_path * (1 - retracing) * np.log(1 - chance)
            evidence[:, direction] = (
                _FRAME_EVIDENCE * (effort + 0.05 * episode.seconds[:, None]) * even
                + log_expit(sign * _STEP_EVIDENCE * effort * onwards)
                + _RETRACE_EVIDENCE * effort * retraced
            )
        onward_seconds = float(episode.effort @ (1 - 2 * episode.retracing))
        states = smooth(evidence, episode.effort, max(self.duration, _SLOW_SHARE * onward_seconds), finishes)
        course = Course((states.sum(axis=1) @ grid).clip(0, 1), states[:, WORKING].sum(axis=1), effort[:, 0])
        return replace(course, confidence=_confidence(course, (states.sum(axis=1) * frames).sum(axis=1), episode))


def _confidence(course: Course, recognised: Floats, episode: Observed) -> Floats:
    """How far the frames are recognised above chance, over about a second; less, where the direction is in doubt."""
    width = 0.5 / max(float(np.median(episode.seconds[1:])), 1e-3)
    above_chance = -np.expm1(-np.maximum(gaussian_filter1d(recognised, width, mode="nearest") - _BY_LUCK, 0))
    moving = np.minimum(episode.effort / (episode.seconds + 1e-9), 1)
    return above_chance * (1 - moving * 2 * np.minimum(course.working, 1 - course.working).clip(0))


def _grid(stages: int) -> Floats:
    """The smoother's positions."""
    return np.linspace(0, 1, max(64, 2 * stages), dtype=np.float32)


def _at(table: Floats, positions: Floats) -> Floats:
    return table[np.arange(len(table)), np.rint(positions * (table.shape[1] - 1)).astype(int)]


def _usual_retracing(episodes: Sequence[Observed], codes: Sequence[Floats]) -> Floats:
    shares = np.concatenate([code * episode.effort[:, None] for episode, code in zip(episodes, codes, strict=True)])
    return np.concatenate([episode.retracing for episode in episodes]) @ shares / (shares.sum(axis=0) + 1e-6)
