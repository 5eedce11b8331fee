"""An episode's findings, marks and notes, in the form in which the report and the review page draw them."""

from dataclasses import asdict
from typing import Any

from topawr.assess.assessment import Assessed
from topawr.assess.flaws.idle import IDLE
from topawr.assess.pieces import KEPT
from topawr.labels.findings import Finding
from topawr.labels.measurement import UNSURE, Measurement
from topawr.support.arrays import Spans, spans_of
from topawr.ui import charts

_LEFT_OUT = "Training leaves this out, unless you dismiss it."


def annotations(episode: Assessed) -> dict[str, Any]:
    """Times are in seconds."""
    mark, fps = episode.take.mark, episode.take.fps

    def described(finding: Finding) -> dict[str, Any]:
        effect = _LEFT_OUT if finding in episode.removing else ""
        return asdict(finding) | {"dismissed": mark.dismisses(finding), "effect": effect}

    return {
        "findings": [described(finding) for finding in episode.findings],
        "verdict": mark.verdict,
        "outcome": episode.outcome,
        "cuts": in_seconds(mark.cuts, fps),
        "restored": in_seconds(mark.restored, fps),
    }


def drawn(episode: Assessed, points: int) -> dict[str, Any]:
    """Its curves, with so many points at most, and the stretches that are drawn over them."""
    take = episode.take
    has_progress = take.curve and take.curve.weight is None
    return {
        "progress": charts.thinned(take.curve.progress, points) if take.curve and has_progress else [],
        "weight": charts.thinned(episode.weights, points),
        "kept": in_seconds(spans_of(episode.reasons == KEPT), take.fps),
        "idle": in_seconds(spans_of(episode.reasons == IDLE.reason), take.fps),
        "unsure": take.notes.get(UNSURE, []),
        "notes": _notes(take.measurement, take.fps) if take.measurement else {},
    }


def in_seconds(spans: Spans, fps: float) -> list[list[float]]:
    return [[round(first / fps, 3), round(stop / fps, 3)] for first, stop in spans]


def _notes(measurement: Measurement, fps: float) -> dict[str, list[tuple[float | None, str]]]:
    """By heading: lines of text, each with the second that it is about."""
    notes, seconds = measurement.notes, (measurement.anchors / fps).round(2).tolist()
    steps = []
    for step in notes.get("steps", ()):
        ending = "not confirmed" if step["end"] is None else f"confirmed at {step['end']:.1f} s"
        steps.append(
            (step["start"], f"{step['text']} ({ending})" + (f" Expected: {step['change']}" if step["change"] else ""))
        )
    found = {
        "Steps": steps,
        "Entities (model-written)": [(None, text) for text in notes.get("entities", ())],
        "Success conditions (model-written)": [(None, text) for text in notes.get("conditions", ())],
        "Descriptions (model-written, without the task)": list(
            zip(seconds, notes.get("descriptions", ()), strict=False)
        ),
    }
    return {heading: lines for heading, lines in found.items() if lines}
