"""Gathers what `assess` needs to know of a dataset. This is the part that reads files."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from topawr.assess.takes import Take
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.outcomes import Given
from topawr.labels.file import Labels
from topawr.labels.findings import CAMERA_FAULTS, Finding, read_findings
from topawr.labels.marks import Marks
from topawr.labels.marks_file import read_marks
from topawr.labels.match import Labelled
from topawr.labels.measurement import OUTCOME_GIVEN, Measurement
from topawr.labels.motion import Motion, has_motion
from topawr.labels.outcomes import Outcomes, stated_outcomes
from topawr.motion.measure import measure_motion
from topawr.support.errors import EpisodeError

# LeRobot's usual rate, for a version 1 label file whose dataset is gone.
UNKNOWN_FPS = 30.0


@dataclass(frozen=True)
class Facts:
    takes: list[Take]
    labels: Labels | None = None
    marks: Marks = field(default_factory=dict)
    # The fitted reward's labels, beside those of a VLM.
    witness: Labels | None = None

    def with_findings(self, findings: Sequence[Finding]) -> "Facts":
        by_episode = defaultdict(list)
        for finding in findings:
            by_episode[finding.episode].append(finding)
        return replace(self, takes=[replace(take, findings=tuple(by_episode[take.index])) for take in self.takes])

    def with_outcomes(self, outcomes: Outcomes) -> "Facts":
        values, given = outcomes.values, outcomes.given
        takes = [replace(x, stated=values.get(x.index), is_user_stated=x.index in given) for x in self.takes]
        return replace(self, takes=takes)

    def seen_by(self, cameras: Collection[str]) -> "Facts":
        """Without the faults of other cameras."""

        def matters(finding: Finding) -> bool:
            is_of_camera = finding.kind in (*CAMERA_FAULTS, "frames_dropped") and finding.subject is not None
            return not is_of_camera or finding.subject in cameras

        return self.with_findings([finding for take in self.takes for finding in take.findings if matters(finding)])


def read_facts(
    dataset: Dataset, episodes: Sequence[Episode], labelled: Labelled | None, outcomes: Given | None = None
) -> Facts:
    """Nothing is downloaded. `outcomes` are the user's, from a flag or a profile."""
    facts = stored_facts(episodes, labelled)
    if not all(take.measurement and has_motion(take.measurement.notes) for take in facts.takes):
        motions = measure_motion(dataset, episodes)
        facts = replace(
            facts, takes=[replace(take, motion=motions.get(take.index, take.motion)) for take in facts.takes]
        )
    if labelled:
        facts = facts.with_findings(current_findings(episodes, labelled))
    facts = facts.with_outcomes(stated_outcomes(dataset, outcomes, labelled))
    return replace(facts, marks=read_marks(dataset, labelled.path if labelled else None))


def stored_facts(episodes: Sequence[Episode], labelled: Labelled | None) -> Facts:
    """Only what the labels and their findings hold, so it is quick. It has no marks."""
    takes = []
    for episode in episodes:
        if labelled and (measurement := labelled.measurements.get(episode.index)):
            takes.append(_measured(episode.index, measurement, episode.fps))
        else:
            task = labelled.labels.settings.task_of(episode.task) if labelled else episode.task
            takes.append(Take(episode.index, task, max(2, episode.length), episode.fps))
    return _of_labelled(takes, labelled) if labelled else Facts(takes)


def facts_of_labels(path: Path, labels: Labels) -> Facts:
    """For labels without their dataset."""
    takes = [_measured(index, each, each.fps or UNKNOWN_FPS) for index, each in labels.measurements.items()]
    return _of_labelled(takes, Labelled(path, labels, labels.measurements))


def _of_labelled(takes: list[Take], labelled: Labelled) -> Facts:
    return Facts(takes, labelled.labels, witness=labelled.witness()).with_findings(labelled.findings())


def current_findings(episodes: Sequence[Episode], labelled: Labelled) -> list[Finding]:
    """A camera's fault ends when its video is replaced."""
    by_index = {episode.index: episode for episode in episodes}
    checked = {x for videos in read_findings(labelled.path).fingerprints.values() for x in videos.values()}

    def is_current(finding: Finding) -> bool:
        episode = by_index[finding.episode]
        if finding.kind in CAMERA_FAULTS and finding.subject in episode.videos:
            with suppress(EpisodeError):  # it is not on this disk
                return episode.footage(finding.subject).fingerprint in checked
        return True

    return [finding for finding in labelled.findings() if finding.episode in by_index and is_current(finding)]


def _measured(index: int, measurement: Measurement, fps: float) -> Take:
    return Take(
        index=index,
        task=measurement.task,
        length=measurement.length,
        fps=fps,
        measurement=measurement,
        motion=Motion.from_notes(measurement.notes),
        stated=measurement.outcome,
        is_user_stated=bool(measurement.notes.get(OUTCOME_GIVEN)),
    )
