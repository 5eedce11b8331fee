"""A camera that is black, or far darker than it usually is."""

from collections.abc import Iterator

from topawr.checks.recording import Recording
from topawr.data.choose import is_on_the_arm, short_name
from topawr.labels.findings import Finding
from topawr.support.arrays import spans_of

_SAMPLES = 2
# With no light at all, a picture's brightest parts are below this grey level. A black mat is brighter.
_NO_LIGHT = 6
_MOSTLY = 0.8


def check(recording: Recording) -> Iterator[Finding]:
    for camera, videos in recording.videos.items():
        is_fixed = recording.stands_still(camera) and not is_on_the_arm(camera)
        for index, video in videos.items():
            is_dim = recording.is_dim(camera, index)
            # A camera on the arm may look at something dark for a while.
            is_dark = is_dim if is_fixed or is_dim.mean() > _MOSTLY else video.stats.brightness < _NO_LIGHT
            for first, stop in spans_of(is_dark):
                if stop - first >= _SAMPLES:
                    text = f"The camera {short_name(camera)} is dark. Check the light, the lens and the cable."
                    yield Finding(index, "camera_dark", video.seconds(first, stop), text, camera)
