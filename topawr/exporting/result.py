"""What an export kept and removed, in words."""

import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from topawr.assess.removals import Removal, in_words, removal_lines, removals_in_brief
from topawr.data.choose import Skipped, skipped_lines
from topawr.support.arrays import Spans
from topawr.support.files import shown
from topawr.support.result import Result


@dataclass(frozen=True)
class NewEpisode:
    episode: int
    source_episode: int
    # The first frame, and the one after the last. Where a stop between them was closed, `spans` has the parts.
    source_frames: tuple[int, int]
    spans: Spans
    length: int
    # Whether any frame had to be encoded again. If not, its pictures are exactly the source's. None if not written now.
    encoded: bool | None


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

    def summary(self, verbose: bool = False) -> str:
        """`verbose` adds the times of what is removed, and how the videos were cut."""
        counts = f"{len(self.episodes)} episodes with {self.frames:,} of the {self.source_frames:,} frames"
        train = [f"--dataset.repo_id={self.repo_id}", f"--dataset.root={shown(self.root)}", "--policy.type=act"]
        training = shlex.join(["lerobot-train", *train, "--policy.push_to_hub=false"])
        removed = "Would remove these." if self.dry_run else "Removed these."
        lines = [
            f"{'Would write' if self.dry_run else 'Wrote'} {counts} of {self.source} to {shown(self.root)}",
            *(_listed(removed, self.removed, verbose) or ["Nothing is removed."]),
            *_listed("These stay, since it is not sure that they are bad. Mark any that are.", self.doubts, verbose),
            *(self._changes() if verbose else []),
            *skipped_lines(self.skipped, verbose),
            *([f"Labels: {shown(self.labels)}"] if self.labels else []),
            *([f"Pushed, as a private dataset: {self.pushed}"] if self.pushed else []),
            *(["For the times, add --verbose."] if self.dry_run and self.removed and not verbose else []),
            f"Next: {'run the same command without --dry-run' if self.dry_run else training}",
        ]
        return "\n".join(lines)

    def _changes(self) -> list[str]:
        sources = [new.source_episode for new in self.episodes]
        changed = {
            "Split, since something moved during a cut": {one for one, other in pairwise(sources) if one == other},
            "Joined across a stop": {new.source_episode for new in self.episodes if len(new.spans) > 1},
            "Encoded again, at a high quality": {new.source_episode for new in self.episodes if new.encoded},
        }
        return [f"{what}: {in_words(indices)}." for what, indices in changed.items() if indices]


def _listed(title: str, removed: list[Removal], verbose: bool) -> list[str]:
    if not removed:
        return []
    return [title, *removal_lines(removed)] if verbose else [f"{title} {removals_in_brief(removed)}"]


def card_title(repo_id: str, source: str) -> str:
    return f"`{repo_id}` was made by `topawr export` from `{source}`."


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
            f"{card_title(result.repo_id, result.source)} Episodes in this list have their numbers there.\n",
            *(f"- {line.strip()}" for line in removal_lines(result.removed) or ["Nothing was removed."]),
            "\n| Episode | Source episode | Source frames |\n|---|---|---|",
            *rows,
            "",
        ]
    )
