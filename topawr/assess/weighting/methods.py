"""The weighting methods. Each gives one weight a frame, over all episodes in order.

A is the chunk advantage, p the progress, and H the horizon: the policy's action chunk, in frames.
Chunks are compared only within their task: the same good work is a smaller share of a longer task.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from topawr.assess.weighting.advantage import CLOCK_DOUBT, Curve, chunk_advantage, reliability
from topawr.assess.weighting.groups import by_group, by_task
from topawr.assess.weighting.outcomes import respect_outcomes
from topawr.support.arrays import Array
from topawr.support.errors import TopawrError, unknown_choice

# No tenth of a good episode gets less than this share of the mean weight.
_STAGES, _STAGE_FLOOR = 10, 0.35
_TEMPERATURES = (0.05, 100.0)
_PAPER_PREFIXES = 15
# A task with fewer episodes cannot show by itself whether the reward is noise.
FEW_EPISODES = 5
AUTO, PRUNE = "auto", "prune"
# From this effective sample size, weights change too little to expect a gain.
NEARLY_EQUAL = 0.9


@dataclass
class Weighting:
    # "auto" is prune, or awr if one of awr's own settings was changed.
    method: str = AUTO
    # Whether weights decide how often a frame is drawn ("sampling") or scale its loss ("loss").
    apply: str = "sampling"
    # In standard deviations of the advantage. Lower is greedier.
    temperature: float = 0.5
    # If set, the temperature is chosen to come as near as it can to this effective sample size.
    target_ess: float | None = None
    # The cap on a weight, before weights are scaled to a mean of 1.
    max_weight: float = 10.0
    # The share of chunks that `filter` keeps.
    keep: float = 1 / 3

    def __post_init__(self) -> None:
        if self.method not in (*METHODS, AUTO):
            raise unknown_choice("weighting.method", self.method, METHODS)
        if self.apply not in ("sampling", "loss"):
            raise unknown_choice("weighting.apply", self.apply, ("sampling", "loss"))
        for key, most in {"temperature": np.inf, "max_weight": np.inf, "keep": 1, "target_ess": 1}.items():
            if (value := getattr(self, key)) is not None and not 0 < value <= most:
                limit = ", at most 1" if most == 1 else ""
                raise TopawrError(f"weighting.{key} is {value}.", f"Give a number above 0{limit}.")
        if self.target_ess and self.method not in ("awr", "awr_binned", "shuffled", AUTO):
            remedy = "Leave it out, or use awr or awr_binned. For filter, set weighting.keep."
            raise TopawrError(f"{self.method} has no temperature for weighting.target_ess to choose.", remedy)

    def resolved(self) -> "Weighting":
        """With a method in place of "auto"."""
        if self.method != AUTO:
            return self
        return replace(self, method=PRUNE if self == Weighting(apply=self.apply, keep=self.keep) else "awr")


def advantages(curves: Sequence[Curve], horizon: int) -> Array:
    """The chunk advantage of progress with the clock taken out."""
    return np.concatenate([chunk_advantage(curve.earned, horizon) for curve in curves])


def prune(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = 1. This method acts by removing frames: see `assess.flaws`.

    Speed is no evidence: slow or unusual good work covers states that 50 episodes otherwise lack.
    """
    return uniform(curves, horizon, options)


def awr(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = min(exp(r·z / temperature), max_weight), z = (A − μ) / max(σ, |μ|) (Peng et al., arXiv 1910.00177).

    r is the advantages' reliability, so noise gives equal weights, and the floor under σ does the same for
    steady progress. The part of A − μ that an episode's own clock could explain does not count.
    """
    overall = cache(lambda: reliability(curves, horizon))

    def weigh(own: Sequence[Curve]) -> Array:
        return _awr(own, horizon, options, reliability(own, horizon) if len(own) >= FEW_EPISODES else overall())

    return by_task(curves, weigh)


def _awr(curves: Sequence[Curve], horizon: int, options: Weighting, r: float) -> Array:
    advantage = advantages(curves, horizon)
    doubt = CLOCK_DOUBT * np.abs(np.concatenate([chunk_advantage(c.clock, horizon) for c in curves]))
    deviation = advantage - advantage.mean()
    z = (deviation - deviation.clip(-doubt, doubt)) / max(advantage.std(), abs(advantage.mean()), 1e-9)
    exponent = r * z / options.temperature
    return _feed_every_stage(np.exp(np.minimum(exponent, np.log(options.max_weight))), curves)


def awr_binned(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = exp(clip(z / temperature, ±2)), with A standardised within 8 bins of p (arXiv 2609.28161).

    A bin's σ is at least 0.1 of the global one, and a bin under 32 frames uses the global figures.
    """
    advantage = advantages(curves, horizon)
    progress = np.concatenate([curve.earned for curve in curves])
    bins = np.digitize(progress, np.linspace(progress.min(), progress.max(), 9)[1:-1])
    z = np.zeros_like(advantage)
    for inside in (bins == number for number in range(8)):
        peers = advantage[inside] if inside.sum() >= 32 else advantage
        z[inside] = (advantage[inside] - peers.mean()) / max(peers.std(), 0.1 * advantage.std(), 1e-9)
    return np.exp(np.clip(z / options.temperature, -2, 2))


def best_chunks(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = 1 for the `keep` share of chunks with the highest A, else 0 (WARP-BC, arXiv 2606.28320).

    Its name in `weighting.method` is `filter`.
    """
    advantage = advantages(curves, horizon)
    return (advantage >= np.quantile(advantage, 1 - options.keep) - 1e-12).astype(float)


def paper_v1(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = clip(2·exp(s_k − s_{k−1}), 0, 2), s the reward scaled within its episode (arXiv 2602.19313v1)."""
    steps = np.concatenate([_prefix_steps(curve.raw / (np.ptp(curve.raw) + 1e-8)) for curve in curves])
    return np.clip(2 * np.exp(steps), 0, 2)


def paper_v2(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = min(exp(0.2·(r_k − r_{k−1})), 2), with r = log P(True) (arXiv 2602.19313v2)."""
    return np.minimum(np.exp(0.2 * np.concatenate([_prefix_steps(curve.raw) for curve in curves])), 2)


def rabc(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = 0 if A < 0, 1 if A > 0.01, else clip((A − μ + 2σ) / 4σ, 0, 1) (SARM, arXiv 2509.25358).

    As in LeRobot, the window is cut at the episode's end and the clock stays in.
    """
    ahead = [np.minimum(np.arange(len(c.progress)) + horizon, len(c.progress) - 1) for c in curves]
    advantage = np.concatenate([c.progress[end] - c.progress for c, end in zip(curves, ahead, strict=True)])
    mean, spread = max(advantage.mean(), 0), max(advantage.std(), 1e-6)
    soft = np.clip((advantage - mean + 2 * spread) / (4 * spread + 1e-6), 0, 1)
    return np.where(advantage > 0.01, 1, soft * (advantage >= 0))


def uniform(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = 1: plain behaviour cloning."""
    return np.ones(sum(len(curve.progress) for curve in curves))


def shuffled(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """w = `awr`'s weights on the wrong frames: a control with the same effective sample size."""
    return np.random.default_rng(0).permutation(_weights(curves, horizon, replace(options, method="awr")))


type Method = Callable[[Sequence[Curve], int, Weighting], Array]


def _for_each_task(method: Method) -> Method:
    return lambda curves, horizon, options: by_task(curves, lambda own: method(own, horizon, options))


METHODS: dict[str, Method] = {
    PRUNE: prune,
    "awr": awr,
    "awr_binned": _for_each_task(awr_binned),
    "filter": _for_each_task(best_chunks),
    "paper_v1": paper_v1,
    "paper_v2": paper_v2,
    "rabc": _for_each_task(rabc),
    "uniform": uniform,
    "shuffled": shuffled,
}


def frame_weights(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    """The chosen method's weights, scaled to a mean of 1."""
    options = options.resolved()
    if options.target_ess:
        options = replace(options, temperature=_temperature(curves, horizon, options, options.target_ess))
    weights = _weights(curves, horizon, options)
    return weights / (weights.mean() or 1)


def _temperature(curves: Sequence[Curve], horizon: int, options: Weighting, target: float) -> float:
    """The one whose effective sample size is nearest to `target`. That rises with the temperature."""
    from scipy.optimize import brentq  # slow to import, and seldom needed

    @cache
    def excess(log: float) -> float:
        return effective_sample_size(_weights(curves, horizon, replace(options, temperature=np.exp(log)))) - target

    low, high = np.log(_TEMPERATURES)
    return float(
        np.exp(low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high, xtol=1e-3))
    )


def _weights(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    method = METHODS[options.method]
    if method in (uniform, shuffled):  # the two controls
        return method(curves, horizon, options)

    def weigh(own: Sequence[Curve]) -> Array:
        given = [curve.weight for curve in own if curve.weight is not None]
        return np.concatenate(given) if given else method(own, horizon, options)

    if method is prune and all(curve.weight is None for curve in curves):  # it has removed the failures
        return weigh(curves)
    return respect_outcomes(by_group(curves, [curve.weight is None for curve in curves], weigh), curves)


def effective_sample_size(weights: Array) -> float:
    """(Σw)² / (N·Σw²): 1 for equal weights, and the share kept for a filter."""
    return float(weights.sum() ** 2 / (len(weights) * np.square(weights).sum() or 1))


def _feed_every_stage(weights: Array, curves: Sequence[Curve]) -> Array:
    """Scale up any tenth of the task that the better half of the episodes would hardly be trained on.

    A reward that saturates, or jumps once, makes whole stages look idle, and the policy still needs them.
    """
    gains = np.array([curve.final_gain for curve in curves])
    lengths = [len(curve.progress) for curve in curves]
    better = np.repeat(gains >= np.median(gains), lengths)
    stages = np.concatenate([np.arange(length) * _STAGES // length for length in lengths])
    floor = _STAGE_FLOOR * weights.mean()
    for stage in np.unique(stages[better]):
        inside = better & (stages == stage)  # not the others: failures may be busy while successes are done
        weights[inside] *= max(1, floor / max(weights[inside].mean(), 1e-300))
    return weights


def _prefix_steps(reward: Array) -> Array:
    """For each frame, the reward's change between the two of the paper's 15 prefixes that it lies between."""
    ends = np.unique(np.linspace(0, len(reward) - 1, _PAPER_PREFIXES).round().astype(int))
    return np.diff(reward[ends])[np.searchsorted(ends[1:], np.arange(len(reward)))]
