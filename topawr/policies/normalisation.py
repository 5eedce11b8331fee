"""Checks the statistics with which a checkpoint scales its inputs and its actions."""

from pathlib import Path
from typing import Any

import numpy as np
from lerobot.configs import FeatureType, NormalizationMode
from lerobot.processor import AbsoluteActionsProcessorStep, NormalizerProcessorStep, UnnormalizerProcessorStep
from numpy.typing import NDArray

from topawr.support.errors import TopawrError

type Range = tuple[NDArray[np.float32], NDArray[np.float32]]

# A number whose standard deviation is under this share of the widest in its vector never really moved.
_STILL = 0.005


def require_statistics(folder: Path, config: Any, before: Any, after: Any) -> None:
    """Where LeRobot finds none under a feature's name, it passes the numbers on unscaled, and says nothing."""
    for features, steps in ((config.output_features, _steps(after)), (config.input_features, _steps(before))):
        for step, (key, feature) in ((step, item) for step in steps for item in features.items()):
            if step.norm_map.get(feature.type, NormalizationMode.IDENTITY) == NormalizationMode.IDENTITY:
                continue
            if key not in step.stats and "empty_camera" not in key:
                others = [name for name in step.stats if name.replace(".", "_").endswith(key.replace(".", "_"))]
                found = f", only for {', '.join(others[:3])}" if others else ""
                raise TopawrError(
                    f"The policy in {folder} has no statistics for {key}{found}. It would run on unscaled numbers.",
                    f"Training on your demonstrations gives it theirs: topawr train ... policy.path={folder}",
                )


def action_range(after: Any) -> Range | None:
    """The lowest and the highest action in training. Relative actions' statistics do not tell."""
    known = [step.stats["action"] for step in _steps(after) if "action" in step.stats]
    is_relative = any(isinstance(step, AbsoluteActionsProcessorStep) and step.enabled for step in after.steps)
    return _range(known[0]) if known and not is_relative else None


def still_inputs(config: Any, before: Any) -> dict[str, Range]:
    """Bounds that keep each number which never moved in training at what it was, and leave the others free.

    A checkpoint with unfloored statistics divides by nearly 0 there, so one encoder step would swamp its network.
    """
    bounds = {}
    for step in _steps(before):
        for key, feature in config.input_features.items():
            stats = step.stats.get(key, {})
            if feature.type != FeatureType.VISUAL and "std" in stats and (seen := _range(stats)):
                spread = np.asarray(stats["std"])
                still = spread <= _STILL * spread.max()
                bounds[key] = np.where(still, seen[0], -np.inf), np.where(still, seen[1], np.inf)
    return bounds


def _steps(pipeline: Any) -> list[Any]:
    return [step for step in pipeline.steps if isinstance(step, NormalizerProcessorStep | UnnormalizerProcessorStep)]


def _range(stats: dict[str, Any]) -> Range | None:
    values = {name: np.asarray(x, np.float32) for name, x in stats.items()}
    if {"min", "max"} <= values.keys():
        return values["min"], values["max"]
    if {"mean", "std"} <= values.keys():
        return values["mean"] - 3 * values["std"], values["mean"] + 3 * values["std"]
    return None
