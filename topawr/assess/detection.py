"""Ranks episodes by how done they look, calls successes where outcomes give a threshold, and finds idle stretches."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from topawr.assess.curves import curves_of, is_share
from topawr.assess.idle import Idle, idle_stretches
from topawr.assess.signal import means_nothing, signal_of
from topawr.assess.success import roc_auc, success_scores
from topawr.assess.weighting.advantage import Curve
from topawr.data.choose import as_ranges
from topawr.labels.file import Labels
from topawr.labels.measurement import FINISHED, GIVEN_WEIGHT, STILL
from topawr.support.arrays import Array

_WORST_SHARE = 0.2
# Shares of the task: an ending below the first is unfinished, if the reward gives another episode the second.
_SHORT, _DONE = 0.5, 0.8
_LISTED = 5


@dataclass(frozen=True)
class Ranked:
    episode: int
    task: str
    scores: dict[str, float | None]
    # As it was given: 1 is success.
    outcome: float | None
    # The reward's call. None without a threshold for this task.
    success: bool | None


@dataclass(frozen=True)
class Detection:
    # The score that ranks and decides.
    score: str
    # The worst first, each against its own task's median.
    ranking: list[Ranked]
    thresholds: dict[str, float]
    # Each known episode judged by a threshold fitted without it, and how many there were.
    held_out_auc: float | None
    held_out_accuracy: float | None
    held_out: int
    # Those known or called to be no success; for a task with no threshold, also its lowest fifth, unless the
    # reward says itself which episodes finished.
    worst: list[int]
    # All the dataset's other episodes, whether they were scored or not.
    others: list[int]
    # The longest first.
    idle: list[Idle]
    # Those of the worst for which there is evidence that they failed. Only they are offered for deletion.
    failed: list[int]
    # Whether the reward itself can tell a finished episode from one that is not.
    can_tell: bool = False

    def headline(self) -> list[str]:
        """One line on which episodes failed."""
        if self.failed:
            return [f"Episodes that failed, or seem to: {as_ranges(self.failed)}. Watch them in topawr review."]
        return self.summary(brief=True).splitlines()[:1]

    def summary(self, brief: bool = False) -> str:
        """`brief` leaves out the ranking and the idle stretches, for a reader who gets findings."""
        if self.thresholds:
            calls = [each.success for each in self.ranking if each.success is not None]
            lines = [
                f"Going by the outcomes that are known, {sum(calls)} of {len(calls)} episodes look like successes."
            ]
            lines.append(
                "  To test that, I need to know 2 successes and 2 failures of one task."
                if self.held_out_auc is None
                else f"  Tested on {self.held_out} known episodes, each left out in turn: "
                f"{self.held_out_accuracy:.0%} right, ROC-AUC {self.held_out_auc:.2f}."
            )
        elif self.failed:
            lines = []
        elif self.can_tell:
            lines = ["I found no sign that an episode failed. If you know of one that did, mark it in topawr review."]
        else:
            lines = ["I cannot tell which episodes failed. Mark a good and a bad one in topawr review."]
        if self.failed:
            kept = sorted({*self.worst, *self.others} - set(self.failed))
            lines.append(
                f"Episodes that failed, or seem to: {as_ranges(self.failed)}. Watch them before you delete any."
            )
            lines.append(f'  To delete them, with lerobot-edit-dataset: --operation.episode_indices "{self.failed}"')
            if kept:
                lines.append(f'  To train on the others, with lerobot-train: --dataset.episodes "{kept}"')
        if not brief and (lowest := set(self.worst) - set(self.failed)):
            lines.append(f"  Lowest scores: episodes {as_ranges(lowest)}. They are worth a look, but may be fine.")
        if self.idle and not brief:
            spans = [f"episode {x.episode} at {x.start:.1f}-{x.end:.1f} s" for x in self.idle[:_LISTED]]
            more = f", and {len(self.idle) - _LISTED} more" if len(self.idle) > _LISTED else ""
            lines.append(f"  Idle stretches: {', '.join(spans)}{more}.")
        return "\n".join(lines)


def detect(labels: Labels, outcomes: Mapping[int, float], rates: Mapping[int, float]) -> Detection:
    """`rates` has each of the dataset's episodes' frames a second. Each task has its own threshold."""
    indices, scores = list(labels.measurements), success_scores(labels)
    name, values = next(iter(scores.items()))
    trusted, places = not means_nothing(labels, signal_of(labels)), defaultdict(list)
    for place, measurement in enumerate(labels.measurements.values()):
        places[measurement.task].append(place)
    thresholds: dict[str, float] = {}
    margins, truths, rows = [], [], []
    curves = curves_of(labels)
    failed = {index for index in rates if outcomes.get(index, 1) < 1}  # whether they were scored or not
    failed |= _unfinished(labels, curves) - outcomes.keys() if trusted else set()
    worst = set(failed)
    endings = {index: each.notes[FINISHED] for index, each in labels.measurements.items() if FINISHED in each.notes}
    can_tell = trusted and any(ending is not None for ending in endings.values())
    for task, own in places.items():
        known = [place for place in own if indices[place] in outcomes]
        good = np.array([outcomes[indices[place]] == 1 for place in known], bool)
        threshold = _threshold(values[known], good)
        if threshold is not None and values[known][good].mean() <= threshold:  # the score points the wrong way
            threshold = None
        if min(good.sum(), (~good).sum()) >= 2:
            left_out = [(np.delete(values[known], n), np.delete(good, n)) for n in range(len(known))]
            margins += (values[known] - [_threshold(*rest) for rest in left_out]).tolist()
            truths += good.tolist()
        median, lowest = np.median(values[own]), sorted(own, key=values.__getitem__)[: round(len(own) * _WORST_SHARE)]
        for place in own:
            success = None if threshold is None else bool(values[place] >= threshold)
            every = {key: None if np.isnan(x[place]) else float(x[place]) for key, x in scores.items()}
            ranked = Ranked(indices[place], task, every, outcomes.get(indices[place]), success)
            rows.append((values[place] - median, ranked))
            is_low = trusted and not endings and place in lowest and values[place] < median
            called_bad = is_low if success is None else not success
            if called_bad and ranked.outcome is None:
                worst.add(ranked.episode)
                if trusted and success is False and not endings.get(ranked.episode):
                    failed.add(ranked.episode)
        thresholds |= {} if threshold is None else {task: threshold}
    ranking = [ranked for _, ranked in sorted(rows, key=lambda row: row[0])]
    accuracy = float(np.mean((np.array(margins) >= 0) == truths)) if truths else None
    still = {index: each.notes[STILL] for index, each in labels.measurements.items() if STILL in each.notes}
    idle = idle_stretches(curves, rates, still) if trusted and labels.progress_from != GIVEN_WEIGHT else []
    held_out = roc_auc(margins, truths), accuracy, len(truths)
    return Detection(
        name,
        ranking,
        thresholds,
        *held_out,
        sorted(worst),
        sorted(rates.keys() - worst),
        idle,
        sorted(failed),
        can_tell,
    )


def _unfinished(labels: Labels, curves: Mapping[int, Curve]) -> set[int]:
    """By the reward's own word, or else by an ending far short of where the task's best episode got."""
    best: dict[str, float] = defaultdict(float)
    for curve in curves.values() if is_share(list(labels.measurements.values()), labels.progress_from) else ():
        best[curve.task] = max(best[curve.task], curve.progress[-1])
    short = {index for index, curve in curves.items() if curve.progress[-1] < _SHORT and best[curve.task] >= _DONE}
    return {
        index for index, each in labels.measurements.items() if each.notes.get(FINISHED, index not in short) is False
    }


def _threshold(scores: Array, good: np.ndarray) -> float | None:
    """Midway between the two means, which a few outcomes can fix."""
    return float(scores[good].mean() + scores[~good].mean()) / 2 if good.any() and not good.all() else None
