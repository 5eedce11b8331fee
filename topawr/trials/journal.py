"""Undoes an episode that was only partly added to a recording of ours, after a kill or on a full disk.

LeRobot's writer gives each episode new files, and rewrites only a few small ones. So it is enough to note which files
there were, and what the small ones held.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from topawr.support.files import read_versioned, replacing, write_json, writing
from topawr.trials.plan import ROLLOUTS, Log

_FORMAT_VERSION = 1
_REWRITTEN = ("meta/info.json", "meta/stats.json")


class Journal:
    def __init__(self, recording: Path) -> None:
        self._recording = recording
        self._file = recording.with_name(f".{recording.name}-before.json")

    def begin(self) -> None:
        paths = [path.relative_to(self._recording).as_posix() for path in self._recording.rglob("*")]
        texts = {name: (self._recording / name).read_text("utf-8") for name in _REWRITTEN if name in paths}
        write_json(self._file, {"format_version": _FORMAT_VERSION, "paths": paths, "texts": texts})

    def commit(self) -> None:
        self._file.unlink()

    def roll_back(self) -> None:
        """Does nothing if the last episode was committed."""
        before = read_versioned(self._file, _FORMAT_VERSION, _unpack, "Delete it.")
        if before is None:
            return
        paths, texts = before
        for path in sorted(self._recording.rglob("*"), reverse=True):  # a folder's content comes first
            name = path.relative_to(self._recording).as_posix()
            if name not in paths and _is_the_writers(name):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, text in texts.items():
            with replacing(self._recording / name) as scratch:
                scratch.write_text(text, "utf-8")
        self.commit()


def recover(log: Log) -> None:
    """Make a log and its rollouts agree again, however the last run ended."""
    recording = log.folder / ROLLOUTS
    with writing(recording):
        Journal(recording).roll_back()
    log.forget_episodes_from(saved_episodes(recording))


def saved_episodes(recording: Path) -> int:
    with suppress(OSError, ValueError, KeyError, TypeError):  # there are none yet
        return int(json.loads((recording / "meta/info.json").read_bytes())["total_episodes"])
    return 0


def _unpack(content: dict[str, Any]) -> tuple[set[str], dict[str, str]]:
    return set(content["paths"]), {name: text for name, text in content["texts"].items() if name in _REWRITTEN}


def _is_the_writers(name: str) -> bool:
    """Labels that were made since the kill are not."""
    return name.startswith(("data", "videos", "images", "tmp", "meta/episodes", "meta/tasks", *_REWRITTEN))
