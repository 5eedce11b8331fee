"""Faults of the recording itself, which the checks have found. A brief one costs its stretch, not the episode."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes
from topawr.assess.takes import Take, Task
from topawr.labels.findings import CAMERA_FAULTS, Finding
from topawr.support.arrays import Mask

# A camera's fault is seen in a few frames a second, so its ends are known only to within this time.
_CAMERA_SLACK_S = 0.2
# A fault in this share of all frames is how the robot is. Without those frames, nothing would be left.
_EVERYWHERE = 0.9


def _faults(frames_of: Callable[[Take, Finding], Mask | None], task: Task, outcomes: Outcomes) -> Iterator[Found]:
    by_cause = defaultdict(list)
    for take in task.takes:
        for finding in take.findings:
            is_overruled = take.mark.verdict == "good" or take.mark.dismisses(finding)
            if not is_overruled and (frames := frames_of(take, finding)) is not None:
                by_cause[finding.kind, finding.subject].append(Found(take, frames, finding=finding))
    all_frames = sum(take.length for take in task.takes)
    for alike in by_cause.values():
        is_everywhere = sum(found.frames.sum() for found in alike) >= _EVERYWHERE * all_frames
        yield from (replace(found, is_sure=not is_everywhere) for found in alike)


def _stretch(take: Take, finding: Finding, wider: float = 0) -> Mask:
    if finding.seconds is None:
        return take.mask([(0, take.length)])
    start, end = finding.seconds
    return take.mask([(max(0, take.frames(start - wider)), take.frames(end + wider))])


def _of_camera(take: Take, finding: Finding) -> Mask | None:
    if finding.kind not in CAMERA_FAULTS:
        return None
    surely = _stretch(take, finding, -_CAMERA_SLACK_S)
    is_cut = surely.any() and take.mask(take.mark.cuts)[surely].all()  # the user has seen where it ends
    return None if is_cut else _stretch(take, finding, _CAMERA_SLACK_S)


def _of_joints(take: Take, finding: Finding) -> Mask | None:
    """A joint that stays unused in a whole episode may not have been needed."""
    is_sure = finding.kind in ("joint_jump", "joint_stuck", "frames_dropped") and finding.seconds is not None
    return _stretch(take, finding) if is_sure else None


def _duplicates(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    usable = {(take.dataset, take.index) for take in task.takes if not take.mark.is_bad}

    def copy(take: Take, finding: Finding) -> Mask | None:
        is_copy = finding.kind == "duplicate" and (take.dataset, finding.original) in usable
        return _stretch(take, finding) if is_copy else None

    return _faults(copy, task, outcomes)


CAMERA = Flaw("camera", "A camera fault", partial(_faults, _of_camera), always=True)
JOINTS = Flaw("joints", "A jump, a stuck joint or lost frames", partial(_faults, _of_joints), always=True)
DUPLICATE = Flaw("duplicate", "A copy of another episode", _duplicates, always=True)
