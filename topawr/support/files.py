"""Writes that never leave half a file, and never replace a user's work."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from topawr.support.errors import TopawrError, first_line


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")  # process ids repeat across machines
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # a full disk names no file
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def writing(place: Path, remedy: str = "Free some space, or check the permissions.") -> Iterator[None]:
    """Turns a full or read-only disk into an error with a remedy."""
    try:
        yield
    except OSError as error:
        raise TopawrError(f"Cannot write {place}: {error.strerror or first_line(error)}.", remedy) from error


def free_bytes(folder: Path) -> int:
    """On the disk of a folder, which need not exist yet."""
    return shutil.disk_usage(next(x for x in (folder, *folder.absolute().parents) if x.exists())).free


def write_json(path: Path, content: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, default=str) + "\n")


def write_checked(path: Path, content: bytes) -> None:
    """With a CRC-32 at the end, for a format that has no checksum of its own and ignores what follows it."""
    with replacing(path) as scratch:
        scratch.write_bytes(content + zlib.crc32(content).to_bytes(4))


def read_checked(path: Path) -> bytes | None:
    """None if the file is absent, cut short or changed."""
    with suppress(OSError):
        whole = path.read_bytes()
        if (content := whole[:-4]) and zlib.crc32(content).to_bytes(4) == whole[-4:]:
            return content
    return None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def append_line(path: Path, content: object) -> None:
    """Add to a JSON Lines file. A last line that was cut short is ended first, so that it spoils no other."""
    with path.open("ab+") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(start + json.dumps(content).encode() + b"\n")


def read_versioned[T](path: Path, version: int, build: Callable[[dict[str, Any]], T], remedy: str) -> T | None:
    """One of our JSON files, or None if it is absent. `build` validates it, and `remedy` is for one that it refuses."""
    if not path.is_file():
        return None
    try:
        content = json.loads(path.read_bytes())
        require_known_version(path, content.pop("format_version"), version)
        return build(content)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TopawrError(f"{path} is damaged: {first_line(error)}.", remedy) from error


def require_known_version(path: Path, stored: int, latest: int) -> None:
    if stored > latest:
        raise TopawrError(f"{path} was written by a newer topawr.", "Upgrade topawr.")


def unused_path(path: Path) -> Path:
    return next(candidate for candidate in numbered(path) if not candidate.exists())


def try_lock(path: Path) -> FileLock | None:
    """An acquired lock that stands for `path` on this machine, or None if another process holds it."""
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    lock = FileLock(Path(tempfile.gettempdir()) / f"topawr-{name}.lock", mode=0o666)
    try:
        lock.acquire(timeout=0)
    except (Timeout, PermissionError):
        return None
    return lock


@contextmanager
def claimed(path: Path, exact: bool, option: str) -> Iterator[Path]:
    """`path`, or unless `exact` the first free name like it. No other topawr takes it, even before it is written."""
    for candidate in [path] if exact else (name for name in numbered(path) if not name.exists()):
        if lock := try_lock(candidate):
            try:
                if exact or not candidate.exists():  # its last owner may have finished just now
                    yield candidate
                    return
            finally:
                lock.release()
    raise TopawrError(f"Another topawr is writing {path}.", f"Let it finish, or choose another with {option}.")


def numbered(path: Path) -> Iterator[Path]:
    """`path`, `name-2`, `name-3`, ..."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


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
