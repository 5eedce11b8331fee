"""The operator's flow, in a real pseudo-terminal."""

import json

import cv2
import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

import topawr
from tests import child, rig
from topawr.hardware import guard
from topawr.sim import servos
from topawr.sim.world import START_POSE

LEFT, RIGHT = (START_POSE + np.array([pan, 0, 0, 0, 0, 0]) for pan in (-25, 25))


def start(arm, *more):
    words = ["eval", "--robot", arm.profile, "--out", "log", "--json", "--time-limit", 3600]
    return child.Command(*words, *more, terminal=True, arm=arm)


def test_two_policies_blind_with_partial_credit_a_redo_a_quit_and_a_rerun(arm, camera_policy, tmp_path):
    policies = [
        rig.demanding(goal, camera_policy, tmp_path / name) for goal, name in ((LEFT, "alpha"), (RIGHT, "omega"))
    ]
    words = ["--trials", 2, "--policy", policies[0], "--policy", policies[1]]
    log, seen = tmp_path / "log", []

    def trial(command, number, answer):
        command.expect(f"Trial {number} of 4.")
        command.expect("[Enter] start")
        command.until((log / "view.jpg").exists)
        assert abs(arm.world.pose[0]) < 3  # it waits at the start pose
        command.expect("quit", then="\n")
        command.until(lambda: abs(arm.world.pose[0]) > 15)
        seen.append(int(arm.world.pose[0] > 0))
        command.expect("Any key ends", then="x")
        command.expect("[2] lifted it")
        command.expect("redo", then=answer)

    with start(arm, *words) as command:
        command.expect("out of the way?")
        assert not arm.bus.log
        command.expect("[y/n]", then="y")
        blind_from = len(command.screen)
        trial(command, 1, "r")
        plan = json.loads((log / "plan.json").read_text())
        trial(command, 1, "s\n")  # the stray Enter must not start the next trial
        trial(command, 2, "2")
        command.expect("Trial 3 of 4.")
        command.expect("quit", then="q")
        assert command.wait() == 3
    blind = command.screen[blind_from:]
    assert "2 trials are saved" in blind
    assert "alpha" not in blind
    assert "omega" not in blind
    assert command.result["comparisons"][0]["p"] is None
    assert cv2.imread(str(log / "view.jpg")).shape == (360, 3 * 480, 3)
    rig.assert_parked(arm)

    with start(arm, *words) as command:
        command.expect("[y/n]", then="y")
        trial(command, 3, "f")
        trial(command, 4, "s")
        assert command.wait() == 0
    assert seen[1:] == plan["order"][0] + plan["order"][1]
    tallies = command.result["policies"]
    assert [sum(tally[key] for tally in tallies) for key in ("trials", "successes", "score", "repeats")] == [
        4,
        2,
        2.5,
        1,
    ]

    rollouts = LeRobotDataset("me/rollouts", root=log / "rollouts", video_backend="pyav")
    lasts = [rollouts[episode["dataset_to_index"] - 1] for episode in rollouts.meta.episodes]
    assert [trial["episode"] for trial in rig.trials(log)] == [None, 0, 1, 2, 3]
    assert [(float(frame["next.success"]), float(frame["next.reward"])) for frame in lasts] == [
        (1, 1),
        (0, 0.5),
        (0, 0),
        (1, 1),
    ]


def test_a_held_arm_is_released_only_when_the_operator_supports_it(arm, camera_policy, tmp_path):
    policy = rig.demanding(RIGHT, camera_policy, tmp_path / "policy")
    with start(arm, "--policy", policy, "--yes", "--no-record") as command:
        command.expect("quit", then="\n")
        command.expect("Running")
        arm.bus.faults.alarms[3] = guard.OVERLOAD
        command.expect("elbow_flex is overloaded")
        command.expect("Support the arm")
        arm.bus.faults.mute = {1}
        arm.bus.servos[2].registers[servos.CELSIUS] = 66
        command.expect("elbow_flex is at 66 °C")
        arm.bus.faults.mute = set()
        assert all(rig.torque(arm))
        command.expect("now", then="\n")
        assert command.wait() == 3
    assert not any(rig.torque(arm))
    assert command.screen.count("°C") == 1


@pytest.mark.parametrize("how", ["ctrl-c", "hang up"])
def test_the_terminals_own_signals_park(how, arm, camera_policy, tmp_path):
    with start(arm, "--policy", rig.demanding(RIGHT, camera_policy, tmp_path / "policy"), "--yes") as command:
        command.expect("quit", then="\n")
        command.until(lambda: arm.world.pose[0] > 15)
        command.expect("Running", then="\x03" if how == "ctrl-c" else "")
        if how == "hang up":
            command.hang_up()
        else:  # only the operator knows whether the policy made them press it
            command.expect("redo", then="f")
        assert command.wait() == 3
    rig.assert_parked(arm)
    assert rig.trials(tmp_path / "log")[-1]["outcome"] == ("failure" if how == "ctrl-c" else "repeat")
    assert command.result["policies"][0]["repeats"] == (how == "hang up")


def test_a_push_after_the_trial_is_not_blamed_on_the_policy(arm, camera_policy, tmp_path):
    with start(arm, "--policy", rig.demanding(RIGHT, camera_policy, tmp_path / "policy"), "--yes") as command:
        command.expect("quit", then="\n")
        command.expect("Running", then="x")
        command.expect("redo")
        arm.bus.faults.alarms[2] = guard.OVERLOAD
        command.expect("leave it holding", then="q")
        command.expect("redo", then="s")
        assert command.wait() == 3
    assert command.result["policies"][0]["successes"] == 1
    assert all(rig.torque(arm))


def test_units_are_asked_for_once_and_a_no_moves_nothing(arm, camera_policy, tmp_path):
    policy = rig.demanding(RIGHT, camera_policy, tmp_path / "policy", units=None)
    with pytest.raises(topawr.TopawrError, match=r"units .* are unknown"):
        topawr.evaluate(arm.profile, policy=policy, yes=True)
    with start(arm, "--policy", policy) as command:
        command.expect("I don't know", then="d")
        command.expect("[y/n]", then="n")
        assert command.wait() == 2
    assert json.loads((policy / "topawr.json").read_text())["units"] == "degrees"
    assert not arm.bus.log
