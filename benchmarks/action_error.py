"""How near do policies come to a person's actions, on episodes that they were not trained on?

    python -m benchmarks.action_error DATASET 0-4 RUN [RUN ...]

This is no success rate: the policy is always shown the person's own last pose, so its errors never add up.
"""

from pathlib import Path

import numpy as np
import torch
import typer

from topawr.data.choose import choose_episodes, colour_cameras
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.policies.checkpoint import checkpoint_folder
from topawr.policies.planner import Checkpoint, Overlap

STAY = "Stay where you are"


def main(dataset: str, episodes: str, runs: list[Path], frames: int = 20) -> None:
    """The mean error over the first `frames` actions of each chunk, in the recording's units."""
    opened = open_dataset(dataset)
    demos, _ = load_demos(opened, choose_episodes(opened, episodes), [STATE, ACTION, *colour_cameras(opened)])
    policies = {str(run): Checkpoint(checkpoint_folder(run), torch.device("cpu")) for run in runs}
    errors: dict[str, list[np.ndarray]] = {name: [] for name in (STAY, *policies)}
    for demo in demos:
        for start in range(0, demo.episode.length - frames, frames // 2):
            seen = {camera: footage.read([start])[0] for camera, footage in demo.footage.items()}
            seen[STATE], wanted = demo.columns[STATE][start], demo.columns[ACTION][start : start + frames]
            errors[STAY].append(np.abs(seen[STATE] - wanted))
            for name, policy in policies.items():
                chunk = policy.plan({0: [seen] * policy.history}, demo.episode.task, Overlap(0, 0))[0]
                errors[name].append(np.abs(chunk[:frames] - wanted))
    print(f"| Policy | The first {frames // 2} actions | The first {frames} |\n|---|---|---|")
    for name, found in errors.items():
        print(f"| {name} | {np.mean(np.array(found)[:, : frames // 2]):.3g} | {np.mean(found):.3g} |")


if __name__ == "__main__":
    typer.run(main)
