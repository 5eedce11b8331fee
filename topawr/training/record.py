"""What a run keeps of its recipe, episodes and weights, so that it resumes with exactly those."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from topawr.data.choose import Skipped, as_ranges
from topawr.data.demos import Demo
from topawr.support.arrays import Array, Spans, mask_of, spans_of
from topawr.support.console import note
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import (
    read_checked,
    require_known_version,
    sha256_of,
    shown,
    write_checked,
    write_json,
    writing,
)
from topawr.support.yaml_text import as_values, read_yaml
from topawr.training.data import DataSource, demos_of, gather
from topawr.training.first_weights import first_weights
from topawr.training.lesson import Lesson
from topawr.training.recipe import RECIPE_FILE, Recipe, load_recipe, save_recipe

FORMAT_VERSION = 4
RECORD_FILE, WEIGHTS_FILE = "data.json", "weights.npy"
_LEFT_OUT = "It was not in the run when the run began."


class DatasetRecord(BaseModel):
    repo_id: str
    root: str
    episodes: list[int]
    # One for each episode. Version 1 has none.
    digests: list[str] = []
    # The label file, as PATH[#COLUMN], its hash, and how it was made.
    labels: str | None
    labels_sha256: str | None
    label_settings: dict[str, Any] | None = None
    # By episode: what the user had cut. Only versions 2 and 3 have any.
    cuts: dict[int, Spans] = {}


class Record(BaseModel):
    format_version: int = 1
    datasets: list[DatasetRecord]
    # Places among all the datasets' episodes.
    held_out: list[int]
    # The recipe's section. Version 1 has none.
    weighting: dict[str, Any] = {}
    # The frames that action chunks skip, counted over all the episodes. Only version 3 has any.
    skips: Spans = ()
    # For each of all the episodes. Before version 4, they are what the cuts leave.
    pieces: list[list[Spans]] = []
    # Of all the episodes and the weights.
    digest: str


def stored_recipe(folder: Path, settings: Sequence[str] = ()) -> tuple[str, Recipe]:
    """Defaults would silently fill in what a file that was cut short lacks."""
    path = folder / RECIPE_FILE
    content = as_values(read_yaml(path))
    if not isinstance(content, dict) or not content.get("wandb"):  # the last section
        raise TopawrError(
            f"{path} is cut short, as by a full disk.",
            f"Restore it, or start a new run. If it has a checkpoint, policy.path={folder} starts from there.",
        )
    return load_recipe(path, settings)


def save_record(folder: Path, recipe: Recipe, sources: list[DataSource], lesson: Lesson) -> None:
    """The recipe comes last, since it is what makes the folder a run."""
    weights = np.concatenate(lesson.weights)
    record = Record(
        format_version=FORMAT_VERSION,
        datasets=[_described(source) for source in sources],
        held_out=lesson.held_out,
        weighting=asdict(recipe.weighting),
        pieces=lesson.pieces,
        digest=_digest(lesson.demos, lesson.held_out, weights),
    )
    with writing(folder, "Free some space, or set output_dir= to another disk."):
        _save_weights(folder, weights)
        write_json(folder / RECORD_FILE, record.model_dump(exclude_unset=True))
        save_recipe(recipe, folder)


def keep_changes(folder: Path, recipe: Recipe) -> None:
    """A resumed run's new length and its place on the Hub hold for later resumes too."""
    stored = stored_recipe(folder)[1]
    hub = {key: recipe.policy[key] for key in ("repo_id", "private") if key in recipe.policy}
    if (changed := replace(stored, steps=recipe.steps, policy=stored.policy | hub)) != stored:
        with writing(folder):
            save_recipe(changed, folder)


def gather_again(folder: Path, recipe: Recipe) -> tuple[list[DataSource], list[str]]:
    """As `gather`, but with the episodes that the run began with. Its labels are only named, and need not exist."""
    record = _read_record(folder)
    sources, inputs = gather(recipe.dataset, labelled=False, resumed=True)
    weighting = asdict(recipe.weighting)
    if len(sources) != len(record.datasets) or any(weighting.get(k, x) != x for k, x in record.weighting.items()):
        raise _cannot_resume(folder, f"The datasets or the weighting in {RECIPE_FILE} have changed")
    return [_as_begun(folder, *pair) for pair in zip(sources, record.datasets, strict=True)], inputs


def stored_lesson(folder: Path, recipe: Recipe, sources: list[DataSource], horizon: int, may_write: bool) -> Lesson:
    """A version 1 run gets its weights' file here."""
    record, content = _read_record(folder), read_checked(folder / WEIGHTS_FILE)
    if content is not None:
        weights = np.load(io.BytesIO(content))
    elif record.format_version == 1:
        note("This run did not store its weights. They are worked out again, by the formulas that it began with.")
        files = [_unchanged_labels(*pair) for pair in zip(sources, record.datasets, strict=True)]
        weights = first_weights(sources, files, horizon, recipe.weighting)
    else:
        raise _cannot_resume(folder, f"{folder / WEIGHTS_FILE} is missing or damaged")
    demos = demos_of(sources)
    *starts, frames = np.cumsum([demo.episode.length for demo in demos])
    if weights is None or len(weights) != frames or _digest(demos, record.held_out, weights) != record.digest:
        raise _cannot_resume(folder, f"The episodes{' or their labels' if content is None else ''} have changed")
    if content is None and may_write:
        with writing(folder):
            _save_weights(folder, weights)
    pieces, skips = _pieces(record, demos), mask_of(record.skips, frames)
    if len(pieces) != len(demos) or not all(map(_fits, pieces, demos)):
        raise _cannot_resume(folder, f"The pieces in {folder / RECORD_FILE} do not fit the episodes")
    return Lesson(demos, pieces, np.split(weights, starts), np.split(skips, starts), record.held_out)


def _pieces(record: Record, demos: list[Demo]) -> list[list[Spans]]:
    if record.format_version > 3:
        return record.pieces
    cuts = [dataset.cuts.get(index, ()) for dataset in record.datasets for index in dataset.episodes]
    uncut = [~mask_of(spans, demo.episode.length) for spans, demo in zip(cuts, demos, strict=True)]
    return [[(span,) for span in spans_of(frames)] for frames in uncut]


def _fits(pieces: list[Spans], demo: Demo) -> bool:
    return all(piece and all(0 <= first < stop <= demo.episode.length for first, stop in piece) for piece in pieces)


def used_episodes(folder: Path, sources: list[DataSource]) -> list[int]:
    """For each of a run's datasets: how many episodes it learns from, whole or in part."""
    record = _read_record(folder)
    pieces = iter(_pieces(record, demos_of(sources)))
    return [sum(bool(next(pieces)) for _ in dataset.episodes) for dataset in record.datasets]


def label_settings(folder: Path) -> list[dict[str, Any] | None]:
    """For each of a run's datasets: how its labels were made."""
    return [dataset.label_settings for dataset in _read_record(folder).datasets]


def _read_record(folder: Path) -> Record:
    try:
        content = json.loads((folder / RECORD_FILE).read_bytes())
        require_known_version(folder, content.get("format_version", 1), FORMAT_VERSION)
        record = Record.model_validate(content)
        if record.format_version == 3 and "skips" not in content:
            raise ValueError("it has no skips")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise _cannot_resume(folder, f"{folder / RECORD_FILE} is missing or damaged ({first_line(error)})") from error
    return record


def _as_begun(folder: Path, source: DataSource, record: DatasetRecord) -> DataSource:
    demos, name = {demo.episode.index: demo for demo in source.demos}, source.dataset.repo_id
    if gone := set(record.episodes) - demos.keys():
        why = next((f" ({skip.reason})" for skip in source.skipped if skip.episode in gone), "")
        raise _cannot_resume(folder, f"Episodes {as_ranges(gone)} of {name} can no longer be used{why}")
    digests = dict(zip(record.episodes, record.digests, strict=False))
    if changed := [index for index, digest in digests.items() if digest not in _episode_digests(demos[index])]:
        raise _cannot_resume(folder, f"Episodes {as_ranges(changed)} of {name} have changed")
    skipped = [*source.skipped, *(Skipped(index, _LEFT_OUT) for index in demos.keys() - set(record.episodes))]
    source = replace(
        source, demos=[demos[index] for index in record.episodes], skipped=sorted(skipped, key=attrgetter("episode"))
    )
    if record.labels is None:
        return source
    file, suffix, column = record.labels.partition(".parquet#")
    return replace(source, label_file=Path(file + suffix.removesuffix("#")), column=column or None)


def _unchanged_labels(source: DataSource, record: DatasetRecord) -> Path | None:
    """Relabelling keeps the earlier file under another name, and a dataset may have moved with its labels."""
    if source.label_file is None:
        return None
    folders = (source.label_file.parent, source.dataset.root / "scores")
    files = [source.label_file, *(file for folder in folders for file in sorted(folder.glob("*.parquet")))]
    return next((file for file in files if _sha256(file) == record.labels_sha256), source.label_file)


def _described(source: DataSource) -> DatasetRecord:
    labels = source.facts.labels if source.label_file else None
    return DatasetRecord(
        repo_id=source.dataset.repo_id,
        root=str(source.dataset.root.resolve()),
        episodes=[demo.episode.index for demo in source.demos],
        digests=[_episode_digests(demo)[0] for demo in source.demos],
        labels=source.labels_path,
        labels_sha256=_sha256(source.label_file) if source.label_file else None,
        label_settings=asdict(labels.settings) if labels else None,
    )


def _digest(demos: list[Demo], held_out: list[int], weights: Array) -> str:
    """Stored runs hold it, so it must never change."""
    trained = weights[np.repeat(~np.isin(range(len(demos)), held_out), [demo.episode.length for demo in demos])]
    digest = hashlib.sha256((trained / trained.mean()).round(6).tobytes())
    for demo in demos:
        digest.update(_content(demo))
    return digest.hexdigest()


def _episode_digests(demo: Demo) -> list[str]:
    tasks = [task.encode(errors="replace") for task in demo.episode.stored_tasks]
    return [hashlib.sha256(_content(demo) + task).hexdigest()[:16] for task in tasks]


def _content(demo: Demo) -> bytes:
    fingerprints = "".join(footage.fingerprint for footage in demo.footage.values())
    return b"".join(column.tobytes() for column in demo.columns.values()) + fingerprints.encode()


def _sha256(file: Path) -> str | None:
    return sha256_of(file) if file.is_file() else None


def _save_weights(folder: Path, weights: Array) -> None:
    np.save(content := io.BytesIO(), weights)
    write_checked(folder / WEIGHTS_FILE, content.getvalue())


def _cannot_resume(folder: Path, why: str) -> TopawrError:
    return TopawrError(
        f"{why}, so {shown(folder)} cannot resume exactly.",
        f"Restore what it began with ({RECORD_FILE} lists it), or start a new run from policy.path={shown(folder)}.",
    )
