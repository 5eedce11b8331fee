"""The signal check on real clips that end in success, for a choice of models and frame sizes.

    python -m benchmarks.signal_check CLIPS_FOLDER --model ID --frame-size 512

The folder holds videos and a labels.csv with the columns video, task and outcome.
"""

import csv
import time
from pathlib import Path

import typer

from topawr.episodes.video import scan_file
from topawr.rewards.signal import check_signal
from topawr.rewards.topreward import FROZEN, READINGS, REVERSED, measure, reading
from topawr.vlm.loading import find_model


def main(clips: Path, model: str | None = None, frame_size: int | None = None, fps: float = 1.0) -> None:
    with (clips / "labels.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["outcome"] == "success"]
    source = find_model(model)
    engine = source.load(frame_size)
    started = time.perf_counter()
    measured = [measure(engine, scan_file(clips / r["video"]), r["task"], fps, [FROZEN, REVERSED]) for r in rows]
    seconds = (time.perf_counter() - started) / sum(len(m.anchors) for m in measured)
    print(f"{source.name}, {engine.family.frame_size} px, {len(rows)} clips, {seconds:.2f} s a prefix")
    for name in READINGS:
        wins = {
            control: sum(reading(m, name)[-1] > reading(m, name, control)[-1] for m in measured)
            for control in (FROZEN, REVERSED)
        }
        print(f"{name}: ends above frozen in {wins[FROZEN]}, above reversed in {wins[REVERSED]}")
        print(check_signal(measured, name).summary())


if __name__ == "__main__":
    typer.run(main)
