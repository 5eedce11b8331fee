"""`assess` decides everything about every episode. Training, the export and the pages only read its answer."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from topawr.assess.curves import curves_together
from topawr.assess.evidence import with_evidence
from topawr.assess.facts import Facts
from topawr.assess.flaws.flaw import Flaw, Found
from topawr.assess.flaws.registry import FLAWS
from topawr.assess.outcome import Outcome, Threshold, fit_threshold, outcomes_of
from topawr.assess.pieces import KEPT, Reasons, cut_up, reasons_of
from topawr.assess.success import success_scores
from topawr.assess.takes import Take, Task, by_task
from topawr.assess.trust import Trust, trust_of
from topawr.assess.weighting.methods import PRUNE, Weighting, effective_sample_size
from topawr.assess.weights import weigh
from topawr.labels.file import PREVIEW_HORIZON
from topawr.labels.findings import Finding
from topawr.labels.marks import NO_MARK
from topawr.labels.measurement import Measurement
from topawr.support.arrays import Array, Spans


@dataclass(frozen=True)
class Assessed:
    """One episode."""

    take: Take
    outcome: Outcome
    # The frames that training sees and the export keeps, in order. An action chunk ends with its piece.
    pieces: list[Spans]
    # For each frame: why it is removed, and why it would be if that were sure.
    reasons: Reasons
    doubts: Reasons
    weights: Array
    # Dismissed or not, by time; and those of them that remove frames.
    findings: list[Finding]
    removing: list[Finding]

    @property
    def standing(self) -> list[Finding]:
        return [finding for finding in self.findings if not self.take.mark.dismisses(finding)]


@dataclass(frozen=True)
class Assessment:
    """One dataset."""

    # By episode index.
    episodes: dict[int, Assessed]
    # Of the labels' own reward. None without labels.
    trust: Trust | None
    # Whether a reward that is believed can tell a failure.
    sees_object: bool
    # By task.
    thresholds: dict[str, Threshold]
    # The action chunk that the weights are for, in frames.
    horizon: int

    @property
    def weights(self) -> Array:
        return np.concatenate([each.weights for each in self.episodes.values()])

    @property
    def effective_sample_size(self) -> float:
        return effective_sample_size(self.weights)

    @property
    def standing(self) -> list[Finding]:
        return [finding for each in self.episodes.values() for finding in each.standing]

    def with_outcome(self, outcome: Outcome) -> list[int]:
        return [index for index, each in self.episodes.items() if each.outcome == outcome]


def assess(facts: Facts, keep: Collection[str] = ()) -> Assessment:
    """With the default weighting. `keep` names flaws to pass over, by their reason."""
    return assess_together([facts], Weighting(), facts.labels.horizon if facts.labels else PREVIEW_HORIZON, keep)[0]


def assess_together(
    datasets: Sequence[Facts], weighting: Weighting, horizon: int, keep: Collection[str] = ()
) -> list[Assessment]:
    """For datasets that train one policy, whose action chunk is `horizon` frames."""
    files = [facts.labels for facts in datasets if facts.labels]
    trust = trust_of(files) if files else None
    by_dataset, scores = _takes(datasets)
    by_dataset, sees_object = with_evidence(by_dataset, [facts.witness for facts in datasets], trust)
    takes = [take for own in by_dataset for take in own]
    tasks = {name: Task(own, sees_object) for name, own in by_task(takes).items()}

    thresholds = {}
    outcomes: dict[Take, Outcome] = {}
    for name, task in tasks.items():
        scored = {take: scores[take.measurement] for take in task.takes if take.measurement}
        if threshold := fit_threshold(scored):
            thresholds[name] = threshold
        outcomes |= outcomes_of(task, scored, threshold)
    flaws: dict[Take, list[tuple[Flaw, Found]]] = defaultdict(list)
    for flaw in FLAWS:
        for task in [Task(takes, sees_object)] if flaw.always else tasks.values():
            for found in flaw.find(task, {take: outcomes[take] for take in task.takes}):
                flaws[found.take].append((flaw, found))

    prunes = weighting.resolved().method == PRUNE
    episodes = {take: _assessed(take, outcomes[take], flaws[take], prunes, keep) for take in takes}
    kept = {take: each.reasons == KEPT for take, each in episodes.items()}
    is_noise = bool(trust and trust.means_nothing and files[0].settings.is_fitted)
    weights = weigh([task.takes for task in tasks.values()], kept, horizon, weighting, is_noise)
    episodes = {take: replace(each, weights=weights[take]) for take, each in episodes.items()}
    return [
        Assessment({take.index: episodes[take] for take in own}, trust, sees_object, thresholds, horizon)
        for own in by_dataset
    ]


def _takes(datasets: Sequence[Facts]) -> tuple[list[list[Take]], dict[Measurement, float]]:
    """Each dataset's episodes with their marks and curves, and the success score of each measurement."""
    curves = curves_together([facts.labels for facts in datasets if facts.labels])
    by_dataset, scores = [], dict[Measurement, float]()
    for place, facts in enumerate(datasets):
        takes = [replace(take, dataset=place, mark=facts.marks.get(take.index, NO_MARK)) for take in facts.takes]
        by_dataset.append([replace(x, curve=curves[x.measurement]) if x.measurement else x for x in takes])
        if facts.labels:
            preferred = next(iter(success_scores(facts.labels).values()))
            scores |= zip(facts.labels.measurements.values(), preferred.tolist(), strict=True)
    return by_dataset, scores


def _assessed(
    take: Take, outcome: Outcome, flaws: Sequence[tuple[Flaw, Found]], prunes: bool, keep: Collection[str]
) -> Assessed:
    """Without its weights, which depend on the other episodes."""
    prunes = prunes and not (take.curve and take.curve.weight is not None)  # another program's weights stay as they are
    heeded = [(flaw, found) for flaw, found in flaws if (prunes or flaw.always) and flaw.reason not in keep]
    heeded = [(flaw, found) for flaw, found in heeded if not (found.finding and take.mark.dismisses(found.finding))]
    sure = [(flaw, found) for flaw, found in heeded if found.is_sure]
    pieces, reasons = cut_up(take, sure, prunes)
    doubts = reasons_of(take, [(flaw, found) for flaw, found in heeded if not found.is_sure])
    doubts[reasons != KEPT] = KEPT
    findings = dict.fromkeys([*take.findings, *(found.finding for _, found in flaws if found.finding)])
    return Assessed(
        take=take,
        outcome=outcome,
        pieces=pieces,
        reasons=reasons,
        doubts=doubts,
        weights=np.zeros(0),
        findings=sorted(findings, key=lambda finding: (finding.seconds or (), finding.kind)),
        removing=[found.finding for _, found in sure if found.finding],
    )
