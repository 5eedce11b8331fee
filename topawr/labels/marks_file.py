"""Keeps a dataset's marks in `scores/marks.json`, beside its labels, and finds that file from any directory."""

import hashlib
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from topawr.data.choose import as_ranges
from topawr.data.dataset import Dataset
from topawr.data.hub import lerobot_home
from topawr.data.limits import snapshot_repository
from topawr.labels.file import label_files, label_path
from topawr.labels.mark_following import Following, Placed
from topawr.labels.marked_episode import Identities, MarkedEpisode
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.files import read_versioned, replacing, shown, write_json, writing

FORMAT_VERSION = 2
MARKS_FILE = "marks.json"
_NOTE_VERSION = 1
_STORED = TypeAdapter(list[MarkedEpisode])


@dataclass(frozen=True)
class Misfit:
    """A mark whose episode has changed so much that only the user can say what becomes of it."""

    # The episodes that it may be about. A new mark on one of them takes its place.
    episodes: list[int]
    text: str


@dataclass(frozen=True)
class AllMarks:
    marks: dict[int, Mark]
    misfits: list[Misfit]
    # How many are for episodes that the dataset no longer has. They stay in the file.
    unmatched: int


def read_marks(dataset: Dataset, labels: Path | None = None) -> dict[int, Mark]:
    """`labels` is the label file in use, if there is one. No command goes on without a mark that was made."""
    found = MarksFile(dataset, labels).read()
    if found.misfits:
        raise misfit_error(dataset, found.misfits)
    return found.marks


def misfit_error(dataset: Dataset, misfits: list[Misfit]) -> TopawrError:
    numbers = as_ranges({index for misfit in misfits for index in misfit.episodes})
    command = shlex.join(["topawr", "mark", "--repo-id", shown(dataset.root), "--clear", numbers])
    texts = "; ".join(misfit.text for misfit in misfits)
    return TopawrError(
        f"These marks no longer fit, since their episodes have changed: {texts}.",
        f"Mark those episodes again, which replaces their old marks. Or drop the old marks: {command}",
    )


class MarksFile:
    """Every call reads the disk again, so that several programs can mark at once.

    A dataset has one such file. But if a second has come about, as in another working directory, both count.
    """

    def __init__(self, dataset: Dataset, labels: Path | None = None) -> None:
        self.identities = Identities(dataset)
        self._dataset, self._labels = dataset, labels
        self._episodes = {episode.index: episode for episode in dataset.episodes}
        self._hasty: set[int] = set()
        beside = [file.resolve().with_name(MARKS_FILE) for file in filter(None, [labels, *label_files(dataset)])]
        self.places = list(dict.fromkeys([*beside, *_noted_places(dataset)]))
        if not self.path.exists():
            self._take_over()
        _note_places(dataset, self.places)

    @property
    def path(self) -> Path:
        """Where new marks go."""
        return self._files()[0]

    def read(self) -> AllMarks:
        return _gathered(found for file in self._files() for found in self._placed(file))

    def change(self, edit: Callable[[Marks], Marks], hasty: bool = False) -> dict[int, Mark]:
        """`edit` gets the marks as they are, and gives those that change. All of them are saved, or none.

        With `hasty`, few files are read, and `count_copies` has to follow.
        """
        remedy = "Free some space. For a read-only dataset, run `topawr relabel --out DIR` first: the marks go there."
        with writing(path := self.path, remedy):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{path.stem}.lock")):
                placed = {file: self._placed(file) for file in self._files()}
                marks = _gathered(found for in_file in placed.values() for found in in_file).marks
                changed = edit(marks)
                kept = {index: mark for index, mark in changed.items() if mark != NO_MARK}
                new = [self.identities.marked(self._episodes[index], mark, hasty) for index, mark in kept.items()]
                for file, in_file in placed.items():
                    others = list(self._without(in_file, changed))
                    if file == path or len(others) < len(in_file):
                        _write(file, [*others, *new] if file == path else others)
        if hasty:
            self._hasty |= changed.keys()
        _note_places(self._dataset, self.places)
        return {index: mark for index, mark in sorted({**marks, **changed}.items()) if mark != NO_MARK}

    def count_copies(self) -> None:
        """Saves the hasty changes again, now that all episodes are read."""
        if self._hasty:
            self.change(lambda marks: {index: marks[index] for index in self._hasty & marks.keys()})

    def _files(self) -> list[Path]:
        """In one order from every directory, with the dataset's own folder last."""
        root = self._dataset.root.resolve()
        found = sorted(filter(Path.is_file, self.places), key=lambda file: (file.is_relative_to(root), file))
        return found or self.places[:1]

    def _placed(self, file: Path) -> list[Placed]:
        remedy = "Correct it, or move it away and mark the episodes again."
        stored = read_versioned(file, FORMAT_VERSION, _parsed, remedy)
        return Following(stored, self.identities, self._labels).placed() if stored else []

    def _without(self, placed: list[Placed], changed: Marks) -> Iterator[MarkedEpisode]:
        for found in placed:
            if not any(episode.index in changed for episode in found.episodes):
                yield self.identities.renewed(found.stored, found.episodes[0]) if found.is_unchanged else found.stored

    def _take_over(self) -> None:
        """LeRobot edits a dataset by moving it to NAME_old, with our files, and its next edit deletes that folder."""
        root = self._dataset.root.resolve()
        old = label_path(root.parent / f"{root.name}_old").with_name(MARKS_FILE)
        if any(found.episodes for found in self._placed(old)):
            note(f"The dataset was edited, so its marks are copied from {shown(old)}.")
            with writing(self.path), replacing(self.path) as scratch:
                shutil.copyfile(old, scratch)


def _gathered(placed: Iterable[Placed]) -> AllMarks:
    marks: dict[int, Mark] = {}
    misfits, unmatched = [], 0
    for found in placed:
        indices, stored = [episode.index for episode in found.episodes], found.stored
        if found.mark is not None:
            marks[indices[0]] = marks[indices[0]].joined(found.mark) if indices[0] in marks else found.mark
        elif indices:
            now = "" if indices == [stored.episode] else f", now perhaps {as_ranges(indices)}"
            words = stored.mark.in_words(stored.fps or found.episodes[0].fps)
            misfits.append(Misfit(indices, f"episode {stored.episode}{now} ({words})"))
        else:
            unmatched += 1
    return AllMarks({index: mark for index, mark in sorted(marks.items()) if mark != NO_MARK}, misfits, unmatched)


def _parsed(content: dict[str, Any]) -> list[MarkedEpisode]:
    try:
        return _STORED.validate_python(content["episodes"])
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"at episodes.{'.'.join(map(str, fault['loc']))}, {fault['msg'].lower()}") from error


def _write(file: Path, stored: list[MarkedEpisode]) -> None:
    in_order = sorted(stored, key=lambda marked: marked.episode)
    write_json(file, {"format_version": FORMAT_VERSION, "episodes": _STORED.dump_python(in_order)})


def _note_path(dataset: Dataset) -> Path:
    """It says where the dataset's marks are, if not in its own folder. That may be read-only, and is the user's."""
    folder = snapshot_repository(dataset.root) or dataset.root.resolve()
    return lerobot_home() / ".topawr/marks" / f"{hashlib.sha256(bytes(folder)).hexdigest()[:20]}.json"


def _noted_places(dataset: Dataset) -> list[Path]:
    remedy = "Delete it, and run `topawr mark` in the directory in which you labelled the dataset."
    return read_versioned(_note_path(dataset), _NOTE_VERSION, lambda x: list(map(Path, x["marks"])), remedy) or []


def _note_places(dataset: Dataset, places: list[Path]) -> None:
    noted, path = _noted_places(dataset), _note_path(dataset)
    outside = [place for place in places if place.is_file() and not place.is_relative_to(dataset.root.resolve())]
    if set(outside) - set(noted):
        try:
            write_json(path, {"format_version": _NOTE_VERSION, "dataset": dataset.root.resolve(), "marks": outside})
        except OSError as error:
            warn(f"Cannot write {path} ({error.strerror}). In another directory, name the labels with --labels.")
    elif lost := [place for place in noted if not place.parent.is_dir()]:
        warn(f"This dataset had marks in {lost[0]}, but that folder is gone. If you deleted it, delete {path} too.")
