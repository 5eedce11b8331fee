"""Intervals and paired tests for a handful of trials.

Two policies are compared on the same starting positions, so only the pairs in which exactly one
succeeded carry evidence: `wins` for the first and `losses` for the second.
"""

import math

import numpy as np
from scipy import stats

ALPHA = 0.05
_POWER = 0.8
# The chances of winning an unequal pair that the sequential test bets on, either way round.
_BETS = np.array([0.1, 0.2, 0.3, 0.7, 0.8, 0.9])
# Nobody runs the trials that a smaller difference would take.
_SMALLEST_DIFFERENCE = 0.1


def interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval of a success rate."""
    if trials == 0:
        return 0.0, 1.0
    low, high = stats.binomtest(successes, trials).proportion_ci(1 - ALPHA)
    return float(low), float(high)


def fixed_p(wins: int, losses: int) -> float:
    """McNemar's exact test, two-sided. Valid only for a number of trials that was fixed beforehand."""
    return float(min(1, 2 * stats.binom.cdf(min(wins, losses), wins + losses, 0.5)))


def sequential_p(wins: int, losses: int) -> float:
    """1 / E, where E = mean over θ of (2θ)^wins · (2 − 2θ)^losses.

    Between equal policies E is a martingale that starts at 1, so by Ville's inequality it ever reaches 1/α
    with probability at most α. One may look after every pair, and stop whenever one likes.
    """
    log_bets = wins * np.log(2 * _BETS) + losses * np.log(2 - 2 * _BETS)
    return float(min(1, len(_BETS) * np.exp(-np.logaddexp.reduce(log_bets))))


def trials_needed(successes: int, other_successes: int, pairs: int, alpha: float = ALPHA) -> int:
    """Pairs that give the fixed test 80% power if the rates are as they seem (Connor 1987)."""
    one, other = ((count + 0.5) / (pairs + 1) for count in (successes, other_successes))
    difference = max(abs(one - other), _SMALLEST_DIFFERENCE)
    unequal = max(one * (1 - other) + other * (1 - one), difference)
    z_alpha, z_power = stats.norm.isf(alpha / 2), stats.norm.ppf(_POWER)
    normal = (z_alpha * math.sqrt(unequal) + z_power * math.sqrt(unequal - difference**2)) ** 2 / difference**2
    needed = max(normal + 2 / difference, pairs + 1)  # the second term allows for an exact test
    return 5 * math.ceil(needed / 5)
