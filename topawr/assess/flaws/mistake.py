"""What a policy did just before a person took over from it."""

from collections.abc import Iterator

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes
from topawr.assess.takes import Task

# A person takes over this long after the mistake began.
_REACTION_S = 1.5


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    for take in task.takes:
        for first, _ in take.motion.take_overs or ():
            yield Found(take, take.mask([(max(0, first - take.frames(_REACTION_S)), first)]))


MISTAKE = Flaw("mistake", "A policy's mistake before a take-over", _find, spares_corrections=True)
