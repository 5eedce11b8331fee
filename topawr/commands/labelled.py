"""Finds a label file's dataset, and reads the two together."""

from contextlib import suppress
from pathlib import Path

from topawr.assess.facts import UNKNOWN_FPS, Facts, facts_of_labels, read_facts
from topawr.data.choose import as_ranges
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.outcomes import Given
from topawr.data.video import Footage
from topawr.labels.file import Labels
from topawr.labels.match import Labelled
from topawr.support import workspace
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.ui.matching import match_on_disk


def dataset_of(label_file: Path) -> Dataset | None:
    """None if the file has travelled without it."""
    made_from = [Path(entry.root) for entry in workspace.recent("labels") if Path(entry.path) == label_file.resolve()]
    for root in filter(Path.is_dir, [*made_from, label_file.resolve().parent.parent]):
        with suppress(TopawrError):
            return open_dataset(str(root))
    return None


def labelled_facts(
    path: Path, labels: Labels, dataset: Dataset, outcomes: Given | None
) -> tuple[Facts | None, dict[int, Footage]]:
    """Of the labelled episodes that the dataset still has, if there are any, under the numbers that they have now."""
    matched = match_on_disk(labels, dataset.episodes)
    if matched.stale:
        warn(f"Episodes {as_ranges(matched.stale)} have changed since they were labelled. Run `topawr relabel`.")
    episodes = [episode for episode in dataset.episodes if episode.index in matched.measurements]
    labelled = Labelled(path, labels, matched.measurements)
    return read_facts(dataset, episodes, labelled, outcomes) if episodes else None, matched.footage


def facts_alone(path: Path, labels: Labels) -> Facts:
    """What the labels themselves hold."""
    if any(measurement.fps is None for measurement in labels.measurements.values()):
        warn(f"{path} does not state its frame rate, so its times assume {UNKNOWN_FPS:g} Hz.")
    return facts_of_labels(path, labels)
