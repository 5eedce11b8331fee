"""A video that is missing or damaged, of a camera that the reward did not need."""

from collections.abc import Iterator

from topawr.checks.recording import Recording
from topawr.data.choose import short_name
from topawr.labels.findings import Finding


def check(recording: Recording) -> Iterator[Finding]:
    for (camera, index), reason in recording.unreadable.items():
        text = f"The camera {short_name(camera)} cannot be read. {reason}"
        yield Finding(index, "camera_unreadable", None, text, camera)
