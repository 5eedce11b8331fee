"""`topawr eval` in its own process, on the virtual arm, with a policy that demands violations.

Each fault strikes in the second trial. What happened is read from the bus's own log.
"""

import gc
import re
import signal

import numpy as np
import pytest

from tests import child, lockstep, rig
from topawr.data.so_arm import GRIPPER
from topawr.hardware import guard
from topawr.sim import servos
from topawr.sim.world import REST_POSE, START_POSE

PAN, LIFT, ELBOW = 0, 1, 2


@pytest.fixture(scope="module")
def violent(camera_policy, tmp_path_factory):
    return rig.demanding(rig.VIOLENT, camera_policy, tmp_path_factory.mktemp("violent") / "policy")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def start(arm, policy, *more, trials=2, seconds=1.2, **options):
    words = ["eval", "--robot", arm.profile, "--policy", policy, "--trials", trials, "--time-limit", seconds]
    options = {"lines": "success\nfailure\n"} | options
    return child.Command(*words, "--out", "log", "--yes", "--json", "--no-record", *more, arm=arm, **options)


def swinging(arm):
    pan = rig.goals(arm, PAN)
    return len(pan) > 1 and pan[-1] > pan[-2] and 15 < pan[-1] < 60


def in_second_trial(command, arm, log):
    command.until(lambda: len(rig.trials(log)) == 1 and swinging(arm))


def outcomes(log):
    return [trial["outcome"] for trial in rig.trials(log)]


def pin(arm, joint):
    """As if a hand held the joint."""
    with arm.lock:
        arm.world.model.dof_frictionloss[joint] = 1000


def test_lost_corrupt_and_late_packets_are_retried_and_every_goal_is_clamped(arm, violent, log):
    arm.bus.faults.drop = 1  # during the check, too
    arm.bus.faults.delay_seconds = 1.6 * lockstep.REPLY_S
    with start(arm, violent) as command:
        for fault in ("drop", "corrupt", "delay"):
            sent = len(rig.goals(arm, PAN))
            command.until(lambda sent=sent: len(rig.goals(arm, PAN)) > sent + 8)
            setattr(arm.bus.faults, fault, 1)
        assert command.wait() == 0, command.errors
    assert (arm.bus.faults.drop, arm.bus.faults.corrupt, arm.bus.faults.delay) == (0, 0, 0)
    assert outcomes(log) == ["success", "failure"]
    (tally,) = command.result["policies"]
    assert tally["clamped_ticks"] == tally["ticks"] > 0
    assert rig.goals(arm, GRIPPER).min() == 0
    rig.assert_within_limits(arm)
    rig.assert_parked(arm)
    # With no leader arm, it went home by itself between the trials.
    pan = rig.goals(arm, PAN)
    assert np.count_nonzero(np.diff((pan > 20).astype(int)) == 1) == 2


PARKING = {
    "ctrl-c": lambda arm, command: command.signal(signal.SIGINT),
    "sigterm": lambda arm, command: command.signal(signal.SIGTERM),
    "sighup": lambda arm, command: command.signal(signal.SIGHUP),
    "overheat alarm": lambda arm, command: arm.bus.faults.alarms.update({3: guard.OVERHEAT}),
    "voltage alarm": lambda arm, command: arm.bus.faults.alarms.update({1: guard.VOLTAGE}),
    "hot servo": lambda arm, command: arm.bus.servos[LIFT].registers.__setitem__(servos.CELSIUS, 66),
    "dead camera": lambda arm, command: setattr(arm, "camera_on", False),
}


@pytest.mark.parametrize("fault", PARKING)
def test_it_parks_and_the_trial_is_repeated(fault, arm, violent, log):
    with start(arm, violent, seconds=2.5) as command:
        in_second_trial(command, arm, log)
        PARKING[fault](arm, command)
        assert command.wait() == 3, command.errors
    assert outcomes(log) == ["success", "repeat"]
    assert command.result["skipped"] == [2]
    rig.assert_within_limits(arm)
    rig.assert_parked(arm)
    # It retraced: the pan was back before the shoulder left the start pose. A straight line would mix them.
    pan, lift = rig.goals(arm, PAN), rig.goals(arm, LIFT)
    assert np.abs(pan[lift < START_POSE[LIFT] - 6]).max() < 5


def test_false_temperature_readings_and_a_fleeting_alarm_stop_nothing(arm, violent, log):
    arm.bus.faults.false_heat_every, arm.bus.faults.false_heat = 2, (70, 98)
    with start(arm, violent) as command:
        in_second_trial(command, arm, log)
        arm.bus.faults.alarms[3] = guard.OVERHEAT | guard.VOLTAGE
        sent = len(rig.goals(arm, PAN))
        command.until(lambda: len(rig.goals(arm, PAN)) > sent + 4)
        arm.bus.faults.alarms.clear()
        assert command.wait() == 0, command.errors
    assert outcomes(log) == ["success", "failure"]


HOLDING = {
    "overload": (lambda arm: arm.bus.faults.alarms.update({2: guard.OVERLOAD}), "failure"),
    "blocked joint": (lambda arm: pin(arm, PAN), "failure"),
    "lost servo": (lambda arm: arm.bus.faults.mute.add(4), "repeat"),
    "unplugged": (lambda arm: arm.unplug(), "repeat"),
}


@pytest.mark.parametrize("fault", HOLDING)
def test_it_holds_and_is_never_released_without_a_person(fault, arm, violent, log):
    strike, outcome = HOLDING[fault]
    with start(arm, violent, trials=3, seconds=1.6) as command:
        in_second_trial(command, arm, log)
        strike(arm)
        assert command.wait() == 3, command.errors
    assert outcomes(log) == ["success", outcome]
    assert "torque is still on" in command.errors
    rig.assert_within_limits(arm)
    rig.assert_holding(arm)


def test_a_second_ctrl_c_holds_and_the_next_run_takes_over_without_a_drop(arm, violent, log):
    with start(arm, violent) as command:
        in_second_trial(command, arm, log)
        command.signal(signal.SIGINT)
        command.until(lambda: "Parking" in command.errors)
        command.signal(signal.SIGINT)
        assert command.wait() == 3
    rig.assert_holding(arm)

    before = len(arm.bus.log)
    with start(arm, violent, lines="failure") as command:
        assert command.wait() == 0, command.errors
    since = list(arm.bus.log)[before:]
    last_goal = max(n for n, write in enumerate(since) if write.register == servos.GOAL)
    assert (servos.TORQUE, 0) not in [(write.register, write.value) for write in since[:last_goal]]
    assert outcomes(log) == ["success", "repeat", "failure"]
    pan = rig.goals(arm, PAN)  # out in each of the three trials, and never back to where it was held
    assert np.count_nonzero(np.diff((pan > 8).astype(int)) == 1) == 3
    assert command.result["policies"][0]["repeats"] == 1
    rig.assert_within_limits(arm)
    rig.assert_parked(arm)


def test_connecting_never_powers_a_servo_without_a_goal_where_it_stands(arm, violent):
    with start(arm, violent, trials=1, seconds=0.2) as command:
        assert command.wait() == 0, command.errors
    for joint in range(6):
        first = next(w for w in arm.bus.log if w.id == joint + 1 and w.register in (servos.GOAL, servos.TORQUE))
        assert first.register == servos.GOAL
        assert rig.goals(arm, joint)[0] == pytest.approx(REST_POSE[joint], abs=3)


def _nan_once_the_arm_moves():
    from topawr.policies.pilot import Pilot

    next_goal = Pilot.next_goal
    Pilot.next_goal = lambda *arguments: next_goal(*arguments) * np.nan


def test_a_nan_action_fails_the_trial_and_parks(arm, violent, log):
    with start(arm, violent, before=_nan_once_the_arm_moves) as command:
        assert command.wait() == 3
    assert outcomes(log) == ["failure"]
    rig.assert_within_limits(arm)
    rig.assert_parked(arm)


def test_an_arm_that_is_blocked_short_of_rest_is_not_dropped(arm, camera_policy, tmp_path):
    still = rig.demanding(START_POSE, camera_policy, tmp_path / "still")
    rig.brisk(arm, rest_pose=[15, *REST_POSE[1:].tolist()])
    pin(arm, PAN)
    with start(arm, still, trials=1, seconds=0.2) as command:
        assert command.wait() == 3
    assert "short of the rest pose" in command.result["stopped"]
    assert all(rig.torque(arm))


def test_closed_input_parks(arm, violent, log):
    with start(arm, violent, seconds=0.5, lines="success\n") as command:
        assert command.wait() == 3
    assert outcomes(log) == ["success", "repeat"]
    rig.assert_parked(arm)


def _crash_in_the_second_trial():
    from topawr.policies.planner import Checkpoint

    plan, plans = Checkpoint.plan, []

    def crashing(self, histories, *more):
        plans.extend(histories)
        return 1 / 0 if plans.count(1) == 2 else plan(self, histories, *more)  # a trial's seed is its position

    Checkpoint.plan = crashing


def test_any_exception_parks(arm, violent, log):
    with start(arm, violent, before=_crash_in_the_second_trial) as command:
        assert command.wait() == 1
    assert "ZeroDivisionError" in command.errors
    assert outcomes(log) == ["success", "repeat"]
    rig.assert_within_limits(arm)
    rig.assert_parked(arm)


def _announce_inferences():
    from topawr.policies.planner import Checkpoint

    plan = Checkpoint.plan
    Checkpoint.plan = lambda *arguments: print("inference", flush=True) or plan(*arguments)


def test_the_slow_first_inferences_are_over_before_the_arm_moves(arm, violent):
    with start(arm, violent, trials=1, seconds=0.5, before=_announce_inferences) as command:
        command.until(lambda: arm.bus.log)
        assert command.errors.count("inference") >= 3


def _count_collectable_objects():
    from topawr.policies.planner import Checkpoint

    plan = Checkpoint.plan

    def counting(self, *arguments):
        print(f"collectable {len(gc.get_objects())}", flush=True)
        return plan(self, *arguments)

    Checkpoint.plan = counting


def test_while_the_arm_moves_the_garbage_collector_passes_over_what_was_loaded(arm, violent):
    with start(arm, violent, trials=1, seconds=0.2, before=_count_collectable_objects) as command:
        assert command.wait() == 0, command.errors
    warming_up, *_, moving = map(int, re.findall(r"collectable (\d+)", command.errors))
    assert moving < warming_up / 10


def test_the_grippers_overload_only_eases_the_grip(arm, camera_policy, log, tmp_path):
    squeezing = rig.demanding(
        np.append(START_POSE[:GRIPPER], -500), camera_policy, tmp_path / "p", start_pose=[0, -60, 45, 75, 0, 60]
    )
    with start(arm, squeezing, trials=1, seconds=2) as command:
        command.until(lambda: arm.world.pose[GRIPPER] > 57)
        pin(arm, GRIPPER)
        command.until(lambda: rig.goals(arm, GRIPPER)[-1] < 30)
        arm.bus.faults.alarms[6] = guard.OVERLOAD
        assert command.wait() == 0, command.errors
    assert outcomes(log) == ["success"]
    assert 0 < arm.world.pose[GRIPPER] - rig.goals(arm, GRIPPER)[-1] < 3
    rig.assert_within_limits(arm)
