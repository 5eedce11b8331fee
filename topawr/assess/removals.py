"""What an assessment removes, as a list and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from topawr.assess.flaws.registry import FLAWS
from topawr.assess.pieces import KEPT, SHORT, Reasons
from topawr.data.choose import as_ranges
from topawr.labels.findings import seconds_of

MEANINGS = {flaw.reason: flaw.meaning for flaw in FLAWS} | {SHORT: "Too short after a cut"}
# A line of the summary names this many stretches.
_NAMED = 4


@dataclass(frozen=True)
class Removal:
    episode: int
    reason: str
    # None: the whole episode.
    seconds: tuple[float, float] | None
    frames: tuple[int, int]


def removals(reasons: Mapping[int, Reasons], fps: float) -> list[Removal]:
    found = []
    for index, own in reasons.items():
        first = 0
        for reason, run in groupby(own):
            stop = first + len(list(run))
            seconds = None if stop - first == len(own) else seconds_of((first, stop), fps)
            found += [Removal(index, reason, seconds, (first, stop))] if reason != KEPT else []
            first = stop
    return found


def removal_lines(removed: Sequence[Removal]) -> list[str]:
    """For each reason: the whole episodes, and the longest stretches."""
    lines = []
    for reason, meaning in MEANINGS.items():
        own = [each for each in removed if each.reason == reason]
        whole = {each.episode for each in own if each.seconds is None}
        stretches = sorted(((*x.seconds, x.episode) for x in own if x.seconds), key=lambda x: x[0] - x[1])
        parts = [in_words(whole)] if whole else []
        parts += [f"episode {episode} at {start:.1f}-{end:.1f} s" for start, end, episode in stretches[:_NAMED]]
        if rest := stretches[_NAMED:]:
            parts.append(f"and {len(rest)} more ({sum(end - start for start, end, _ in rest):.1f} s in those)")
        lines += [f"  {meaning}: {', '.join(parts)}."] if parts else []
    return lines


def removals_in_brief(removed: Sequence[Removal]) -> str:
    """One line: for each reason, the whole episodes and the seconds of the others."""
    reasons = []
    for reason, meaning in MEANINGS.items():
        alike = [each for each in removed if each.reason == reason]
        whole = {each.episode for each in alike if each.seconds is None}
        parts = [f"all of {in_words(whole)}"] if whole else []
        if partly := {each.episode for each in alike if each.seconds}:
            seconds = sum(each.seconds[1] - each.seconds[0] for each in alike if each.seconds)
            parts.append(
                f"{seconds:.1f} s of {in_words(partly) if len(partly) <= _NAMED else f'{len(partly)} episodes'}"
            )
        reasons += [f"{meaning}: {', and '.join(parts)}."] if parts else []
    return " ".join(reasons)


def in_words(indices: set[int]) -> str:
    return f"episode{'s' if len(indices) > 1 else ''} {as_ranges(indices)}"
