"""A dataset with its labels and findings, and what the page shows of them for the marks of the moment."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from topawr.assess.assessment import Assessed, Assessment, assess
from topawr.assess.curves import curves_together
from topawr.assess.facts import Facts
from topawr.data.choose import as_ranges, colour_cameras, short_name
from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, feature_names, read_columns
from topawr.data.episode import Episode
from topawr.data.interventions import interventions
from topawr.data.joints import joint_features
from topawr.labels.findings import Finding
from topawr.labels.marks import Marks
from topawr.labels.match import Labelled
from topawr.labels.measurement import UNSURE
from topawr.support.arrays import spans_of
from topawr.support.errors import EpisodeError
from topawr.ui import charts
from topawr.ui.annotations import annotations, drawn, in_seconds

_POINTS = 600


class View:
    def __init__(self, dataset: Dataset, labelled: Labelled | None, facts: Facts) -> None:
        self.dataset, self.labelled, self.facts = dataset, labelled, facts
        self.label_file = labelled.path if labelled else None
        self.episodes = {episode.index: episode for episode in dataset.episodes}
        self.cameras = colour_cameras(dataset)
        # A page that was left open must not mark another dataset, or this one after a renumbering.
        content = dataset.root.resolve(), [(episode.index, episode.length) for episode in dataset.episodes]
        self.name = hashlib.sha256(repr(content).encode()).hexdigest()[:12]
        self._latest: tuple[Marks, Assessment] | None = None

    def assessment(self, marks: Marks) -> Assessment:
        if not ((latest := self._latest) and latest[0] == marks):
            latest = self._latest = marks, assess(replace(self.facts, marks=marks))
        return latest[1]

    def findings(self, index: int) -> list[Finding]:
        """As the page was last told them."""
        return (self._latest[1] if self._latest else self.assessment({})).episodes[index].findings

    def overview(self, marks: Marks) -> dict[str, Any]:
        assessment = self.assessment(marks)
        return {
            "dataset": self.name,
            "title": self.dataset.repo_id,
            "simulated": self.dataset.simulated,
            "cameras": [short_name(camera) for camera in self.cameras],
            "notices": self._notices(assessment),
            "episodes": [self._row(self.episodes[index], each) for index, each in assessment.episodes.items()],
        }

    def detail(self, episode: Episode, marks: Marks) -> dict[str, Any]:
        curves = drawn(self.assessment(marks).episodes[episode.index], _POINTS)
        return {
            "episode": episode.index,
            "fps": episode.fps,
            "fault": episode.fault and episode.fault.one_line,
        } | curves

    @cached_property
    def _sparklines(self) -> dict[int, str]:
        if not self.labelled:
            return {}
        curves = curves_together([self.labelled.labels])
        now = {index: curves[measurement] for index, measurement in self.labelled.measurements.items()}
        return {index: charts.sparkline(curve.progress) for index, curve in now.items() if curve.weight is None}

    def _row(self, episode: Episode, assessed: Assessed) -> dict[str, Any]:
        return {
            "episode": episode.index,
            "task": episode.task,
            "seconds": round(max(1, episode.length - 1) / episode.fps, 3),
            "spark": self._sparklines.get(episode.index, ""),
            "mean_weight": round(float(assessed.weights.mean()), 3),
            "need": round(self._need(episode, assessed), 3),
            **annotations(assessed),
        }

    def _need(self, episode: Episode, assessed: Assessed) -> float:
        """How much a look is needed. From 1 on, there is a finding or a doubt that the user has not dealt with.

        Below 1, it is the share of the episode that is idle, which needs no decision, or of which the reward is unsure.
        With a verdict it is −1.
        """
        take = assessed.take
        if take.mark.verdict:
            return -1
        seconds, cut = take.length / take.fps, take.mark.cut_frames(take.length)
        need = 2.0 if episode.fault or episode.length < 2 or assessed.outcome == "in doubt" else 0.0
        lesser = list(take.notes.get(UNSURE, ()))
        for finding in assessed.standing:
            start, end = finding.seconds or (0, seconds)
            if cut[take.frames(start) : take.frames(end)].all():
                continue
            if finding.kind == "idle":
                lesser.append((start, end))
            else:
                need += 1 + (end - start) / seconds
        return need + min(0.99, sum(end - start for start, end in lesser) / seconds)

    def _notices(self, assessment: Assessment) -> list[str]:
        if not (self.labelled and assessment.trust):
            return ["There are no labels yet. You can watch and mark now. For progress and findings: topawr relabel"]
        signal = assessment.trust.signal
        notices = [] if signal.verdict == "follows_task" else [f"{signal.meaning} {signal.advice}"]
        if unlabelled := self.episodes.keys() - self.labelled.measurements.keys():
            notices.append(f"Episodes {as_ranges(unlabelled)} have no labels. To train on them, run topawr relabel.")
        return notices

    def recorded(self, episode: Episode) -> dict[str, Any]:
        """Its joints and take-overs, as far as they can be read."""
        found: dict[str, Any] = {"joints": [], "take_overs": []}
        self.dataset.fetch([episode.data])
        with suppress(EpisodeError):
            found["joints"] = self._joints(episode)
        with suppress(EpisodeError):
            if (taken := interventions(self.dataset, episode)) is not None:
                found["take_overs"] = in_seconds(spans_of(taken), episode.fps)
        return found

    def _joints(self, episode: Episode) -> list[dict[str, Any]]:
        """Each one is scaled to its own range, unless it hardly moves: jitter must not look like motion."""
        joints = []
        for key, values in read_columns(episode, joint_features(self.dataset)).items():
            names, count = feature_names(self.dataset, key), values.shape[1]
            is_commanded = key != ACTION and ACTION in self.dataset.features
            is_commanded = is_commanded and len(names) == count and feature_names(self.dataset, ACTION) == names
            both = np.stack([values, read_columns(episode, [ACTION])[ACTION]] if is_commanded else [values])
            low, high = both.min(axis=(0, 1)), both.max(axis=(0, 1))
            scaled = 0.5 + (both - (low + high) / 2) / np.maximum(high - low, 0.05 * (high - low).max() + 1e-9)
            for place in range(count):
                measured, *command = (charts.thinned(each[:, place], _POINTS) for each in scaled)
                name = names[place] if len(names) == count else key if count == 1 else f"{key}[{place}]"
                joints.append({"name": name, "measured": measured, "command": command[0] if command else []})
        return joints
