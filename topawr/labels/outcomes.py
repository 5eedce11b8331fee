"""Gathers how episodes are known to have ended, and keeps that with their labels."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from topawr.data.choose import as_ranges
from topawr.data.dataset import Dataset
from topawr.data.outcomes import Given, known_outcomes
from topawr.labels.file import Labels, read_labels
from topawr.labels.marks import Marks, marked_outcomes
from topawr.labels.marks_file import read_marks
from topawr.labels.match import Labelled, match
from topawr.labels.measurement import OUTCOME, OUTCOME_GIVEN, Measurement
from topawr.support.console import note
from topawr.support.errors import TopawrError
from topawr.support.files import sha256_of, shown


@dataclass(frozen=True)
class Outcomes:
    # By episode index: 1 is success, 0 failure, and between them partial success.
    values: Mapping[int, float] = field(default_factory=dict)
    # Those that the user gave. The others are the dataset's own, which are read from it again each time.
    given: Collection[int] = ()
    # They win over `values`. The labels do not keep them, so that a mark that is removed leaves no trace.
    marks: Marks = field(default_factory=dict)
    # The user's table, if they came from one.
    file: Path | None = None

    @property
    def known(self) -> dict[int, float]:
        return {**self.values, **marked_outcomes(self.marks)}

    def kept_in(self, labels: Labels, path: Path) -> Labels:
        """The labels at that path, with these outcomes in their notes."""
        measurements = {index: self._noted(index, each) for index, each in labels.measurements.items()}
        table = None
        with suppress(ValueError):  # on Windows, it may be on another drive
            if self.file:
                table = {"path": os.path.relpath(self.file, path.resolve().parent), "sha256": sha256_of(self.file)}
        return replace(labels, measurements=measurements, outcomes_file=table)

    def _noted(self, index: int, measurement: Measurement) -> Measurement:
        if index not in self.given and measurement.notes.get(OUTCOME_GIVEN):
            return measurement  # it came from another label file, which remembered it
        notes = {key: value for key, value in measurement.notes.items() if key != OUTCOME}
        if index in self.values:
            notes[OUTCOME] = self.values[index]
        if index in self.given:
            notes[OUTCOME_GIVEN] = True
        return replace(measurement, notes=notes)


def stated_outcomes(dataset: Dataset, table: Given | None, labelled: Labelled | None) -> Outcomes:
    """A `table` wins over what the labels remember of the user's, and that over the dataset's own."""
    measurements = labelled.measurements if labelled else {}
    noted = {index: each.outcome for index, each in measurements.items() if each.outcome is not None}
    given = {index: outcome for index, outcome in noted.items() if measurements[index].notes.get(OUTCOME_GIVEN)}
    file = table if isinstance(table, Path) else None
    if labelled and not table and (stored := labelled.labels.outcomes_file):
        file = (labelled.path.resolve().parent / stored["path"]).resolve()
        # An unchanged table may have the numbers from before a deletion. The labels have followed the episodes.
        if file.is_file() and sha256_of(file) != stored["sha256"]:
            note(f"{shown(file)} has changed since the labels were made, so its outcomes are read again.")
            table = file
    given |= known_outcomes(dataset, table) if table else {}
    return Outcomes(noted | known_outcomes(dataset) | given, set(given), file=file if file and file.is_file() else None)


def gather_outcomes(dataset: Dataset, labels: Path, table: Given | None = None, good: Collection[int] = ()) -> Outcomes:
    """For a new labelling, whose file may exist already. `good` episodes succeeded."""
    listed = known_outcomes(dataset, table) if table and good else {}
    if both := [index for index in good if listed.get(index, 1) < 1]:
        cause = f"--good-episodes names episodes {as_ranges(both)}, but the outcomes say that they did not succeed."
        raise TopawrError(cause, "Correct one of the two.")
    stated = stated_outcomes(dataset, table, _with_given_outcomes(dataset, labels))
    values = {**stated.values, **dict.fromkeys(good, 1.0)}
    return Outcomes(values, {*stated.given, *good}, read_marks(dataset, labels), stated.file)


def _with_given_outcomes(dataset: Dataset, path: Path) -> Labelled | None:
    """Only those episodes' videos are read."""
    with suppress(TopawrError):  # there is no such file yet, or labelling will say what is wrong with it
        labels = read_labels(path)
        lengths = {each.length for each in labels.measurements.values() if each.notes.get(OUTCOME_GIVEN)}
        found = match(labels, (episode for episode in dataset.episodes if episode.length in lengths)).measurements
        return Labelled(path, labels, {index: each for index, each in found.items() if each.notes.get(OUTCOME_GIVEN)})
    return None
