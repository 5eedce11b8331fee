"""What the user has said about one episode. It wins over every reward."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from topawr.data.episode import Episode
from topawr.labels.findings import Finding, seconds_of
from topawr.labels.motion import APPROACH_S
from topawr.support.arrays import Array, Mask, Spans, mask_of, spans_of
from topawr.support.errors import TopawrError

type Verdict = Literal["good", "bad"]

# Findings that remove frames. To dismiss one brings the frames back.
_UNFINISHED = "unfinished"
# For those of a stretch: how many seconds before its start the frames go.
_LEADS = {"idle": 0.0, "undone": 0.0, "regrasp": APPROACH_S}


@dataclass(frozen=True)
class Dismissed:
    """A finding that the user holds to be wrong."""

    kind: str
    seconds: tuple[float, float] | None = None
    subject: str | None = None

    def covers(self, finding: Finding) -> bool:
        """A new `relabel` moves a finding's ends a little, so half of it in common is enough."""
        if (finding.kind, finding.subject) != (self.kind, self.subject):
            return False
        if finding.seconds is None or self.seconds is None:
            return True
        (start, end), (since, until) = finding.seconds, self.seconds
        return min(end, until) - max(start, since) >= (end - start) / 2


@dataclass(frozen=True)
class Mark:
    verdict: Verdict | None = None
    # Never trained on.
    cuts: Spans = ()
    # Trained on in full, whatever the reward says.
    restored: Spans = ()
    dismissed: tuple[Dismissed, ...] = ()

    @property
    def is_bad(self) -> bool:
        return self.verdict == "bad"

    @property
    def outcome(self) -> float | None:
        """As a known outcome: 1 is success, 0 failure."""
        if self.is_bad:
            return 0.0
        return 1.0 if self.verdict or any(wrong.kind == _UNFINISHED for wrong in self.dismissed) else None

    def dismisses(self, finding: Finding) -> bool:
        return any(wrong.covers(finding) for wrong in self.dismissed)

    def fits(self, length: int) -> bool:
        return all(0 <= first < stop <= length for first, stop in (*self.cuts, *self.restored))

    def cut_frames(self, length: int) -> Mask:
        """The frames that must not be used. In a bad episode, that is all of them."""
        return mask_of(self.cuts, length) | self.is_bad

    def restored_frames(self, length: int, fps: float) -> Mask:
        """The frames that no reward may take away: those restored, and those of a dismissed pause or mistake."""
        spans = list(self.restored)
        for wrong in self.dismissed:
            if wrong.seconds and wrong.kind in _LEADS:
                start, end = wrong.seconds
                spans.append((max(0, round((start - _LEADS[wrong.kind]) * fps)), round(end * fps)))
        return mask_of(spans, length) & ~self.cut_frames(length)

    def with_stretch(self, first: int, stop: int, cut: bool | None) -> Self:
        """With those frames cut, restored (False) or unmarked (None). The latest word on a frame counts."""
        length = max(end for _, end in (*self.cuts, *self.restored, (first, stop)))
        cuts, restored = mask_of(self.cuts, length), mask_of(self.restored, length)
        cuts[first:stop], restored[first:stop] = cut is True, cut is False
        return replace(self, cuts=spans_of(cuts), restored=spans_of(restored))

    def with_finding(self, finding: Finding, dismissed: bool) -> Self:
        others = [wrong for wrong in self.dismissed if not wrong.covers(finding)]
        added = [Dismissed(finding.kind, finding.seconds, finding.subject)] if dismissed else []
        return replace(self, dismissed=(*others, *added))

    def joined(self, other: "Mark") -> Self:
        """With another mark of the same episode. Where the two disagree, the frames stay out."""
        verdict = other.verdict if other.is_bad else self.verdict or other.verdict
        mark = replace(self, verdict=verdict, dismissed=tuple(dict.fromkeys([*self.dismissed, *other.dismissed])))
        for first, stop in other.restored:
            mark = mark.with_stretch(first, stop, cut=False)
        for first, stop in (*self.cuts, *other.cuts):
            mark = mark.with_stretch(first, stop, cut=True)
        return mark

    def moved(self, sources: Array, old_fps: float, fps: float) -> Self:
        """For the episode after an edit. `sources` says which frame each of its frames was before."""

        def frames_now(spans: Spans) -> Spans:
            return spans_of(mask_of(np.searchsorted(sources, spans).tolist(), len(sources)))

        dismissed = []
        for wrong in self.dismissed:
            if wrong.seconds:
                first, stop = np.searchsorted(sources, np.round(np.multiply(wrong.seconds, old_fps))).tolist()
                wrong = replace(wrong, seconds=seconds_of((first, stop), fps))
                if first == stop:
                    continue
            dismissed.append(wrong)
        return replace(self, cuts=frames_now(self.cuts), restored=frames_now(self.restored), dismissed=tuple(dismissed))

    def in_words(self, fps: float) -> str:
        words: list[str] = [self.verdict] if self.verdict else []
        for name, spans in (("cut", self.cuts), ("restored", self.restored)):
            words += ["{} {}-{} s".format(name, *seconds_of(span, fps)) for span in spans]
        return ", ".join([*words, *(f"{wrong.kind} dismissed" for wrong in self.dismissed)])


# By the number that each episode has now. An episode with no mark is absent.
type Marks = Mapping[int, Mark]

NO_MARK = Mark()


def marked_outcomes(marks: Marks) -> dict[int, float]:
    return {index: mark.outcome for index, mark in marks.items() if mark.outcome is not None}


def stretch_frames(episode: Episode, start: float, end: float | None) -> tuple[int, int]:
    """The frames from `start` seconds up to `end`, or to the episode's end. They are one at least."""
    seconds = episode.length / episode.fps
    if not 0 <= start < seconds:
        cause = f"Episode {episode.index} is {seconds:.1f} s long, so no stretch of it begins at {start:g} s."
        raise TopawrError(cause, "Give seconds from the episode's start, and not frames.")
    if end is not None and not end > start:
        raise TopawrError(f"The stretch {start:g}-{end:g} s does not end after it begins.", "Write FROM-TO.")
    first = min(round(start * episode.fps), episode.length - 1)
    return first, max(first + 1, round(min(end or seconds, seconds) * episode.fps))
