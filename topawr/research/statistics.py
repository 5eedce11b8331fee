"""The audit's statistics. Each is None where the data cannot give it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


@dataclass(frozen=True)
class Mean:
    """Over episodes, with its 95% Student's t interval."""

    mean: float
    low: float | None
    high: float | None
    count: int

    def __str__(self) -> str:
        return f"{self.mean:z.2f}" + ("" if self.high is None else f" ±{self.high - self.mean:.2f}")


def mean_of(values: Sequence[float]) -> Mean:
    mean = float(np.mean(values))
    if len(values) < 2:
        return Mean(mean, None, None, len(values))
    reach = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Mean(mean, mean - reach, mean + reach, len(values))


def kendall_tau_a(scores: ArrayLike, outcomes: ArrayLike, tasks: Sequence[str]) -> float | None:
    """τₐ = (concordant − discordant) / pairs, over the pairs of episodes of one task whose outcomes differ.

    A tie in the scores counts as a pair and earns nothing. Pairs with one outcome are left out: with a few grades
    of outcome they would cap τₐ far below 1.
    """
    values, known, names = np.asarray(scores, float), np.asarray(outcomes, float), np.asarray(tasks)
    better = (known[:, None] > known) & (names[:, None] == names)
    return float(np.sign(values[:, None] - values)[better].mean()) if better.any() else None
