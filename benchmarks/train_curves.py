"""With equal weights and augmentation on, does `topawr train` learn as `lerobot-train` does?

    python -m benchmarks.train_curves
    python -m benchmarks.train_curves --full-size --steps 20

Both get the same flags, on a person's demonstrations of Push-T at 96×96. ACT keeps its dropout, its VAE and an image
encoder that learns, from random weights. The two draw different batches, so only their spread over seeds compares.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import typer

import topawr
from benchmarks.gains import PUSHT
from benchmarks.trainers import stock_losses
from topawr.support.console import quiet
from topawr.training.metrics import read_metrics

_SMALL = {"dim_model": 64, "n_heads": 4, "dim_feedforward": 256, "n_encoder_layers": 2, "n_vae_encoder_layers": 1}
_SMALL |= {"chunk_size": 16, "n_action_steps": 8, "optimizer_lr": 5e-4}
_POINTS = 4


def _ours(flags: list[str]) -> list[float]:
    with quiet():
        run = topawr.train(*flags, "--weighting.method=uniform", "--preload_frames=false", "--log_freq=1").output_dir
    return [line["loss"] for line in read_metrics(run)[1:]]


def main(dataset: Path = PUSHT, device: str = "cpu", steps: int = 60, seeds: int = 3, full_size: bool = False) -> None:
    flags = ["--dataset.repo_id=local/curves", f"--dataset.root={dataset.resolve()}", "--dataset.video_backend=pyav"]
    flags += ["--dataset.image_transforms.enable=true", f"--steps={steps}", "--num_workers=0"]
    flags += ["--policy.type=act", f"--policy.device={device}", "--policy.pretrained_backbone_weights=null"]
    flags += [] if full_size else [f"--policy.{key}={value}" for key, value in _SMALL.items()]
    stretches = np.array_split(np.arange(steps), _POINTS)
    rows = [["Mean loss of steps", *(f"{x[0] + 1} to {x[-1] + 1}" for x in stretches)], ["---"] * (_POINTS + 1)]
    for side, run in {"topawr train": _ours, "lerobot-train": stock_losses}.items():
        curves = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                curves.append(run([*flags, f"--seed={seed}"]))
        means = [np.array(curves)[:, stretch].mean(axis=1) for stretch in stretches]
        rows.append([side, *(f"{x.mean():.3g} ({x.min():.3g} to {x.max():.3g})" for x in means)])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    typer.run(main)
