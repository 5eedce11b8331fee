"""`relabel` with the fitted reward, as a user runs it."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topawr
from benchmarks import planted
from benchmarks.footage import write_video
from benchmarks.planting import plant
from topawr.assess.curves import curves_of
from topawr.data.dataset import open_dataset
from topawr.data.joints import joint_features
from topawr.data.video import scan_file
from topawr.labels.file import read_labels
from topawr.labels.match import match
from topawr.rewards.models import Options
from topawr.rewards.registry import default_reward
from topawr.support.errors import TopawrError


def write(root, videos, joints, fps=10, state="observation.state"):
    """A v2.1 dataset. `videos` has each camera's frames, for each episode."""
    features = {camera: {"dtype": "video"} for camera in videos} | {state: {"dtype": "float32"}}
    paths = {"video_path": "videos/{video_key}/{episode_index}.mp4", "data_path": "data/{episode_index}.parquet"}
    for folder in ("meta", "data"):
        (root / folder).mkdir(parents=True)
    (root / "meta/info.json").write_text(
        json.dumps({"codebase_version": "v2.1", "fps": fps, "features": features} | paths)
    )
    rows = [{"episode_index": n, "length": len(own), "tasks": ["Push it across."]} for n, own in enumerate(joints)]
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for index, own in enumerate(joints):
        columns = {"episode_index": [index] * len(own), "frame_index": range(len(own)), state: own.tolist()}
        pq.write_table(pa.table(columns), root / f"data/{index}.parquet")
        for camera, episodes in videos.items():
            write_video(root / f"videos/{camera}/{index}.mp4", episodes[index], fps)
    return root


def pushes(count=12):
    """Episodes of one length, in which a square crosses a table with a pause. Their joints, and their frames."""
    joints, videos = [], []
    for number in range(count):
        share = np.interp(range(50), [0, 10 + number, 25 + number, 49], [0, 0.4, 0.4, 1])
        frames = np.full((50, 64, 64, 3), 100 + number, np.uint8)
        for frame, left in zip(frames, (48 * share).astype(int), strict=True):
            frame[20:36, left : left + 16] = (250, 20, 20)
        joints.append(np.c_[share, share**2])
        videos.append(frames)
    return joints, videos


def progress(path):
    return {index: curve.progress for index, curve in curves_of(read_labels(path)).items()}


def test_a_real_recording_is_labelled_and_trained_on_with_nothing_added(shared_copy, cli):
    root = shared_copy("datasets/so100_ball_v20")
    done = cli("relabel", "--repo-id", root, "--device", "cpu", "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["reward"], result["signal"]["verdict"]) == (0, "fitted", "follows_task")
    assert done.stderr.count("so the reward is 'fitted'") == 1
    assert (result["detection"]["failed"], result["detection"]["worst"]) == ([], [])
    table = pq.read_table(result["path"]).to_pandas()
    assert table.groupby("episode_index")["topawr.weight"].mean().between(0.4, 1.7).all()
    assert cli(*shlex.split(result["next_command"])[1:], "steps=1", "batch_size=1").exit_code == 0


def test_flaws_planted_in_a_real_recording_are_found(shared):
    flaws = plant(open_dataset(str(shared / "datasets/so100_ball_v20")), Path("planted"), seed=102, most=16)
    undoing, idling, stuck, lost = planted.figures(planted.progress("fitted", Path("planted"), flaws), flaws)
    assert (undoing > 0.97, idling > 0.97, stuck > 0.95, lost) == (True, True, True, 0)
    assert planted.figures(planted.progress("clock", Path("planted"), flaws), flaws)[:2] == (0.5, 0.5)


@pytest.mark.parametrize("wander", [False, True], ids=["jumping", "wandering"])
def test_unrelated_videos_with_random_joints_get_equal_weights(wander, shared, tmp_path):
    rng, clips = np.random.default_rng(0), [scan_file(x) for x in sorted(shared.glob("clips/*_[sf]*[sle].mp4"))]
    videos = [clip.read(range(len(clip)), small=(96, 128)) for clip in clips]
    joints = [rng.normal(size=(len(frames), 6)) for frames in videos]
    root = write(tmp_path / "set", {"top": videos}, [x.cumsum(axis=0) if wander else x for x in joints], fps=3)
    result = topawr.relabel(root, reward="fitted")
    assert (len(result.episodes), result.signal.verdict, result.detection.failed) == (12, "change_only", [])
    np.testing.assert_allclose(pq.read_table(result.path)["topawr.weight"], 1)


def test_real_joints_over_a_picture_that_never_changes_are_arm_only(tmp_path):
    joints, videos = pushes()
    root = write(tmp_path / "set", {"top": [videos[0][:1].repeat(50, axis=0)] * 12}, joints)
    result = topawr.relabel(root, reward="fitted")
    assert result.signal.verdict == "arm_only"
    assert len({each.fingerprint for each in read_labels(result.path).measurements.values()}) == 1
    for number, own in match(read_labels(result.path), open_dataset(str(root)).episodes).measurements.items():
        flat = own.anchors[1:][np.diff(own.values["estimate"]) < 1e-3]
        assert flat.mean() == pytest.approx(19 + number, abs=2.5)  # each one's own pause


def test_other_names_and_cameras_that_are_dark_frozen_or_missing(tmp_path, capsys):
    joints, videos = pushes()
    first = [frames // 40 if number < 3 else frames for number, frames in enumerate(videos)]
    second = [frames[:1].repeat(50, axis=0) if number == 5 else frames[:, ::-1] for number, frames in enumerate(videos)]
    root = write(tmp_path / "set", {"image": first, "wrist_image": second}, joints, state="state")
    (root / "videos/wrist_image/7.mp4").unlink()
    result = topawr.relabel(root, reward="fitted")
    assert (result.skipped, result.signal.verdict) == ([], "follows_task")
    assert min(curve[-1] for curve in progress(result.path).values()) > 0.85
    said = capsys.readouterr().err
    for fault in ("image is dark in episodes 0-2,", "is frozen in episodes 5,", "cannot be read in episodes 7,"):
        assert fault in said
    topawr.relabel(root, reward="fitted", camera="image")
    said = " ".join(capsys.readouterr().err.split())
    assert "The camera wrist_image" not in said
    assert "Choose --camera wrist_image." in said


@pytest.mark.parametrize(
    ("keys", "joints"),
    [
        (["action", "observation.state", "observation.environment_state"], ["observation.state"]),
        (["actions", "state", "image"], ["state"]),
        (["observation.b.pos", "observation.a.pos", "action.a.pos"], ["observation.a.pos", "observation.b.pos"]),
        (["observation.state.arm", "observation.state.object"], ["observation.state.arm"]),
        (["actions", "observation.environment_state"], ["actions"]),
        (["observation.environment_state"], []),
    ],
)
def test_the_joints_are_found_by_name_and_are_never_the_scenes_state(keys, joints, squares):
    dataset = open_dataset(str(squares))
    dataset.features.update({key: {"dtype": "float32"} for key in keys})
    assert joint_features(dataset) == joints


def test_a_folder_of_videos_is_fitted_on_its_pictures(tmp_path, cli):
    for number, frames in enumerate(pushes()[1]):
        write_video(tmp_path / f"clips/{number:02}.mp4", frames, 10)
    result = topawr.relabel("clips", task="Push it across.", device="cpu")
    assert (result.reward, result.signal.verdict) == ("fitted", "follows_task")
    curve = progress(result.path)[0]
    assert np.ptp(curve[13:23]) < 0.01 < curve[45] - curve[35]
    assert cli(*shlex.split(result.next_command)[1:]).exit_code == 0


def test_shards_use_the_stored_model_or_agree_on_one(tmp_path, capsys):
    joints, videos = pushes(6)
    root = write(tmp_path / "set", {"top": videos}, joints)
    whole = progress(topawr.relabel(root, reward="fitted", out="whole").path)
    first, second = (topawr.relabel(root, reward="fitted", shard=f"{n}/2") for n in (0, 1))
    assert (first.episodes, second.measured, len(second.episodes)) == ([0, 2, 4], [1, 3, 5], 6)
    assert capsys.readouterr().err.count("fitted before") == 1
    np.testing.assert_equal(progress(second.path), whole)


def test_a_stored_model_puts_another_dataset_on_the_same_scale(dataset, tmp_path):
    other = shutil.copytree(dataset, tmp_path / "other")
    own = topawr.relabel(dataset, reward="fitted")
    topawr.relabel(other, reward="fitted", episodes="0-2")
    data = {"repo_id": dataset, "extra": [other]}
    with pytest.raises(TopawrError, match="--with SECOND"):
        topawr.train("awr_sim_pick_cube", steps=1, dataset=data)
    for options in ({"reward": f"fitted:{own.path}"}, {"reward": "fitted", "model": dataset}):
        np.testing.assert_equal(progress(topawr.relabel(other, **options).path), progress(own.path))
    assert not topawr.train("awr_sim_pick_cube", steps=1, dataset=data).skipped


def test_a_model_that_is_absent_or_of_another_robot_is_refused(dataset, labelled, tmp_path):
    joints, videos = pushes(2)
    root = write(tmp_path / "set", {"top": videos}, joints)
    for model, message in ((dataset, "does not exist"), (labelled, "no fitted model beside")):
        with pytest.raises(TopawrError, match=message):
            topawr.relabel(root, reward="fitted", model=model)
    topawr.relabel(dataset, reward="fitted", episodes="0-1", check=False)
    with pytest.raises(TopawrError, match="It has 2 joints, and the model learned from 6"):
        topawr.relabel(root, reward="fitted", model=dataset)


def test_outcomes_are_part_of_the_model_and_are_remembered(tmp_path):
    joints, videos = pushes(5)
    root = write(tmp_path / "set", {"top": videos}, joints)
    Path("outcomes.csv").write_text("episode,outcome\n4,failure\n1,success\n")
    scopes = []
    for options in ({}, {"outcomes": "outcomes.csv"}, {}, {"seed": 1}):
        result = topawr.relabel(root, reward="fitted", check=False, **options)
        scopes.append(read_labels(result.path).settings.scope)
    assert scopes[0] != scopes[1] == scopes[2] != scopes[3]
    assert result.detection.failed == [4]


def test_a_cache_file_that_was_cut_short_is_made_again(squares):
    before = progress(topawr.relabel(squares, reward="fitted", episodes="0-2").path)
    files = sorted(Path("outputs/cache").glob("fitted-*/*.npy"))
    files[0].write_bytes(files[0].read_bytes()[:500])
    files[1].write_bytes(b"")
    np.testing.assert_equal(progress(topawr.relabel(squares, reward="fitted", episodes="0-2").path), before)


@pytest.mark.parametrize(
    ("gigabytes", "options", "reward"),
    [
        (0, {}, "fitted"),
        (6, {}, "fitted"),
        (8, {}, "topreward"),
        (0, {"model": "some/vlm"}, "topreward"),
        (0, {"server": "http://127.0.0.1:1"}, "topreward"),
        (0, {"frame_size": 128}, "topreward"),
    ],
)
def test_the_default_is_topreward_with_a_gpu_or_a_flag_for_a_vlm(gigabytes, options, reward, monkeypatch):
    monkeypatch.setattr("topawr.vlm.default.memory_bytes", lambda device: gigabytes * 1e9)
    assert default_reward(Options(**options), False) == reward


def test_after_a_clock_the_printed_commands_work(dataset, model, cli):
    model.judge = lambda frames, query: np.arange(len(frames) // 2)
    clock = topawr.relabel(dataset, episodes="0-4", out="elsewhere", name="mine", task="Put the cube on the disc.")
    assert clock.signal.verdict == "clock"
    fitted = json.loads(cli(*shlex.split(clock.next_command)[1:], "--json").stdout)
    assert (fitted["reward"], fitted["path"], fitted["episodes"]) == ("fitted", str(clock.path), [0, 1, 2, 3, 4])
    assert cli(*shlex.split(fitted["next_command"])[1:], "steps=1").exit_code in (0, 3)
