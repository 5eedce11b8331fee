"""Gathers a recipe's episodes, and what is known of them. All that can be wrong with them is found here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from topawr.assess.curves import curves_together, is_flat, scale_of
from topawr.assess.facts import Facts, current_findings, read_facts
from topawr.assess.signal import NO_CONTROLS
from topawr.assess.trust import trust_of
from topawr.data import choose
from topawr.data.choose import Skipped, as_ranges
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.demos import ACTION, Demo, load_demos
from topawr.data.episode import Episode
from topawr.data.outcomes import Given
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.labels import foreign
from topawr.labels.file import find_labels, label_files, read_labels
from topawr.labels.findings import findings_path
from topawr.labels.match import Labelled, match, read_labelled
from topawr.labels.measurement import FOREIGN
from topawr.support import workspace
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.files import shown
from topawr.training.cameras import matched_cameras, recast
from topawr.training.inputs import choose_inputs, require_no_depth
from topawr.training.joining import cannot_join, joined
from topawr.training.recipe import DatasetOptions


@dataclass(frozen=True)
class DataSource:
    """One dataset's part of the training data."""

    dataset: Dataset
    demos: list[Demo]
    skipped: list[Skipped]
    # Without weighting there are no labels.
    label_file: Path | None = None
    # The column of a score file, if the user named one.
    column: str | None = None
    # Of the demos. A resumed run has none, since it keeps the frames and the weights that it began with.
    facts: Facts = field(default_factory=lambda: Facts([]))
    # If its cameras stand in for the main dataset's: the policy's inputs by its own names.
    other_cameras: list[str] | None = None

    @property
    def chosen(self) -> str:
        return as_ranges([*(demo.episode.index for demo in self.demos), *(skip.episode for skip in self.skipped)])

    @property
    def labels_path(self) -> str | None:
        return f"{self.label_file.resolve()}{f'#{self.column}' if self.column else ''}" if self.label_file else None


def demos_of(sources: Sequence[DataSource]) -> list[Demo]:
    return [demo for source in sources for demo in source.demos]


def main_dataset(options: DatasetOptions, labelled: bool) -> tuple[DatasetProfile, Dataset]:
    """If the recipe names none: the latest one of its kind, real or simulated."""
    defaults = workspace.recent("labels", "recording")
    defaults.sort(key=lambda entry: (entry.simulated != options.simulated, labelled and entry.kind != "labels"))
    profile = dataset_profile(options.repo_id, options.root, defaults)
    return profile, open_dataset(profile.repo_id, profile.root)


def gather(options: DatasetOptions, labelled: bool, resumed: bool = False) -> tuple[list[DataSource], list[str]]:
    """The recipe's datasets, its own first, and the policy's inputs. A `resumed` run reads no facts."""
    profile, main = main_dataset(options, labelled)
    inputs = choose_inputs(main, options.inputs)
    chosen = choose.choose_episodes(main, profile.episodes if options.episodes is None else options.episodes)
    if options.exclude_episodes not in (None, "", []):
        excluded = {episode.index for episode in choose.choose_episodes(main, options.exclude_episodes)}
        if not (chosen := [episode for episode in chosen if episode.index not in excluded]):
            raise TopawrError("dataset.exclude_episodes leaves no episode.", "Exclude fewer.")
    sources = [_source(main, chosen, inputs, options.labels, labelled, resumed, profile.outcomes)]
    for name in options.extra:
        sources.append(_extra_source(sources[0], name, inputs, options, labelled, resumed))
    return (sources if options.marks else _unmarked(sources)), inputs


def _extra_source(
    main: DataSource, name: str, inputs: list[str], options: DatasetOptions, labelled: bool, resumed: bool
) -> DataSource:
    profile = dataset_profile(name)
    extra, example = open_dataset(profile.repo_id, profile.root), main.demos[0]
    numbers = [key for key in inputs if key not in example.footage]
    if absent := [key for key in (*numbers, ACTION) if key not in extra.features]:
        raise cannot_join(main.dataset, extra, f"its {absent[0]} is absent")
    chosen = choose.choose_episodes(extra, profile.episodes)
    pairs = matched_cameras(example, extra, chosen, options.cameras)
    its_inputs = [pairs.get(key, key) for key in inputs if key in (*numbers, *pairs)]
    source = _source(extra, chosen, its_inputs, _same_scores(main, extra), labelled, resumed, profile.outcomes)
    demos = joined(main.dataset, example, source.dataset, source.demos, (options.units, profile.units))
    source = replace(source, demos=demos)
    refilmed = recast(example, demos, pairs, extra.repo_id)
    return replace(source, demos=refilmed, other_cameras=its_inputs) if refilmed else source


def require_progress(sources: list[DataSource], prunes: bool, allow_clock: bool = False) -> None:
    """Raises if their labels cannot weight training."""
    files = [source.facts.labels for source in sources if source.facts.labels and source.label_file]
    if not files:
        return
    for source, labels in zip(sources, files, strict=True):
        are_foreign = labels.settings.reward == files[0].settings.reward == FOREIGN
        has_own_scale = source.other_cameras and labels.settings.reward == files[0].settings.reward
        if not (are_foreign or has_own_scale or labels.settings.shares_scale(files[0].settings)):
            raise TopawrError(
                f"{source.label_file} was made with other settings than {sources[0].label_file}.",
                "Label both in one run: `topawr relabel --repo-id FIRST --reward fitted --with SECOND`.",
            )
    tasks = [{take.task for take in source.facts.takes} for source in sources]
    if any(texts.isdisjoint(tasks[0]) for texts in tasks):
        warn("The datasets have different task texts, so each has its own scale. Relabel both with the same --task.")
    if len({scale_of(labels) for labels in files}) > 1:
        note("The labels differ in their cameras, names or units, so each file is scaled by itself.")
    curves = curves_together(files)
    if is_flat([curves[take.measurement] for source in sources for take in source.facts.takes if take.measurement]):
        raise TopawrError(
            f"The progress in {sources[0].label_file} is flat, so it cannot weight anything.",
            "Run `topawr relabel --reward fitted`, or train with weighting.method=uniform.",
        )
    witnesses = [source.facts.witness for source in sources if source.facts.witness]
    if prunes and witnesses and trust_of(witnesses).is_believed:
        return
    signal = trust_of(files).signal
    if signal.verdict == "clock" and not allow_clock:
        raise TopawrError(
            f"The labels in {sources[0].label_file} failed the signal check. {signal.meaning}",
            f"{signal.advice} To train on them anyway, add allow_clock=true.",
        )
    if signal.verdict != "follows_task" and signal != NO_CONTROLS:
        warn(f"The labels' signal check says {signal.verdict}. {signal.meaning} {signal.advice}")


def _same_scores(main: DataSource, extra: Dataset) -> str | None:
    """If the main dataset trains on another program's score file: the extra one's file of that name, if it has one."""
    if main.label_file is None or not (main.column or foreign.is_foreign(main.label_file)):
        return None
    path = extra.root / "scores" / main.label_file.name
    return f"{path}{f'#{main.column}' if main.column else ''}" if path.is_file() else None


def _source(
    dataset: Dataset,
    episodes: list[Episode],
    inputs: list[str],
    name: str | None,
    is_weighted: bool,
    resumed: bool,
    outcomes: Given | None,
) -> DataSource:
    path, column = _find_labels(dataset, name) if is_weighted else (None, None)
    demos, reasons = load_demos(dataset, episodes, [*inputs, ACTION])
    labelled = _labelled(dataset, [demo.episode for demo in demos], path, column) if path and demos else None
    if labelled:
        unlabelled = [demo.episode.index for demo in demos if demo.episode.index not in labelled.measurements]
        reasons |= dict.fromkeys(unlabelled, f"It has no labels in {shown(labelled.path)}. Relabel to include it.")
        demos = [demo for demo in demos if demo.episode.index in labelled.measurements]
    if not demos:
        raise choose.nothing_usable(dataset, reasons)
    episodes = [demo.episode for demo in demos]
    skipped = [Skipped(index, reason) for index, reason in sorted(reasons.items())]
    source = DataSource(dataset.as_recorded_in(episodes), demos, skipped, path, column)
    if resumed:
        return source
    require_no_depth(dataset, demos[0], inputs)
    return _with_facts(source, inputs, name, labelled, outcomes)


def for_plain_cloning(sources: list[DataSource], options: DatasetOptions, inputs: list[str]) -> list[DataSource]:
    """A resumed run has read no marks or faults, and a baseline that has not begun needs them."""
    sources = [_with_facts(source, inputs, source.labels_path, None, None) for source in sources]
    return sources if options.marks else _unmarked(sources)


def _with_facts(
    source: DataSource, inputs: list[str], name: str | None, labelled: Labelled | None, outcomes: Given | None
) -> DataSource:
    """The faults that `relabel` found also count in plain cloning, and with another program's scores."""
    episodes = [demo.episode for demo in source.demos]
    is_checked = labelled and not source.column and findings_path(labelled.path).is_file()
    checked = labelled if is_checked else _checked(source.dataset, episodes, name)
    facts = read_facts(source.dataset, episodes, labelled or checked, outcomes)
    if checked and not is_checked:
        facts = facts.with_findings(current_findings(episodes, checked))
    return replace(source, facts=facts.seen_by(source.other_cameras or inputs))


def _unmarked(sources: list[DataSource]) -> list[DataSource]:
    return [replace(source, facts=replace(source.facts, marks={})) for source in sources]


def _checked(dataset: Dataset, episodes: list[Episode], name: str | None) -> Labelled | None:
    named = None
    with suppress(TopawrError):  # a name that only weighting would need
        named = find_labels(dataset, name)
    for path in (named, find_labels(dataset)):
        if path and findings_path(path).is_file():
            return read_labelled(path, episodes)
    return None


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


def _labelled(dataset: Dataset, episodes: list[Episode], path: Path, column: str | None) -> Labelled:
    labels = foreign.read_scores(dataset, path, column) if column or foreign.is_foreign(path) else read_labels(path)
    dataset.fetch_videos(episodes, labels.settings.camera)
    matched = match(labels, episodes)
    if matched.stale:
        raise TopawrError(
            f"The labels in {path} are stale: the video or task of episodes {as_ranges(matched.stale)} has changed.",
            "Run `topawr relabel` on the dataset again. Only those episodes are measured.",
        )
    return Labelled(path, labels, matched.measurements)
