"""A virtual arm with brisk limits, checkpoints that demand what a test needs, and what the bus's log shows."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import yaml
from safetensors.torch import load_file, save_file

from topawr.data.so_arm import GRIPPER, JOINTS, Scale
from topawr.sim import servos
from topawr.sim.world import REST_POSE, START_POSE

FPS = 20
# Degrees a second, for the policy and for parking alike, so that the tests are short.
SPEED = 120.0
# Far beyond the range of four joints, at once. The shoulder and the elbow stay clear of the table.
VIOLENT = np.array([1000.0, START_POSE[1], START_POSE[2], -1000, 1000, -500])


def brisk(arm, **changes):
    profile = yaml.safe_load(arm.profile.read_text())
    limits = dict.fromkeys(("min_speed", "max_speed", "slow_speed"), SPEED)
    limits["rehearsal_margin"] = 10_000  # or no policy here would get as far as the guards
    for camera in profile["cameras"].values():
        camera["timeout_ms"] = 1000  # closing a dead one waits this long
    arm.profile.write_text(yaml.safe_dump(profile | {"limits": limits} | changes))
    return arm.profile


class Pair:
    """Two virtual arms, each in a world of its own, that `child.Command` moves as one."""

    def __init__(self, left, right):
        self.left, self.right = self.arms = left, right
        self.bus, self.world, self.camera_on = left.bus, left.world, True
        self.ports = f"{left.link},{right.link}"
        for arm in self.arms:
            arm.real_time = False
            arm.bus.clock = lambda arm=arm: arm.world.data.time

    def advance(self, seconds):
        for arm in self.arms:
            arm.advance(seconds)


def strict(arm, **changes):
    """With the limits that a user has."""
    return brisk(arm, limits={}, **changes)


def demanding(goal, trained, folder, **card_changes):
    """A real ACT checkpoint whose output layer always gives `goal`."""
    shutil.copytree(trained / "checkpoints/last/pretrained_model", folder)
    stats = load_file(next(folder.glob("policy_postprocessor*.safetensors")))
    weights = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()}
    weights["model.action_head.weight"] *= 0
    weights["model.action_head.bias"] = (torch.tensor(goal).float() - stats["action.mean"]) / stats["action.std"]
    save_file(weights, folder / "model.safetensors")
    card = folder / "topawr.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | card_changes))
    return folder


def rewritten(dataset, change):
    """Changes a copy of a recording in place. `change(key, names, values)` returns a vector's new names and values."""
    info = json.loads((dataset / "meta/info.json").read_text())
    (file,) = dataset.glob("data/*/*.parquet")
    table = pq.read_table(file)
    for key in ("action", "observation.state", "observation.environment_state"):
        names, values = change(key, info["features"][key]["names"], np.array(table[key].to_pylist(), np.float32))
        info["features"][key] |= {"names": names, "shape": [values.shape[1]]}
        table = table.set_column(table.column_names.index(key), key, pa.array(values.tolist(), pa.list_(pa.float32())))
    pq.write_table(table.replace_schema_metadata(), file)
    (dataset / "meta/info.json").write_text(json.dumps(info))
    return dataset


def edit_statistics(checkpoint, change):
    for file in checkpoint.glob("policy_p*.safetensors"):
        save_file(change({key: value.clone() for key, value in load_file(file).items()}), file)
    return checkpoint


def as_first_released(checkpoint):
    """Leaves in its card only what the first release wrote there."""
    card = json.loads((checkpoint / "topawr.json").read_text())
    later = ("input_names", "stated_joints", "first_frame", "action_range", "lowest_poses", "wrapping")
    card["format_version"] = 1
    (checkpoint / "topawr.json").write_text(json.dumps({key: card[key] for key in card if key not in later}))
    return checkpoint


def scale(arm):
    return Scale.of(json.loads(arm.calibration_file.read_text()), "degrees")


def writes(arm, joint, register):
    return [write for write in list(arm.bus.log) if (write.id, write.register) == (joint + 1, register)]


def goals(arm, joint):
    """In degrees."""
    steps = np.array([write.value for write in writes(arm, joint, servos.GOAL)])
    return (steps - scale(arm).zero[joint]) / scale(arm).steps_per_unit[joint]


def torque(arm):
    return [bool(servo.registers[servos.TORQUE]) for servo in arm.bus.servos]


def trials(folder):
    file = folder / "trials.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def assert_within_limits(arm):
    limits = scale(arm)
    for joint in range(len(JOINTS)):
        sent = writes(arm, joint, servos.GOAL)
        steps = np.array([write.value for write in sent])
        assert limits.low[joint] <= steps.min() <= steps.max() <= limits.high[joint]
        speed = SPEED * limits.steps_per_unit[joint]
        assert np.abs(np.diff(steps)).max() <= speed / FPS + 1
        # Nor are the small steps sent in a burst.
        travelled = np.cumsum([0, *np.abs(np.diff(steps))]) / speed
        ahead = travelled - np.array([write.time for write in sent])
        assert (ahead - np.minimum.accumulate(ahead)).max() < 2.1 / FPS  # the log may note a write a tick late


def assert_parked(arm):
    assert not any(torque(arm))
    at_rest = [goals(arm, joint)[-1] for joint in range(GRIPPER)]
    np.testing.assert_allclose(at_rest, REST_POSE[:GRIPPER], atol=0.2)
    np.testing.assert_allclose(arm.world.pose[:GRIPPER], REST_POSE[:GRIPPER], atol=6)


def assert_holding(arm):
    arm.advance(0.5)  # its time stopped with the command, maybe on the way to its last goal
    assert all(torque(arm))
    assert arm.world.pose[1] > REST_POSE[1] + 20
    held = [goals(arm, joint)[-1] for joint in range(GRIPPER)]
    np.testing.assert_allclose(held, arm.world.pose[:GRIPPER], atol=8)
