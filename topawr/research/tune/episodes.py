"""Which episodes tuning learns from, and which it is tested on."""

import numpy as np

from topawr.labelling.job import Job
from topawr.support.console import note
from topawr.support.errors import TopawrError

# The share that is held out, the fewest and the most. The signal check needs four.
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.3, 4, 12
_MOST_FAILURES_HELD_OUT = 4
# The fewest and the most episodes that it learns from.
_FEWEST_LEARNED, _MOST_LEARNED = 2, 60


def split_episodes(job: Job, seed: int) -> tuple[list[int], list[int]]:
    """Those to learn from, and those to hold out. A video that the dataset has twice is used once."""
    known, clips = job.outcomes.known, job.chosen
    # Of two copies, one is marked bad to be rid of it. That says nothing against the other.
    distinct = {clips[index].footage.fingerprint: index for index in sorted(clips, key=lambda i: known.get(i, 1))}
    indices = np.random.default_rng(seed).permutation(sorted(distinct.values())).tolist()
    sound = [index for index in indices if known.get(index, 1) == 1]
    if len(sound) < (fewest := _FEWEST_HELD_OUT + _FEWEST_LEARNED):
        raise TopawrError(
            f"Tuning needs {fewest} different episodes that are not known to have failed, and has {len(sound)}.",
            "Add more with `topawr record`, or choose more with --episodes. 20 or more are better.",
        )
    held_out = sound[: np.clip(round(_HELD_OUT_SHARE * len(sound)), _FEWEST_HELD_OUT, _MOST_HELD_OUT)]
    failed = [index for index in indices if index not in sound]
    held_out += failed[: min(int(_HELD_OUT_SHARE * len(failed)), _MOST_FAILURES_HELD_OUT)]
    learned = [index for index in indices if index not in held_out]
    if len(learned) > _MOST_LEARNED:
        note(f"Learning from {_MOST_LEARNED} of the {len(learned)} episodes. --episodes names others.")
    return sorted(learned[:_MOST_LEARNED]), sorted(held_out)
