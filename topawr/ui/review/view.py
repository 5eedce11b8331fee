"""A dataset with its labels and findings, and what the page shows of them for the marks of the moment."""

import hashlib
from dataclasses import replace
from typing import Any

from topawr.assess.assessment import Assessed, Assessment, assess
from topawr.assess.facts import Facts
from topawr.data.choose import as_ranges, colour_cameras, short_name
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.labels.marks import Marks
from topawr.labels.match import Labelled
from topawr.labels.measurement import UNSURE
from topawr.ui import charts
from topawr.ui.annotations import drawn, outline

_POINTS = 600


class View:
    def __init__(self, dataset: Dataset, labelled: Labelled | None, facts: Facts) -> None:
        self.dataset, self.labelled, self.facts = dataset, labelled, facts
        self.label_file = labelled.path if labelled else None
        self.episodes = {episode.index: episode for episode in dataset.episodes}
        self.cameras = colour_cameras(dataset)
        # A page that was left open must not mark another dataset, or this one after a renumbering.
        info = dataset.root.resolve() / "meta/info.json"
        lengths = [(episode.index, episode.length) for episode in dataset.episodes]
        content = info, info.is_file() and info.stat().st_mtime_ns, lengths
        self.name = hashlib.sha256(repr(content).encode()).hexdigest()[:12]
        self._sparklines: dict[int, str] = {}
        self._latest: tuple[Marks, Assessment] | None = None

    def assessment(self, marks: Marks) -> Assessment:
        if not ((latest := self._latest) and latest[0] == marks):
            latest = self._latest = marks, assess(replace(self.facts, marks=marks))
        return latest[1]

    def overview(self, marks: Marks) -> dict[str, Any]:
        assessment = self.assessment(marks)
        return {
            "dataset": self.name,
            "title": self.dataset.repo_id,
            "simulated": self.dataset.simulated,
            "cameras": [short_name(camera) for camera in self.cameras],
            "notices": self._notices(assessment),
            "episodes": [self._row(episode, assessment.episodes[index]) for index, episode in self.episodes.items()],
        }

    def detail(self, episode: Episode, marks: Marks) -> dict[str, Any]:
        fault = episode.fault.one_line if episode.fault else None
        return drawn(self.assessment(marks).episodes[episode.index], _POINTS) | {"fault": fault}

    def _row(self, episode: Episode, assessed: Assessed) -> dict[str, Any]:
        if episode.index not in self._sparklines:
            curve = assessed.take.curve
            self._sparklines[episode.index] = charts.sparkline(curve.progress) if curve and curve.weight is None else ""
        need = _need(assessed, is_broken=bool(episode.fault) or episode.length < 2)
        return outline(assessed) | {"task": episode.task, "spark": self._sparklines[episode.index], "need": need}

    def _notices(self, assessment: Assessment) -> list[str]:
        if not (self.labelled and assessment.trust):
            return ["There are no labels yet. You can watch and mark now. For progress and findings: topawr relabel"]
        signal = assessment.trust.signal
        notices = [] if signal.verdict == "follows_task" else [f"Signal check: {signal.meaning} {signal.advice}"]
        if unlabelled := self.episodes.keys() - self.labelled.measurements.keys():
            notices.append(f"Episodes {as_ranges(unlabelled)} have no labels. To train on them, run topawr relabel.")
        return notices


def _need(episode: Assessed, is_broken: bool) -> float:
    """How much a look is needed. From 1 on, there is a finding or a doubt that the user has not dealt with.

    Below 1, it is the share of the episode that is idle, which needs no decision, or of which the reward is unsure.
    With a verdict it is −1.
    """
    take = episode.take
    if take.mark.verdict:
        return -1
    seconds, cut = take.length / take.fps, take.mark.cut_frames(take.length)
    need = 2.0 if is_broken or episode.outcome == "in doubt" else 0.0
    lesser = list(take.notes.get(UNSURE, ()))
    for finding in episode.standing:
        start, end = finding.seconds or (0, seconds)
        if cut[take.frames(start) : take.frames(end)].all():
            continue
        if finding.kind == "idle":
            lesser.append((start, end))
        else:
            need += 1 + (end - start) / seconds
    return round(need + min(0.99, sum(end - start for start, end in lesser) / seconds), 3)
