"""From the frames that stay to new episodes, none of which has a jump in it."""

from dataclasses import dataclass
from itertools import compress, product

import numpy as np
from numpy.typing import NDArray

from topawr.data.demos import Demo
from topawr.data.images import Pictures
from topawr.data.video import Footage
from topawr.exporting.judging import IDLE, KEPT, Facts, Reasons
from topawr.exporting.motion import Motion, scene_stays
from topawr.exporting.videos import cut_points
from topawr.labels.marks import NO_MARK
from topawr.support.arrays import Spans, spans_of

SHORT, NO_VIDEO = "short", "no_video"

# A piece that a cut leaves is no demonstration below this length.
_SHORTEST_S = 1.0
# To find two frames that can be joined, so much of a pause may stay at each end, and a cut may grow by so much.
_PAUSE_SLACK_S, _CUT_SLACK_S = 1.0, 0.1
# A shorter pause in which something creeps on does less harm than a split.
_DRIFT_S = 2.0
# A join that needs no encoding is worth this much more of a pause.
_COPY_WORTH_S = 0.5


@dataclass(frozen=True)
class Piece:
    """One new episode."""

    demo: Demo
    # The source's frames, in several spans where a pause was closed.
    spans: Spans
    # Whether it ends as its source does, but for an idle tail.
    is_ending: bool

    @property
    def frames(self) -> NDArray[np.int64]:
        return np.concatenate([np.arange(first, stop) for first, stop in self.spans])


def cut_into_pieces(demo: Demo, reasons: Reasons, facts: Facts) -> tuple[list[Piece], Reasons]:
    """And the reasons as they are in the end."""
    reasons, index, fps, motion = reasons.copy(), demo.episode.index, facts.fps, facts.motion
    restored = facts.marks.get(index, NO_MARK).restored_frames(len(reasons), fps)
    filmed = min((int(own.stamps.argmax()) + 1 for own in _videos(demo)), default=len(reasons))
    reasons[filmed:][reasons[filmed:] == KEPT] = NO_VIDEO  # to repeat the last picture, the video would be encoded
    groups: list[list[tuple[int, int]]] = []
    for first, stop in spans_of(reasons == KEPT):
        if groups and (join := _join(demo, reasons, restored, motion, groups[-1][-1], (first, stop))):
            (start, end), (last, following) = groups[-1][-1], join
            reasons[last + 1 : end], reasons[first:following] = reasons[end], reasons[first - 1]
            reasons[end : last + 1] = reasons[following:first] = KEPT
            groups[-1][-1:] = [(start, last + 1), (following, stop)]
        elif groups and _is_slow_work(reasons, groups[-1][-1][1], first, index, facts):
            start, end = groups[-1][-1]
            reasons[end:first], groups[-1][-1] = KEPT, (start, stop)
        else:
            groups.append([(first, stop)])
    pieces = []
    for spans in groups:
        piece = Piece(demo, tuple(spans), bool(np.isin(reasons[spans[-1][1] :], (IDLE, NO_VIDEO)).all()))
        (first, _), (_, stop), is_wanted = spans[0], spans[-1], restored[piece.frames].any()
        if len(piece.frames) < (2 if is_wanted else max(2, min(_SHORTEST_S * fps, len(reasons) / 2))):
            reasons[piece.frames] = SHORT
        elif not is_wanted and IDLE in reasons and any(a <= first and stop <= b + 1 for a, b in facts.still[index]):
            reasons[piece.frames] = IDLE  # a twitch in a pause
        else:
            pieces.append(piece)
    if not pieces and np.isin(reasons, (IDLE, SHORT, NO_VIDEO)).all():
        reasons[:] = IDLE
    return pieces, reasons


def _is_slow_work(reasons: Reasons, first: int, stop: int, index: int, facts: Facts) -> bool:
    """Of a pause that cannot be closed: whether it is short, or the arm gets somewhere in it. It then stays."""
    is_short = stop - first < _DRIFT_S * facts.fps
    return bool((reasons[first:stop] == IDLE).all()) and (is_short or not facts.motion.stays(index, first, stop))


def _join(
    demo: Demo,
    reasons: Reasons,
    restored: NDArray[np.bool_],
    motion: Motion,
    before: tuple[int, int],
    after: tuple[int, int],
) -> tuple[int, int] | None:
    """The two frames that will follow each other, or None if the episode has to be split."""
    fps, last, following = demo.episode.fps, before[1] - 1, after[0]
    inward, outward = min(round(_PAUSE_SLACK_S * fps), (following - last) // 2), max(1, round(_CUT_SLACK_S * fps))

    def choices(edge: int, into_gap: int, limit: int) -> list[int]:
        is_pause = reasons[edge + into_gap] == IDLE
        steps = range(1, inward + 1) if is_pause else range(-1, -min(outward, limit - 1) - 1, -1)
        found = [edge]
        for frame in (edge + into_gap * step for step in steps):
            if reasons[frame] != IDLE if is_pause else restored[found[-1]]:
                break
            found.append(frame)
        return found

    pairs = product(choices(last, 1, before[1] - before[0]), choices(following, -1, after[1] - after[0]))
    joins = [(a, b) for a, b in pairs if 2 * (b - a) > following - last and motion.can_join(demo.episode.index, a, b)]
    for footage in demo.footage.values():
        joins = list(compress(joins, scene_stays(footage, joins))) if joins else []
    points = [cut_points(footage) for footage in _videos(demo)] if joins else []

    def cost(pair: tuple[int, int]) -> float:
        encodings = sum(not (can_end[pair[0]] and can_begin[pair[1]]) for can_end, can_begin in points)
        return abs(pair[0] - last) + abs(pair[1] - following) + encodings * _COPY_WORTH_S * fps

    return min(joins, key=cost, default=None)


def _videos(demo: Demo) -> list[Footage]:
    return [footage for footage in demo.footage.values() if not isinstance(footage, Pictures)]
