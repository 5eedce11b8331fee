"""Keeps an episode out of training if a camera that the policy uses is dark, frozen, blurred or swapped in it."""

from collections.abc import Sequence
from pathlib import Path

from topawr.data.choose import short_name
from topawr.data.demos import Demo
from topawr.labels.findings import CAMERA_FAULTS, Finding, read_findings
from topawr.labels.marks import NO_MARK, Marks
from topawr.support.console import warn

_REMEDY = "To train on it anyway, mark it good, or leave that camera out of dataset.inputs."


def faulty_episodes(demos: Sequence[Demo], label_file: Path, marks: Marks) -> dict[int, str]:
    """The reason for each. A fault is known by its video, so it follows a renumbering and ends with a new video."""
    checked = read_findings(label_file)
    faults: dict[tuple[str, str | None], list[Finding]] = {}
    for each in checked.findings:
        if each.kind in CAMERA_FAULTS and each.subject:
            video = checked.fingerprints.get(each.episode, {}).get(each.subject)
            faults.setdefault((each.subject, video), []).append(each)
    reasons = {}
    for demo in demos:
        mark = marks.get(demo.episode.index, NO_MARK)
        is_cut, fps = mark.cut_frames(demo.episode.length), demo.episode.fps
        for camera, footage in demo.footage.items() if mark.verdict is None else ():
            for fault in faults.get((camera, footage.fingerprint), ()):
                start, end = fault.seconds or (0, len(is_cut) / fps)
                if not (mark.dismisses(fault) or is_cut[round(start * fps) : round(end * fps)].all()):
                    when = f" at {start:.1f}-{end:.1f} s" if fault.seconds else ""
                    what = fault.kind.removeprefix("camera_")
                    reasons[demo.episode.index] = f"The camera {short_name(camera)} is {what}{when}. {_REMEDY}"
    if reasons and len(reasons) == len(demos):
        warn(
            "Every episode has a camera fault, so none is left out. `topawr relabel` lists them. "
            "Leave the faulty camera out of dataset.inputs."
        )
        return {}
    return reasons
