"""Brings batches to the policy. Pictures cross to the device as bytes, and are augmented and normalised there."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from lerobot.processor import RelativeActionsProcessorStep, to_absolute_actions
from lerobot.transforms import BatchedImageTransforms
from torch.utils.data import DataLoader

from topawr.data.demos import ACTION, STATE
from topawr.support.arrays import Array
from topawr.support.errors import TopawrError
from topawr.support.processes import ignore_ctrl_c, starting_workers
from topawr.training.augmentation import augmented
from topawr.training.checkpoints import TrainingState
from topawr.training.frames import close_videos
from topawr.training.losses import Batch
from topawr.training.recipe import Recipe
from topawr.training.samples import Samples, batch_rows


def loader(samples: Samples, shares: Array, recipe: Recipe, step: int, accelerator: Accelerator) -> Iterator[Batch]:
    """All processes draw the same rows for a step, and each takes its own part."""
    processes = accelerator.num_processes
    drawn = batch_rows(shares, recipe.batch_size * processes, recipe.seed, step, recipe.steps)
    our_rows = (rows[accelerator.process_index :: processes] for rows in drawn)
    workers = _workers(samples, recipe, accelerator)
    batches = DataLoader(
        samples,
        batch_size=None,
        sampler=our_rows,
        num_workers=workers,
        pin_memory=accelerator.device.type == "cuda",
        prefetch_factor=recipe.prefetch_factor if workers else None,
        multiprocessing_context=recipe.dataloader_multiprocessing_context if workers else None,
        worker_init_fn=ignore_ctrl_c,
    )
    close_videos()
    with starting_workers() if workers else nullcontext():
        return iter(batches)


def _workers(samples: Samples, recipe: Recipe, accelerator: Accelerator) -> int:
    if not samples.frames.decodes:  # they would have nothing to do, and each would get a copy of all the frames
        return 0
    if recipe.num_workers is not None:
        return recipe.num_workers
    spare = (os.cpu_count() or 1) // accelerator.num_processes - 1
    return 0 if accelerator.device.type == "cpu" else max(0, min(8, spare))  # on a CPU the model needs every core


class Preparation:
    def __init__(self, state: TrainingState, device: torch.device, augment: bool = False) -> None:
        self._preprocessor, self._device = state.preprocessor, device
        self._augments = augment
        self._is_diffusion = state.policy.config.type == "diffusion"
        steps = state.preprocessor.steps if self._is_diffusion else ()
        self._relative = next((step for step in steps if isinstance(step, RelativeActionsProcessorStep)), None)
        self._names = state.config.rename_map
        recorded = {new: old for old, new in self._names.items()}
        self._cameras = [recorded.get(key, key) for key in state.policy.config.image_features]
        options = state.config.dataset.image_transforms
        compiles = options.backend == "gpu" and options.gpu_compile and device.type != "cpu"
        # A CPU is fastest with one picture at a time, which stays in its cache.
        chunk = 1 if device.type == "cpu" else options.gpu_chunk_size
        self._transforms = BatchedImageTransforms(options, chunk, compiles) if options.enable else None

    def __call__(self, batch: dict[str, Any], is_training: bool) -> Batch:
        if "error" in batch:
            raise TopawrError(batch["error"], batch["remedy"])
        pictures, features = {}, {}
        for key in (key for key in self._cameras if key in batch):
            values = batch.pop(key).to(self._device, non_blocking=self._device.type == "cuda")
            if self._is_diffusion:  # it does not read this, and the step that resizes would take it for a picture
                batch.pop(f"{key}_is_pad")
            if values.dtype != torch.uint8:
                features[self._names.get(key, key)] = values.float()
            elif is_training and self._transforms:
                pictures[key] = self._transforms(values).float().div_(255)
            else:
                pictures[key] = augmented(values, key) if is_training and self._augments else values.float().div_(255)
        if self._relative:
            # Diffusion sees several states. LeRobot's step subtracts the oldest here, but adds the newest on the arm.
            mask = self._relative._build_mask(batch[ACTION].shape[-1])
            batch[ACTION] = to_absolute_actions(batch[ACTION], batch[STATE][:, 0] - batch[STATE][:, -1], mask)
        return self._preprocessor(batch | pictures) | features
