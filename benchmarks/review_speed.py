"""How soon `topawr review` plays on a large dataset, and how soon the weights follow a mark. It needs Chromium.

The dataset is made up: two AV1 cameras of 640×480 at 30 Hz, six joints, and scripted labels with pauses.

python -m benchmarks.review_speed
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from playwright.sync_api import Page, sync_playwright

from benchmarks import footage
from topawr.data.dataset import open_dataset
from topawr.labelling.publish import derive_and_write
from topawr.labels.file import PREVIEW_HORIZON, Labels, label_path
from topawr.labels.measurement import ESTIMATE, Measurement, Settings
from topawr.labels.motion import Motion
from topawr.labels.store import Store

FPS, CAMERAS, IN_A_FILE = 30, (footage.CAMERA, "observation.images.wrist"), 2
PLAYING = "() => { const v = [...document.querySelectorAll('video')]; return v.length && v.every(x => x.currentTime) }"
WEIGHT_IS_0 = "zero => (document.querySelector('.now-weight').value === '0.00') === zero"


def main(episodes: int = 1000, seconds: int = 20, runs: int = 5, keep: Path | None = None) -> None:
    """With --keep FOLDER, the dataset is made there once."""
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        root = (keep or Path(scratch)).absolute() / f"made-up/{episodes}x{seconds}"
        if not label_path(root).exists():
            write_labels(write_dataset(root, episodes, seconds * FPS))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        results = pd.DataFrame([one_run(root, browser.new_page()) for _ in range(runs)])
    print(results.agg(["median", "min", "max"]).T.round(2).to_string())
    print(f"Seconds, over {runs} runs, at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


def one_run(root: Path, page: Page) -> dict[str, float]:
    (root / "scores/marks.json").unlink(missing_ok=True)
    words = [sys.executable, "-m", "topawr", "review", "--repo-id", str(root), "--no-browser", "--port", "0"]
    started = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            times = {"from the command to its address": time.perf_counter() - started}
            page.goto(url)
            page.wait_for_function(PLAYING)
            times["from the command until it plays"] = total = time.perf_counter() - started
            times["from opening the page until it plays"] = total - times["from the command to its address"]
            for key in ("Home", "ArrowRight", "ArrowRight"):
                page.keyboard.press(key)
            times["the first mark, to its weights"] = timed(page, ["b"], WEIGHT_IS_0, True)
            times["undo, to its weights"] = timed(page, ["u"], WEIGHT_IS_0, False)
            times["a cut, to its weights"] = timed(page, ["c", "ArrowRight", "c", "ArrowLeft", "."], WEIGHT_IS_0, True)
            times["the next episode, until it plays"] = timed(page, ["n"], PLAYING)
        finally:
            page.close()
            server.terminate()
    return times


def timed(page: Page, keys: list[str], condition: str, argument: bool | None = None) -> float:
    started = time.perf_counter()
    for key in keys:
        page.keyboard.press(key)
    page.wait_for_function(condition, arg=argument)
    return time.perf_counter() - started


def write_dataset(root: Path, count: int, length: int) -> Path:
    """In format v3.0. All episodes have one length, and all video files are links to one."""
    frames = (x for seed in range(IN_A_FILE) for x in footage.moving_picture(length, 480, 640, seed))
    video = footage.write_video(root / "video.mp4", frames, FPS, "libsvtav1", None, {"g": "2", "preset": "12"})
    numbers = np.arange(count)
    listing = {"episode_index": numbers, "length": length, "tasks": [[footage.TASK]] * count}
    listing |= {"dataset_from_index": numbers * length, "data/chunk_index": 0, "data/file_index": 0}
    for camera in CAMERAS:
        start = numbers % IN_A_FILE * length / FPS
        place = {"chunk_index": 0, "file_index": numbers // IN_A_FILE, "from_timestamp": start}
        listing |= {f"videos/{camera}/{k}": x for k, x in (place | {"to_timestamp": start + length / FPS}).items()}
        (folder := root / f"videos/{camera}/chunk-000").mkdir(parents=True)
        for number in range(-(-count // IN_A_FILE)):
            (folder / f"file-{number:03d}.mp4").hardlink_to(video)
    joints = list(np.random.default_rng(0).normal(size=(count * length, 6)).cumsum(axis=0).astype(np.float32))
    steps = np.tile(np.arange(length), count)
    rows = {"episode_index": numbers.repeat(length), "frame_index": steps, "timestamp": steps / FPS}
    for folder, table in {
        "meta/episodes": listing,
        "data": rows | {"observation.state": joints, "action": joints},
    }.items():
        (root / folder / "chunk-000").mkdir(parents=True)
        pd.DataFrame(table).to_parquet(root / folder / "chunk-000/file-000.parquet", row_group_size=length)
    features = {key: {"dtype": "float32", "shape": [6]} for key in ("observation.state", "action")}
    features |= {camera: {"dtype": "video", "shape": [480, 640, 3]} for camera in CAMERAS}
    (root / "meta/info.json").write_text(json.dumps({"codebase_version": "v3.0", "fps": FPS, "features": features}))
    return root


def write_labels(root: Path) -> None:
    """Each episode pauses twice, at places of its own."""
    dataset, rng, measurements = open_dataset(str(root)), np.random.default_rng(0), {}
    for episode in dataset.episodes:
        length, working = episode.length, np.ones(episode.length)
        firsts = [int(rng.uniform(*span) * length) for span in ((0.15, 0.4), (0.55, 0.8))]
        for first in firsts:
            working[first : first + 2 * FPS] = 0
        anchors = np.unique([*range(0, length, FPS // 4), length - 1])
        values = {ESTIMATE: (working.cumsum() / working.sum())[anchors].astype(np.float32)}
        notes = Motion(stops=tuple((first, first + 2 * FPS) for first in firsts)).as_notes()
        fingerprint = episode.footage(CAMERAS[0]).fingerprint
        measurements[episode.index] = Measurement(fingerprint, episode.task, length, anchors, values, notes, FPS)
    settings = Settings("scripted", "none", "", "", (), CAMERAS[0], 4, None)
    labels = Labels(settings, ESTIMATE, PREVIEW_HORIZON, measurements)
    derive_and_write(Store(label_path(root), settings), dataset, labels)


if __name__ == "__main__":
    typer.run(main)
