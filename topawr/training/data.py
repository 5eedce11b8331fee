"""Gathers a recipe's episodes and their progress. All that can be wrong with them is found here."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topawr.assess.curves import is_flat, is_share, progress_curves
from topawr.assess.grasps import firm_grasps, missed_grasps
from topawr.assess.idle import still_stretches
from topawr.assess.loops import detours, loops
from topawr.assess.signal import NO_CONTROLS, curves_to_weigh, signal_of
from topawr.assess.weighting.advantage import Curve
from topawr.data import choose
from topawr.data.arm import read_arm
from topawr.data.choose import Skipped, as_ranges
from topawr.data.dataset import PLAIN_VIDEOS, Dataset, open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Demo, feature_names, load_demos
from topawr.data.episode import Episode
from topawr.data.interventions import interventions
from topawr.data.outcomes import are_our_rollouts
from topawr.data.profile import dataset_profile
from topawr.labels import foreign
from topawr.labels.file import Labels, find_labels, label_files, read_labels
from topawr.labels.findings import findings_path
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.labels.marks_file import read_marks
from topawr.labels.match import match
from topawr.labels.measurement import FOREIGN, Measurement
from topawr.support import workspace
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import shown
from topawr.training.camera_faults import faulty_episodes
from topawr.training.recipe import DatasetOptions


@dataclass(frozen=True)
class Source:
    """One dataset's part of the training data."""

    dataset: Dataset
    demos: list[Demo]
    skipped: list[Skipped]
    # Without weighting there are no labels.
    label_file: Path | None = None
    labels: Labels | None = None
    # One for each demo.
    measurements: tuple[Measurement, ...] = ()
    # The column of a score file, if the user named one.
    column: str | None = None
    marks: Marks = field(default_factory=dict)

    @property
    def demo_marks(self) -> list[Mark]:
        return [self.marks.get(demo.episode.index, NO_MARK) for demo in self.demos]

    @property
    def usable(self) -> list[Demo]:
        """The demos that marks have left something of. The others stay in the run's record, with a weight of 0."""
        pairs = zip(self.demos, self.demo_marks, strict=True)
        return [demo for demo, mark in pairs if not mark.cut_frames(demo.episode.length).all()]

    @property
    def chosen(self) -> str:
        return as_ranges([*(demo.episode.index for demo in self.demos), *(skip.episode for skip in self.skipped)])

    @property
    def labels_path(self) -> str | None:
        return f"{self.label_file.resolve()}{f'#{self.column}' if self.column else ''}" if self.label_file else None


def choose_inputs(dataset: Dataset, wanted: list[str] | None) -> list[str]:
    if dataset.version == PLAIN_VIDEOS:
        raise TopawrError(
            f"{dataset.repo_id} is a folder of videos, with no joints or actions.", "Train on a LeRobot recording."
        )
    for key in (STATE, ACTION):
        if key not in dataset.features:
            raise TopawrError(
                f"{dataset.repo_id} has no '{key}' feature.", "LeRobot's policies need the joints as one vector."
            )
    if wanted is None:
        sight = choose.colour_cameras(dataset) or [key for key in dataset.features if key == ENVIRONMENT]
        return [STATE, *(sight or [choose.choose_camera(dataset, None)])]  # the last raises, with the remedy
    usable = [key for key, feature in dataset.features.items() if key.startswith("observation.")]
    names = {choose.short_name(key): key for key in usable} | {key: key for key in usable}
    for key in wanted:
        if key not in names:
            raise unknown_choice(f"input (dataset.inputs) of {dataset.repo_id}", key, usable)
    return list(dict.fromkeys([STATE, *(names[key] for key in wanted)]))


def gather(options: DatasetOptions, labelled: bool, resumed: bool = False) -> tuple[list[Source], list[str]]:
    """The recipe's datasets, its own first, and the policy's inputs. A `resumed` run heeds no later finding."""
    defaults = workspace.recent("labels", "recording")
    defaults.sort(key=lambda entry: (entry.simulated != options.simulated, labelled and entry.kind != "labels"))
    profile = dataset_profile(options.repo_id, options.root, defaults)
    main = open_dataset(profile.repo_id, profile.root)
    inputs = choose_inputs(main, options.inputs)
    wanted = profile.episodes if options.episodes is None else options.episodes
    sources = [_source(main, choose.choose_episodes(main, wanted), inputs, labelled, options.labels)]
    for name in options.extra:
        profile = dataset_profile(name)
        extra = open_dataset(profile.repo_id, profile.root)
        if absent := [key for key in (*inputs, ACTION) if key not in extra.features]:
            raise _cannot_join(main, extra, f"its {absent[0]} is absent")
        episodes = choose.choose_episodes(extra, profile.episodes)
        sources.append(_source(extra, episodes, inputs, labelled, _same_scores(sources[0], extra)))
        _require_alike(sources[0], sources[-1])
    if options.marks:
        sources = [_with_marks(source, options.labels if source is sources[0] else None) for source in sources]
    if not resumed:
        sources = [_without_faults(source, options.labels if source is sources[0] else None) for source in sources]
    return sources, inputs


def progress_of(sources: list[Source], allow_clock: bool = False) -> list[Curve]:
    """A curve for each demo. The scale and the clock come from all labelled episodes of all the datasets."""
    files = [source.labels for source in sources if source.labels]
    if not files:
        lengths = [demo.episode.length for source in sources for demo in source.demos]
        return [Curve(np.zeros(n), np.zeros(n), np.zeros(n), np.arange(0)) for n in lengths]
    first = files[0]
    for source, labels in zip(sources, files, strict=True):
        are_foreign = labels.settings.reward == first.settings.reward == FOREIGN
        if not (are_foreign or labels.settings.shares_scale(first.settings)):
            raise TopawrError(
                f"{source.label_file} was made with other settings than {sources[0].label_file}.",
                "To put their progress on one scale, relabel both with the same model and camera; "
                "for a reward that learns from the dataset, in one go with --with, or with the first one's --model.",
            )
    if any(not {m.task for m in s.measurements} & {m.task for m in sources[0].measurements} for s in sources):
        warn("The datasets were labelled for different task texts, so each has its own scale. Use one --task.")
    everything = [measurement for labels in files for measurement in labels.measurements.values()]
    chosen = _curves(sources, files)
    if is_flat(chosen):
        raise TopawrError(
            f"The progress in {sources[0].label_file} is flat, so it cannot weight anything.",
            "Relabel with another model, camera or task text, or train with weighting.method=uniform.",
        )
    signal = signal_of(replace(first, measurements=dict(enumerate(everything))))
    if signal.verdict == "clock" and not allow_clock:
        raise TopawrError(
            f"The labels in {sources[0].label_file} failed the signal check. {signal.meaning}",
            f"{signal.advice} To train on them anyway, add allow_clock=true.",
        )
    if signal.verdict != "follows_task" and signal != NO_CONTROLS:
        warn(f"The labels' signal check says {signal.verdict}. {signal.meaning} {signal.advice}")
    return curves_to_weigh(chosen, first, signal)


def _curves(sources: list[Source], files: list[Labels]) -> list[Curve]:
    """Our labels share one scale. Other programs' scores do only if they look like the same program's."""
    scales = [_scale(labels) for labels in files]
    if len(set(scales)) > 1:
        note("The score files differ in their names or units, so each one is scaled by itself.")
    peers: dict[object, list[Measurement]] = defaultdict(list)
    for scale, labels in zip(scales, files, strict=True):
        peers[scale] += labels.measurements.values()
    curves = {}
    for scale, labels in dict(zip(scales, files, strict=True)).items():
        own = progress_curves(peers[scale], labels.progress_from if scale else files[0].progress_from)
        curves[scale] = dict(zip(map(id, peers[scale]), own, strict=True))
    pairs = zip(scales, sources, strict=True)
    return [x for scale, own in pairs for x in _with_motion([curves[scale][id(m)] for m in own.measurements], own)]


def _with_motion(curves: list[Curve], source: Source) -> Iterator[Curve]:
    """From the joints, since older labels and other programs' scores do not say."""
    fps, episodes = source.dataset.fps, [demo.episode for demo in source.demos]
    still = still_stretches({demo.episode.index: demo.columns[STATE] for demo in source.demos}, fps)
    arm = read_arm(source.dataset, episodes)
    misses, returns = missed_grasps(arm, episodes), loops(arm, episodes)
    away, grasps = detours(arm, returns), firm_grasps(arm, episodes)
    for curve, episode, own, helped in zip(curves, episodes, source.measurements, _intervening(source), strict=True):
        motion = replace(curve, fps=fps, still=still[episode.index], misses=misses[episode.index])
        motion = replace(motion, detours=away[episode.index], loops=returns[episode.index])
        yield replace(motion, grasps=grasps[episode.index], outcome=own.outcome, intervening=helped)


def _intervening(source: Source) -> list[NDArray[np.bool_] | None]:
    """Other tools also give plain demonstrations that column, and never set it."""
    masks = [interventions(source.dataset, demo.episode) for demo in source.demos]
    are_rollouts = are_our_rollouts(source.dataset) or any(mask is not None and mask.any() for mask in masks)
    return masks if are_rollouts else [None] * len(masks)


def _scale(labels: Labels) -> tuple[str, bool] | None:
    if labels.settings.reward != FOREIGN:
        return None
    return labels.settings.model, is_share(list(labels.measurements.values()), labels.progress_from)


def _same_scores(main: Source, extra: Dataset) -> str | None:
    """If the main dataset trains on another program's score file: the extra one's file of that name, if it has one."""
    if main.label_file is None or not (main.column or foreign.is_foreign(main.label_file)):
        return None
    path = extra.root / "scores" / main.label_file.name
    return f"{path}{f'#{main.column}' if main.column else ''}" if path.is_file() else None


def _source(dataset: Dataset, episodes: list[Episode], inputs: list[str], labelled: bool, name: str | None) -> Source:
    path, column = _find_labels(dataset, name) if labelled else (None, None)
    demos, reasons = load_demos(dataset, episodes, [*inputs, ACTION])
    labels, matched = None, {}
    if path and demos:
        is_foreign = column or foreign.is_foreign(path)
        labels = foreign.read_scores(dataset, path, column) if is_foreign else read_labels(path)
        matched = _measurements(dataset, [demo.episode for demo in demos], labels, path)
        unlabelled = [demo.episode.index for demo in demos if demo.episode.index not in matched]
        reasons |= dict.fromkeys(unlabelled, f"It has no labels in {shown(path)}. Relabel to include it.")
        demos = [demo for demo in demos if demo.episode.index in matched]
    if not demos:
        raise choose.nothing_usable(dataset, reasons)
    skipped = [Skipped(index, reason) for index, reason in sorted(reasons.items())]
    dataset = dataset.as_recorded_in([demo.episode for demo in demos])
    return Source(dataset, demos, skipped, path, labels, tuple(matched.values()), column)


def _with_marks(source: Source, named_labels: str | None) -> Source:
    named = Path(named_labels).expanduser() if named_labels else None
    beside = source.label_file or (named if named and named.is_file() else None)
    return replace(source, marks=read_marks(source.dataset, beside))


def _without_faults(source: Source, named_labels: str | None) -> Source:
    """Also without weighting, if the dataset was ever relabelled."""
    beside = source.label_file if source.labels and source.labels.settings.reward != FOREIGN else None
    with suppress(TopawrError):  # a name that only weighting would need
        beside = beside or find_labels(source.dataset, named_labels)
    if not (beside and findings_path(beside).is_file()):
        beside = find_labels(source.dataset)
    if not (reasons := faulty_episodes(source.demos, beside, source.marks) if beside else {}):
        return source
    is_kept = [demo.episode.index not in reasons for demo in source.demos]
    skipped = sorted([*source.skipped, *(Skipped(*each) for each in reasons.items())], key=lambda skip: skip.episode)
    demos, measurements = list(compress(source.demos, is_kept)), tuple(compress(source.measurements, is_kept))
    return replace(source, demos=demos, measurements=measurements, skipped=skipped)


def _find_labels(dataset: Dataset, name: str | None) -> tuple[Path, str | None]:
    if name is None:
        path, column = find_labels(dataset) or label_files(dataset)[0], None
    else:
        path, column = foreign.find_scores(dataset, name)
    if not path.is_file():
        raise TopawrError(
            f"{dataset.repo_id} has no labels: {path} does not exist.",
            f"Run `topawr relabel --repo-id {shown(dataset.root)}`, or train with weighting.method=uniform.",
        )
    note(f"Labels: {shown(path)}")
    return path, column


def _measurements(dataset: Dataset, episodes: list[Episode], labels: Labels, path: Path) -> dict[int, Measurement]:
    dataset.fetch_videos(episodes, labels.settings.camera)
    matched = match(labels, episodes)
    if matched.stale:
        raise TopawrError(
            f"The labels in {path} are stale: the video or task of episodes {as_ranges(matched.stale)} has changed.",
            "Run `topawr relabel` on the dataset again. Only those episodes are measured.",
        )
    return matched.measurements


def _require_alike(main: Source, extra: Source) -> None:
    def form(source: Source) -> dict[str, object]:
        dataset, demo = source.dataset, source.demos[0]
        joints = {key: feature_names(dataset, key) or f"{x.shape[1]} values" for key, x in demo.columns.items()}
        return (
            {"fps": dataset.fps} | joints | {camera: dataset.features[camera].get("shape") for camera in demo.footage}
        )

    theirs = form(extra)
    for key, ours in form(main).items():
        if theirs.get(key) != ours:
            raise _cannot_join(main.dataset, extra.dataset, f"its {key} is {theirs.get(key)}, not {ours}")


def _cannot_join(main: Dataset, extra: Dataset, why: str) -> TopawrError:
    return TopawrError(
        f"{extra.repo_id} cannot join {main.repo_id}: {why}.",
        "Datasets that train together need the same rate, joints and cameras.",
    )
