"""Labels datasets with a reward of any kind."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from topawr.assess.curves import progress_curves
from topawr.assess.signal import check_signal
from topawr.labelling.fit import label_by_fitting
from topawr.labelling.job import Job, Labelled
from topawr.labelling.measure import Labeller
from topawr.labelling.scores import label_from_scores
from topawr.labelling.sizing import stepping_down
from topawr.labels.measurement import Key
from topawr.rewards.registry import Reward
from topawr.rewards.scorer import Scorer
from topawr.support.console import warn


def label(reward: Reward, jobs: Sequence[Job], seed: int = 0, check: bool = True, audit: bool = False) -> Labelled:
    """What the first job gave. Only a reward that fits takes more than one."""
    return stepping_down(reward.scorer, lambda: _label(reward, jobs, seed, check, audit))


def _label(reward: Reward, jobs: Sequence[Job], seed: int, check: bool, audit: bool) -> Labelled:
    labeller = Labeller(reward.scorer, check, audit) if reward.scorer else None
    if reward.fitter:
        hints = _hints(labeller, jobs) if labeller else {}
        return label_by_fitting(reward.fitter, jobs, hints, seed, check, audit, reward.stored)[0]
    (job,) = jobs
    return labeller.label(job) if labeller else label_from_scores(job, reward.scores)


def scorer_path(scorer: Scorer, path: Path) -> Path:
    """Where a VLM that only gives hints keeps its own labels."""
    return path.with_stem(f"{path.stem}-{scorer.method.name}")


def _hints(labeller: Labeller, jobs: Sequence[Job]) -> dict[Key, float]:
    """A VLM's success scores, unless it fails the signal check. Its labels are kept beside the job's."""
    progress_from = labeller.scorer.progress_from
    results = [labeller.label(replace(job, path=scorer_path(labeller.scorer, job.path))) for job in jobs]
    measurements = [each for result in results for each in result.labels.measurements.values()]
    if labeller.check and (signal := check_signal(measurements, progress_from)).verdict != "follows_task":
        warn(f"The VLM did not pass the signal check ({signal.verdict}), so its scores are not used. {signal.meaning}")
        return {}
    curves = progress_curves(measurements, progress_from)
    return {each.key: curve.final_gain for each, curve in zip(measurements, curves, strict=True)}
