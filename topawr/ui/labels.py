"""A label file's section: the verdict, each episode's curves and video, the weights, the controls."""

import csv
import io
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from topawr.assess.curves import curves_of
from topawr.assess.detection import Detection, Ranked, detect
from topawr.assess.findings import findings_of
from topawr.assess.marked import marked_weights
from topawr.assess.signal import confidence, control_curves, curves_to_weigh, means_nothing, signal_of
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import Weighting, effective_sample_size
from topawr.data.dataset import Dataset
from topawr.data.video import Footage
from topawr.labelling.motion import with_motion_notes
from topawr.labels.file import Labels
from topawr.labels.marks import NO_MARK, Mark, Marks, marked_outcomes
from topawr.labels.match import match
from topawr.labels.measurement import FINISHED, UNSURE
from topawr.research.audit.finding import mean_curve
from topawr.support.console import warn
from topawr.support.texts import as_cell
from topawr.ui import charts
from topawr.ui.annotations import annotations, notes_of
from topawr.ui.page import Section
from topawr.ui.videos import Media

_POINTS = 120
# LeRobot's usual rate, for a version 1 file whose dataset is gone.
_UNKNOWN_FPS = 30.0


def labels_section(
    path: Path,
    labels: Labels,
    dataset: Dataset | None,
    outcomes: Mapping[int, float],
    marks: Marks,
    media: Media,
    filmed: Collection[int],
    overlay: bool,
) -> Section:
    """Only the `filmed` episodes get videos. Episodes have the numbers that they were labelled under."""
    marks = _as_labelled(marks, labels, dataset) if dataset else {}
    own_marks = {index: marks.get(index, NO_MARK) for index in labels.measurements}
    curves, signal = curves_of(labels), signal_of(labels)
    weighed = curves_to_weigh(list(curves.values()), labels, signal)
    flat = marked_weights(weighed, list(own_marks.values()), labels.horizon, Weighting())
    weights = dict(zip(curves, by_episode(flat, list(curves.values())), strict=True))
    rates = {i: m.fps or (dataset.fps if dataset else _UNKNOWN_FPS) for i, m in labels.measurements.items()}
    if dataset is None and any(m.fps is None for m in labels.measurements.values()):
        warn(f"{path} does not state its frame rate, so its times assume {_UNKNOWN_FPS:g} Hz.")
    footage, stale = _footage(labels, dataset, filmed)
    if dataset and not stale:  # labels from before these were kept, or from before the joints were downloaded
        labels = with_motion_notes(labels, dataset)
    detection = detect(labels, {**(labels.outcomes if stale else outcomes), **marked_outcomes(marks)}, rates)
    detection = replace(detection, worst=[], failed=[]) if stale else detection  # its numbers are other episodes' now
    idle = defaultdict(list)
    for stretch in detection.idle:
        idle[stretch.episode].append([round(stretch.start, 2), round(stretch.end, 2)])
    findings = defaultdict(list)
    for finding in findings_of(path, labels):
        findings[finding.episode].append(finding)
    standing = {index: [x for x in findings[index] if not mark.dismisses(x)] for index, mark in own_marks.items()}

    episodes, trusted = [], not means_nothing(labels, signal)
    for ranked in sorted(detection.ranking, key=lambda ranked: ranked.episode):
        index, progress = ranked.episode, curves[ranked.episode].progress
        own, name = footage.get(index), f"{path.stem}-{zlib.crc32(progress.tobytes()):08x}-episode-{index:03d}"
        finished = labels.measurements[index].notes.get(FINISHED) if trusted else None
        episodes.append(
            {
                "episode": index,
                "task": ranked.task,
                "seconds": (len(progress) - 1) / rates[index],
                "final": float(progress[-1]),
                "score": ranked.scores[detection.score],
                "call": _call(ranked, detection, finished, own_marks[index]),
                "kinds": list(dict.fromkeys(finding.kind for finding in standing[index])),
                **annotations(findings[index], own_marks[index], rates[index]),
                "mean_weight": float(weights[index].mean()),
                "idle": idle[index],
                "unsure": labels.measurements[index].notes.get(UNSURE, []),
                "idle_seconds": sum(end - start for start, end in idle[index]),
                "progress": charts.thinned(progress, _POINTS),
                "weight": charts.thinned(weights[index], _POINTS),
                "notes": notes_of(labels.measurements[index], rates[index]),
                "video": own and media.video(own, rates[index]),
                "overlay": media.overlay(name, own, rates[index], progress, weights[index])
                if own and overlay
                else None,
            }
        )
    controls = control_curves(list(labels.measurements.values()), labels.progress_from)
    content = {
        "settings": labels.settings,
        "simulated": bool(dataset and dataset.simulated),
        "signal": signal,
        "horizon": labels.horizon,
        "sample_size": effective_sample_size(flat),
        "detection": detection,
        "confidence": confidence(list(labels.measurements.values())),
        "calls_endings": trusted and any(m.notes.get(FINISHED) is not None for m in labels.measurements.values()),
        "findings": [finding for own in standing.values() for finding in own],
        "missing": labels.missing,
        "tasks": list(dict.fromkeys(episode["task"] for episode in episodes)),
        "episodes": episodes,
        "sparklines": {index: charts.sparkline(curve.progress) for index, curve in curves.items()},
        "histogram": charts.histogram(*np.histogram(flat, 24, (0, max(2.0, flat.max()))), "Weight (the mean is 1)"),
        "controls": controls_chart({name: mean_curve(list(own.values())) for name, own in controls.items()}),
        "csv": _csv(episodes),
    }
    return Section("labels", f"Labels of {dataset.repo_id if dataset else path.name}", content)


def controls_chart(curves: Mapping[str, list[float]]) -> charts.Chart | None:
    series = {name: (np.linspace(0, 100, len(curve)), curve) for name, curve in curves.items()}
    return charts.line_chart(series, "Per cent of the episode") if series else None


def _footage(labels: Labels, dataset: Dataset | None, filmed: Collection[int]) -> tuple[dict[int, Footage], bool]:
    """The `filmed` videos that are still the ones that were labelled, and whether any episode is another by now."""
    if dataset is None:
        if filmed:
            warn("The labels' dataset is not beside them, so there are no videos. Name it with --repo-id.")
        return {}, False
    episodes = [episode for episode in dataset.episodes if episode.index in labels.measurements]
    dataset.fetch_videos((episode for episode in episodes if episode.index in filmed), labels.settings.camera)
    matched = match(labels, episodes)
    moved = {index for index, own in matched.measurements.items() if own.key != labels.measurements[index].key}
    found = {index: footage for index, footage in matched.footage.items() if index in filmed and index not in moved}
    stale = bool(moved or matched.stale) or len(episodes) < len(labels.measurements)
    if stale or len(found) < len(labels.measurements.keys() & set(filmed)):
        warn("Some labelled episodes' videos are missing or have changed. Relabel the dataset as it is now.")
    return found, stale


def _as_labelled(marks: Marks, labels: Labels, dataset: Dataset) -> dict[int, Mark]:
    numbers = {id(measurement): index for index, measurement in labels.measurements.items()}
    marked = [episode for episode in dataset.episodes if episode.index in marks]
    dataset.fetch_videos(marked, labels.settings.camera)
    return {numbers[id(own)]: marks[index] for index, own in match(labels, marked).measurements.items()}


def _call(ranked: Ranked, detection: Detection, finished: bool | None, mark: Mark) -> str:
    if mark.verdict:
        return f"{mark.verdict} (marked)"
    if ranked.outcome is not None:
        return {1: "success", 0: "failure"}.get(ranked.outcome, "partial") + " (known)"  # type: ignore[call-overload]
    if ranked.episode in detection.failed:
        return "failure"
    if ranked.success is None:
        return "finished" if finished else ""
    return "success" if ranked.success else "failure"


def _csv(episodes: list[dict[str, Any]]) -> str:
    columns = (
        "episode",
        "task",
        "seconds",
        "final",
        "score",
        "call",
        "mean_weight",
        "idle_seconds",
        "findings",
        "cuts",
    )
    text = io.StringIO()
    episodes = [
        row | {"findings": " ".join(row["kinds"]), "cuts": " ".join(f"{start}-{end}" for start, end in row["cuts"])}
        for row in episodes
    ]
    rows = ([round(x, 4) if isinstance(x := row[key], float) else as_cell(x) for key in columns] for row in episodes)
    csv.writer(text).writerows([columns, *rows])
    return text.getvalue()
