"""What merging, deleting, resuming, or a changed camera or robot leaves behind. The files win, or it is named."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets

import topawr
from benchmarks.footage import moving_picture, write_video
from tests import tiny
from tests.tiny import CAMERA, contents
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, feature_names, load_demos
from topawr.data.joints import read_all_joints
from topawr.support.errors import TopawrError
from topawr.training import policy as policies
from topawr.training.convert import policy_meta, private_copy
from topawr.training.data import gather
from topawr.training.recipe import DatasetOptions

LIST, DATA = "meta/episodes/chunk-000/file-000.parquet", "data/chunk-000/file-000.parquet"
FROM, TO = (f"videos/{CAMERA}/{end}_timestamp" for end in ("from", "to"))


@pytest.fixture(scope="module")
def clean():
    return contents(tiny.SQUARES)[0]


@pytest.fixture(scope="module")
def learned(made_once):
    """From the clean recording."""
    results = []
    made_once("run", lambda _: results.append(tiny.learned(tiny.train(tiny.SQUARES))))
    return results[0]


@pytest.fixture
def v3():
    return tiny.copy()


@pytest.fixture
def v2():
    return tiny.copy_as_v21("old")


def edit_info(root, change):
    info = json.loads((root / "meta/info.json").read_text())
    change(info)
    (root / "meta/info.json").write_text(json.dumps(info))


def edit_table(file, change):
    change(pd.read_parquet(file)).to_parquet(file, index=False)


def with_cells(row, **cells):
    return lambda table: table.assign(**{key: table[key].mask(table.index == row, x) for key, x in cells.items()})


def files_of(root, index):
    episode = open_dataset(str(root)).episodes[index]
    return episode.data, episode.videos[CAMERA][0]


def assert_only_named(root, clean, names, message):
    found, reasons = contents(root)
    assert found == {index: read for index, read in clean.items() if index not in names}
    assert {index: message in reason for index, reason in reasons.items()} == dict.fromkeys(names, True), reasons


@pytest.mark.parametrize(
    "stated",
    [
        {"shape": [3, 48, 64], "names": ["channels", "height", "width"]},
        {"shape": [3, 48, 64]},
        {"shape": [48, 64, 3], "names": ["height", "width", "rgb"]},
        {"shape": [480, 640, 3]},
        {"shape": None, "names": None},
    ],
    ids=["channel first", "channel first under other names", "rgb", "outdated", "absent"],
)
def test_a_cameras_size_is_its_videos(stated, v3):
    write_video(files_of(v3, 0)[1], moving_picture(188, 48, 64), 10)
    edit_info(v3, lambda info: info["features"][CAMERA].update(stated))
    assert open_dataset(str(v3)).features[CAMERA]["shape"] == [48, 64, 3]
    (source,), inputs = gather(DatasetOptions(str(v3)), labelled=False)
    config = policies.policy_config({"dim_model": 8, "n_heads": 2, "dim_feedforward": 8}, "cpu")
    policies.build_policy(config, policy_meta(source.dataset, source.demos), inputs)
    assert config.input_features[CAMERA].shape == (3, 48, 64)


def test_the_checkpoint_has_the_videos_size_and_names_a_copy_that_agrees(v3, capsys):
    edit_info(v3, lambda info: info["features"][CAMERA].update(shape=[480, 640, 3]))
    result = tiny.train(v3, "dataset.inputs=[top]", "steps=1", "batch_size=2")
    stored = json.loads((result.checkpoint / "train_config.json").read_text())
    assert stored["policy"]["input_features"][CAMERA]["shape"] == [3, 64, 64]
    assert tuple(LeRobotDataset("me/copy", root=stored["dataset"]["root"]).features[CAMERA]["shape"]) == (64, 64, 3)
    assert capsys.readouterr().err.count("but the files have 64×64 pictures") == 1


@pytest.mark.parametrize("is_listed", [True, False], ids=["its list was begun", "its list was still in memory"])
def test_a_resumed_recording_that_was_killed_costs_only_its_own_episodes(is_listed, v3, clean, learned, model, cli):
    recording = LeRobotDataset.resume("me/squares", root=v3, video_backend="pyav")
    for picture in moving_picture(12, 64, 64):
        joints = {key: np.zeros(size, np.float32) for key, size in {STATE: 6, ACTION: 6, ENVIRONMENT: 2}.items()}
        recording.add_frame({CAMERA: picture, "task": "Push the square across the table."} | joints)
    recording.save_episode()
    if is_listed:
        recording.meta._flush_metadata_buffer()
    killed = shutil.copytree(v3, Path("killed").absolute())
    recording.finalize()

    unfinished = f"{'meta/episodes' if is_listed else 'data'}/chunk-000/file-001.parquet"
    assert_only_named(killed, clean, [8], unfinished)
    result = tiny.train(killed)
    assert ([skip.episode for skip in result.skipped], tiny.learned(result)) == ([8], learned)
    done = cli("relabel", "--repo-id", killed, "--no-check")
    assert (done.exit_code, unfinished in done.stdout) == (3, True)
    assert topawr.report(killed, videos=False).sections == ["labels"]
    assert list(contents(v3)[0]) == list(range(9))


def test_a_list_that_is_cut_short_names_what_it_lost(v2):
    before, file = contents(v2)[0], v2 / "meta/episodes.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines[:6]) + lines[6][:20])
    assert_only_named(v2, before, [6, 7], "meta/episodes.jsonl, line 7")
    file.write_text("".join(lines[:6]))
    assert_only_named(v2, before, [6, 7], ".parquet is left")


def test_an_episode_that_was_deleted_whole_is_not_missed(v2):
    before, file = contents(v2)[0], v2 / "meta/episodes.jsonl"
    for path in files_of(v2, 3):
        path.unlink()
    file.write_text("".join(line for n, line in enumerate(file.read_text().splitlines(keepends=True)) if n != 3))
    del before[3]
    assert contents(v2) == (before, {})


def test_what_lerobots_own_tools_delete_and_merge_is_whole(v3, clean, capsys):
    whole = LeRobotDataset("me/squares", root=v3, video_backend="pyav")
    merged = merge_datasets([whole, whole], "me/merged", output_dir=Path("merged"))
    assert contents("merged") == ({n: clean[n % 8] for n in range(16)}, {})
    delete_episodes(merged, [0, 3, 15], output_dir="fewer", repo_id="me/fewer")  # which encodes the videos again
    found, reasons = contents("fewer")
    assert ([read[1] for read in found.values()], reasons) == ([clean[n % 8][1] for n in (1, 2, *range(4, 15))], {})
    assert "Warning:" not in capsys.readouterr().err


@pytest.mark.parametrize("stats", ["", '{"action": {"mi', None], ids=["empty", "half", "absent"])
def test_training_needs_no_stats_and_no_plain_folder_name(stats, learned, monkeypatch):
    Path("work [1]").mkdir()
    monkeypatch.chdir("work [1]" if stats is None else ".")
    file = tiny.copy("cubes [old]" if stats is None else "cubes") / "meta/stats.json"
    file.unlink() if stats is None else file.write_text(stats)
    assert tiny.learned(tiny.train(file.parents[1])) == learned


def test_a_wrong_rate_gives_way_to_the_timestamps_and_the_video(v3, v2, capsys):
    for root in (v3, v2):
        before = contents(root)
        edit_info(root, lambda info: info.update(fps=30))
        assert (contents(root), open_dataset(str(root)).fps) == (before, 10)
        assert "30 frames a second, but the files have 10" in capsys.readouterr().err


def test_without_the_data_a_wrong_rate_still_gives_each_episode_its_own_frames(v3):
    before = open_dataset(str(v3)).episodes[5].footage(CAMERA)
    edit_info(v3, lambda info: info.update(fps=30))
    shutil.rmtree(v3 / "data")
    assert open_dataset(str(v3)).episodes[5].footage(CAMERA).stamps.tolist() == before.stamps.tolist()


def test_episodes_from_another_camera_robot_or_rate_are_named_and_can_be_chosen_alone(v2):
    before = contents(v2)[0]
    write_video(files_of(v2, 5)[1], moving_picture(23, 48, 64), 10)
    wider = {key: lambda table, key=key: [np.append(x, 1) for x in table[key]] for key in (STATE, ACTION)}
    edit_table(files_of(v2, 6)[0], lambda table: table.assign(**wider))
    edit_table(files_of(v2, 7)[0], lambda table: table.assign(timestamp=table.frame_index / 25))
    write_video(files_of(v2, 7)[1], moving_picture(27, 64, 64), 25)

    assert_only_named(v2, before, [5, 6, 7], "as in the other episodes")
    messages = ("64×48 pixels, not 64×64", "7 values long, not 6", "25 frames a second, not 10")
    assert all(message in reason for message, reason in zip(messages, contents(v2)[1].values(), strict=True))
    dataset = open_dataset(str(v2))
    assert list(read_all_joints(dataset, dataset.episodes)[1]) == [6]
    five, six, seven = (gather(DatasetOptions(str(v2), episodes=n), labelled=False)[0][0].dataset for n in (5, 6, 7))
    assert (five.features[CAMERA]["shape"], feature_names(six, ACTION), seven.fps) == ([48, 64, 3], [], 25)


def test_datasets_join_by_their_files_and_not_by_what_they_state(v3, v2):
    options = DatasetOptions(str(v3), extra=[str(v2)])
    edit_info(v2, lambda info: info["features"][CAMERA].update(shape=[3, 64, 64]))
    assert len(gather(options, labelled=False)[0]) == 2
    write_video(files_of(v3, 0)[1], moving_picture(188, 48, 64), 10)
    (_, extra), _ = gather(options, labelled=False)
    assert extra.demos[0].footage[CAMERA].read([0]).shape == (1, 48, 64, 3)


@pytest.mark.parametrize("error", [-9, 2])
def test_a_wrong_length_gives_way_to_the_rows_and_the_video(error, v3, v2):
    before = [(contents(root), [e.start for e in open_dataset(str(root)).episodes]) for root in (v3, v2)]
    edit_table(v3 / LIST, with_cells(2, length=24 + error))
    file = v2 / "meta/episodes.jsonl"
    file.write_text(file.read_text().replace('"length": 24', f'"length": {24 + error}'))
    assert [(contents(root), [e.start for e in open_dataset(str(root)).episodes]) for root in (v3, v2)] == before


def test_a_length_that_is_no_number_is_taken_from_the_rows_or_named(v2):
    before, data, file = contents(v2), files_of(v2, 2)[0], v2 / "meta/episodes.jsonl"
    file.write_text(file.read_text().replace('"length": 24', '"length": NaN'))
    assert contents(v2) == before
    data.unlink()
    with pytest.raises(TopawrError, match="episode 2 has no number as its length"):
        open_dataset(str(v2))


def test_rows_are_found_in_whichever_data_file_holds_them(v3, clean):
    table = pd.read_parquet(v3 / DATA)
    table[table.episode_index < 5].to_parquet(v3 / DATA)
    table[table.episode_index >= 5].to_parquet(v3 / DATA.replace("file-000", "file-001"))
    edit_table(v3 / LIST, with_cells(1, **{"data/file_index": 7}))
    assert contents(v3) == (clean, {})


def test_rows_in_another_order_and_a_macs_hidden_files_change_nothing(v3, clean, capsys):
    for name in (DATA, LIST):
        edit_table(v3 / name, lambda table: table.sample(frac=1, random_state=0))
        (v3 / name).with_name("._file-000.parquet").write_bytes(b"\0\5\26\7")
    assert (contents(v3), capsys.readouterr().err) == ((clean, {}), "")


def test_rows_that_were_trimmed_keep_their_own_pictures(v2):
    whole, kept = open_dataset(str(v2)).episodes[0].footage(CAMERA).read(range(20)), [*range(6, 12), *range(15, 20)]
    edit_table(files_of(v2, 0)[0], lambda table: table.iloc[kept].assign(frame_index=range(11)))
    file = v2 / "meta/episodes.jsonl"
    file.write_text(file.read_text().replace('"length": 20', '"length": 11'))
    dataset = open_dataset(str(v2))
    np.testing.assert_array_equal(dataset.episodes[0].footage(CAMERA).read(range(11)), whole[kept])
    copy = private_copy(dataset, load_demos(dataset, dataset.episodes[:1], [ACTION, CAMERA])[0])
    read = LeRobotDataset("me/copy", copy, video_backend="pyav", return_uint8=True)[6][CAMERA].permute(1, 2, 0)
    assert np.abs(whole - read.numpy().astype(int)).mean(axis=(1, 2, 3)).argmin() == kept[6]


@pytest.mark.parametrize(
    ("change", "names", "message"),
    [
        (with_cells(4, **{FROM: 0.0, TO: 2.1}), [0, 4], "the same part of"),
        (lambda table: pd.concat([table, table[3:4].assign(length=9)]), [3], "two episodes with its number"),
        (with_cells(2, **dict.fromkeys([FROM, TO, f"videos/{CAMERA}/file_index"])), [2], "names no video"),
        (lambda table: table[table.episode_index != 6], [6], "counts it but does not list it"),
    ],
    ids=["offsets that a merge did not shift", "a number twice", "a video that was never encoded", "a lost row"],
)
def test_an_entry_that_cannot_be_right_is_named(change, names, message, v3, clean):
    edit_table(v3 / LIST, change)
    assert_only_named(v3, clean, names, message)


def test_a_task_is_what_its_rows_point_to_in_the_task_list(v2, capsys):
    open_dataset(str(v2))
    assert capsys.readouterr().err == ""
    file = v2 / "meta/tasks.jsonl"
    file.write_text(file.read_text().replace("Slide", "Shove"))
    assert open_dataset(str(v2)).episodes[1].task == "Shove the square to the right."
    assert "gives episode 1 the task 'Slide the square to the right.'" in capsys.readouterr().err
    new = LeRobotDataset("me/clean", topawr.export(v2, out="clean", episodes="1").root, video_backend="pyav")
    assert new[0]["task"] == "Shove the square to the right."


def test_labels_have_the_index_of_their_rows(v3, v2, model):
    edit_table(v3 / LIST, lambda table: table.assign(dataset_from_index=table.dataset_from_index + 7))
    file = v2 / "meta/episodes.jsonl"
    for path in files_of(v2, 0):
        path.unlink()
    file.write_text(file.read_text().partition("\n")[2])
    for root in (v3, v2):
        labels = pd.read_parquet(topawr.relabel(root, episodes="2", check=False, out=f"labels-{root.name}").path)
        rows = pd.read_parquet(tiny.SQUARES / DATA)
        assert labels[labels.episode_index == 2]["index"].tolist() == rows[rows.episode_index == 2]["index"].tolist()


def test_a_stated_type_cuts_no_value_of_an_export(v3):
    edit_table(v3 / DATA, lambda table: table.assign(load=1000 + table.frame_index))
    edit_info(v3, lambda info: info["features"].update(load={"dtype": "int8", "shape": [1], "names": None}))
    result = topawr.export(v3, out="clean", episodes="0", keep="all")
    assert LeRobotDataset("me/clean", result.root, video_backend="pyav")[3]["load"] == 1003
