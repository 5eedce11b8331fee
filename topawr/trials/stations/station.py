"""Where trials take place: on an arm, in the simulator, or in one of LeRobot's environments."""

from dataclasses import dataclass
from typing import Protocol

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose


@dataclass(frozen=True)
class Outcome:
    success: bool
    # How many of the rubric's stages were reached.
    stage: int = 0
    # The highest reward that an environment gave.
    best_reward: float | None = None


class Station(Protocol):
    """Poses are in the policy's own units, and list the joints in its own order."""

    robot_type: str
    # For a recording: the names of the numbers in the action, and in each input that is no picture.
    names: dict[str, list[str]]
    # Whether the last tick followed the operator, not the policy.
    intervening: bool

    def prepare(self, position: int, title: str) -> None:
        """Return when the robot is at its start and the scene is set for this starting position."""

    def observe(self) -> Observation:
        """A tick may pass without it, and that changes nothing in the trial."""

    def act(self, goal: Pose | None) -> tuple[Pose, bool, int]:
        """Spend one tick on `goal`; None keeps the last. Returns what was sent, if clamped, and ticks lost."""

    def over(self) -> bool:
        """Whether the trial ends before its time limit."""

    def judge(self) -> Outcome | None:
        """End the trial and get its outcome. None asks for a redo."""
