"""The fitted models of a dataset's tasks, and what they say about an episode."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from topawr.labels.measurement import CONFIDENCE, FINISHED, SURE, UNSURE, Key
from topawr.rewards.fitted.task import SURE_OF_TASK, TaskModel
from topawr.rewards.fitting import Track
from topawr.rewards.method import Estimate
from topawr.support.arrays import spans_of
from topawr.support.console import progress_bar, warn
from topawr.support.errors import EpisodeError, TopawrError

# Raised when fitting changes, so that labels from before and after are not taken to share a scale.
_VERSION = 3
# A task with fewer episodes than the first has no model of its own. With fewer than the second, none is called failed.
_FEWEST, ENOUGH_EPISODES = 5, 10
# More episodes add little to a task's model. The others are still scored.
_MOST = 100
# Endings above the first have finished. Those below the second have not, if the model is sure enough of its task.
_FINISHED, _UNFINISHED = 0.85, 0.7
# An episode also counts as not finished if the model's chance that it failed is above this.
_SURELY = 0.9
_SHORTEST_UNSURE_S = 1.0
# The name of the model that learned from all tasks together.
_ALL_TASKS = ""


@dataclass(frozen=True)
class FittedModel:
    scope: str
    joints: int
    # By task.
    models: dict[str, TaskModel]

    @classmethod
    def fit(cls, tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float], seed: int) -> Self:
        if len(counts := {track.joints.shape[1] for track in tracks}) > 1:
            cause = f"The episodes differ in their number of joints: {', '.join(map(str, sorted(counts)))}."
            raise TopawrError(cause, "Label each robot's dataset by itself.")
        tracks, tasks = sorted(tracks, key=lambda track: track.key), defaultdict(list)
        for track in tracks:
            tasks[track.key[1]].append(track)
        _warn_of_few(tasks, outcomes)
        groups = {task: peers for task, peers in tasks.items() if len(peers) >= _FEWEST or len(tasks) == 1}
        if len(groups) < len(tasks):
            groups[_ALL_TASKS] = tracks
        hinted = {key for peers in tasks.values() for key in _best_third(peers, hints)}
        models = {}
        with progress_bar("Fitting", len(groups)) as advance:
            for task, peers in groups.items():
                # Names are hashes, so the first ones are a fair sample. Those with an outcome teach most.
                chosen = sorted(peers, key=lambda track: track.key not in outcomes)[:_MOST]
                models[task] = TaskModel.fit(chosen, outcomes, hinted, seed, one_task=task != _ALL_TASKS)
                advance(1)
        digest = hashlib.sha256(repr((_VERSION, seed, sorted(outcomes.items()), sorted(hinted))).encode())
        for track in tracks:
            digest.update(repr((track.key, sorted(track.pictures))).encode())
        return cls(digest.hexdigest()[:16], counts.pop(), models)

    def measure(self, track: Track) -> Estimate:
        model = self.model_for(track)
        scored, ending = model(track), None
        can_tell = (
            model is not self.models.get(_ALL_TASKS)
            and len(model.folds) >= ENOUGH_EPISODES
            and (model.confidence >= SURE_OF_TASK or scored.arrival is not None)
        )
        if can_tell and (scored.progress[-1] < _UNFINISHED or scored.failure > _SURELY):
            ending = False
        elif can_tell and scored.progress[-1] > _FINISHED:
            ending = True
        notes: dict[str, Any] = {FINISHED: ending, UNSURE: _unsure_stretches(scored.confidence, track.times)}
        return Estimate(scored.progress, {CONFIDENCE: scored.confidence}, notes)

    def model_for(self, track: Track) -> TaskModel:
        """A model that knows only one task takes every episode for it, however the task is worded."""
        model = self.models.get(track.key[1]) or self.models.get(_ALL_TASKS)
        if not model and len(self.models) > 1:
            known = ", ".join(f"'{task}'" for task in self.models)
            raise EpisodeError(f"The model did not learn its task, '{track.key[1]}'.", f"Give --task one of: {known}.")
        model = model or next(iter(self.models.values()))
        refit = "Use --reward fitted without --model, so that a model is fitted to this dataset."
        if track.joints.shape[1] != self.joints:
            raise EpisodeError(
                f"It has {track.joints.shape[1]} joints, and the model learned from {self.joints}.", refit
            )
        if track.pictures and model.views.cameras and not track.pictures.keys() & model.views.cameras.keys():
            raise EpisodeError(f"It has none of the model's cameras: {', '.join(model.views.cameras)}.", refit)
        return model


def _best_third(tracks: Sequence[Track], hints: Mapping[Key, float]) -> list[Key]:
    keys = sorted((track.key for track in tracks if track.key in hints), key=lambda key: -hints[key])
    return keys[: round(len(keys) / 3)]


def _unsure_stretches(confidence: np.ndarray, times: np.ndarray) -> list[list[float]]:
    """Each one's first and last second."""
    stretches = [times[[first, stop - 1]].round(2).tolist() for first, stop in spans_of(confidence < SURE)]
    return [[first, last] for first, last in stretches if last - first >= _SHORTEST_UNSURE_S]


def _warn_of_few(tasks: Mapping[str, Sequence[Track]], outcomes: Mapping[Key, float]) -> None:
    rare = [task for task, peers in tasks.items() if len(peers) < _FEWEST and len(tasks) > 1]
    if rare:
        others = f" and {len(rare) - 1} more have" if len(rare) > 1 else " has"
        warn(
            f"The task '{rare[0]}'{others} too few episodes for a model of its own: fewer than {_FEWEST}. They are "
            "scored by a model of all tasks together, which cannot tell a failure. If it is all one task, give --task."
        )
    for task, peers in tasks.items():
        if task not in rare and len(peers) < ENOUGH_EPISODES:
            warn(
                f"The task '{task}' has too few episodes to learn from: only {len(peers)}. The reward will find "
                f"pauses, but may get the rest wrong. It needs {ENOUGH_EPISODES}, and 30 or more are better. "
                "`topawr record` adds them."
            )
        if task not in rare and all(outcomes.get(track.key, 1) < 1 for track in peers):
            warn(f"No episode of '{task}' succeeded, so the reward cannot learn it. Record some that do succeed.")
