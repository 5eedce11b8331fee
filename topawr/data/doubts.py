"""Warns of a camera or a task text that no model could make sense of."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from topawr.data.video import Footage
from topawr.support.console import warn
from topawr.support.errors import EpisodeError

_EPISODES, _FRAMES = 5, 6
# Grey levels: the brightest part of a black picture, and the change that sensor noise and compression make.
DARK, _STILL = 20, 4
_CELL = 8
_PLACEHOLDERS = re.compile(
    r"(\w+ )?(test(ing)?|todo|tbd|none|null|n/?a|nan|unknown|default|dummy|placeholder|untitled|demo|task|valid"
    r"|(task |your task )?description( here)?|recording|teleop\w*( recording)?|dataset|episode)[ \d.]*",
    re.IGNORECASE,
)


def is_vague(task: str) -> bool:
    """A slug such as pick_cube or PickCube-v1, one bare word, or a placeholder. Other scripts may have no spaces."""
    text = task.strip()
    return bool(text.isascii() and (" " not in text or _PLACEHOLDERS.fullmatch(text)))


def warn_of_tasks(tasks: Iterable[str]) -> None:
    if vague := [task for task in dict.fromkeys(tasks) if is_vague(task)]:
        more = f" So do {len(vague) - 1} more." if len(vague) > 1 else ""
        warn(
            f"The task text '{vague[0]}' looks like a slug or a placeholder, and the model reads it as the "
            f'instruction.{more} Say what the robot does: --task "Put the cube in the cup."'
        )


def coarse(frame: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Means over cells of 8 pixels, in which noise cancels and a small object still shows."""
    cell = min(_CELL, *frame.shape[:2])
    rows, columns = frame.shape[0] // cell, frame.shape[1] // cell
    return frame[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell, 3).mean((1, 3), np.float32)


def is_dark(frame: NDArray) -> bool:
    """For a `coarse` or small frame."""
    return bool(frame.max() < DARK)


def is_still(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    """For two `coarse` frames."""
    return bool(np.abs(one - other).max() < _STILL)


def warn_of_camera(camera: str, footage: Mapping[int, Footage], others: Sequence[str]) -> None:
    """Looks at a few frames of a few episodes."""
    faults: dict[str, list[int]] = {"black": [], "frozen": []}
    indices = list(footage)
    looked = [indices[n] for n in np.unique(np.linspace(0, len(indices) - 1, _EPISODES).round().astype(int))]
    for index in looked:
        with suppress(EpisodeError):  # it is named when it is measured
            frames = footage[index].read(np.linspace(0, len(footage[index]) - 1, _FRAMES).astype(int), shrink=coarse)
            if is_dark(frames):
                faults["black"].append(index)
            elif all(is_still(frame, frames[0]) for frame in frames):
                faults["frozen"].append(index)
    remedy = f"Choose --camera {' or '.join(others)}." if others else "Check the camera, and record again."
    for fault, found in faults.items():
        if found:
            warn(
                f"The camera {camera} is {fault} in {len(found)} of the {len(looked)} episodes looked at, such as "
                f"episode {found[0]}. No reward can see progress in it. {remedy}"
            )
