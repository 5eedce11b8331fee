"""What a run keeps of its recipe, episodes and weights, so that it resumes with exactly those."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topawr.data.choose import Skipped, as_ranges
from topawr.data.demos import Demo
from topawr.labels.marks import Mark
from topawr.support.arrays import Array, spans_of
from topawr.support.console import note
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import read_checked, sha256_of, shown, write_checked, write_json, writing
from topawr.support.yaml_text import as_values, read_yaml
from topawr.training.data import Source, gather
from topawr.training.first_weights import first_weights
from topawr.training.recipe import RECIPE_FILE, Recipe, load_recipe, save_recipe

FORMAT_VERSION = 3
RECORD_FILE, WEIGHTS_FILE = "data.json", "weights.npy"
_LEFT_OUT = "It was not in the run when the run began."


@dataclass(frozen=True)
class DatasetRecord:
    episodes: list[int]
    # The label file, as PATH[#COLUMN], and its hash.
    labels: str | None
    labels_sha256: str | None
    # One for each episode. Version 1 has none.
    digests: list[str]
    # By episode: what was cut when the run began. Restored stretches and the rest are in the weights.
    marks: dict[int, Mark]


@dataclass(frozen=True)
class Record:
    version: int
    datasets: list[DatasetRecord]
    # Places among all the datasets' episodes.
    held_out: list[int]
    # The recipe's section. Version 1 has none.
    weighting: dict[str, Any]
    # The frames that action chunks skip, counted over all the episodes. Versions 1 and 2 have none.
    skips: Mark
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


def save_record(
    folder: Path, recipe: Recipe, sources: list[Source], held_out: list[int], weights: Array, skips: NDArray[np.bool_]
) -> None:
    """The recipe comes last, since it is what makes the folder a run."""
    record = {
        "format_version": FORMAT_VERSION,
        "datasets": [_described(source) for source in sources],
        "held_out": held_out,
        "weighting": asdict(recipe.weighting),
        "skips": spans_of(skips),
        "digest": _digest(sources, held_out, weights),
    }
    with writing(folder, "Free some space, or set output_dir= to another disk."):
        _save_weights(folder, weights)
        write_json(folder / RECORD_FILE, record)
        save_recipe(recipe, folder)


def keep_changes(folder: Path, recipe: Recipe) -> None:
    """A resumed run's new length and its place on the Hub hold for later resumes too."""
    stored = stored_recipe(folder)[1]
    hub = {key: recipe.policy[key] for key in ("repo_id", "private") if key in recipe.policy}
    if (changed := replace(stored, steps=recipe.steps, policy=stored.policy | hub)) != stored:
        with writing(folder):
            save_recipe(changed, folder)


def gather_again(folder: Path, recipe: Recipe) -> tuple[list[Source], list[str]]:
    """As `gather`, but with the episodes that the run began with. Its labels are only named, and need not exist."""
    record = _read_record(folder)
    sources, inputs = gather(replace(recipe.dataset, marks=False), labelled=False, resumed=True)
    weighting = asdict(recipe.weighting)
    if len(sources) != len(record.datasets) or any(weighting.get(k, x) != x for k, x in record.weighting.items()):
        raise _cannot_resume(folder, f"The datasets or the weighting in {RECIPE_FILE} have changed")
    return [_as_begun(folder, source, own) for source, own in zip(sources, record.datasets, strict=True)], inputs


def stored_weights(
    folder: Path, recipe: Recipe, sources: list[Source], horizon: int, may_write: bool
) -> tuple[Array, list[int]]:
    """The weight of every frame, and the held-out episodes. A version 1 run gets its weights' file here."""
    record, content = _read_record(folder), read_checked(folder / WEIGHTS_FILE)
    if content is not None:
        weights = np.load(io.BytesIO(content))
    elif record.version == 1:
        note("This run did not store its weights. They are worked out again, by the formulas that it began with.")
        files = [_unchanged_labels(source, own) for source, own in zip(sources, record.datasets, strict=True)]
        weights = first_weights(sources, files, horizon, recipe.weighting)
    else:
        raise _cannot_resume(folder, f"{folder / WEIGHTS_FILE} is missing or damaged")
    frames = sum(demo.episode.length for source in sources for demo in source.demos)
    if weights is None or len(weights) != frames or _digest(sources, record.held_out, weights) != record.digest:
        raise _cannot_resume(folder, f"The episodes{' or their labels' if content is None else ''} have changed")
    if content is None and may_write:
        with writing(folder):
            _save_weights(folder, weights)
    return weights, record.held_out


def stored_skips(folder: Path, frames: int) -> NDArray[np.bool_]:
    return _read_record(folder).skips.cut_frames(frames)


def label_settings(folder: Path) -> list[dict[str, Any] | None]:
    """For each of a run's datasets: how its labels were made."""
    return [own.get("label_settings") for own in json.loads((folder / RECORD_FILE).read_bytes())["datasets"]]


def _read_record(folder: Path) -> Record:
    try:
        content = json.loads((folder / RECORD_FILE).read_bytes())
        if (version := content.get("format_version", 1)) > FORMAT_VERSION:
            raise TopawrError(f"{folder} was written by a newer topawr.", "Upgrade topawr.")
        datasets = [
            DatasetRecord(
                list(map(int, own["episodes"])),
                None if own["labels"] is None else str(own["labels"]),
                own["labels_sha256"],
                list(own.get("digests", [])),
                {int(index): _cut(spans) for index, spans in own.get("cuts", {}).items()},
            )
            for own in content["datasets"]
        ]
        held_out, weighting = list(map(int, content["held_out"])), dict(content.get("weighting", {}))
        skips = _cut(content["skips"] if version > 2 else [])
        return Record(version, datasets, held_out, weighting, skips, content["digest"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _cannot_resume(folder, f"{folder / RECORD_FILE} is missing or damaged ({first_line(error)})") from error


def _cut(spans: list[list[int]]) -> Mark:
    return Mark(cuts=tuple((int(first), int(stop)) for first, stop in spans))


def _as_begun(folder: Path, source: Source, record: DatasetRecord) -> Source:
    demos, name = {demo.episode.index: demo for demo in source.demos}, source.dataset.repo_id
    if gone := set(record.episodes) - demos.keys():
        why = next((f" ({skip.reason})" for skip in source.skipped if skip.episode in gone), "")
        raise _cannot_resume(folder, f"Episodes {as_ranges(gone)} of {name} can no longer be used{why}")
    digests = dict(zip(record.episodes, record.digests, strict=False))
    if changed := [index for index, digest in digests.items() if _episode_digest(demos[index]) != digest]:
        raise _cannot_resume(folder, f"Episodes {as_ranges(changed)} of {name} have changed")
    skipped = [*source.skipped, *(Skipped(index, _LEFT_OUT) for index in demos.keys() - set(record.episodes))]
    source = replace(
        source,
        marks=record.marks,
        demos=[demos[x] for x in record.episodes],
        skipped=sorted(skipped, key=lambda x: x.episode),
    )
    if record.labels is None:
        return source
    file, suffix, column = record.labels.partition(".parquet#")
    return replace(source, label_file=Path(file + suffix.removesuffix("#")), column=column or None)


def _unchanged_labels(source: Source, record: DatasetRecord) -> Path | None:
    """Relabelling keeps the earlier file under another name, and a dataset may have moved with its labels."""
    if source.label_file is None:
        return None
    folders = (source.label_file.parent, source.dataset.root / "scores")
    files = [source.label_file, *(file for folder in folders for file in sorted(folder.glob("*.parquet")))]
    return next((file for file in files if _sha256(file) == record.labels_sha256), source.label_file)


def _described(source: Source) -> dict[str, object]:
    return {
        "repo_id": source.dataset.repo_id,
        "root": str(source.dataset.root.resolve()),
        "episodes": [demo.episode.index for demo in source.demos],
        "digests": [_episode_digest(demo) for demo in source.demos],
        "cuts": {
            demo.episode.index: spans_of(mark.cut_frames(demo.episode.length))
            for demo, mark in zip(source.demos, source.demo_marks, strict=True)
            if mark.is_bad or mark.cuts
        },
        "labels": source.labels_path,
        "labels_sha256": source.label_file and _sha256(source.label_file),
        "label_settings": source.labels and asdict(source.labels.settings),
    }


def _digest(sources: list[Source], held_out: list[int], weights: Array) -> str:
    """Stored runs hold it, so it must never change."""
    demos = [demo for source in sources for demo in source.demos]
    trained = weights[np.repeat(~np.isin(range(len(demos)), held_out), [demo.episode.length for demo in demos])]
    digest = hashlib.sha256((trained / trained.mean()).round(6).tobytes())
    for demo in demos:
        digest.update(_content(demo))
    return digest.hexdigest()


def _episode_digest(demo: Demo) -> str:
    return hashlib.sha256(_content(demo) + demo.episode.task.encode(errors="replace")).hexdigest()[:16]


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
