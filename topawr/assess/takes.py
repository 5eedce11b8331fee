"""What a flaw is looked for in: one episode, among the others of its task."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topawr.assess.weighting.advantage import Curve, jitter
from topawr.labels.findings import Finding
from topawr.labels.marks import NO_MARK, Mark
from topawr.labels.measurement import Measurement
from topawr.labels.motion import Motion
from topawr.motion.grasps import MOST
from topawr.support.arrays import Array, Mask, Span, Spans, mask_of

# The usual ending is this quantile of the endings, so that it is a success even if most episodes fail.
_USUAL = 0.8
# A fall or a rise within this many σ of the reward's jitter does not count.
_SIGMAS = 4.0
# Two moments are at the same stage of the task if their progress differs by less than the first number. From the
# second number on, they are clearly at different stages.
SAME_STAGE, OTHER_STAGE = 0.08, 0.15
# A stretch is work, say pouring or wiping, if progress rises at this share of its usual rate.
_RISING = 0.3
# So many finished episodes are enough to show what belongs to a task, and more add nothing.
_FEWEST_PEERS, _MOST_PEERS = 3, 100


@dataclass(frozen=True)
class Evidence:
    """One episode, as the reward that is believed most saw it."""

    measurement: Measurement
    curve: Curve


@dataclass(frozen=True, eq=False)
class Take:
    """All that is known of one episode."""

    index: int
    task: str
    length: int
    fps: float
    measurement: Measurement | None = None
    motion: Motion = Motion()  # noqa: RUF009 - it is frozen
    # What the checks of the recording found.
    findings: tuple[Finding, ...] = ()
    # How it is known to have ended, marks aside: 1 is success, 0 failure. And whether it was the user who said so.
    stated: float | None = None
    is_user_stated: bool = False
    # These are filled in by `assess`. The first is a place among those that train together. The curve is the labels'.
    dataset: int = 0
    mark: Mark = NO_MARK
    curve: Curve | None = None
    # What its flaws are told by. None if no reward is believed.
    evidence: Evidence | None = None

    @property
    def known(self) -> float | None:
        return self.stated if self.mark.outcome is None else self.mark.outcome

    @property
    def notes(self) -> Mapping:
        measurement = self.evidence.measurement if self.evidence else self.measurement
        return measurement.notes if measurement else {}

    @cached_property
    def gained(self) -> Array:
        """The progress that it has earned by each frame."""
        earned = self.evidence.curve.earned if self.evidence else np.zeros(self.length)
        return earned - earned[0]

    @property
    def clock(self) -> Array:
        return self.evidence.curve.clock if self.evidence else np.zeros(self.length)

    @cached_property
    def corrections(self) -> Mask:
        """The frames in which a person had taken over from a policy."""
        return self.mask(self.motion.take_overs or ())

    @cached_property
    def droppable(self) -> Mask:
        """The frames of its stops without which nothing jumps."""
        frames = self.mask(self.motion.stops)
        frames[list(self.motion.bridges)] = False
        return frames

    @cached_property
    def moving(self) -> Array:
        """For how many seconds the arm has moved by each frame."""
        return np.cumsum(~self.mask(self.motion.stops)) / self.fps

    def mask(self, spans: Sequence[Span]) -> Mask:
        return mask_of(spans, self.length)

    def frames(self, seconds: float) -> int:
        return round(seconds * self.fps)


@dataclass(frozen=True)
class Task:
    """The episodes of one task. What is usual among them is the standard for each."""

    takes: list[Take]
    # Whether the reward also sees the object, and not only the arm.
    sees_object: bool

    @cached_property
    def believed(self) -> list[Take]:
        """Those whose progress is believed."""
        return [take for take in self.takes if take.evidence]

    @cached_property
    def attempts(self) -> list[Take]:
        """The believed episodes that may show the whole task. A take-over by itself shows only a part."""
        whole = [take for take in self.believed if not take.corrections.all()]
        return [take for take in whole if take.known in (None, 1)] or whole or self.believed

    @cached_property
    def usual(self) -> float:
        """The progress that a success earns."""
        return max(float(np.quantile([take.gained[-1] for take in self.attempts] or [0], _USUAL)), 1e-9)

    @cached_property
    def noise(self) -> float:
        """The largest change in progress that means nothing."""
        return _SIGMAS * jitter([take.evidence.curve for take in self.takes if take.evidence]) if self.believed else 0.0

    @cached_property
    def successes(self) -> tuple[float, float, int]:
        """Of the episodes that get halfway: the median gain, its σ and the count. A VLM's σ is a third of a gain."""
        gains = np.array([take.gained[-1] for take in self.attempts if take.gained[-1] >= self.usual / 2] or [0])
        return float(np.median(gains)), float(np.median(np.abs(gains - np.median(gains))) / 0.6745), len(gains)

    def stages(self, take: Take) -> Array:
        """How much of the task is done at each frame: by its progress, or else by its time in motion."""
        return take.gained / self.usual if take.evidence else take.moving / (take.moving[-1] or 1)

    def earns(self, take: Take, span: Span) -> bool:
        if not take.evidence:
            return False
        gain = take.gained[span[1] - 1] - take.gained[span[0]]
        return bool(gain > _RISING * self._rate * (span[1] - span[0]) / take.fps + self.noise)

    def firm_grasps(self, take: Take) -> Spans:
        """Those of the object. With far less progress than is usual at a grasp, the hand took something else."""
        stages = self.stages(take)
        return tuple(span for span in take.motion.grasps if stages[span[0]] >= self._grasp_stage - OTHER_STAGE)

    def shared_seconds(self, spans: Mapping[Take, Sequence[Span]], finished: Sequence[Take]) -> dict[Take, list[float]]:
        """For each span: for how long most of the finished episodes do the same, at the same stage.

        That much is part of the task, as a wait to pour is, or the strokes of wiping.
        """
        peers = finished[:: 1 + len(finished) // _MOST_PEERS]
        rows = [(n, *self._reach(peer, span)) for n, peer in enumerate(peers) for span in spans.get(peer, ())]
        owners, lows, highs, seconds = np.reshape(rows, (-1, 4)).T

        def shared(take: Take, span: Span) -> float:
            low, high, _ = self._reach(take, span)
            is_near, longest = (lows < high + SAME_STAGE) & (highs > low - SAME_STAGE), np.zeros(len(peers))
            np.maximum.at(longest, owners[is_near].astype(int), seconds[is_near])
            return float(np.sort(longest)[int((1 - MOST) * len(peers))]) if len(peers) >= _FEWEST_PEERS else 0.0

        return {take: [shared(take, span) for span in own] for take, own in spans.items()}

    def _reach(self, take: Take, span: Span) -> tuple[float, float, float]:
        """Its lowest and its highest stage, and its seconds."""
        stages = self.stages(take)[slice(*span)]
        return stages.min(), stages.max(), len(stages) / take.fps

    @cached_property
    def _rate(self) -> float:
        """The usual progress in a second."""
        return self.usual / float(np.median([take.length / take.fps for take in self.attempts]))

    @cached_property
    def _grasp_stage(self) -> float:
        firsts = [self.stages(take)[take.motion.grasps[0][0]] for take in self.attempts if take.motion.grasps]
        return float(np.median(firsts or [0]))


def by_task(takes: Sequence[Take]) -> dict[str, list[Take]]:
    tasks = defaultdict(list)
    for take in takes:
        tasks[take.task].append(take)
    return tasks
