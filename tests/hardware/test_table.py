"""The hand stays above the table: in a trial, on the way to its start, and while it parks."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests import child, rig
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.data.so_arm import Scale
from topawr.hardware.calibration import read_calibration
from topawr.hardware.guard import Guard, Limits
from topawr.hardware.table import hand_height
from topawr.policies.card import describe, read_card
from topawr.policies.checkpoint import checkpoint_folder
from topawr.policies.entrants import load_entrant
from topawr.sim.tasks import TASKS
from topawr.sim.world import START_POSE, World, trial_layout
from topawr.trials.robots.simulator import SimStation
from topawr.trials.robots.units import Conversion

# Each is far below the table, and clear of the cube.
DOWN = {
    "straight down": [0, 35, 35, 20, 0, 5],
    "by the shoulder": [0, 100, 45, 75, 0, 5],
    "with a level hand": [0, 90, 10, -95, 0, 5],
    "with the open jaw below": [0, 70, 10, -80, 160, 100],
}


def floors(card, degrees_per_unit=1.0):
    return Conversion.of(card, np.ones(len(card.joints)) * degrees_per_unit).floors(card, Limits.table_margin)


def sent_heights(arm):
    return hand_height(np.column_stack([rig.goals(arm, joint) for joint in range(6)]))


@pytest.fixture
def card(camera_policy):
    return read_card(checkpoint_folder(camera_policy))


def test_the_height_is_that_of_the_simulated_hands_lowest_point():
    world, rng = World(TASKS["pick_cube"]), np.random.default_rng(0)
    model, data = world.model, world.data
    geoms = np.arange(model.body("wrist").geomadr[0] - 1, model.geom("moving_finger").id + 1)
    for pose in rng.uniform(*world.ranges, (200, 6)):
        world.reset(rng, pose)
        reach = (np.abs(data.geom_xmat[geoms, 6:]) * model.geom_size[geoms]).sum(axis=1)
        assert hand_height(pose) == pytest.approx((data.geom_xpos[geoms, 2] - reach).min(), abs=0.012)


def test_no_goal_is_under_the_floor_or_breaks_another_limit_and_the_other_joints_go_on():
    rng, (low, high) = np.random.default_rng(0), World(TASKS["pick_cube"]).ranges
    guard, heights = Guard(low, high, np.full(6, 100.0), Limits(), START_POSE, floor=0.02), []
    for wanted in rng.uniform(low, high, (40, 6)):
        for _ in range(70):
            before = guard.goal
            guard.limit(wanted, 0.05)
            heights.append(hand_height(guard.goal))
            assert np.abs(guard.goal - before).max() <= 5 + 1e-9
            assert (guard.goal.clip(low, high) == guard.goal).all()
        np.testing.assert_allclose(guard.goal[[0, 4, 5]], wanted[[0, 4, 5]])
    assert 0.02 <= min(heights) < 0.021


@pytest.mark.parametrize("way", DOWN)
def test_a_policy_that_drives_down_stops_at_the_simulated_table(way, card):
    def press(card):
        station = SimStation(card, 0, [])
        ticks = [station.act(np.array(DOWN[way], float)) for _ in range(100)]
        return ticks[-1].clamped, np.abs(station._world.load[:5]).max(), hand_height(station._world.pose)

    clamped, load, height = press(card)
    assert (clamped, load < 0.6, height) == (True, True, pytest.approx(0, abs=0.01))
    no_table = [[0.0, 90, 0, 0, 0, 0]]
    assert press(replace(card, lowest_poses={STATE: no_table, ACTION: no_table}))[1] > 0.8


def test_on_the_arm_neither_the_policy_nor_homing_nor_parking_presses_on_the_table(arm, card, camera_policy, tmp_path):
    # Between these two the hand swings through the vertical, 3 cm under the table.
    rest, start = [0, 0, 50, -20, 0, 5], [0, 0, 50, 94, 0, 5]
    arm.real_time = False
    with arm.lock:
        arm.world.reset(trial_layout(0, 0), np.array(rest, float))
    arm.advance(0)
    policy = rig.demanding(DOWN["straight down"], camera_policy, tmp_path / "policy", start_pose=start)
    words = ["--robot", rig.brisk(arm, rest_pose=rest), "--policy", policy, "--trials", 1, "--time-limit", 3.5]
    with child.Command("eval", *words, "--out", "log", "--yes", "--no-record", lines="f", arm=arm) as command:
        assert command.wait() == 0, command.errors
    (trial,) = rig.trials(tmp_path / "log")
    assert (trial["cause"], trial["ticks"]) == (None, 3.5 * rig.FPS)
    assert sent_heights(arm).min() == pytest.approx(floors(card)[0], abs=0.001)
    assert rig.goals(arm, 3).max() == pytest.approx(start[3], abs=0.2)
    np.testing.assert_allclose([rig.goals(arm, joint)[-1] for joint in range(5)], rest[:5], atol=0.2)
    rig.assert_within_limits(arm)


def test_an_arm_whose_demonstrations_stay_high_still_rises_from_its_rest_and_returns(arm, camera_policy, tmp_path):
    high = {STATE: [START_POSE.tolist()], ACTION: [START_POSE.tolist()]}
    policy = rig.demanding(DOWN["straight down"], camera_policy, tmp_path / "policy", lowest_poses=high)
    words = ["--robot", arm.profile, "--policy", policy, "--trials", 1, "--time-limit", 1, "--yes", "--no-record"]
    with child.Command("eval", *words, lines="f", arm=arm) as command:
        assert command.wait() == 0, command.errors
    assert sent_heights(arm)[rig.goals(arm, 1) > -60].min() == pytest.approx(hand_height(START_POSE) - 0.003, abs=0.002)
    rig.assert_parked(arm)


def test_an_older_card_gets_the_height_from_its_demonstrations_or_else_takes_the_bases(card, camera_policy, tmp_path):
    old = rig.as_first_released(shutil.copytree(checkpoint_folder(camera_policy), tmp_path / "old"))
    assert floors(load_entrant(old).card) == pytest.approx(floors(card), abs=0.003)
    (old / "topawr.json").write_text(json.dumps(json.loads((old / "topawr.json").read_text()) | {"root": "gone"}))
    assert floors(load_entrant(old).card) == pytest.approx([0.002])
    load_entrant(old, dataset=card.root)
    assert floors(load_entrant(old).card) == pytest.approx(floors(card), abs=0.003)


def test_two_real_arms_get_the_same_floors_in_degrees_and_in_minus_100_to_100(shared):
    dataset = open_dataset(str(shared / "datasets/bi_so101_v30_no_video"))
    demos, _ = load_demos(dataset, dataset.episodes[:10], [STATE, ACTION])
    arms = [read_calibration(shared / f"calibration/so101_follower_{name}.json") for name in "ab"]
    degrees, shares = (Scale.joined([arm.scale(units) for arm in arms]) for units in ("degrees", "range"))
    per_unit = shares.steps_per_unit / degrees.steps_per_unit
    in_range = [
        replace(demo, columns={key: (values / per_unit).clip(-100, 100) for key, values in demo.columns.items()})
        for demo in demos
    ]
    expected = floors(describe(dataset, demos))
    assert expected == pytest.approx([-0.038, -0.038], abs=0.005)
    assert floors(describe(dataset, in_range), per_unit) == pytest.approx(expected, abs=0.003)
