"""From an episode's flaws to the pieces that stay. No piece has a jump in it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from topawr.assess.flaws.failed import FAILED
from topawr.assess.flaws.flaw import Flaw, Found
from topawr.assess.takes import Take
from topawr.support.arrays import Mask, Span, Spans, frames_of, spans_of

# For each frame of an episode: why it is removed, or KEPT.
type Reasons = NDArray[np.object_]
KEPT, SHORT = "", "short"

# What is left between two flaws is no demonstration below this length.
_SHORTEST_S = 1.0


def cut_up(take: Take, flaws: Sequence[tuple[Flaw, Found]], prunes: bool) -> tuple[list[Spans], Reasons]:
    """Return the kept pieces, and why each other frame was removed. A piece has several spans if stops were closed."""
    restored = take.mark.restored_frames(take.length, take.fps)
    reasons = reasons_of(take, flaws)
    can_close = take.droppable.copy()
    # What the user cut may be a hand that moved the object.
    is_removed_uncut = (reasons != KEPT) & ~take.mask(take.mark.cuts)
    for _, found in flaws:
        if found.is_loop and is_removed_uncut[found.frames].all():
            can_close |= found.frames
    pieces = []
    shortest = min(take.frames(_SHORTEST_S), take.length / 2) if prunes and take.mark.verdict != "good" else 0
    for piece in _joined(spans_of(reasons == KEPT), can_close):
        frames = frames_of(piece)
        is_wanted = (restored | take.corrections)[frames].any()
        if len(frames) < max(2, 0 if is_wanted else shortest):
            reasons[frames] = SHORT
        else:
            pieces.append(piece)
    return pieces, reasons


def reasons_of(take: Take, flaws: Sequence[tuple[Flaw, Found]]) -> Reasons:
    reasons = np.full(take.length, KEPT, object)
    restored = take.mark.restored_frames(take.length, take.fps)
    # To dismiss a pause or a mistake says nothing of a failure, or of a fault of the recording.
    not_by_dismissal = restored & take.mask(take.mark.restored)
    for flaw, found in reversed(flaws):
        frames = found.frames & ~take.corrections if flaw.spares_corrections else found.frames
        is_overruled = not_by_dismissal if flaw.always or flaw is FAILED else restored
        reasons[frames & ~is_overruled] = flaw.reason
    return reasons


def _joined(spans: Spans, can_close: Mask) -> list[Spans]:
    pieces: list[list[Span]] = []
    for span in spans:
        if pieces and can_close[pieces[-1][-1][1] : span[0]].all():
            pieces[-1].append(span)
        else:
            pieces.append([span])
    return [tuple(piece) for piece in pieces]
