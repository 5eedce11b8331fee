"""Gathers how episodes ended, and keeps that with their labels."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from topawr.data.choose import as_ranges
from topawr.data.dataset import Dataset
from topawr.data.outcomes import Given, known_outcomes
from topawr.labels.file import read_labels
from topawr.labels.marks import Marks, marked_outcomes
from topawr.labels.marks_file import read_marks
from topawr.labels.match import match
from topawr.labels.measurement import OUTCOME, OUTCOME_GIVEN, Measurement
from topawr.support.errors import TopawrError


@dataclass(frozen=True)
class Outcomes:
    # By episode index: 1 is success, 0 failure, and between them partial success.
    values: Mapping[int, float] = field(default_factory=dict)
    # Those that the user gave. The others are the dataset's own, which are read from it again each time.
    given: Collection[int] = ()
    # They win over `values`. The labels do not keep them, so that a mark that is removed leaves no trace.
    marks: Marks = field(default_factory=dict)

    @property
    def known(self) -> dict[int, float]:
        return {**self.values, **marked_outcomes(self.marks)}

    def noted(self, index: int, measurement: Measurement) -> Measurement:
        """The measurement with its episode's outcome in its notes."""
        if index not in self.given and measurement.notes.get(OUTCOME_GIVEN):
            return measurement  # it came from another label file, which remembered it
        notes = {key: value for key, value in measurement.notes.items() if key != OUTCOME}
        if index in self.values:
            notes[OUTCOME] = self.values[index]
        if index in self.given:
            notes[OUTCOME_GIVEN] = True
        return replace(measurement, notes=notes)


def gather_outcomes(dataset: Dataset, labels: Path, table: Given | None = None, good: Collection[int] = ()) -> Outcomes:
    """A `table` and the `good` episodes win over what the label file remembers, and that over the dataset's own."""
    listed = known_outcomes(dataset, table) if table else {}
    if both := [index for index in good if listed.get(index, 1) < 1]:
        cause = f"--good-episodes names episodes {as_ranges(both)}, but the outcomes say that they did not succeed."
        raise TopawrError(cause, "Correct one of the two.")
    given = _remembered(dataset, labels) | listed | dict.fromkeys(good, 1.0)
    return Outcomes(known_outcomes(dataset) | given, set(given), read_marks(dataset, labels))


def _remembered(dataset: Dataset, path: Path) -> dict[int, float]:
    with suppress(TopawrError):  # there is no such file yet, or labelling will say what is wrong with it
        labels = read_labels(path)
        lengths = {each.length for each in labels.measurements.values() if each.notes.get(OUTCOME_GIVEN)}
        episodes = [episode for episode in dataset.episodes if episode.length in lengths]
        found = match(labels, episodes).measurements
        return {index: each.notes[OUTCOME] for index, each in found.items() if each.notes.get(OUTCOME_GIVEN)}
    return {}
