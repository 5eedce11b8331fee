"""How far the task has come at each frame, from the best source that there is."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from topawr.labelling.job import Job
from topawr.labels.marks import NO_MARK, Mark
from topawr.labels.measurement import CONFIDENCE, ESTIMATE, FINISHED, SURE, Measurement
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.method import Extras
from topawr.support.arrays import Array
from topawr.support.errors import EpisodeError
from topawr.vlm.model import ignore

# Where the fitted reward is unsure, the share of the episode's time stands in for it, with this weight.
_GUESS = 0.2
# A failure that only the user has noticed may have gone wrong anywhere after this much progress.
_BEFORE_FAILING = 0.3


@dataclass(frozen=True)
class Target:
    """For each frame of one episode."""

    # From 0 to 1.
    progress: Array
    # 1 where the progress is known or sure, less for a guess, and 0 where the frame teaches nothing.
    weight: Array

    @classmethod
    def of(cls, length: int, fitted: Measurement | None, outcome: float | None = None, mark: Mark = NO_MARK) -> Self:
        """`fitted` is what the fitted reward has measured."""
        frames = np.arange(length)
        progress, weight, finished = frames / max(1, length - 1), np.full(length, _GUESS), None
        if fitted:
            estimate, confidence = (np.interp(frames, fitted.anchors, fitted.values[x]) for x in (ESTIMATE, CONFIDENCE))
            sure, finished = confidence >= SURE, fitted.notes.get(FINISHED)
            # Time bridges the gaps between the sure frames. An unsure ending counts as finished, unless it is not.
            known = np.union1d(frames[sure], [0, length - 1])
            estimate[-1] = estimate[-1] if sure[-1] or finished is False else 1
            estimate[0] = 0
            progress, weight = np.interp(frames, known, estimate[known]), np.where(sure, 1.0, _GUESS)
        if outcome is not None and outcome < 1 and finished is not False:  # the fitted reward missed this failure
            weight[progress > _BEFORE_FAILING] = 0
        if outcome == 1 and finished is False:  # it saw one that was none
            weight[progress.argmax() :] = 0
        for first, stop in mark.cuts:
            weight[first:stop] = 0
        progress[0], weight[0] = 0, 1
        if outcome is not None:
            progress[-1], weight[-1] = outcome, 1
        return cls(np.clip(progress, 0, 1), weight)


def find_targets(
    job: Job, learned: Collection[int], held_out: Collection[int], device: str | None, seed: int
) -> Mapping[int, Target]:
    """The fitted reward learns only from the `learned` episodes, so that the others stay held out."""
    reward, clips = FittedReward(device), [job.chosen[index] for index in sorted([*learned, *held_out])]
    reward.fit([clip for clip in clips if clip.index in learned], seed)
    reward.read(clips)
    targets = {}
    for clip in clips:
        fitted, mark = None, job.outcomes.marks.get(clip.index, NO_MARK)
        with suppress(EpisodeError):  # such as a task that only a held-out episode has
            fitted = reward.measure(clip, Extras(), ignore)
        targets[clip.index] = Target.of(len(clip.footage), fitted, clip.outcome, mark)
    return targets
