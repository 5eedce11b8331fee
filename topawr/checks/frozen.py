"""A picture that stays the same while something moves that this camera always sees."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from topawr.checks.recording import Recording, Video
from topawr.data.choose import short_name
from topawr.labels.findings import Finding
from topawr.support.arrays import spans_of

# Grey levels: the change that compression makes in one picture, as a rule, at times, and at a low quality.
_SAME, _STILL, _ROUGH = 3, 8, 20
# Likewise in a thumbnail, over any length of time.
_DRIFT = 4
# A joint moves at this share of its range a second, and another camera's picture at this many grey levels.
_JOINT_MOVES, _PICTURE_MOVES = 0.15, 40
# A camera sees a joint if, in the usual episode, no more than this share of its moves leave the picture still.
_UNSEEN = 0.03
# A camera is frozen if its picture stands still for this many seconds, while the arm moves in this many of the
# checked frames. A shorter freeze is reported as dropped frames.
_LEAST_S, _LEAST_MOVES = 0.6, 2


def check(recording: Recording) -> Iterator[Finding]:
    for camera, videos in recording.videos.items():
        moves = {index: _moves(recording, camera, video) for index, video in videos.items()}
        seen = {limit: _seen(videos, moves, limit) for limit in (_ROUGH, _STILL)}
        for index, video in videos.items():
            is_lit = ~recording.covered(index, ["camera_dark"], camera, margin=0.2)[video.stats.frames]
            is_lit &= ~recording.is_dim(camera, index)
            for limit, names in seen.items():
                # A turning wrist alone may change a picture no more than rough compression does.
                least = 2 if limit == _ROUGH and len(names) > 1 else 1
                moving = sum((x for name, x in moves[index].items() if name in names), np.zeros(len(is_lit))) >= least
                for first, stop in spans_of(is_lit & (video.stats.change <= limit)):
                    if _is_frozen(video, first, stop, limit, moving if moves[index] else None):
                        is_lit[first:stop] = False  # it is found
                        first, stop = _narrowed(video, first, stop, moving)
                        yield _finding(index, camera, video, max(first - 1, 0), stop)


def _finding(index: int, camera: str, video: Video, first: int, stop: int) -> Finding:
    seconds, name = video.seconds(first, stop), short_name(camera)
    if seconds and (video.stats.frames[stop - 1] - video.stats.frames[first]) / video.episode.fps < _LEAST_S:
        return Finding(index, "frames_dropped", seconds, f"The camera {name} gives no new frames for a moment.", camera)
    text = f"The camera {name} is frozen. Check its cable, and give it a USB port of its own."
    return Finding(index, "camera_frozen", seconds, text, camera)


def _moves(recording: Recording, camera: str, video: Video) -> dict[str, NDArray[np.bool_]]:
    """For each joint, or failing those each other camera: whether it moved on the way to each sample."""
    index, frames = video.episode.index, video.stats.frames
    # A last step of a frame or two is too short to tell.
    is_whole = np.diff(frames, prepend=0) >= frames[1]
    least = _JOINT_MOVES * frames[1] / video.episode.fps
    joints = {x.name: x.positions[index][frames] / x.range for x in recording.arm.joints if index in x.positions}
    if joints:
        return {name: is_whole & (np.abs(np.diff(own, prepend=own[0])) > least) for name, own in joints.items()}
    others = {other: videos[index] for other, videos in recording.videos.items() if other != camera and index in videos}
    return {other: is_whole & (each.stats.change > _PICTURE_MOVES) for other, each in others.items()}


def _seen(videos: dict[int, Video], moves: dict[int, dict[str, NDArray[np.bool_]]], limit: int) -> set[str]:
    """One arm's wrist camera does not see the other arm. A camera that never changes should have seen them all."""
    unseen: dict[str, list[float]] = {name: [] for own in moves.values() for name in own}
    for index, video in videos.items():
        is_still = video.stats.change <= limit
        for name, moving in moves[index].items():
            unseen[name] += [is_still[moving].mean()] if moving.any() and not is_still.all() else []
    # Among a few episodes, the frozen one must not set the standard.
    return {name for name, shares in unseen.items() if np.quantile(shares or [0], 0.5, method="lower") <= _UNSEEN}


def _is_frozen(video: Video, first: int, stop: int, limit: int, moving: NDArray | None) -> bool:
    """Of samples that each change by `limit` at most. `moving` is None if nothing else tells whether anything moves."""
    change, thumbnails = video.stats.change, video.stats.thumbnails[max(first - 1, 0) : stop]
    is_quiet = np.median(change[first:stop]) <= _SAME
    # Something small that really moves adds up. What compression changes does not.
    is_steady = np.ptp(thumbnails, axis=0).max() <= _DRIFT
    if moving is not None:
        moves = moving[first:stop].sum()
        return bool((is_quiet and moves >= _LEAST_MOVES) if limit == _STILL else (is_steady and moves > _LEAST_MOVES))
    # A scene at rest starts to move slowly, but a frozen picture catches up at once.
    after = video.stats.mean_change[stop : stop + 3]
    catches_up = len(after) == 3 and after[0] > 2 * after[1:].max() > 0 and change[stop] > _PICTURE_MOVES
    is_whole = stop - first == len(change)
    return bool(is_steady and (is_whole or (is_quiet and catches_up and stop - first > _LEAST_MOVES)))


def _narrowed(video: Video, first: int, stop: int, moving: NDArray) -> tuple[int, int]:
    """If the arm rests just before or after, the live picture's noise shows where the frozen one ends."""
    moves = moving[first:stop].sum()
    for limit in (_SAME, _STILL) if moves and stop - first < len(moving) else ():
        for start, end in spans_of(video.stats.change[first:stop] <= limit):
            if moving[first + start : first + end].sum() == moves:
                return first + start, first + end
    return first, stop
