"""Stock LeRobot takes what `export` writes, and finds the source's frames in it."""

import hashlib
import json
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pytest
from lerobot.datasets import LeRobotDataset, load_episode_scores
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets
from lerobot.datasets.language import language_persistent_arrow_type

import topawr
from benchmarks.footage import CAMERA, write_video
from tests.pushing import FPS, PAUSED, STEADY, pictures, video_of, way, write_pushing
from tests.scripted import square_at
from topawr.assess.signal import signal_of
from topawr.data.dataset import open_dataset
from topawr.data.demos import read_columns
from topawr.data.outcomes import known_outcomes
from topawr.labels.file import read_labels

LONG_GROUPS = {"g": "100", "bf": "3", "preset": "fast"}


def stock(result):
    return LeRobotDataset(result.repo_id, result.root, video_backend="pyav", return_uint8=True)


def frames_of(episode):
    return np.concatenate([np.arange(*span) for span in episode.spans])


def worst_difference(source, episodes, new, step=1):
    """Between the pictures that LeRobot reads and the source's, in levels. The actions must be equal."""
    old, worst, start = open_dataset(str(source)).episodes, 0, 0
    for episode in episodes:
        frames, original = frames_of(episode), old[episode.source_episode]
        actions, places = read_columns(original, ["action"])["action"], [*range(0, len(frames), step), len(frames) - 1]
        expected = {camera: original.footage(camera).read(frames[places]) for camera in new.meta.camera_keys}
        for number, place in enumerate(places):
            item = new[start + place]
            assert np.array_equal(item["action"], actions[frames[place]])
            assert (item["frame_index"], item["task"]) == (place, original.task)
            for camera, every in expected.items():
                picture = item[camera] if camera in new.meta.video_keys else (255 * item[camera]).round()
                difference = np.abs(picture.permute(1, 2, 0).numpy() - every[number].astype(int))
                worst = max(worst, difference.reshape(4, len(difference) // 4, 4, -1).mean(axis=(1, 3)).max())
        start += len(frames)
    assert start == len(new)
    return worst


def digests(root):
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in root.rglob("*") if file.is_file()}


def test_a_real_v20_recording_is_exported_and_left_as_it_was(shared_copy):
    source = shared_copy("datasets/so100_ball_v20")
    topawr.mark(source, bad="4", cut="7:3.0-5.5")
    before = digests(source)
    result = topawr.export(source, out="clean", episodes="4-5,7", keep="idle")
    assert digests(source) == before
    assert [item.source_episode for item in result.episodes] == [5, 7, 7]
    assert (result.episodes[1].source_frames[1], result.episodes[2].source_frames[0]) == (90, 165)
    new = stock(result)
    assert worst_difference(source, result.episodes, new, step=70) < 2
    assert new.meta.features["box.pickup"]["shape"] == (4,)  # a column that info.json did not declare

    actions = np.stack(new.hf_dataset["action"]).astype(float)
    for name, value in {"mean": actions.mean(0), "std": actions.std(0), "q99": np.quantile(actions, 0.99, 0)}.items():
        np.testing.assert_allclose(new.meta.stats["action"][name], value, rtol=1e-6)
    camera, old = "observation.images.main", open_dataset(str(source)).episodes
    seen = np.concatenate([old[x.source_episode].footage(camera).read(frames_of(x)[::4]) for x in result.episodes])
    for name in ("mean", "std"):
        value = getattr(seen[:, ::3, ::3] / 255, name)(axis=(0, 1, 2))
        np.testing.assert_allclose(new.meta.stats[camera][name].ravel(), value, atol=0.01)


@pytest.mark.parametrize(
    ("codec", "options", "is_copy"),
    [
        ("libx264", None, True),
        ("libsvtav1", {"g": "2", "preset": "12"}, True),
        ("libx264", LONG_GROUPS, False),
        ("libx265", {"g": "100", "x265-params": "log-level=none"}, False),
        ("libsvtav1", {"g": "100", "preset": "12"}, False),
        (None, None, True),
    ],
)
def test_a_pause_is_closed_by_a_copy_if_the_key_frames_allow_it(codec, options, is_copy, tmp_path):
    late = way((0, 0), (13, 0), (53, 1), (70, 1))
    source = write_pushing(tmp_path / "set", [PAUSED, late, STEADY], codec=codec, options=options)
    topawr.mark(source, cut=["0:3.2-5.4", "1:0-1.4", "1:5.8-", "2:2.1-3.2"])
    result = topawr.export(source, out="clean", keep="idle")
    joined, *others = result.episodes
    assert (len(joined.spans), joined.encoded) == (2, not is_copy)
    assert [new.source_episode for new in others] == [1, 2, 2]
    assert not is_copy or not any(new.encoded for new in others)
    # A frame out of place differs by 8 levels or more.
    assert worst_difference(source, result.episodes, stock(result), step=3) <= (0 if is_copy else 5)
    for file in Path("clean").rglob("*.mp4"):  # torchcodec finds a frame by its number and the mean rate
        with av.open(str(file)) as container:
            times = [frame.time for frame in container.decode(video=0)]
            assert container.streams.video[0].average_rate == FPS
        np.testing.assert_allclose(times, np.arange(len(times)) / FPS, atol=1e-6)


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", None),
        ("libx264", LONG_GROUPS),
        # Here copied and new frames share a file.
        ("libsvtav1", {"g": "2", "preset": "12"}),
        # As in LeRobot's depth videos, a frame is predicted from the key frame after it.
        ("libx265", {"g": "2", "x265-params": "log-level=none"}),
    ],
)
def test_lerobot_deletes_and_merges_its_episodes(codec, options, tmp_path):
    source = write_pushing(tmp_path / "set", [PAUSED, STEADY, STEADY], codec=codec, options=options)
    topawr.mark(source, cut=["0:2.7-5.3", "2:0-1.3", "2:4.3-4.9"])
    result = topawr.export(source, out="clean")
    fewer = delete_episodes(stock(result), [1], "fewer", "me/fewer")
    merge_datasets([fewer, stock(result)], "me/both", "both")
    both = LeRobotDataset("me/both", "both", video_backend="pyav", return_uint8=True)
    assert worst_difference(source, [result.episodes[0], *result.episodes[2:], *result.episodes], both, step=5) <= 3.5
    assert both.meta.stats["action"]["count"] == len(both)


def test_videos_that_lerobot_could_not_read_are_mended(tmp_path):
    source = write_pushing(tmp_path / "set", [STEADY] * 4)
    frames = list(pictures(STEADY))
    write_video(video_of(source, 0), frames[:-2], FPS)
    write_video(video_of(source, 1), frames, 25)
    write_video(video_of(source, 2), frames[:20] + frames[22:], FPS, stamps=[*range(20), *range(22, 50)])
    write_video(video_of(source, 3), frames, FPS, "mpeg4", options={})
    result = topawr.export(source, out="clean")
    assert [(x.length, x.encoded) for x in result.episodes] == [(50, True), (50, False), (50, True), (50, True)]
    assert result.removed == []
    assert worst_difference(source, result.episodes, stock(result), step=3) <= 2


def test_other_columns_come_along_and_an_outcome_survives_the_idle_tail(tmp_path):
    def more(length):
        said = [{"role": "user", "content": text, "timestamp": at} for text, at in (("go", 2.0), ("late", 6.9))]
        return {
            "next.success": np.arange(length) == length - 1,
            "touch": np.arange(length * 6).reshape(-1, 2, 3).tolist(),
            "remark": [f"frame {number}" for number in range(length)],
            "ragged": [[0] * (1 + number % 2) for number in range(length)],
            "language_persistent": pa.array([said] * length, pa.list_(said_type)),
        }

    said_type = pa.struct([(x.name, x.type) for x in language_persistent_arrow_type().value_type][:5])
    features = {"next.success": {"dtype": "bool"}, "language_persistent": {"dtype": "language", "shape": [1]}}
    source = write_pushing(tmp_path / "set", [way((0, 0), (13, 0), (53, 1), (70, 1))], more=more, features=features)
    result = topawr.export(source, out="clean")
    (first, stop), item = result.episodes[0].source_frames, stock(result)[1]
    assert (first, stop) == (13, 58)
    assert (item["remark"], item["touch"].tolist()) == ("frame 14", [[84, 85, 86], [87, 88, 89]])
    assert [(x["content"], round(float(x["timestamp"]), 3)) for x in item["language_persistent"]] == [("go", 0.7)]
    assert "ragged" not in item
    assert known_outcomes(open_dataset("clean")) == {0: 1}


def test_a_camera_without_files_is_left_out_and_each_task_keeps_its_number(shared):
    result = topawr.export(shared / "datasets/gr1_sim_v20", out="clean", episodes="3-4", keep="idle")
    new = stock(result)
    assert new.meta.camera_keys == ["observation.images.ego_view"]
    assert worst_difference(shared / "datasets/gr1_sim_v20", result.episodes, new, step=500) == 0
    assert new.meta.tasks.index[int(new[0]["annotation.human.validity"])] == "valid"
    assert json.loads(Path("clean/meta/modality.json").read_text())["annotation"]


def test_the_labels_come_along_and_are_measured_anew_by_relabel(tmp_path):
    def reward(video):
        return square_at(video.frames)

    source = write_pushing(tmp_path / "set", [PAUSED, *[STEADY] * 5])
    signal = topawr.relabel(source, reward=reward).signal
    topawr.mark(source, bad="1", cut="2:2.0-3.0")
    old, result = topawr.load_labels(source), topawr.export(source, out="clean")
    new, carried = stock(result), topawr.load_labels("clean")
    for episode in result.episodes:
        expected = old[old.episode_index == episode.source_episode].progress.to_numpy()[frames_of(episode)]
        stored = load_episode_scores(new, "topawr", episode.episode)["topawr.progress"]
        np.testing.assert_allclose(stored, expected, atol=1e-6)
        np.testing.assert_allclose(carried[carried.episode_index == episode.episode].progress, expected, atol=1e-6)
    assert carried.weight.min() > 0.8  # the halves of episode 2 do not pass for failures
    assert signal_of(read_labels(result.labels)) == signal
    assert topawr.export("clean", dry_run=True).removed == []
    assert topawr.relabel("clean", reward=reward).measured == list(range(len(result.episodes)))
    assert CAMERA in new.meta.stats
