"""What a policy did in a trial in which a person had to take over.

Nothing shows when its mistake began. A policy that learns from these frames gets stuck where it got stuck before.
"""

from collections.abc import Iterator

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes
from topawr.assess.takes import Task


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    for take in task.takes:
        if take.motion.take_overs:
            yield Found(take, ~take.corrections)


MISTAKE = Flaw("mistake", "A policy's moves in a trial that needed help", _find)
