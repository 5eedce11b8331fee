"""A camera that is black, or far darker than it usually is."""

from collections.abc import Iterator

import numpy as np

from topawr.checks.recording import Recording, runs
from topawr.data.choose import short_name
from topawr.labels.findings import Finding

# The picture's brightest parts are below this grey level, or below this share of their usual one.
_BLACK, _DIM = 25, 0.35
_SAMPLES = 2


def check(recording: Recording) -> Iterator[Finding]:
    for camera, videos in recording.videos.items():
        usual = np.quantile([np.median(video.stats.brightness) for video in videos.values()], 0.75)
        for index, video in videos.items():
            for first, last in runs(video.stats.brightness < max(_BLACK, _DIM * usual)):
                if last + 1 - first >= _SAMPLES:
                    text = f"The camera {short_name(camera)} is dark. Check the light, the lens and the cable."
                    yield Finding(index, "camera_dark", video.seconds(first, last), text, camera)
