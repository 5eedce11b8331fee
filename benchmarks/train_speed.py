"""Steps a second of `topawr train` against `lerobot-train`, with LeRobot's full-size policy on 640×480 video.

    python -m benchmarks.train_speed
    python -m benchmarks.train_speed --policy diffusion --device cuda --steps 30

Each side is a real command with the same flags, and starts from the same random weights. Its rate is read between its
own log lines, so starting up is not counted. The sides take turns, since a machine's speed drifts.
"""

import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import median

import torch
import typer

from benchmarks.trainers import OURS, STOCK, Line, as_v3, logged
from topawr.training.runtime import has_bfloat16

RECORDING = Path(__file__).parents[2] / "shared/data/datasets/cr5_banana_v21"
DEFAULTS, BEST = "lerobot-train", "lerobot-train, best flags"


def sides(policy: str, device: str) -> dict[str, tuple[tuple[str, ...], list[str]]]:
    best = ["--policy.optimizer_fused=true"] if policy == "act" else []
    best += ["--accelerator.mixed_precision=bf16"] if has_bfloat16(torch.device(device)) else []
    best += ["--num_workers=0" if device == "cpu" else "--num_workers=8"]
    # A whole recording at this size seldom fits in memory.
    ours = ["--preload_frames=false"]
    return {
        DEFAULTS: (STOCK, []),
        "topawr train": (OURS, ours),
        BEST: (STOCK, best),
        "topawr train image_size=320": (OURS, [*ours, "--image_size=320"]),
        "topawr train compile=true": (OURS, [*ours, "--compile=true"]),
    }


def main(
    policy: str = "act",
    dataset: Path = RECORDING,
    device: str = "cpu",
    steps: int = 2,
    rounds: int = 2,
    batch_size: int = 8,
    only: str = "0,1,2,3",
    cpu_time: bool = False,
) -> None:
    """--steps are timed, after some to warm up. --only chooses sides by their number; 4 is compile=true.

    On a machine that does other work, set OMP_NUM_THREADS=1 and give --cpu-time.
    """
    dataset, every = dataset.resolve(), list(sides(policy, device).items())
    chosen = dict(every[int(number)] for number in only.split(","))
    interval = 1 if device == "cpu" else steps

    def rate(lines: list[Line]) -> float:
        first, last = ((line.cpu_seconds if cpu_time else line.seconds) for line in (lines[0], lines[-1]))
        return steps / (last - first)

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        flags = ["--dataset.repo_id=local/speed", f"--dataset.root={as_v3(dataset, 4)}", "--dataset.video_backend=pyav"]
        flags += [f"--policy.type={policy}", f"--policy.device={device}", "--policy.pretrained_backbone_weights=null"]
        flags += [f"--batch_size={batch_size}", f"--log_freq={interval}"]
        runs: dict[str, list[list[Line]]] = {side: [] for side in chosen}
        for seed in range(rounds):
            for side, (trainer, extra) in chosen.items():
                runs[side].append(logged(trainer, [*flags, *extra, f"--seed={seed}"], 1 + steps // interval))
    rates = {side: [rate(lines) for lines in logs] for side, logs in runs.items()}
    print("| Trainer | Steps a second | Against the defaults | Against the best flags | Losses, by seed |")
    print("|---|---|---|---|---|")
    for side, speeds in rates.items():
        ratios = [f"{median(speeds) / median(rates[x]):.2f}" if x in rates else "" for x in (DEFAULTS, BEST)]
        losses = "; ".join(" ".join(f"{line.loss:.3g}" for line in lines) for lines in runs[side])
        speed = f"{median(speeds):.3g} ({min(speeds):.3g} to {max(speeds):.3g})"
        print(f"| {side} | {speed} | {' | '.join(ratios)} | {losses} |")


if __name__ == "__main__":
    typer.run(main)
