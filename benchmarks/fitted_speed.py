"""How long the fitted reward takes from a cold cache, beside the graph reward of the first release.

    python -m benchmarks.fitted_speed

Each run is the whole command in a new process. The episodes are a real recording's frames and joints, stretched to
20 s at 30 Hz, in AV1 at 640×480 as LeRobot writes it. It needs this project's git history.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks.footage import CAMERA, write_video
from benchmarks.planted import RECORDINGS
from topawr.data.dataset import open_dataset
from topawr.data.demos import STATE, load_demos

RELEASE = "6bbb2b7"
ROOT = Path(__file__).parents[1]
FPS, FRAMES = 30, 600
# Only so many videos are encoded. The others are the same packets, less a few at the end.
_ORIGINALS = 10
_VIDEOS, _DATA = "videos/{video_key}/{episode_index:03d}.mp4", "data/{episode_index:03d}.parquet"


def write_dataset(root: Path, count: int) -> Path:
    source = open_dataset(str(RECORDINGS[1]))
    (camera,) = source.cameras
    demos, _ = load_demos(source, source.episodes[:_ORIGINALS], [STATE, camera])
    (root / "meta").mkdir(parents=True, exist_ok=True)
    (root / "data").mkdir(exist_ok=True)
    rows = []
    for index in range(count):
        demo, length = demos[index % len(demos)], FRAMES - index // len(demos)
        places = np.linspace(0, demo.episode.length - 1, FRAMES)
        original = root.parent / f"original-{index % len(demos)}.mp4"
        if not original.exists():
            pictures = demo.footage[camera].read(range(demo.episode.length))
            options = {"g": "2", "crf": "30", "preset": "12"}
            write_video(original, (pictures[round(place)] for place in places), FPS, "libsvtav1", options=options)
        _copy_start(original, root / _VIDEOS.format(video_key=CAMERA, episode_index=index), length)
        joints = np.array([np.interp(places[:length], range(len(x)), x) for x in demo.columns[STATE].T]).T
        columns = {"episode_index": [index] * length, "frame_index": range(length), STATE: joints.tolist()}
        pq.write_table(pa.table(columns), root / _DATA.format(episode_index=index))
        rows.append({"episode_index": index, "length": length, "tasks": [demo.episode.task]})
    features = {CAMERA: {"dtype": "video"}, STATE: source.features[STATE]}
    info = {"codebase_version": "v2.1", "fps": FPS, "video_path": _VIDEOS, "data_path": _DATA, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return root


def _copy_start(source: Path, target: Path, frames: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as original, av.open(str(target), "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0], opaque=True)
        for _, packet in zip(range(frames), original.demux(video=0), strict=False):
            packet.stream = stream
            copy.mux(packet)


def _relabel(code: Path, data: Path, reward: str) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    folder = data.parent / "run"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    script = (
        f"import topawr; assert not topawr.relabel({str(data)!r}, reward={reward!r}, out='.').skipped\n"
        "from benchmarks.footage import peak_gigabytes; print(peak_gigabytes())"
    )
    started, environment = time.monotonic(), os.environ | {"PYTHONPATH": str(code)}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.monotonic() - started, float(done.stdout.split()[-1])


def main(out: Path = Path("outputs/fitted_speed"), episodes: int = 50, scale: bool = True) -> None:
    out = out.resolve()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as release:
        release.extractall(out / "release", filter="data")
    runs = [("The released graph", out / "release", "graph", episodes), ("fitted", ROOT, "fitted", episodes)]
    runs += [("fitted", ROOT, "fitted", 10 * episodes)] if scale else []
    for _, code, reward, _ in runs[:2]:  # downloads the encoders, and compiles the code
        _relabel(code, write_dataset(out / "few", 2), reward)
    print("| Reward | Episodes | Seconds | Peak GB |\n|---|---|---|---|")
    for name, code, reward, count in runs:
        seconds, memory = _relabel(code, write_dataset(out / str(count), count), reward)
        print(f"| {name} | {count} | {seconds:.1f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
