"""A fitted model as one .npz file: its arrays, and a JSON tree that says where each belongs. Nothing is unpickled."""

import json
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from topawr.rewards.fitted.alignment import Aligner
from topawr.rewards.fitted.ending import Ending
from topawr.rewards.fitted.milestones import Milestones
from topawr.rewards.fitted.model import FittedModel
from topawr.rewards.fitted.motion import Pace
from topawr.rewards.fitted.stages import StageModel
from topawr.rewards.fitted.task import TaskModel
from topawr.rewards.fitted.views import CameraView, Projection, Views
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import replacing

FORMAT_VERSION = 2

# By the name that each has in the file.
_KINDS: dict[str, type] = {"Motion": Pace} | {
    kind.__name__: kind
    for kind in (Aligner, CameraView, Ending, FittedModel, Milestones, Projection, StageModel, TaskModel, Views)
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def save_model(model: FittedModel, path: Path) -> None:
    arrays: dict[str, Any] = {}
    index = json.dumps({"format_version": FORMAT_VERSION, "model": _pack(model, arrays)})
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, index=np.frombuffer(index.encode(), np.uint8), **arrays)


def load_model(path: Path) -> FittedModel:
    try:
        with ZipFile(path) as archive:
            if damaged := archive.testzip():  # numpy would parse an array's header before its checksum is known
                raise ValueError(f"{damaged} has a wrong checksum")
        with np.load(path) as arrays:
            index = json.loads(arrays["index"].tobytes())
            if index["format_version"] > FORMAT_VERSION:
                raise TopawrError(f"{path} was written by a newer topawr.", "Upgrade topawr.")
            return _unpack(index["model"], arrays)
    except (OSError, EOFError, BadZipFile, zlib.error, KeyError, TypeError, ValueError, RuntimeError) as error:
        remedy = "Fit it again: relabel the dataset that it learned from, with --reward fitted."
        raise TopawrError(f"The fitted model {path} is damaged: {first_line(error)}.", remedy) from error


def _pack(value: Any, arrays: dict[str, Any]) -> list:
    """[what it is, its content]."""
    if type(value) in _NAMES:
        return [_NAMES[type(value)], {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}]
    if isinstance(value, dict):
        return ["dict", {key: _pack(part, arrays) for key, part in value.items()}]
    if isinstance(value, list):
        return ["list", [_pack(part, arrays) for part in value]]
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return ["array", name]
    return ["plain", value]


def _unpack(packed: list, arrays: Any) -> Any:
    kind, content = packed
    if kind == "plain":
        return content
    if kind == "array":
        return arrays[content]
    if kind == "list":
        return [_unpack(part, arrays) for part in content]
    parts = {key: _unpack(part, arrays) for key, part in dict(content).items()}
    return parts if kind == "dict" else _KINDS[kind](**parts)
