"""Gathers all that is known of the dataset that is to be exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from topawr.assess.facts import Facts, read_facts
from topawr.data import choose
from topawr.data.dataset import PLAIN_VIDEOS, Dataset
from topawr.data.demos import ACTION, Demo, load_demos
from topawr.data.episode import Episode
from topawr.data.joints import joint_features
from topawr.data.outcomes import Given
from topawr.exporting.columns import Table, read_all_columns
from topawr.labels.match import read_labelled
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.support.files import shown


@dataclass(frozen=True)
class Original:
    dataset: Dataset
    # By episode index: those that can be read, and why each other one cannot.
    demos: dict[int, Demo]
    faults: dict[int, str]
    table: Table
    facts: Facts


def read_original(
    dataset: Dataset, episodes: Sequence[Episode], label_file: Path | None, outcomes: Given | None
) -> Original:
    moving = [*_joints(dataset), *(key for key in dataset.features if key.partition(".")[0] == ACTION)]
    cameras = _cameras(dataset, episodes)
    loaded, faults = load_demos(dataset, episodes, [*moving, *cameras])
    dataset = dataset.as_recorded_in([demo.episode for demo in loaded])
    table, unread = read_all_columns(dataset, [demo.episode for demo in loaded])
    demos, faults = {x.episode.index: x for x in loaded if x.episode.index not in unread}, faults | unread
    if not demos:
        raise choose.nothing_usable(dataset, faults)
    usable = [demo.episode for demo in demos.values()]
    labelled = read_labelled(label_file, usable) if label_file else None
    if labelled and (unlabelled := demos.keys() - labelled.measurements.keys()):
        warn(
            f"Episodes {choose.as_ranges(unlabelled)} have no labels in {shown(labelled.path)}, or have changed since. "
            "They are not checked for mistakes or failure. Relabel to include them."
        )
    return Original(dataset, demos, faults, table, read_facts(dataset, usable, labelled, outcomes).seen_by(cameras))


def _joints(dataset: Dataset) -> list[str]:
    if dataset.version == PLAIN_VIDEOS or not (joints := joint_features(dataset)):
        raise TopawrError(f"{dataset.repo_id} has no joints or actions to export.", "Give a LeRobot recording.")
    return joints


def _cameras(dataset: Dataset, episodes: Sequence[Episode]) -> list[str]:
    """LeRobot needs every camera in every episode. So either the camera goes, or the episodes that lack it."""
    cameras = []
    for camera in dataset.cameras:
        files = [episode.videos[camera][0] for episode in episodes if camera not in episode.video_faults]
        present = dataset.existing(files)
        if 2 * (count := sum(file in present for file in files)) >= len(episodes):
            cameras.append(camera)
        else:
            warn(f"The camera {camera} has files for {count} of {len(episodes)} episodes, so it is left out.")
    return cameras
