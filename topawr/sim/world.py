"""The physics: an SO-100, a cube and a target. Joints are in LeRobot's degrees."""

import os
from pathlib import Path

# We draw with rays, so MuJoCo must not look for a GL library.
os.environ.setdefault("MUJOCO_GL", "disable")

import mujoco
import numpy as np
from numpy.typing import NDArray

from topawr.data.so_arm import JOINTS, Pose
from topawr.sim.tasks import Task

type Point = NDArray[np.float64]

# Folded on itself, where an unpowered arm stays put.
REST_POSE = np.array([0.0, -99.0, 86.0, 82.0, 0.0, 2.0])
# Where demonstrations begin.
START_POSE = np.array([0.0, -60.0, 45.0, 75.0, 0.0, 5.0])
ENVIRONMENT_NAMES = ("cube_x", "cube_y", "cube_z", "cube_yaw", "target_x", "target_y")

_ARM = slice(0, len(JOINTS))
# The centre and the half-size of the rectangle in which the cube is placed, and then the target's, in metres.
_AREAS = {
    "usual": np.array([[[0.215, -0.07], [0.03, 0.04]], [[0.205, 0.10], [0.015, 0.015]]]),
    # Its far corners are as far as the arm reaches with its hand pointing down.
    "wide": np.array([[[0.195, -0.085], [0.055, 0.08]], [[0.195, 0.11], [0.045, 0.04]]]),
}
_MAX_YAW = np.radians(20)


def trial_layout(seed: int, position: int) -> np.random.Generator:
    """The randomness of a trial's starting position. The third number keeps it apart from any recording's."""
    return np.random.default_rng([seed, position, 1])


class World:
    def __init__(self, task: Task, area: str = "usual") -> None:
        self.task, self.area = task, area
        target = f'<body name="target" mocap="true">{task.target}</body>'
        scene = Path(__file__).with_name("scene.xml").read_text().replace("<!-- TARGET -->", target)
        self.model = mujoco.MjModel.from_xml_string(scene)
        self.data = mujoco.MjData(self.model)
        self._gains = self.model.actuator_gainprm[:, 0].copy()
        self._cube = self.model.geom("cube").id
        self._fingers = {self.model.geom(name).id for name in ("fixed_finger", "moving_finger")}
        self._clock = 0.0
        # Which of the task's legs is under way, and where the cube began.
        self.leg, self._origin = 0, np.zeros(2)

    def reset(self, rng: np.random.Generator, pose: Pose = START_POSE) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self._clock = 0.0
        self.data.qpos[_ARM] = self.data.ctrl[:] = np.radians(pose)
        self.place_objects(rng)

    def place_objects(self, rng: np.random.Generator) -> None:
        cube, target = (centre + half * rng.uniform(-1, 1, 2) for centre, half in _AREAS[self.area])
        yaw = rng.uniform(-_MAX_YAW, _MAX_YAW)
        self.data.joint("cube").qpos = [*cube, 0.015, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
        self.data.joint("cube").qvel = 0
        self.data.mocap_pos[0] = [*target, 0]
        self.leg, self._origin = 0, cube
        mujoco.mj_forward(self.model, self.data)

    def move_objects(self, cube: Point | None, target: Point | None) -> None:
        """To these places on the table, or as near as their areas allow. None leaves one where it is."""
        places = self.data.joint("cube").qpos, self.data.mocap_pos[0]
        for place, wanted, (centre, half) in zip(places, (cube, target), _AREAS[self.area], strict=True):
            if wanted is not None:
                place[:2] = wanted.clip(centre - half, centre + half)
        self._origin = self.cube[:2]
        mujoco.mj_forward(self.model, self.data)

    def step(self, goal: Pose, seconds: float) -> None:
        """Drive the servos towards `goal`. Parts of a physics step carry over, so any rate keeps true time."""
        self.data.ctrl[:] = np.radians(goal)
        self._clock += seconds
        steps = round((self._clock - self.data.time) / self.model.opt.timestep)
        if steps > 0:
            mujoco.mj_step(self.model, self.data, steps)

    def set_torque(self, enabled: NDArray[np.bool_]) -> None:
        self.model.actuator_gainprm[:, 0] = self._gains * enabled
        self.model.actuator_biasprm[:, 1] = -self._gains * enabled

    @property
    def ranges(self) -> tuple[Pose, Pose]:
        low, high = np.degrees(self.model.jnt_range[_ARM]).T
        return low, high

    @property
    def pose(self) -> Pose:
        return np.degrees(self.data.qpos[_ARM])

    @property
    def load(self) -> Pose:
        """Each servo's torque as a share of its limit."""
        return self.data.actuator_force / self.model.actuator_forcerange[:, 1]

    @property
    def sag(self) -> Pose:
        """The degrees by which gravity holds each joint away from its goal."""
        return np.degrees(self.data.qfrc_bias[_ARM] / self._gains)

    @property
    def hand(self) -> Point:
        return self.data.site("grasp").xpos.copy()

    @property
    def cube(self) -> Point:
        return self.data.joint("cube").qpos[:3].copy()

    @property
    def cube_speed(self) -> float:
        return float(np.linalg.norm(self.data.joint("cube").qvel[:3]))

    @property
    def cube_yaw(self) -> float:
        """Radians, within ±45°: a cube's four sides are alike, whichever face is up."""
        axes = self.data.body("cube").xmat.reshape(3, 3)
        level = axes[:, np.abs(axes[2]).argmin()]
        return float((np.arctan2(level[1], level[0]) + np.pi / 4) % (np.pi / 2) - np.pi / 4)

    @property
    def target(self) -> Point:
        """Where the cube's centre has to go on this leg."""
        return np.array([*(self._origin if self.leg % 2 else self.data.mocap_pos[0, :2]), self.task.rest_height])

    @property
    def fingers_on_cube(self) -> int:
        pairs = self.data.contact.geom
        return len(self._fingers & set(pairs[(pairs == self._cube).any(axis=1)].ravel().tolist()))

    @property
    def environment_state(self) -> NDArray[np.float32]:
        return np.array([*self.cube, self.cube_yaw, *self.target[:2]], np.float32)
