"""`topawr score`: the progress curve of one video."""

from dataclasses import dataclass
from pathlib import Path

from topawr.console import progress_bar
from topawr.episodes.video import scan_file
from topawr.errors import TopawrError
from topawr.rewards import topreward
from topawr.rewards.progress import progress_curves
from topawr.rewards.topreward import FROZEN

_BAR_WIDTH = 30


@dataclass(frozen=True)
class ScoreResult:
    video: Path
    task: str
    model: str
    # The rest has one entry a prefix. `frames` is the index in the file of its last frame.
    frames: list[int]
    seconds: list[float]
    logp: list[float]
    logp_false: list[float]
    # From 0 to 1 within this video, so a failure also reaches 1.
    progress: list[float]
    # What the first frame, repeated, gains on the same scale.
    frozen_gain: list[float]

    def summary(self) -> str:
        lines = [f"{self.task} ({self.model})", " time  log P(True)  log P(False)  progress"]
        for time, true, false, share in zip(self.seconds, self.logp, self.logp_false, self.progress, strict=True):
            bar = "#" * round(share * _BAR_WIDTH)
            lines.append(f"{time:5.1f}  {true:11.3f}  {false:12.3f}  {share:8.2f}  {bar}".rstrip())
        gain = self.progress[-1] - self.progress[0]
        lines += [
            f"From start to end the video gains {gain:+.2f}; its first frame, frozen, gains "
            f"{self.frozen_gain[-1]:+.2f}.",
            "Progress is scaled within this video, so a failure also reaches 1. To compare episodes:",
            "  topawr relabel --repo-id user/dataset",
        ]
        return "\n".join(lines)


def score(
    video: str | Path,
    task: str,
    *,
    model: str | Path | None = None,
    reward: str = "topreward",
    progress: str = "margin",
    fps: float = topreward.SAMPLE_FPS,
    frame_size: int | None = None,
    device: str | None = None,
) -> ScoreResult:
    """Score every prefix of a video file for how far it completes `task`."""
    if reward != "topreward":
        raise TopawrError(
            f"The reward '{reward}' cannot score one video.", "Only topreward can; the graph needs a dataset."
        )
    topreward.require_options(progress, fps, frame_size)
    if not task.strip():
        raise TopawrError("The task is empty.", 'Say what the robot should do: --task "Pick up the cube."')
    footage = scan_file(Path(video).expanduser())
    if len(footage) < 2:
        raise TopawrError(f"{video} has only one frame.", "Progress needs a video, not a picture.")

    from topawr.vlm.loading import find_model  # seconds of imports, after the input is known to be good

    source = find_model(model, device)
    engine = source.load(frame_size)
    with progress_bar("Scoring", 1) as advance:
        measurement = topreward.measure(engine, footage, task.strip(), fps, [FROZEN], advance)
    (curve,) = progress_curves([measurement], progress)
    anchors = measurement.anchors
    return ScoreResult(
        video=Path(video),
        task=measurement.task,
        model=source.name,
        frames=anchors.tolist(),
        seconds=footage.times[anchors].tolist(),
        logp=measurement.values["logp_true"].tolist(),
        logp_false=measurement.values["logp_false"].tolist(),
        progress=curve.progress[anchors].tolist(),
        frozen_gain=curve.clock[anchors].tolist(),
    )
