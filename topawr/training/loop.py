"""The training loop, on accelerate."""

import math
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.optimizer import AcceleratedOptimizer

from topawr.policies.card import Card
from topawr.support.arrays import Array
from topawr.support.console import progress_bar
from topawr.support.errors import TopawrError
from topawr.training.batches import Preparation, loader
from topawr.training.checkpoints import TrainingState
from topawr.training.environment import environment_scores
from topawr.training.frames import close_videos
from topawr.training.losses import PerSampleLoss
from topawr.training.metrics import Metrics
from topawr.training.recipe import Recipe
from topawr.training.samples import Samples, batch_rows

_TIMED_STEPS = 100


@dataclass(frozen=True)
class Split:
    samples: Samples
    # For each row: its weight, and whether it may begin a chunk.
    weights: Array
    eligible: Array


def fit(
    state: TrainingState,
    recipe: Recipe,
    train: Split,
    validation: Split | None,
    logged_weights: Array,
    card: Card,
    accelerator: Accelerator,
) -> dict[str, float]:
    """Train from `state.step` to the end. Returns the last logged values and its pace. Ctrl-C saves a checkpoint."""
    model, optimizer = accelerator.prepare(PerSampleLoss(state.policy).train(), state.optimizer)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    prepare = Preparation(state, accelerator.device, recipe.augment)
    by_sampling = recipe.weighting.apply == "sampling"
    shares = train.eligible * (train.weights if by_sampling else 1)
    factors = torch.tensor(np.ones_like(train.weights) if by_sampling else train.weights, dtype=torch.float32)
    metrics = Metrics(state.config, recipe, logged_weights, state.step) if accelerator.is_main_process else None
    first_step, losses, norm, values = state.step, [], 0.0, {}
    step_ends: deque[float] = deque(maxlen=_TIMED_STEPS)

    def is_due(every: int) -> bool:
        return every > 0 and state.step % every == 0

    try:
        train.samples.frames.preload((recipe.steps - first_step) * recipe.batch_size, recipe.preload_frames)
        with progress_bar("Training", max(1, recipe.steps - first_step)) as advance, _ctrl_c() as pressed:
            for batch in loader(train.samples, shares, recipe, first_step, accelerator):
                # Seeded by the step, so that augmentation, dropout and noise are the same after a resume.
                _seed(accelerator.device, recipe.seed, state.step, accelerator.process_index)
                weights = factors[batch["index"]].to(accelerator.device)
                updates = (state.step + 1) % recipe.gradient_accumulation == 0
                with nullcontext() if updates else accelerator.no_sync(model):
                    loss = (model(prepare(batch, is_training=True)) * weights).mean()
                    accelerator.backward(loss / recipe.gradient_accumulation)
                if updates:
                    norm = float(accelerator.clip_grad_norm_(parameters, state.clip_norm))
                # All processes must stop at the same step.
                shared = torch.stack([loss.detach().float(), torch.tensor(float(pressed.is_set()), device=loss.device)])
                mean_loss, stop = accelerator.reduce(shared, "mean").tolist()
                losses.append(mean_loss)
                # In fp16 an overflowing gradient is routine: the scaler skips that step.
                if not math.isfinite(mean_loss + (0 if accelerator.scaler else norm)):
                    raise TopawrError(
                        f"The loss or its gradient became NaN at step {state.step + 1}.",
                        "Train again with a lower policy.optimizer_lr, or with mixed_precision=no.",
                    )
                if updates:
                    _update(state, optimizer)
                if state.scheduler:
                    state.scheduler.step()
                state.step += 1
                step_ends.append(time.perf_counter())
                advance(1)

                stopping = stop > 0 and updates and state.step < recipe.steps
                saving = is_due(recipe.save_every) or state.step == recipe.steps
                validating = validation is not None and (saving or is_due(recipe.eval_steps))
                trying = state.config.env is not None and is_due(recipe.env_eval_freq)
                if metrics and (saving or validating or trying or is_due(recipe.log_every)):
                    rate = optimizer.param_groups[0]["lr"]
                    values = {"loss": float(np.mean(losses)), "gradient_norm": norm, "learning_rate": rate}
                    if validation and validating:
                        values["validation_loss"] = _validate(state, validation, recipe, prepare, accelerator)
                    metrics.log(state.step, values)
                    losses.clear()
                if metrics and (saving or stopping):
                    metrics.log_checkpoint(state.save(card, accelerator))
                if metrics and trying:  # after the saving, so that a fault in the environment loses nothing
                    metrics.log(state.step, environment_scores(state, accelerator))
                if stopping:
                    raise KeyboardInterrupt
    except OSError as error:
        raise TopawrError(f"Cannot write in {state.run}: {error.strerror}.", "Free some disk space.") from error
    finally:
        close_videos()
        if metrics:
            metrics.close()
    accelerator.wait_for_everyone()
    return values | ({"seconds_per_step": float(np.median(np.diff(step_ends)))} if len(step_ends) > 1 else {})


def _update(state: TrainingState, optimizer: AcceleratedOptimizer) -> None:
    optimizer.step()
    optimizer.zero_grad()
    if optimizer.step_was_skipped:
        return
    if callable(getattr(state.policy, "update", None)):  # LeRobot's hook for a policy's own averages
        state.policy.update()
    if state.ema:
        state.ema.step(state.saved)


@contextmanager
def _ctrl_c() -> Iterator[threading.Event]:
    """The first press only sets the event. A second one interrupts at once."""
    pressed, before = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or before is not signal.default_int_handler:
        yield pressed
        return

    def press(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, before)

    signal.signal(signal.SIGINT, press)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, before)


@torch.no_grad()
def _validate(
    state: TrainingState, split: Split, recipe: Recipe, prepare: Preparation, accelerator: Accelerator
) -> float:
    """The loss on held-out episodes. It has no weights, so a run and its baseline get the same rows and noise."""
    _seed(accelerator.device, recipe.seed)
    model = PerSampleLoss(state.policy).eval()
    rows = int(split.eligible.sum())
    steps = max(1, min(recipe.max_eval_samples or rows, rows) // recipe.batch_size)
    batches = (split.samples[drawn] for drawn in batch_rows(split.eligible, recipe.batch_size, recipe.seed, 0, steps))
    with accelerator.autocast():
        losses = [float(model(prepare(batch, is_training=False)).mean()) for batch in batches]
    model.train()
    return float(np.mean(losses))


def _seed(device: torch.device, *numbers: int) -> None:
    # Seeding absent GPUs costs a millisecond, which a small policy's step would feel.
    seed = torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed
    seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))
