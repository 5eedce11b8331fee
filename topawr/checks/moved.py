"""A camera that was moved, between two episodes or during one. It is said once, where it happened."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain

import numpy as np

from topawr.checks.recording import Recording, Video
from topawr.checks.views import Edges, Overlay, edges_of, overlay
from topawr.data.choose import short_name
from topawr.labels.findings import Finding

# A shift counts from this share of the picture's width, and from so many times the usual one between episodes.
_SHIFT, _TIMES_USUAL = 0.025, 3.0
# How alike the episodes' pictures must usually be, from 0 to 1: the first number to notice a shifted camera, and
# the second to notice a completely new view.
_SHARES_SOME, _SHARES_MOST = 0.35, 0.6
# An episode is compared with so many before it. The arm or an object may hide much in any one of them.
_BEFORE = 3
_LEAST_SAMPLES = 4
_ADVICE = "A policy learns best from one view, so attach the camera firmly."


def check(recording: Recording) -> Iterator[Finding]:
    for camera in recording.videos:
        videos, name = recording.sound_videos(camera), short_name(camera)
        is_fixed, indices = videos and recording.stands_still(camera), list(videos)
        knocks = dict(_during(videos, recording.steadiness(camera))) if is_fixed else {}
        for index, sample in knocks.items():
            text = f"The camera {name} is moved during the episode. {_ADVICE}"
            yield Finding(index, "camera_moved", videos[index].seconds(sample, sample + 1), text, camera)
        for place, count in _between(list(videos.values())):
            if not knocks.keys() & set(indices[max(place - 1, 0) : place + 1]):
                stays = f"was moved before this episode, and stays there for {count} episodes"
                text = f"The camera {name} {stays if count > 1 else 'has another view in this episode'}. {_ADVICE}"
                yield Finding(indices[place], "camera_moved", None, text, camera)


def _is_elsewhere(fit: Overlay, usual: float, least_shift: float) -> bool:
    """Either it fits well only after a shift, or it does not fit at all."""
    is_shifted = fit.shift >= least_shift and fit.shifted > 0.6 * usual and fit.in_place < 0.6 * fit.shifted
    # A camera that was also turned fits badly after any shift.
    is_new = fit.in_place < 0.3 * usual and (fit.shift >= least_shift or fit.shifted < 0.4 * usual)
    return is_shifted or (usual >= _SHARES_MOST and is_new)


def _during(videos: Mapping[int, Video], usual: float) -> Iterator[tuple[int, int]]:
    """Each episode whose view changes for good and then stands still again, with the first sample of the new one."""
    at_rest = 2 * np.median([np.quantile(video.stats.mean_change, 0.75) for video in videos.values()])
    for index, video in videos.items():
        is_home = [not _is_elsewhere(Overlay(*row), usual, _SHIFT) for row in video.stats.overlays]
        first = len(is_home) - is_home[::-1].index(True) if any(is_home) else 0
        # A camera's first frames may be anything.
        is_lasting = first >= 2 and len(is_home) - first >= _LEAST_SAMPLES
        if is_lasting and np.median(video.stats.mean_change[first + 1 :]) <= at_rest:
            yield index, first - int(np.argmax(video.stats.overlays[first - 1 :: -1, 0] > 0.6 * usual))


def _between(videos: list[Video]) -> Iterator[tuple[int, int]]:
    """The place of each episode that begins a view, and how many have it. A return to an earlier view is none."""

    @lru_cache(64)
    def edges(place: int) -> Edges:
        return edges_of(videos[place].stats.background)

    fits = [overlay(edges(place - 1), edges(place)) for place in range(1, len(videos))]
    if len(fits) < 2 or (usual := float(np.quantile([x.shifted for x in fits], 0.5, method="higher"))) < _SHARES_SOME:
        return
    least_shift = max(_SHIFT, _TIMES_USUAL * float(np.quantile([fit.shift for fit in fits], 0.5, method="lower")))

    def has_view(place: int, members: list[int]) -> bool:
        return not all(_is_elsewhere(overlay(edges(place), edges(x)), usual, least_shift) for x in members[-_BEFORE:])

    # The places that have each view, with the latest view last.
    views = [[0]]
    for place in range(1, len(videos)):
        # An episode that fits two views shows that they are one, with some wobble.
        own = [members for members in views[-_BEFORE:] if has_view(place, members)]
        views = [*(members for members in views if members not in own), [*sorted(chain(*own)), place]]
    first, *later = sorted(views)
    # If the first episode is the odd one, the others were not moved.
    is_odd = len(first) == 1 and later and len(later[0]) > 1
    for members in [first, *later[1:]] if is_odd else later:
        yield members[0], len(members)
