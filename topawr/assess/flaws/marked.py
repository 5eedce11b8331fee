"""What the user has marked bad, or cut."""

from collections.abc import Iterator

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes
from topawr.assess.takes import Task


def _bad(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    for take in task.takes:
        if take.mark.is_bad:
            yield Found(take, take.mask([(0, take.length)]))


def _cut(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    for take in task.takes:
        if take.mark.cuts:
            yield Found(take, take.mask(take.mark.cuts))


BAD = Flaw("bad", "Marked bad", _bad, always=True)
CUT = Flaw("cut", "Cut by you", _cut, always=True)
