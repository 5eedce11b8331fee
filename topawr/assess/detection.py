"""An assessment's outcomes as `relabel` and the audit report them, with the episodes ranked by how done they look."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from topawr.assess.assessment import Assessment
from topawr.assess.success import roc_auc, success_scores
from topawr.data.choose import as_ranges
from topawr.labels.file import Labels
from topawr.labels.measurement import FINISHED

_WORST_SHARE = 0.2
_LISTED = 5


@dataclass(frozen=True)
class Idle:
    episode: int
    # Seconds.
    start: float
    end: float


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
    # Those of the worst that surely failed. Only they leave training, and are offered for deletion.
    failed: list[int]
    # Whether the reward itself can tell a finished episode from one that is not.
    can_tell: bool = False
    # Those that may have failed. They are kept until the user says so.
    in_doubt: list[int] = field(default_factory=list)

    def among(self, episodes: Collection[int], known: Mapping[int, float]) -> "Detection":
        """With the dataset's other episodes, which have no score."""
        failed = sorted({*self.failed, *(index for index in episodes if known.get(index, 1) < 1)})
        worst = sorted({*self.worst, *failed})
        return replace(self, failed=failed, worst=worst, others=sorted(set(episodes) - set(worst)))

    def headline(self) -> list[str]:
        """One line on which episodes failed."""
        parts = [f"Episodes that failed: {as_ranges(self.failed)}."] if self.failed else []
        if self.in_doubt:
            parts.append(
                f"Episodes that may have failed: {as_ranges(self.in_doubt)}. They stay until you mark them bad."
            )
        return [" ".join([*parts, "Watch them in topawr review."])] if parts else self.summary(True).splitlines()[:1]

    def summary(self, brief: bool = False) -> str:
        """`brief` leaves out the ranking and the idle stretches, for a reader who gets findings."""
        if self.thresholds:
            calls = [each.success for each in self.ranking if each.success is not None]
            lines = [
                f"Going by the outcomes that are known, {sum(calls)} of {len(calls)} episodes look like successes."
            ]
            lines.append(
                f"  Tested on {self.held_out} known episodes, each left out in turn: "
                f"{self.held_out_accuracy:.0%} right, ROC-AUC {self.held_out_auc:.2f}."
            )
        elif self.failed or self.in_doubt:
            lines = []
        elif self.can_tell:
            lines = ["I found no sign that an episode failed. If you know of one that did, mark it in topawr review."]
        else:
            lines = ["I cannot tell which episodes failed. Mark the bad ones in topawr review."]
        if self.failed:
            kept = sorted({*self.worst, *self.others} - set(self.failed))
            lines.append(f"Episodes that failed: {as_ranges(self.failed)}. Watch them before you delete any.")
            lines.append(f'  To delete them, with lerobot-edit-dataset: --operation.episode_indices "{self.failed}"')
            if kept:
                lines.append(f'  To train on the others, with lerobot-train: --dataset.episodes "{kept}"')
        if self.in_doubt:
            lines.append(
                f"Episodes that may have failed, and are kept: {as_ranges(self.in_doubt)}. Watch and mark them."
            )
        if not brief and (lowest := set(self.worst) - {*self.failed, *self.in_doubt}):
            lines.append(f"  Lowest scores: episodes {as_ranges(lowest)}. They are worth a look, but may be fine.")
        if self.idle and not brief:
            spans = [f"episode {x.episode} at {x.start:.1f}-{x.end:.1f} s" for x in self.idle[:_LISTED]]
            more = f", and {len(self.idle) - _LISTED} more" if len(self.idle) > _LISTED else ""
            lines.append(f"  Idle stretches: {', '.join(spans)}{more}.")
        return "\n".join(lines)


def detection_of(assessment: Assessment, labels: Labels) -> Detection:
    scores = success_scores(labels)
    name, places = next(iter(scores)), {measurement: n for n, measurement in enumerate(labels.measurements.values())}
    # A score that points the wrong way calls nothing.
    thresholds = {task: each.score for task, each in assessment.thresholds.items() if each.points_up}
    by_task, takes = defaultdict(list), [each.take for each in assessment.episodes.values()]
    for take in takes:
        if take.measurement:
            place = places[take.measurement]
            every = {key: None if np.isnan(values[place]) else float(values[place]) for key, values in scores.items()}
            success = bool(scores[name][place] >= thresholds[take.task]) if take.task in thresholds else None
            by_task[take.task].append((scores[name][place], Ranked(take.index, take.task, every, take.known, success)))

    has_meaning = bool(assessment.trust and not assessment.trust.means_nothing)
    endings = [take.notes[FINISHED] for take in takes if FINISHED in take.notes]
    failed, in_doubt = assessment.with_outcome("failure"), assessment.with_outcome("in doubt")
    worst, rows = {*failed, *in_doubt}, []
    for scored in by_task.values():
        scored.sort(key=lambda pair: pair[0])
        median = np.median([score for score, _ in scored])
        for rank, (score, ranked) in enumerate(scored):
            rows.append((score - median, ranked))
            is_low = has_meaning and not endings and rank < round(len(scored) * _WORST_SHARE) and score < median
            if ranked.outcome is None and (is_low if ranked.success is None else not ranked.success):
                worst.add(ranked.episode)

    margins = [margin for each in assessment.thresholds.values() for margin in each.margins]
    successes = [success for each in assessment.thresholds.values() for success in each.successes]
    return Detection(
        score=name,
        ranking=[ranked for _, ranked in sorted(rows, key=lambda row: row[0])],
        thresholds=thresholds,
        held_out_auc=roc_auc(margins, successes),
        held_out_accuracy=float(np.mean((np.array(margins) >= 0) == successes)) if successes else None,
        held_out=len(successes),
        worst=sorted(worst),
        others=sorted(assessment.episodes.keys() - worst),
        idle=_idle(assessment),
        failed=failed,
        can_tell=assessment.sees_object and any(x is not None for x in endings),
        in_doubt=in_doubt,
    )


def _idle(assessment: Assessment) -> list[Idle]:
    findings = [finding for finding in assessment.standing if finding.kind == "idle"]
    found = [Idle(finding.episode, *finding.seconds) for finding in findings if finding.seconds]
    return sorted(found, key=lambda idle: idle.start - idle.end)
