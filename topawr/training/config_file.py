"""Reads LeRobot's `--config_path`, a `train_config.json` or a YAML file with the same fields, as recipe settings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import draccus
from lerobot.configs.default import DatasetConfig
from lerobot.configs.train import TrainPipelineConfig

from topawr.policies.card import CARD_FILE
from topawr.support.errors import TopawrError
from topawr.support.yaml_text import as_values, read_yaml
from topawr.training.flags import as_settings
from topawr.training.policy import policy_config

# These go whole to LeRobot's own classes.
_WHOLE = ("optimizer", "scheduler", "ema", "peft", "env", "rename_map", "dataset.image_transforms")
# They tell how that run was started, and on which machine.
_OF_THAT_RUN = ("resume", "checkpoint_path", "parallelism", "dataset.video_backend", "eval.batch_size")
# Only the person who types the command can agree to an upload, or to running a stranger's code.
_CONSENT = ("policy.push_to_hub", "policy.trust_remote_code", "save_checkpoint_to_hub", "trackio", "wandb")


def file_settings(file: Path) -> list[str]:
    """What the file says, where that is not LeRobot's default."""
    content = as_values(read_yaml(file))
    if not (isinstance(content, dict) and all(isinstance(content.get(key, {}), dict) for key in ("policy", "dataset"))):
        raise TopawrError(f"{file} is not a LeRobot training config.", "Give a checkpoint's train_config.json.")
    policy = content.get("policy", {})
    policy.pop("output_features", None)
    if features := policy.pop("input_features", None):
        recorded = {new: old for old, new in (content.get("rename_map") or {}).items()}
        cameras = [key for key, feature in features.items() if feature.get("type") == "VISUAL"]
        # A pretrained policy lists cameras that the dataset need not have.
        if not policy.get("pretrained_path") or recorded:
            inputs = [
                recorded.get(key, key) for key in features if not recorded or key in recorded or key not in cameras
            ]
            content.setdefault("dataset", {})["inputs"] = inputs
    if file.with_name(CARD_FILE).is_file():  # topawr writes null there, whichever weights it began with
        policy.pop("pretrained_backbone_weights", None)
    if content.get("use_policy_training_preset", True) and "type" in policy:
        _drop_presets(content)
    defaults = dict(_flat(draccus.encode(TrainPipelineConfig(DatasetConfig("")))))
    given = {key: value for key, value in _flat(content) if key not in defaults or value != defaults[key]}
    try:
        return as_settings(
            f"{key}={json.dumps(value)}" for key, value in given.items() if not key.startswith(_OF_THAT_RUN + _CONSENT)
        )
    except TopawrError as error:
        raise TopawrError(f"{file}: {error.cause}", error.remedy) from error


def _drop_presets(content: dict[str, Any]) -> None:
    """LeRobot stores what it derived from the policy. Kept, that would overrule a new --policy.optimizer_lr."""
    fields = {key: x for key, x in content["policy"].items() if key not in ("pretrained_path", "trust_remote_code")}
    config = policy_config(fields, "cpu")
    for key, preset in (("optimizer", config.get_optimizer_preset()), ("scheduler", config.get_scheduler_preset())):
        if preset and content.get(key) == json.loads(json.dumps(draccus.encode(preset) | {"type": preset.type})):
            del content[key]


def _flat(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and key not in _WHOLE and prefix != "policy.":
            yield from _flat(value, f"{key}.")
        else:
            yield key, json.loads(json.dumps(value, default=str))  # a tuple equals no list
