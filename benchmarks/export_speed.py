"""`topawr export` against stock LeRobot's deletion of one episode, on the same public recordings.

    python -m benchmarks.export_speed

LeRobot opens only format v3.0. So each recording is first put in it, with many episodes in one video as LeRobot packs
them. Both then drop episode 1. topawr also trims idle ends, and takes its statistics anew.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import typer
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets

import topawr
from topawr.support.console import quiet

RECORDINGS = Path(__file__).parents[2] / "shared/data/datasets"


def _packed(name: str, folder: Path) -> Path:
    whole = topawr.export(RECORDINGS / name, out=folder / "whole", keep="all")
    merge_datasets([LeRobotDataset(whole.repo_id, whole.root)], "me/packed", folder / "packed")
    topawr.mark(folder / "packed", bad="1")
    return folder / "packed"


def _contestants(source: Path, out: Path) -> dict[str, Callable[[], object]]:
    def command(*words: object) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)

    place = f"--root={source}", f"--new_root={out}", "--repo_id=me/packed", "--new_repo_id=me/fewer"
    operation = "--operation.type=delete_episodes", "--operation.episode_indices=[1]"
    return {
        "`lerobot-edit-dataset`": command("lerobot.scripts.lerobot_edit_dataset", *place, *operation),
        "`topawr export`": command("topawr", "export", "--repo-id", source, "--out", out),
        "`delete_episodes()`": lambda: delete_episodes(LeRobotDataset("me/packed", source), [1], out, "me/fewer"),
        "`topawr.export()`": lambda: topawr.export(source, out=out),
    }


def main(names: str = "so100_ball_v20,cr5_banana_v21,pusht_v30", repeats: int = 3) -> None:
    for number, name in enumerate(names.split(",")):
        with tempfile.TemporaryDirectory() as scratch, quiet():
            contestants = _contestants(_packed(name, Path(scratch)), out := Path(scratch, "out"))
            seconds: dict[str, list[float]] = {who: [] for who in contestants}
            for who, run in list(contestants.items()) * repeats:  # in turns, so that other load hits all alike
                started = time.perf_counter()
                run()
                seconds[who].append(time.perf_counter() - started)
                shutil.rmtree(out)
        if number == 0:
            print(f"| Seconds | {' | '.join(seconds)} |\n{'|---' * (len(seconds) + 1)}|")
        print(f"| `{name}` | {' | '.join(f'{median(runs):.1f}' for runs in seconds.values())} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
