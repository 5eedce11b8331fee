"""The folder of `topawr improve`. Its files alone say how far the rounds are, so it survives a kill and a move."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from topawr.policies.checkpoint import checkpoint_folder, saved_steps
from topawr.support.errors import TopawrError
from topawr.support.files import read_versioned, write_json
from topawr.training.recipe import RECIPE_FILE
from topawr.training.record import stored_recipe
from topawr.trials.journal import saved_episodes
from topawr.trials.plan import PLAN_FILE, ROLLOUTS, TRIALS_FILE, Log, read_log

FORMAT_VERSION = 2
IMPROVE_FILE = "improve.json"
_CHECKSUMS = "checksums.json"
# What the operator does about failures: demonstrate from those starts, take over during the trials, or both.
DEMONSTRATIONS, TAKE_OVERS, BOTH = REMEDIES = "demonstrations", "take-overs", "both"


@dataclass(frozen=True)
class Setup:
    """What all rounds share."""

    robot: str
    # A hash of the first policy's weights.
    policy: str
    trials: int = 20
    # The training settings that the user gave, as key=value.
    settings: list[str] = field(default_factory=list)
    seed: int = 0
    time_limit: float | None = None
    success_reward: float | None = None
    scripted_operator: bool = False
    # With no operator there are no take-overs, and the rounds learn from the trials alone. Version 1 knew no other.
    remedy: str = TAKE_OVERS
    # Whether each round trains a new policy. None: if that fits in the time.
    anew: bool | None = None

    def __post_init__(self) -> None:
        texts = [self.robot, self.policy, *self.settings]
        if not (all(isinstance(x, str) for x in texts) and type(self.trials) is type(self.seed) is int):
            raise ValueError("its robot, trials, policy, settings or seed is of the wrong kind")
        if self.remedy not in REMEDIES or self.anew not in (None, True, False):
            raise ValueError("its remedy or anew is unknown")


@dataclass(frozen=True)
class Folder:
    """Round 0 holds the first policy and its trials. Each later round holds the policy that it trained, and its."""

    path: Path

    def setup(self) -> Setup | None:
        remedy = "Restore it, or give another --out."
        return read_versioned(self.path / IMPROVE_FILE, FORMAT_VERSION, lambda content: Setup(**content), remedy)

    def save(self, setup: Setup) -> None:
        write_json(self.path / IMPROVE_FILE, {"format_version": FORMAT_VERSION, **asdict(setup)})

    def copy_first_policy(self, checkpoint: Path) -> None:
        """With its recipe, if topawr trained it. The folder can then go to another machine."""
        scratch = self.policy(0).with_name("policy-unfinished")
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.copytree(checkpoint, scratch / "pretrained_model")
        for file in (checkpoint.resolve().parent / _CHECKSUMS, recipe_of(checkpoint)):
            if file and file.is_file():
                shutil.copyfile(file, scratch / file.name)
        scratch.rename(self.policy(0))

    @property
    def has_trials(self) -> bool:
        """Until then, the setup may still change."""
        return (self.trials(0) / TRIALS_FILE).is_file()

    def policy(self, index: int) -> Path:
        return self.path / f"round-{index}" / "policy"

    def trials(self, index: int) -> Path:
        return self.path / f"round-{index}" / "trials"

    def rollouts(self, index: int) -> Path | None:
        folder = self.trials(index) / ROLLOUTS
        return folder if (folder / "data").is_dir() else None

    def demonstrations(self, index: int) -> Path:
        """Those at the starts at which this round's trials failed. There may be none."""
        return self.path / f"round-{index}" / "demonstrations"

    def new_data(self, index: int, remedy: str) -> list[Path]:
        """The datasets that the round's policy learns from, besides the first policy's."""
        found = []
        for earlier in range(index):
            found += [self.rollouts(earlier)] if remedy != DEMONSTRATIONS else []
            found += [self.demonstrations(earlier)] if saved_episodes(self.demonstrations(earlier)) else []
        return [root for root in found if root]

    def is_trained(self, index: int) -> bool:
        run = self.policy(index)
        if index == 0:
            return run.is_dir()
        steps = saved_steps(run)
        return bool(steps) and int(steps[-1].name) >= stored_recipe(run)[1].steps

    def checkpoint(self, index: int) -> Path:
        if not self.is_trained(index):
            raise TopawrError(f"The policy in {self.policy(index)} is missing or unfinished.", "Restore that folder.")
        return checkpoint_folder(self.policy(index))

    def log(self, index: int) -> Log | None:
        """None until all the round's trials are done."""
        log = read_log(self.trials(index)) if (self.trials(index) / PLAN_FILE).is_file() else None
        return log if log and not log.remaining() else None


def recipe_of(checkpoint: Path) -> Path | None:
    """The recipe of the run that a checkpoint is from. None if topawr did not train it."""
    step = checkpoint.resolve().parent
    run = step.parent.parent if step.parent.name == "checkpoints" else step
    return run / RECIPE_FILE if (run / RECIPE_FILE).is_file() else None
