"""Labels datasets with a reward of any kind."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from topawr.assess.curves import progress_curves
from topawr.assess.signal import check_signal
from topawr.data.joints import joint_features
from topawr.labelling.fit import label_by_fitting
from topawr.labelling.job import Job, Labelling
from topawr.labelling.measure import Labeller
from topawr.labelling.scores import label_from_scores
from topawr.labelling.sizing import stepping_down
from topawr.labels.measurement import Key
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.registry import Reward
from topawr.rewards.scorer import Scorer
from topawr.support.console import warn
from topawr.support.errors import TopawrError

# From fewer episodes, the fitted reward cannot tell a failure.
_FEWEST_FOR_A_WITNESS = 10


def label(reward: Reward, jobs: Sequence[Job], seed: int = 0, check: bool = True, audit: bool = False) -> Labelling:
    """What the first job gave. Only a reward that fits takes more than one."""
    return stepping_down(reward.scorer, lambda: _label(reward, jobs, seed, check, audit))


def _label(reward: Reward, jobs: Sequence[Job], seed: int, check: bool, audit: bool) -> Labelling:
    labeller = Labeller(reward.scorer, check, audit) if reward.scorer else None
    if reward.fitter:
        hints = _hints(labeller, jobs) if labeller else {}
        return label_by_fitting(reward.fitter, jobs, hints, seed, check, audit, reward.stored)[0]
    (job,) = jobs
    return labeller.label(job) if labeller else label_from_scores(job, reward.scores)


def with_witness(job: Job, device: str | None, seed: int) -> Job:
    """A VLM alone tells real failures poorly. So the fitted reward measures the episodes too, in a file of its own."""
    if not joint_features(job.dataset) or len(job.chosen) < _FEWEST_FOR_A_WITNESS:
        return job
    fitter = FittedReward(device)
    beside = replace(job, path=job.path.with_stem(f"{job.path.stem}-{fitter.name}"), own=job.selected)
    try:
        label_by_fitting(fitter, [beside], {}, seed, check=True, audit=False)
    except TopawrError as error:
        warn(f"The fitted reward cannot serve as a second witness, so fewer flaws are found. {error.cause}")
        return job
    return replace(job, witness=beside.path.name)


def scorer_path(scorer: Scorer, path: Path) -> Path:
    """Where a VLM that only gives hints keeps its own labels."""
    return path.with_stem(f"{path.stem}-{scorer.method.name}")


def _hints(labeller: Labeller, jobs: Sequence[Job]) -> dict[Key, float]:
    """A VLM's success scores, unless it fails the signal check. Its labels are kept beside the job's."""
    progress_from = labeller.scorer.progress_from
    beside = [replace(job, path=scorer_path(labeller.scorer, job.path), checks_recording=False) for job in jobs]
    results = [labeller.label(job) for job in beside]
    measurements = [each for result in results for each in result.labels.measurements.values()]
    if labeller.check and (signal := check_signal(measurements, progress_from)).verdict != "follows_task":
        warn(f"The VLM did not pass the signal check ({signal.verdict}), so its scores are not used. {signal.meaning}")
        return {}
    curves = progress_curves(measurements, progress_from)
    return {each.key: curve.final_gain for each, curve in zip(measurements, curves, strict=True)}
