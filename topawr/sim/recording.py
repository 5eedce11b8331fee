"""Records the scripted demonstrator as a LeRobot v3.0 dataset."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.data.demos import ACTION, ENVIRONMENT, STATE
from topawr.data.so_arm import JOINTS
from topawr.hardware.recorder import Frame, Recorder, features_of
from topawr.sim import camera
from topawr.sim.demonstrator import Demonstrator
from topawr.sim.keyboard import KeyboardOperator
from topawr.sim.person import DEMONSTRATORS, HOME_SPREAD
from topawr.sim.sensors import Sensors, sensors_for
from topawr.sim.tasks import Task
from topawr.sim.truth import TRUTH_FILE, TRUTH_SCHEMA, Referee
from topawr.sim.world import ENVIRONMENT_NAMES, START_POSE, World
from topawr.support.console import progress_bar

# Within so many degrees of the start pose, the demonstrations of each scene begin.
_SPREADS = {"realistic": HOME_SPREAD, "clean": 1.5}
# Before this share of the episodes, somebody knocks the front camera.
_NUDGE_CHANCE = 0.12


def record(
    task: Task,
    flaws: Sequence[str],
    folder: Path,
    fps: int,
    seed: int,
    scene: str = "realistic",
    area: str = "usual",
    operator: str = "leader",
) -> list[bool]:
    """One episode for each flaw. Returns which of them ended in success."""
    world = World(task, area)
    sensors = sensors_for(scene, world)
    person = KeyboardOperator if operator == "keyboard" else DEMONSTRATORS[scene]
    sizes = dict.fromkeys(sensors.cameras, (camera.HEIGHT, camera.WIDTH))
    recorder = Recorder(folder, fps, SIMULATED_ROBOT, features_of(sizes, {ENVIRONMENT: ENVIRONMENT_NAMES}, area))
    truths = []
    # An episode is written while the next one is simulated.
    with closing(recorder), ThreadPoolExecutor(1) as background, progress_bar("Recording", len(flaws)) as advance:
        writing = background.submit(lambda: None)
        for index, flaw in enumerate(flaws):
            set_up(world, sensors, scene, rng := np.random.default_rng([seed, index]))
            frames, truth = _episode(world, sensors, person(world, fps, rng), flaw, fps)
            writing.result()
            writing = background.submit(recorder.add_episode, frames, task.instruction)
            truths.append({"episode_index": index, "flaw": flaw} | truth)
            advance(1)
        writing.result()
    pq.write_table(pa.Table.from_pylist(truths, TRUTH_SCHEMA), folder / TRUTH_FILE)
    return [bool(truth["success"]) for truth in truths]


def set_up(world: World, sensors: Sensors, scene: str, rng: np.random.Generator) -> None:
    """For the next demonstration."""
    world.reset(rng, START_POSE + rng.uniform(-_SPREADS[scene], _SPREADS[scene], len(JOINTS)))
    room = rng.spawn(1)[0]
    sensors.reset(room, nudged=room.random() < _NUDGE_CHANCE)


def _episode(
    world: World, sensors: Sensors, operator: Demonstrator, flaw: str, fps: int
) -> tuple[list[Frame], dict[str, Any]]:
    referee, progress = Referee(world), []
    frames: list[Frame] = []
    for goal in operator.perform(flaw):
        joints = {ACTION: goal.astype(np.float32), STATE: sensors.joints(world.pose).astype(np.float32)}
        frames.append({**joints, ENVIRONMENT: world.environment_state, **sensors.pictures(world.data, sensors.cameras)})
        progress.append(referee.progress)
        world.step(goal, 1 / fps)
        referee.watch()
    return frames, {"success": referee.success, "failure": operator.failure, "progress": progress}
