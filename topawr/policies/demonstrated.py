"""What the frames that a policy learns from show of its robot: where it starts, how far and how fast it goes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, STATE, Demo
from topawr.data.interventions import take_overs
from topawr.data.so_arm import HALF_TURNS, JOINTS, Units, may_be_radians
from topawr.data.turns import unwound
from topawr.hardware.table import hand_height
from topawr.support.arrays import Mask, Spans, mask_of

# A value is false if it is this share of its joint's range from the median of this many frames around it.
_FALSE, _WINDOW = 0.1, 5
# Poses are alike within this share of the widest joint's range.
_ALIKE = 0.1
# An episode that has lost this share of its motion before its first kept frame begins in its middle.
_MIDDLE = 0.25
# About how many degrees one unit of -100..100 is, for each joint, and how much that differs between arms.
_USUAL_RANGE, _OTHER_ARMS = np.array([1.1, 1.05, 1.0, 1.0, 1.8, 1.0]), (0.93, 1.0, 1.1)


@dataclass(frozen=True)
class Demonstrated:
    """Each list has an entry for each episode with frames to learn from."""

    demos: list[Demo]
    # The states and the actions of all frames, without values that are false for a frame or two.
    series: dict[str, list[NDArray]]
    kept: list[Mask]
    # The places of the episodes that show the whole task. A take-over does not.
    whole: list[int]

    @classmethod
    def of(cls, dataset: Dataset, demos: Sequence[Demo], pieces: Sequence[Sequence[Spans]] | None) -> "Demonstrated":
        """`pieces` has the frames of each demo that the policy learns from. None: all of them."""
        pieces = pieces or [[((0, demo.episode.length),)] for demo in demos]
        kept = [mask_of(chain(*parts), demo.episode.length) for demo, parts in zip(demos, pieces, strict=True) if parts]
        demos = list(compress(demos, pieces))
        helped = take_overs(dataset, [demo.episode for demo in demos])
        spans = [helped.get(demo.episode.index, ()) for demo in demos]
        unaided = [place for place, taken in enumerate(spans) if not taken]
        begun_unaided = [place for place, taken in enumerate(spans) if not taken or taken[0][0] > 0]
        series = {key: _without_glitches([demo.columns[key] for demo in demos]) for key in (STATE, ACTION)}
        return cls(demos, series, kept, unaided or begun_unaided or list(range(len(demos))))

    def frames(self, key: str) -> NDArray:
        return np.concatenate([values[kept] for values, kept in zip(self.series[key], self.kept, strict=True)])

    @property
    def length(self) -> float:
        """The usual episode's frames, with those that were removed: a policy may hesitate as its teacher did."""
        return float(np.median([self.demos[place].episode.length for place in self.whole]))

    @property
    def top_step(self) -> NDArray:
        """Of each action, from one frame to the next. Not the maximum, which one dropped frame would set."""
        pairs = zip(self.series[ACTION], self.kept, strict=True)
        steps = np.concatenate([np.diff(actions, axis=0)[kept[:-1] & kept[1:]] for actions, kept in pairs])
        return np.quantile(np.abs(steps), 0.999, axis=0) if len(steps) else np.zeros(steps.shape[1])

    @property
    def action_range(self) -> NDArray:
        return np.quantile(self.frames(ACTION), [0, 1], axis=0)

    @cached_property
    def start_pose(self) -> NDArray:
        """The median start. If that lies between two groups of starts, it is the nearest real one."""
        poses = np.array([self.series[STATE][place][frame] for place, frame in self._starts])
        median = np.median(poses, axis=0)
        distances = np.abs(poses - median).max(axis=1)
        return median if distances.min() <= self._alike else poses[distances.argmin()]

    @property
    def example(self) -> tuple[Demo, int]:
        """A frame at the start pose. It is from the last such episode, since a camera may have been moved before."""
        distances = [np.abs(self.series[STATE][place][frame] - self.start_pose).max() for place, frame in self._starts]
        place, frame = self._starts[np.flatnonzero(np.array(distances) <= self._alike)[-1]]
        return self.demos[place], frame

    def unwrapped(self, columns: dict[str, int], units: Units | None) -> "Demonstrated | None":
        """With a wrist's angles in one piece, around its start. None unless it passes from +180° to −180°.

        `columns` says where that wrist is in the state and in the action.
        """
        series = {key: [values.copy() for values in episodes] for key, episodes in self.series.items()}
        # These are views of `series`.
        angles = {key: dict(enumerate(values[:, columns[key]] for values in series[key])) for key in series}
        continuous = {key: unwound(stored, is_roll=True) for key, stored in angles.items()}
        if all(continuous[key] is angles[key] for key in angles):
            return None
        largest = np.abs(self.frames(STATE)).max()
        likely: Units = "radians" if may_be_radians(largest) else "range" if largest < 101 else "degrees"
        turn = 2 * HALF_TURNS[units or likely]
        for key, stored in angles.items():
            for place, values in stored.items():
                values[:] = continuous[key][place]
        # The arm reaches its start within half a turn of zero, and the goals must lie on that side too.
        start = replace(self, series=series).start_pose[columns[STATE]]
        reachable = start - turn * round(start / turn)
        for key, middle in ((STATE, start), (ACTION, np.median(np.concatenate(list(angles[ACTION].values()))))):
            for values in angles[key].values():
                values += turn * round((reachable - middle) / turn)
        return replace(self, series=series)

    def lowest_poses(self, key: str, places: NDArray[np.intp], units: Units | None) -> list[list[float]]:
        """The frames in which a hand is lowest. `places` says where the arms' joints are in them.

        Only a calibration tells how many degrees -100..100 are, so there is a frame for each likely scale.
        """
        frames = self.frames(key)
        scales = [np.ones(len(JOINTS))]
        if units != "degrees":
            scales += [np.degrees(scales[0])] if may_be_radians(frames) else [_USUAL_RANGE * x for x in _OTHER_ARMS]
        arms = np.split(frames[:, places], len(places) // len(JOINTS), axis=1)
        return frames[sorted({hand_height(arm * scale).argmin() for arm in arms for scale in scales})].tolist()

    @cached_property
    def _alike(self) -> float:
        return _ALIKE * float(np.ptp(self.frames(STATE), axis=0).max())

    @cached_property
    def _starts(self) -> list[tuple[int, int]]:
        """The episodes that show a start, each with its first kept frame.

        A user may have cut the same reset from nearly all. Otherwise, one that has lost more than the others is none.
        """
        firsts = [(place, int(self.kept[place].argmax())) for place in self.whole]
        states = self.series[STATE]
        is_early = [_path(states[place][: frame + 1]) <= _MIDDLE * _path(states[place]) for place, frame in firsts]
        firsts = list(compress(firsts, is_early)) or firsts
        moved = np.array([np.ptp(states[place][: frame + 1], axis=0).max() for place, frame in firsts])
        return list(compress(firsts, moved <= np.quantile(moved, 0.25, method="lower") + self._alike))


def _path(states: NDArray) -> float:
    return float(np.abs(np.diff(states, axis=0)).max(axis=1).sum())


def _without_glitches(episodes: list[NDArray]) -> list[NDArray]:
    medians = [median_filter(values, _WINDOW, mode="mirror", axes=0) for values in episodes]
    most = _FALSE * np.ptp(np.concatenate(medians), axis=0)
    return [np.where(np.abs(raw - median) > most, median, raw) for raw, median in zip(episodes, medians, strict=True)]
