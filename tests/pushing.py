"""Made-up recordings with joints, in which an arm pushes a square across a table as a script says."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.footage import CAMERA, TASK, write_video

FPS, SIDE = 10, 64


def way(*points):
    """How far the square has got in each frame, from (frame, share) pairs."""
    frames, shares = zip(*points, strict=True)
    return np.interp(np.arange(frames[-1] + 1), frames, shares)


STEADY = way((0, 0), (49, 1))
# Still in frames 25 to 55.
PAUSED = way((0, 0), (25, 0.5), (55, 0.5), (80, 1))


def pictures(square):
    """A patch in the corner tells neighbouring frames apart."""
    table = np.random.default_rng(0).integers(60, 200, (4, 4, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)
    for number, share in enumerate(square):
        frame, left = table.copy(), round(share * 48)
        frame[16:32, left : left + 16] = (250, 20, 20)
        frame[48:, :16] = 100 + 8 * (number % 3)
        yield frame


def write_pushing(root, arms, squares=None, codec="libx264", options=None, more=None, features=None):
    """In format v2.1. The square follows the arm, unless `squares` says otherwise. `more(length)` adds columns."""
    (root / "meta").mkdir(parents=True)
    joints = {"dtype": "float32", "shape": [2], "names": ["pan", "lift"]}
    camera = {"dtype": "video" if codec else "image", "shape": [SIDE, SIDE, 3]}
    features = {"action": joints, "observation.state": joints, CAMERA: camera} | (features or {})
    (root / "meta/info.json").write_text(json.dumps({"codebase_version": "v2.1", "fps": FPS, "features": features}))
    rows = [{"episode_index": index, "length": len(arm), "tasks": [TASK]} for index, arm in enumerate(arms)]
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for index, arm in enumerate(arms):
        state, frames = np.column_stack([90 * arm + index, -40 * arm]), pictures((squares or {}).get(index, arm))
        columns = {"action": list(state + 1), "observation.state": list(state)} | (more(len(arm)) if more else {})
        if codec:
            write_video(video_of(root, index), frames, FPS, codec, options=options)
        else:
            columns[CAMERA] = [{"bytes": _png(frame), "path": None} for frame in frames]
        (root / "data/chunk-000").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), root / f"data/chunk-000/episode_{index:06d}.parquet")
    return root


def video_of(root, index):
    return root / f"videos/chunk-000/{CAMERA}/episode_{index:06d}.mp4"


def _png(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
