"""`diagnose` says where one policy's trials failed, at which stage, and which remedy fits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from topawr.data.choose import colour_cameras, short_name
from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, STATE, Columns, read_columns
from topawr.data.episode import Episode
from topawr.data.interventions import interventions
from topawr.diagnosis import gaps, stages
from topawr.diagnosis.evidence import card_of, demonstrations_of, recorded_trials, rollouts_of
from topawr.diagnosis.objects import Place
from topawr.diagnosis.picture import draw_first_frames, draw_map
from topawr.diagnosis.starts import Starts, Stills
from topawr.policies.card import Card
from topawr.support.errors import EpisodeError
from topawr.trials.plan import Log
from topawr.trials.trials import Trial

type Remedy = Literal["camera", "demonstrations", "take-overs", "training"]

# One failure shows no pattern.
_SEVERAL = 2


@dataclass(frozen=True)
class Start:
    """Where the object began. `x` and `y` are shares of the picture, from its left and top, or None if not found."""

    # A demonstration's episode, or a trial's starting position from 1.
    number: int
    x: float | None
    y: float | None
    failed: bool = False


@dataclass(frozen=True)
class Gap:
    """Trials failed where few demonstrations begin. The ring holds most of them; its radius is a share of the width."""

    x: float
    y: float
    radius: float
    # Of all the trials that began far from the demonstrations.
    failures: int
    trials: int


@dataclass(frozen=True)
class Diagnosis:
    policy: str
    # By the stage at which they went wrong, the commonest first: the failed trials' starting positions, from 1.
    stages: dict[str, list[int]]
    # The camera of the map. Without a place for the object, both lists are empty.
    camera: str | None
    demonstrations: list[Start]
    trials: list[Start]
    gap: Gap | None
    remedy: Remedy
    advice: str

    def summary(self) -> str:
        return f"Failures: {', '.join(f'{len(x)} {stage}' for stage, x in self.stages.items())}. {self.advice}"


def diagnose(log: Log, policy: int, name: str) -> tuple[Diagnosis, NDArray | None] | None:
    """With its picture: the map, or else the trials' first frames. None if no recorded trial of this policy failed."""
    rollouts, card = rollouts_of(log), card_of(log, policy)
    played = [pair for pair in recorded_trials(log, rollouts) if pair[0].policy == policy] if rollouts else []
    if not rollouts or all(trial.succeeded for trial, _ in played):
        return None
    demos, stills, cameras = demonstrations_of(card) if card else [], Stills(), colour_cameras(rollouts)
    by_stage = _by_stage(card, demos, rollouts, [pair for pair in played if not pair[0].succeeded])
    starts = Starts.of(demos, cameras, stills)
    camera = starts.camera if starts else next(iter(cameras), "")
    firsts = {trial: ends[0] for trial, episode in played if (ends := stills.of(episode, camera)) is not None}
    places = {trial: starts.find(first) for trial, first in firsts.items()} if starts else {}
    found = {trial: place for trial, place in places.items() if place is not None}
    is_moved = bool(starts and firsts and starts.has_moved(list(firsts.values())))
    if not starts or is_moved or 2 * len(found) <= len(played):
        remedy, advice = _camera_remedy(camera) if is_moved else _stage_remedy(by_stage, len(played))
        picture = draw_first_frames(firsts, starts.usual if starts else None) if firsts else None
        return Diagnosis(name, by_stage, camera or None, [], [], None, remedy, advice), picture

    size = np.array(starts.usual.shape[1::-1])
    gap = _gap(starts.mapped, found, size)
    shown = [_start(episode.index, x, size) for episode, x in zip(starts.episodes, starts.places, strict=True)]
    tried = [_start(trial.position + 1, x, size, not trial.succeeded) for trial, x in places.items()]
    remedy, advice = _gap_remedy(gap) if gap else _stage_remedy(by_stage, len(played))
    ring = (np.array([gap.x, gap.y]) * size, gap.radius * size[0]) if gap else None
    picture = draw_map(starts.usual, starts.mapped, found, ring)
    return Diagnosis(name, by_stage, camera, shown, tried, gap, remedy, advice), picture


def _by_stage(
    card: Card | None, demos: Sequence[Episode], rollouts: Dataset, failed: Sequence[tuple[Trial, Episode]]
) -> dict[str, list[int]]:
    judge = stages.Stages(card, _joints(demos, card)) if card else None
    positions: dict[str, list[int]] = {}
    for trial, episode in failed:
        stage = stages.UNFINISHED
        with suppress(EpisodeError):
            stage = judge.of(_unaided(rollouts, episode)) if judge else stage
        positions.setdefault(stage, []).append(trial.position + 1)
    return dict(sorted(positions.items(), key=lambda item: (-len(item[1]), stages.STAGES.index(item[0]))))


def _joints(demos: Sequence[Episode], card: Card) -> list[Columns]:
    read = []
    for episode in demos:
        with suppress(EpisodeError):
            read.append(read_columns(episode, [STATE, ACTION]))
    return [x for x in read if (x[STATE].shape[1], x[ACTION].shape[1]) == (len(card.start_pose), len(card.top_speed))]


def _unaided(rollouts: Dataset, episode: Episode) -> Columns:
    helped = interventions(rollouts, episode)
    stop = max(1, int(helped.argmax())) if helped is not None and helped.any() else None
    return {key: column[:stop] for key, column in read_columns(episode, [STATE, ACTION]).items()}


def _start(number: int, place: Place | None, size: NDArray, failed: bool = False) -> Start:
    x, y = (None, None) if place is None else ((place + 0.5) / size).round(3).tolist()
    return Start(number, x, y, failed)


def _gap(demonstrated: NDArray, found: dict[Trial, Place], size: NDArray) -> Gap | None:
    """None unless the policy fails more often there than elsewhere."""
    places, failed = np.array(list(found.values())), np.array([not trial.succeeded for trial in found])
    is_far = gaps.in_gaps(demonstrated, places)
    if (failed & is_far).sum() < _SEVERAL or (not is_far.all() and failed[is_far].mean() <= failed[~is_far].mean()):
        return None
    middle, radius = gaps.largest_group(demonstrated, places[failed & is_far])
    x, y = (middle / size).round(3).tolist()
    return Gap(x, y, round(float(radius / size[0]), 3), int((failed & is_far).sum()), int(is_far.sum()))


def _camera_remedy(camera: str) -> tuple[Remedy, str]:
    return (
        "camera",
        f"The camera '{short_name(camera)}' has moved. Put it back as it was, and try again.",
    )


def _gap_remedy(gap: Gap) -> tuple[Remedy, str]:
    count = f"{gap.failures} of {gap.trials} trials failed where few demonstrations begin."
    return "demonstrations", f"{count} Demonstrate there."


def _stage_remedy(by_stage: dict[str, list[int]], trials: int) -> tuple[Remedy, str]:
    stage, positions = next(iter(by_stage.items()))
    is_usual = len(positions) >= max(_SEVERAL, sum(map(len, by_stage.values())) / 2)
    never_begins = sum(len(by_stage.get(early, ())) for early in (stages.NEVER_MOVED, stages.NO_GRASP))
    if never_begins > trials / 2:
        return "training", "It has not learned the first part of the task yet. Train it for longer."
    if is_usual and stage in (stages.DROPPED, stages.HELD_ON, stages.MISPLACED):
        return "take-overs", "The start goes well. Take over with the leader arm just before it goes wrong."
    return "demonstrations", "Demonstrate from the starts at which it failed."
