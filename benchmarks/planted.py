"""Does a reward find flaws that were planted in real recordings?

    python -m benchmarks.planted

Played-back footage is easier than a real mistake, so these figures are a floor. Seeds from 100 up are for tuning.
"""

import tempfile
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np
import typer
from numpy.lib.stride_tricks import sliding_window_view

import topawr
from benchmarks.planting import FPS, IDLE, UNDOING, WORK, Planted, plant
from topawr.assess.curves import curves_of
from topawr.assess.success import roc_auc
from topawr.data.dataset import open_dataset
from topawr.labels.file import read_labels
from topawr.support.console import quiet

RECORDINGS = [
    Path(__file__).parents[2] / "shared/data/datasets" / name for name in ("so100_ball_v20", "cr5_banana_v21")
]
HEADINGS = ("Undone work, AUC", "Idling, AUC", "Stuck episodes, AUC", "Finished episodes that earn almost nothing")


def figures(curves: Sequence[np.ndarray], planted: Sequence[Planted]) -> tuple[float, float, float, float]:
    """One for each of the HEADINGS. The first two compare seconds of good work with seconds of that flaw."""
    changes = np.concatenate([curve[FPS:] - curve[:-FPS] for curve in curves])
    seconds = np.concatenate([sliding_window_view(each.doing[:-1], FPS) for each in planted])
    work = changes[(seconds == WORK).all(axis=1)]
    undoing, idling = (_auc(work, changes[(seconds == flaw).all(axis=1)]) for flaw in (UNDOING, IDLE))
    gains = np.array([curve[-1] - curve[0] for curve in curves])
    finished = np.array([each.flaw != "stuck" for each in planted])
    lost = np.mean(gains[finished] < np.quantile(gains, 0.9) / 4)
    return undoing, idling, _auc(gains[finished], gains[~finished]), float(lost)


def progress(reward: str, root: Path, planted: Sequence[Planted]) -> list[np.ndarray]:
    if reward == "clock":
        return [np.arange(len(each.shown), dtype=float) for each in planted]
    if reward == "distance travelled":
        spread = np.concatenate([each.joints for each in planted]).std(axis=0) + 1e-9
        steps = (np.diff(each.joints, axis=0, prepend=each.joints[:1]) / spread for each in planted)
        return [np.linalg.norm(own, axis=1).cumsum() for own in steps]
    with quiet():
        labels = read_labels(topawr.relabel(root, reward=reward, name=reward, check=False).path)
    return [curve.progress for curve in curves_of(labels).values()]


def _auc(good: np.ndarray, bad: np.ndarray) -> float:
    auc = roc_auc(np.concatenate([good, bad]), np.arange(len(good) + len(bad)) < len(good))
    return np.nan if auc is None else auc


def _row(name: str, reward: str, by_seed: list[tuple[float, ...]]) -> str:
    """The mean over the seeds, and the worst of them."""
    *aucs, lost = np.array(by_seed).T
    cells = [f"{auc.mean():.3f}" + (f" ({auc.min():.3f})" if len(auc) > 1 else "") for auc in aucs]
    return f"| {name} | {reward} | {' | '.join(cells)} | {lost.mean():.0%} |"


def main(
    recordings: list[Path] = typer.Argument(None),  # noqa: B008
    seeds: int = 1,
    first_seed: int = 0,
    rewards: str = "fitted,graph,clock,distance travelled",
) -> None:
    print(f"| Recording | Reward | {' | '.join(HEADINGS)} |\n{'|---' * (2 + len(HEADINGS))}|")
    for recording in recordings or RECORDINGS:
        source, results = open_dataset(str(recording.resolve())), {reward: [] for reward in rewards.split(",")}
        for seed in range(first_seed, first_seed + seeds):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                planted = plant(source, Path("planted"), seed)
                for reward, own in results.items():
                    own.append(figures(progress(reward, Path("planted"), planted), planted))
        print("\n".join(_row(recording.name, reward, own) for reward, own in results.items()), flush=True)


if __name__ == "__main__":
    typer.run(main)
