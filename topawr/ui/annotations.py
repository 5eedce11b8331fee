"""An episode's findings, marks and notes, in the form in which the report and the review page draw them."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from topawr.labels.findings import CAMERA_FAULTS, Finding
from topawr.labels.marks import Mark
from topawr.labels.measurement import Measurement
from topawr.support.arrays import Spans

_LEFT_OUT = "Training on this camera leaves the episode out, unless you cut this, dismiss it or call the episode good."


def annotations(findings: Iterable[Finding], mark: Mark, fps: float) -> dict[str, Any]:
    """Times are in seconds."""

    def seconds(spans: Spans) -> list[list[float]]:
        return [[round(first / fps, 3), round(stop / fps, 3)] for first, stop in spans]

    def effect(finding: Finding) -> str:
        start, end = (round(second * fps) for second in finding.seconds or (0, 0))
        is_cut = finding.seconds and any(first <= start and end <= stop for first, stop in mark.cuts)
        return _LEFT_OUT if finding.kind in CAMERA_FAULTS and not (mark.verdict or is_cut) else ""

    return {
        "findings": [
            asdict(finding) | {"dismissed": mark.dismisses(finding), "effect": effect(finding)} for finding in findings
        ],
        "verdict": mark.verdict,
        "cuts": seconds(mark.cuts),
        "restored": seconds(mark.restored),
    }


def notes_of(measurement: Measurement, fps: float) -> dict[str, list[tuple[float | None, str]]]:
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
