"""Keeps marks in `scores/marks.json`, and finds their episodes in the dataset as it is now."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from topawr.data import choose
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.joints import joint_features, read_joints
from topawr.labels.file import label_files, label_path
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.support.console import note, warn
from topawr.support.errors import EpisodeError, TopawrError
from topawr.support.files import read_versioned, replacing, shown, write_json, writing

FORMAT_VERSION = 1
MARKS_FILE = "marks.json"
_JOINTS = "joints"


@dataclass(frozen=True)
class _Fingerprint:
    # "joints", or a camera. The joints survive a new encoding of the videos, and a video survives new units.
    of: str
    digest: str
    # How many episodes had this very digest, and which of them this one is, from 0.
    copies: int = 1
    copy: int = 0


@dataclass(frozen=True)
class _Entry:
    # Its number when it was marked.
    episode: int
    length: int
    fingerprints: tuple[_Fingerprint, ...]
    mark: Mark


_ENTRIES = TypeAdapter(list[_Entry])


def read_marks(dataset: Dataset, labels: Path | None = None) -> dict[int, Mark]:
    """`labels` is the label file in use, if there is one."""
    return MarksFile(dataset, labels).read()


def marks_path(dataset: Dataset, labels: Path | None = None) -> Path:
    """A dataset has one file of marks: where it is already, or else beside its labels."""
    places = [file.resolve().with_name(MARKS_FILE) for file in (*([labels] if labels else []), *label_files(dataset))]
    found = [place for place in dict.fromkeys(places) if place.is_file()]
    if len(found) > 1:
        warn(f"Using the marks in {shown(found[0])}, and not those in {shown(found[1])}. Delete one of the two.")
    return (found or places)[0]


class MarksFile:
    """Every call reads the file again, so that several programs can mark at once."""

    def __init__(self, dataset: Dataset, labels: Path | None = None) -> None:
        self.path = marks_path(dataset, labels)
        self._dataset = dataset
        self._episodes = {episode.index: episode for episode in dataset.episodes}
        self._digests: dict[tuple[int, str], str | None] = {}
        self._hasty: set[int] = set()
        self._by_length: dict[int, list[Episode]] = defaultdict(list)
        for episode in dataset.episodes:
            self._by_length[episode.length].append(episode)
        if not self.path.exists():
            self._take_over()

    def read(self) -> dict[int, Mark]:
        return {index: entry.mark for index, entry in self._matched()[0].items()}

    def unmatched(self) -> int:
        """How many marks are for episodes that the dataset no longer has. They stay in the file."""
        return len(self._matched()[1])

    def change(self, edit: Callable[[Marks], Marks], hasty: bool = False) -> dict[int, Mark]:
        """`edit` gets the marks as they are, and gives those that change. All of them are saved, or none.

        To count an episode's copies, all episodes of its length are read. With `hasty`, only those read so far count.
        """
        remedy = "Free some space. For a read-only dataset, run `topawr relabel --out DIR` first: the marks go there."
        with writing(self.path, remedy):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.stem}.lock")):
                entries, others = self._matched()
                for index, mark in edit({index: entry.mark for index, entry in entries.items()}).items():
                    episode = self._episodes[index]
                    self._hasty |= {index} if hasty else set()
                    entries[index] = _Entry(index, episode.length, tuple(self._fingerprints(episode, hasty)), mark)
                entries = {index: entry for index, entry in sorted(entries.items()) if entry.mark != NO_MARK}
                content = [asdict(entry) for entry in (*entries.values(), *others)]
                write_json(self.path, {"format_version": FORMAT_VERSION, "episodes": content})
        return {index: entry.mark for index, entry in entries.items()}

    def count_copies(self) -> None:
        """Saves the hasty changes again, now that all episodes are read."""
        if self._hasty:
            self.change(lambda marks: {index: marks[index] for index in self._hasty & marks.keys()})

    def read_ahead(self, episode: Episode) -> None:
        """Reads what a change to an episode of its length will need of it."""
        if len(self._by_length[episode.length]) > 1 and not self._digest(episode, _JOINTS) and self._camera:
            self._digest(episode, self._camera)

    def _take_over(self) -> None:
        """LeRobot edits a dataset by moving it to NAME_old, with our files, and its next edit deletes that folder."""
        root = self._dataset.root.resolve()
        old = label_path(root.parent / f"{root.name}_old").with_name(MARKS_FILE)
        if any(self._find(entry) is not None for entry in _read(old)):
            note(f"The dataset was edited, so its marks are copied from {shown(old)}.")
            with writing(self.path), replacing(self.path) as scratch:
                shutil.copyfile(old, scratch)

    def _matched(self) -> tuple[dict[int, _Entry], list[_Entry]]:
        matched, others = {}, []
        for entry in _read(self.path):
            if (index := self._find(entry)) is None or index in matched:
                others.append(entry)
            else:
                matched[index] = entry
        return dict(sorted(matched.items())), others

    def _find(self, entry: _Entry) -> int | None:
        """Once one of several copies is deleted, nothing says which, so the mark passes to none of the others."""
        peers = self._by_length.get(entry.length, [])
        same_number = [episode for episode in peers if episode.index == entry.episode]
        if not entry.fingerprints:  # it could not be read then, and is known by its number while that lasts
            return next((each.index for each in same_number if not any(self._fingerprints(each))), None)
        for own in sorted(entry.fingerprints, key=lambda each: each.copies):
            unmoved = self._having(same_number, own.of, own.digest) if own.copies == 1 else []
            if len(found := unmoved or self._having(peers, own.of, own.digest)) >= own.copies:
                return found[own.copy].index
        return None

    def _fingerprints(self, episode: Episode, hasty: bool = True) -> Iterator[_Fingerprint]:
        peers = self._by_length[episode.length]
        if self._camera:
            self._dataset.fetch_videos([episode], self._camera)
        for of in filter(None, (_JOINTS, self._camera)):
            if digest := self._digest(episode, of):
                peers = [each for each in peers if not hasty or (each.index, of) in self._digests]
                peers = self._having(peers, of, digest)  # so that few videos are read
                yield _Fingerprint(of, digest, len(peers), peers.index(episode))

    @cached_property
    def _camera(self) -> str | None:
        with suppress(TopawrError):
            return choose.choose_camera(self._dataset, None)
        return None

    def _having(self, episodes: list[Episode], of: str, digest: str) -> list[Episode]:
        return [episode for episode in episodes if self._digest(episode, of) == digest]

    def _digest(self, episode: Episode, of: str) -> str | None:
        if (key := (episode.index, of)) not in self._digests:
            digest = None
            with suppress(EpisodeError):
                if of in episode.videos:
                    digest = episode.footage(of).fingerprint
                elif of == _JOINTS and joint_features(self._dataset):
                    self._dataset.fetch([episode.data])
                    digest = hashlib.sha256(read_joints(self._dataset, episode).tobytes()).hexdigest()[:20]
            self._digests[key] = digest
        return self._digests[key]


def _read(path: Path) -> list[_Entry]:
    remedy = "Correct it, or move it away and mark the episodes again."
    return read_versioned(path, FORMAT_VERSION, _entries, remedy) or []


def _entries(content: dict[str, Any]) -> list[_Entry]:
    try:
        entries = _ENTRIES.validate_python(content["episodes"])
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"at episodes.{'.'.join(map(str, fault['loc']))}, {fault['msg'].lower()}") from error
    for entry in entries:
        if not entry.mark.fits(entry.length):
            raise ValueError(f"a stretch of episode {entry.episode} is not within its {entry.length} frames")
        if not all(0 <= each.copy < each.copies for each in entry.fingerprints):
            raise ValueError(f"a fingerprint of episode {entry.episode} has no such copy")
    return entries
