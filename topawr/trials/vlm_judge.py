"""A VLM's opinion of whether a trial succeeded.

Scores are offset from task to task, so the pass mark is fitted on the task's own labelled demonstrations. It lies
midway between their halfway and final scores.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topawr.assess.curves import progress_curves
from topawr.assess.signal import check_signal
from topawr.assess.weighting.advantage import Curve
from topawr.data.demos import Observation
from topawr.data.video import Footage
from topawr.labels.file import Labels
from topawr.policies.card import Card
from topawr.rewards import topreward
from topawr.rewards.method import FRAME_BUDGET, Extras, Video, Wording
from topawr.rewards.sampling import sample_frames
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.trials.judge import Opinion, labels_of_task
from topawr.vlm.model import Reel


def fit_threshold(demonstrations: list[Curve]) -> float:
    """Medians, because some demonstrations fail."""
    done = np.median([curve.final_gain for curve in demonstrations])
    halfway = np.median([curve.earned[len(curve.earned) // 2] - curve.earned[0] for curve in demonstrations])
    if not done > halfway:
        raise TopawrError(
            "The VLM scores the demonstrations no higher at their end than halfway, so it cannot judge.",
            "Use --judge fitted, or leave out --judge.",
        )
    return float(done + halfway) / 2


class VlmJudge:
    def __init__(self, card: Card, device: str | None) -> None:
        from topawr.vlm.loading import find_model

        self._labels = _vlm_labels(card)
        settings = self._labels.settings
        self.cameras = [settings.camera]
        self._task = settings.task_of(card.task)
        self._fps = card.fps
        self._demonstrations = [m for m in self._labels.measurements.values() if m.task == self._task]
        fit_threshold(progress_curves(self._demonstrations, self._labels.progress_from))
        signal = check_signal(self._demonstrations, self._labels.progress_from)
        if signal.verdict != "follows_task":
            warn(f"The judge did not pass the signal check ({signal.verdict}). {signal.meaning}")
        self._engine = find_model(settings.model, device, settings.options.get("bits")).load(settings.frame_size)
        self._stride = max(1, round(card.fps / settings.sample_fps))
        self._frames: dict[int, NDArray[np.uint8]] = {}

    def watch(self, tick: int, observation: Observation) -> None:
        """Keeps the sampled frames of the present trial, and its last."""
        if tick == 0:
            self._frames.clear()
        elif len(self._frames) > 1:
            before, last = list(self._frames)[-2:]
            if last // self._stride == before // self._stride:
                del self._frames[last]
        self._frames[tick] = observation[self.cameras[0]]

    def opinion(self, ended_early: bool) -> Opinion:
        """It has no measure of its doubt."""
        ticks = np.array(list(self._frames))
        limit = min(FRAME_BUDGET, self._engine.max_frames(*self._frames[0].shape[:2]))
        ticks = ticks[sample_frames(ticks / self._fps, self._labels.settings.sample_fps, limit)]
        reel = Reel(np.stack([self._frames[tick] for tick in ticks]))
        live = Footage(Path(), self._frames[0].shape[:2], np.arange(ticks[-1] + 1) / self._fps, ticks, (), "")
        video = Video(self._task, ticks / self._fps, np.arange(len(ticks)), reel, ticks, live, model=self._engine)
        wordings = self._labels.settings.options.get("wordings", {}).get(self._task, [])
        trial = topreward.measure(video, Extras(wordings=[Wording(**wording) for wording in wordings]))
        *demonstrations, curve = progress_curves([*self._demonstrations, trial], self._labels.progress_from)
        return Opinion(bool(curve.final_gain >= fit_threshold(demonstrations)), sure=True)


def _vlm_labels(card: Card) -> Labels:
    for _, labels in labels_of_task(card):
        if labels.settings.reward == "topreward" and not labels.settings.revision.startswith("server-"):
            return labels
    raise TopawrError(
        "The VLM judge takes its model and its threshold from the demonstrations' labels, and there are none.",
        f"Use --judge fitted, or run `topawr relabel --repo-id {card.root} --reward topreward`, with no --server.",
    )
