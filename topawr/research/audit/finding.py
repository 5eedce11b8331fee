"""Everything that the audit finds about one reward on one dataset. It is arithmetic on stored measurements."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topawr.assess.assessment import assess
from topawr.assess.curves import curves_of
from topawr.assess.detection import Detection, detection_of
from topawr.assess.facts import stored_facts
from topawr.assess.signal import Signal, control_curves, gains_of, leads_of, mean_curve, signal_of
from topawr.assess.success import roc_auc, success_scores
from topawr.data.choose import Skipped
from topawr.data.dataset import Dataset
from topawr.labels.file import Labels
from topawr.labels.match import Labelled
from topawr.labels.outcomes import Outcomes
from topawr.labels.readings import REAL, reading, voc
from topawr.research.audit import wording
from topawr.research.statistics import Mean, kendall_tau_a, mean_of
from topawr.rewards.sampling import spread
from topawr.sim.truth import read_truth
from topawr.support.arrays import Array

_PAPER_PREFIXES = 15


@dataclass(frozen=True)
class RewardAudit:
    dataset: str
    simulated: bool
    reward: str
    model: str
    # The Hub's commit or a hash of the model's files, and a hash of the compressed frames and of which were shown.
    model_hash: str
    frames_hash: str
    labels: Path
    episodes: int
    missing: list[Skipped]
    signal: Signal
    # For the real video and each control. The lead is the real video's gain less that control's, paired by episode.
    voc: dict[str, Mean]
    gain: dict[str, Mean]
    lead: dict[str, Mean]
    # The mean curve from start to end, less its first value.
    curves: dict[str, list[float]]
    # Against the known outcomes, of which there are so many.
    outcomes: int
    kendall_tau: float | None
    roc_auc: dict[str, float | None]
    # Mean absolute error against the simulator's true progress, in points of 100.
    progress_error: Mean | None
    # For an episode with all its controls and wordings, loading aside.
    seconds: float | None
    wordings: list[wording.WordingMetrics]
    # The model that wrote the wordings, unless the user did or has checked them.
    wordings_by: str | None
    detection: Detection


def audit_reward(
    dataset: Dataset,
    reward: str,
    path: Path,
    labels: Labels,
    outcomes: Mapping[int, float],
    paper: bool = False,
    wordings_by: str | None = None,
) -> RewardAudit:
    measurements = list(labels.measurements.values())
    real = {REAL: {n: reading(m, labels.progress_from) for n, m in enumerate(measurements)}}
    curves = control_curves(measurements, labels.progress_from) or real
    gains = gains_of(curves)
    thin = _paper_prefixes if paper else np.asarray

    known = np.array([index in outcomes for index in labels.measurements])
    grades = np.array([outcomes[index] for index in labels.measurements if index in outcomes])
    tasks = [m.task for index, m in labels.measurements.items() if index in outcomes]
    scores = {name: x[known] for name, x in success_scores(labels).items() if not np.isnan(x).any()}
    truth = {index: np.array(row["progress"]) for index, row in read_truth(dataset.root).items()}
    dense = {index: curve.progress for index, curve in curves_of(labels).items() if index in truth}
    errors = [100 * np.abs(x - truth[index]).mean() for index, x in dense.items() if len(x) == len(truth[index])]
    seconds = [m.notes["seconds"] for m in measurements if "seconds" in m.notes]
    shown = repr([(m.fingerprint, m.anchors.tolist()) for m in measurements])
    facts = stored_facts(dataset.episodes, Labelled(path, labels, labels.measurements))
    return RewardAudit(
        dataset=dataset.repo_id,
        simulated=dataset.simulated,
        reward=reward,
        model=labels.settings.model,
        model_hash=labels.settings.revision,
        frames_hash=hashlib.sha256(shown.encode()).hexdigest()[:16],
        labels=path,
        episodes=len(measurements),
        missing=[Skipped(index, reason) for index, reason in labels.missing.items()],
        signal=signal_of(labels),
        voc={name: mean_of([voc(thin(curve)) for curve in by_episode.values()]) for name, by_episode in curves.items()},
        gain={name: mean_of(list(by_episode.values())) for name, by_episode in gains.items()},
        lead={name: mean_of(lead.tolist()) for name, lead in leads_of(gains).items()},
        curves={name: mean_curve(list(by_episode.values())) for name, by_episode in curves.items()},
        outcomes=len(grades),
        kendall_tau=kendall_tau_a(next(iter(scores.values())), grades, tasks),
        roc_auc={name: roc_auc(values, grades == 1) for name, values in scores.items()},
        progress_error=mean_of(errors) if errors else None,
        seconds=float(np.mean(seconds)) if seconds else None,
        wordings=wording.wording_metrics(_scored(labels, outcomes)),
        wordings_by=wordings_by,
        detection=detection_of(assess(facts.with_outcomes(Outcomes(outcomes))), labels),
    )


def _paper_prefixes(curve: Array) -> Array:
    return curve[spread(len(curve), _PAPER_PREFIXES)]


def _scored(labels: Labels, outcomes: Mapping[int, float]) -> list[wording.Reworded]:
    episodes = []
    for index, measurement in labels.measurements.items():
        if "wording_scores" in measurement.notes:
            original, *others = measurement.notes["wording_scores"]
            kinds = [given["kind"] for given in labels.settings.options["wordings"][measurement.task]]
            scores = [(kind, wording.on_scale(x)) for kind, x in zip(kinds, others, strict=True) if x is not None]
            label = wording.on_scale(outcomes[index]) if index in outcomes else None
            episodes.append(wording.Reworded(measurement.task, wording.on_scale(original), scores, label))
    return episodes
