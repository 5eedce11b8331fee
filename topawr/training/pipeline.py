"""LeRobot's own training config for a recipe. Its classes check the settings, and build what they describe."""

import json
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

from topawr.support.errors import TopawrError
from topawr.training.policy import decoded
from topawr.training.recipe import Recipe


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


_SAME = (
    *("seed", "steps", "batch_size", "rename_map", "use_policy_training_preset"),
    *("cudnn_deterministic", "tf32", "env_eval_freq", "eval_steps", "prefetch_factor"),
)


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
