"""An episode that did not finish the task."""

from collections.abc import Iterator

import numpy as np

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes
from topawr.assess.takes import Take, Task
from topawr.labels.findings import Finding
from topawr.labels.motion import CLOSING_S


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    for take, outcome in outcomes.items():
        if outcome == "in doubt":
            yield Found(take, take.mask([(0, take.length)]), is_sure=False)
        elif outcome == "failure":
            yield Found(take, take.mask([(_good_until(take, task), take.length)]), finding=_finding(take, task))


def _good_until(take: Take, task: Task) -> int:
    """The way to a firm grasp is good work, whatever the reward saw go wrong after it.

    Where to reach is the hardest thing to learn from 50 episodes. A failure that is only stated may begin anywhere.
    """
    grasps = task.firm_grasps(take) if take.known is None else ()
    return grasps[-1][0] + take.frames(CLOSING_S) if grasps else 0


def _finding(take: Take, task: Task) -> Finding | None:
    if take.known is None:
        share = np.clip(task.stages(take)[-1], 0, 1)
        return Finding(take.index, "unfinished", None, f"It ends with about {share:.0%} of the task done.")
    if take.is_user_stated or take.mark.is_bad:
        return None
    return Finding(take.index, "unfinished", None, "The dataset itself says that it did not succeed.")


FAILED = Flaw("failed", "Failed", _find, spares_corrections=True)
