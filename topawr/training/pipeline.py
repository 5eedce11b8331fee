"""The one place that knows LeRobot's `TrainPipelineConfig`: it makes one from a recipe, and reads a stored one."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import draccus
from lerobot.configs import EvalConfig, PreTrainedConfig, TrackioConfig
from lerobot.configs.default import DatasetConfig, PeftConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.envs import EnvConfig
from lerobot.optim import DiffuserSchedulerConfig, EMAConfig, LRSchedulerConfig, OptimizerConfig
from lerobot.transforms import ImageTransformsConfig

from topawr.policies.card import CARD_FILE
from topawr.support.config import Layer
from topawr.support.errors import TopawrError
from topawr.support.yaml_text import as_values, read_yaml
from topawr.training.consent import without_consent
from topawr.training.flags import as_settings
from topawr.training.policy import decoded, policy_config
from topawr.training.recipe import Recipe

# A recipe has these under the same name.
_SAME = (
    *("seed", "steps", "batch_size", "rename_map", "use_policy_training_preset"),
    *("cudnn_deterministic", "tf32", "env_eval_freq", "eval_steps", "prefetch_factor"),
)
# A recipe holds these sections whole.
_WHOLE = ("optimizer", "scheduler", "ema", "peft", "env", "rename_map", "dataset.image_transforms")
# They tell how that run was started, and on which machine.
_OF_THAT_RUN = ("resume", "checkpoint_path", "parallelism", "dataset.video_backend", "eval.batch_size")
# A recipe has no such fields, or other ones.
_NOT_IN_A_RECIPE = ("save_checkpoint_to_hub", "wandb")


def pipeline_config(
    recipe: Recipe, policy: PreTrainedConfig, dataset: DatasetConfig, checkpoint: Path | None
) -> TrainPipelineConfig:
    """`checkpoint` is the one that training continues from."""
    folder = Path(recipe.output_dir or ".")
    schedule = policy.get_scheduler_preset() if recipe.use_policy_training_preset else None
    if recipe.warmup is not None:
        schedule = DiffuserSchedulerConfig(name="cosine", num_warmup_steps=round(recipe.warmup * recipe.steps))
    # Unlike LeRobot, Trackio stays off, and on this machine, unless the user says otherwise.
    trackio = {"enable": False, "push_to_hub": bool(recipe.trackio.get("space_id")), "resume": "allow"}
    config = TrainPipelineConfig(
        dataset=replace(dataset, image_transforms=_transforms(recipe), revision=recipe.dataset.revision),
        policy=policy,
        output_dir=folder,
        job_name=recipe.job_name or folder.name,
        save_freq=recipe.save_every,
        log_freq=recipe.log_every,
        optimizer=_optimizer(recipe, policy, checkpoint),
        scheduler=_over(schedule, LRSchedulerConfig, recipe.scheduler, "scheduler"),
        ema=_over(None, EMAConfig, recipe.ema, "ema"),
        peft=decoded(PeftConfig, recipe.peft or {}, "peft") if recipe.peft is not None or policy.use_peft else None,
        env=_over(None, EnvConfig, recipe.env, "env"),
        eval=decoded(EvalConfig, recipe.eval, "eval"),
        trackio=decoded(TrackioConfig, trackio | {"run_name": "-".join(folder.parts[-2:])} | recipe.trackio, "trackio"),
        **{name: getattr(recipe, name) for name in _SAME},
    )
    config.accelerator.gradient_accumulation.steps = recipe.gradient_accumulation
    if config.peft and not policy.pretrained_path:
        raise TopawrError("peft adapts a policy that is already trained.", "Give that policy as --policy.path.")
    if recipe.eval and not config.env:
        raise TopawrError("eval.* is for trials in an environment during training.", "Add one, as --env.type=pusht.")
    return config


def _optimizer(recipe: Recipe, policy: PreTrainedConfig, checkpoint: Path | None) -> OptimizerConfig:
    preset = policy.get_optimizer_preset() if recipe.use_policy_training_preset else None
    if (config := _over(preset, OptimizerConfig, recipe.optimizer, "optimizer")) is None:
        raise TopawrError("use_policy_training_preset=false needs an optimizer.", "Add one, as --optimizer.type=adamw.")
    if config.builds_multiple_optimizers:
        raise TopawrError(f"topawr does not support optimizer.type={config.type}.", "Use one optimizer, such as adamw.")
    if getattr(config, "fused", False) is None:  # one pass over the weights, in place of several
        config.fused = _was_fused(checkpoint) if checkpoint else policy.device in ("cpu", "cuda") or None
    return config


def _was_fused(checkpoint: Path) -> bool | None:
    return json.loads((checkpoint / "training_state/optimizer_param_groups.json").read_bytes())[0].get("fused")


def _over(preset: Any, kind: type, given: dict[str, Any] | None, name: str) -> Any:
    """The preset with the given fields changed. Another `type` starts from that type's defaults."""
    if given is None:
        return preset
    is_same = preset is not None and given.get("type", preset.type) == preset.type
    return decoded(kind, (draccus.encode(preset) | {"type": preset.type} if is_same else {}) | given, name)


def _transforms(recipe: Recipe) -> ImageTransformsConfig:
    config = decoded(ImageTransformsConfig, recipe.dataset.image_transforms, "dataset.image_transforms")
    for name, given in recipe.dataset.image_transforms.get("tfs", {}).items():
        if "type" not in given:
            raise TopawrError(
                f"dataset.image_transforms.tfs.{name} has no type.",
                "tfs replaces the whole list of transforms. Give each one its type and its kwargs.",
            )
    if config.enable and recipe.cache_features:
        raise TopawrError(
            "dataset.image_transforms changes the pictures at every step, but cache_features encodes them only once.",
            "Set cache_features=false, or leave the augmentation out.",
        )
    return config


def file_settings(file: Path) -> list[str]:
    """What `--config_path` says, where that is not LeRobot's default, as if its flags had been typed."""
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
    if content.get("use_policy_training_preset", True) and "type" in policy and content.get("optimizer"):
        _drop_presets(content, without_consent(Layer(str(file), {"policy": policy})).settings["policy"])
    defaults = dict(_flat(draccus.encode(TrainPipelineConfig(DatasetConfig("")))))
    given = {key: value for key, value in _flat(content) if key not in defaults or value != defaults[key]}
    try:
        return as_settings(
            f"{key}={json.dumps(value)}"
            for key, value in given.items()
            if not key.startswith(_OF_THAT_RUN + _NOT_IN_A_RECIPE)
        )
    except TopawrError as error:
        raise TopawrError(f"{file}: {error.cause}", error.remedy) from error


def _drop_presets(content: dict[str, Any], policy: dict[str, Any]) -> None:
    """LeRobot stores what it derived from the policy. Kept, that would overrule a new --policy.optimizer_lr."""
    config = policy_config(policy | {"pretrained_path": None}, "cpu")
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
