"""What a kind of flaw has to say."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from topawr.assess.outcome import Outcome
from topawr.assess.takes import Take, Task
from topawr.labels.findings import Finding
from topawr.support.arrays import Mask

type Outcomes = Mapping[Take, Outcome]


@dataclass(frozen=True)
class Found:
    """A flaw in one episode."""

    take: Take
    frames: Mask
    # Only a sure flaw is removed. Any other is named as a doubt, and stays.
    is_sure: bool = True
    # What to tell the user, if it is worth their time.
    finding: Finding | None = None
    # The arm and the scene are the same before and after it, so the episode need not be split there.
    is_loop: bool = False


@dataclass(frozen=True)
class Flaw:
    # Its name in `export --keep` and `export --json`, and in words.
    reason: str
    meaning: str
    find: Callable[[Task, Outcomes], Iterable[Found]]
    # Whether every weighting method leaves it out, and not only `prune`. It is then looked for in all tasks at once.
    always: bool = False
    # A person who took over from a policy is taken to do the right thing.
    spares_corrections: bool = False


def finished(outcomes: Outcomes) -> list[Take]:
    """The episodes that show what belongs to the task. A policy's own attempts do not."""
    unfailed = [take for take, outcome in outcomes.items() if outcome not in ("failure", "in doubt")]
    return [take for take in unfailed if take.motion.take_overs is None]
