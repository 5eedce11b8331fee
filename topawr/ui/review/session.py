"""Keeps the view in step with the files, which another tab or another command may change at any time."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from topawr.assess.facts import read_facts, stored_facts
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.episode import Episode
from topawr.data.outcomes import Given
from topawr.labels.file import find_labels, read_labels
from topawr.labels.findings import findings_path
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.labels.marks_file import MarksFile
from topawr.labels.match import Labelled, match
from topawr.labels.outcomes import stated_outcomes
from topawr.support.errors import TopawrError
from topawr.ui.review.view import View

type Stamp = tuple[object, ...]


class Session:
    def __init__(self, dataset: Dataset, named_labels: str | Path | None, outcomes: Given | None = None) -> None:
        self._named_labels, self._outcomes, self._lock = named_labels, outcomes, threading.RLock()
        self._load(dataset)

    def _load(self, dataset: Dataset) -> None:
        stamp, label_file = self._stamp_of(dataset), find_labels(dataset, self._named_labels)
        labelled = _by_number(label_file, dataset) if label_file else None
        facts = stored_facts(dataset.episodes, labelled)
        if self._outcomes or (labelled and labelled.labels.outcomes_file):
            facts = facts.with_outcomes(stated_outcomes(dataset, self._outcomes, labelled))
        self._view = View(dataset, labelled, facts)
        self.marks_file = MarksFile(dataset, label_file)
        self._marks = self.marks_file.read()
        self._marks_stamp: Stamp | None = None
        self._stamp, self._is_read, self._is_corrected = stamp, False, False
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
            version = hashlib.sha256(repr((self._stamp, self._marks, self._is_corrected)).encode()).hexdigest()[:12]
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
        labelled, now = view.labelled, dict(view.labelled.measurements if view.labelled else {})
        for episode in view.dataset.episodes:
            marks_file.read_ahead(episode)
            if labelled and _has_video(episode, labelled.labels.settings.camera):  # none is downloaded for this
                now.pop(episode.index, None)
                now |= match(labelled.labels, [episode]).measurements
            yield
        labelled = labelled and replace(labelled, measurements=dict(sorted(now.items())))
        facts = read_facts(view.dataset, view.dataset.episodes, labelled, self._outcomes)
        is_same = list(map(vars, facts.takes)) == list(map(vars, view.facts.takes))
        corrected = view if is_same else View(view.dataset, labelled, facts)
        with self._lock:
            if self._view is view:
                self._view, self._is_read, self._is_corrected = corrected, True, not is_same
                if self._hasty:
                    marks_file.change(lambda marks: {index: marks[index] for index in self._hasty & marks.keys()})

    def _stamp_of(self, dataset: Dataset) -> Stamp:
        labels = find_labels(dataset, self._named_labels)
        return tuple(
            map(_stamp, [dataset.root / "meta/info.json", *([labels, findings_path(labels)] if labels else [])])
        )


def _by_number(path: Path, dataset: Dataset) -> Labelled:
    """A first guess, which is right unless the dataset was edited after it was labelled."""
    labels = read_labels(path)
    pairs = ((episode, labels.measurements.get(episode.index)) for episode in dataset.episodes)
    return Labelled(
        path, labels, {episode.index: each for episode, each in pairs if each and each.length == episode.length}
    )


def _has_video(episode: Episode, camera: str) -> bool:
    return camera in episode.videos and episode.videos[camera][0].is_file()


def _stamp(path: Path) -> Stamp:
    with suppress(OSError):
        status = path.stat()
        return path, status.st_ino, status.st_mtime_ns, status.st_size
    return (path,)
