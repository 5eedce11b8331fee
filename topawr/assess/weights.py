"""One weight for each frame, with a mean of 1. A removed frame has 0."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from topawr.assess.takes import Take
from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import PRUNE, Weighting, advantages, frame_weights
from topawr.assess.weighting.rollouts import weigh_rollouts
from topawr.support.arrays import Array, Mask


def weigh(
    tasks: Sequence[Sequence[Take]], kept: Mapping[Take, Mask], horizon: int, options: Weighting, is_noise: bool
) -> dict[Take, Array]:
    """`kept` has every episode, in order. With `is_noise`, their progress is not used."""
    curves = {take: _curve(take, is_noise) for take in kept}
    in_order = list(curves.values())
    weights = dict(zip(kept, by_episode(frame_weights(in_order, horizon, options), in_order), strict=True))
    weights = {take: own * kept[take] for take, own in weights.items()}
    if options.resolved().method == PRUNE:
        for takes in tasks:
            weights |= _of_task(takes, weights, [curves[take] for take in takes], horizon)

    flat = np.concatenate(list(weights.values()))
    full = np.square(flat).sum() / (flat.sum() or 1) or 1.0  # that of the average frame that training draws
    for take, own in weights.items():
        restored = take.mark.restored_frames(take.length, take.fps) & kept[take]
        own[restored] = np.maximum(own[restored], full)
    mean = np.concatenate(list(weights.values())).mean() or 1
    return {take: own / mean for take, own in weights.items()}


def _of_task(
    takes: Sequence[Take], weights: Mapping[Take, Array], curves: list[Curve], horizon: int
) -> dict[Take, Array]:
    is_demo = np.concatenate([np.full(take.length, take.motion.take_overs is None) for take in takes])
    is_correction = np.concatenate([take.corrections for take in takes])
    flat = np.concatenate([weights[take] for take in takes])
    shared_out = weigh_rollouts(flat, is_demo, is_correction, advantages(curves, horizon))
    return dict(zip(takes, by_episode(shared_out, curves), strict=True))


def _curve(take: Take, is_noise: bool) -> Curve:
    flat = np.zeros(take.length)
    curve = take.curve or Curve(flat, flat, flat, np.arange(0), take.task)
    if is_noise:
        curve = replace(curve, progress=flat, raw=flat)
    return replace(curve, outcome=take.known)
