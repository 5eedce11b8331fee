"""`topawr score`: the progress curve of one video."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topawr.assess.curves import progress_curves
from topawr.commands import jobs
from topawr.data.doubts import warn_of_tasks
from topawr.data.video import scan_file
from topawr.labelling.sizing import choose_model, stepping_down
from topawr.labels.measurement import Measurement
from topawr.labels.readings import FROZEN
from topawr.rewards.estimates import Estimator
from topawr.rewards.method import Extras
from topawr.rewards.models import Models, Options
from topawr.rewards.registry import find_scorer
from topawr.rewards.sampling import SAMPLE_FPS, lowered_rate
from topawr.rewards.steps import read_steps
from topawr.rewards.task_texts import require_short
from topawr.support.console import progress_bar, warn
from topawr.support.errors import TopawrError
from topawr.support.result import Result
from topawr.ui.plot import plot_curves

_BAR_WIDTH = 30


@dataclass(frozen=True)
class ScoreResult(Result):
    video: Path
    task: str
    model: str
    # The lists have one entry a prefix. `frames` is the index in the file of its last frame.
    frames: list[int]
    seconds: list[float]
    # Empty for a method other than TOPReward.
    logp: list[float]
    logp_false: list[float]
    # TOPReward's is from 0 to 1 within this video, so a failure also reaches 1.
    progress: list[float]
    # TOPReward's: what the first frame, repeated, gains on the same scale.
    frozen_gain: list[float]
    # What else the method found: descriptions, steps, success terms.
    notes: dict[str, Any] = field(default_factory=dict)

    def _pictures(self) -> str:
        return plot_curves(self.task, {self.video.name: (self.seconds, self.progress)}).svg

    def summary(self) -> str:
        lines = [
            f"{self.task} ({self.model})",
            " time  log P(True)  log P(False)  progress" if self.logp else " time  progress",
        ]
        for place, (time, share) in enumerate(zip(self.seconds, self.progress, strict=True)):
            raw = f"  {self.logp[place]:11.3f}  {self.logp_false[place]:12.3f}" if self.logp else ""
            lines.append(f"{time:5.1f}{raw}  {share:8.2f}  {'#' * round(share * _BAR_WIDTH)}".rstrip())
        if steps := self.notes.get("steps"):
            ends = ["not confirmed" if step["end"] is None else f"ends at {step['end']:.1f} s" for step in steps]
            lines.append("; ".join(f"{step['text']}: {end}" for step, end in zip(steps, ends, strict=True)))
        if self.logp:
            lines += [
                f"From start to end the video gains {self.progress[-1] - self.progress[0]:+.2f}; its first frame, "
                f"frozen, gains {self.frozen_gain[-1]:+.2f}.",
                "Progress is scaled within this video, so a failure also reaches 1.",
            ]
        return "\n".join([*lines, "Next: to compare several videos, give their folder to `topawr relabel --repo-id`"])


def score(
    video: str | Path,
    task: str,
    *,
    model: str | Path | None = None,
    reward: str | Estimator = "topreward",
    progress: str = "margin",
    fps: float = SAMPLE_FPS,
    frame_size: int | None = None,
    device: str | None = None,
    subtasks: str | Path | Sequence[str] | None = None,
    bits: int | None = None,
    reuse_still: bool = False,
    server: str | None = None,
    concurrency: int = 4,
    yes: bool = False,
) -> ScoreResult:
    """Score a video file for how far it completes `task`."""
    options = Options(model, server, device, bits, progress, fps, frame_size, reuse_still, concurrency, yes)
    scorer, task = find_scorer(reward, Models(options)), task.strip()
    jobs.require_uses(scorer, subtasks)
    if not task:
        raise TopawrError("The task is empty.", 'Say what the robot should do: --task "Pick up the cube."')
    require_short(task)
    steps = read_steps(subtasks, [task]).get(task, ())
    footage = scan_file(Path(video).expanduser())
    if len(footage) < 2:
        raise TopawrError(f"{video} has only one frame.", "Progress needs a video, not a picture.")
    warn_of_tasks([task])

    extras = Extras([FROZEN] * scorer.has_clock)
    choose_model(scorer, [footage])
    scorer.agree_to([(footage, extras)])

    def measure() -> Measurement:
        watched = scorer.watch_file(footage, task, steps)
        if rate := lowered_rate(watched):
            warn(f"The video is over the budget of {len(watched.times)} frames, so it is sampled at {rate:g} frames/s.")
        with progress_bar("Scoring", 1) as advance:
            return scorer.measure_video(watched, extras, advance)

    measurement = stepping_down(scorer, measure)
    (curve,) = progress_curves([measurement], scorer.progress_from)
    anchors, values = measurement.anchors, {name: column.tolist() for name, column in measurement.values.items()}
    return ScoreResult(
        video=Path(video),
        task=task,
        model=scorer.model[0],
        frames=anchors.tolist(),
        seconds=footage.times[anchors].tolist(),
        logp=values.get("logp_true", []),
        logp_false=values.get("logp_false", []),
        progress=curve.progress[anchors].tolist(),
        frozen_gain=curve.clock[anchors].tolist() if scorer.has_clock else [],
        notes=measurement.notes,
    )
