"""How the audited rewards stand on a benchmark: its metrics beside our controls and the published figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topawr.labels.readings import FROZEN, OTHER_TASK, REAL, REVERSED
from topawr.research.audit.benchmarks.catalog import Benchmark
from topawr.research.audit.benchmarks.metrics import CLOCK, Measured

VIDEOS = (REAL, FROZEN, REVERSED, OTHER_TASK, CLOCK)


@dataclass(frozen=True)
class Score:
    reward: str
    metric: str
    lower_is_better: bool
    datasets: int
    episodes: int
    # For each of VIDEOS, the mean over the datasets. None where it cannot be measured.
    values: dict[str, float | None]

    @property
    def unbeaten(self) -> list[str]:
        """The controls that do at least as well as the real videos."""
        real, sign = self.values[REAL], -1 if self.lower_is_better else 1
        others = {name: x for name, x in self.values.items() if name != REAL and x is not None}
        return [name for name, x in others.items() if real is not None and sign * (x - real) > -1e-9]


@dataclass(frozen=True)
class Standing:
    title: str
    paper: str
    scores: list[Score]
    # By metric, and by the reward's name in the paper. These are the paper's figures: none was measured here.
    published: dict[str, dict[str, float]]
    published_episodes: int | None
    caveat: str


def standing(benchmark: Benchmark, measured: Sequence[Measured]) -> Standing:
    by_reward = defaultdict(list)
    for dataset in measured:
        by_reward[dataset.audit.reward].append(dataset)
    scores = []
    for metric in benchmark.metrics:
        for reward, datasets in by_reward.items():
            found = {
                video: [x for dataset in datasets if (x := metric.measure(dataset, video)) is not None]
                for video in VIDEOS
            }
            values = {video: float(np.mean(x)) if x else None for video, x in found.items()}
            episodes = sum(dataset.audit.episodes for dataset in datasets)
            scores.append(Score(reward, metric.name, metric.lower_is_better, len(datasets), episodes, values))
    published = {metric.name: dict(metric.published) for metric in benchmark.metrics if metric.published}
    return Standing(benchmark.title, benchmark.paper, scores, published, benchmark.episodes, benchmark.caveat)
