"""Gives the new dataset the labels and the marks of the frames that it kept."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topawr.assess.flaws.failed import FAILED
from topawr.assess.signal import signal_of
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.exporting.pieces import Piece
from topawr.labelling.publish import derive, with_motion
from topawr.labels import measurement as names
from topawr.labels.file import Labels, label_path, model_path, write_labels
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.labels.marks_file import MarksFile
from topawr.labels.measurement import Measurement, Settings
from topawr.support.arrays import spans_of

# A piece that begins with this much of the task done is a part of an episode.
_LATE_START = 0.05


def carry_marks(pieces: Sequence[Piece], new: Dataset) -> Marks:
    """What is good or restored stays so, or `train` would take away what the user brought back."""
    marks = {}
    for piece, episode in zip(pieces, new.episodes, strict=True):
        take = piece.assessed.take
        restored = spans_of(take.mark.restored_frames(take.length, take.fps)[piece.frames])
        dismissed = tuple(finding for finding in take.mark.dismissed if finding.seconds is None)
        if (mark := Mark(take.mark.verdict, (), restored, dismissed)) != NO_MARK:
            marks[episode.index] = mark
    if marks:
        MarksFile(new, label_path(new.root)).change(lambda _: marks)
    return marks


def carry_labels(labels: Labels, label_file: Path, pieces: Sequence[Piece], new: Dataset, marks: Marks) -> bool:
    """Whether there were any. They hold progress: a reward's raw values and controls are true of whole videos only."""
    camera, path = labels.settings.camera, label_path(new.root)
    pairs = [(piece, episode) for piece, episode in zip(pieces, new.episodes, strict=True) if piece.assessed.take.curve]
    if not pairs or (camera and camera not in new.cameras):
        return False
    carried = Labels(
        # Other settings, so that `relabel` measures the new episodes and does not reuse these values.
        settings=replace(labels.settings, options=labels.settings.options | {names.EXPORTED: True}),
        progress_from=names.GIVEN_WEIGHT if labels.progress_from == names.GIVEN_WEIGHT else names.ESTIMATE,
        horizon=labels.horizon,
        measurements={episode.index: _measurement(piece, episode, labels.settings) for piece, episode in pairs},
        signal=asdict(signal_of(labels)),
    )
    carried = with_motion(carried, new)
    progress = [curve.progress[piece.frames] for piece, _ in pairs if (curve := piece.assessed.take.curve)]
    write_labels(path, new, carried, derive(path, new, carried, marks) | {"progress": np.concatenate(progress)})
    if labels.settings.is_fitted and (model := model_path(label_file, labels.settings)).is_file():
        shutil.copyfile(model, model_path(path, labels.settings))
    return True


def _measurement(piece: Piece, episode: Episode, settings: Settings) -> Measurement:
    take, frames, camera = piece.assessed.take, piece.frames, settings.camera
    old, curve = take.measurement, take.curve
    assert old
    assert curve
    # With an anchor at each end of a span, the curve between the anchors is the same as before.
    edges = [edge for first, stop in piece.spans for edge in (first, stop - 1)]
    anchors = np.flatnonzero(np.isin(frames, [*old.anchors, *edges]))
    values = {names.ESTIMATE: curve.earned} if curve.weight is None else {names.GIVEN_WEIGHT: curve.weight}
    if names.CONFIDENCE in old.values:
        values[names.CONFIDENCE] = np.interp(np.arange(old.length), old.anchors, old.values[names.CONFIDENCE])
    values = {name: dense[frames[anchors]].astype(np.float32) for name, dense in values.items()}
    notes = {key: old.notes[key] for key in (names.OUTCOME_GIVEN, names.FINISHED) if key in old.notes}
    if (outcome := _outcome(piece)) is not None:
        notes[names.OUTCOME] = outcome
    if outcome != take.known:  # so that a new `relabel` remembers it
        notes[names.OUTCOME_GIVEN] = True
    if names.UNSURE in old.notes:
        notes[names.UNSURE] = _retimed(old.notes[names.UNSURE], frames, episode.fps)
    fingerprint = episode.footage(camera).fingerprint if camera else f"{old.fingerprint}-{frames[0]}"
    task = old.task if episode.task == piece.demo.episode.task else settings.task_of(episode.task)
    return Measurement(fingerprint, task, len(frames), anchors, values, notes, episode.fps)  # type: ignore[arg-type]


def _outcome(piece: Piece) -> float | None:
    """A good part of an episode gains little progress, and would pass for a failure."""
    take = piece.assessed.take
    is_part = not piece.is_ending or take.gained[piece.spans[0][0]] > _LATE_START
    has_kept_failure = piece.assessed.outcome == "failure" and FAILED.reason not in piece.assessed.reasons
    return 1.0 if is_part and take.known is None and not has_kept_failure else take.known


def _retimed(stretches: Sequence[Sequence[float]], frames: NDArray[np.int64], fps: float) -> list[list[float]]:
    places = [np.flatnonzero((frames >= start * fps) & (frames <= end * fps)) for start, end in stretches]
    return [[float(kept[0] / fps), float(kept[-1] / fps)] for kept in places if len(kept)]
