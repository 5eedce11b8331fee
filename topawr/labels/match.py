"""Finds the episodes that labels belong to, in the dataset as it is now."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.labels.file import Labels, read_labels
from topawr.labels.findings import Finding, read_findings
from topawr.labels.measurement import Measurement
from topawr.support.console import warn
from topawr.support.errors import EpisodeError
from topawr.support.files import shown


@dataclass(frozen=True)
class Match:
    # By the number that each episode has now.
    measurements: dict[int, Measurement]
    footage: dict[int, Footage]
    # Episodes with no measurement, although the labels have one under their number: their video or task has changed.
    stale: list[int]


@dataclass(frozen=True)
class Labelled:
    """A label file, as it fits a dataset now."""

    path: Path
    labels: Labels
    # By the number that each episode has now.
    measurements: Mapping[int, Measurement]

    def witness(self) -> Labels | None:
        if not self.labels.witness:
            return None
        path = self.path.with_name(Path(self.labels.witness).name)
        if not path.is_file():
            warn(f"{shown(path)} is missing, so fewer flaws are found. `topawr relabel` makes it again.")
            return None
        return read_labels(path)

    def findings(self) -> list[Finding]:
        """What the checks found, under those numbers. A copy whose original is gone is no longer one."""
        checked, camera = read_findings(self.path), self.labels.settings.camera
        now = {measurement: index for index, measurement in self.measurements.items()}
        numbers = {}
        for index, measurement in self.labels.measurements.items():
            videos = checked.fingerprints.get(index)
            if measurement in now and videos is not None and videos.get(camera, "") in ("", measurement.fingerprint):
                numbers[index] = now[measurement]
        return list(_renumbered(checked.findings, numbers))


def match(labels: Labels, episodes: Iterable[Episode]) -> Match:
    """By video and task. An episode whose video cannot be read is in no part of the result.

    Another program's scores name no camera, and are matched by number.
    """
    camera, numbered = labels.settings.camera, labels.measurements
    if not camera:
        return Match({e.index: numbered[e.index] for e in episodes if e.index in numbered}, {}, [])
    measurements, footage, stale = {}, {}, []
    for episode in episodes:
        with suppress(EpisodeError):
            video = episode.footage(camera) if camera in episode.videos else None
            keys = (
                [(video.fingerprint, labels.settings.task_of(task)) for task in episode.stored_tasks] if video else []
            )
            if video and (key := next((key for key in keys if key in labels.by_key), None)):
                # Episodes with the very same video, such as dark ones of one length, are told apart by number.
                same_number = numbered.get(episode.index)
                measurements[episode.index] = (
                    same_number if same_number and same_number.key == key else labels.by_key[key]
                )
                footage[episode.index] = video
            elif episode.index in numbered:
                stale.append(episode.index)
    return Match(measurements, footage, stale)


def read_labelled(path: Path, episodes: Iterable[Episode]) -> Labelled:
    labels = read_labels(path)
    return Labelled(path, labels, match(labels, episodes).measurements)


def _renumbered(findings: Sequence[Finding], numbers: Mapping[int, int]) -> Iterator[Finding]:
    for finding in findings:
        if finding.episode not in numbers:
            continue
        if finding.original is None:
            yield replace(finding, episode=numbers[finding.episode])
        elif finding.original in numbers:
            original = numbers[finding.original]
            text = finding.text.replace(f"episode {finding.original}", f"episode {original}")
            yield replace(finding, episode=numbers[finding.episode], original=original, text=text)
