"""The simulated tasks. In each, a red cube has to come to rest on a target."""

import math
from dataclasses import dataclass

from topawr.support.errors import unknown_choice

# What a trial may reach on its way to success, in order.
STAGES = ("reached the cube", "lifted it", "brought it over the target")


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    # The target's geoms, as MJCF.
    target: str
    # Metres. The cube's centre must rest at this height, this close to the target's axis.
    rest_height: float
    radius: float
    # The height of the cube's centre when the demonstrator lets go.
    release_height: float
    # How often the cube is moved: to the target, back to where it began, to the target again, and so on.
    legs: int = 1


def _cup(radius: float, height: float, walls: int = 10) -> str:
    half_width = radius * math.tan(math.pi / walls) + 0.001
    angles = [2 * math.pi * wall / walls for wall in range(walls)]
    return "".join(
        f'<geom pos="{radius * math.cos(a)} {radius * math.sin(a)} {height / 2}" euler="0 0 {math.degrees(a)}" '
        f'size="0.002 {half_width} {height / 2}" rgba="0.2 0.4 0.9 1"/>'
        for a in angles
    )


_DISC = '<geom type="cylinder" size="0.035 0.0005" contype="0" conaffinity="0" rgba="0.1 0.65 0.2 1"/>'
_MAT = '<geom size="0.035 0.035 0.0005" contype="0" conaffinity="0" rgba="0.1 0.65 0.2 1"/>'
_BLOCK = '<geom pos="0 0 0.018" size="0.018 0.018 0.018" rgba="0.2 0.4 0.9 1"/>'

TASKS = {
    task.name: task
    for task in (
        Task("pick_cube", "Pick up the red cube and put it on the green disc.", _DISC, 0.015, 0.035, 0.018),
        Task("cube_in_cup", "Put the red cube in the blue cup.", _cup(0.036, 0.035), 0.015, 0.034, 0.054),
        Task("stack_cubes", "Stack the red cube on the blue cube.", _BLOCK, 0.051, 0.02, 0.054),
        Task("shuttle_cube", "Move the red cube to the green mat and back, twice.", _MAT, 0.015, 0.035, 0.018, 4),
    )
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_choice("simulated task", name, TASKS)
    return TASKS[name]
