"""What an export kept and removed, in words."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from topawr.data.choose import Skipped, as_ranges
from topawr.exporting import judging, pieces
from topawr.exporting.judging import KEPT, Reasons
from topawr.support.arrays import Spans
from topawr.support.files import shown
from topawr.support.result import Result

_MEANINGS = {
    judging.BAD: "Marked bad",
    judging.FAILED: "Failed",
    judging.CAMERA: "A camera fault",
    judging.CUT: "Cut by you",
    judging.UNDONE: "Work that was undone",
    judging.IDLE: "Idle",
    pieces.SHORT: "Too short after a cut",
    pieces.NO_VIDEO: "No picture",
}
# A line of the summary names this many stretches.
_NAMED = 4


@dataclass(frozen=True)
class NewEpisode:
    episode: int
    source_episode: int
    # The first frame, and the one after the last. Where a pause between them was closed, `spans` has the parts.
    source_frames: tuple[int, int]
    spans: Spans
    length: int
    # Whether a video had to be encoded again. If not, its pictures are exactly the source's. None in a dry run.
    encoded: bool | None


@dataclass(frozen=True)
class Removal:
    episode: int
    reason: str
    # None: the whole episode.
    seconds: tuple[float, float] | None
    frames: tuple[int, int]


@dataclass(frozen=True)
class ExportResult(Result):
    root: Path
    # The id under which LeRobot reads the new dataset's labels.
    repo_id: str
    source: str
    episodes: list[NewEpisode]
    removed: list[Removal]
    # Kept, because the reward is not sure enough.
    doubts: list[Removal]
    skipped: list[Skipped]
    frames: int
    source_frames: int
    # The new label file, if the source had one.
    labels: Path | None
    dry_run: bool
    seconds: float
    # The dataset's address on the Hub, with `push`.
    pushed: str | None = None

    def summary(self) -> str:
        counts = f"{len(self.episodes)} episodes with {self.frames:,} of the {self.source_frames:,} frames"
        lines = [
            f"{'Would write' if self.dry_run else 'Wrote'} {counts} of {self.source} to {shown(self.root)}",
            *(["Would remove:" if self.dry_run else "Removed:"] if self.removed else ["Nothing is removed."]),
            *removal_lines(self.removed),
            *self._changes(),
            *(["Kept, since the reward is unsure. To remove them, mark them:"] if self.doubts else []),
            *removal_lines(self.doubts),
            *(f"Skipped episode {skip.episode}: {skip.reason}" for skip in self.skipped),
            *([f"Labels: {shown(self.labels)}"] if self.labels else []),
            *([f"Pushed, as a private dataset: {self.pushed}"] if self.pushed else []),
        ]
        train = [f"--dataset.repo_id={self.repo_id}", f"--dataset.root={shown(self.root)}", "--policy.type=act"]
        last = f"Next: {shlex.join(['lerobot-train', *train, '--policy.push_to_hub=false'])}"
        return "\n".join([*lines, "To write it, leave out --dry-run." if self.dry_run else last])

    def _changes(self) -> list[str]:
        sources = [each.source_episode for each in self.episodes]
        changed = {
            "Split, since something moved during a cut": {one for one, other in pairwise(sources) if one == other},
            "Joined across a stop": {each.source_episode for each in self.episodes if len(each.spans) > 1},
            "Encoded again, at a high quality": {each.source_episode for each in self.episodes if each.encoded},
        }
        return [f"{what}: {_episodes(own)}." for what, own in changed.items() if own]


def removals(reasons: Mapping[int, Reasons], fps: float) -> list[Removal]:
    found = []
    for index, own in reasons.items():
        first = 0
        for reason, run in groupby(own):
            stop = first + len(list(run))
            seconds = None if stop - first == len(own) else (round(first / fps, 2), round(stop / fps, 2))
            found += [Removal(index, reason, seconds, (first, stop))] if reason != KEPT else []
            first = stop
    return found


def removal_lines(removed: Sequence[Removal]) -> list[str]:
    """For each reason: the whole episodes, and the longest stretches."""
    lines = []
    for reason, meaning in _MEANINGS.items():
        own = [each for each in removed if each.reason == reason]
        whole = {each.episode for each in own if each.seconds is None}
        stretches = sorted(((*x.seconds, x.episode) for x in own if x.seconds), key=lambda x: x[0] - x[1])
        parts = [_episodes(whole)] if whole else []
        parts += [f"episode {episode} at {start:.1f}-{end:.1f} s" for start, end, episode in stretches[:_NAMED]]
        if rest := stretches[_NAMED:]:
            parts.append(f"and {len(rest)} more ({sum(end - start for start, end, _ in rest):.1f} s in those)")
        lines += [f"  {meaning}: {', '.join(parts)}."] if parts else []
    return lines


def card(result: ExportResult) -> str:
    """The new dataset's README.md. The Hub finds LeRobot's datasets by its heading."""
    heading = "tags: [LeRobot, topawr]\ntask_categories: [robotics]\nconfigs: [{config_name: default, data_files: data/*/*.parquet}]"  # noqa: E501
    rows = [
        f"| {x.episode} | {x.source_episode} | {', '.join(f'{first} to {stop - 1}' for first, stop in x.spans)} |"
        for x in result.episodes
    ]
    return "\n".join(
        [
            f"---\n{heading}\n---\n",
            f"Made by `topawr export` from `{result.source}`. Episodes in this list have their numbers there.\n",
            *(f"- {line.strip()}" for line in removal_lines(result.removed) or ["Nothing was removed."]),
            "\n| Episode | Source episode | Source frames |\n|---|---|---|",
            *rows,
            "",
        ]
    )


def _episodes(indices: set[int]) -> str:
    return f"episode{'s' if len(indices) > 1 else ''} {as_ranges(indices)}"
