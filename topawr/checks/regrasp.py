"""A second try at a grasp."""

from collections.abc import Iterator

from topawr.checks.recording import Recording
from topawr.labels.findings import Finding
from topawr.motion.grasps import regrasps


def check(recording: Recording) -> Iterator[Finding]:
    for each in regrasps(recording.arm, recording.episodes):
        text = f"The gripper closes {len(each.tries)} times in one place: the grasp needed another try."
        seconds = recording.seconds(each.episode, each.tries[0], each.tries[-1] + 1)
        yield Finding(each.episode, "regrasp", seconds, text, each.gripper)
