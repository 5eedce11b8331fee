"""TOPReward (Chen et al. 2026, arXiv 2602.19313): r_k = log P(" True" | video prefix k, statement)."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from topawr.console import warn
from topawr.episodes.video import Footage, Frames
from topawr.errors import TopawrError, unknown_choice
from topawr.labels.measurement import Measurement
from topawr.weighting.advantage import Array

if TYPE_CHECKING:
    from topawr.vlm.engine import Engine

# The method's own wording. The user's turn stays open after it: closing it halves the paper's VOC.
PROMPT = (
    "The above video shows a robot manipulation trajectory that completes the following task: "
    "{task} Decide whether the above statement is True or not. The answer is:"
)
ANSWERS = (" True", " False")
SAMPLE_FPS = 2.0
READINGS = ("margin", "logp")
# The first frame repeated, and the frames backwards, each with the real video's timestamps.
FROZEN, REVERSED = "frozen", "reversed"


def require_options(progress_from: str, sample_fps: float, frame_size: int | None) -> None:
    if progress_from not in READINGS:
        raise unknown_choice("--progress", progress_from, READINGS)
    if not 0 < sample_fps < np.inf:
        raise TopawrError(f"--fps is {sample_fps}.", "Give a number above 0. The paper samples 2.")
    if frame_size is not None and frame_size < 64:
        raise TopawrError(f"--frame-size is {frame_size}.", "Give 64 pixels or more.")


def sample_frames(times: Array, fps: float, limit: int) -> NDArray[np.int64]:
    """Frames about 1/fps apart, from the first to the very last; at most `limit`, spread evenly."""
    steps = max(1, round(times[-1] * fps))
    wanted = np.append(np.arange(steps) / fps, times[-1]) if steps < limit else np.linspace(0, times[-1], limit)
    return np.unique(np.interp(wanted, times, np.arange(len(times))).round().astype(np.int64))


def measure(
    engine: "Engine",
    footage: Footage,
    task: str,
    sample_fps: float = SAMPLE_FPS,
    controls: Sequence[str] = (),
    advance: Callable[[float], None] = lambda share: None,
) -> Measurement:
    """log P(True) and log P(False) after each temporal block, for the video and for each control."""
    limit = engine.max_frames(*footage.size)
    sampled = sample_frames(footage.times, sample_fps, limit)
    if round(footage.times[-1] * sample_fps) >= limit:
        warn(
            f"{footage.times[-1]:.0f} s of {footage.path.name} does not fit in the model's context, so it is "
            f"sampled at {limit / footage.times[-1]:.2g} frames/s. A smaller --frame-size fits more."
        )
    lasts, values = measure_frames(engine, footage.read(sampled), footage.times[sampled], task, controls, advance)
    return Measurement(footage.fingerprint, task, len(footage), sampled[lasts], values)


def measure_frames(
    engine: "Engine",
    frames: Frames,
    times: Array,
    task: str,
    controls: Sequence[str] = (),
    advance: Callable[[float], None] = lambda share: None,
) -> tuple[NDArray[np.int64], dict[str, NDArray[np.float32]]]:
    """Which of `frames` ends each prefix, and the values there. The last frame fills up the last block."""
    block = engine.family.frames_per_block
    shown = np.pad(np.arange(len(frames)), (0, -len(frames) % block), mode="edge")
    orders = {"": shown, FROZEN: shown * 0, REVERSED: shown[-1] - shown}
    videos = ["", *controls]
    chosen = [orders[video].tolist() for video in videos]
    logprobs = engine.logprobs(frames, times[shown].tolist(), PROMPT.format(task=task), ANSWERS, chosen, advance)
    if not np.isfinite(logprobs).all():
        raise TopawrError(
            "The model's answer is not a number.",
            "Its weights are damaged, or overflow in float16: download it again, or try --device cpu.",
        )
    values = {
        _column(video, answer): logprobs[row, :, column]
        for row, video in enumerate(videos)
        for column, answer in enumerate(("true", "false"))
    }
    return shown[block - 1 :: block], values


def has_control(measurement: Measurement, control: str) -> bool:
    return _column(control, "true") in measurement.values


def reading(measurement: Measurement, progress_from: str, video: str = "") -> Array:
    """At each anchor, log P(True) − log P(False), or for "logp" the paper's log P(True), which saturates."""
    true, false = (measurement.values[_column(video, answer)].astype(float) for answer in ("true", "false"))
    return true - false if progress_from == "margin" else true


def clock(measurements: Sequence[Measurement], progress_from: str) -> Array:
    """What a frozen video has gained by its kth prefix: the running sum of the controls' mean steps."""
    steps = [np.diff(reading(m, progress_from, FROZEN)) for m in measurements if has_control(m, FROZEN)]
    longest = max(map(len, steps), default=0)
    return np.cumsum([0.0, *(np.mean([step[k] for step in steps if k < len(step)]) for k in range(longest))])


def _column(video: str, answer: str) -> str:
    return f"{video}_logp_{answer}".removeprefix("_")
