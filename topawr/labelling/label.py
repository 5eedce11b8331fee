"""Labels datasets with a reward, and with a second one where a VLM and the fitted reward work together."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from topawr.assess.curves import progress_curves
from topawr.assess.signal import check_signal
from topawr.data.joints import joint_features
from topawr.labelling.job import Job, Labelling
from topawr.labelling.measure import Labeller
from topawr.labelling.sizing import stepping_down
from topawr.labels.file import read_labels
from topawr.labels.measurement import Key
from topawr.rewards.fitted.model import ENOUGH_EPISODES
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.registry import scorer_of
from topawr.rewards.reward import Reward
from topawr.rewards.scorer import Scorer
from topawr.support.console import warn
from topawr.support.errors import TopawrError


def label(
    reward: Reward, jobs: Sequence[Job], seed: int = 0, check: bool = True, audit: bool = False
) -> list[Labelling]:
    """A reward that learns fits one model to all the jobs."""
    for job in jobs:
        if job.path.exists():
            read_labels(job.path)  # a file that is not ours is refused before the work, not after
    scorer = scorer_of(reward)
    if scorer and reward.learns:
        hints = _hints(scorer, jobs, check, audit)
        jobs = [replace(job, hints=hints) for job in jobs]
    clips, started = [clip for job in jobs for clip in job.chosen.values()], time.monotonic()
    reward.fit(clips, seed)
    labeller = Labeller(reward, (time.monotonic() - started) / len(clips), check, audit)
    return stepping_down(scorer, lambda: [labeller.label(job) for job in jobs])


def beside(path: Path, second: Reward) -> Path:
    """Where a second reward keeps its own labels."""
    return path.with_stem(f"{path.stem}-{second.name}")


def with_witness(job: Job, device: str | None, seed: int, stored: Path | None = None) -> Job:
    """A VLM alone tells real failures poorly. So the fitted reward measures the episodes too, in a file of its own.

    Rollouts take the `stored` model of their demonstrations' witness. Those have tested it, so they need no controls.
    """
    witness, whole = FittedReward(device, stored), _with_earlier_episodes(job)
    if not stored and (not joint_features(job.dataset) or len(whole.chosen) < ENOUGH_EPISODES):
        return job
    path = beside(job.path, witness)
    try:
        label(witness, [replace(whole, path=path)], seed, check=not stored)
    except TopawrError as error:
        warn(f"The fitted reward cannot serve as a second witness, so fewer flaws are found. {error.cause}")
        return job
    return replace(job, witness=path.name)


def _with_earlier_episodes(job: Job) -> Job:
    """All that the label file will hold: those of every shard, and those that earlier runs have labelled."""
    earlier = read_labels(job.path).by_key if job.path.exists() else {}
    job = job.covering(earlier.values())
    indices = sorted({*job.selected, *(index for index, clip in job.clips.items() if clip.key in earlier)})
    return replace(job, selected=indices, shard=indices)


def _hints(scorer: Scorer, jobs: Sequence[Job], check: bool, audit: bool) -> dict[Key, float]:
    """A VLM's success scores, unless it fails the signal check."""
    of_the_vlm = [replace(job, path=beside(job.path, scorer), checks_recording=False) for job in jobs]
    results = label(scorer, of_the_vlm, check=check, audit=audit)
    measurements = [measurement for result in results for measurement in result.labels.measurements.values()]
    if check and (signal := check_signal(measurements, scorer.progress_from)).verdict != "follows_task":
        warn(f"The VLM did not pass the signal check ({signal.verdict}), so its scores are not used. {signal.meaning}")
        return {}
    curves = progress_curves(measurements, scorer.progress_from)
    return {measurement.key: curve.final_gain for measurement, curve in zip(measurements, curves, strict=True)}
