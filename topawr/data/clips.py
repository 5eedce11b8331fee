"""A folder of plain videos as a dataset. A table beside them gives their tasks, and perhaps their outcomes."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from topawr.data import limits
from topawr.data.episode import Episode
from topawr.data.outcome_words import HEADINGS, parse_outcome
from topawr.data.video import scan_file
from topawr.support.console import note
from topawr.support.errors import EpisodeError, TopawrError, first_line
from topawr.support.texts import NoHeaderError, read_table, read_text

CAMERA = "video"
# What a download needs in order to list the videos.
TABLES = ("*.csv", "*annotations*.json")
_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v")
_COLUMNS = {
    "video": ("file", "filename", "file_name", "path", "clip"),
    "task": ("instruction", "text", "description"),
    "outcome": HEADINGS,
}


@dataclass(frozen=True)
class Entry:
    video: Path
    task: str = ""
    outcome: float | None = None
    subtasks: tuple[str, ...] = ()


def list_clips(folder: Path) -> list[Entry]:
    """From a CSV, else from ManiRewardBench's annotations, else every video in the folder, with no task."""
    files = [file for file in sorted(folder.iterdir()) if not file.name.startswith((".", "~$"))]
    videos = [Entry(file) for file in files if file.suffix.lower() in _SUFFIXES]
    tables = {}
    for file in (file for file in files if file.suffix.lower() in (".csv", ".tsv")):
        try:
            tables[file] = read_table(limits.inside(folder, file), _COLUMNS, ["video", "task"])
        except NoHeaderError as error:
            note(f"{error.cause} It is passed over.")
    if len(tables) > 1:
        names = " and ".join(file.name for file in tables)
        raise TopawrError(f"In {folder}, both {names} list videos and tasks.", "Keep one of them there.")
    for file, rows in tables.items():
        return [_entry(folder, f"{file}, line {line}", row) for line, row in rows]
    return [entry for file in sorted(folder.glob(TABLES[1])) for entry in _annotated(folder, file)] or videos


def clip_episodes(folder: Path, entries: list[Entry], fetch: Callable[[Iterable[Path]], None]) -> Iterator[Episode]:
    fetch(entry.video for entry in entries)
    start = 0
    for index, entry in enumerate(entries):
        length, fps = 0, 1.0
        with suppress(EpisodeError):  # it is named, with this reason, when it is used
            times = scan_file(limits.inside(folder, entry.video)).times
            length, fps = len(times), (len(times) - 1) / times[-1] if times[-1] else 1.0
        videos = {CAMERA: (entry.video, 0.0)}
        yield Episode(index, entry.task, length, start, fps, None, videos, folder, {}, entry.subtasks, entry.outcome)
        start += length


def _entry(folder: Path, where: str, row: dict[str, str]) -> Entry:
    video = _path(folder, where, row["video"])
    if not video.suffix and not video.exists():
        video = next((video.with_suffix(x) for x in _SUFFIXES if video.with_suffix(x).is_file()), video)
    return Entry(video, " ".join(row["task"].split()), parse_outcome(row["outcome"], where))


def _annotated(folder: Path, file: Path) -> list[Entry]:
    """{video path: {"task": ..., "subtasks": [...]}}"""
    try:
        entries = []
        for name, record in json.loads(read_text(limits.inside(folder, file))).items():
            steps = [x if isinstance(x, str) else x.get("name") or x.get("subtask") for x in record.get("subtasks", [])]
            subtasks = tuple(str(step).replace("_", " ") for step in steps if step)
            entries.append(Entry(_path(folder, str(file), name), str(record["task"]).strip(), None, subtasks))
        return entries
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        remedy = "List the videos in a CSV with the columns video and task."
        raise TopawrError(f"{file} does not map videos to their tasks: {first_line(error)}.", remedy) from error


def _path(folder: Path, where: str, name: str) -> Path:
    path = PureWindowsPath(name)  # which takes both kinds of slash
    if not path.parts or path.anchor or ".." in path.parts:
        raise TopawrError(f"{where}: '{name}' is not a path inside the folder.", "Give each video's path from there.")
    return folder.joinpath(*path.parts)
