"""Runs `topawr train` or `lerobot-train` on the same flags, and times its steps from its own log."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.footage import CAMERA, TASK, moving_picture, write_dataset, write_video
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.data.so_arm import KEYS
from topawr.training.convert import private_copy

OURS, STOCK = ("-m", "topawr", "train"), ("-m", "lerobot.scripts.lerobot_train")
OFFLINE = ("--policy.push_to_hub=false", "--trackio.enable=false")


@dataclass(frozen=True)
class Line:
    loss: float
    # Since the command began: on the clock, and of its main process on a CPU. Loader processes are not counted.
    seconds: float
    cpu_seconds: float


def logged(trainer: Sequence[str], flags: Sequence[str], count: int) -> list[Line]:
    """Its first `count` log lines. It is then stopped, so that it writes no checkpoint."""
    with tempfile.TemporaryDirectory() as scratch, (output := Path(scratch) / "output").open("w") as file:
        log = Path(scratch) / "run/metrics.jsonl" if trainer == OURS else output
        command = [sys.executable, *trainer, *flags, *OFFLINE, f"--output_dir={scratch}/run"]
        started, lines = time.perf_counter(), []
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT)
        try:
            while len(lines) < count:
                if process.poll() is not None:
                    raise RuntimeError(f"{' '.join(command)} stopped:\n{output.read_text()[-2000:]}")
                losses = re.findall(r'(?: loss:|"loss": )([\d.e-]+)[ ,]', log.read_text() if log.exists() else "")
                now = time.perf_counter() - started, sum(process.cpu_times()[:2])
                lines += [Line(float(loss), *now) for loss in losses[len(lines) : count]]
                time.sleep(0.02)
        finally:
            with suppress(psutil.NoSuchProcess):
                for started_one in [*process.children(recursive=True), process]:
                    started_one.kill()
            process.wait()
    return lines


def stock_losses(flags: Sequence[str]) -> list[float]:
    """A whole `lerobot-train` in this process, and each step's loss."""
    from lerobot.scripts import lerobot_train

    losses, update = [], lerobot_train.update_policy

    def noting(*given: object, **named: object) -> object:
        tracker, _ = result = update(*given, **named)
        losses.append(tracker.loss.val)
        return result

    with (
        patch.object(sys, "argv", ["lerobot-train", *flags, *OFFLINE]),
        patch.object(lerobot_train, "update_policy", noting),
    ):
        lerobot_train.train()
    return losses


def as_v3(folder: Path, episodes: int) -> Path:
    """The first episodes of a recording, in the one format that LeRobot opens."""
    dataset = open_dataset(str(folder))
    demos, _ = load_demos(dataset, dataset.episodes[:episodes], [STATE, ACTION, *dataset.cameras])
    linked = private_copy(dataset, demos)  # topawr follows no link out of a dataset, so the videos are copied
    return shutil.copytree(linked, Path(tempfile.mkdtemp(dir=".")) / "v3", copy_function=shutil.copyfile).resolve()


def made_up(root: Path, episodes: int, frames: int, size: tuple[int, int] = (480, 640)) -> Path:
    """A square that crosses a table, with joints that follow it. It has LeRobot's key frames, but is H.264."""
    lengths = [frames + index for index in range(episodes)]
    for index, length in enumerate(lengths):
        write_video(root / f"videos/{CAMERA}/{index:03d}.mp4", moving_picture(length, *size), 30)
    info = json.loads((write_dataset(root, lengths, size, 30, [TASK]) / "meta/info.json").read_text())
    info["features"] |= {key: {"dtype": "float32", "shape": [6], "names": list(KEYS)} for key in (STATE, ACTION)}
    (root / "meta/info.json").write_text(json.dumps(info | {"data_path": "data/{episode_index:03d}.parquet"}))
    (root / "data").mkdir()
    for index, length in enumerate(lengths):
        joints = 40 * np.sin(np.linspace(0, 1, length + 1)[:, None] * np.arange(1, 7))
        columns = {"episode_index": [index] * length, "frame_index": range(length)}
        columns |= {STATE: joints[:-1].tolist(), ACTION: joints[1:].tolist()}
        pq.write_table(pa.table(columns), root / f"data/{index:03d}.parquet")
    return as_v3(root, episodes)
