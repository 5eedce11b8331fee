"""Push-T, in which a round pusher shoves a T-shaped block onto a target.

LeRobot's wrapper gives either a picture or the block's corners, never its pose, and draws at every step. This gives
any of them, and draws only when asked.
"""

from importlib import import_module
from typing import Any, cast

import cv2
import gymnasium
import numpy as np
from lerobot.envs import EnvConfig
from numpy.typing import NDArray

from topawr.data.demos import ENVIRONMENT, STATE, Observation
from topawr.data.so_arm import Pose

NAME = "pusht"
CAMERA = "observation.image"
# By their number: public recordings describe the block by its pose, or by its eight corners.
BLOCK_NAMES = {
    3: ["block_x", "block_y", "block_angle"],
    16: [f"corner_{number}_{axis}" for number in range(8) for axis in "xy"],
}


def block_names(size: int | None) -> list[str]:
    return BLOCK_NAMES[size or 3]


class PushT:
    def __init__(self, config: EnvConfig, block_size: int | None, with_pictures: bool) -> None:
        import_module(config.package_name)  # registers it
        options = config.gym_kwargs | {"obs_type": "state"}
        self._env = cast(Any, gymnasium.make(config.gym_id, disable_env_checker=True, **options).unwrapped)
        self._by_corners = block_size == 16
        self._with_pictures = with_pictures
        # Measuring the overlap is half of a step's work, and the block often lies still.
        self._measure, self._env._get_coverage = self._env._get_coverage, self._coverage
        self._measured: tuple[object, float] = None, 0.0
        self._state = np.zeros(5)

    def reset(self, seed: int) -> None:
        self._state, _ = self._env.reset(seed=seed)

    def observe(self) -> Observation:
        block = self._env.get_keypoints(self._env._block_shapes).ravel() if self._by_corners else self._state[2:]
        seen = {STATE: self._state[:2].astype(np.float32), ENVIRONMENT: block.astype(np.float32)}
        return seen | ({CAMERA: self._picture()} if self._with_pictures else {})

    def step(self, action: Pose) -> tuple[float, bool, bool]:
        # As a tuple, pymunk's own vectors do the sums, which is quicker than numpy for two numbers.
        self._state, reward, ended, _, info = self._env.step(tuple(action.astype(np.float32).tolist()))
        return float(reward), bool(info["is_success"]), bool(ended)

    def close(self) -> None:
        self._env.close()

    def _picture(self) -> NDArray[np.uint8]:
        """Its own way first copies the whole 512-pixel screen column by column, which takes longer than the drawing."""
        screen, size = self._env._draw(), (self._env.observation_width, self._env.observation_height)
        pixels = np.frombuffer(screen.get_buffer(), np.uint8).reshape(screen.get_height(), screen.get_width(), -1)
        red_green_blue = [shift // 8 for shift in screen.get_shifts()[:3]]
        return np.ascontiguousarray(cv2.resize(pixels, size)[..., red_green_blue], np.uint8)

    def _coverage(self) -> float:
        pose = self._env.block.position, self._env.block.angle
        if pose != self._measured[0]:
            self._measured = pose, self._measure()
        return self._measured[1]
