"""Fills in what a recipe leaves to its datasets, so that the run's stored recipe means the same on another day."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import httpx
from huggingface_hub import HfApi, snapshot_download

from topawr.assess.weighting.methods import Weighting
from topawr.data.choose import as_ranges
from topawr.data.hub import lerobot_home
from topawr.data.profile import dataset_profile
from topawr.data.so_arm import Units
from topawr.labels.file import find_labels
from topawr.support.console import note
from topawr.support.errors import TopawrError, first_line
from topawr.training.data import DataSource, main_dataset
from topawr.training.recipe import DatasetOptions, Recipe


def before_gathering(recipe: Recipe, labels_are_optional: bool) -> Recipe:
    """For a new run. It will name only its dataset's folder, so what a profile says of the joints is copied."""
    data = recipe.dataset
    if data.repo_id is not None:
        profile = dataset_profile(data.repo_id, data.root)
        units = data.units or cast(Units | None, profile.units)
        data = replace(data, units=units, joints=data.joints or profile.joints)
    data = _at_revision(data)
    if not labels_are_optional:
        return replace(recipe, dataset=data)
    if labels := find_labels(main_dataset(data, labelled=True)[1]):
        return replace(recipe, dataset=replace(data, labels=str(labels.resolve())))
    note("The dataset has no labels, so all frames count the same. To weight them, run `topawr relabel` first.")
    return replace(recipe, dataset=data, weighting=Weighting("uniform"))


def recipes_of_runs(recipe: Recipe, folder: Path, sources: list[DataSource], inputs: list[str]) -> list[Recipe]:
    """The recipe with every default filled in, then its baseline on exactly the same episodes."""
    main, *extra = sources
    data = replace(
        recipe.dataset,
        repo_id=main.dataset.repo_id,
        root=str(main.dataset.root.resolve()),
        labels=main.labels_path,
        episodes=main.chosen,
        inputs=inputs,
        extra=[_lasting_name(name, source) for name, source in zip(recipe.dataset.extra, extra, strict=True)],
    )
    weighted = replace(recipe, dataset=data, output_dir=str(folder))
    same = replace(data, episodes=as_ranges(demo.episode.index for demo in main.demos))
    plain = replace(
        recipe, dataset=same, weighting=Weighting("uniform"), baseline=False, output_dir=str(folder / "baseline")
    )
    return [weighted, plain] if recipe.baseline else [weighted]


def _lasting_name(given: str, source: DataSource) -> str:
    """Its folder, unless it was a profile that chose some of its episodes."""
    is_whole = source.chosen == as_ranges(episode.index for episode in source.dataset.episodes)
    return str(source.dataset.root.resolve()) if is_whole else given


def _at_revision(options: DatasetOptions) -> DatasetOptions:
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
