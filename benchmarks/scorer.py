"""One pass for all prefixes against one forward pass for each, on the same model and frames.

python -m benchmarks.scorer VIDEO --model ID --frames 40
"""

import time
from pathlib import Path

import numpy as np
import typer

from benchmarks import reference
from topawr.episodes.video import scan_file
from topawr.rewards.topreward import ANSWERS, PROMPT
from topawr.vlm.loading import find_model


def main(video: Path, model: str | None = None, frames: int = 40, frame_size: int | None = None) -> None:
    """For Qwen3-VL, give a video that is no larger than --frame-size: the plain scorer does not shrink it."""
    footage, source = scan_file(video), find_model(model)
    engine = source.load(frame_size)
    pictures = footage.read(np.linspace(0, len(footage) - 1, frames).astype(int))
    question, indices = PROMPT.format(task="Complete the task."), list(range(frames))

    def one_pass(count: int) -> np.ndarray:
        return engine.logprobs(pictures[:count], np.arange(count) / 2, question, ANSWERS, [range(count)])[0]

    one_pass(2)  # warm-up
    started = time.perf_counter()
    ours = one_pass(frames)
    between = time.perf_counter()
    plain = reference.logprobs(engine.family, pictures, indices, 2, question, ANSWERS)
    seconds = between - started, time.perf_counter() - between
    print(f"{source.name} on {source.device}, {frames} frames of {engine.family.frame_size} px")
    print(f"one pass {seconds[0]:.1f} s, separate forwards {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f} times")
    print(f"largest difference {np.abs(ours - plain).max():.1e} nats")


if __name__ == "__main__":
    typer.run(main)
