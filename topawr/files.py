"""Writes that never leave half a file, and never replace a user's work."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from topawr.errors import TopawrError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, default=str) + "\n")


def unused_path(path: Path) -> Path:
    """`path`, or the first of `name-2`, `name-3`, ... that does not exist."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate


def require_empty(folder: Path, option: str) -> None:
    """Refuse an output folder that holds anything. `option` is how the user names another."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TopawrError(
            f"{folder} already exists and is not an empty folder.",
            f"Nothing is ever overwritten: choose another with {option}, or delete it.",
        )


def shown(path: Path) -> str:
    """The path as a user would type it from the working directory."""
    absolute = path.absolute()
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)
