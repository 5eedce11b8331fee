"""A label file's section: the verdict, each episode's curves and video, the weights, the controls."""

import csv
import io
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from topawr.assess.assessment import Assessed, assess
from topawr.assess.detection import detection_of
from topawr.assess.facts import UNKNOWN_FPS, Facts, facts_of_labels, read_facts
from topawr.assess.signal import confidence, control_curves, signal_of
from topawr.data.dataset import Dataset
from topawr.data.outcomes import Given
from topawr.data.video import Footage
from topawr.labels.file import Labels
from topawr.labels.match import Labelled, match
from topawr.research.audit.finding import mean_curve
from topawr.support.console import warn
from topawr.support.texts import as_cell
from topawr.ui import charts
from topawr.ui.annotations import annotations, drawn
from topawr.ui.page import Section
from topawr.ui.videos import Media

_POINTS = 120


def labels_section(
    path: Path,
    labels: Labels,
    dataset: Dataset | None,
    outcomes: Given | None,
    media: Media,
    filmed: Collection[int],
    overlay: bool,
) -> Section:
    """Only the `filmed` episodes get videos. With their dataset, episodes have the numbers that they have now."""
    facts, footage = _read(path, labels, dataset, outcomes, filmed)
    assessment = assess(facts)
    detection, weights = detection_of(assessment, labels), assessment.weights
    scores = {ranked.episode: ranked.scores[detection.score] for ranked in detection.ranking}
    episodes, sparklines = [], {}
    for index, each in assessment.episodes.items():
        assert each.take.curve
        progress, fps = each.take.curve.progress, each.take.fps
        row = _row(each) | {"final": float(progress[-1]), "score": scores[index], "video": None, "overlay": None}
        if index in footage:
            row["video"] = media.video(footage[index], fps)
            name = f"{path.stem}-{zlib.crc32(progress.tobytes()):08x}-episode-{index:03d}"
            row["overlay"] = media.overlay(name, footage[index], fps, progress, each.weights) if overlay else None
        episodes.append(row)
        sparklines[index] = charts.sparkline(progress)
    measurements = list(labels.measurements.values())
    controls = control_curves(measurements, labels.progress_from)
    content = {
        "settings": labels.settings,
        "simulated": bool(dataset and dataset.simulated),
        "signal": signal_of(labels),
        "horizon": labels.horizon,
        "sample_size": assessment.effective_sample_size,
        "detection": detection,
        "confidence": confidence(measurements),
        "calls_endings": detection.can_tell,
        "findings": [finding for each in assessment.episodes.values() for finding in each.standing],
        "missing": labels.missing,
        "tasks": list(dict.fromkeys(episode["task"] for episode in episodes)),
        "episodes": episodes,
        "sparklines": sparklines,
        "histogram": charts.histogram(
            *np.histogram(weights, 24, (0, max(2.0, weights.max()))), "Weight (the mean is 1)"
        ),
        "controls": controls_chart({name: mean_curve(list(own.values())) for name, own in controls.items()}),
        "csv": _csv(episodes),
    }
    return Section("labels", f"Labels of {dataset.repo_id if dataset else path.name}", content)


def controls_chart(curves: Mapping[str, list[float]]) -> charts.Chart | None:
    series = {name: (np.linspace(0, 100, len(curve)), curve) for name, curve in curves.items()}
    return charts.line_chart(series, "Per cent of the episode") if series else None


def _read(
    path: Path, labels: Labels, dataset: Dataset | None, outcomes: Given | None, filmed: Collection[int]
) -> tuple[Facts, dict[int, Footage]]:
    """Of the labelled episodes that the dataset still has. Without any, it is what the labels themselves hold."""
    if dataset:
        episodes = [episode for episode in dataset.episodes if episode.index in labels.measurements]
        dataset.fetch_videos((episode for episode in episodes if episode.index in filmed), labels.settings.camera)
        matched = match(labels, episodes)
        # A video that is not on this disk cannot be checked, so its episode is taken by its number.
        unread = [x for x in episodes if x.index not in matched.measurements and x.index not in matched.stale]
        now = {x.index: labels.measurements[x.index] for x in unread if labels.measurements[x.index].length == x.length}
        now |= matched.measurements
        if len(now) < len(labels.measurements) or now.keys() & set(filmed) - matched.footage.keys():
            warn("Some labelled episodes' videos are missing or have changed. Relabel the dataset as it is now.")
        if now:
            facts = read_facts(dataset, [x for x in episodes if x.index in now], Labelled(path, labels, now), outcomes)
            return facts, {index: footage for index, footage in matched.footage.items() if index in filmed}
    elif filmed:
        warn("The labels' dataset is not beside them, so there are no videos. Name it with --repo-id.")
    if any(measurement.fps is None for measurement in labels.measurements.values()):
        warn(f"{path} does not state its frame rate, so its times assume {UNKNOWN_FPS:g} Hz.")
    return facts_of_labels(path, labels), {}


def _row(episode: Assessed) -> dict[str, Any]:
    take, curves = episode.take, drawn(episode, _POINTS)
    return {
        "episode": take.index,
        "task": take.task,
        "seconds": (take.length - 1) / take.fps,
        "call": _call(episode),
        "kinds": list(dict.fromkeys(finding.kind for finding in episode.standing)),
        "mean_weight": float(episode.weights.mean()),
        "idle_seconds": sum(end - start for start, end in curves["idle"]),
        **annotations(episode),
        **curves,
    }


def _call(episode: Assessed) -> str:
    take = episode.take
    if take.mark.verdict:
        return f"{take.mark.verdict} (marked)"
    if take.known is not None:
        return f"{'partial' if 0 < take.known < 1 else episode.outcome} (known)"
    return "" if episode.outcome == "unknown" else episode.outcome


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
