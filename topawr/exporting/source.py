"""Gathers all that is known of the dataset that is to be exported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from topawr.assess.curves import is_flat, progress_curves
from topawr.assess.findings import findings_of
from topawr.assess.idle import still_stretches
from topawr.assess.signal import NO_CONTROLS, Signal, means_nothing, signal_of
from topawr.assess.weighting.advantage import Curve, Stretches
from topawr.data import choose, hub
from topawr.data.dataset import PLAIN_VIDEOS, Dataset
from topawr.data.demos import ACTION, Demo, load_demos
from topawr.data.episode import Episode
from topawr.data.joints import joint_features
from topawr.data.outcomes import Given, known_outcomes
from topawr.exporting.columns import Columns, read_all_columns
from topawr.exporting.judging import Facts
from topawr.exporting.motion import Motion
from topawr.labels.file import Labels, read_labels
from topawr.labels.findings import CAMERA_FAULTS
from topawr.labels.marks import NO_MARK, Marks, marked_outcomes
from topawr.labels.marks_file import read_marks
from topawr.labels.match import match
from topawr.labels.measurement import Measurement
from topawr.labels.readings import FROZEN, REAL, REVERSED
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.files import shown


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    # By episode index: those that can be read, and why each other one cannot.
    demos: dict[int, Demo]
    faults: dict[int, str]
    columns: Columns
    facts: Facts
    labels: Labels | None = None
    # Of the labelled episodes, whether or not the reward can be believed.
    curves: dict[int, Curve] = field(default_factory=dict)


def gather(dataset: Dataset, episodes: Sequence[Episode], label_file: Path | None, outcomes: Given | None) -> Source:
    joints = _joints(dataset)
    moving = list(dict.fromkeys([*joints, *(key for key in dataset.features if key.partition(".")[0] == ACTION)]))
    loaded, faults = load_demos(dataset, episodes, [*moving, *_cameras(dataset, episodes)])
    dataset = dataset.as_recorded_in([demo.episode for demo in loaded])
    columns, unread = read_all_columns(dataset, [demo.episode for demo in loaded])
    demos, faults = {x.episode.index: x for x in loaded if x.episode.index not in unread}, faults | unread
    if not demos:
        raise choose.nothing_usable(dataset, faults)

    def stacked(keys: list[str]) -> dict[int, np.ndarray]:
        return {index: np.hstack([demo.columns[key] for key in keys]) for index, demo in demos.items()}

    marks, known = read_marks(dataset, label_file), known_outcomes(dataset)
    facts = Facts(dataset.fps, Motion.of(stacked(moving)), _still(stacked(joints), dataset.fps), marks, known)
    source = Source(dataset, demos, faults, columns, facts)
    source = _with_labels(source, label_file) if label_file else source
    given = (known_outcomes(dataset, outcomes) if outcomes else {}) | marked_outcomes(marks)
    return replace(source, facts=replace(source.facts, outcomes={**source.facts.outcomes, **given}))


def _joints(dataset: Dataset) -> list[str]:
    if dataset.version == PLAIN_VIDEOS or not (joints := joint_features(dataset)):
        raise TopawrError(f"{dataset.repo_id} has no joints or actions to export.", "Give a LeRobot recording.")
    return joints


def _cameras(dataset: Dataset, episodes: Sequence[Episode]) -> list[str]:
    """LeRobot needs every camera in every episode. So either the camera goes, or the episodes that lack it."""
    cameras = []
    for camera in dataset.cameras:
        files = [episode.videos[camera][0] for episode in episodes if camera not in episode.video_faults]
        present = {file for file in set(files) if hub.any_exists(dataset.repo_id, dataset.root, {file})}
        if 2 * (count := sum(file in present for file in files)) >= len(episodes):
            cameras.append(camera)
        else:
            warn(f"The camera {camera} has files for {count} of {len(episodes)} episodes, so it is left out.")
    return cameras


def _still(joints: Mapping[int, np.ndarray], fps: float) -> dict[int, Stretches]:
    """If the joints never move in most episodes, they were not recorded, and say nothing of idling."""
    still = still_stretches(joints, fps)
    unmoved = sum(list(map(list, own)) == [[0, len(joints[index]) - 1]] for index, own in still.items())
    return dict.fromkeys(still, ()) if 2 * unmoved > len(still) else still


def _with_labels(source: Source, path: Path) -> Source:
    labels, facts = read_labels(path), source.facts
    measurements = match(labels, [demo.episode for demo in source.demos.values()]).measurements
    if unlabelled := source.demos.keys() - measurements.keys():
        warn(
            f"Episodes {choose.as_ranges(unlabelled)} have no labels in {shown(path)}, or have changed since. They are "
            "not checked for mistakes or failure. Relabel to include them."
        )
    every = list(labels.measurements.values())
    by_identity = dict(zip(map(id, every), progress_curves(every, labels.progress_from), strict=True))
    curves = {index: by_identity[id(measurement)] for index, measurement in measurements.items()}
    facts = replace(
        facts,
        outcomes={**facts.outcomes, **{i: m.outcome for i, m in measurements.items() if m.outcome is not None}},
        camera_faults=_camera_faults(source, path, labels, measurements, facts.marks),
        curves=curves if _can_be_believed(labels, list(by_identity.values())) else {},
        measurements=measurements,
    )
    return replace(source, facts=facts, labels=labels, curves=curves)


def _can_be_believed(labels: Labels, curves: list[Curve]) -> bool:
    signal = signal_of(labels)
    if any(curve.weight is not None for curve in curves):
        note("The labels hold weights and no progress, so they remove nothing.")
    elif is_flat(curves) or means_nothing(labels, signal) or not _passes(signal, labels.settings.is_fitted):
        warn(f"The reward is not shown to follow the task, so it removes nothing. {signal.summary().splitlines()[0]}")
    else:
        return True
    return False


def _passes(signal: Signal, is_fitted: bool) -> bool:
    """An inconclusive check may hide a clock, to which every short episode is a failure. A fitted reward is none."""
    if signal.verdict != "inconclusive":
        return signal.verdict in ("follows_task", "arm_only")
    if is_fitted or signal == NO_CONTROLS:
        return True
    real = signal.gain.get(REAL, 0)
    return real > 0 and all(signal.gain[control] < real / 2 for control in (FROZEN, REVERSED))


def _camera_faults(
    source: Source, path: Path, labels: Labels, measurements: Mapping[int, Measurement], marks: Marks
) -> set[int]:
    return {
        each.episode
        for each in findings_of(path, labels, measurements)
        if each.kind in CAMERA_FAULTS and each.subject in source.demos[each.episode].footage
        if not marks.get(each.episode, NO_MARK).dismisses(each)
    }
