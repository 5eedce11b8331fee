"""The wording audit (after ROBORMBENCH, 2026): the same frames, and the task in other words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topawr.rewards.wordings import KINDS

BOUNDARY = (
    "A score is 1 + 4p, with p the final P(True) against P(False), or the final progress. Rounded, 2 or less is "
    "failure and 4 or more success; a 3 is excluded from crossings and flips."
)


@dataclass(frozen=True)
class Reworded:
    """One episode."""

    task: str
    # From 1 to 5: the task's own wording, and each other one with its kind.
    original: float
    others: list[tuple[str, float]]
    # From 1 to 5, if it is known.
    label: float | None = None


@dataclass(frozen=True)
class WordingMetrics:
    kind: str
    episodes: int
    # The task's own wording included; and how many of them were a 3.
    scores: int
    excluded: int
    # The share of episodes with both verdicts among their wordings. None if none has two verdicts to compare.
    crossing_rate: float | None
    # The share of wordings whose verdict is the opposite of the original's, where both have one.
    flip_rate: float | None
    # Mean |wording-averaged score − label|.
    mean_error: float | None
    # The best episode's label, less that of the one which a wording picks from its task's.
    selection_regret: float | None


def on_scale(share: float) -> float:
    return 1 + 4 * float(np.clip(share, 0, 1))


def wording_metrics(episodes: Sequence[Reworded]) -> list[WordingMetrics]:
    """For each kind that there is, then for all together."""
    present = [
        kind for kind in KINDS if any(its_kind == kind for episode in episodes for its_kind, _ in episode.others)
    ]
    return [_metrics(episodes, kind) for kind in [*present, *["all"] * (len(present) > 1)]]


def _verdicts(scores: Sequence[float]) -> np.ndarray:
    return (np.array(scores) >= 3.5).astype(int) - (np.array(scores) < 2.5)


def _selection_regrets(labelled: Sequence[tuple[Reworded, list[float]]]) -> list[float]:
    """One for each wording of each task whose episodes differ in their labels."""
    regrets = []
    for task in dict.fromkeys(episode.task for episode, _ in labelled):
        peers = [(episode.label, scores[1:]) for episode, scores in labelled if episode.task == task]
        width = max(len(scores) for _, scores in peers)
        labels, table = (np.array(x) for x in zip(*(peer for peer in peers if len(peer[1]) == width), strict=True))
        if np.ptp(labels) > 0:
            regrets += [labels.max() - labels[column == column.max()].mean() for column in table.T]
    return regrets


def _metrics(episodes: Sequence[Reworded], kind: str) -> WordingMetrics:
    rows = []
    for episode in episodes:
        if others := [score for its_kind, score in episode.others if kind in (its_kind, "all")]:
            rows.append((episode, [episode.original, *others]))
    verdicts = [_verdicts(scores) for _, scores in rows]
    flips = [other != row[0] for row in verdicts for other in row[1:] if other and row[0]]
    labelled = [(episode, scores) for episode, scores in rows if episode.label is not None]
    comparable = any(np.count_nonzero(row) > 1 for row in verdicts)
    return WordingMetrics(
        kind=kind,
        episodes=len(rows),
        scores=sum(map(len, verdicts)),
        excluded=sum(int((row == 0).sum()) for row in verdicts),
        crossing_rate=_mean([row.max() > 0 > row.min() for row in verdicts if comparable]),
        flip_rate=_mean(flips),
        mean_error=_mean([abs(np.mean(scores) - (episode.label or 0)) for episode, scores in labelled]),
        selection_regret=_mean(_selection_regrets(labelled)),
    )


def _mean(values: Sequence) -> float | None:
    return float(np.mean(values)) if values else None
