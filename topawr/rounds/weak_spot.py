"""Where in the task a policy goes wrong, and so what to demonstrate next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topawr.assess.curves import progress_curves
from topawr.data.dataset import open_dataset
from topawr.data.interventions import interventions
from topawr.labels.file import read_labels
from topawr.labels.match import match
from topawr.support.arrays import Array
from topawr.trials.plan import Log

# Failures within this share of the task are at the same spot.
_WIDTH = 0.2


@dataclass(frozen=True)
class WeakSpot:
    # The trials that failed or needed help, and how many of them got no further than this spot.
    failures: int
    here: int
    # How much of the task is done there, from 0 to 1.
    progress: float
    # Where a demonstration passes it.
    episode: int
    second: float
    # The rubric's stage that most of them reached last, if they had no help and reached any.
    stage: str | None
    # Their starting positions, from 1.
    positions: list[int]

    def summary(self) -> str:
        if self.here < max(2, self.failures / 2):
            return "Its failures are spread over the task. Demonstrate the whole task, from more starting positions."
        after = f", after '{self.stage}'" if self.stage else ""
        return (
            f"{self.here} of {self.failures} failures begin with about {self.progress:.0%} of the task done{after}. "
            f"Record more of that part. To see it, watch episode {self.episode} of the demonstrations at "
            f"{self.second:.1f} s."
        )


def weak_spot(log: Log, rollouts: Path, rollout_labels: Path, demo_labels: Path) -> WeakSpot | None:
    """None if no recorded trial failed. A trial's spot is the most progress that it made without help."""
    dataset, labels = open_dataset(str(rollouts)), read_labels(demo_labels)
    episodes = {episode.index: episode for episode in dataset.episodes}
    measured = match(read_labels(rollout_labels), dataset.episodes).measurements
    failed = [trial for trial in log.trials if trial.episode in measured and not trial.succeeded]
    if not failed:
        return None
    indices = [trial.episode for trial in failed if trial.episode is not None]
    measurements = [*labels.measurements.values(), *(measured[index] for index in indices)]
    curves = [curve.earned - curve.earned[0] for curve in progress_curves(measurements, labels.progress_from)]
    demos, attempts = curves[: -len(failed)], curves[-len(failed) :]
    whole = max(float(np.quantile([curve[-1] for curve in demos], 0.8)), 1e-9)
    spots = []
    for index, curve in zip(indices, attempts, strict=True):
        helped = interventions(dataset, episodes[index])
        alone = curve[: helped.argmax() + 1] if helped is not None and helped.any() else curve
        spots.append(min(1.0, alone.max() / whole))
    is_here = densest(np.array(spots))
    here, spot = [trial for trial, own in zip(failed, is_here, strict=True) if own], np.median(np.array(spots)[is_here])
    index, example = _example(dict(zip(labels.measurements, demos, strict=True)), whole)
    stage, _ = Counter(0 if trial.interventions else trial.stage for trial in here).most_common(1)[0]
    return WeakSpot(
        failures=len(failed),
        here=len(here),
        progress=round(float(spot), 2),
        episode=index,
        second=round(float(np.argmax(example >= min(spot * whole, example.max()))) / dataset.fps, 1),
        stage=log.plan.conditions.rubric[stage - 1] if stage else None,
        positions=sorted(trial.position + 1 for trial in here),
    )


def densest(spots: Array) -> Sequence[bool]:
    """Which of the spots lie in the stretch of the task that holds the most."""
    is_inside = (spots >= spots[:, None]) & (spots <= spots[:, None] + _WIDTH)
    return is_inside[is_inside.sum(axis=1).argmax()].tolist()


def _example(demos: dict[int, Array], whole: float) -> tuple[int, Array]:
    """The demonstration that finishes with the least going back."""
    return min(demos.items(), key=lambda item: np.abs(np.diff(item[1])).sum() - item[1][-1] + abs(whole - item[1][-1]))
