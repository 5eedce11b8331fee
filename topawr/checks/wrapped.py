"""A joint whose numbers start again in the middle of its work, as from 179° to −179°."""

from collections.abc import Iterator

from topawr.checks.recording import Recording
from topawr.labels.findings import Finding


def check(recording: Recording) -> Iterator[Finding]:
    """It is a fault of the calibration, so it is named once, and removes no frame."""
    for joint in recording.arm.joints:
        if joint.is_wrapped:
            text = (
                f"The joint {joint.name} passes the end of its turn in this recording, so its numbers jump by a whole "
                "turn. A policy learns that badly. Calibrate the arm with this joint in its working position."
            )
            yield Finding(min(joint.positions), "joint_wraps", None, text, joint.name)
