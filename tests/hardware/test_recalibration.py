"""A policy still goes to the same places after the arm has been calibrated again."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests import child, rig
from topawr.data.so_arm import JOINTS, Scale
from topawr.hardware.calibration import Calibration, moved_zero, read_calibration

GOAL = np.array([20, -55, 45, 70, 30, 15.0])
# In steps: the arm was held in another middle pose, and its joints were swept a little differently.
HOMING, LOW, HIGH = np.array([[300, -150, 90, -400, 700, 55], [80, 0, -20, 60, 0, 0], [0, -120, 0, 60, 0, -100]])


def earlier(calibration):
    return {
        joint: entry
        | {
            "homing_offset": int(entry["homing_offset"] + HOMING[n]),
            "range_min": int(entry["range_min"] + LOW[n] - HOMING[n] * (joint != "wrist_roll")),
            "range_max": int(entry["range_max"] + HIGH[n] - HOMING[n] * (joint != "wrist_roll")),
        }
        for n, (joint, entry) in enumerate(calibration.items())
    }


def raw(calibration, units, pose):
    """The angles of the servos' own encoders, which no calibration changes."""
    return Scale.of(calibration, units).to_steps(pose) + [calibration[joint]["homing_offset"] for joint in JOINTS]


@pytest.mark.parametrize(("units", "is_noted"), [("degrees", False), ("range", True)])
def test_the_servos_go_to_the_same_raw_angles(arm, camera_policy, units, is_noted):
    now = json.loads(arm.calibration_file.read_text())
    Path("old.json").write_text(json.dumps(then := earlier(now)))
    noted, flags = ({"calibrations": [then]}, []) if is_noted else ({}, ["--recorded-with", "old.json"])
    policy = rig.demanding(GOAL, camera_policy, Path("policy"), units=units, **noted)
    words = "run", "--robot", arm.profile, "--time-limit", 1.5, "--policy", policy, "--yes"
    wanted = raw(then, units, GOAL)
    assert np.abs(wanted - raw(now, units, GOAL)).max() > 500
    with child.Command(*words, *flags, arm=arm) as command:
        assert command.wait() == 0, command.errors
    sent = raw(now, "degrees", np.column_stack([rig.goals(arm, joint) for joint in range(len(JOINTS))]))
    assert np.abs(sent - wanted).max(axis=1).min() < 1.5


def test_another_real_arm_is_not_taken_for_this_one(shared):
    one, other = (read_calibration(shared / f"calibration/so101_follower_{name}.json") for name in "ab")
    assert moved_zero(one, other) is moved_zero(other, one) is None
    assert not moved_zero(one, one).any()
    assert moved_zero(Calibration(Path(), earlier(one.joints)), one)[0] == pytest.approx(40 * 360 / 4095)
