"""Relative actions: the policy predicts how far each joint moves from where it is, by LeRobot's own processor steps.

These stay absolute: a gripper, an action that is no goal near the same number of the state, and a joint that jumps
across its range. So do all, with ACT's temporal ensemble or without the state as an input.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.processor import RelativeActionsProcessorStep
from numpy.typing import NDArray

from topawr.data.arm import is_gripper
from topawr.data.demos import ACTION, STATE, Demo
from topawr.policies.card import Card
from topawr.policies.checkpoint import processor_settings
from topawr.policies.keypoint.configuration_keypoint import KEYPOINT
from topawr.support.console import note
from topawr.training.policy import CHUNKED

_STEP = "relative_actions_processor"
# An action is a goal for its joint if it stays this near to it, as a share of how much the joint varies.
_NEAR = 0.5
# A step of this share of a joint's whole range is an angle that passes from +180° to −180°.
_SEAM = 0.75


def relative_step(
    wanted: bool | None, config: Any, demos: Sequence[Demo], card: Card, trained: str | Path | None
) -> RelativeActionsProcessorStep | None:
    """None if every action stays absolute. A policy that is already `trained` keeps the kind that it has learned."""
    if config.type not in CHUNKED:
        return None
    if trained:
        stored = processor_settings(trained, _STEP)
        return RelativeActionsProcessorStep(**stored) if stored.get("enabled") else None
    if not (config.type == KEYPOINT if wanted is None else wanted):  # ACT and diffusion did worse with them
        return None
    if getattr(config, "temporal_ensemble_coeff", None) is not None:
        note("Actions: all absolute, since temporal ensembling would average moves that start at different poses.")
        return None
    size = len(card.top_speed)
    names = card.joint_names if len(set(card.joint_names)) == size else [f"{ACTION}[{n}]" for n in range(size)]
    reasons = _reasons(demos, card, names) if STATE in config.input_features else ["no joints as input"] * size
    step = RelativeActionsProcessorStep(True, [name for name, why in zip(names, reasons, strict=True) if why], names)
    mask = step._build_mask(size)  # LeRobot also excludes each name that contains an excluded one
    groups: dict[str, list[str]] = {}
    for name, why, is_relative in zip(names, reasons, mask, strict=True):
        kind = "relative to the arm's pose" if is_relative else f"absolute ({why or 'named like an absolute one'})"
        groups.setdefault(kind, []).append(name)
    note("Actions: " + "; ".join(f"{kind}: {', '.join(joints)}" for kind, joints in groups.items()))
    return step if any(mask) else None


def _reasons(demos: Sequence[Demo], card: Card, names: list[str]) -> list[str | None]:
    """For each number of the action: why it must stay absolute, if it must."""
    actions, states = ([demo.columns[key] for demo in demos] for key in (ACTION, STATE))
    if states[0].shape[1] < len(names):  # LeRobot subtracts by position, from every number of the action
        return ["the state has fewer numbers"] * len(names)
    meanings, reasons = card.stated_joints or names, list[str | None]()
    for place, meaning in enumerate(meanings):
        action, state = [column[:, place] for column in actions], [column[:, place] for column in states]
        if is_gripper(meaning, place, meanings):
            reasons.append("a gripper")  # it must keep pressing on what it holds
        elif _has_seam(action) or _has_seam(state):
            reasons.append("it jumps across its whole range")
        elif np.sqrt(np.mean(np.square(np.concatenate(action) - np.concatenate(state)))) >= _spread(state):
            reasons.append("not a goal near a moving joint of the state")
        else:
            reasons.append(None)
    return reasons


def _spread(series: list[NDArray[np.float32]]) -> float:
    return _NEAR * float(np.concatenate(series).std())


def _has_seam(series: list[NDArray[np.float32]]) -> bool:
    return any((np.abs(np.diff(values)) > _SEAM * np.ptp(np.concatenate(series))).any() for values in series)
