"""One training run: its folder, its policy, and the checks before the first step."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from lerobot.configs import PreTrainedConfig
from lerobot.configs.default import DatasetConfig
from lerobot.policies import PreTrainedPolicy

from topawr.assess.weighting.methods import effective_sample_size
from topawr.data.demos import Demo
from topawr.data.outcomes import are_our_rollouts
from topawr.policies.card import Card, describe
from topawr.policies.checkpoint import AVERAGED, MODEL, saved_steps
from topawr.policies.keypoint.configuration_keypoint import KEYPOINT
from topawr.support.console import note
from topawr.support.devices import is_out_of_memory
from topawr.support.errors import TopawrError
from topawr.support.files import free_bytes, shown
from topawr.training import policy as policies
from topawr.training.announcing import announce_weights
from topawr.training.augmentation import require_random
from topawr.training.backbone import load_backbone
from topawr.training.checkpoints import TrainingState
from topawr.training.chunks import policy_section
from topawr.training.convert import lerobot_opens, policy_meta, private_copy
from topawr.training.data import DataSource
from topawr.training.environment import require_environment
from topawr.training.features import cached_features, require_frozen
from topawr.training.image_size import Size
from topawr.training.integrity import fall_back_to_intact
from topawr.training.kernels import faster
from topawr.training.lesson import Lesson, Part, new_lesson
from topawr.training.loop import Split, fit
from topawr.training.pipeline import pipeline_config
from topawr.training.processors import chosen_size, is_resized_first, make_processors, needs_one_size, resizable_names
from topawr.training.recipe import Recipe
from topawr.training.record import keep_changes, save_record, stored_lesson
from topawr.training.runtime import gpu_settings
from topawr.training.samples import Samples


@dataclass(frozen=True)
class Run:
    output_dir: Path
    # The folder that stock LeRobot loads.
    checkpoint: Path
    policy: str
    method: str
    steps: int
    effective_sample_size: float
    # None when a finished run was resumed.
    loss: float | None
    validation_loss: float | None
    seconds_per_step: float | None


def train_run(
    recipe: Recipe,
    sources: list[DataSource],
    inputs: list[str],
    accelerator: Accelerator,
    takes_over: Path | None = None,
) -> Run:
    """Train in the recipe's `output_dir`, from its last checkpoint, or else from the one that it `takes_over`."""
    folder = Path(recipe.output_dir or ".")
    if accelerator.is_main_process:
        fall_back_to_intact(folder)
    accelerator.wait_for_everyone()
    is_begun = bool(saved_steps(folder))
    start = saved_steps(folder)[-1] if is_begun else takes_over
    section = policy_section(recipe, sources[0].dataset.fps)
    if is_begun and (section.get("path") or section.get("pretrained_path")):
        section = section | {"path": saved_steps(folder)[-1] / MODEL}  # what it began with may have changed, or be gone
    config = policies.policy_config(section, accelerator.device.type)
    if recipe.cache_features and config.type == KEYPOINT:
        note("cache_features does nothing here: the keypoint policy has no frozen image encoder.")
        recipe = replace(recipe, cache_features=False)
    if recipe.weighting.apply == "loss":
        policies.require_loss_weights(config)

    horizon = policies.horizon(config)
    if is_begun:
        lesson = stored_lesson(folder, recipe, sources, horizon, accelerator.is_main_process)
    else:
        lesson = new_lesson(sources, recipe, horizon)
    card = _card(sources, lesson, recipe)
    recorded = [view.shape[:2] for view in card.views.values()]
    size = chosen_size(config, recipe.image_size, recorded) if recorded else None
    if size and is_resized_first(config, recorded) and not start:
        recipe = replace(recipe, rename_map=resizable_names(list(card.views)) | recipe.rename_map)
    if size and config.type != "act":
        config = replace(config, resize_shape=size)
    parts, split = lesson.training(), partial(_split, config, inputs, size, recipe.frame_stride)
    train = split(parts)
    validation = split(lesson.validation()) if lesson.held_out else None
    sample_size = effective_sample_size(lesson.trained_weights)
    announce_weights(recipe.weighting, horizon, sample_size)

    pipeline = pipeline_config(recipe, config, _dataset_config(sources[0]), start)
    pipeline.accelerator.mixed_precision = accelerator.mixed_precision
    if pipeline.env and recipe.env_eval_freq:
        require_environment(pipeline)
    if recorded and not is_begun:
        require_random(pipeline.dataset.image_transforms, size or recorded[0])
    policy = _policy(recipe, config, sources[0], inputs, start, size if needs_one_size(config, recorded) else None)
    processors = make_processors(recipe, config, [part.demo for part in parts], card, size, start)
    state = TrainingState(policy, processors, pipeline, recipe.keep_checkpoints)
    if recipe.cache_features:
        require_frozen(state.policy)
    if start:
        state.restore(start, accelerator)
    if state.step > recipe.steps:
        raise TopawrError(f"The run is already at step {state.step}.", f"Give steps={state.step} or more.")
    millions = sum(parameter.numel() for parameter in policy.parameters()) / 1e6
    where = f"{config.device}{'' if accelerator.mixed_precision == 'no' else f' in {accelerator.mixed_precision}'}"
    note(f"Policy: {config.type}, {millions:.1f} million parameters, on {where}; it sees {', '.join(inputs)}")
    _require_disk(folder, state.checkpoint_bytes, recipe)

    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        if is_begun:
            keep_changes(folder, recipe)
        else:
            save_record(folder, recipe, sources, lesson)
        state.keep_base()
        if takes_over and not is_begun:  # from now on it resumes like any other run
            state.save(card, accelerator)
            note(f"Continuing from step {state.step} in {shown(folder)}. {shown(takes_over)} stays as it is.")
    with _explained(folder, accelerator.device), faster(state.policy, recipe.compile), ExitStack() as held:
        if recipe.cache_features and config.image_features and state.step < recipe.steps:
            frames = [part.samples.frames for part in (train, validation) if part]
            with accelerator.main_process_first():  # the others then read its files
                held.enter_context(cached_features(state, frames, size, recipe.frame_stride))
        with gpu_settings(recipe):
            values = fit(state, recipe, train, validation, lesson.trained_weights, card, accelerator)
    checkpoint = saved_steps(folder)[-1] / (AVERAGED if state.ema else MODEL)
    figures = (values.get(key) for key in ("loss", "validation_loss", "seconds_per_step"))
    return Run(folder, checkpoint, config.type, recipe.weighting.method, state.step, sample_size, *figures)


def _card(sources: list[DataSource], lesson: Lesson, recipe: Recipe) -> Card:
    main, *extra = sources
    if not any(pieces := lesson.pieces[: len(main.demos)]):
        raise TopawrError(f"No frame of {main.dataset.repo_id} is left to learn from.", "See why with `topawr review`.")
    card = describe(main.dataset, main.demos, recipe.rubric, recipe.dataset.units, recipe.dataset.joints, pieces)
    learned: dict[Path, list[int]] = defaultdict(list)
    for episode in (lesson.demos[place].episode for place in lesson.trained if lesson.pieces[place]):
        learned[episode.root].append(episode.index)
    roots = [source.dataset.root for source in extra if not are_our_rollouts(source.dataset)]
    others = {str(root.resolve()): learned[root] for root in roots}
    held_out = [main.demos[place].episode.index for place in lesson.held_out if place < len(main.demos)]
    card = replace(card, episodes=learned[main.dataset.root], extra_episodes=others, held_out=held_out)
    return replace(card, labels=main.labels_path)


def _policy(
    recipe: Recipe, config: PreTrainedConfig, main: DataSource, inputs: list[str], start: Path | None, size: Size | None
) -> PreTrainedPolicy:
    backbone = None if start or config.pretrained_path or not main.demos[0].footage else policies.backbone_of(recipe)
    downloads = policies.downloads(config, backbone)
    note(f"Downloads: {f'{downloads}, unless cached' if downloads else 'none'}")
    if start:  # for the order of its cameras
        config.input_features = policies.policy_config({"path": start / MODEL}, config.device).input_features
    torch.manual_seed(recipe.seed)
    policy = policies.build_policy(config, policy_meta(main.dataset, main.demos), inputs, recipe.rename_map, size)
    if backbone:
        load_backbone(policy, backbone)
    return policy


@contextmanager
def _explained(folder: Path, device: torch.device) -> Iterator[None]:
    """A fault during the training gets its remedy, and says what is not lost."""
    try:
        yield
    except (TopawrError, RuntimeError, MemoryError) as error:
        if isinstance(error, TopawrError):
            cause, remedy = error.cause, error.remedy
        elif is_out_of_memory(error):
            cause = f"Ran out of memory on {device}."
            remedy = (
                "Lower batch_size and raise gradient_accumulation. For ACT and diffusion, you can lower image_size."
            )
        else:
            raise
        if saved := saved_steps(folder):
            remedy += f" The last good checkpoint is {shown(saved[-1])}; resume={shown(folder)} continues."
        raise TopawrError(cause, remedy) from error


def _dataset_config(source: DataSource) -> DatasetConfig:
    """What the checkpoints name as their dataset."""
    dataset = source.dataset
    root = dataset.root if lerobot_opens(dataset, source.demos[0]) else private_copy(dataset, source.demos)
    if root != dataset.root:
        note(f"The checkpoints name a copy of the dataset, in the format that LeRobot needs: {shown(root)}")
    return DatasetConfig(dataset.repo_id, root=str(root.resolve()), video_backend="pyav")


def _split(config: PreTrainedConfig, inputs: list[str], size: Size | None, stride: int, parts: list[Part]) -> Split:
    demos = [part.demo for part in parts]
    if not any((part.weights * _eligible(part.demo, config, stride)).any() for part in parts):
        raise TopawrError("No frame has a weight above zero.", "Choose a milder weighting, or more episodes.")
    weights, skips = np.concatenate([x.weights for x in parts]), np.concatenate([x.skips for x in parts])
    eligible = np.concatenate([_eligible(demo, config, stride) for demo in demos])
    return Split(Samples(demos, policies.windows(config, inputs), size, skips), weights / weights.mean(), eligible)


def _eligible(demo: Demo, config: PreTrainedConfig, stride: int) -> np.ndarray:
    """As in LeRobot, a policy may start no chunk in an episode's first or last few frames. Diffusion drops the last."""
    frames = np.arange(demo.episode.length)
    first, stop = (
        getattr(config, "drop_n_first_frames", 0),
        max(1, len(frames) - getattr(config, "drop_n_last_frames", 0)),
    )
    return ((first <= frames) & (frames < stop) & (frames % stride == 0)).astype(float)


def _require_disk(folder: Path, checkpoint_bytes: int, recipe: Recipe) -> None:
    # A new checkpoint is complete before an old one goes.
    written = math.ceil(recipe.steps / (recipe.save_every or recipe.steps))
    count = min((recipe.keep_checkpoints or written) + 1, written)
    needed = checkpoint_bytes * max(1, count - len(saved_steps(folder)))
    free = free_bytes(folder)
    note(f"Disk: {needed / 1e9:.2f} GB for checkpoints in {shown(folder)}, of {free / 1e9:.1f} GB free")
    if needed > free:
        raise TopawrError(
            f"The checkpoints need {needed / 1e9:.2f} GB, but only {free / 1e9:.2f} GB is free.",
            "Free some space, or set output_dir= to another disk, or keep_checkpoints=1.",
        )
