"""How often the tests call two policies different, in a seeded simulation of their outcomes.

python -m benchmarks.false_alarms
"""

from functools import cache

import numpy as np

from topawr.trials.statistics import ALPHA, fixed_p, sequential_p

_RUNS = 4000
_fixed, _sequential = (np.vectorize(cache(test)) for test in (fixed_p, sequential_p))


def simulate(rate: float, other_rate: float, pairs: int) -> dict[str, float]:
    one, other = np.random.default_rng(0).random((2, _RUNS, pairs)) < np.reshape([rate, other_rate], (2, 1, 1))
    wins, losses = (one & ~other).cumsum(axis=1), (other & ~one).cumsum(axis=1)
    sequential = (_sequential(wins, losses) <= ALPHA).any(axis=1)
    after_ten = _fixed(wins[:, 9], losses[:, 9]) <= ALPHA
    return {
        "fixed": (_fixed(wins[:, -1], losses[:, -1]) <= ALPHA).mean(),
        "sequential": sequential.mean(),
        "fixed at 10, then sequential": (after_ten | sequential).mean(),
    }


if __name__ == "__main__":
    for case in [(0.5, 0.5, 10), (0.5, 0.5, 50), (0.5, 0.5, 200), (0.6, 0.9, 10), (0.6, 0.9, 50)]:
        print("{:.0%} against {:.0%}, {} pairs:".format(*case), {k: f"{v:.1%}" for k, v in simulate(*case).items()})
