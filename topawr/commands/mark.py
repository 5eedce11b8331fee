"""`topawr mark`: say which episodes are good or bad, and which stretches to cut."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from topawr.assess.assessment import assess
from topawr.assess.facts import read_facts
from topawr.data.choose import as_ranges, choose_episodes
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.episode import Episode
from topawr.data.outcomes import Given
from topawr.data.profile import dataset_profile
from topawr.labels.file import find_labels
from topawr.labels.findings import Finding
from topawr.labels.marks import NO_MARK, Mark, Marks, stretch_frames
from topawr.labels.marks_file import MarksFile, Misfit
from topawr.labels.match import read_labelled
from topawr.support import workspace
from topawr.support.errors import TopawrError
from topawr.support.files import shown
from topawr.support.result import Result

type Episodes = str | int | Iterable[int | str] | None
type Texts = str | Iterable[str] | None

_SECOND = r"\s*(\d+\.?\d*|\.\d+)?\s*s?\s*"
_STRETCH = re.compile(rf"\s*(\d+)\s*:{_SECOND}[-\u2013]{_SECOND}")


@dataclass(frozen=True)
class MarkedStretch:
    episode: int
    # From and to.
    seconds: tuple[float, float]


@dataclass(frozen=True)
class DismissedFinding:
    episode: int
    kind: str
    seconds: tuple[float, float] | None


@dataclass(frozen=True)
class MarkResult(Result):
    """All the dataset's marks, not only the new ones."""

    path: Path
    repo_id: str
    good: list[int]
    bad: list[int]
    cuts: list[MarkedStretch]
    restored: list[MarkedStretch]
    dismissed: list[DismissedFinding]
    # How many marks are for episodes that the dataset no longer has.
    unmatched: int
    # Other commands stop until their episodes are marked again, or cleared.
    misfits: list[Misfit]
    review_command: str

    def summary(self) -> str:
        parts = {
            "Good": as_ranges(self.good),
            "Bad, so never trained on": as_ranges(self.bad),
            "Cut, so never trained on": ", ".join(f"{x.episode}:{_times(x.seconds)}" for x in self.cuts),
            "Restored": ", ".join(f"{x.episode}:{_times(x.seconds)}" for x in self.restored),
            "Dismissed": ", ".join(f"{x.episode}:{x.kind}" for x in self.dismissed),
            "For episodes that were deleted, so not in use": self.unmatched,
            "These no longer fit, so mark their episodes again or --clear them": "; ".join(
                x.text for x in self.misfits
            ),
        }
        lines = [f"  {title}: {text}" for title, text in parts.items() if text]
        title = f"Marks of {self.repo_id}, in {shown(self.path)}:" if lines else f"{self.repo_id} has no marks."
        return "\n".join([title, *lines, f"Next: {self.review_command}"])


def mark(
    repo_id: str | Path | None = None,
    *,
    root: str | Path | None = None,
    labels: str | Path | None = None,
    good: Episodes = None,
    bad: Episodes = None,
    cut: Texts = None,
    restore: Texts = None,
    dismiss: Texts = None,
    clear: Episodes = None,
) -> MarkResult:
    """Save marks, or with none given, list them. If one cannot be read, none is saved.

    Episodes are written like "1,4-6", stretches like "7:3.0-5.5" in seconds, and findings like "7:idle".
    They are applied in this order: clear, good and bad, cut, restore, dismiss.
    """
    profile = dataset_profile(repo_id, root, workspace.recent("recording", "labels"))
    dataset = open_dataset(profile.repo_id, profile.root)
    label_file = find_labels(dataset, labels)
    goods, bads, cleared = _episodes(dataset, good), _episodes(dataset, bad), _episodes(dataset, clear)
    if both := goods & bads:
        raise TopawrError(f"Episodes {as_ranges(both)} are both --good and --bad.", "Choose one.")
    stretches = [(_stretch(dataset, text), True) for text in _items(cut)]
    stretches += [(_stretch(dataset, text), False) for text in _items(restore)]
    findings = list(_findings(dataset, label_file, profile.outcomes, _items(dismiss))) if dismiss else []

    def edit(old: Marks) -> Marks:
        new = dict.fromkeys(cleared, NO_MARK)

        def current(index: int) -> Mark:
            return new.get(index, old.get(index, NO_MARK))

        new |= {index: replace(current(index), verdict="good") for index in goods}
        new |= {index: replace(current(index), verdict="bad") for index in bads}
        for (index, first, stop), is_cut in stretches:
            new[index] = current(index).with_stretch(first, stop, is_cut)
        for finding in findings:
            new[finding.episode] = current(finding.episode).with_finding(finding, dismissed=True)
        return new

    file = MarksFile(dataset, label_file)
    if goods or bads or cleared or stretches or findings:
        file.change(edit)
    return _result(dataset, file)


def _result(dataset: Dataset, file: MarksFile) -> MarkResult:
    rates, found = {episode.index: episode.fps for episode in dataset.episodes}, file.read()
    marks = found.marks

    def stretches(name: str) -> list[MarkedStretch]:
        spans = [(index, *span) for index, mark in marks.items() for span in getattr(mark, name)]
        return [MarkedStretch(i, (round(first / rates[i], 3), round(stop / rates[i], 3))) for i, first, stop in spans]

    return MarkResult(
        path=file.path,
        repo_id=dataset.repo_id,
        good=[index for index, mark in marks.items() if mark.verdict == "good"],
        bad=[index for index, mark in marks.items() if mark.is_bad],
        cuts=stretches("cuts"),
        restored=stretches("restored"),
        dismissed=[DismissedFinding(i, x.kind, x.seconds) for i, mark in marks.items() for x in mark.dismissed],
        unmatched=found.unmatched,
        misfits=found.misfits,
        review_command=shlex.join(["topawr", "review", "--repo-id", shown(dataset.root)]),
    )


def _times(seconds: tuple[float, float]) -> str:
    return "-".join(str(round(second, 2)) for second in seconds)


def _items(given: Episodes) -> list[str]:
    texts = [] if given is None else [str(x) for x in given] if isinstance(given, Iterable) else [str(given)]
    whole = given if isinstance(given, str) else ",".join(texts)
    return [item for item in whole.strip("[] ").split(",") if item.strip()]


def _episodes(dataset: Dataset, given: Episodes) -> set[int]:
    items = _items(given)
    return {episode.index for episode in choose_episodes(dataset, ",".join(items))} if items else set()


def _episode(dataset: Dataset, number: str) -> Episode:
    return choose_episodes(dataset, number)[0]


def _stretch(dataset: Dataset, text: str) -> tuple[int, int, int]:
    """The episode, the first frame, and the frame after the last."""
    if not (parts := _STRETCH.fullmatch(text)) or not (parts[2] or parts[3]):
        remedy = "Write EPISODE:FROM-TO in seconds, with a decimal point, like 7:3.0-5.5. For 'to the end', 7:3.0-."
        raise TopawrError(f"Cannot read the stretch '{text}'.", remedy)
    episode = _episode(dataset, parts[1])
    return episode.index, *stretch_frames(episode, float(parts[2] or 0), float(parts[3]) if parts[3] else None)


def _findings(
    dataset: Dataset, label_file: Path | None, outcomes: Given | None, wanted: list[str]
) -> Iterator[Finding]:
    if label_file is None:
        raise TopawrError(f"{dataset.repo_id} has no findings to dismiss.", "Run `topawr relabel` first.")
    assessment = assess(read_facts(dataset, dataset.episodes, read_labelled(label_file, dataset.episodes), outcomes))
    for text in wanted:
        if not (parts := re.fullmatch(r"\s*(\d+)\s*:\s*(\w+)\s*", text)):
            raise TopawrError(f"Cannot read the finding '{text}'.", "Write EPISODE:KIND, like 7:idle.")
        index, kind = _episode(dataset, parts[1]).index, parts[2].lower()
        found = assessment.episodes[index].findings
        if kind not in (kinds := sorted({finding.kind for finding in found})):
            raise TopawrError(f"Episode {index} has no finding '{kind}'.", f"It has: {', '.join(kinds) or 'none'}.")
        yield from (finding for finding in found if finding.kind == kind)
