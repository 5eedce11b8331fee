"""Trains the adapter, on accelerate. A run that was stopped continues from its checkpoint, to the same weights."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import Tensor

from topawr.research.tune.examples import Example
from topawr.research.tune.lora import add_adapter, save_adapter
from topawr.research.tune.loss import tuning_loss
from topawr.research.tune.split import SplitEngine
from topawr.research.tune.states import Stored
from topawr.support.console import note, progress_bar
from topawr.support.errors import TopawrError
from topawr.support.files import read_checked, write_checked
from topawr.vlm.adapter import Record

_CHECKPOINT = "checkpoint.pt"
_VIDEOS, _LEARNING_RATE, _WEIGHT_DECAY, _WARMUP = 4, 1e-2, 0.1, 0.05
_SAVE_EVERY = 50
# A margin says nothing of P(True) + P(False). This keeps them likely, for --progress logp and for servers.
_LIKELY = 0.1


def train_adapter(
    engine: SplitEngine, examples: Sequence[tuple[Example, Stored]], record: Record, folder: Path
) -> None:
    """Writes the adapter to `folder`, and leaves the model as it was."""
    adapted = add_adapter(engine, (stored.load() for _, stored in examples), record.seed)
    parameters = [tensor for tensor in adapted.parameters() if tensor.requires_grad]
    # Accelerate keeps one state for the whole process, and refuses a second run with other settings.
    AcceleratorState._reset_state(reset_partial_state=True)
    precision = "fp16" if engine.model.dtype == torch.float16 else "no"
    accelerator = Accelerator(device_placement=False, mixed_precision=precision, cpu=engine.model.device.type == "cpu")
    # Muon fits these matrices in a few hundred steps. AdamW is far slower, or diverges.
    muon = torch.optim.Muon(parameters, _LEARNING_RATE, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    optimizer, first = accelerator.prepare(muon), 0
    if (content := read_checked(folder / _CHECKPOINT)) is not None:
        saved = torch.load(io.BytesIO(content), map_location="cpu")
        adapted.load_state_dict(saved["adapter"], strict=False)
        muon.load_state_dict(saved["optimizer"])
        first = saved["step"]
        note(f"Continuing from step {first} of {record.steps}.")

    with progress_bar("Tuning", max(1, record.steps - first)) as advance:
        for step in range(first, record.steps):
            muon.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / _WARMUP, record.steps - step) / record.steps
            drawn = np.random.default_rng([record.seed, step]).permutation(len(examples))[:_VIDEOS]
            accelerator.backward(_loss(engine, [examples[place] for place in drawn], record.penalty))
            accelerator.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            if (step + 1) % _SAVE_EVERY == 0:
                weights = {name: tensor for name, tensor in adapted.state_dict().items() if "lora_" in name}
                torch.save(
                    {"step": step + 1, "adapter": weights, "optimizer": muon.state_dict()}, buffer := io.BytesIO()
                )
                write_checked(folder / _CHECKPOINT, buffer.getvalue())
            advance(1)
    save_adapter(adapted, folder)
    (folder / _CHECKPOINT).unlink(missing_ok=True)


def _loss(engine: SplitEngine, batch: Sequence[tuple[Example, Stored]], penalty: float) -> Tensor:
    states = [stored.load() for _, stored in batch]
    hidden, answers = engine.upper(states), torch.cat([video.answers for video in states])
    loss = tuning_loss(engine.margins(hidden, answers), [example for example, _ in batch], penalty)
    # The whole vocabulary is costly, so only one read of each step takes it.
    logprobs = engine.model.get_output_embeddings()(hidden[0]).float().log_softmax(dim=0)
    loss = loss - _LIKELY * logprobs[answers[0]].logsumexp(dim=0)
    if not loss.isfinite():
        raise TopawrError("The tuning's loss is not a number.", "Lower --penalty. On a GPU, try --device cpu.")
    return loss
