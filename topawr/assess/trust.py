"""How far a reward is believed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from topawr.assess.signal import NO_CONTROLS, Signal, confidence, signal_of
from topawr.labels.file import Labels
from topawr.labels.measurement import GIVEN_WEIGHT, SURE
from topawr.labels.readings import FROZEN, REAL, REVERSED


@dataclass(frozen=True)
class Trust:
    signal: Signal
    # Its progress is shown to say nothing about the task.
    means_nothing: bool
    # It is shown to follow the task, or at least the arm, so it may remove frames. A reward may be neither.
    is_believed: bool

    @property
    def sees_object(self) -> bool:
        """A reward that sees only the arm cannot know that a task failed."""
        return self.is_believed and self.signal.verdict != "arm_only"


def trust_of(files: Sequence[Labels]) -> Trust:
    """Of one reward's labels, for one dataset or several."""
    measurements = [each for labels in files for each in labels.measurements.values()]
    labels = replace(files[0], measurements=dict(enumerate(measurements)))
    signal, is_fitted = signal_of(labels), labels.settings.is_fitted
    if signal.verdict != "inconclusive":
        # What a fitted reward makes of noise is smooth, and would pass for progress.
        means_nothing = signal.verdict == "clock" or (is_fitted and signal.verdict == "change_only")
        passes = signal.verdict in ("follows_task", "arm_only")
    else:
        sure = confidence(measurements)
        means_nothing = sure is not None and sure < SURE
        passes = is_fitted or signal == NO_CONTROLS or _leads_its_controls(signal)
    return Trust(signal, means_nothing, passes and not means_nothing and labels.progress_from != GIVEN_WEIGHT)


def _leads_its_controls(signal: Signal) -> bool:
    """An inconclusive check may hide a clock, to which every short episode is a failure."""
    real = signal.gain.get(REAL, 0)
    return real > 0 and all(signal.gain[control] < real / 2 for control in (FROZEN, REVERSED))
