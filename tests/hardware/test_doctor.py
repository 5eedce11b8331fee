import errno
import json
import os
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import topawr
from tests import child, rig
from topawr.hardware import guard, port, survey
from topawr.hardware.calibration import read_calibration
from topawr.policies.card import read_card
from topawr.sim import servos
from topawr.sim.server import VirtualArm
from topawr.sim.tasks import TASKS
from topawr.sim.world import REST_POSE
from topawr.support.errors import TopawrError


def faults(result):
    return " ".join(f"{finding.message} {finding.remedy}" for finding in result.findings if not finding.ok)


@pytest.fixture
def install(shared, tmp_path):
    """Puts one of the public calibration files where LeRobot keeps it."""

    def copy(name, place):
        target = tmp_path / "lerobot/calibration" / place
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(shared / f"calibration/{name}.json", target)

    return copy


@pytest.fixture
def plug_in(shared, tmp_path, monkeypatch, patient):
    """A virtual arm that holds one of those calibrations, and looks like a real one on USB."""
    arms, found = [], []
    monkeypatch.setattr(port.list_ports, "comports", lambda: [*found, SimpleNamespace(device="/dev/modem", vid=1)])

    def plug(name):
        calibration = json.loads((shared / f"calibration/{name}.json").read_text())
        arms.append(VirtualArm(TASKS["pick_cube"], tmp_path / name, calibration).__enter__())
        arms[-1].profile.unlink()
        found.append(SimpleNamespace(device=str(arms[-1].link), vid=0x1A86))
        return arms[-1]

    yield plug
    for arm in arms:
        arm.__exit__()


def test_a_healthy_rig_is_only_read(arm, camera_policy, cli):
    done = cli("doctor", "--robot", "so100", "--port", arm.link, "--policy", camera_policy, "--json")
    assert done.exit_code == 0, done.stdout
    assert json.loads(done.stdout)["servos"]["shoulder_lift"]["homing_offset"] == -873
    assert not arm.bus.log


@pytest.mark.parametrize(
    ("register", "value", "message"),
    [
        (servos.MODEL, 5, "not an STS3215"),
        (servos.FIRMWARE, 2, "firmware 2.10"),
        (servos.VOLTS, 30, "gets 3.0 V"),
        (servos.CELSIUS, 64, "64 °C"),
        (servos.RANGE_MIN, 1, "do not match"),
    ],
)
def test_a_servos_fault_is_named(register, value, message, arm):
    arm.bus.servos[2].registers[register] = value
    found = faults(topawr.doctor(rig.brisk(arm, cameras={})))
    assert message in found
    assert "elbow_flex" in found


@pytest.mark.parametrize(("fault", "count"), [("delay", 100), ("drop", 2), ("corrupt", 2)])
def test_servos_that_answer_late_or_on_a_later_try_are_found(fault, count, arm):
    setattr(arm.bus.faults, fault, count)
    found = survey.read_servos(str(arm.link))
    assert [servo.homing_offset for servo in found.values()] == [412, -873, 1290, -57, 96, 701]


def test_a_false_temperature_reading_is_neither_a_fault_nor_reported(arm):
    arm.bus.faults.false_heat_every, arm.bus.faults.false_heat = 2, (70, 98)
    result = topawr.doctor(rig.brisk(arm, cameras={}))
    assert result.ok, faults(result)
    assert {servo.celsius for servo in result.servos.values()} == {31}


def test_the_virtual_servos_give_isolated_false_temperatures_as_real_ones_do(arm):
    bus = servos.Bus(json.loads(arm.calibration_file.read_text()))
    readings = np.array([next(bus.receive(bytes.fromhex("ffff0104023f01b8")))[5] for _ in range(1200)])
    false = np.flatnonzero(readings != 31)
    assert (len(false), np.diff(false).min() > 1) == (10, True)
    assert 41 <= readings[false].min() < 62 <= readings[false].max() <= 98


def test_an_alarm_a_lost_servo_and_an_unpowered_bus(arm, monkeypatch):
    profile = rig.brisk(arm, cameras={})
    arm.bus.faults.alarms = {1: guard.OVERHEAT, 6: guard.OVERLOAD}
    arm.bus.faults.mute = {5}
    found = faults(topawr.doctor(profile))
    assert "No answer from wrist_roll (id 5)" in found
    assert "shoulder_pan reports an alarm: overheat" in found
    assert "gripper" not in found
    monkeypatch.setattr(survey, "_REPLY_S", 0.01)  # no answer will come
    arm.bus.faults.mute = {1, 2, 3, 4, 5, 6}
    assert "USB alone does not power" in faults(topawr.doctor(profile))


@pytest.mark.parametrize("fault", ["drop", "corrupt", "delay"])
def test_one_bad_reply_is_not_taken_for_another_servos(fault, arm):
    setattr(arm.bus.faults, fault, 1)
    assert topawr.doctor(rig.brisk(arm, cameras={})).ok


@pytest.mark.parametrize("name", ["so101_follower_a", "so101_follower_b"])
def test_the_follower_and_its_calibration_are_found_beside_the_leader(name, install, plug_in):
    files = {
        "so101_follower_a": install("so101_follower_a", "robots/so_follower/a.json"),
        "so101_follower_b": install("so101_follower_b", "robots/so101_follower/b.json"),
    }
    install("so100_follower_old_format", "robots/so100_follower/old.json")
    install("so101_leader", "teleoperators/so_leader/mine.json")
    leader, follower = plug_in("so101_leader"), plug_in(name)
    result = topawr.doctor("so101", yes=True)
    assert (result.ok, result.port) == (True, str(follower.link)), faults(result)
    assert str(files[name]) in result.summary()
    assert "leader arm's port" in faults(topawr.doctor("so101", port=leader.link))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("so100_follower_old_format", "old calibration format"),
        ("so101_leader", "a leader arm's"),
        ("so101_follower_b", "do not match"),
    ],
)
def test_a_wrong_calibration_file_is_named_for_what_it_is(name, message, shared, plug_in, tmp_path):
    plug_in("so101_follower_a")
    (tmp_path / "rig.yaml").write_text(f"base: so101\ncalibration: {shared}/calibration/{name}.json")
    assert message in faults(topawr.doctor("rig.yaml"))


@pytest.mark.parametrize(
    ("place", "is_refused"),
    [("leader_and_follower/arm", False), ("leaders/follower", False), ("leader/a", True), ("follower/leader", True)],
)
def test_a_calibration_is_a_leaders_by_the_nearest_name_that_tells(place, is_refused, install):
    file = install("so101_follower_a", f"{place}.json")
    with pytest.raises(TopawrError, match="a leader arm's") if is_refused else nullcontext():
        assert read_calibration(file).path == file


def test_a_leader_is_checked_too(tmp_path, patient, cli):
    with VirtualArm(TASKS["pick_cube"], tmp_path / "arm", with_leader=True) as arm:
        words = ["doctor", "--robot", rig.brisk(arm, cameras={}), "--teleop-port"]
        assert "ok    leader:" in cli(*words, arm.leader.link).stdout
        assert "FAIL  leader:" in cli(*words, arm.link).stdout


def test_the_rest_pose_is_recorded_once_and_only_with_consent(arm):
    profile = rig.brisk(arm, cameras={}, rest_pose=None)
    assert "rest pose" in faults(topawr.doctor(profile))
    assert topawr.doctor(profile, yes=True).ok
    np.testing.assert_allclose(read_calibration(arm.calibration_file).rest_pose(), REST_POSE, atol=3)
    arm.bus.servos[0].registers[servos.TORQUE] = 1
    arm.bus.servos[0].set_word(servos.GOAL, 2047)
    assert topawr.doctor(profile).ok
    assert not topawr.doctor(profile, yes=True, new_rest_pose=True).ok  # a powered arm may be in mid-air


def test_the_port_is_locked_and_its_faults_explained(arm, tmp_path, monkeypatch):
    profile = rig.brisk(arm, cameras={})
    with port.claimed(str(arm.link)), child.Command("doctor", "--robot", profile, "--json") as second:
        assert second.wait() == 2
    assert "Another topawr" in second.result["findings"][0]["message"]

    descriptor = os.open(arm.link, os.O_RDWR | os.O_NOCTTY)
    with subprocess.Popen(["sleep", "60"], stdin=descriptor) as other:
        os.close(descriptor)
        found = faults(topawr.doctor(profile))
        other.kill()
    assert "another program: sleep" in found

    assert "Plug in" in faults(topawr.doctor(port=tmp_path / "absent"))
    assert "not a serial port" in faults(topawr.doctor(port=profile))
    assert "dialout" in port.cannot_open("/dev/ttyACM0", PermissionError(errno.EACCES, "Permission denied")).remedy
    monkeypatch.setattr(port.list_ports, "comports", list)
    assert "No arm was found" in faults(topawr.doctor())


def test_cameras_can_be_mapped_and_must_show_the_right_thing(arm, camera_policy):
    front = yaml.safe_load(arm.profile.read_text())["cameras"]["front"] | {"warmup_s": 1}
    profile = rig.brisk(arm, cameras={"top": front})
    assert "--camera front=SOURCE" in faults(topawr.doctor(profile, policy=camera_policy))
    assert topawr.doctor(profile, policy=camera_policy, cameras={"front": "top"}).ok
    assert "Cannot open the camera" in faults(topawr.doctor(profile, policy=camera_policy, cameras={"front": "./none"}))

    other = rig.demanding(REST_POSE, camera_policy, arm.link.with_name("other"))
    card = read_card(other)
    replace(card, camera_sizes=dict.fromkeys(card.views, (480, 160))).save(other)
    assert "trained on 160×480" in faults(topawr.doctor(profile, policy=other, cameras={"front": "top"}))
    arm.eye.colours[:] = 0
    assert "only black" in faults(topawr.doctor(profile))


@pytest.mark.parametrize(
    "text", ["type: so102", "prot: /dev/ttyACM0", "limits: {max_speed: -1}", "units: radians", "- a", "", "a: [b"]
)
def test_a_wrong_profile_is_refused(text, tmp_path):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(TopawrError):
        topawr.doctor("rig.yaml")
