"""Chooses a device and a model for it, and loads the model."""

import hashlib
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, BitsAndBytesConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.quantizers.quantizers_utils import should_convert_module
from transformers.utils import logging as transformers_logging

from topawr.support.console import note, warn
from topawr.support.devices import is_out_of_memory, own_device
from topawr.support.downloads import download_weights, hide_loading_bars
from topawr.support.errors import TopawrError, first_line
from topawr.vlm.adapter import Adapter, find_adapter
from topawr.vlm.default import default_model, free_bytes, would_swap
from topawr.vlm.engine import Engine
from topawr.vlm.local import LocalModel, out_of_memory
from topawr.vlm.qwen3_vl import Qwen3VL
from topawr.vlm.smolvlm import SmolVLM

# The families whose frames attend only to earlier ones, so that prefixes can share a trunk.
_FAMILIES: dict[str, type[Qwen3VL | SmolVLM]] = {"qwen3_vl": Qwen3VL, "qwen3_vl_moe": Qwen3VL, "smolvlm": SmolVLM}
# Labels of these that have no suffix on their revision were measured with doubled vision markers, so are not reused.
_REMARKED = ("qwen3_5", "qwen3_5_moe", "qwen4_exp")
# They are small, and rounding them would change the scores most.
_NEVER_QUANTISED = ["lm_head", *(f"model.{x}" for x in ("visual", "vision_model", "vision_tower", "connector"))]
# bitsandbytes' 4-bit code for CPUs needs a layer's inputs and outputs in whole blocks of these sizes. At other widths
# it stops (with avx512_bf16), or quietly gives the weights a wrong scale (with any AVX-512).
_CPU_INPUT_BLOCK, _CPU_OUTPUT_BLOCK = 64, 32


@dataclass(frozen=True)
class ModelSource:
    """A model that was found but not yet loaded."""

    name: str
    # The Hub's commit, or for a folder a hash of its files.
    revision: str
    model_type: str
    device: torch.device
    # 4 or 8, if the decoder's weights are quantised.
    bits: int | None = None
    # If `name` is a LoRA adapter's folder.
    adapter: Adapter | None = None

    @property
    def has_engine(self) -> bool:
        return self.model_type in _FAMILIES

    def load(self, frame_size: int | None = None) -> LocalModel:
        if self.adapter:
            base = replace(self, name=self.adapter.base, adapter=None).load(self.adapter.choose_size(frame_size))
            self.adapter.apply(base.model)
            return base
        if would_swap(self.name, self.device, self.bits):
            raise out_of_memory(self.device)
        dtype = _dtype(self.device)
        precision = f"{self.bits} bits" if self.bits else str(dtype).removeprefix("torch.")
        download_weights(self.name)
        note(f"Loading {self.name} on {self.device} in {precision}")
        family = _FAMILIES.get(self.model_type)
        options: dict[str, Any] = {"attn_implementation": "sdpa"} if family else {}
        try:
            if self.bits:
                options["quantization_config"] = self._quantisation(dtype)
            processor = AutoProcessor.from_pretrained(self.name, trust_remote_code=False)
            model = AutoModelForImageTextToText.from_pretrained(
                self.name, dtype=dtype, device_map=self.device, trust_remote_code=False, **options
            ).eval()
        except Exception as error:  # safetensors, tokenizers and the Hub each raise their own kinds
            raise (out_of_memory(self.device) if is_out_of_memory(error) else _cannot_load(self.name, error)) from error
        if family:
            return Engine(family(model, processor, frame_size))
        why = "its frames also attend to later ones" if self.model_type == "molmo2" else "it has no adapter"
        note(f"A {self.model_type} model takes one forward pass for each prefix, which is slower: {why}.")
        return LocalModel(model, processor, frame_size)

    def _quantisation(self, dtype: torch.dtype) -> BitsAndBytesConfig:
        odd = _layers_of_odd_width(self.name) if self.bits == 4 and self.device.type == "cpu" else []
        if odd:
            note(f"{len(odd)} layers stay unquantised: on a CPU, 4 bits do not work at their width.")
        return BitsAndBytesConfig(
            load_in_8bit=self.bits == 8,
            load_in_4bit=self.bits == 4,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            llm_int8_skip_modules=[*_NEVER_QUANTISED, *odd],
        )


def find_model(
    id_or_folder: str | Path | None = None,
    device: str | None = None,
    bits: int | None = None,
    warn_if_weak: bool = True,
) -> ModelSource:
    chosen = own_device(device)
    if bits and not find_spec("bitsandbytes"):
        raise TopawrError("--bits needs the bitsandbytes package.", "Run `pip install bitsandbytes`.")
    name = str(id_or_folder or default_model(free_bytes(chosen), bits))
    hide_loading_bars()
    transformers_logging.set_verbosity_error()  # SmolVLM2's published config draws harmless warnings
    adapter = find_adapter(Path(name).expanduser())
    try:
        name, revision = model_revision(adapter.base if adapter else name)
        model_type = AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    except Exception as error:  # as above
        if adapter:
            raise adapter.lacks_base(error) from error
        raise _cannot_load(name, error) from error
    if model_type not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise TopawrError(
            f"{name} is a '{model_type}' model, which does not answer questions about pictures.",
            f"Give --model an image-text model, such as {default_model(float('inf'))}.",
        )
    if model_type == "smolvlm" and warn_if_weak and not adapter:
        warn(
            "SmolVLM2 is too weak to trust without the signal check: it notices that a scene changed, "
            "seldom which way. `topawr relabel --reward fitted` needs no VLM, and runs on any computer."
        )
    if model_type in _REMARKED:
        revision += "+2"
    if adapter:
        return ModelSource(str(adapter.folder), adapter.revision_on(revision), model_type, chosen, bits, adapter)
    return ModelSource(name, revision, model_type, chosen, bits)


def model_revision(id_or_folder: str) -> tuple[str, str]:
    """The name to store, and the Hub's commit or a hash of the folder."""
    folder = Path(id_or_folder).expanduser()
    if folder.is_dir():
        return str(folder.resolve()), _folder_revision(folder)
    return id_or_folder, Path(hf_hub_download(id_or_folder, "config.json")).parent.name


def _layers_of_odd_width(name: str) -> list[str]:
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    with torch.device("meta"):  # shapes only, with no weights
        model = AutoModelForImageTextToText.from_config(config, trust_remote_code=False)
    return [
        path
        for path, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear)
        and should_convert_module(path, _NEVER_QUANTISED)
        and (layer.in_features % _CPU_INPUT_BLOCK or layer.out_features % _CPU_OUTPUT_BLOCK)
    ]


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
