"""Two virtual arms on two serial ports, and a policy trained on the joints of a real two-arm recording."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import topawr
from benchmarks.two_arms import with_pictures
from tests import child, rig
from tests.hardware.test_doctor import faults, install, plug_in  # noqa: F401
from topawr.data import so_arm as joints
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, feature_names, read_columns
from topawr.data.so_arm import TWO_ARMS
from topawr.hardware import guard
from topawr.hardware.calibration import read_calibration
from topawr.hardware.profile import load_rig
from topawr.policies.card import read_card
from topawr.sim import servos
from topawr.sim.server import VirtualArm
from topawr.sim.tasks import TASKS
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError
from topawr.trials.robots.units import conversion

BOTH = "bi_so_follower"
PAN, LIFT = 0, 1
# The left arm is asked for far too much. The right one turns the other way, and ends sooner.
GOAL = np.concatenate([rig.VIOLENT, START_POSE + np.array([-50, 5, -10, -20, 30, 25])])


@pytest.fixture(scope="module")
def trained(made_once, shared):
    def make(out):
        data = with_pictures(shared / "datasets/bi_so101_v30_no_video", out.with_name("data"), episodes=1, every=500)
        dataset = {"repo_id": data, "simulated": False}
        settings = "weighting.method=uniform", "backbone=null", "batch_size=2"
        topawr.train("awr_sim_camera", *settings, steps=1, dataset=dataset, output_dir=out)

    return made_once("two_arms", make)


@pytest.fixture(scope="module")
def policy(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_arms") / "policy"
    return rig.demanding(GOAL, trained, folder, start_pose=[*START_POSE, *START_POSE], fps=rig.FPS)


@pytest.fixture
def pair(arm, tmp_path):
    with VirtualArm(TASKS["pick_cube"], tmp_path / "right") as right:
        right.camera_fps = arm.camera_fps
        yield rig.Pair(arm, right)


def start(pair, policy, *more, **options):
    words = ["eval", "--robot", BOTH, "--port", pair.ports, "--policy", policy, "--trials", 1, "--time-limit", 1.2]
    return child.Command(*words, "--out", "log", "--yes", "--json", *more, arm=pair, lines="failure\n", **options)


def swinging(pair):
    pan = rig.goals(pair.left, PAN)
    return len(pan) > 0 and pan[-1] > 20


def test_the_card_of_a_real_two_arm_recording_says_what_the_joints_are(trained):
    card = read_card(trained / "checkpoints/last/pretrained_model")
    assert (card.joints, card.joint_names, card.units) == (TWO_ARMS, TWO_ARMS.keys, "degrees")
    assert (card.start_pose[1], card.start_pose[7]) == pytest.approx((-78, -104), abs=2)


def test_each_arm_gets_its_own_joints_within_the_limits(pair, policy, tmp_path):
    with start(pair, policy) as command:
        assert command.wait() == 0, command.errors
    assert command.result["simulated"]
    for arm in pair.arms:
        rig.assert_within_limits(arm)
        rig.assert_parked(arm)
    rollouts = open_dataset(str(tmp_path / "log/rollouts"))
    assert [feature_names(rollouts, key) for key in (STATE, ACTION)] == [TWO_ARMS.keys] * 2
    left, right = TWO_ARMS.split(read_columns(rollouts.episodes[0], [STATE])[STATE][-1])
    assert left[PAN] == pytest.approx(110, abs=3)
    np.testing.assert_allclose(right, GOAL[6:], atol=3)
    # They went back along one path: at each tick both were where they had been together on the way out.
    together = np.column_stack([rig.goals(arm, PAN) for arm in pair.arms])
    np.testing.assert_allclose(together[:, 1], -together[:, 0].clip(max=50), atol=4)


def heat(arm):
    arm.bus.faults.alarms[3] = guard.OVERHEAT


def overload(arm):
    arm.bus.faults.alarms[2] = guard.OVERLOAD


def overload_while_the_other_overheats(pair, command):
    heat(pair.left)
    command.until(lambda: "Parking" in command.errors)
    overload(pair.right)


# What strikes, what is said, how both arms end, and the trial's outcome.
FAULTS = {
    "heat": (lambda pair, _: heat(pair.right), "Right arm: elbow_flex is overheating", rig.assert_parked, "repeat"),
    "overload": (lambda pair, _: overload(pair.right), "Right arm: shoulder_lift", rig.assert_holding, "failure"),
    "unplugged": (lambda pair, _: pair.left.unplug(), "Left arm: A servo does not", rig.assert_holding, "repeat"),
    "both": (overload_while_the_other_overheats, "Right arm: shoulder_lift", rig.assert_holding, "repeat"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_on_one_arm_stops_both(fault, pair, policy, tmp_path):
    strike, message, assert_ended, outcome = FAULTS[fault]
    with start(pair, policy, "--no-record") as command:
        command.until(lambda: swinging(pair))
        strike(pair, command)
        assert command.wait() == 3, command.errors
    assert message in command.errors
    assert [trial["outcome"] for trial in rig.trials(tmp_path / "log")] == [outcome]
    for arm in pair.arms:
        rig.assert_within_limits(arm)
        assert_ended(arm)
    if fault == "overload":
        assert rig.goals(pair.left, PAN).max() < 45  # the sound arm stopped too


def _nan_for_the_right_arm():
    from topawr.policies.pilot import Pilot

    Pilot.next_goal = lambda *_: np.concatenate([GOAL[:6], np.full(6, np.nan)])


def test_a_nan_for_one_arm_moves_neither_and_one_blocked_arm_keeps_both_powered(pair, policy):
    rig.brisk(pair.right, rest_pose=[15, *rig.REST_POSE[1:].tolist()])
    pair.right.world.model.dof_frictionloss[PAN] = 1000
    with start(pair, policy, "--no-record", before=_nan_for_the_right_arm) as command:
        assert command.wait() == 3, command.errors
    assert "not a number" in command.errors
    assert "right_shoulder_pan stopped" in command.errors
    assert np.abs(rig.goals(pair.left, PAN)).max() < 1
    assert all(rig.torque(pair.left) + rig.torque(pair.right))


def _unplug_after_the_checks():
    from topawr.hardware.arms import Arms

    connect = Arms.connect

    def connecting(arms):
        Path("right").unlink()
        connect(arms)

    Arms.connect = connecting


def test_no_arm_is_powered_unless_both_answer(pair, policy):
    with start(pair, policy, "--no-record", before=_unplug_after_the_checks) as command:
        assert command.wait() == 3, command.errors
    assert "Right arm" in command.result["stopped"]
    assert not pair.left.bus.log


def test_doctor_only_reads_and_names_the_side(pair, policy, camera_policy):
    result = topawr.doctor(BOTH, port=pair.ports, policy=policy)
    assert (result.ok, result.port, list(result.servos)) == (True, pair.ports, TWO_ARMS.names), faults(result)
    pair.right.bus.servos[LIFT].registers[servos.CELSIUS] = 64
    with pytest.raises(TopawrError, match="Right arm: shoulder_lift is at 64"):
        topawr.evaluate(BOTH, policy=policy, port=pair.ports, yes=True)
    with pytest.raises(TopawrError, match="Use --robot bi_so_follower"):
        topawr.evaluate(pair.left.profile, policy=policy, yes=True)
    with pytest.raises(TopawrError, match="moves one arm"):
        topawr.evaluate(BOTH, policy=camera_policy, port=pair.ports, yes=True)
    assert not pair.left.bus.log
    assert not pair.right.bus.log


def test_the_sides_are_found_by_their_calibrations_and_swapped_ports_are_refused(install, plug_in):  # noqa: F811
    install("so101_follower_b", "robots/so_follower/alone.json")  # from when it worked by itself
    install("so101_follower_a", "robots/so_follower/pair_left.json")
    install("so101_follower_b", "robots/so_follower/pair_right.json")
    install("so101_leader", "teleoperators/so_leader/pair_left.json")
    right, _, left = map(plug_in, ("so101_follower_b", "so101_leader", "so101_follower_a"))
    result = topawr.doctor(BOTH, yes=True)
    assert (result.ok, result.port) == (True, f"{left.link},{right.link}"), faults(result)
    swapped = topawr.doctor(BOTH, port=f"{right.link}, {left.link}").summary()
    assert "FAIL  left calibration: This is the right arm's port" in swapped
    right.unplug()
    assert "Cannot tell which port has the right arm: none" in faults(topawr.doctor(BOTH))


@pytest.mark.parametrize(
    ("text", "ports", "message"),
    [
        ("base: bi_so_follower", "a", "--port LEFT,RIGHT"),
        ("base: bi_so_follower", "a,./a", "Both arms have the port"),
        ("base: bi_so_follower\nport: a", None, "one port for two arms"),
        ("base: bi_so_follower\nleft: {rest_pose: [0, 0]}", None, "each of six joints"),
        ("base: so101\nleft: {port: a}", None, "which is one arm"),
    ],
)
def test_a_profile_that_mixes_up_one_arm_and_two_is_refused(text, ports, message, tmp_path):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(TopawrError, match=message):
        load_rig("rig.yaml", ports)


def test_each_sides_calibration_counts_from_the_profiles_folder(tmp_path):
    (tmp_path / "rigs").mkdir()
    (tmp_path / "rigs/mine.yaml").write_text("base: bi_so_follower\nid: pair\nright: {calibration: b.json}")
    left, right = map(load_rig("rigs/mine.yaml", "a,b").of_side, TWO_ARMS.sides)
    assert (left.port, left.id, right.port, right.calibration) == ("a", "pair_left", "b", str(Path("rigs/b.json")))


def test_joints_in_another_order_and_units_reach_the_right_arm(trained, shared):
    card = read_card(trained / "checkpoints/last/pretrained_model")
    numbered = [f"motor_{n}" for n in range(12)]
    card = replace(card, joint_names=numbered, input_names={STATE: numbered}, units=None)
    card = card.stating("range", [*TWO_ARMS.names[6:], *TWO_ARMS.names[:6]])
    files = [shared / f"calibration/so101_follower_{name}.json" for name in "ab"]
    units = conversion(card, load_rig(BOTH, None), list(map(read_calibration, files)), ",".join(map(str, files)))
    values = np.arange(12.0) + 20
    parts = TWO_ARMS.split(units.action.to_degrees(values))
    for file, shares, degrees in zip(files, (values[6:], values[:6]), parts, strict=True):
        arm = read_calibration(file)
        np.testing.assert_allclose(degrees, arm.scale().from_steps(arm.scale("range").to_steps(shares)))


def test_two_arms_from_before_mid_2025_have_another_zero():
    assert (joints.has_old_zero(TWO_ARMS.names), joints.has_old_zero(TWO_ARMS.keys)) == (True, False)
