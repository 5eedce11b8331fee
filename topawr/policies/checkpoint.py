"""Finds a policy's checkpoint on the disk, and tells one from another."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from topawr.support.downloads import download
from topawr.support.errors import TopawrError
from topawr.support.files import sha256_of

MODEL, AVERAGED, CHECKSUMS_FILE = "pretrained_model", "pretrained_model_ema", "checksums.json"
_PREPROCESSOR, _RENAMING = "policy_preprocessor.json", "rename_observations_processor"


def saved_steps(run: Path) -> list[Path]:
    """A run's complete checkpoints, the oldest first."""
    return sorted((f for f in run.glob("checkpoints/*") if f.name.isdigit()), key=lambda f: int(f.name))


def checkpoint_folder(given: Path) -> Path:
    """The folder with the weights, for a run, one of its checkpoints, or that folder itself.

    Weights that were averaged over training (EMA) come first, unless the folder itself is given.
    """
    path = given.expanduser()
    steps = [path, *saved_steps(path)[-1:]]
    for folder in (path, *(step / name for step in steps for name in (AVERAGED, MODEL))):
        if (folder / "config.json").is_file():
            return folder
    raise TopawrError(
        f"{given} holds no policy.", "Give a training run's folder, or a checkpoint's pretrained_model folder."
    )


def recorded_keys(folder: Path) -> dict[str, str]:
    """For each input that `rename_map` renamed in training: its name in the recording, by the policy's name for it."""
    return {new: old for old, new in processor_settings(folder, _RENAMING).get("rename_map", {}).items()}


def processor_settings(policy: str | Path, step: str) -> dict[str, Any]:
    """Of a step before the policy in a folder or on the Hub, by the step's name in LeRobot. Empty if it has none."""
    file = Path(policy) / _PREPROCESSOR if Path(policy).is_dir() else download(str(policy), _PREPROCESSOR)[0]
    steps = json.loads(file.read_bytes())["steps"] if file.is_file() else []
    return next((stored["config"] for stored in steps if stored.get("registry_name") == step), {})


def stored_checksums(checkpoint: Path) -> dict[str, str | None]:
    """By the file's path inside it. A file that people may edit has None, and LeRobot's own checkpoints have none."""
    file = checkpoint / CHECKSUMS_FILE
    return TypeAdapter(dict[str, str | None]).validate_json(file.read_bytes()) if file.is_file() else {}


def require_intact(folder: Path) -> None:
    """Overwritten bytes in the weights or the statistics still load, and would drive the arm."""
    file = folder.parent / CHECKSUMS_FILE
    remedy = f"Restore it, or give an earlier checkpoint. If you changed it on purpose, delete {file}."
    try:
        checksums = stored_checksums(folder.parent)
    except ValueError as error:
        raise TopawrError(f"{file} is damaged.", "Restore it, or delete it.") from error
    for path in sorted(folder.glob("*.safetensors")):
        if (known := checksums.get(f"{folder.name}/{path.name}")) and sha256_of(path) != known:
            raise TopawrError(f"{path} has changed since it was saved.", remedy)


def weights_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted([*folder.glob("*.safetensors"), folder / "config.json"]):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]
