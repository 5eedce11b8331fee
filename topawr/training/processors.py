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

from topawr.data.demos import Demo
from topawr.policies.card import Card
from topawr.policies.checkpoint import MODEL
from topawr.support.errors import TopawrError, first_line
from topawr.training.image_size import Size
from topawr.training.recipe import Recipe
from topawr.training.relative import relative_step
from topawr.training.statistics import Statistics, policy_statistics

type Processors = tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]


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
    if size and config.type == "act":
        # ACT has no setting for it. The step clips to 0..1, so it comes before the normalisation.
        _before_normalising(before, ImageCropResizeProcessorStep(resize_size=size))
    if relative:
        _before_normalising(before, relative)
        after.steps = [*after.steps, AbsoluteActionsProcessorStep(enabled=True, relative_step=relative)]
    return before, after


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
