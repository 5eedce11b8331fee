"""The reasons for which an arm stops, and what it does then."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from topawr.data.so_arm import Pose


@dataclass(eq=False)
class Stop(Exception):
    cause: str
    remedy: str
    # "park" retraces the path and lets go. "hold" is for when moving at all may do harm.
    response: Literal["park", "hold"]
    # A stop that the policy caused fails the trial. After any other, the trial is repeated.
    by_policy: bool = False
    # Only the operator knows why they pressed Ctrl-C.
    by_operator: bool = False
    # The operator chose to quit between two trials.
    is_wanted: bool = False

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


def interrupted(cause: str) -> Stop:
    return Stop(cause, "", "park")


def quitting() -> Stop:
    return Stop("The operator quit.", "", "park", is_wanted=True)


def require_numbers(action: Pose) -> None:
    if not np.isfinite(action).all():
        raise Stop("The policy's action is not a number.", "Train it again.", "park", by_policy=True)
