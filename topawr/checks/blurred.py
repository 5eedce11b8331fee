"""A camera that has lost its focus. A wrist camera blurs whenever it moves or comes close, which is no fault."""

from collections.abc import Iterator

import numpy as np

from topawr.checks.recording import Recording
from topawr.data.choose import short_name
from topawr.labels.findings import CAMERA_FAULTS, Finding
from topawr.support.arrays import spans_of

# Edges are so many times wider than the camera's usual ones, and than those of its usual worst moments.
_WIDER, _THAN_WORST = 2.0, 1.4
_LEAST_S = 1.0


def check(recording: Recording) -> Iterator[Finding]:
    for camera, videos in recording.videos.items():
        if not (sound := [video.stats.blur for video in recording.sound_videos(camera).values()]):
            continue
        # The sharper episodes set the standard, since a lens that slipped stays so for all the later ones.
        usual, worst = np.quantile([np.quantile(own, [0.5, 0.9]) for own in sound], 0.25, axis=0)
        limit = max(_WIDER * usual, _THAN_WORST * worst)
        for index, video in videos.items():
            blur, frames = video.stats.blur, video.stats.frames
            is_new = ~recording.covered(index, CAMERA_FAULTS, camera)[frames] & ~recording.is_dim(camera, index)
            # A blur lasts until the picture is nearer to sharp than to blurred.
            for first, stop in spans_of(is_new & (blur > (usual + limit) / 2)):
                seconds = (frames[stop - 1] - frames[first] + frames[1]) / video.episode.fps
                if seconds >= _LEAST_S and np.median(blur[first:stop]) > limit:
                    text = f"The camera {short_name(camera)} is blurred. Clean its lens, and turn off its autofocus."
                    yield Finding(index, "camera_blurred", video.seconds(first, stop), text, camera)
