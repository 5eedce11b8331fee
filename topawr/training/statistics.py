"""What a policy's inputs and actions are normalised by."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lerobot.processor import RelativeActionsProcessorStep
from numpy.typing import NDArray

from topawr.data.demos import ACTION, STATE, Demo
from topawr.data.statistics import Stats, column_stats
from topawr.policies.card import Card
from topawr.support.errors import TopawrError

type Statistics = dict[str, dict[str, torch.Tensor]]

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "min": (0, 0, 0), "max": (1, 1, 1)}
# What every camera gets, as in LeRobot.
CAMERA_STATS: Stats = {name: np.reshape(values, (3, 1, 1)) for name, values in _IMAGENET.items()}
# The pairs between which LeRobot's policies scale a number to -1..1.
_SPANS = (("min", "max"), ("q01", "q99"), ("q10", "q90"))
# The least scale of a joint that never moved, as a share of the widest in its vector. On an SO arm it is near 1°.
_FLOOR = 0.02
# A joint at rest flickers among no more encoder steps than this.
_FEW_VALUES = 64


def statistics(demos: Sequence[Demo], actions: NDArray[np.float32] | None = None) -> Statistics:
    """Of these episodes alone, with `actions` in place of theirs if given."""
    columns = {key: np.concatenate([demo.columns[key] for demo in demos]) for key in demos[0].columns}
    if actions is not None:
        columns[ACTION] = actions
    result = {key: _floored(values) for key, values in columns.items()} | dict.fromkeys(demos[0].footage, CAMERA_STATS)
    return {key: {name: torch.tensor(x, dtype=torch.float32) for name, x in result[key].items()} for key in result}


def policy_statistics(
    demos: Sequence[Demo], config: Any, card: Card, relative: RelativeActionsProcessorStep | None = None
) -> Statistics:
    """For the policy that `config` describes. `relative` is the step that topawr adds to it."""
    if getattr(config, "use_relative_actions", False):
        relative = _own_step(config, card)
    return statistics(demos, _relative_actions(demos, config, relative) if relative else None)


def _floored(values: NDArray[np.float32]) -> Stats:
    """No scale is left near 0: LeRobot divides by it, and one encoder step would become an input of millions."""
    stats = column_stats(values)
    del stats["count"]
    flickers = np.array([len(np.unique(column)) <= _FEW_VALUES for column in values.T])

    def shortfall(scale: NDArray[np.float64]) -> NDArray[np.float64]:
        floor = _FLOOR * scale.max() if scale.max() > 1e-6 else 1.0
        # A small scale with many values is no rest, but another unit, such as radians beside millimetres.
        return np.where(flickers | (scale < floor / 100), (floor - scale).clip(0), 0)

    stats["std"] = stats["std"] + shortfall(stats["std"])
    for low, high in _SPANS:
        missing = shortfall(stats[high] - stats[low])
        stats[low], stats[high] = stats[low] - missing / 2, stats[high] + missing / 2
    return stats


def _own_step(config: Any, card: Card) -> RelativeActionsProcessorStep:
    """Of a policy such as π0, which has a setting for relative actions."""
    actions, states = card.joint_names, card.state_names
    if len(card.start_pose) < len(card.top_speed) or (
        set(actions) <= set(states) and states[: len(actions)] != actions
    ):
        raise TopawrError(
            f"Relative actions subtract the state from the action by position, but in {card.repo_id} they do not "
            "list the same joints in the same order.",
            "Train with policy.use_relative_actions=false.",
        )
    excluded, names = list(config.relative_exclude_joints), getattr(config, "action_feature_names", None)
    return RelativeActionsProcessorStep(enabled=True, exclude_joints=excluded, action_names=names)


def _relative_actions(demos: Sequence[Demo], config: Any, step: RelativeActionsProcessorStep) -> NDArray[np.float32]:
    """Every action of every chunk, less the state at the chunk's start: what such a policy learns to predict."""
    is_relative = np.array(step._build_mask(demos[0].columns[ACTION].shape[1]))
    chunks = []
    for demo in demos:
        action, state = demo.columns[ACTION], demo.columns[STATE][:, : len(is_relative)]
        starts = np.arange(len(action))[:, None]
        frames = starts + np.array(config.action_delta_indices)
        real = (frames >= 0) & (frames < len(action))  # the rest is padding
        chunks.append(action[frames[real]] - is_relative * state[np.broadcast_to(starts, frames.shape)[real]])
    return np.concatenate(chunks)
