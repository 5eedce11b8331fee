"""Gives the new dataset the labels and the marks of the frames that it kept."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topawr.assess.curves import curves_of
from topawr.assess.signal import curves_to_weigh, signal_of
from topawr.assess.weighting.methods import Weighting, advantages, frame_weights
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.exporting.pieces import Piece
from topawr.exporting.source import Source
from topawr.labelling.motion import with_motion_notes
from topawr.labels import measurement as names
from topawr.labels.file import label_path, model_path, write_labels
from topawr.labels.marks import NO_MARK, Mark
from topawr.labels.marks_file import MarksFile
from topawr.labels.measurement import Measurement
from topawr.support.arrays import spans_of

# A piece that begins with this much of the task done is a part of an episode.
_LATE_START = 0.05


def carry_labels(source: Source, label_file: Path, pieces: Sequence[Piece], new: Dataset) -> bool:
    """Whether there were any. They hold progress: a reward's raw values and controls are true of whole videos only."""
    labels, camera = source.labels, source.labels.settings.camera if source.labels else ""
    pairs = [(x, y) for x, y in zip(pieces, new.episodes, strict=True) if x.demo.episode.index in source.curves]
    if labels is None or not pairs or (camera and camera not in new.cameras):
        return False
    measurements = {episode.index: _measurement(source, piece, episode, camera) for piece, episode in pairs}
    # Other settings, so that `relabel` measures the new episodes and does not reuse these values.
    settings = replace(labels.settings, options=labels.settings.options | {names.EXPORTED: True})
    kind = names.GIVEN_WEIGHT if labels.progress_from == names.GIVEN_WEIGHT else names.ESTIMATE
    signal = signal_of(labels)
    carried = replace(labels, settings=settings, progress_from=kind, measurements=measurements, missing={})
    carried = with_motion_notes(replace(carried, signal=asdict(signal)), new)
    curves = list(curves_of(carried).values())
    derived = {
        "progress": np.concatenate([source.curves[x.demo.episode.index].progress[x.frames] for x, _ in pairs]),
        "advantage": advantages(curves, labels.horizon),
        "weight": frame_weights(curves_to_weigh(curves, carried, signal), labels.horizon, Weighting()),
    }
    write_labels(label_path(new.root), new, carried, derived)
    if settings.is_fitted and (model := model_path(label_file, settings)).is_file():
        shutil.copyfile(model, model_path(label_path(new.root), settings))
    return True


def carry_marks(source: Source, pieces: Sequence[Piece], new: Dataset) -> None:
    """What is good or restored stays so, or `train` would take away what the user brought back."""
    marks = {}
    for piece, episode in zip(pieces, new.episodes, strict=True):
        old = piece.demo.episode
        mark = source.facts.marks.get(old.index, NO_MARK)
        restored = spans_of(mark.restored_frames(old.length, old.fps)[piece.frames])
        dismissed = tuple(each for each in mark.dismissed if each.seconds is None)
        if (own := Mark(mark.verdict, (), restored, dismissed)) != NO_MARK:
            marks[episode.index] = own
    if marks:
        MarksFile(new, label_path(new.root)).change(lambda _: marks)


def _measurement(source: Source, piece: Piece, episode: Episode, camera: str) -> Measurement:
    index, frames = piece.demo.episode.index, piece.frames
    old, curve = source.facts.measurements[index], source.curves[index]
    # With an anchor at each end of a span, the curve between the anchors is the same as before.
    edges = [edge for first, stop in piece.spans for edge in (first, stop - 1)]
    anchors = np.flatnonzero(np.isin(frames, [*old.anchors, *edges]))
    values = {names.ESTIMATE: curve.earned} if curve.weight is None else {names.GIVEN_WEIGHT: curve.weight}
    if names.CONFIDENCE in old.values:
        values[names.CONFIDENCE] = np.interp(np.arange(old.length), old.anchors, old.values[names.CONFIDENCE])
    values = {name: dense[frames[anchors]].astype(np.float32) for name, dense in values.items()}
    notes = {key: old.notes[key] for key in (names.OUTCOME_GIVEN, names.FINISHED) if key in old.notes}
    # A part of an episode gains little progress, and would pass for a failure.
    is_part = not piece.is_ending or curve.earned[frames[0]] > curve.earned[0] + _LATE_START
    may_be_done = old.notes.get(names.FINISHED) is not False
    if (outcome := source.facts.outcomes.get(index, 1.0 if is_part and may_be_done else None)) is not None:
        notes[names.OUTCOME] = outcome
    if names.UNSURE in old.notes:
        notes[names.UNSURE] = _retimed(old.notes[names.UNSURE], frames, episode.fps)
    fingerprint = episode.footage(camera).fingerprint if camera else f"{old.fingerprint}-{frames[0]}"
    return Measurement(fingerprint, old.task, len(frames), anchors, values, notes, episode.fps)  # type: ignore[arg-type]


def _retimed(stretches: Sequence[Sequence[float]], frames: NDArray[np.int64], fps: float) -> list[list[float]]:
    places = [np.flatnonzero((frames >= start * fps) & (frames <= end * fps)) for start, end in stretches]
    return [[float(own[0] / fps), float(own[-1] / fps)] for own in places if len(own)]
