import json
import resource
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import scservo_sdk
from lerobot.robots.so_follower import SO100Follower, SO100FollowerConfig

import topawr
from tests import child
from topawr.sim import servos
from topawr.sim.camera import Camera
from topawr.sim.demonstrator import FLAW_MIX, Demonstrator, plan_flaws
from topawr.sim.server import VirtualArm
from topawr.sim.tasks import TASKS
from topawr.sim.truth import Referee, true_progress
from topawr.sim.world import START_POSE, World
from topawr.support.errors import TopawrError


def perform(world, flaw, seed):
    rng = np.random.default_rng(seed)
    world.reset(rng)
    referee, progress = Referee(world), []
    for goal in Demonstrator(world, 20, rng).perform(flaw):
        world.step(goal, 1 / 20)
        referee.watch()
        progress.append(true_progress(world))
    return referee, np.array(progress)


@pytest.mark.parametrize("task", TASKS)
def test_the_demonstrator_succeeds_unless_it_is_meant_to_fail(task):
    world = World(TASKS[task])
    for flaw in FLAW_MIX:
        for seed in range(3):
            referee, progress = perform(world, flaw, seed)
            assert referee.success == (progress[-1] == 1) == (flaw != "fail")
            assert referee.stage == 3 or flaw == "fail"


def test_the_cube_is_held_by_friction_alone_and_a_drop_loses_progress():
    world = World(TASKS["pick_cube"])
    _, progress = perform(world, "drop", 0)
    assert (np.maximum.accumulate(progress) - progress).max() > 0.15
    world.model.geom_friction[:] = 1e-4
    assert not perform(world, "clean", 0)[0].success


def test_the_camera_sees_the_cube_move():
    world = World(TASKS["pick_cube"])
    camera, columns = Camera(world), []
    for side in (-0.1, -0.03):
        world.reset(np.random.default_rng(0))
        world.data.joint("cube").qpos[1] = side
        world.step(START_POSE, 0.05)
        red, green, _ = camera.render(world.data).astype(int).transpose(2, 0, 1)
        columns.append(np.nonzero(red > 3 * green)[1].mean())
    assert columns[1] - columns[0] > 10


def test_no_gl_library_is_loaded():
    code = "from topawr.sim import camera, sensors, tasks, world; w = world.World(tasks.TASKS['pick_cube']);"
    code += "w.reset(world.trial_layout(0, 0)); sensors.RealisticSensors(w).pictures(w.data, [camera.KEY]);"
    code += "camera.Camera(w).render(w.data); print(open('/proc/self/maps').read())"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "mujoco" in loaded
    assert not any(name in loaded for name in ("libGL", "libEGL", "libOSMesa", "libglfw"))


def test_fifty_episodes_have_exactly_the_mix():
    flaws = plan_flaws(50, FLAW_MIX, np.random.default_rng(0))
    assert {flaw: flaws.count(flaw) for flaw in FLAW_MIX} == FLAW_MIX


def test_a_recording_never_overwrites(dataset):
    with pytest.raises(TopawrError, match="already exists"):
        topawr.sim_record(episodes=1, out=dataset)


def test_the_stock_follower_and_feetechs_sdk_drive_the_virtual_arm(tmp_path):
    with child.Command("sim", "serve", "--link", "arm", "--json") as server:
        server.until((tmp_path / "arm").exists)
        robot = SO100Follower(SO100FollowerConfig(port="arm", id="arm", calibration_dir=tmp_path))
        robot.connect(calibrate=False)
        assert robot.is_calibrated
        robot.send_action({f"{joint}.pos": goal for joint, goal in zip(robot.bus.motors, START_POSE, strict=True)})
        server.until(lambda: np.abs(list(robot.get_observation().values()) - START_POSE).max() < 3)
        robot.disconnect()

        port = scservo_sdk.PortHandler("arm")
        port.openPort()
        port.setPacketTimeout = lambda length: port.setPacketTimeoutMillis(60_000)  # its own is 34 ms
        assert scservo_sdk.PacketHandler(0).ping(port, 3)[:2] == (777, scservo_sdk.COMM_SUCCESS)
        port.closePort()
        server.signal(signal.SIGINT)
        assert server.wait() == 0
    assert not (tmp_path / "arm").is_symlink()


def test_the_bus_finds_packets_in_noise_and_in_pieces(arm):
    bus = servos.Bus(json.loads(arm.calibration_file.read_text()))
    read_model = bytes.fromhex("ffff0104020302f3")
    stream = b"\x00\xff" + read_model[:-1] + b"\x00" + read_model
    assert [reply for byte in stream for reply in bus.receive(bytes([byte]))] == [bytes.fromhex("ffff0104000903ee")]


def test_serving_replaces_no_file_of_the_users(tmp_path):
    (tmp_path / "arm.yaml").write_text("mine")
    with pytest.raises(TopawrError, match="already exists"), VirtualArm(TASKS["pick_cube"], tmp_path / "arm"):
        pass
    assert (tmp_path / "arm.yaml").read_text() == "mine"


def _no_file_may_pass(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("size", [1000, 20_000, 60_000])
def test_a_recording_that_does_not_fit_on_the_disk_says_so_and_leaves_nothing(size, tmp_path):
    words = ["sim", "record", "--episodes", 2, "--fps", 10, "--out", "cubes", "--json"]
    with child.Command(*words, before=partial(_no_file_may_pass, size)) as command:
        assert command.wait() == 2, command.errors
    assert "Cannot write cubes" in command.result["error"]
    assert "Traceback" not in command.errors
    assert not (tmp_path / "cubes").exists()
