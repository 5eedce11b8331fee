"""Does the reward follow the task, or only the video's length?

A VLM's score rises on a frozen video too, so a rising curve proves nothing. The check compares what
an episode gains from its first prefix to its last with what its frozen and reversed copies gain.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import stats

from topawr.labels.measurement import Measurement
from topawr.rewards.topreward import FROZEN, REVERSED, has_control, reading
from topawr.weighting.advantage import Array

CONTROL_EPISODES = 8
_MIN_EPISODES = 4
_CONFIDENCE = 0.95
# A difference is shown to be absent when it is surely below this share of the effect beside it.
_NEGLIGIBLE = 0.5

type Verdict = Literal["follows_task", "change_only", "clock", "inconclusive"]

_MEANINGS: dict[Verdict, str] = {
    "follows_task": "The real videos gain more than their frozen and their reversed copies.",
    "change_only": "The model sees that the scene changed, but not which way. Weights will favour motion.",
    "clock": "A frozen video gains as much as a real one. Weights from these labels mean nothing.",
    "inconclusive": "The controls neither show nor rule out that the reward follows the task.",
}


@dataclass(frozen=True)
class Signal:
    verdict: Verdict
    meaning: str
    episodes: int = 0
    # Means over those episodes, for the real, frozen and reversed video. The gain is in nats.
    gain: dict[str, float] = field(default_factory=dict)
    # Value-order correlation: Spearman's, of the reward with time.
    voc: dict[str, float] = field(default_factory=dict)

    def summary(self) -> str:
        lines = [f"Signal check: {self.verdict}. {self.meaning}"]
        for title, values in (("gain in nats", self.gain), ("rank correlation with time (VOC)", self.voc)):
            if values:
                lines.append(f"  {title}: " + ", ".join(f"{name} {x:.2f}" for name, x in values.items()))
        return "\n".join(lines)


SKIPPED = Signal("inconclusive", "It was skipped (--no-check).")
NOT_A_VLM = Signal("inconclusive", "It tests a VLM against frozen and reversed videos, and the graph uses none.")


def control_episodes(lengths: dict[int, int]) -> set[int]:
    """Episodes spread over the range of lengths. The longest is one, so that the clock covers them all."""
    longest_first = sorted(lengths, key=lambda index: -lengths[index])
    ranks = np.linspace(0, len(lengths) - 1, min(CONTROL_EPISODES, len(lengths))).round().astype(int)
    return {longest_first[rank] for rank in ranks}


def check_signal(measurements: Sequence[Measurement], progress_from: str) -> Signal:
    checked = [m for m in measurements if has_control(m, REVERSED) and len(m.anchors) > 1]
    if not checked:
        return Signal("inconclusive", "No episode with controls is long enough.")
    videos = {"real": "", FROZEN: FROZEN, REVERSED: REVERSED}
    curves = {name: [reading(m, progress_from, video) for m in checked] for name, video in videos.items()}
    gains = {name: np.array([curve[-1] - curve[0] for curve in curves[name]]) for name in videos}
    if len(checked) < _MIN_EPISODES:
        verdict: Verdict = "inconclusive"
        meaning = f"It needs {_MIN_EPISODES} episodes or more, and has {len(checked)}."
    else:
        verdict = _verdict(gains["real"], gains[FROZEN], gains[REVERSED])
        meaning = _MEANINGS[verdict]
    gain = {name: float(values.mean()) for name, values in gains.items()}
    voc = {name: float(np.mean([_voc(curve) for curve in curves[name]])) for name in videos}
    return Signal(verdict, meaning, len(checked), gain, voc)


def _verdict(real: Array, frozen: Array, backwards: Array) -> Verdict:
    low, high = _bounds(real - frozen)
    if low <= 0:
        return "clock" if high <= _NEGLIGIBLE * abs(frozen.mean()) else "inconclusive"
    low, high = _bounds(real - backwards)
    if low > 0:
        return "follows_task"
    return "change_only" if high <= _NEGLIGIBLE * (real - frozen).mean() else "inconclusive"


def _bounds(differences: Array) -> tuple[float, float]:
    """One-sided Student's t bounds on the mean of paired differences."""
    reach = stats.t.ppf(_CONFIDENCE, len(differences) - 1) * stats.sem(differences)
    return differences.mean() - reach, differences.mean() + reach


def _voc(curve: Array) -> float:
    return float(stats.spearmanr(curve, np.arange(len(curve))).statistic) if np.ptp(curve) > 0 else 0.0
