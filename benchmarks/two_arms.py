"""Trains on a real two-arm recording, and runs the policy on two virtual arms in real time.

python -m benchmarks.two_arms ../shared/data/datasets/bi_so101_v30_no_video

That recording has no videos. The joints are its own; the pictures are the simulator's, of the right arm's pose.
Its poses often lie below the simulator's table, so these virtual arms pass through it.
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import topawr
from benchmarks.serving import answering, virtual_arms
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, feature_names, read_columns
from topawr.data.so_arm import TWO_ARMS
from topawr.hardware.recorder import Recorder, features_of
from topawr.sim import camera
from topawr.sim.tasks import TASKS
from topawr.sim.world import World, trial_layout

CAMERA = "observation.images.right_front"


def with_pictures(source: Path, out: Path, episodes: int, every: int = 10) -> Path:
    """A new picture is drawn for one frame in `every`."""
    dataset, world = open_dataset(str(source)), World(TASKS["pick_cube"])
    eye, names = camera.Camera(world), {key: feature_names(dataset, key) for key in (STATE, ACTION)}
    features = features_of({CAMERA: (camera.HEIGHT, camera.WIDTH)}, names)
    recorder = Recorder(out, round(dataset.fps), TWO_ARMS.robot_type, features)
    for episode in dataset.episodes[:episodes]:
        columns, pictures = read_columns(episode, [STATE, ACTION]), []
        for state in columns[STATE][::every]:
            world.reset(trial_layout(0, episode.index), TWO_ARMS.split(state)[1])
            pictures.append(eye.render(world.data))
        pairs = enumerate(zip(columns[STATE], columns[ACTION], strict=True))
        frames = ({STATE: state, ACTION: action, CAMERA: pictures[n // every]} for n, (state, action) in pairs)
        recorder.add_episode(frames, episode.task)
    recorder.close()
    return out


def main(source: Path) -> None:
    data = {"repo_id": with_pictures(source, Path("data"), episodes=5), "simulated": False}
    act = {"chunk_size": 60, "n_action_steps": 60}
    trained = topawr.train("awr_sim_camera", "weighting.method=uniform", steps=400, dataset=data, policy=act)
    run(trained.output_dir)


def run(policy: Path) -> None:
    with virtual_arms("left", "right", solid=False), answering("failure"):
        (tally,) = topawr.evaluate(
            TWO_ARMS.robot_type, 1, policy, port="left,right", yes=True, time_limit=20, out="trials"
        ).policies
    total = tally.ticks + tally.missed_ticks
    print(f"Of {total} ticks on two arms, {tally.missed_ticks} were missed and {tally.clamped_ticks} clamped.")
    rollouts = open_dataset("trials/rollouts")
    columns = read_columns(rollouts.episodes[0], [STATE, ACTION])
    for name, state, action in zip(TWO_ARMS.names, columns[STATE].T, columns[ACTION].T, strict=True):
        print(f"{name:20} moved from {state.min():4.0f} to {state.max():4.0f}, {abs(state - action).max():3.0f} behind")


if __name__ == "__main__":
    recording = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(recording)
