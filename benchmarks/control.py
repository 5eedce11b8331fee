"""What the guards cost, and whether 30 Hz is held for a minute, also by a slow policy. The arm is virtual.

python -m benchmarks.control
"""

import tempfile
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from lerobot.robots.so_follower import SO100Follower, SO100FollowerConfig

import topawr
from benchmarks.serving import answering, virtual_arms
from topawr.data.so_arm import KEYS, ONE_ARM
from topawr.hardware.arm import GuardedArm
from topawr.hardware.arms import Arms
from topawr.hardware.calibration import read_calibration
from topawr.hardware.guard import Limits
from topawr.hardware.ticker import Ticker
from topawr.policies.pilot import Pilot
from topawr.policies.planner import Checkpoint
from topawr.sim.world import REST_POSE
from topawr.vlm.default import CPU_MODEL

FPS, SECONDS, TICKS = 30, 60, 300
SLOW_S = 0.3


def _milliseconds(tick) -> float:
    ticker, spent = Ticker(FPS), []
    for number in range(TICKS):
        goal = REST_POSE + np.array([20 * np.sin(number / FPS), 5, -5, -10, 0, 0])
        started = time.perf_counter()
        tick(goal)
        spent.append(time.perf_counter() - started)
        ticker.wait()
    return 1000 * float(np.mean(spent))


def guard_cost() -> None:
    """A guarded tick against the stock follower's read and write. It includes the reads of alarms and heat."""
    follower = GuardedArm("arm", read_calibration(Path("arm.json")), Limits(), np.full(6, 100.0), 0.0, FPS)
    arm = Arms(ONE_ARM, [follower], Limits(), FPS)
    arm.connect()
    guarded = _milliseconds(lambda goal: (arm.sense(), arm.command(goal)))
    arm.close()
    robot = SO100Follower(SO100FollowerConfig(port="arm", id="arm", calibration_dir=Path()))
    robot.connect(calibrate=False)
    stock = _milliseconds(lambda goal: (robot.get_observation(), robot.send_action(dict(zip(KEYS, goal, strict=True)))))
    robot.disconnect()
    print(f"mean tick: guarded {guarded:.2f} ms, stock {stock:.2f} ms; the guards cost {guarded - stock:.2f} ms")


def rate(name: str, policy: Path, inference_s: float = 0) -> None:
    """A plan that takes less than `inference_s` goes on computing until then."""
    plan, took, next_goal, goals = Checkpoint.plan, [], Pilot.next_goal, []

    def noted(*arguments):
        goals.append(next_goal(*arguments))
        return goals[-1]

    def slowed(*arguments):
        started = time.perf_counter()
        chunks = plan(*arguments)
        while time.perf_counter() - started < inference_s:
            torch.ones(64, 64).matmul(torch.ones(64, 64))
        took.append(1000 * (time.perf_counter() - started))
        return chunks

    with answering(), patch.object(Checkpoint, "plan", slowed), patch.object(Pilot, "next_goal", noted):
        (tally,) = topawr.evaluate("rig.yaml", 1, policy, judge="scene", yes=True, time_limit=SECONDS).policies
    total, in_trial = tally.ticks + tally.missed_ticks, took[len(took) // 4 :]
    print(
        f"{name}: {tally.missed_ticks} of {total} ticks missed at {FPS} Hz while recording, "
        f"{sum(goal is None for goal in goals)} of them waiting for a chunk. "
        f"A plan took {np.median(in_trial):.0f} ms, and at most {max(in_trial):.0f}."
    )


def untrained(name: str, recipe: str, **policy: object) -> Path:
    """It costs as much to run as a good one, and never ends the trial early."""
    settings = {"steps": 1, "batch_size": 1, "output_dir": name, "policy": policy}
    return topawr.train(recipe, "weighting.method=uniform", **settings).output_dir


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        topawr.sim_record(episodes=2, fps=FPS, scene="clean")
        act = untrained("act", "awr_sim_camera", type="act")
        # Both have LeRobot's default chunks, and small networks.
        diffusion = untrained("diffusion", "awr_sim_camera", type="diffusion", horizon=64, n_action_steps=32)
        small = {"vlm_model_name": CPU_MODEL, "num_vlm_layers": 2, "resize_imgs_with_padding": [64, 64], "num_steps": 2}
        smolvla = untrained("smolvla", "awr_pick_cube", type="smolvla", **small)
        # Their goals are noise, so they get a low speed limit.
        Path("rig.yaml").write_text("base: arm.yaml\nlimits: {rehearsal_margin: 10000, max_speed: 30}")
        with virtual_arms("arm"):
            guard_cost()
            rate("ACT", act)
            rate("Diffusion", diffusion, SLOW_S)
            rate("SmolVLA", smolvla, SLOW_S)
