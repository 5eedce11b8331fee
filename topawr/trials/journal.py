"""Makes a log and its rollouts agree again, however the last run ended."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from topawr.data.writer import tidy
from topawr.support.files import read_versioned, replacing, writing
from topawr.trials.plan import ROLLOUTS, Log

# What LeRobot's writer rewrote for each episode, and where it added files.
_REWRITTEN = ("meta/info.json", "meta/stats.json")
_ADDED = ("data", "videos", "images", "tmp", "meta/episodes", "meta/tasks", *_REWRITTEN)


def recover(log: Log) -> None:
    recording = log.folder / ROLLOUTS
    with writing(recording):
        _undo_by_journal(recording)
        with suppress(ValueError, KeyError):  # it is damaged, which the recorder says when it cannot continue
            tidy(recording)
    log.forget_episodes_from(saved_episodes(recording))


def saved_episodes(recording: Path) -> int:
    with suppress(OSError, ValueError, KeyError, TypeError):  # there are none yet
        return int(json.loads((recording / "meta/info.json").read_bytes())["total_episodes"])
    return 0


def _undo_by_journal(recording: Path) -> None:
    """An earlier release noted which files there were before each episode. The note is left if it was killed."""

    def unpack(content: dict[str, Any]) -> tuple[set[str], dict[str, str]]:
        return set(content["paths"]), {name: text for name, text in content["texts"].items() if name in _REWRITTEN}

    journal = recording.with_name(f".{recording.name}-before.json")
    if not (before := read_versioned(journal, 1, unpack, "Delete it.")):
        return
    paths, texts = before
    for path in sorted(recording.rglob("*"), reverse=True):  # a folder's content comes first
        name = path.relative_to(recording).as_posix()
        if name not in paths and name.startswith(_ADDED):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, text in texts.items():
        with replacing(recording / name) as scratch:
            scratch.write_text(text, "utf-8")
    journal.unlink()
