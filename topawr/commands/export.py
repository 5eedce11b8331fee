"""`topawr export`: a new dataset without the bad episodes, the mistakes and the idling."""

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from topawr.assess.assessment import Assessment, assess
from topawr.assess.flaws.registry import OPTIONAL
from topawr.assess.removals import removals, removals_in_brief
from topawr.data import hub
from topawr.data.choose import Skipped, choose_episodes
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.exporting.carry import carry_labels, carry_marks
from topawr.exporting.pieces import Piece
from topawr.exporting.push import push_dataset, require_room
from topawr.exporting.result import ExportResult, NewEpisode, card, card_title
from topawr.exporting.source import Original, read_original
from topawr.exporting.writer import write_dataset
from topawr.labels.file import find_labels, label_path, slug
from topawr.labels.marks import NO_MARK
from topawr.labels.measurement import GIVEN_WEIGHT
from topawr.support import workspace
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import claimed, require_empty, shown, writing


def export(
    repo_id: str | Path | None = None,
    *,
    out: str | Path | None = None,
    root: str | Path | None = None,
    labels: str | Path | None = None,
    episodes: str | Iterable[int] | None = None,
    keep: str | Iterable[str] = (),
    dry_run: bool = False,
    push: str | None = None,
) -> ExportResult:
    """Write a cleaned copy of a dataset (a Hub id, a folder or a profile) in LeRobot's format v3.0.

    It holds the frames that `train` would use. `keep` names reasons for which no frame is removed.
    """
    profile = dataset_profile(repo_id, root, workspace.recent("labels", "recording"))
    return export_profile(
        profile if episodes is None else replace(profile, episodes=episodes), out, labels, keep, dry_run, push
    )


def export_profile(
    profile: DatasetProfile,
    out: str | Path | None = None,
    labels: str | Path | None = None,
    keep: str | Iterable[str] = (),
    dry_run: bool = False,
    push: str | None = None,
) -> ExportResult:
    started, kept = time.monotonic(), _reasons(keep)
    dataset = open_dataset(profile.repo_id, profile.root)
    chosen = choose_episodes(dataset, profile.episodes)
    wanted = Path(out).expanduser() if out else workspace.OUTPUTS / "datasets" / f"{slug(dataset)}-clean"
    with claimed(wanted, bool(out), "--out") as folder:
        _require_place(folder, dataset, push)
        if push and not dry_run:
            require_room(push, card_title(push, dataset.repo_id))
        label_file = find_labels(dataset, labels)
        note(f"Labels: {shown(label_file)}" if label_file else "There are no labels, so only marks and idling count.")
        source = read_original(dataset, chosen, label_file, profile.outcomes)
        pieces, result = _plan(source, kept, folder, push or hub.folder_id(folder))
        if not (is_written := push and _card_in(folder) == card(result)):
            require_empty(folder, "--out")
        if dry_run:
            return replace(result, seconds=time.monotonic() - started)
        if is_written:
            note(f"{shown(folder)} already holds this export, so it is only pushed.")
            result = replace(result, dry_run=False, labels=label_path(folder) if label_path(folder).is_file() else None)
        else:
            note(f"Keeping {result.frames / result.source_frames:.0%} of the frames.")
            result = _write(source, label_file, pieces, result)
    return replace(result, pushed=push_dataset(push, folder) if push else None, seconds=time.monotonic() - started)


def _reasons(keep: str | Iterable[str]) -> list[str]:
    words = [word.strip().lower() for word in (keep.split(",") if isinstance(keep, str) else keep) if word.strip()]
    for word in words:
        if word not in (*OPTIONAL, "all"):
            raise unknown_choice("reason for --keep", word, (*OPTIONAL, "all"))
    return list(OPTIONAL) if "all" in words else words


def _card_in(folder: Path) -> str:
    file = folder / "README.md"
    return file.read_text("utf-8", errors="replace") if file.is_file() else ""


def _require_place(folder: Path, dataset: Dataset, push: str | None) -> None:
    if push is not None and not hub.is_hub_id(push):
        raise TopawrError(f"'{push}' is not a Hub id.", "Give an id like user/dataset_clean.")
    if folder.resolve().is_relative_to(dataset.root.resolve()):
        raise TopawrError(
            f"{folder} is in the dataset's own folder.", "The source is never changed: give another --out."
        )
    if not (push and card_title(push, dataset.repo_id) in _card_in(folder)):  # its push may have been interrupted
        require_empty(folder, "--out")
    if folder.resolve() == Path.cwd().resolve():
        raise TopawrError("--out is the working directory.", "Give a new folder, such as --out clean.")


def _plan(
    source: Original, keep: Sequence[str], folder: Path, repo_id: str
) -> tuple[dict[int, list[Piece]], ExportResult]:
    assessment, fps = assess(source.facts, keep), source.dataset.fps
    _tell_of_reward(source, assessment)
    episodes = assessment.episodes
    pieces = {i: [Piece(source.demos[i], episodes[i], spans) for spans in episodes[i].pieces] for i in episodes}
    removed = removals({index: episode.reasons for index, episode in episodes.items()}, fps)
    if not any(pieces.values()):
        cause = f"Nothing of {source.dataset.repo_id} would be left. {removals_in_brief(removed)}"
        raise TopawrError(cause, "Change the marks, or keep more, as with --keep failed,idle.")
    # An episode that cannot be read is no loss if the user has called it bad.
    faults = {i: reason for i, reason in source.faults.items() if not source.facts.marks.get(i, NO_MARK).is_bad}
    every = [piece for parts in pieces.values() for piece in parts]
    result = ExportResult(
        root=folder,
        repo_id=repo_id,
        source=source.dataset.repo_id,
        episodes=_new_episodes(every, [None] * len(every)),
        removed=removed,
        doubts=removals({index: episode.doubts for index, episode in episodes.items()}, fps),
        skipped=[Skipped(index, reason) for index, reason in sorted(faults.items())],
        frames=sum(len(piece.frames) for piece in every),
        source_frames=sum(demo.episode.length for demo in source.demos.values()),
        labels=None,
        dry_run=True,
        seconds=0,
    )
    return {index: parts for index, parts in pieces.items() if parts}, result


def _tell_of_reward(source: Original, assessment: Assessment) -> None:
    labels, trust = source.facts.labels, assessment.trust
    if labels and labels.progress_from == GIVEN_WEIGHT:
        note("The labels hold weights and no progress, so they remove nothing.")
    elif trust and not any(episode.take.evidence for episode in assessment.episodes.values()):
        warn(f"The reward is not shown to follow the task, so it removes nothing. {trust.signal.summary(False)}")


def _new_episodes(pieces: Sequence[Piece], encoded: Sequence[bool | None]) -> list[NewEpisode]:
    return [
        NewEpisode(number, x.demo.episode.index, (x.spans[0][0], x.spans[-1][1]), x.spans, len(x.frames), is_encoded)
        for number, (x, is_encoded) in enumerate(zip(pieces, encoded, strict=True))
    ]


def _write(
    source: Original, label_file: Path | None, pieces: dict[int, list[Piece]], plan: ExportResult
) -> ExportResult:
    with writing(plan.root, "Free some space, or give --out a place on another disk."), _whole(plan.root) as scratch:
        written, faults = write_dataset(scratch, source.dataset, source.table, pieces)
        kept = [filmed.piece for filmed in written]
        new = replace(open_dataset(str(scratch)), repo_id=plan.repo_id)
        labels, marks = source.facts.labels, carry_marks(kept, new)
        has_labels = labels and label_file and carry_labels(labels, label_file, kept, new, marks)
        result = replace(
            plan,
            episodes=_new_episodes(kept, [filmed.is_encoded for filmed in written]),
            skipped=[*plan.skipped, *(Skipped(index, reason) for index, reason in faults.items())],
            frames=sum(episode.length for episode in new.episodes),
            labels=label_path(plan.root) if has_labels else None,
            dry_run=False,
        )
        (scratch / "README.md").write_text(card(result), encoding="utf-8", errors="replace")
    return result


@contextmanager
def _whole(folder: Path) -> Iterator[Path]:
    """A hidden folder that becomes `folder` only if the block succeeds. The caller has claimed that name."""
    real = folder.resolve()
    scratch = real.with_name(f".{real.name}.topawr-partial")
    shutil.rmtree(scratch, ignore_errors=True)  # of a run that was killed
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if real.exists():
            real.rmdir()
        scratch.rename(real)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
