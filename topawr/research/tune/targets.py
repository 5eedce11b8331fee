"""How far the task has come at each frame, from the best source that there is."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topawr.labelling.job import Job
from topawr.labelling.teaching import fit_model
from topawr.labels.marks import NO_MARK, Mark
from topawr.labels.measurement import CONFIDENCE, FINISHED, SURE
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.method import Estimate
from topawr.support.arrays import Array
from topawr.support.errors import EpisodeError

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
    def of(
        cls,
        length: int,
        fitted: tuple[NDArray[np.int64], Estimate] | None,
        outcome: float | None = None,
        mark: Mark = NO_MARK,
    ) -> Self:
        """`fitted` is the fitted reward's estimate, with the frames that it is for."""
        frames = np.arange(length)
        progress, weight, finished = frames / max(1, length - 1), np.full(length, _GUESS), None
        if fitted:
            anchors, estimate = fitted
            columns = np.array([estimate.progress, estimate.columns[CONFIDENCE]], float)
            own, confidence = (np.interp(frames, anchors, column) for column in columns)
            sure, finished = confidence >= SURE, estimate.notes.get(FINISHED)
            # Time bridges the gaps between the sure frames. An unsure ending counts as finished, unless it is not.
            known = np.union1d(frames[sure], [0, length - 1])
            own[-1] = own[-1] if sure[-1] or finished is False else 1
            own[0] = 0
            progress, weight = np.interp(frames, known, own[known]), np.where(sure, 1.0, _GUESS)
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
    fitter, known, marks = FittedReward(device), job.outcomes.known, job.outcomes.marks
    clips, fitted = {index: job.clips[index] for index in sorted([*learned, *held_out])}, {}
    tracks, _ = fitter.tracks(job.dataset, list(clips.values()), job.cameras)
    if own := {index: track for index, track in tracks.items() if index in learned}:
        model = fit_model(fitter, [(job, own)], {}, seed)
        for index, track in tracks.items():
            with suppress(EpisodeError):  # such as a task that only a held-out episode has
                fitted[index] = track.anchors, model.measure(track)
    return {
        index: Target.of(len(clip.footage), fitted.get(index), known.get(index), marks.get(index, NO_MARK))
        for index, clip in clips.items()
    }
