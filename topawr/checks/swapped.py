"""A camera that shows what another one usually does, as when a restart gives the USB cameras other numbers."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from topawr.checks.recording import Recording, Video
from topawr.data.choose import short_name
from topawr.labels.findings import Finding

# Its look is at most this share as far from the other camera's as from its own.
_NEARER = 0.6
_MOST_PEERS = 200


def check(recording: Recording) -> Iterator[Finding]:
    looks = {camera: {i: _look(x) for i, x in recording.sound_videos(camera).items()} for camera in recording.videos}
    found: dict[tuple[int, str], str] = {}
    for camera, other in permutations(looks, 2):
        if len(indices := [index for index in looks[camera] if index in looks[other]]) < 3:
            continue
        own, theirs = (np.array([looks[each][index] for index in indices]) for each in (camera, other))
        # An odd number of peers, so that of two equal halves the first is right.
        peers = np.arange(0, len(indices), 1 + len(indices) // _MOST_PEERS)
        peers = peers[: len(peers) - 1 + len(peers) % 2]
        votes = (cdist(own, theirs[peers]) < _NEARER * cdist(own, own[peers])).mean(axis=1)
        found |= {(index, camera): other for index, vote in zip(indices, votes, strict=True) if vote > 0.5}
    for (index, camera), other in found.items():
        text = f"The camera {short_name(camera)} shows the view of {short_name(other)}. Check which port each is on."
        yield Finding(index, "camera_swapped", None, text, camera)


def _look(video: Video) -> NDArray:
    """Its mean colours, whatever the light's strength."""
    mean = video.stats.thumbnails.mean(axis=0).ravel()
    return mean / (mean.mean() + 1)
