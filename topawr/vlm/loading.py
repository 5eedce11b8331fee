"""Chooses a device and a model for it, and loads the model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.utils import logging as transformers_logging

from topawr.console import note, warn
from topawr.devices import choose_device, is_out_of_memory
from topawr.errors import TopawrError, first_line
from topawr.vlm.engine import Engine, out_of_memory
from topawr.vlm.qwen3_vl import Qwen3VL
from topawr.vlm.smolvlm import SmolVLM

CPU_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
# Bytes needed: the weights in bfloat16, and the cache and activations of a minute of video.
_ACCELERATOR_MODELS = {
    "Qwen/Qwen3-VL-8B-Instruct": 23.5e9,
    "Qwen/Qwen3-VL-4B-Instruct": 13.5e9,
    "Qwen/Qwen3-VL-2B-Instruct": 7.5e9,
}
_FAMILIES: dict[str, type[Qwen3VL | SmolVLM]] = {"qwen3_vl": Qwen3VL, "qwen3_vl_moe": Qwen3VL, "smolvlm": SmolVLM}


@dataclass(frozen=True)
class ModelSource:
    """A model that was found but not yet loaded."""

    name: str
    # The Hub's commit, or for a folder a hash of its files.
    revision: str
    model_type: str
    device: torch.device

    def load(self, frame_size: int | None = None) -> Engine:
        dtype = _dtype(self.device)
        note(f"Loading {self.name} on {self.device} in {str(dtype).removeprefix('torch.')}")
        try:
            processor = AutoProcessor.from_pretrained(self.name)
            model = AutoModelForImageTextToText.from_pretrained(
                self.name, dtype=dtype, device_map=self.device, attn_implementation="sdpa"
            )
        except Exception as error:  # safetensors, tokenizers and the Hub each raise their own kinds
            raise (out_of_memory(self.device) if is_out_of_memory(error) else _cannot_load(self.name, error)) from error
        return Engine(_FAMILIES[self.model_type](model.eval(), processor, frame_size))


def default_model(memory_bytes: float) -> str:
    """The largest Qwen3-VL that fits in this much accelerator memory, else SmolVLM2."""
    return next((name for name, needed in _ACCELERATOR_MODELS.items() if needed <= memory_bytes), CPU_MODEL)


def find_model(id_or_folder: str | Path | None = None, device: str | None = None) -> ModelSource:
    chosen = choose_device(device)
    name = str(id_or_folder or default_model(_memory_bytes(chosen)))
    folder = Path(name).expanduser()
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()  # SmolVLM2's published config draws harmless warnings
    try:
        if folder.is_dir():
            name, revision = str(folder.resolve()), _folder_revision(folder)
        else:
            revision = Path(hf_hub_download(name, "config.json")).parent.name
        model_type = AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    except Exception as error:  # as above
        raise _cannot_load(name, error) from error
    if model_type not in _FAMILIES:
        raise TopawrError(
            f"{name} is a '{model_type}' model, which topawr cannot run.",
            f"Give --model a Qwen3-VL or SmolVLM2 model, such as {default_model(float('inf'))}.",
        )
    if model_type == "smolvlm":
        warn(
            "SmolVLM2 is too weak to trust without the signal check: it notices that a scene changed, "
            "seldom which way. Qwen3-VL, the paper's model, is the default on a GPU with 8 GB or more."
        )
    return ModelSource(name, revision, model_type, chosen)


def _memory_bytes(device: torch.device) -> float:
    """All of it, not what is free now: a rerun or a second shard must get the same model."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return torch.mps.recommended_max_memory() if device.type == "mps" else 0


def _dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.float16
    return torch.float32 if device.type == "cpu" else torch.bfloat16


def _folder_revision(folder: Path) -> str:
    """Samples the weights all along their length: hashing 17 GB whole would take minutes."""
    digest = hashlib.sha256((folder / "config.json").read_bytes())
    for file in sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")]):
        size = file.stat().st_size
        with file.open("rb") as weights:
            for offset in range(0, size, max(size // 512, 4096)):
                weights.seek(offset)
                digest.update(weights.read(4096))
    return digest.hexdigest()[:40]


def _cannot_load(name: str, error: Exception) -> TopawrError:
    return TopawrError(
        f"Cannot load the model '{name}': {first_line(error)}.",
        "Give --model a Hub id (the first use needs a connection) or a folder with the complete model.",
    )
