"""Fitting and training on a GPU give what they give on the CPU. `benchmarks.gpu` runs this, in a scratch folder."""

import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
import typer

import topawr
from topawr.data.dataset import open_dataset
from topawr.data.demos import STATE, load_demos
from topawr.policies.planner import Checkpoint
from topawr.support.console import quiet
from topawr.training.metrics import read_metrics

_ACT = ("awr_fast", "policy.type=act", "policy.optimizer_lr_backbone=1e-5")
_SHORT = ("weighting.method=uniform", "steps=4", "batch_size=4", "log_every=1", "save_every=2", "num_workers=0")


def fitting(data: Path, device: str) -> tuple[bool, str]:
    progress, seconds = [], []
    for number, where in enumerate(("cpu", device)):
        for folder in ("outputs/cache", data / "scores"):
            shutil.rmtree(folder, ignore_errors=True)
        started = time.monotonic()
        labels = topawr.relabel(data, reward="fitted", device=where, name=f"check-{number}", check=False).path
        seconds.append(time.monotonic() - started)
        progress.append(pq.read_table(labels)["topawr.progress"].to_numpy())
    gap = np.abs(np.subtract(*progress)).mean()
    return gap < 0.05, f"{seconds[1]:.1f} s, and {seconds[0]:.1f} s on the CPU; progress differs by {gap:.4f}"


def _losses(data: Path, *settings: str) -> np.ndarray:
    run = topawr.train(*_ACT, *_SHORT, *settings, dataset={"repo_id": data}).output_dir
    return np.array([line["loss"] for line in read_metrics(run)[1:]])


def precisions(data: Path, device: str) -> tuple[bool, str]:
    """The first step's loss, before rounding has changed any weight. This policy draws no random numbers."""
    exact = _losses(data, "device=cpu")[0]
    kinds = [f"mixed_precision={precision}" for precision in ("no", "bf16", *(["fp16"] if device != "cpu" else []))]
    kinds.append("policy.optimizer_lr_backbone=0 cache_features=true")
    gaps = {kind: abs(_losses(data, f"device={device}", *kind.split())[0] / exact - 1) for kind in kinds}
    return max(gaps.values()) < 0.03, "the loss differs by " + ", ".join(f"{x:.2%} with {k}" for k, x in gaps.items())


def resuming(data: Path, device: str) -> tuple[bool, str]:
    """With augmentation, dropout and a moving average. The policy then plans on the GPU and on the CPU."""
    settings = ["dataset.image_transforms.enable=true", "ema.type=warmup", "policy.dropout=0.1", "policy.use_vae=true"]
    whole = _losses(data, f"device={device}", "output_dir=resumed", "cudnn_deterministic=true", *settings)
    shutil.rmtree("resumed/checkpoints/000004")
    result = topawr.train(resume="resumed")
    gap = abs(result.runs[0].loss / whole[-1] - 1)
    dataset = open_dataset(str(data))
    (demo,), _ = load_demos(dataset, dataset.episodes[:1], [STATE, *dataset.cameras])
    seen = {STATE: demo.columns[STATE][0]} | {camera: video.read([0])[0] for camera, video in demo.footage.items()}
    plans = [Checkpoint(result.checkpoint, torch.device(x)).plan({0: [seen]}, "")[0] for x in ("cpu", device)]
    degrees = np.abs(np.subtract(*plans)).max()
    return gap < 0.01 and degrees < 1, f"the last loss differs by {gap:.3%}, and the plans by {degrees:.3f} degrees"


def main(data: Path, device: str = "cuda") -> None:
    verdicts = []
    for check in (precisions, resuming, fitting):
        with quiet():
            passed, figures = check(data, device)
        verdicts.append(passed)
        print(f"- {check.__name__}, {'passed' if passed else 'FAILED'}: {figures}", flush=True)
    raise typer.Exit(not all(verdicts))


if __name__ == "__main__":
    typer.run(main)
