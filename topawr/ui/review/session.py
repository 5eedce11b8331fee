"""Keeps the view in step with the files, which another tab or another command may change at any time."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from topawr.data.dataset import Dataset, open_dataset
from topawr.data.episode import Episode
from topawr.labels.file import Labels, find_labels, read_labels
from topawr.labels.findings import findings_path
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.labels.marks_file import MarksFile
from topawr.labels.match import match
from topawr.labels.measurement import Measurement
from topawr.support.errors import TopawrError
from topawr.ui.review.view import View

type Stamp = tuple[object, ...]


class Session:
    def __init__(self, dataset: Dataset, named_labels: str | Path | None) -> None:
        self._named_labels, self._lock = named_labels, threading.RLock()
        self._load(dataset)

    def _load(self, dataset: Dataset) -> None:
        stamp, label_file = self._stamp_of(dataset), find_labels(dataset, self._named_labels)
        labels = read_labels(label_file) if label_file else None
        self._view = View(dataset, label_file, labels, _by_number(labels, dataset) if labels else {})
        self.marks_file = MarksFile(dataset, label_file)
        self._marks = self.marks_file.read()
        self._marks_stamp: Stamp | None = None
        self._stamp, self._is_read, self._is_renumbered = stamp, False, False
        # The episodes that were marked before all were read.
        self._hasty: set[int] = set()

    def current(self) -> tuple[View, Marks, str]:
        """The view, the marks, and a text that changes whenever one of them does."""
        with self._lock:
            dataset = self._view.dataset
            if self._stamp_of(dataset) != self._stamp:
                self._load(open_dataset(dataset.repo_id, dataset.root))
            if (stamp := _stamp(self.marks_file.path)) != self._marks_stamp:
                self._marks, self._marks_stamp = self.marks_file.read(), stamp
            version = hashlib.sha256(repr((self._stamp, self._marks, self._is_renumbered)).encode()).hexdigest()[:12]
            return self._view, self._marks, version

    def change(self, dataset: str, episode: int, edit: Callable[[View, Mark], Mark]) -> tuple[Mark, Mark]:
        """Edits the episode's mark as it is on the disk. Gives it as it was before, and as it is after."""
        with self._lock:
            view, before = self.view_of(dataset, episode), NO_MARK

            def edited(marks: Marks) -> Marks:
                nonlocal before
                before = marks.get(episode, NO_MARK)
                return {episode: edit(view, before)}

            after = self.marks_file.change(edited, hasty=not self._is_read).get(episode, NO_MARK)
            self._hasty.add(episode)
            self._marks_stamp = None
            return before, after

    def view_of(self, dataset: str, episode: int | None = None) -> View:
        view = self.current()[0]
        if dataset != view.name:
            raise TopawrError("This page shows another dataset than the one that is being served.", "Reload it.")
        if episode is not None and episode not in view.episodes:
            raise TopawrError(f"The dataset has no episode {episode}.", "Reload the page.")
        return view

    def read_all(self) -> Iterator[None]:
        """What needs every episode's files, in small steps that the page never waits for. It is done once."""
        with self._lock:
            view, marks_file = self._view, self.marks_file
            if self._is_read:
                return
        view.dataset.fetch(episode.data for episode in view.dataset.episodes)
        now = dict(view.now)
        for episode in view.dataset.episodes:
            marks_file.read_ahead(episode)
            if view.labels and _has_video(episode, view.labels.settings.camera):  # none is downloaded for this
                now.pop(episode.index, None)
                now |= match(view.labels, [episode]).measurements
            yield
        is_same = now.keys() == view.now.keys() and all(now[index] is view.now[index] for index in now)
        matched = view if is_same else View(view.dataset, view.label_file, view.labels, dict(sorted(now.items())))
        with self._lock:
            if self._view is view:
                self._view, self._is_read, self._is_renumbered = matched, True, not is_same
                if self._hasty:
                    marks_file.change(lambda marks: {index: marks[index] for index in self._hasty & marks.keys()})

    def _stamp_of(self, dataset: Dataset) -> Stamp:
        labels = find_labels(dataset, self._named_labels)
        return tuple(
            map(_stamp, [dataset.root / "meta/info.json", *([labels, findings_path(labels)] if labels else [])])
        )


def _by_number(labels: Labels, dataset: Dataset) -> dict[int, Measurement]:
    """A first guess, which is right unless the dataset was edited after it was labelled."""
    pairs = ((episode, labels.measurements.get(episode.index)) for episode in dataset.episodes)
    return {episode.index: own for episode, own in pairs if own and own.length == episode.length}


def _has_video(episode: Episode, camera: str) -> bool:
    return camera in episode.videos and episode.videos[camera][0].is_file()


def _stamp(path: Path) -> Stamp:
    with suppress(OSError):
        status = path.stat()
        return path, status.st_ino, status.st_mtime_ns, status.st_size
    return (path,)
