"""The index of what was made in this working directory, from which commands take their defaults."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from topawr.console import warn
from topawr.files import unused_path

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
        with _INDEX.open("a") as index:
            index.write(json.dumps(asdict(entry)) + "\n")
    except OSError as error:
        warn(f"Cannot write {_INDEX} ({error.strerror}), so later commands need their paths spelled out.")


def recent(*kinds: Kind) -> list[Entry]:
    """Entries whose files still exist, the latest first."""
    entries = []
    for line in _INDEX.read_text().splitlines() if _INDEX.is_file() else []:
        with suppress(ValueError, TypeError):  # a line cut short by a full disk
            entries.append(Entry(**json.loads(line)))
    return [entry for entry in reversed(entries) if entry.kind in kinds and Path(entry.path).exists()]


def new_folder(group: str, name: str) -> Path:
    """A path under `outputs/<group>` that is not yet taken."""
    return unused_path(OUTPUTS / group / name)
