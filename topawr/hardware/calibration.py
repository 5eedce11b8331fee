"""Finds the arm's calibration among LeRobot's files, and keeps its rest pose."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topawr.data.hub import lerobot_home
from topawr.data.so_arm import JOINTS, ROLL, STEPS_PER_DEGREE, TWO_ARMS, Pose, Scale, Units
from topawr.hardware.profile import Rig
from topawr.hardware.survey import Servo
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import write_json

_FOLLOWER_FOLDERS = ("so_follower", "so100_follower", "so101_follower")
_IN_THE_SERVO = ("homing_offset", "range_min", "range_max")
# Degrees. A joint rests against its stop, which may lie a little outside the range that was swept.
_RANGE_SLACK = 4
# Degrees. Two sweeps of one joint put its middle this near. On another arm, several joints differ by more.
_SAME_ARM = 20
_STEPS = 4096
_CALIBRATE = "Run `lerobot-calibrate --robot.type=so101_follower --robot.port=PORT --robot.id=NAME`."


@dataclass(frozen=True)
class Calibration:
    path: Path
    # LeRobot's fields, by joint.
    joints: dict[str, dict[str, int]]

    @property
    def side(self) -> str:
        """LeRobot ends the names of two arms' files with _left and _right. Any other has no side."""
        return next((side for side in TWO_ARMS.sides if self.path.stem.lower().endswith(f"_{side}")), "")

    def scale(self, units: Units = "degrees") -> Scale:
        return Scale.of(self.joints, units)

    def differences(self, servos: Mapping[str, Servo]) -> list[str]:
        return [
            f"{joint}'s {key} is {getattr(servo, key)} in the servo and {self.joints[joint][key]} in the file"
            for joint, servo in servos.items()
            for key in _IN_THE_SERVO
            if getattr(servo, key) != self.joints[joint][key]
        ]

    def rest_pose(self) -> Pose | None:
        with suppress(OSError, ValueError, KeyError):  # absent or damaged: it is recorded again
            return np.array([json.loads(self._rest_file.read_text())["degrees"][joint] for joint in JOINTS])
        return None

    def save_rest_pose(self, pose: Pose) -> None:
        write_json(self._rest_file, {"degrees": dict(zip(JOINTS, pose.round(2).tolist(), strict=True))})

    @property
    def _rest_file(self) -> Path:
        """Named by the calibration's content: a new calibration moves every joint's zero."""
        digest = hashlib.sha256(json.dumps(self.joints, sort_keys=True).encode()).hexdigest()[:16]
        return _root() / "topawr" / f"rest-{digest}.json"


def moved_stops(then: Calibration, now: Calibration) -> list[str]:
    """The joints whose stops are at other raw angles. A servo's raw angle is its reading plus its homing offset.

    No calibration changes those, unless a sweep was cut short. On another arm the servos are mounted at other angles.
    """
    old, new = then.scale(), now.scale()
    middles = _within_a_turn(_homing_change(then, now) + (old.low + old.high - new.low - new.high) / 2)
    have_moved = np.abs(middles) > _SAME_ARM * STEPS_PER_DEGREE
    return [JOINTS[joint] for joint in np.flatnonzero(have_moved) if joint != ROLL]  # the wrist's roll has no stops


def moved_zero(then: Calibration, now: Calibration) -> Pose | None:
    """What this arm reads `now` in the pose that was all zeros `then`. None if that was another arm."""
    if len(moved_stops(then, now)) > 1:
        return None
    return _within_a_turn(_homing_change(then, now) + then.scale().zero - now.scale().zero) / now.scale().steps_per_unit


def in_degrees(then: Sequence[Calibration], now: Sequence[Calibration], units: Units) -> tuple[Pose, Pose]:
    """How values that were recorded `then` become the degrees of `now`: a factor, and what is added after it.

    On another arm, the middles of the joints' ranges are taken to agree.
    """
    factors, zeros = [], []
    for old, new in zip(then, now, strict=True):
        factor, zero = old.scale(units).steps_per_unit / new.scale().steps_per_unit, moved_zero(old, new)
        factors.append(np.ones_like(factor) if zero is None and units == "degrees" else factor)
        zeros.append(np.zeros_like(factor) if zero is None else zero)
    return np.concatenate(factors), np.concatenate(zeros)


def _homing_change(then: Calibration, now: Calibration) -> Pose:
    return np.array([then.joints[joint]["homing_offset"] - now.joints[joint]["homing_offset"] for joint in JOINTS])


def _within_a_turn(steps: Pose) -> Pose:
    return (steps + _STEPS / 2) % _STEPS - _STEPS / 2


def read_calibration(path: Path) -> Calibration:
    """A follower's calibration, in LeRobot's present format."""
    calibration = read_either(path)
    # The file's own name counts before its folder's, and a name with both words says nothing.
    names = [name.lower() for name in (path.stem, path.parent.name)]
    telling = next((name for name in names if ("leader" in name) != ("follower" in name)), "")
    if "teleoperators" in path.parts or "leader" in telling:
        remedy = "Give the follower's, from LeRobot's calibration/robots folder."
        raise TopawrError(f"{path} is a leader arm's calibration.", remedy)
    return calibration


def find_calibration(rig: Rig, servos: Mapping[str, Servo], side: str = "") -> Calibration:
    """The profile's file, or else the follower's file that holds what the servos hold."""
    files = [file for folder in _FOLLOWER_FOLDERS for file in sorted(_root().glob(f"robots/{folder}/*.json"))]
    if side and not rig.calibration:
        # One arm often has several files: from when it worked alone, and as one of a pair.
        matches = {found.side: found for found in _readable(files) if found.side and not found.differences(servos)}
        if matches and side not in matches:
            (other,) = matches.values()
            raise TopawrError(
                f"This is the {other.side} arm's port: its servos match {other.path}.",
                "Swap the two ports, or leave them out so that they are found by themselves.",
            )
        files.sort(key=lambda file: not matches or file != matches[side].path)
    if rig.calibration:
        files = [Path(rig.calibration)]
    elif rig.id:
        files = [file for file in files if file.stem == rig.id]
    faults = []
    for file in files:
        try:
            calibration = read_calibration(file)
        except TopawrError as error:
            faults.append(error)
            continue
        differences = calibration.differences(servos)
        if not differences:
            return calibration
        remedy = f"It is another arm's, or this one was calibrated since. Name the right file, or: {_CALIBRATE}"
        faults.append(TopawrError(f"The servos do not match {file}: {differences[0]}.", remedy))
    for leader in leader_calibrations():
        if not leader.differences(servos):
            cause = f"This is the leader arm's port: its servos match {leader.path}."
            raise TopawrError(cause, "Give the follower's port with --port.")
    if len(faults) == 1:
        raise faults[0]
    which = f"named {rig.id}" if rig.id and not faults else "that matches these servos"
    remedy = _CALIBRATE.replace("NAME", rig.id or f"NAME_{side}") if side else _CALIBRATE
    raise TopawrError(f"{_root() / 'robots'} has no calibration {which}.", remedy)


def require_near_range(scale: Scale, steps: Pose) -> None:
    """A servo that is powered outside its range jumps to the range's end."""
    outside = np.maximum(scale.low - steps, steps - scale.high) / STEPS_PER_DEGREE
    if outside.max() > _RANGE_SLACK:
        raise TopawrError(
            f"{JOINTS[outside.argmax()]} stands {outside.max():.0f} degrees outside its calibrated range.",
            "Move it into the range by hand, or calibrate again through its whole travel.",
        )


def _root() -> Path:
    return Path(os.environ.get("HF_LEROBOT_CALIBRATION", lerobot_home() / "calibration")).expanduser()


def leader_calibrations() -> Iterator[Calibration]:
    return _readable(sorted(_root().glob("teleoperators/*/*.json")))


def _readable(files: Iterable[Path]) -> Iterator[Calibration]:
    for file in files:
        with suppress(TopawrError):
            yield read_either(file)


def read_either(path: Path) -> Calibration:
    """A follower's file or a leader's."""
    try:
        content = json.loads(path.read_bytes())
        if "motor_names" in content:
            cause = f"{path} is in LeRobot's old calibration format (before June 2025), which has another zero."
            raise TopawrError(cause, _CALIBRATE)
        joints = {j: {key: int(content[j][key]) for key in ("id", "drive_mode", *_IN_THE_SERVO)} for j in JOINTS}
    except (OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise TopawrError(f"Cannot read the calibration {path}: {detail}.", _CALIBRATE) from error
    for number, (joint, entry) in enumerate(joints.items(), 1):
        if entry["id"] != number or entry["drive_mode"] or not entry["range_min"] < entry["range_max"]:
            raise TopawrError(f"In {path}, {joint} has no range, another id, or is inverted.", _CALIBRATE)
    return Calibration(path, joints)
