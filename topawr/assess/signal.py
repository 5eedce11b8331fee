"""Does the reward follow the task, or only the video's length?

A VLM's score rises on a frozen video too, so a rising curve proves nothing. The check compares what
an episode gains from its first prefix to its last with what each of its controls gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from topawr.labels.file import Labels
from topawr.labels.measurement import CONFIDENCE, EXPORTED, FOREIGN, SURE, Measurement
from topawr.labels.readings import (
    CONTROLS,
    CUT,
    FROZEN,
    FROZEN_PICTURE,
    OTHER_TASK,
    READINGS,
    REAL,
    REVERSED,
    has_control,
    mean_confidence,
    reading,
    voc,
)
from topawr.support.arrays import Array

_MIN_EPISODES = 4
# It takes this many episodes to call a reward noise. With fewer, failed demonstrations could look like noise.
_EPISODES_FOR_NOISE = 6
_CONFIDENCE = 0.95
# A real video's lead over a control counts as none if it is surely below this share of the gain that it is
# compared with.
_NEGLIGIBLE = 0.5
# A fitted reward's lead over reversed episodes must be this share of its curves' range. Noise gets less by chance.
_LEARNED = 0.4
# A fitted reward whose confidence is below this has not learned the task. On pure noise it gets under 0.3.
_GUESSING = 0.35
# A reward follows only the arm if a frozen picture takes away less than this share of its gain.
_PICTURE_SHARE = 0.25
# A VLM does not react to the task if its score, log P(True) − log P(False), surely rises by less than this,
# beyond its rise on a frozen video. A VLM that does react rises by 3 to 10.
_LEAST_NATS = 0.5

type Verdict = Literal["follows_task", "arm_only", "change_only", "clock", "inconclusive"]
# For the real video and each control: its last value less its first, by the episode's place.
type Gains = dict[str, dict[int, float]]

_RELABEL = "For better labels, run `topawr relabel` with --reward fitted, or with a clearer --task."
_RECORD = "Check that the episodes show one task, and add more with `topawr record`."
_FINDINGS: dict[str, tuple[Verdict, str, str]] = {
    "follows": (
        "follows_task",
        "The reward follows the task: it rises more on your videos than on frozen or reversed copies.",
        "You can train with these labels.",
    ),
    "arm": (
        "arm_only",
        "The reward follows the arm, not the object: it rises about as much when the picture is frozen. "
        "It finds pauses, but not an empty hand.",
        "You can train with these labels. First mark the failed episodes in `topawr review`.",
    ),
    "unlearned": (
        "change_only",
        "The reward has not learned the task: it rises about as much when an episode is played backwards. "
        "So it removes nothing.",
        _RECORD,
    ),
    "symmetric": (
        "inconclusive",
        "The reward recognises the task's stages in episodes that it did not learn from. But the task looks much the "
        "same backwards, so playing episodes backwards cannot test it.",
        "You can train with these labels. First look at a few of them in `topawr review`.",
    ),
    "change": (
        "change_only",
        "The reward notices change but not its direction: it rises as much on a video that is played backwards. "
        "So its weights would favour any motion.",
        _RELABEL,
    ),
    "clock": ("clock", "The reward is no better than a clock: it rises with time, even on a frozen video.", _RELABEL),
    "noise": (
        "clock",
        "The reward is no better than a clock: it is noise, which ends no higher than it began.",
        _RELABEL,
    ),
    "flat": ("clock", "The reward is no better than a clock: it is flat.", _RELABEL),
    "unmoved": (
        "clock",
        "The model's answer hardly changes during an episode, so it does not recognise the task from this text. "
        "More episodes would not help.",
        f"{_RELABEL} A tuned model may need the very words that it was tuned on.",
    ),
    "unsure": (
        "inconclusive",
        "There are too few episodes to tell whether the reward follows the task.",
        "`topawr audit` with the same --reward tests up to 50 episodes. If you have few, add more with "
        "`topawr record`.",
    ),
    CUT: (
        "inconclusive",
        "The reward tells forwards from backwards, but may not tell a finished task from a half-done one.",
        "Watch a few episodes in `topawr review`, and mark those that failed.",
    ),
    FROZEN_PICTURE: (
        "inconclusive",
        "The reward tells forwards from backwards, but it may watch only the arm, not the object.",
        "Watch a few episodes in `topawr review`, and mark those that failed.",
    ),
    OTHER_TASK: (
        "inconclusive",
        "The reward tells forwards from backwards, but it may not tell this task from another.",
        "Run `topawr relabel` with a --task that names the object and its goal.",
    ),
}


@dataclass(frozen=True)
class Signal:
    verdict: Verdict
    meaning: str
    episodes: int = 0
    # Means over those episodes, for the real video and each control. The gain is in the reward's own units.
    gain: dict[str, float] = field(default_factory=dict)
    voc: dict[str, float] = field(default_factory=dict)
    # What to try next.
    advice: str = ""

    def summary(self, verbose: bool = True) -> str:
        lines = [f"Signal check: {self.verdict}. {self.meaning} {self.advice}".rstrip()]
        for title, values in (
            (f"gain in {self.episodes} episodes", self.gain),
            ("rank correlation with time (VOC)", self.voc),
        ):
            if values and verbose:
                lines.append(f"  {title}: " + ", ".join(f"{name} {x:z.2f}" for name, x in values.items()))
        return "\n".join(lines)


SKIPPED = Signal("inconclusive", "It was skipped (--no-check).", advice="Relabel without --no-check.")
NO_CONTROLS = Signal(
    "inconclusive",
    "This reward cannot be run on frozen or reversed videos, so it has no verdict.",
    advice="Watch a few episodes, and train with --baseline.",
)


def signal_of(labels: Labels) -> Signal:
    measurements = list(labels.measurements.values())
    if any(REVERSED in m.notes.get("controls", ()) or has_control(m, REVERSED) for m in measurements):
        return check_signal(measurements, labels.progress_from, labels.settings.is_fitted)
    if labels.settings.is_fitted or labels.settings.reward == FOREIGN or EXPORTED in labels.settings.options:
        return Signal(**labels.signal) if labels.signal else NO_CONTROLS
    return SKIPPED


def confidence(measurements: Sequence[Measurement]) -> float | None:
    """The mean, if the reward says how sure it is."""
    means = [mean_confidence(each.values[CONFIDENCE]) for each in measurements if CONFIDENCE in each.values]
    return float(np.mean(means)) if means else None


def control_curves(measurements: Sequence[Measurement], progress_from: str) -> dict[str, dict[int, Array]]:
    """For the real video and each control that was measured: its curve, by the episode's place in the list."""
    tested = {n: m for n, m in enumerate(measurements) if len(m.anchors) > 1}
    tested = {n: m for n, m in tested.items() if has_control(m, FROZEN) and has_control(m, REVERSED)}
    curves = {
        name: {n: reading(m, progress_from, name) for n, m in tested.items() if has_control(m, name)}
        for name in (REAL, *CONTROLS, FROZEN_PICTURE)
    }
    return {name: own for name, own in curves.items() if own}


def mean_curve(curves: list[Array], points: int = 21) -> list[float]:
    """Of curves of any lengths, each from its own first value."""
    places = np.linspace(0, 1, points)
    return np.mean([np.interp(places, np.linspace(0, 1, len(x)), x - x[0]) for x in curves], axis=0).tolist()


def gains_of(curves: dict[str, dict[int, Array]]) -> Gains:
    return {name: {n: curve[-1] - curve[0] for n, curve in own.items()} for name, own in curves.items()}


def leads_of(gains: Gains) -> dict[str, Array]:
    """The real video's gain less each control's, paired by episode."""
    return {name: np.array([gains[REAL][n] - x for n, x in own.items()]) for name, own in gains.items() if name != REAL}


def check_signal(measurements: Sequence[Measurement], progress_from: str, fitted: bool = False) -> Signal:
    """The lead over a control is a real video's gain less that control's. "Surely" is by a paired t bound at 95%.

    - `follows_task`: every lead is surely above 0.
    - `arm_only`: the lead over `frozen_picture` is only a small share of the gain.
    - `change_only`: the lead over `reversed` is surely under half of the lead over `frozen`.
    - `clock`: the lead over `frozen` is surely under half of what frozen videos gain, or the curves only wander.

    A `fitted` reward learned from these episodes, and can learn a rise from noise. Without a clear lead over `reversed`
    it is `change_only`, or `inconclusive` if it is confident: its task then looks the same backwards.
    """
    curves = control_curves(measurements, progress_from)
    gains = gains_of(curves)
    count = len(curves.get(REAL, ()))
    if count < _MIN_EPISODES:
        meaning = f"There are too few episodes to tell: it needs {_MIN_EPISODES} with controls, and has {count}."
        verdict: Verdict = "inconclusive"
        advice = "Label more episodes, or add some with `topawr record`."
    else:
        span, idle_span = (float(np.mean([np.ptp(x) for x in curves[name].values()])) for name in (REAL, FROZEN))
        name = _finding(gains, span, idle_span, fitted, confidence(measurements))
        is_unmoved = progress_from in READINGS and _bounds(leads_of(gains)[FROZEN])[1] < _LEAST_NATS
        verdict, meaning, advice = _FINDINGS["unmoved" if name in ("unsure", "noise") and is_unmoved else name]
    if fitted and advice == _RELABEL:  # it reads no text, and is the reward that this would suggest
        advice = _RECORD
    gain = {name: float(np.mean(list(own.values()))) for name, own in gains.items()}
    vocs = {name: float(np.mean([voc(curve) for curve in own.values()])) for name, own in curves.items()}
    return Signal(verdict, meaning, count, gain, vocs, advice)


def _finding(gains: Gains, span: float, idle_span: float, fitted: bool, sure: float | None) -> str:
    """The spans are the mean ranges of the real and of the frozen curves. Noise wanders on both."""
    real, frozen = (np.array(list(gains[name].values())) for name in (REAL, FROZEN))
    leads = leads_of(gains)
    bounds = {name: _bounds(lead) for name, lead in leads.items() if len(lead) >= _MIN_EPISODES}
    if span == 0:
        return "flat"
    is_blind = FROZEN_PICTURE in bounds and leads[FROZEN_PICTURE].mean() < _PICTURE_SHARE * real.mean()
    if fitted:  # it gains exactly 0 on a frozen episode, and can learn a rise from noise: only reversal shows that
        low, high = bounds[REVERSED]
        is_small = low <= 0 or leads[REVERSED].mean() < _LEARNED * span or (sure is not None and sure < _GUESSING)
        if high <= _NEGLIGIBLE * real.mean() or (is_small and len(real) >= _EPISODES_FOR_NOISE):
            return "unlearned" if (sure or 0) < SURE else "arm" if is_blind else "symmetric"
    if bounds[FROZEN][0] <= 0:
        low, high = _bounds(real)
        if len(real) >= _EPISODES_FOR_NOISE and low <= 0 and high <= 0.75 * span and idle_span >= _NEGLIGIBLE * span:
            return "noise"
        return "clock" if bounds[FROZEN][1] <= _NEGLIGIBLE * abs(frozen.mean()) else "unsure"
    if bounds[REVERSED][1] <= _NEGLIGIBLE * leads[FROZEN].mean():
        return "change"
    if bounds[REVERSED][0] <= 0:
        return "unsure"
    unshown = [name for name in (OTHER_TASK, CUT, FROZEN_PICTURE) if name in bounds and bounds[name][0] <= 0]
    if CUT not in unshown and is_blind:
        return "arm"
    return unshown[0] if unshown else "follows"


def _bounds(differences: Array) -> tuple[float, float]:
    """One-sided Student's t bounds on the mean of paired differences, widened by float32's rounding."""
    spread = differences.std(ddof=1) / np.sqrt(len(differences))
    reach = stdtrit(len(differences) - 1, _CONFIDENCE) * spread + 1e-5
    return differences.mean() - reach, differences.mean() + reach
