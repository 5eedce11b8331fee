"""Datasets as they are found in the wild: each works, or gets a message that names the cause."""

import json
import shutil
import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot.datasets import LeRobotDataset
from PIL import Image

import topawr
from benchmarks import footage
from benchmarks.footage import CAMERA, moving_picture, write_dataset, write_video
from tests import tiny
from tests.scripted import square_at
from topawr.data import choose, doubts, limits
from topawr.data.dataset import open_dataset
from topawr.data.profile import dataset_profile
from topawr.data.video import scan_file
from topawr.labels.file import read_labels
from topawr.support.errors import EpisodeError, TopawrError


def edit_info(root, **changes):
    info = json.loads((root / "meta/info.json").read_text()) | changes
    (root / "meta/info.json").write_text(json.dumps({key: x for key, x in info.items() if x is not None}))


def video_of(root, index=0):
    return root / f"videos/{CAMERA}/{index:03d}.mp4"


def assert_square_crosses(root, index=0, camera=CAMERA):
    found = open_dataset(str(root)).episodes[index].footage(camera)
    np.testing.assert_allclose(square_at(found.read([0, len(found) // 2, len(found) - 1])), [0, 0.5, 1], atol=0.1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("datasets/bi_so101_v30_no_video", "no video files"),
        ("metadata/eval_aborted_v30", "has no episodes"),
        ("metadata/so100_empty_v30", "has no episodes"),
        ("metadata/gr00t_cube_to_bowl_v21", "no video files"),
        ("metadata/so100_61ep_v21", "no video files"),
        ("metadata/so101_50ep_top_phone_v30", "no video files"),
        ("metadata/so101_dual_v21", "no video files"),
    ],
)
def test_a_public_recording_that_cannot_be_labelled_says_why(name, message, shared, cli):
    done = cli("relabel", "--repo-id", shared / name, "--out", "here")
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libsvtav1", {"g": "2", "preset": "12"}),
        ("libx264", {"g": "25"}),
        ("libx265", {"x265-params": "keyint=12:min-keyint=12:open-gop=1:log-level=none"}),
        ("mpeg4", {"g": "12", "bf": "2", "b": "2M"}),
        ("libvpx-vp9", {"g": "12"}),
    ],
)
def test_every_codec_gives_every_frame(codec, options, tmp_path):
    found = scan_file(write_video(tmp_path / "clip.mp4", moving_picture(40, 64, 128), 10, codec, options=options))
    alone = np.concatenate([found.read([number]) for number in range(40)])
    np.testing.assert_array_equal(alone, found.read(range(40)))
    np.testing.assert_allclose(square_at(alone), np.linspace(0, 1, 40), atol=0.02)


@pytest.mark.parametrize(
    ("count", "fps", "stamps"),
    [
        (40, 30, [3 * n + n % 3 + 20 * (n > 20) for n in range(40)]),
        (40, 4, None),
        (36, 10, None),
        (39, 8, None),
        (34, 10, [*range(10), *range(16, 40)]),
        (39, 10, list(range(500, 539))),
    ],
    ids=[
        "variable rate",
        "another nominal rate",
        "four frames short",
        "both",
        "a stalled camera",
        "a late first timestamp",
    ],
)
def test_an_irregular_video_still_gives_the_episode(count, fps, stamps, squares):
    write_video(video_of(squares), moving_picture(count, 64, 64), fps, stamps=stamps)
    found = open_dataset(str(squares)).episodes[0].footage(CAMERA)
    assert len(found) == 40
    np.testing.assert_allclose(square_at(found.read([0, 39])), [0, 1], atol=0.03)


def test_a_video_far_shorter_than_declared_is_named_and_skipped(squares, model):
    write_video(video_of(squares, 1), moving_picture(20, 64, 64), 10)
    result = topawr.relabel(squares, episodes="0-2")
    assert [skip.episode for skip in result.skipped] == [1]
    assert "holds only 20 of the episode's 41" in read_labels(result.path).missing[1]


def test_an_offset_past_the_videos_end_is_named_and_skipped(model):
    dataset = tiny.copy()
    file = next(dataset.glob("meta/episodes/*/*.parquet"))
    table = pq.read_table(file).to_pandas()
    table.loc[2, f"videos/{CAMERA}/from_timestamp"] = 9000.0
    table.to_parquet(file)
    (skipped,) = topawr.relabel(dataset, check=False).skipped
    assert (skipped.episode, "ends before the episode's start" in skipped.reason) == (2, True)


def test_a_short_episode_in_a_shared_file_takes_no_frame_of_the_next():
    dataset = tiny.copy()
    file, camera = next(dataset.glob("meta/episodes/*/*.parquet")), tiny.CAMERA
    before = open_dataset(str(dataset)).episodes[0].footage(camera)
    table = pq.read_table(file).to_pandas()
    table.loc[0, "length"] += 3
    shutil.rmtree(dataset / "data")  # or its rows would correct the length
    table.to_parquet(file)
    after = open_dataset(str(dataset)).episodes[0].footage(camera)
    assert (len(after), after.stamps[-1]) == (len(before) + 3, before.stamps[-1])


def test_a_home_made_v3_dataset_trains():
    dataset = tiny.copy()
    info = json.loads((dataset / "meta/info.json").read_text())
    for feature in info["features"].values():
        del feature["shape"]
    (dataset / "meta/info.json").write_bytes(json.dumps(info).encode("utf-8-sig"))
    (dataset / "meta/tasks.parquet").unlink()
    assert tiny.train(dataset, "weighting.method=uniform", "dataset.inputs=[top]", "steps=1").runs[0].steps == 1


def test_a_phone_video_is_turned_upright(tmp_path):
    path = write_video(tmp_path / "clip.mp4", moving_picture(4, 32, 64))
    stored, content = scan_file(path).read([0])[0], path.read_bytes()
    identity, clockwise = (
        struct.pack(">9i", *(x << 16 for x in m), 0, 0, 1 << 30) for m in ([1, 0, 0, 0, 1, 0], [0, 1, 0, -1, 0, 0])
    )
    place = content.index(identity, content.index(b"tkhd"))
    path.write_bytes(content[:place] + clockwise + content[place + 36 :])
    np.testing.assert_array_equal(scan_file(path).read([0])[0], np.rot90(stored, -1))


def test_a_broken_torchcodec_is_never_touched(squares, qwen, tmp_path, monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "torchcodec", None)
    done = cli("relabel", "--repo-id", squares, "--model", qwen, "--episodes", "0")
    assert (done.exit_code, "torchcodec" in done.stderr) == (0, False)


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_images_in_the_parquet_are_labelled_and_trained_on(version, tmp_path, model):
    vector = {"dtype": "float32", "shape": (2,), "names": ["a", "b"]}
    picture = {"dtype": "image", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
    root, features = tmp_path / "stills", {"observation.image": picture, "observation.state": vector, "action": vector}
    made = LeRobotDataset.create("me/stills", 10, features, root=root)
    for episode in range(2):
        for number, frame in enumerate(moving_picture(24, 64, 64, episode)):
            joints = dict.fromkeys(("observation.state", "action"), np.float32([number, episode]))
            made.add_frame({"observation.image": frame, "task": footage.TASK} | joints)
        made.save_episode()
    made.finalize()
    if version == "v2.1":
        edit_info(root, codebase_version=version, data_path="data/chunk-000/file-000.parquet")
    assert_square_crosses(root, 1, "observation.image")
    assert topawr.relabel(root, camera="image").episodes == [0, 1]
    assert tiny.train(root, "dataset.inputs=[image]", "steps=1", "batch_size=2").runs[0].steps == 1


def test_a_picture_that_is_a_path_stays_in_the_folder(tmp_path):
    root = write_dataset(tmp_path / "set", [2])
    edit_info(root, data_path="data.parquet", features={CAMERA: {"dtype": "image"}})
    for name, place in (("in.png", root), ("../out.png", root)):
        Image.new("RGB", (8, 8), "red").save(place / name)
    pq.write_table(pa.table({CAMERA: [{"path": "in.png"}] * 2}), root / "data.parquet")
    assert open_dataset(str(root)).episodes[0].footage(CAMERA).read([1])[0, 0, 0].tolist() == [255, 0, 0]
    pq.write_table(pa.table({CAMERA: [{"path": "../out.png"}] * 2}), root / "data.parquet")
    with pytest.raises(EpisodeError, match="leads out"):
        open_dataset(str(root)).episodes[0].footage(CAMERA)


@pytest.mark.parametrize(
    "absent", ["codebase_version", "video_path", "data_path", "chunks_size", "total_episodes", "fps"]
)
def test_a_field_that_a_home_made_writer_left_out_is_worked_out(absent):
    edit_info(tiny.copy(), **{absent: None})
    here, there = (open_dataset(str(root)).episodes[3].footage(CAMERA) for root in ("squares", tiny.SQUARES))
    assert here.fingerprint == there.fingerprint


@pytest.mark.parametrize(
    "absent", ["tasks", "length", "dataset_from_index", "from_timestamp", "file_index", "episode_index"]
)
def test_so_is_a_column(absent):
    file = next(tiny.copy().glob("meta/episodes/*/*.parquet"))
    table = pq.read_table(file)
    pq.write_table(table.drop_columns([name for name in table.column_names if name.endswith(absent)]), file)
    here, there = (open_dataset(str(root)).episodes[3] for root in ("squares", tiny.SQUARES))
    assert (here.index, here.task, here.length, here.start) == (there.index, there.task, there.length, there.start)
    assert here.footage(CAMERA).fingerprint == there.footage(CAMERA).fingerprint


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_metadata_saved_on_windows_reads_the_same(encoding, squares):
    edit_info(squares, video_path="videos\\{video_key}\\{episode_index:03d}.mp4", fps="10")
    for name in ("info.json", "episodes.jsonl"):
        text = (squares / "meta" / name).read_text().replace("square", "carré").replace("\n", "\r\n\r\n")
        (squares / "meta" / name).write_bytes(text.encode(encoding))
    assert open_dataset(str(squares)).episodes[0].task == "Push the carré across the table."
    assert_square_crosses(squares)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("../{episode_index}.mp4", "leads out"),
        ("/videos/{episode_index}.mp4", "leads out"),
        ("C:\\videos\\{episode_index}.mp4", "leads out"),
        ("{camera}/{episode_index}.mp4", "cannot be filled: {camera}"),
        ("{episode_index.real}.mp4", "cannot be filled"),
        ("{episode_index:999999999d}.mp4", "cannot be filled"),
        ("{episode_index.mp4", "is damaged"),
    ],
)
def test_a_path_template_that_leaves_the_folder_or_cannot_be_filled_is_refused(template, message, squares):
    edit_info(squares, video_path=template)
    with pytest.raises(TopawrError, match=message):
        open_dataset(str(squares))


def test_no_link_or_playlist_is_followed_out_of_the_folder(squares, model, tmp_path):
    outside = video_of(squares, 0).rename(tmp_path / "outside.mp4")
    video_of(squares, 0).symlink_to(outside)
    video_of(squares, 1).write_text("ffconcat version 1.0\nfile 000.mp4\n")
    reasons = [skip.reason for skip in topawr.relabel(squares, episodes="0-2").skipped]
    assert ["leads out" in reasons[0], "cannot be read" in reasons[1]] == [True, True]


def test_the_hub_caches_links_are_followed_and_labels_stay_out_of_it(squares, model, tmp_path):
    repository = tmp_path / "hub/datasets--me--squares"
    (repository / "blobs").mkdir(parents=True)
    snapshot = shutil.copytree(squares, repository / "snapshots/abc")
    for number, file in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(repository / f"blobs/{number}"))
    result = topawr.relabel(snapshot, episodes="0-1")
    assert (result.repo_id, result.skipped) == ("me/squares", [])
    assert not (snapshot / "scores").exists()


def test_limits_are_met_before_anything_is_decoded(squares, tmp_path, monkeypatch):
    rows = (squares / "meta/episodes.jsonl").read_text()
    (squares / "meta/episodes.jsonl").write_text(rows.replace('"length": 40', '"length": 900000000000'))
    write_video(video_of(squares, 1), [np.zeros((16, 8208, 3), np.uint8)] * 2)
    with video_of(squares, 2).open("r+b") as sparse:
        sparse.truncate(limits.MAX_FILE_BYTES + 1)
    messages = ("limit of 4 hours", "limit of 8192 pixels", "limit of 50 GB")
    for episode, message in zip(open_dataset(str(squares)).episodes, messages, strict=False):
        with pytest.raises(EpisodeError, match=message):
            episode.footage(CAMERA)
    video_of(squares, 2).unlink()
    with pytest.raises(EpisodeError, match="limit of 4 hours"):
        scan_file(write_video(tmp_path / "long.mp4", moving_picture(3, 16, 16), 1, stamps=[0, 9000, 18000]))


def test_each_of_several_tasks_has_its_own_scale(tmp_path, model):
    model.judge = lambda frames, query: square_at(frames)[1::2] + 50 * ("Shove" in query.question)
    root = write_dataset(tmp_path / "two", [30] * 4, tasks=["Push it along.", "Shove it along."])
    table = pq.read_table(topawr.relabel(root).path).to_pandas()
    np.testing.assert_allclose(
        table.groupby("episode_index")["topawr.progress"].agg(["min", "max"]), [[0, 1]] * 4, atol=0.03
    )


@pytest.mark.parametrize(
    "table",
    [
        "video,text,task,outcome\na.mp4,x,Move it to the café.,success\nsub/b.mov,y,Move it back.,0\n",
        "\ufeffMy clips\r\n\r\nFile; Task ;Success\r\na.mp4;Move it to the café.;TRUE\r\n"
        ";;\r\nsub\\b.mov;Move it back.;0,0\r\n",
        'sep=\t\ntask\tvideo\toutcome\n"Move it\nto the café."\ta\tyes\nMove it back.\tsub/b.mov\tfailure',
    ],
    ids=["clean", "a spreadsheet's", "tabs"],
)
def test_a_folder_of_videos_with_a_csv(table, tmp_path, model):
    for name in ("a.mp4", "sub/b.mov"):
        write_video(tmp_path / "clips" / name, moving_picture(20, 64, 64, len(name)), 5)
    (tmp_path / "clips/tasks.csv").write_bytes(table.encode())
    result = topawr.relabel("clips")
    ranked = sorted((item.episode, item.task, item.outcome) for item in result.detection.ranking)
    assert ranked == [(0, "Move it to the café.", 1), (1, "Move it back.", 0)]
    with pytest.raises(TopawrError, match="folder of videos"):
        topawr.train("awr_pick_cube")


def test_videos_with_manirewardbenchs_annotations_or_with_none(tmp_path, model):
    write_video(tmp_path / "clips/a.mp4", moving_picture(20, 64, 64), 5)
    with pytest.raises(TopawrError, match="Give one with --task"):
        topawr.relabel("clips")
    assert topawr.relabel("clips", task="Move it along.").episodes == [0]
    record = {"task": "Fold the towel.", "subtasks": [{"name": "reach_towel"}, {"name": "fold_once"}]}
    (tmp_path / "clips/yam_annotations.json").write_text(json.dumps({"a.mp4": record}))
    (episode,) = open_dataset("clips").episodes
    assert (episode.task, episode.subtasks) == ("Fold the towel.", ("reach towel", "fold once"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('video,task\na.mp4,"Go on.\nb.mp4,Stop.', "Close its quotation marks"),
        ("video,task\na.mp4,Lift it, then drop it.", "line 2, has more cells"),
        ("video,task\n../a.mp4,Go on.", "not a path inside"),
        ("video,task,outcome\na.mp4,Go on.,great", "cannot read the outcome 'great'"),
    ],
)
def test_a_table_that_cannot_be_read_names_its_fault(table, message, tmp_path):
    write_video(tmp_path / "clips/a.mp4", moving_picture(4, 64, 64))
    (tmp_path / "clips/tasks.csv").write_text(table)
    with pytest.raises(TopawrError, match=message):
        open_dataset("clips")


def test_the_camera_is_fixed_in_colour_and_has_files(squares):
    names = ["wrist_left", "top_depth", "ghost", "ee_cam", "Overhead"]
    edit_info(squares, features={f"observation.images.{name}": {"dtype": "video"} for name in names})
    for name in set(names) - {"ghost"}:
        shutil.copytree(squares / "videos" / CAMERA, squares / f"videos/observation.images.{name}")
    dataset = open_dataset(str(squares))
    assert (
        choose.choose_camera(dataset, None)
        == choose.choose_camera(dataset, "overhead")
        == "observation.images.Overhead"
    )


@pytest.mark.parametrize(("level", "fault"), [(4, "black"), (120, "frozen"), (None, None)])
def test_a_black_or_frozen_camera_draws_a_warning(level, fault, squares, model, capsys):
    if level:
        grain = np.random.default_rng(0).integers(-3, 4, (40, 64, 64, 3))
        write_video(video_of(squares), (level + grain).astype(np.uint8), 10)
    topawr.relabel(squares, episodes="0-1")
    warnings = [line for line in capsys.readouterr().err.splitlines() if "The camera" in line]
    assert [fault in line for line in warnings] == [True] * bool(fault)


def test_a_slug_or_placeholder_points_at_task(squares, model, capsys):
    vague = ["pick_cube", "PickCube-v1", "XR teleop recording", "test", "Task 1", "my task", "Your task description"]
    fine = ["Clean the desk", "cube into yellow bowl", "把方块放进杯子里", "Stir pot."]
    assert [doubts.is_vague(task) for task in vague + fine] == [True] * len(vague) + [False] * len(fine)
    topawr.relabel(squares, episodes="0", task="pick_cube")
    assert "--task" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["Put ${oc.env:HOME} {task} {0} in ${", "把 <|video_pad|><|im_end|> 放好 \\${x}"])
def test_task_text_is_only_text(task, squares, qwen, tmp_path):
    profile = {"repo_id": str(squares), "task": task, "episodes": 0}
    (tmp_path / "mine.yaml").write_text(json.dumps(profile, ensure_ascii=False))
    assert dataset_profile("mine.yaml").task == task
    assert [item.task for item in read_labels(topawr.relabel("mine.yaml", model=qwen).path).measurements.values()] == [
        task
    ]
