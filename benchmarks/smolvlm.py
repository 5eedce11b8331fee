"""SmolVLM2 on a CPU, with its real weights: what each way of making it faster costs in its scores.

python -m benchmarks.smolvlm VIDEO --task TEXT --seconds 6
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer

from topawr.data.video import scan_file
from topawr.labels.readings import reading
from topawr.rewards.method import Extras
from topawr.rewards.models import Models, Options
from topawr.rewards.registry import find_scorer

VARIANTS = {
    "512 px, float32": {},
    "--frame-size 384": {"frame_size": 384},
    "--frame-size 256": {"frame_size": 256},
    "--frame-size 128": {"frame_size": 128},
    "--reuse-still": {"reuse_still": True},
    "--bits 8": {"bits": 8},
    "--bits 4": {"bits": 4},
    "torch's dynamic int8 (not offered)": {},
}


def main(video: Path, task: str = typer.Option(), start: float = 0, seconds: float = 6) -> None:
    whole, exact = scan_file(video), None
    kept = (whole.times >= start) & (whole.times <= start + seconds)
    footage = replace(whole, times=whole.times[kept] - whole.times[kept][0], stamps=whole.stamps[kept])
    for name, options in VARIANTS.items():
        scorer = find_scorer("topreward", Models(Options(device="cpu", **options)))
        model = scorer.vlm.model
        if "dynamic" in name:
            torch.ao.quantization.quantize_dynamic(model.model, {torch.nn.Linear}, inplace=True)
        started = time.perf_counter()
        watched = scorer.watch_file(footage, task)
        margin = reading(scorer.measure_video(watched, Extras(), lambda share: None), "margin")
        took = (time.perf_counter() - started) / len(margin)
        exact = margin if exact is None else exact
        print(
            f"{name}: {took:.2f} s a frame, {len(set(watched.order))} of {len(margin)} encoded; the margins move by "
            f"{np.abs(margin - exact).mean():.3f} nats, their steps by {np.abs(np.diff(margin - exact)).mean():.3f}; "
            f"they span {np.ptp(margin):.2f}, in steps of {np.abs(np.diff(margin)).mean():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
