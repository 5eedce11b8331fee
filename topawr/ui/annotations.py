"""An assessed episode, in the form in which the report and the review page draw it. Times are in seconds."""

from dataclasses import asdict
from typing import Any

from topawr.assess.assessment import Assessed
from topawr.assess.pieces import KEPT
from topawr.assess.removals import MEANINGS
from topawr.labels.findings import Finding
from topawr.labels.measurement import UNSURE, Measurement
from topawr.support.arrays import Spans, spans_of
from topawr.ui import charts


def outline(episode: Assessed) -> dict[str, Any]:
    """Its row in a list of episodes."""
    take, mark = episode.take, episode.take.mark

    def described(finding: Finding) -> dict[str, Any]:
        effect = "Training leaves this out, unless you dismiss it." if finding in episode.removing else ""
        return asdict(finding) | {"dismissed": mark.dismisses(finding), "effect": effect}

    return {
        "episode": take.index,
        "task": take.task,
        "fps": take.fps,
        "seconds": round((take.length - 1) / take.fps, 3),
        "mean_weight": round(float(episode.weights.mean()), 4),
        "findings": [described(finding) for finding in episode.findings],
        "verdict": mark.verdict,
        "outcome": episode.outcome,
        "cuts": in_seconds(mark.cuts, take.fps),
        "restored": in_seconds(mark.restored, take.fps),
    }


def drawn(episode: Assessed, points: int) -> dict[str, Any]:
    """Its curves, with so many points at most, and the stretches that are drawn over them."""
    take, curve = episode.take, episode.take.curve
    stretches = {reason: stretches_of(episode, reason) for reason in dict.fromkeys(episode.reasons)}
    return {
        "progress": charts.thinned(curve.progress, points) if curve and curve.weight is None else [],
        "weight": charts.thinned(episode.weights, points),
        "kept": stretches.pop(KEPT, []),
        "left_out": [
            {"reason": reason, "meaning": MEANINGS[reason], "stretches": times} for reason, times in stretches.items()
        ],
        "unsure": take.notes.get(UNSURE, []),
        "notes": _notes(take.measurement, take.fps) if take.measurement else {},
    }


def stretches_of(episode: Assessed, reason: str) -> list[list[float]]:
    return in_seconds(spans_of(episode.reasons == reason), episode.take.fps)


def in_seconds(spans: Spans, fps: float) -> list[list[float]]:
    return [[round(first / fps, 3), round(stop / fps, 3)] for first, stop in spans]


def _notes(measurement: Measurement, fps: float) -> dict[str, list[tuple[float | None, str]]]:
    """By heading: lines of text, each with the second that it is about."""
    notes, seconds = measurement.notes, (measurement.anchors / fps).round(2).tolist()
    descriptions = list(zip(seconds, notes.get("descriptions", ()), strict=False))
    found = {
        "Steps": [(step["start"], _step_text(step)) for step in notes.get("steps", ())],
        "Entities (model-written)": [(None, text) for text in notes.get("entities", ())],
        "Success conditions (model-written)": [(None, text) for text in notes.get("conditions", ())],
        "Descriptions (model-written, without the task)": descriptions,
    }
    return {heading: lines for heading, lines in found.items() if lines}


def _step_text(step: dict[str, Any]) -> str:
    ending = "not confirmed" if step["end"] is None else f"confirmed at {step['end']:.1f} s"
    return f"{step['text']} ({ending})" + (f" Expected: {step['change']}" if step["change"] else "")
