"""The fitted reward's opinion of whether a trial succeeded, from the model that is stored with the labels."""

import shlex
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from topawr.assess.trust import trust_of
from topawr.data.demos import STATE, Observation
from topawr.labels.file import Labels, find_model_file
from topawr.labels.measurement import FINISHED, SURE
from topawr.policies.card import Card
from topawr.rewards.fitted.encoder import SIZE, Encoder
from topawr.rewards.fitted.model import ENOUGH_EPISODES, FittedModel
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.fitted.storage import load_model
from topawr.rewards.fitted.task import TaskModel
from topawr.rewards.fitted.tracks import FPS, encode_frames, shrink, usable_pictures
from topawr.rewards.fitting import Track
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.trials.judge import Opinion, labels_of_task

_YOURSELF = "Or judge the trials yourself, with --judge operator (in the simulator, scene)."


class FittedJudge:
    def __init__(self, card: Card, device: str | None) -> None:
        labels, self._model = _stored(card)
        self._task = labels.settings.task_of(card.task)
        learned = _model_of_task(self._model, labels, self._task)
        if self._model.joints != len(card.start_pose):
            raise TopawrError(
                f"The fitted reward learned from {self._model.joints} joints, and the policy has "
                f"{len(card.start_pose)}.",
                f"Run `{_relabel(card)}` again.",
            )
        self.cameras = list(learned.views.cameras)
        self._fps = card.fps
        # The model knows the joints sorted by name. A station gives them in the demonstrations' units already.
        self._order = np.argsort(card.state_names, kind="stable") if card.state_names else np.arange(self._model.joints)
        self._encode = Encoder(device)
        self._encode(np.zeros((1, *SIZE, 3), np.uint8))  # loads it, before the arm moves
        self._samples: dict[int, Observation] = {}
        self._last: tuple[int, Observation] = 0, {}

    def watch(self, tick: int, observation: Observation) -> None:
        """Keeps the frames that labelling would sample, made small, and the last one as it is."""
        if tick == 0:
            self._samples.clear()
        if tick == 0 or self._sample_number(tick) > self._sample_number(self._last[0]):
            self._samples[tick] = self._small(observation)
        self._last = tick, observation

    def opinion(self, ended_early: bool) -> Opinion:
        """An ending too near the goal to call is an unsure success.

        A success that ends before the hand has drawn back can look just like a failure, so an early failure is unsure.
        """
        if self._last[0] == 0:
            return Opinion(success=False, sure=True)
        track = self.track()
        finished = self._model.measure(track).notes[FINISHED]
        is_clear = finished is True or (finished is False and not ended_early)
        return Opinion(finished is not False, sure=is_clear and len(track.pictures) == len(self.cameras))

    def track(self) -> Track:
        """The trial so far, as the model sees an episode."""
        end, last = self._last
        # As in labelling, the last frame takes the place of a sample just before it.
        kept = {t: x for t, x in self._samples.items() if t == 0 or end - t >= self._fps / FPS / 2}
        samples = kept | {end: self._small(last)}
        ticks, seen = np.array(list(samples)), list(samples.values())
        features = {key: encode_frames(np.stack([x[key] for x in seen]), self._encode) for key in self.cameras}
        pictures, faults = usable_pictures(features)
        for camera, fault in faults.items():
            warn(f"The camera {camera} {fault}, so the fitted reward judged this trial without it. Check it.")
        joints = np.stack([x[STATE] for x in seen])[:, self._order]
        return Track(("trial", self._task), ticks / self._fps, ticks, joints, pictures)

    def _sample_number(self, tick: int) -> int:
        """Goes up at the tick that is nearest to each sampling time."""
        return int((tick + 0.5) * FPS / self._fps)

    def _small(self, observation: Observation) -> dict[str, NDArray]:
        return {STATE: observation[STATE]} | {key: shrink(observation[key]) for key in self.cameras}


def _stored(card: Card) -> tuple[Labels, FittedModel]:
    for file, labels in labels_of_task(card):
        if labels.settings.reward.split("+")[-1] == FittedReward.name:
            return labels, load_model(find_model_file(file))
    raise TopawrError(
        "The fitted judge needs the model that the fitted reward learned from the demonstrations, and there is none.",
        f"Run `{_relabel(card)}` first.",
    )


def _model_of_task(model: FittedModel, labels: Labels, task: str) -> TaskModel:
    """Refuses one that could never call a trial a success, or has not learned the task."""
    learned = model.models.get(task)
    if learned is None or len(learned.folds) < ENOUGH_EPISODES:
        raise TopawrError(
            f"The fitted reward learned '{task}' from fewer than {ENOUGH_EPISODES} episodes, so it cannot judge a "
            "trial.",
            f"Add more with `topawr record` (30 or more are best), and relabel. {_YOURSELF}",
        )
    demonstrations = {index: measured for index, measured in labels.measurements.items() if measured.task == task}
    trust = trust_of([replace(labels, measurements=demonstrations)])
    signal = trust.signal
    if learned.confidence < SURE or trust.means_nothing:
        raise TopawrError(
            f"The fitted reward has not learned '{task}' well enough to judge a trial.",
            f"With `topawr record`, add episodes that do the task in the same way, and relabel. {_YOURSELF}",
        )
    if signal.verdict != "follows_task":
        warn(
            f"The judge did not pass the signal check ({signal.verdict}). {signal.meaning} "
            "Compare it with your own eyes first: --judge operator+fitted."
        )
    return learned


def _relabel(card: Card) -> str:
    return shlex.join(["topawr", "relabel", "--repo-id", card.root, "--reward", FittedReward.name])
