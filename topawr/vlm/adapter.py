"""A LoRA adapter's folder, in peft's format. One that `topawr tune` made also says how it was made."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topawr.support.console import warn
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import read_versioned, sha256_of, shown, write_json

CONFIG, WEIGHTS, RECORD = "adapter_config.json", "adapter_model.safetensors", "tuning.json"
_VERSION = 1
_AGAIN = "Copy the whole folder again, or run `topawr tune` with another --out."


@dataclass(frozen=True)
class Record:
    """What decided a tuning. It is written first, so that a stopped run can tell whether it is the same one."""

    model: str
    revision: str
    bits: int | None
    camera: str
    fps: float
    frame_size: int | None
    steps: int
    penalty: float
    seed: int
    learned: list[int]
    held_out: list[int]
    # A hash of the videos, their tasks and wordings, and what the user has said about them.
    data: str

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, {"format_version": _VERSION, **vars(self)})


def read_record(folder: Path) -> Record | None:
    return read_versioned(folder / RECORD, _VERSION, lambda content: Record(**content), _AGAIN)


@dataclass(frozen=True)
class Adapter:
    folder: Path
    # The model that it belongs to.
    base: str
    record: Record | None

    def revision_on(self, base_revision: str) -> str:
        """A hash of all that decides its scores."""
        if self.record and self.record.revision != base_revision:
            warn(f"{self.base} has changed since {shown(self.folder)} was tuned on it. Audit it, or tune again.")
        files = [sha256_of(self.folder / name) for name in (CONFIG, WEIGHTS)]
        size = self.record and self.record.frame_size
        return hashlib.sha256(repr((base_revision, files, size)).encode()).hexdigest()[:40]

    def choose_size(self, frame_size: int | None) -> int | None:
        """Unless the user gave one, the frame size that it was tuned on."""
        if self.record and frame_size not in (None, self.record.frame_size):
            warn(f"{shown(self.folder)} was tuned on frames of another size, so it may fail. Leave out --frame-size.")
        return frame_size or (self.record.frame_size if self.record else None)

    def apply(self, model: Any) -> None:
        """In place. It is not merged into the weights: in 16 bits or fewer, that would round it away."""
        from peft import PeftModel  # it takes seconds to import

        try:
            PeftModel.from_pretrained(model, str(self.folder), torch_device=str(model.device)).eval()
        except Exception as error:  # peft, safetensors and torch each raise their own kinds
            raise TopawrError(f"Cannot load the adapter {shown(self.folder)}: {first_line(error)}.", _AGAIN) from error

    def lacks_base(self, error: Exception) -> TopawrError:
        return TopawrError(
            f"{shown(self.folder)} is an adapter for '{self.base}', which cannot be loaded: {first_line(error)}.",
            f"Its first use needs a connection. If it has moved, correct base_model_name_or_path in {CONFIG}.",
        )


def find_adapter(folder: Path) -> Adapter | None:
    """None if the folder holds a whole model, or is no folder."""
    if (folder / "config.json").exists() or not any((folder / name).exists() for name in (CONFIG, RECORD)):
        return None
    if not (folder / CONFIG).exists():
        raise TopawrError(f"The tuning in {shown(folder)} has not finished.", "Run the same `topawr tune` again.")
    if not (folder / WEIGHTS).exists():
        raise TopawrError(f"The adapter {shown(folder)} has no {WEIGHTS}.", _AGAIN)
    try:
        base = json.loads((folder / CONFIG).read_bytes())["base_model_name_or_path"].strip()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TopawrError(f"{shown(folder / CONFIG)} does not name the model that it is for.", _AGAIN) from error
    return Adapter(folder.resolve(), base, read_record(folder))
