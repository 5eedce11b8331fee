"""Keeps the view in step with the files, which another tab or another command may change at any time."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from topawr.assess.facts import read_facts, stored_facts
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.outcomes import Given
from topawr.labels.file import find_labels, read_labels
from topawr.labels.findings import findings_path
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.labels.marks_file import MarksFile, misfit_error
from topawr.labels.match import Labelled
from topawr.labels.measurement import Measurement
from topawr.labels.outcomes import stated_outcomes
from topawr.support.errors import TopawrError
from topawr.ui.matching import by_number, match_on_disk
from topawr.ui.review.changes import Change
from topawr.ui.review.view import View

type Stamp = tuple[object, ...]


class Session:
    def __init__(self, dataset: Dataset, named_labels: str | Path | None, outcomes: Given | None = None) -> None:
        self._named_labels, self._outcomes, self._lock = named_labels, outcomes, threading.RLock()
        # By id. The page sends a change until it has an answer, and a late copy must not be applied again.
        self._changed: dict[str, tuple[Mark, Mark]] = {}
        self._load(dataset)
        self.current()

    def _load(self, dataset: Dataset) -> None:
        """From what is stored, so that the page opens at once. `read_all` then checks that against the recording."""
        stamp, labelled = self._stamp_of(dataset), None
        if label_file := find_labels(dataset, self._named_labels):
            labels = read_labels(label_file)
            labelled = Labelled(label_file, labels, by_number(labels, dataset.episodes))
        facts = stored_facts(dataset.episodes, labelled)
        if self._outcomes or (labelled and labelled.labels.outcomes_file):
            facts = facts.with_outcomes(stated_outcomes(dataset, self._outcomes, labelled))
        self.marks_file = MarksFile(dataset, label_file)
        self._view, self._stamp, self._is_read = View(dataset, labelled, facts), stamp, False
        self._marks_stamp: Stamp | None = None

    def current(self) -> tuple[View, Marks, str]:
        """The view, the marks, and a text that changes whenever one of them does."""
        with self._lock:
            dataset = self._view.dataset
            if self._stamp_of(dataset) != self._stamp:
                self._load(open_dataset(dataset.repo_id, dataset.root))
            if (stamp := tuple(map(_stamp, self.marks_file.places))) != self._marks_stamp:
                self._found, self._marks_stamp = self.marks_file.read(), stamp
            version = hashlib.sha256(repr((self._stamp, self._found, self._is_read)).encode()).hexdigest()[:12]
            return self._view, self._found.marks, version

    def overview(self) -> dict[str, Any]:
        with self._lock:
            view, marks, version = self.current()
            overview = view.overview(marks)
            if self._found.misfits:
                overview["notices"].append(str(misfit_error(view.dataset, self._found.misfits)))
            return overview | {"version": version}

    def inputs(self) -> object:
        """Equal for as long as the dataset, its labels and its marks stay the same."""
        with self._lock:
            marks = self.current()[1]
            return self._stamp, marks

    def change(self, dataset: str, change: Change) -> tuple[Mark, Mark]:
        """Edits the episode's mark as it is on the disk. Gives it as it was before, and as it is after."""
        with self._lock:
            episode, before = self.view_of(dataset, change.episode).episodes[change.episode], NO_MARK

            def edited(marks: Marks) -> Marks:
                nonlocal before
                before = marks.get(episode.index, NO_MARK)
                return {episode.index: change.apply(episode, before)}

            if change.id not in self._changed:
                after = self.marks_file.change(edited, hasty=not self._is_read).get(episode.index, NO_MARK)
                self._changed[change.id], self._marks_stamp = (before, after), None
            return self._changed[change.id]

    def view_of(self, dataset: str, episode: int | None = None) -> View:
        view = self.current()[0]
        if dataset != view.name:
            raise TopawrError("This page shows another dataset than the one that is being served.", "Reload it.")
        if episode is not None and episode not in view.episodes:
            raise TopawrError(f"The dataset has no episode {episode}.", "Reload the page.")
        return view

    def read_all(self) -> Iterator[None]:
        """What needs every episode's files, an episode at a time. It is done once."""
        with self._lock:
            view, marks_file = self.current()[0], self.marks_file
            if self._is_read or self._found.misfits:  # `read_facts` would refuse, until the user has dealt with them
                return
        dataset, labelled = view.dataset, view.labelled
        measurements: dict[int, Measurement] = {}
        dataset.fetch(episode.data for episode in dataset.episodes)
        for episode in dataset.episodes:
            with self._lock:  # so it also waits while a mark is being answered
                if self._view is not view:
                    return
            marks_file.identities.read_ahead(episode)
            if labelled:
                measurements |= match_on_disk(labelled.labels, [episode]).measurements
            yield
        labelled = labelled and replace(labelled, measurements=measurements)
        checked = View(dataset, labelled, read_facts(dataset, dataset.episodes, labelled, self._outcomes))
        with self._lock:
            if self._view is view:
                self._view, self._is_read = checked, True
                marks_file.count_copies()

    def _stamp_of(self, dataset: Dataset) -> Stamp:
        files = [dataset.root / "meta/info.json", dataset.root / "meta/episodes.jsonl"]
        if labels := find_labels(dataset, self._named_labels):
            files += [labels, findings_path(labels)]
        if isinstance(self._outcomes, Path):
            files.append(self._outcomes)
        return tuple(map(_stamp, files))


def _stamp(path: Path) -> Stamp:
    with suppress(OSError):
        status = path.stat()
        return path, status.st_ino, status.st_mtime_ns, status.st_size
    return (path,)
