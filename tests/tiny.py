"""A dataset and a policy so small that a training run takes a moment.

LeRobot recorded the dataset: eight episodes of two tasks, with an SO-100's joints and one camera. Its labels are
scripted.
"""

import io
import json
import os
import shutil
import signal
from pathlib import Path

import pyarrow.parquet as pq
from PIL import Image

import topawr
from benchmarks.footage import moving_picture, write_video
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.training import checkpoints

SQUARES = Path(__file__).with_name("stored") / "runs/squares"
CAMERA = "observation.images.top"
_ACT = {"chunk_size": 4, "n_action_steps": 4, "dim_model": 8, "n_heads": 2, "dim_feedforward": 8, "n_encoder_layers": 1}
_SETTINGS = ("steps=4", "save_every=2", "log_every=1", "batch_size=16", "allow_clock=true", "backbone=null")


def copy(folder="squares"):
    return shutil.copytree(SQUARES, Path(folder).absolute())


def copy_as_v21(folder="squares"):
    """With a data file and a video for each episode, and no labels."""
    root, source = Path(folder).absolute(), open_dataset(str(SQUARES))
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    info = json.loads((SQUARES / "meta/info.json").read_text())
    info |= {"codebase_version": "v2.1", "data_path": None, "video_path": None}
    (root / "meta/info.json").write_text(json.dumps(info, indent=2))
    tasks = dict.fromkeys(episode.task for episode in source.episodes)
    lines = {
        "tasks": [{"task_index": number, "task": task} for number, task in enumerate(tasks)],
        "episodes": [{"episode_index": e.index, "tasks": [e.task], "length": e.length} for e in source.episodes],
    }
    for name, rows in lines.items():
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = pq.read_table(source.episodes[0].data)
    for episode in open_dataset(str(root)).episodes:
        pq.write_table(table.slice(episode.start, episode.length), episode.data)
        write_video(episode.videos[CAMERA][0], moving_picture(episode.length, 64, 64, episode.index), 10)
    return root


def with_cameras(folder, **cameras):
    """Two episodes with these cameras, in place of its own. Each is a picture that all the frames show."""
    source, root = open_dataset(str(SQUARES)), Path(folder).absolute()
    info = json.loads((SQUARES / "meta/info.json").read_text())
    features = {key: info["features"][key] for key in (STATE, ACTION)}
    table = pq.read_table(source.episodes[0].data, columns=[STATE, ACTION, "episode_index", "frame_index"])
    for key, picture in cameras.items():
        Image.fromarray(picture).save(encoded := io.BytesIO(), "PNG")
        table = table.append_column(key, [[{"bytes": encoded.getvalue(), "path": ""}] * len(table)])
        features[key] = {"dtype": "image", "shape": [*picture.shape[:2], 3], "names": ["height", "width", "channels"]}
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    info |= {"codebase_version": "v2.1", "data_path": None, "video_path": None, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info | {"total_episodes": 2}))
    rows = [{"episode_index": e.index, "tasks": [e.task], "length": e.length} for e in source.episodes[:2]]
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for episode in source.episodes[:2]:
        file = root / f"data/chunk-000/episode_{episode.index:06d}.parquet"
        pq.write_table(table.slice(episode.start, episode.length), file)
    return root


def contents(root):
    """All that a command can read of each usable episode, and the reason for each other one."""
    dataset = open_dataset(str(root))
    demos, reasons = load_demos(dataset, dataset.episodes, [STATE, ACTION, CAMERA])
    return {
        demo.episode.index: (
            (demo.episode.task, demo.episode.fps, demo.footage[CAMERA].fingerprint),
            [column.tolist() for column in demo.columns.values()],
            demo.footage[CAMERA].read([1, demo.episode.length - 1]).tobytes(),
        )
        for demo in demos
    }, reasons


def words(root):
    """What follows `topawr train`."""
    policy = [f"policy.act.{key}={value}" for key, value in _ACT.items()]
    return ["recipe=awr_sim_pick_cube", f"dataset.repo_id={json.dumps(str(root))}", *_SETTINGS, *policy]


def train(root, *settings):
    recipe, *others = words(root)
    return topawr.train(recipe.removeprefix("recipe="), *others, *settings)


def learned(result):
    return (result.checkpoint / "model.safetensors").read_bytes()


def die_in_the_second_save():
    """For `child.Command`: the kill comes at the same point, however fast the machine is."""
    save = checkpoints.save_training_state

    def dying(folder, *others):
        if folder.with_name("last").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        save(folder, *others)

    checkpoints.save_training_state = dying
