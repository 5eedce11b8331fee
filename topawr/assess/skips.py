"""The frames that action chunks skip, with the default weighting.

A low weight only keeps chunks from starting in a pause. Those that start just before it would still teach the pause.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.methods import Weighting, evidence_by_task
from topawr.assess.weighting.prune import weight_of
from topawr.labels.marks import Mark

# A loop is skipped if this share of its frames, as a pause or a detour, keep less than this share of their weight.
_MOSTLY, _LEFT = 0.8, 0.5


def skipped_frames(curves: Sequence[Curve], marks: Sequence[Mark], options: Weighting) -> NDArray[np.bool_]:
    """Over all episodes in order: the pauses and detours in the middle of an episode that the user has not restored."""
    skips = [np.zeros(len(curve.progress), bool) for curve in curves]
    weighed = {n: curve for n, curve in enumerate(curves) if curve.weight is None}
    if options.resolved().method == "prune":
        for own, trust in evidence_by_task(weighed):
            for n, against in own.items():
                curve = curves[n]
                is_wasted = weight_of(1 - np.maximum(against.idle, against.detour), trust) < _LEFT
                skips[n] = _wasted_loops(curve, is_wasted, marks[n].restored_frames(len(is_wasted), curve.fps))
    return np.concatenate(skips)


def _wasted_loops(curve: Curve, is_wasted: NDArray[np.bool_], is_restored: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Only a whole loop is skipped, so that the commands go on with no jump. The last stop teaches staying still."""
    skips = np.zeros_like(is_wasted)
    for first, last in curve.loops:
        is_inside = not (is_wasted[:last].all() or is_wasted[last - 1 :].all())
        skips[first:last] = is_inside and is_wasted[first:last].mean() >= _MOSTLY and not is_restored[first:last].any()
    return skips
