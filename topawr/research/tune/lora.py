"""A new LoRA adapter that learns in whitened coordinates, and is saved as an ordinary one."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor, nn
from torch.nn.utils import parametrize

from topawr.research.tune.split import SplitEngine, States
from topawr.support.files import replacing
from topawr.vlm.adapter import CONFIG, WEIGHTS

# The adapter's rank.
_RANK = 16
# How many directions of its input each tunable matrix's adapter may read. With more, the queries learn the sentences.
_DIRECTIONS = (64, 256, 256)
# A floor on their variance, as a share of the mean.
_FLOOR = 0.1
# An adapter's output, as a share of what it is added to: the queries, and the hidden state.
_QUERY_GAIN, _OUTPUT_GAIN = 0.57, 0.054
# Those are for a model of this width. The optimiser's steps grow with the width, so a wider model gets less.
_WIDTH = 576


class _Whitened(nn.Module):
    """A = W·V·Λ^−½·Vᵀ. W is learned; V and Λ are the principal directions of the inputs and their mean squares.

    A few directions of a hidden state are hundreds of times larger than those that tell one frame from another.
    Without this, the adapter learns only to count frames.
    """

    def __init__(self, inputs: Tensor, count: int, gain: Tensor) -> None:
        super().__init__()
        _, values, directions = torch.svd_lowrank(inputs, min(count, *inputs.shape))
        self.directions = nn.Buffer(directions.contiguous())
        self.scales = nn.Buffer(gain * (values**2 / len(inputs) + _FLOOR * inputs.var(dim=0).mean()).rsqrt())

    def forward(self, weight: Tensor) -> Tensor:
        return (weight @ self.directions * self.scales) @ self.directions.T


def add_adapter(engine: SplitEngine, examples: Iterable[States], seed: int) -> PeftModel:
    """In place. It changes nothing until it is trained."""
    names = engine.tunable()
    inputs: dict[nn.Module, list[Tensor]] = {engine.model.get_submodule(name): [] for name in names}
    query_layer, hidden = next(iter(inputs)), []
    with ExitStack() as hooks, torch.no_grad():
        for layer in inputs:
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda module, given: inputs[module].append(given[0][0]))
            )
        for states in examples:
            engine.upper([states])
            hidden.append(states.hidden)
        hooks.close()
        queries = query_layer(torch.cat(inputs[query_layer]))
    output_gain = _OUTPUT_GAIN * _size(torch.cat(hidden))
    gains = _QUERY_GAIN * _size(queries), output_gain, output_gain
    torch.manual_seed(seed)
    adapted = get_peft_model(engine.model, LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules=names))
    for name, seen, count, gain in zip(names, inputs.values(), _DIRECTIONS, gains, strict=True):
        # On the CPU, since MPS has no such decomposition.
        whitened = _Whitened(torch.cat(seen).float().cpu(), count, gain * (_WIDTH / hidden[0].shape[1]))
        first_matrix = engine.model.get_submodule(name).lora_A["default"]
        parametrize.register_parametrization(first_matrix, "weight", whitened.to(engine.model.device))
    return adapted


def save_adapter(adapted: PeftModel, folder: Path) -> None:
    """And take it out of the model. The configuration comes last: it says that the adapter is whole."""
    for layer in [module for module in adapted.modules() if parametrize.is_parametrized(module)]:
        parametrize.remove_parametrizations(layer, "weight")
    with tempfile.TemporaryDirectory() as saved:
        adapted.save_pretrained(saved, save_embedding_layers=False)
        for name in (WEIGHTS, CONFIG):
            with replacing(folder / name) as scratch:
                scratch.write_bytes(Path(saved, name).read_bytes())
    adapted.unload()


def _size(values: Tensor) -> Tensor:
    return values.float().square().mean().sqrt().cpu()
