"""The steps that a checkpoint runs before and after its policy."""

from collections.abc import Sequence
from pathlib import Path

from lerobot.configs import PreTrainedConfig
from lerobot.policies import make_pre_post_processors
from lerobot.processor import (
    AbsoluteActionsProcessorStep,
    ImageCropResizeProcessorStep,
    NormalizerProcessorStep,
    PolicyProcessorPipeline,
    ProcessorStep,
    RenameObservationsProcessorStep,
    rename_stats,
)
from safetensors.torch import load_file

from topawr.data.choose import short_name
from topawr.data.demos import Demo
from topawr.policies.card import Card
from topawr.policies.checkpoint import MODEL, processor_settings
from topawr.support.errors import TopawrError, first_line
from topawr.training.image_size import Size
from topawr.training.policy import CHUNKED
from topawr.training.recipe import Recipe
from topawr.training.relative import relative_step
from topawr.training.statistics import Statistics, policy_statistics

type Processors = tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]


def chosen_size(config: PreTrainedConfig, longer_side: int | None, recorded: Sequence[Size]) -> Size | None:
    """The size that the policy sees, or None for each camera's `recorded` one. A fine-tuned policy keeps its own."""
    if config.type not in CHUNKED:
        if longer_side:
            raise TopawrError(
                f"image_size is for act, diffusion and keypoint. {config.type} resizes its pictures itself.",
                "Set image_size=null.",
            )
        return None
    height, width = recorded[0]
    scale = (longer_side or max(height, width)) / max(height, width)
    wanted = (max(1, round(height * scale)), max(1, round(width * scale))) if scale < 1 else None
    if config.type == "act":
        return _parents_size(str(config.pretrained_path)) if config.pretrained_path and not longer_side else wanted
    if config.resize_shape or config.pretrained_path:
        if wanted and wanted != config.resize_shape:
            raise TopawrError(
                "This policy's picture size is already fixed, by policy.path or policy.resize_shape.",
                "Set image_size=null.",
            )
        wanted = config.resize_shape
    if not wanted and needs_one_size(config, recorded) and not config.crop_shape:
        return next((camera.shape[1:] for camera in config.image_features.values()), recorded[0])
    return wanted


def needs_one_size(config: PreTrainedConfig, recorded: Sequence[Size]) -> bool:
    """Diffusion stacks its cameras' pictures before it resizes them."""
    return config.type == "diffusion" and len(set(recorded)) > 1


def is_resized_first(config: PreTrainedConfig, recorded: Sequence[Size]) -> bool:
    """By a step before the policy. ACT has no setting for a size."""
    return config.type == "act" or needs_one_size(config, recorded)


def resizable_names(cameras: Sequence[str]) -> dict[str, str]:
    """That step passes over a camera without "image" in its name, so such a one is renamed."""
    return {camera: f"observation.images.{short_name(camera)}" for camera in cameras if "image" not in camera}


def make_processors(
    recipe: Recipe, config: PreTrainedConfig, demos: Sequence[Demo], card: Card, size: Size | None, start: Path | None
) -> Processors:
    """For a policy that learns from `demos`, and goes on from the checkpoint `start` if there is one."""
    trained = start / MODEL if start else config.pretrained_path
    relative = relative_step(recipe.relative_actions, config, demos, card, trained)
    stats = _stored_statistics(start) if start else {}
    stats = stats or rename_stats(policy_statistics(demos, config, card, relative), recipe.rename_map)
    try:
        before, after = make_pre_post_processors(config, dataset_stats=stats)
    except (OSError, ImportError) as error:
        remedy = "Install that policy's LeRobot extra. A gated tokenizer, like π0's, needs `hf auth login`."
        raise TopawrError(f"Cannot make the policy's processors: {first_line(error)}.", remedy) from error
    if recipe.rename_map:
        others = [step for step in before.steps if not isinstance(step, RenameObservationsProcessorStep)]
        before.steps = [RenameObservationsProcessorStep(dict(recipe.rename_map)), *others]
    if size and is_resized_first(config, [view.shape[:2] for view in card.views.values()]):
        # The step clips to 0..1, so it comes before the normalisation.
        _before_normalising(before, ImageCropResizeProcessorStep(resize_size=size))
    if relative:
        _before_normalising(before, relative)
        after.steps = [*after.steps, AbsoluteActionsProcessorStep(enabled=True, relative_step=relative)]
    return before, after


def _parents_size(parent: str) -> Size | None:
    size = processor_settings(parent, "image_crop_resize_processor").get("resize_size")
    return (size[0], size[1]) if size else None


def _before_normalising(preprocessor: PolicyProcessorPipeline, new: ProcessorStep) -> None:
    steps = list(preprocessor.steps)
    place = next(place for place, step in enumerate(steps) if isinstance(step, NormalizerProcessorStep))
    preprocessor.steps = [*steps[:place], new, *steps[place:]]


def _stored_statistics(checkpoint: Path) -> Statistics:
    """A policy must go on with the normalisation that it has learned with, however a new run would compute it."""
    stats: Statistics = {}
    for file in (checkpoint / MODEL).glob("policy_preprocessor_*normalizer*.safetensors"):
        for name, values in load_file(file).items():
            key, _, statistic = name.rpartition(".")
            stats.setdefault(key, {})[statistic] = values
    return stats
