"""A dataset with its labels and findings, and what the page shows of them for the marks of the moment."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from topawr.assess.curves import curves_of
from topawr.assess.findings import findings_of
from topawr.assess.marked import marked_weights
from topawr.assess.signal import curves_to_weigh, signal_of
from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import Weighting
from topawr.data.choose import as_ranges, colour_cameras, short_name
from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, feature_names, read_columns
from topawr.data.episode import Episode
from topawr.data.interventions import interventions
from topawr.data.joints import joint_features
from topawr.labels.file import Labels
from topawr.labels.findings import Finding
from topawr.labels.marks import NO_MARK, Mark, Marks
from topawr.labels.measurement import GIVEN_WEIGHT, UNSURE, Measurement
from topawr.support.arrays import Array, spans_of
from topawr.support.errors import EpisodeError
from topawr.ui import charts
from topawr.ui.annotations import annotations, notes_of

_POINTS = 600


class View:
    def __init__(
        self, dataset: Dataset, label_file: Path | None, labels: Labels | None, now: Mapping[int, Measurement]
    ) -> None:
        """`now` has the labels' measurements by the numbers that their episodes have now."""
        self.dataset, self.label_file, self.labels, self.now = dataset, label_file, labels, now
        self.episodes = {episode.index: episode for episode in dataset.episodes}
        self.cameras = colour_cameras(dataset)
        # A page that was left open must not mark another dataset, or this one after a renumbering.
        content = dataset.root.resolve(), [(episode.index, episode.length) for episode in dataset.episodes]
        self.name = hashlib.sha256(repr(content).encode()).hexdigest()[:12]
        self.findings: dict[int, list[Finding]] = defaultdict(list)
        self._curves: dict[int, Curve] = {}
        self._weighed: tuple[Marks, dict[int, Array]] | None = None
        if labels and label_file:
            self._signal = signal_of(labels)
            curves = {id(labels.measurements[index]): curve for index, curve in curves_of(labels).items()}
            self._curves = {i: replace(curves[id(each)], fps=self.episodes[i].fps) for i, each in now.items()}
            for finding in findings_of(label_file, labels, now):
                self.findings[finding.episode].append(finding)

    def overview(self, marks: Marks) -> dict[str, Any]:
        weights = self._weights(marks)
        return {
            "dataset": self.name,
            "title": self.dataset.repo_id,
            "simulated": self.dataset.simulated,
            "cameras": [short_name(camera) for camera in self.cameras],
            "notices": self._notices(),
            "episodes": [self._row(each, marks.get(i, NO_MARK), weights[i]) for i, each in self.episodes.items()],
        }

    def detail(self, episode: Episode, marks: Marks) -> dict[str, Any]:
        measurement, progress = self.now.get(episode.index), self._progress(episode)
        return {
            "episode": episode.index,
            "fps": episode.fps,
            "progress": [] if progress is None else charts.thinned(progress, _POINTS),
            "weight": charts.thinned(self._weights(marks)[episode.index], _POINTS),
            "unsure": measurement.notes.get(UNSURE, []) if measurement else [],
            "notes": notes_of(measurement, episode.fps) if measurement else {},
            "fault": episode.fault and episode.fault.one_line,
        }

    def _progress(self, episode: Episode) -> Array | None:
        has_progress = self.labels and self.labels.progress_from != GIVEN_WEIGHT and episode.index in self._curves
        return self._curves[episode.index].progress if has_progress else None

    @cached_property
    def _sparklines(self) -> dict[int, str]:
        curves = {index: self._progress(episode) for index, episode in self.episodes.items()}
        return {index: charts.sparkline(curve) for index, curve in curves.items() if curve is not None}

    def _weights(self, marks: Marks) -> dict[int, Array]:
        """An episode without labels has those of plain behaviour cloning."""
        if (last := self._weighed) and last[0] == marks:
            return last[1]
        unlabelled = ((i, max(1, each.length)) for i, each in self.episodes.items() if i not in self._curves)
        weights = {i: np.where(marks.get(i, NO_MARK).cut_frames(length), 0.0, 1.0) for i, length in unlabelled}
        if self.labels and self._curves:
            curves = curves_to_weigh(list(self._curves.values()), self.labels, self._signal)
            own = [marks.get(index, NO_MARK) for index in self._curves]
            flat = marked_weights(curves, own, self.labels.horizon, Weighting())
            weights |= zip(self._curves, by_episode(flat, curves), strict=True)
        self._weighed = marks, weights
        return weights

    def _row(self, episode: Episode, mark: Mark, weights: Array) -> dict[str, Any]:
        return {
            "episode": episode.index,
            "task": episode.task,
            "seconds": round(max(1, episode.length - 1) / episode.fps, 3),
            "spark": self._sparklines.get(episode.index, ""),
            "mean_weight": round(float(weights.mean()), 3),
            "need": round(self._need(episode, mark), 3),
            **annotations(self.findings.get(episode.index, ()), mark, episode.fps),
        }

    def _need(self, episode: Episode, mark: Mark) -> float:
        """How much a look is needed. From 1 on, there is a finding that the user has not dealt with.

        Below 1, it is the share of the episode that is idle, which needs no decision, or of which the reward is unsure.
        With a verdict it is −1.
        """
        if mark.verdict:
            return -1
        seconds, cut = max(1, episode.length) / episode.fps, mark.cut_frames(episode.length)
        need = 2.0 if episode.fault or episode.length < 2 else 0.0
        lesser = list(self.now[episode.index].notes.get(UNSURE, ()) if episode.index in self.now else ())
        for finding in self.findings.get(episode.index, ()):
            start, end = finding.seconds or (0, seconds)
            if mark.dismisses(finding) or cut[round(start * episode.fps) : round(end * episode.fps)].all():
                continue
            if finding.kind == "idle":
                lesser.append((start, end))
            else:
                need += 1 + (end - start) / seconds
        return need + min(0.99, sum(end - start for start, end in lesser) / seconds)

    def _notices(self) -> list[str]:
        if self.labels is None:
            return ["There are no labels yet. You can watch and mark now. For progress and findings: topawr relabel"]
        notices = [] if self._signal.verdict == "follows_task" else [f"{self._signal.meaning} {self._signal.advice}"]
        if unlabelled := self.episodes.keys() - self.now.keys():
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
                spans = spans_of(taken)
                found["take_overs"] = [[first / episode.fps, stop / episode.fps] for first, stop in spans]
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
