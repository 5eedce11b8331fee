"""A label file's section: the verdict, each episode's curves and video, the weights, the controls."""

import csv
import io
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from topawr.assess.assessment import Assessed, assess
from topawr.assess.detection import detection_of
from topawr.assess.facts import Facts
from topawr.assess.flaws.idle import IDLE
from topawr.assess.signal import confidence, control_curves, mean_curve, signal_of
from topawr.data.dataset import Dataset
from topawr.data.video import Footage
from topawr.support.texts import as_cell
from topawr.ui import charts
from topawr.ui.annotations import drawn, outline, stretches_of
from topawr.ui.page import Section
from topawr.ui.videos import Media

_POINTS = 120
_COLUMNS = ("episode", "task", "seconds", "final", "score", "call", "mean_weight", "idle_seconds")


def labels_section(
    path: Path,
    facts: Facts,
    dataset: Dataset | None,
    filmed: Mapping[int, Footage],
    media: Media | None = None,
    overlay: bool = False,
) -> Section:
    """The `filmed` episodes get videos, if there is a place for `media`."""
    labels, assessment = facts.labels, assess(facts)
    assert labels
    detection, weights = detection_of(assessment, labels), assessment.weights
    scores = {ranked.episode: ranked.scores[detection.score] for ranked in detection.ranking}
    rows, sparklines = [], {}
    for index, episode in assessment.episodes.items():
        assert episode.take.curve
        progress, fps = episode.take.curve.progress, episode.take.fps
        row = _row(episode) | {"final": float(progress[-1]), "score": scores[index]}
        if media and index in filmed:
            row["video"] = media.video(filmed[index], fps)
            if overlay:
                name = f"{path.stem}-{zlib.crc32(progress.tobytes()):08x}-episode-{index:03d}"
                row["overlay"] = media.overlay(name, filmed[index], fps, progress, episode.weights)
        rows.append(row)
        sparklines[index] = charts.sparkline(progress)
    measurements = list(labels.measurements.values())
    controls = control_curves(measurements, labels.progress_from)
    counts, edges = np.histogram(weights, 24, (0, max(2.0, weights.max())))
    content = {
        "settings": labels.settings,
        "simulated": bool(dataset and dataset.simulated),
        "signal": signal_of(labels),
        "horizon": labels.horizon,
        "sample_size": assessment.effective_sample_size,
        "detection": detection,
        "confidence": confidence(measurements),
        "findings": assessment.standing,
        "missing": labels.missing,
        "tasks": list(dict.fromkeys(row["task"] for row in rows)),
        "episodes": rows,
        "left_out": float((weights == 0).mean()),
        "sparklines": sparklines,
        "histogram": charts.histogram(counts, edges, "Weight (the mean is 1)"),
        "controls": controls_chart({name: mean_curve(list(curves.values())) for name, curves in controls.items()}),
        "csv": _csv(rows),
    }
    return Section("labels", f"Labels of {dataset.repo_id if dataset else path.name}", content)


def controls_chart(curves: Mapping[str, list[float]]) -> charts.Chart | None:
    series = {name: (np.linspace(0, 100, len(curve)), curve) for name, curve in curves.items()}
    return charts.line_chart(series, "Per cent of the episode") if series else None


def _row(episode: Assessed) -> dict[str, Any]:
    idle = stretches_of(episode, IDLE.reason)
    return {
        **outline(episode),
        **drawn(episode, _POINTS),
        "call": _call(episode),
        "kinds": list(dict.fromkeys(finding.kind for finding in episode.standing)),
        "idle": idle,
        "idle_seconds": sum(end - start for start, end in idle),
    }


def _call(episode: Assessed) -> str:
    take = episode.take
    if take.mark.verdict:
        return f"{take.mark.verdict} (marked)"
    if take.known is not None:
        return f"{'partial' if 0 < take.known < 1 else episode.outcome} (known)"
    return "" if episode.outcome == "unknown" else episode.outcome


def _csv(rows: list[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow([*_COLUMNS, "findings", "cuts"])
    for row in rows:
        cuts = " ".join(f"{start}-{end}" for start, end in row["cuts"])
        cells = [*(row[column] for column in _COLUMNS), " ".join(row["kinds"]), cuts]
        writer.writerow(round(cell, 4) if isinstance(cell, float) else as_cell(cell) for cell in cells)
    return text.getvalue()
