"""How the scripted operator sets the scene up as a picture asks. They see that picture, and nothing of its truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from topawr.sim import camera
from topawr.sim.world import Point, World, mujoco

# Metres. Asked for a small offset, a person moves things by about this much.
_OFFSET = 0.008
_CUBE_CENTRE = 0.015
# A colour is pure if the others are below this share of it. Fewer pixels of it than this are noise.
_PURE, _LEAST_PIXELS, _DARKEST = 0.6, 6, 30


@dataclass(frozen=True)
class Sighting:
    """Where things are in the front camera's picture, as shares of it from the left and the top. None: anywhere."""

    cube: Sequence[float] | None = None
    target: Sequence[float] | None = None
    is_offset: bool = False

    @classmethod
    def of(cls, picture: NDArray, is_offset: bool) -> "Sighting":
        red, green, blue = np.moveaxis(picture.astype(float), -1, 0)
        is_cube = _is_pure(red, 1.5 * np.maximum(green, blue))  # the arm is orange in a warm light
        is_target = _is_pure(green, np.maximum(red, blue)) | _is_pure(blue, np.maximum(red, green))
        return cls(_middle(is_cube), _middle(is_target), is_offset)


def put_objects(world: World, sighting: Sighting, rng: np.random.Generator) -> None:
    def place(seen: Sequence[float] | None, height: float) -> Point | None:
        offset = rng.normal(0, _OFFSET, 2) * sighting.is_offset
        return None if seen is None else _on_the_table(world, seen, height) + offset

    world.move_objects(place(sighting.cube, _CUBE_CENTRE), place(sighting.target, world.task.release_height / 3))


def _is_pure(colour: NDArray, others: NDArray) -> NDArray[np.bool_]:
    return (colour > _DARKEST) & (others < _PURE * colour)


def _middle(mask: NDArray[np.bool_]) -> list[float] | None:
    if mask.sum() < _LEAST_PIXELS:
        return None
    return ((np.median(np.argwhere(mask), axis=0) + 0.5) / mask.shape)[::-1].tolist()


def _on_the_table(world: World, seen: Sequence[float], height: float) -> Point:
    """By the camera as it was set up. Nobody knows how far it had been knocked."""
    eye, rotation = world.model.camera(camera.NAME), np.empty(9)
    mujoco.mju_quat2Mat(rotation, eye.quat)
    field = 2 * np.tan(np.radians(eye.fovy[0]) / 2)
    ray = rotation.reshape(3, 3) @ [(seen[0] - 0.5) * field * camera.WIDTH / camera.HEIGHT, (0.5 - seen[1]) * field, -1]
    return (eye.pos + ray * (height - eye.pos[2]) / ray[2])[:2]
