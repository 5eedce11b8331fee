"""A grasp that had to be tried again. It looks like progress to a reward, so the joints must tell."""

from collections.abc import Iterator

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes
from topawr.assess.takes import Task
from topawr.labels.motion import APPROACH_S, CLOSING_S


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    """Without a reward, nothing would remove the rest of the mistake, or know a task of several grasps."""
    for take in task.believed:
        held, closing = dict(task.firm_grasps(take)), take.frames(CLOSING_S)
        for frame in take.motion.misses:
            if frame in held:  # the approach was right, and the object was let go too early
                span = frame + closing, held[frame] + closing
            else:
                span = max(0, frame - take.frames(APPROACH_S)), frame + 1
            yield Found(take, take.mask([span]))


REGRASP = Flaw("regrasp", "A grasp that missed or slipped", _find, spares_corrections=True)
