import json

import numpy as np
import pytest

import topawr
from tests import child, rig
from topawr.data import so_arm as joints
from topawr.sim.world import START_POSE
from topawr.support import workspace
from topawr.support.errors import TopawrError


def test_a_trained_camera_policy_runs_over_the_serial_port(arm, camera_policy):
    words = ["--robot", "so100", "--port", arm.link, "--trials", 2, "--time-limit", 1, "--policy", camera_policy]
    with child.Command("eval", *words, "--judge", "scene", "--yes", "--json", arm=arm) as command:
        assert command.wait() == 0, command.errors
    (tally,) = command.result["policies"]
    assert (tally["trials"], tally["successes"], command.result["simulated"]) == (2, 0, True)
    assert tally["interval"] == pytest.approx([0, 0.8419], abs=1e-4)
    assert (tally["ticks"], tally["missed_ticks"]) == (2 * rig.FPS, 0)
    rig.assert_within_limits(arm)


def test_by_default_trials_keep_to_the_demonstrations_speed_and_parking_is_slower(arm, camera_policy, tmp_path):
    rig.brisk(arm, limits={"rehearsal_margin": 10_000})
    start = [0, -90, 80, 80, 0, 2]
    policy = rig.demanding([1000, *start[1:]], camera_policy, tmp_path / "p", top_speed=[56.0] * 6, start_pose=start)
    words = ["--robot", arm.profile, "--trials", 1, "--time-limit", 0.6, "--policy", policy, "--yes", "--no-record"]
    with child.Command("eval", *words, lines="f", arm=arm) as command:
        assert command.wait() == 0, command.errors
    speeds = np.diff(rig.goals(arm, 0)) * rig.FPS
    assert (speeds.max(), speeds.min()) == pytest.approx((1.25 * 56, -40), abs=2.5)


def test_minus_100_to_100_needs_the_recording_arms_calibration(arm, camera_policy, shared, tmp_path):
    goal = np.array([20, -60, 45, 75, 30, 5.0])
    policy = rig.demanding(goal, camera_policy, tmp_path / "policy", units="range")
    with pytest.raises(TopawrError, match="--recorded-with"):
        topawr.evaluate(arm.profile, policy=policy, yes=True)
    assert not arm.bus.log

    words = ["--robot", arm.profile, "--trials", 1, "--time-limit", 1.5, "--policy", policy, "--yes", "--no-record"]
    with child.Command(
        "eval", *words, "--recorded-with", shared / "calibration/so101_follower_b.json", lines="f", arm=arm
    ) as command:
        assert command.wait() == 0, command.errors
    # That arm's wrist roll spans a whole turn, so 30 of 100 is 54 degrees.
    assert rig.goals(arm, 4).max() == pytest.approx(54, abs=0.2)


@pytest.mark.parametrize(
    ("card", "options", "message"),
    [
        ({"joint_names": [f"main_{joint}" for joint in joints.JOINTS]}, {}, "another zero"),
        ({"joint_names": [*joints.KEYS, *joints.KEYS]}, {}, "12 joints"),
        ({}, {"units": "range"}, "known to be in degrees"),
        ({"units": "degree"}, {}, "units: Input should be 'degrees', 'range' or 'radians'"),
        ({}, {"yes": False}, "no terminal"),
    ],
)
def test_it_refuses_before_anything_moves(card, options, message, arm, camera_policy, tmp_path):
    policy = rig.demanding(START_POSE, camera_policy, tmp_path / "policy", **card)
    with pytest.raises(TopawrError, match=message):
        topawr.evaluate(arm.profile, policy=policy, **{"yes": True} | options)
    assert not arm.bus.log


def test_a_policy_that_reads_the_simulators_state_cannot_run_on_an_arm(arm, state_policy):
    with pytest.raises(TopawrError, match="which an arm does not have"):
        topawr.evaluate(arm.profile, policy=state_policy, yes=True)


def test_a_simulated_policy_is_never_the_default_for_a_real_arm(camera_policy, recorded):
    workspace.remember("policy", camera_policy, "me/cubes", recorded, simulated=True)
    with pytest.raises(TopawrError, match="none here was trained on real"):
        topawr.evaluate("so100", yes=True)


def test_only_values_beyond_100_show_the_units(shared):
    assert joints.evident_units(np.array([[99.0, -100, 0, 0, 0, 100]])) is None
    assert joints.evident_units(np.array([[0.0, -104, 0, 0, 0, 0]])) == "degrees"


def test_our_scale_is_the_drivers(shared):
    from lerobot.motors import MotorCalibration
    from lerobot.robots.so_follower import SO100Follower, SO100FollowerConfig

    calibration = json.loads((shared / "calibration/so101_follower_a.json").read_text())
    steps = np.array([900, 3000, 2000, 1500, 4000, 3000])
    for units in joints.LEROBOT_UNITS:
        bus = SO100Follower(SO100FollowerConfig(port="unused", use_degrees=units == "degrees")).bus
        bus.calibration = {joint: MotorCalibration(**entry) for joint, entry in calibration.items()}
        theirs = list(bus._normalize(dict(enumerate(steps.tolist(), 1))).values())
        np.testing.assert_allclose(joints.Scale.of(calibration, units).from_steps(steps), theirs)
