"""A policy still goes to the same places after the arm has been calibrated again."""

import json
from pathlib import Path

import numpy as np
import pytest

import topawr
from tests import child, rig, tiny
from topawr.data.demos import ACTION
from topawr.data.provenance import Provenance
from topawr.data.so_arm import JOINTS, Scale
from topawr.hardware.calibration import Calibration, moved_stops, moved_zero, read_calibration
from topawr.support.errors import TopawrError
from topawr.training.data import gather
from topawr.training.recipe import DatasetOptions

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


def test_one_sweep_that_was_cut_short_does_not_hide_the_arm(shared):
    now = read_calibration(shared / "calibration/so101_follower_a.json")
    then = earlier(now.joints)
    then["shoulder_pan"]["range_max"] -= 600
    assert moved_stops(Calibration(Path(), then), now) == ["shoulder_pan"]
    assert moved_zero(Calibration(Path(), then), now)[4] == pytest.approx(700 * 360 / 4095)


def test_policies_of_two_calibrations_are_not_driven_by_one(arm, camera_policy):
    then = earlier(json.loads(arm.calibration_file.read_text()))
    policies = [camera_policy, rig.demanding(GOAL, camera_policy, Path("old"), calibrations=[then])]
    with pytest.raises(TopawrError, match="another calibration than the first"):
        topawr.evaluate(arm.profile, 1, policies, yes=True)
    assert not arm.bus.log


def test_recordings_of_two_calibrations_train_on_the_same_raw_angles(shared):
    now = read_calibration(shared / "calibration/so101_follower_a.json").joints
    main, extra = tiny.copy("main"), tiny.copy("extra")
    Provenance("range", [then := earlier(now)]).save(extra)
    with pytest.raises(TopawrError, match="in range, not degrees"):
        gather(DatasetOptions(str(main), extra=[str(extra)], units="degrees"), labelled=False)
    Provenance("degrees", [now]).save(main)
    sources, _ = gather(DatasetOptions(str(main), extra=[str(extra)]), labelled=False)
    recorded, converted = (source.demos[0].columns[ACTION] for source in sources)
    np.testing.assert_allclose(raw(now, "degrees", converted), raw(then, "range", recorded), atol=0.01)
