"""A virtual leader arm: six servos on a port of their own, moved by their motors or by a hand. It has no weight."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from topawr.data.so_arm import GRIPPER, JOINTS, ROLL, Pose, Scale
from topawr.hardware.leader_check import VIRTUAL_SUFFIX
from topawr.sim import servos
from topawr.sim.port import VirtualPort

# Degrees a second, for the motors and for a hand.
_SPEED = 300.0
# A hand overpowers a motor whose torque limit is at most this, out of 1000.
_SOFT = 100
_STEPS = 4096
# As on a real pair, the calibrations differ: each range lies elsewhere, and the trigger's is shorter than the jaw's.
_SHIFTS, _HOMING_OFFSETS, _TRIGGER = (130, -210, 95, -160, 20, -75), (-1971, 634, -308, 1502, -940, 221), 0.7


class VirtualLeader:
    def __init__(self, follower_link: Path, follower: Mapping[str, Mapping[str, int]], pose: Pose) -> None:
        """`follower` is the calibration of the arm that it leads."""
        self.link = Path(f"{follower_link}{VIRTUAL_SUFFIX}")
        self.calibration_file = Path(f"{self.link}.json")
        self.calibration = {joint: _own_entry(number, follower[joint]) for number, joint in enumerate(JOINTS)}
        self.scale = Scale.of(self.calibration, "degrees")
        self.bus = servos.Bus(self.calibration)
        self.port = VirtualPort(self.link, self.bus)
        # Its wrist has no stop, so that angle may be past ±180°.
        self.pose = pose.copy()
        # Where a hand wants it. It moves the joints whose torque is off or soft.
        self.hand: Pose | None = None
        # Clear it for an SO-100's leader, whose motors turn without moving it.
        self.geared = True
        self.advance(0)

    def advance(self, seconds: float) -> None:
        driven = np.array([self.geared and servo.registers[servos.TORQUE] > 0 for servo in self.bus.servos])
        if self.hand is not None:
            driven &= np.array([servo.word(servos.TORQUE_LIMIT) > _SOFT for servo in self.bus.servos])
        steps = self.scale.to_steps(self.pose)
        # A servo goes by its encoder, and never through the encoder's end.
        to_go = np.array([servo.target for servo in self.bus.servos]) - (steps.round() % _STEPS)
        by_hand = self.pose if self.hand is None else self.hand
        wanted = np.where(driven, self.scale.from_steps(steps.round() + to_go), by_hand)
        moved = self.scale.to_steps(self.pose + (wanted - self.pose).clip(-_SPEED * seconds, _SPEED * seconds))
        steps = np.where(np.arange(len(JOINTS)) == ROLL, moved, moved.clip(self.scale.low, self.scale.high))
        self.pose = self.scale.from_steps(steps)
        for servo, position in zip(self.bus.servos, steps.round() % _STEPS, strict=True):
            servo.set_word(servos.POSITION, int(position))


def _own_entry(number: int, entry: Mapping[str, int]) -> dict[str, int]:
    if number == ROLL:  # LeRobot calibrates it as a full turn
        return {**entry, "homing_offset": _HOMING_OFFSETS[number], "range_min": 0, "range_max": _STEPS - 1}
    span = round((entry["range_max"] - entry["range_min"]) * (_TRIGGER if number == GRIPPER else 1))
    low = min(max(0, entry["range_min"] + _SHIFTS[number]), _STEPS - 1 - span)
    return {**entry, "homing_offset": _HOMING_OFFSETS[number], "range_min": low, "range_max": low + span}
