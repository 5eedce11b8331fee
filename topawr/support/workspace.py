"""The index of what was made in this working directory, from which commands take their defaults."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pydantic.dataclasses import dataclass

from topawr.support.console import warn
from topawr.support.files import append_line, unused_path

OUTPUTS = Path("outputs")
_INDEX = OUTPUTS / "index.jsonl"

type Kind = Literal["recording", "labels", "policy"]


@dataclass(frozen=True)
class Entry:
    kind: Kind
    # The recording, the label file or the training run.
    path: str
    # The dataset that it was made from.
    repo_id: str
    root: str
    simulated: bool


def remember(kind: Kind, path: Path, repo_id: str, root: Path, simulated: bool) -> None:
    entry = Entry(kind, str(path.resolve()), repo_id, str(root.resolve()), simulated)
    try:
        OUTPUTS.mkdir(exist_ok=True)
        append_line(_INDEX, asdict(entry))
    except OSError as error:
        warn(f"Cannot write {_INDEX} ({error.strerror}), so later commands need their paths spelled out.")


def recent(*kinds: Kind) -> list[Entry]:
    """Entries whose files still exist, the latest first."""
    lines = _INDEX.read_bytes().splitlines() if _INDEX.is_file() else []
    entries = [_entry(line) for line in reversed(lines) if line.strip()]
    if entries and entries[0] is None:
        warn(f"The last line of {_INDEX} is damaged, so the latest dataset, labels or policy may be missed.")
    return [entry for entry in entries if entry and entry.kind in kinds and Path(entry.path).exists()]


def _entry(line: bytes) -> Entry | None:
    """An earlier topawr wrote straight after a line that was cut short, so only the line's last entry counts."""
    with suppress(ValueError, TypeError):
        return Entry(**json.loads(line[max(0, line.rfind(b'{"kind"')) :]))
    return None


def new_folder(group: str, name: str) -> Path:
    """A path under `outputs/<group>` that is not yet taken."""
    return unused_path(OUTPUTS / group / name)
