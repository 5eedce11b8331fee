"""The secret in the page's link. Without it, every account on this computer could watch the videos and mark them."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from topawr.data.hub import lerobot_home
from topawr.support.console import warn

# Windows has no such ids. There, the files in a user's profile are that user's alone.
_USER = os.getuid() if hasattr(os, "getuid") else None


def review_token() -> str:
    """The same one each time, so that an open tab outlives a restart."""
    path = lerobot_home() / ".topawr" / f"review-token-{_USER or 0}"
    if stored := _read_if_private(path):
        return stored
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path.parent, secrets.token_hex(24)).replace(path)
    if stored := _read_if_private(path):
        return stored
    warn(f"{path} cannot be kept from other accounts, so the page's link changes with each start.")
    return secrets.token_hex(24)


def write_private(folder: Path, text: str, suffix: str = "") -> Path:
    """A new file that only this user can read."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="topawr-review-", suffix=suffix, delete=False) as file:
        file.write(text)
    return Path(file.name)


def _read_if_private(path: Path) -> str | None:
    """A token that others could read, or could have put there, is no secret."""
    with suppress(OSError, ValueError), path.open() as file:
        status, text = os.fstat(file.fileno()), file.read().strip()
        is_private = _USER is None or (status.st_uid == _USER and not status.st_mode & 0o077)
        if is_private and re.fullmatch("[0-9a-f]{48}", text):
            return text
    return None
