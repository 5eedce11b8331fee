"""What a kind of robot has to say before its trials, and how it makes the stations on which they run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from topawr.policies.card import Card
from topawr.policies.entrants import Entrant
from topawr.support.errors import TopawrError
from topawr.trials.drivers import Batched, Driver
from topawr.trials.plan import Conditions
from topawr.trials.station import Station

# The default time limit, in median demonstrations.
_PATIENCE = 2.0


@dataclass(frozen=True)
class RobotOptions:
    """The flags that only some robots use."""

    port: str | Path | None = None
    teleop_port: str | Path | None = None
    # By the policy's name for it: where each camera is.
    cameras: Mapping[str, str] = field(default_factory=dict)
    units: str | None = None
    recorded_with: str | Path | None = None
    yes: bool = False
    countdown: float | None = None
    cues: str = "off"
    success_reward: float | None = None
    scripted_operator: bool = False


@dataclass(frozen=True)
class Lineup:
    """The policies that are about to run, and under which conditions."""

    entrants: Sequence[Entrant]
    # What all of them have in common.
    card: Card
    conditions: Conditions
    folder: Path
    # Those that the judge needs.
    judge_cameras: Sequence[str]
    is_recorded: bool
    device: str | None
    # Whether the trials are for their recording, so that they stop if it does.
    must_record: bool = False

    @property
    def ticks(self) -> int:
        """The time limit."""
        return max(1, math.ceil(round(self.conditions.time_limit * self.card.fps, 6)))


class Robot(ABC):
    """The defaults suit a simulation that judges its own trials."""

    # Ends the sentence "None here was trained on ...".
    training_data: str
    simulated = True
    # Whether a person stands beside it, who may lead it or need a countdown.
    has_operator = False
    default_judge = "scene"
    # Those that the scene's own verdict counts, short of success.
    stages: Sequence[str] = ()
    # How many stations run side by side.
    batch_size = 1

    def __init__(self, name: str, options: RobotOptions, resources: ExitStack) -> None:
        """`name` is what followed --robot. `resources` is closed after the last trial."""
        self.name = name
        self.options = options
        self.resources = resources

    @abstractmethod
    def suits(self, entrant: Entrant) -> bool:
        """Whether this policy may be the default one."""

    @abstractmethod
    def admit(self, entrants: Sequence[Entrant]) -> Sequence[Entrant]:
        """Refuse policies that it cannot run. It may add to their cards."""

    @abstractmethod
    def station(self, lineup: Lineup) -> Station:
        """A new one, after `get_ready`."""

    def require_judge(self, judge: str) -> None:
        if "operator" in judge:
            raise TopawrError("A simulation has nothing for an operator to watch.", "Use --judge scene, fitted or vlm.")

    def time_limit(self, card: Card) -> float:
        """The default one, in seconds."""
        return round(_PATIENCE * card.seconds, 1)

    def setup(self, card: Card) -> str:
        """Its settings that change a trial. Trials count together only if this text is the same."""
        return ""

    def get_ready(self, lineup: Lineup) -> Sequence[Driver]:
        """Make the last checks, and load each policy."""
        from topawr.policies.planner import Checkpoint  # seconds of imports, after the input is known to be good
        from topawr.support.devices import choose_device

        device = choose_device(lineup.device)
        return [Batched(Checkpoint(entrant.folder, device), entrant.card.task) for entrant in lineup.entrants]
