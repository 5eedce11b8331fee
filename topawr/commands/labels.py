"""Labels for a program or a notebook: as a DataFrame, and as a plot."""

from pathlib import Path

import numpy as np
import pandas as pd

from topawr.assess.assessment import Assessed, Assessment, assess
from topawr.assess.weighting.advantage import chunk_advantage
from topawr.commands.labelled import dataset_of, facts_alone, labelled_facts
from topawr.data.choose import as_ranges
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.outcomes import Given
from topawr.data.profile import dataset_profile
from topawr.labels.file import find_labels, read_labels
from topawr.labels.findings import seconds_of
from topawr.support import workspace
from topawr.support.errors import TopawrError
from topawr.support.files import shown
from topawr.ui.plot import Plot, Series, plot_curves

# More curves than this hide each other.
_MOST_CURVES = 100


def load_labels(
    repo_id: str | Path | None = None, *, root: str | Path | None = None, labels: str | Path | None = None
) -> pd.DataFrame:
    """A row for each labelled frame of a dataset, or of a label file. The weights obey the marks as they are now."""
    found, tables = _assessment(repo_id, root, labels), []
    for index, episode in found.episodes.items():
        take, frames = episode.take, np.arange(episode.take.length)
        assert take.curve
        assert take.measurement
        columns = {"episode_index": index, "frame_index": frames, "seconds": frames / take.fps, "task": take.task}
        columns |= {"progress": take.curve.progress, "advantage": chunk_advantage(take.curve.earned, found.horizon)}
        columns |= {"weight": episode.weights, "mark": take.mark.verdict, "cut": take.mark.cut_frames(take.length)}
        columns["outcome"] = np.nan if take.known is None else take.known
        raw = pd.DataFrame(take.measurement.values, index=take.measurement.anchors)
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
    episodes = _assessment(repo_id, root, labels).episodes
    if episode is None:
        drawn = list(episodes.values())[:: -(-len(episodes) // _MOST_CURVES)]
        title = f"{len(drawn)} of {len(episodes)} episodes. Point at a curve for its number."
        return plot_curves(title, dict(map(_series, drawn)))
    if episode not in episodes:
        raise TopawrError(f"The labels have no episode {episode!r}.", f"Choose from {as_ranges(episodes)}.")
    chosen = episodes[episode]
    take, mark = chosen.take, chosen.take.mark
    stretches = [(finding.kind, *finding.seconds) for finding in chosen.standing if finding.seconds]
    stretches += [("cut", *seconds_of(span, take.fps)) for span in mark.cuts]
    words = [f"marked {mark.verdict}"] if mark.verdict else []
    words += [finding.kind for finding in chosen.standing if not finding.seconds]
    title = f"Episode {episode}{f' ({", ".join(words)})' if words else ''}: {take.task}"
    full = max(other.weights.max() for other in episodes.values() if other.take.task == take.task) or 1
    name, (seconds, progress) = _series(chosen)
    return plot_curves(title, {name: (seconds, progress)}, (seconds, chosen.weights / full), stretches)


def _series(episode: Assessed) -> tuple[str, Series]:
    take = episode.take
    assert take.curve
    return f"episode {take.index}", (np.arange(take.length) / take.fps, take.curve.progress)


def _assessment(given: str | Path | None, root: str | Path | None, name: str | Path | None) -> Assessment:
    """Only of the episodes that have labels."""
    if given and (path := Path(given).expanduser()).suffix == ".parquet":
        if not path.is_file():
            raise TopawrError(f"{path} does not exist.", "Give a label file, or a dataset that has been labelled.")
        dataset = open_dataset(str(root)) if root else dataset_of(path)
        return _assessed_with(dataset, path) if dataset else assess(facts_alone(path, read_labels(path)))
    profile = dataset_profile(given, root, workspace.recent("labels"))
    dataset = open_dataset(profile.repo_id, profile.root)
    if (found := find_labels(dataset, name)) is None:
        raise TopawrError(f"{dataset.repo_id} has no labels.", f"Run `topawr relabel --repo-id {shown(dataset.root)}`.")
    return _assessed_with(dataset, found, profile.outcomes)


def _assessed_with(dataset: Dataset, path: Path, outcomes: Given | None = None) -> Assessment:
    labels = read_labels(path)
    dataset.fetch_videos((x for x in dataset.episodes if x.index in labels.measurements), labels.settings.camera)
    facts, _ = labelled_facts(path, labels, dataset, outcomes)
    if facts is None:
        raise TopawrError(f"The labels in {shown(path)} fit no episode of {dataset.repo_id}.", "Relabel it.")
    return assess(facts)
