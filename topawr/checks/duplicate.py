"""An episode that is in the recording twice, as after merging a dataset with itself. The later one is the copy."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from topawr.checks.recording import Recording, Video
from topawr.labels.findings import Finding

# A copy, which may be trimmed, has this share of its moves from one earlier episode, and so many at least.
_SHARED, _LEAST_MOVES = 0.9, 10
# Grey levels: thumbnails of a video that was compressed again differ by less.
_SAME = 6


def check(recording: Recording) -> Iterator[Finding]:
    by_moves = dict(_same_moves(recording))
    by_length: dict[int, list[int]] = {}
    for index, episode in recording.episodes.items():
        alike = by_length.setdefault(episode.length, [])
        candidates = [by_moves[index]] if index in by_moves else [] if index in recording.arm.poses else alike
        if (original := next((x for x in candidates if _looks_same(recording, index, x)), None)) is None:
            alike.append(index)
        else:
            yield Finding(index, "duplicate", None, f"It is a copy of episode {original}.", original=original)


def _same_moves(recording: Recording) -> Iterator[tuple[int, int]]:
    """No hand repeats a move to the last digit."""
    owners: dict[int, int] = {}
    for index, poses in recording.arm.poses.items():
        moves = np.hstack([poses[:-1], poses[1:]])[np.diff(poses, axis=0).any(axis=1)]
        own = {hash(move.tobytes()) for move in moves}
        for original, count in Counter(owners[move] for move in own if move in owners).most_common(1):
            if count >= max(_SHARED * len(own), _LEAST_MOVES):
                yield index, original
        owners.update(dict.fromkeys([move for move in own if move not in owners], index))


def _looks_same(recording: Recording, index: int, other: int) -> bool:
    """A script may repeat its moves in another scene. Dark or frozen videos all look the same, and prove nothing."""
    pairs = [(videos[index], videos[other]) for videos in recording.videos.values() if videos.keys() >= {index, other}]
    pairs = [pair for pair in pairs if pair[0].stats.change.max() > 2 * _SAME]
    return all(_is_same(*pair) for pair in pairs) if pairs else index in recording.arm.poses


def _is_same(one: Video, other: Video) -> bool:
    ours, theirs = one.stats.thumbnails.astype(np.int16), other.stats.thumbnails.astype(np.int16)
    if ours.shape != theirs.shape or len(one.footage) != len(other.footage):  # a trimmed copy has other samples
        return True
    return bool(np.abs(ours - theirs).max() <= _SAME)
