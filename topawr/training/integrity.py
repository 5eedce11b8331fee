"""Tells an intact checkpoint from a damaged one, and keeps a run's `checkpoints/` in order."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from topawr.policies.checkpoint import CHECKSUMS_FILE, MODEL, saved_steps, stored_checksums
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.support.files import sha256_of, shown, unused_path, write_json

STATE, ADAPTER = "training_state", "adapter_model.safetensors"
# For a checkpoint without checksums.
_NEEDED = {
    MODEL: ("config.json", "model.safetensors", "policy_preprocessor.json", "policy_postprocessor.json"),
    STATE: ("training_step.json", "optimizer_state.safetensors", "optimizer_param_groups.json"),
}


def seal(folder: Path) -> None:
    """Write the checksums, and get everything onto the disk before an older checkpoint is deleted."""
    checksums = {}
    for file in sorted(file for file in folder.rglob("*") if file.is_file()):
        with file.open("rb+") as written:
            os.fsync(written.fileno())
        is_editable = file.parent.name != STATE and file.suffix != ".safetensors"  # people edit the card and config
        checksums[file.relative_to(folder).as_posix()] = None if is_editable else sha256_of(file)
    write_json(folder / CHECKSUMS_FILE, checksums)


def damaged_file(folder: Path) -> Path | None:
    """The first file of a checkpoint that is missing, cut short or changed."""
    file = folder / CHECKSUMS_FILE
    try:
        checksums = stored_checksums(folder)
        names = [f"{part}/{name}" for part, needed in _NEEDED.items() for name in needed]
        if (folder / MODEL / ADAPTER).exists():
            names.remove(f"{MODEL}/model.safetensors")
        names += [path.relative_to(folder).as_posix() for path in sorted(folder.glob("*/[!.]*")) if path.is_file()]
        for name in dict.fromkeys([*names, *checksums]):
            _require_whole(file := folder / name, checksums.get(name))
        if json.loads((file := folder / STATE / "training_step.json").read_bytes())["step"] != int(folder.name):
            return file
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError):
        return file
    return None


def fall_back_to_intact(run: Path) -> None:
    """Set aside the checkpoints after the last intact one. If there is none, nothing is touched."""
    damaged: dict[Path, Path] = {}
    for folder in reversed(saved_steps(run)):
        if (file := damaged_file(folder)) is None:
            for later, fault in damaged.items():
                aside = later.rename(unused_path(later.with_name(f"{later.name}-damaged")))
                warn(
                    f"{shown(fault)} is missing or damaged, so the run continues from step {int(folder.name)}. "
                    f"You can delete {shown(aside)}."
                )
            link_last(folder)
            return
        damaged[folder] = file
    if damaged:
        raise TopawrError(
            f"{shown(next(iter(damaged.values())))} is missing or damaged, and no earlier checkpoint is intact.",
            f"Restore it, or move {shown(run / 'checkpoints')} away: resume={shown(run)} then starts from step 0.",
        )


def link_last(folder: Path) -> None:
    """Windows cannot rename one link to a folder over another, so the old link goes first."""
    last = folder.with_name("last")
    with suppress(OSError):  # a file system without links; only LeRobot's own tools look for it
        if last.is_dir() and not last.is_symlink():  # copying a run turns the link into a folder
            last.rename(unused_path(last.with_name("last-earlier")))
        last.unlink(missing_ok=True)
        last.symlink_to(folder.name, target_is_directory=True)


def remove(folder: Path) -> None:
    """A link goes, and what it leads to stays. What Windows holds open is left for the next time."""
    if folder.is_symlink():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _require_whole(file: Path, checksum: str | None) -> None:
    if not file.is_file() or (checksum and sha256_of(file) != checksum):
        raise ValueError(file)
    if file.suffix == ".safetensors":
        with safe_open(file, "np"):  # it compares the header with the file's length
            pass
    elif file.suffix == ".json":
        content = json.loads(file.read_bytes())
        steps = content["steps"] if file.stem.endswith("processor") else []
        if not all(file.with_name(step["state_file"]).is_file() for step in steps if "state_file" in step):
            raise ValueError(file)
