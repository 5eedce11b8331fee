"""What a recording or a policy gets to see of the world, in either scene."""

import math
from collections.abc import Collection
from functools import cache
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.data.so_arm import STEPS_PER_DEGREE, Pose
from topawr.sim import camera
from topawr.sim.raster import Rasteriser
from topawr.sim.room import Light, Nudge
from topawr.sim.world import REST_POSE, World, mujoco

type Pictures = dict[str, NDArray[np.uint8]]

# Standard deviations: of a joint's reading in degrees, and of a pixel out of 255.
_JOINT_NOISE, _PIXEL_NOISE = 0.06, 4.0
_PICTURE = (camera.HEIGHT, camera.WIDTH, 3)


class Sensors(Protocol):
    # Feature names.
    cameras: tuple[str, ...]

    def reset(self, rng: np.random.Generator, nudged: bool = True) -> None:
        """Begin an episode, in a new light. Unless it is `nudged`, the front camera stays as it last stood."""

    def joints(self, pose: Pose) -> Pose:
        """What the servos report at this true pose."""

    def pictures(self, data: mujoco.MjData, keys: Collection[str]) -> Pictures: ...

    def skip(self, keys: Collection[str]) -> None:
        """Use up the noise of one reading, so that later ones are the same whether or not it was taken."""


class CleanSensors:
    cameras: tuple[str, ...] = (camera.KEY,)

    def __init__(self, world: World) -> None:
        self.eye = camera.Camera(world)

    def reset(self, rng: np.random.Generator, nudged: bool = True) -> None:
        """Nothing changes."""

    def joints(self, pose: Pose) -> Pose:
        return pose

    def pictures(self, data: mujoco.MjData, keys: Collection[str]) -> Pictures:
        return {camera.KEY: self.eye.render(data)} if camera.KEY in keys else {}

    def skip(self, keys: Collection[str]) -> None:
        """There is no noise."""


class RealisticSensors:
    cameras: tuple[str, ...] = (camera.KEY, camera.WRIST_KEY)

    def __init__(self, world: World) -> None:
        self._rasteriser = Rasteriser(world.model)
        self._light, self._nudge = Light(), Nudge()
        self._seed_noise(np.random.default_rng(0))

    def reset(self, rng: np.random.Generator, nudged: bool = True) -> None:
        self._light = Light.random(rng)
        self._nudge = Nudge.random(rng) if nudged else self._nudge
        self._seed_noise(rng)

    def joints(self, pose: Pose) -> Pose:
        return in_steps(pose + self._joint_noise.normal(0, _JOINT_NOISE, len(pose)))

    def pictures(self, data: mujoco.MjData, keys: Collection[str]) -> Pictures:
        mounts = {camera.KEY: (camera.NAME, self._nudge), camera.WRIST_KEY: (camera.WRIST_NAME, Nudge())}
        wanted = {key: mount for key, mount in mounts.items() if key in keys}
        drawn = self._rasteriser.draw(data, self._light, dict(wanted.values())) if wanted else {}
        return {key: _photograph(drawn[name], self._pixel_noise[key]) for key, (name, _) in wanted.items()}

    def skip(self, keys: Collection[str]) -> None:
        self.joints(REST_POSE)
        for key in set(keys):
            _pixel_noise(self._pixel_noise[key])

    def _seed_noise(self, rng: np.random.Generator) -> None:
        """Each sensor has its own noise, so that none depends on which others are read."""
        self._joint_noise, *others = rng.spawn(1 + len(self.cameras))
        self._pixel_noise = dict(zip(self.cameras, others, strict=True))


def sensors_for(scene: str, world: World) -> Sensors:
    return CleanSensors(world) if scene == "clean" else RealisticSensors(world)


def in_steps(pose: Pose) -> Pose:
    """Rounded to the steps of a servo's encoder."""
    return (pose * STEPS_PER_DEGREE).round() / STEPS_PER_DEGREE


def _photograph(drawn: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """As a webcam gives it: a little soft, and noisy."""
    return np.asarray(cv2.add(cv2.GaussianBlur(drawn, (3, 3), 0.6), _pixel_noise(rng), dtype=cv2.CV_8U), np.uint8)


def _pixel_noise(rng: np.random.Generator) -> NDArray[np.int8]:
    size = math.prod(_PICTURE)
    start = rng.integers(len(_grain()) - size)
    return _grain()[start : start + size].reshape(_PICTURE)


@cache
def _grain() -> NDArray[np.int8]:
    """Each frame takes a random stretch of it. New random numbers would cost as much as the drawing."""
    return np.random.default_rng(0).normal(0, _PIXEL_NOISE, 2**20).round().astype(np.int8)
