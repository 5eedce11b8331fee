"""The arm goes away and comes back, and has earned nothing."""

from collections.abc import Iterator

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes, finished
from topawr.assess.takes import Task


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    detours = {take: take.motion.detours for take in task.believed if outcomes[take] != "in doubt"}
    shared = task.shared_seconds(detours, finished(outcomes))
    for take, spans in detours.items():
        for span, seconds in zip(spans, shared[take], strict=True):
            if not (seconds or task.earns(take, span)):
                yield Found(take, take.mask([span]), is_loop=True)


DETOUR = Flaw("detour", "A detour", _find)
