"""Turns LeRobot's `dataset.revision` and `dataset.exclude_episodes` into a folder and a list of episodes."""

from dataclasses import replace
from pathlib import Path

import httpx
from huggingface_hub import HfApi, snapshot_download

from topawr.data.choose import as_ranges, choose_episodes
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.hub import lerobot_home
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.labels.file import find_labels
from topawr.support import workspace
from topawr.support.console import note, quiet
from topawr.support.errors import TopawrError, first_line
from topawr.training.recipe import DatasetOptions


def at_revision(options: DatasetOptions) -> DatasetOptions:
    """Each commit has a folder of its own, so the user's copy and its labels stay as they are."""
    if options.revision is None or (options.root and Path(options.root).name == options.revision):
        return options
    if options.repo_id is None or options.root or Path(options.repo_id).expanduser().exists():
        raise TopawrError(
            "dataset.revision chooses a version on the Hub, but no Hub id was given, or a folder too.",
            "Give dataset.repo_id a Hub id and leave out dataset.root, or leave out dataset.revision.",
        )
    try:
        commit = str(HfApi().dataset_info(options.repo_id, revision=options.revision, timeout=30).sha)
        folder = lerobot_home() / "revisions" / options.repo_id / commit
        note(f"Using revision {options.revision} of {options.repo_id}, in {folder}")
        snapshot_download(options.repo_id, repo_type="dataset", revision=commit, local_dir=folder)
    except (OSError, ValueError, RuntimeError, httpx.HTTPError) as error:
        raise TopawrError(
            f"Cannot download dataset.revision={options.revision} of {options.repo_id}: {first_line(error)}.",
            "Check the id, the revision and the connection. A private dataset needs `hf auth login`.",
        ) from error
    return replace(options, root=str(folder), revision=commit)


def without_excluded(options: DatasetOptions) -> DatasetOptions:
    if not options.exclude_episodes and options.exclude_episodes != 0:
        return options
    profile, dataset = _opened(options)
    wanted = choose_episodes(dataset, profile.episodes if options.episodes is None else options.episodes)
    excluded = choose_episodes(dataset, options.exclude_episodes)
    if not (kept := {episode.index for episode in wanted} - {episode.index for episode in excluded}):
        raise TopawrError("dataset.exclude_episodes leaves no episode.", "Exclude fewer.")
    return replace(options, episodes=as_ranges(kept))


def latest_labels(options: DatasetOptions) -> Path | None:
    return find_labels(_opened(options)[1])


def _opened(options: DatasetOptions) -> tuple[DatasetProfile, Dataset]:
    defaults = workspace.recent("labels", "recording")
    defaults.sort(key=lambda entry: (entry.simulated != options.simulated, entry.kind != "labels"))
    with quiet(options.repo_id is None):  # training names its default dataset itself
        profile = dataset_profile(options.repo_id, options.root, defaults)
    return profile, open_dataset(profile.repo_id, profile.root)
