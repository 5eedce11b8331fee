"""Labels for a program or a notebook: as a DataFrame, and as a plot."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from topawr.assess.curves import curves_of
from topawr.assess.findings import findings_of
from topawr.assess.marked import marked_weights
from topawr.assess.signal import curves_to_weigh, signal_of
from topawr.assess.weighting.advantage import Curve, chunk_advantage
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import Weighting
from topawr.data.choose import as_ranges
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.profile import dataset_profile
from topawr.labels.file import Labels, find_labels, read_labels
from topawr.labels.marks import NO_MARK, Marks
from topawr.labels.marks_file import read_marks
from topawr.labels.match import match
from topawr.labels.measurement import Measurement
from topawr.support import workspace
from topawr.support.arrays import Array
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.support.files import shown
from topawr.ui.plot import Plot, plot_curves

# More curves than this hide each other.
_MOST_CURVES = 100


@dataclass(frozen=True)
class _Labelled:
    path: Path
    labels: Labels
    # By the number that each episode has now.
    measurements: dict[int, Measurement]
    curves: dict[int, Curve]
    weights: dict[int, Array]
    marks: Marks


def load_labels(
    repo_id: str | Path | None = None, *, root: str | Path | None = None, labels: str | Path | None = None
) -> pd.DataFrame:
    """A row for each labelled frame of a dataset, or of a label file. The weights obey the marks as they are now."""
    found, tables = _load(repo_id, root, labels), []
    for index, curve in found.curves.items():
        measurement, mark = found.measurements[index], found.marks.get(index, NO_MARK)
        frames = np.arange(measurement.length)
        columns = {"episode_index": index, "frame_index": frames, "seconds": frames / curve.fps, "task": curve.task}
        columns |= {"progress": curve.progress, "advantage": chunk_advantage(curve.earned, found.labels.horizon)}
        columns |= {"weight": found.weights[index], "mark": mark.verdict, "cut": mark.cut_frames(len(frames))}
        columns["outcome"] = next((x for x in (mark.outcome, measurement.outcome) if x is not None), np.nan)
        raw = pd.DataFrame(measurement.values, index=measurement.anchors)
        tables.append(pd.DataFrame(columns).astype({"mark": "str"}).join(raw))
    return pd.concat(tables, ignore_index=True)


def plot(
    repo_id: str | Path | None = None,
    episode: int | None = None,
    *,
    root: str | Path | None = None,
    labels: str | Path | None = None,
) -> Plot:
    """An episode's progress and weight, with its findings and cuts. With no `episode`, the progress of all."""
    found = _load(repo_id, root, labels)
    if episode is None:
        return plot_progress(found.curves)
    if episode not in found.curves:
        raise TopawrError(f"{shown(found.path)} has no episode {episode!r}.", f"Choose from {as_ranges(found.curves)}.")
    curve, mark = found.curves[episode], found.marks.get(episode, NO_MARK)
    findings = findings_of(found.path, found.labels, found.measurements)
    own = [each for each in findings if each.episode == episode and not mark.dismisses(each)]
    stretches = [(each.kind, *each.seconds) for each in own if each.seconds]
    stretches += [("cut", first / curve.fps, stop / curve.fps) for first, stop in mark.cuts]
    words = [*([f"marked {mark.verdict}"] if mark.verdict else []), *(x.kind for x in own if not x.seconds)]
    title = f"Episode {episode}{f' ({", ".join(words)})' if words else ''}: {curve.task}"
    full = max(own.max() for index, own in found.weights.items() if found.curves[index].task == curve.task) or 1
    seconds = np.arange(len(curve.progress)) / curve.fps
    curves = {f"episode {episode}": (seconds, curve.progress)}
    return plot_curves(title, curves, (seconds, found.weights[episode] / full), stretches)


def plot_progress(curves: dict[int, Curve]) -> Plot:
    drawn = list(curves.items())[:: -(-len(curves) // _MOST_CURVES)]
    series = {f"episode {index}": (np.arange(len(x.progress)) / x.fps, x.progress) for index, x in drawn}
    return plot_curves(f"{len(drawn)} of {len(curves)} episodes. Point at a curve for its number.", series)


def _load(given: str | Path | None, root: str | Path | None, name: str | Path | None) -> _Labelled:
    dataset, path = _locate(given, root, name)
    labels = read_labels(path)
    measurements = labels.measurements
    if dataset:
        dataset.fetch_videos((x for x in dataset.episodes if x.index in measurements), labels.settings.camera)
        matched = match(labels, dataset.episodes)
        if not (measurements := matched.measurements):
            raise TopawrError(f"The labels in {shown(path)} fit no episode of {dataset.repo_id}.", "Relabel it.")
        if matched.stale:
            warn(f"Episodes {as_ranges(matched.stale)} have changed since they were labelled, and are left out.")
    stored = dict(zip(map(id, labels.measurements.values()), curves_of(labels).values(), strict=True))
    rates = {episode.index: episode.fps for episode in dataset.episodes} if dataset else {}
    curves = {i: replace(stored[id(m)], fps=rates.get(i, stored[id(m)].fps)) for i, m in measurements.items()}
    marks, every = read_marks(dataset, path) if dataset else {}, list(curves.values())
    believed = curves_to_weigh(every, labels, signal_of(labels))
    flat = marked_weights(believed, [marks.get(index, NO_MARK) for index in curves], labels.horizon, Weighting())
    return _Labelled(path, labels, measurements, curves, dict(zip(curves, by_episode(flat, every), strict=True)), marks)


def _locate(given: str | Path | None, root: str | Path | None, name: str | Path | None) -> tuple[Dataset | None, Path]:
    """A label file may have travelled without its dataset."""
    if given and (file := Path(given).expanduser()).suffix == ".parquet":
        if not file.is_file():
            raise TopawrError(f"{file} does not exist.", "Give a label file, or a dataset that has been labelled.")
        made = [Path(each.root) for each in workspace.recent("labels") if Path(each.path) == file.resolve()]
        beside = [folder for folder in (*made, file.resolve().parents[1]) if (folder / "meta/info.json").is_file()]
        return (open_dataset(str(root or beside[0])) if root or beside else None), file
    profile = dataset_profile(given, root, workspace.recent("labels"))
    dataset = open_dataset(profile.repo_id, profile.root)
    if (path := find_labels(dataset, name)) is None:
        raise TopawrError(f"{dataset.repo_id} has no labels.", f"Run `topawr relabel --repo-id {shown(dataset.root)}`.")
    return dataset, path
