"""Weights in which the user's marks have the last word."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import Weighting, frame_weights
from topawr.labels.marks import Mark
from topawr.support.arrays import Array


def marked_weights(curves: Sequence[Curve], marks: Sequence[Mark], horizon: int, options: Weighting) -> Array:
    """`frame_weights` with a mark for each curve: exactly 0 in a cut or a bad episode, and in full where restored.

    A full weight is that of the average frame that training draws, Σw² / Σw.
    """
    known = [c if m.outcome is None else replace(c, outcome=m.outcome) for c, m in zip(curves, marks, strict=True)]
    flat = frame_weights(known, horizon, options)
    if not any(mark.is_bad or mark.cuts or mark.restored or mark.dismissed for mark in marks):
        return flat
    full = np.square(flat).sum() / (flat.sum() or 1) or 1.0
    for own, curve, mark in zip(by_episode(flat, curves), curves, marks, strict=True):  # views of `flat`
        restored = mark.restored_frames(len(own), curve.fps)
        own[restored] = np.maximum(own[restored], full)
        own[mark.cut_frames(len(own))] = 0
    return flat / (flat.mean() or 1)
