"""What the joints show of one episode, and how a measurement's notes keep it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from topawr.support.arrays import Spans

# A gripper takes this long to close or to open.
CLOSING_S = 0.5
# A hand that misses is on its way to the wrong place for this long before it closes.
APPROACH_S = 2.0


@dataclass(frozen=True)
class Motion:
    # Where the arm and the scene are at rest.
    stops: Spans = ()
    # An arm may creep during a stop. With these frames of it kept, the others can go and nothing jumps.
    bridges: tuple[int, ...] = ()
    # Where the arm goes away, and comes back to the same pose.
    detours: Spans = ()
    # Where the gripper holds something, from when it begins to close.
    grasps: Spans = ()
    # The frames at which the gripper closes in a grasp that is then tried again.
    misses: tuple[int, ...] = ()
    # The frame at which the gripper last lets go.
    release: int | None = None
    # Where a person had taken over from a policy. None for a demonstration.
    take_overs: Spans | None = None

    def as_notes(self) -> dict[str, Any]:
        return {
            "still": _stored(self.stops),
            "bridges": list(self.bridges),
            "detours": _stored(self.detours),
            "grasps": _stored(self.grasps),
            "misses": list(self.misses),
            "release": self.release,
            "take_overs": None if self.take_overs is None else _stored(self.take_overs),
        }

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> Self:
        return cls(
            stops=_spans(notes.get("still", ())),
            bridges=tuple(notes.get("bridges", ())),
            detours=_spans(notes.get("detours", ())),
            grasps=_spans(notes.get("grasps", ())),
            misses=tuple(notes.get("misses", ())),
            release=notes.get("release"),
            take_overs=None if notes.get("take_overs") is None else _spans(notes["take_overs"]),
        )


def has_motion(notes: Mapping[str, Any]) -> bool:
    """Labels of earlier releases have only some of these notes."""
    return "bridges" in notes


def _stored(spans: Spans) -> list[list[int]]:
    """The file's format has the first and the last frame of each."""
    return [[first, stop - 1] for first, stop in spans]


def _spans(stored: list[list[int]]) -> Spans:
    return tuple((first, last + 1) for first, last in stored)
