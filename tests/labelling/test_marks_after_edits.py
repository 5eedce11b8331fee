"""No mark is lost when its dataset is edited, or when the work goes on in another directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topawr
from benchmarks.footage import CAMERA, moving_picture, write_video
from tests import tiny
from tests.pushing import FPS, STEADY, video_of, way, write_pushing
from tests.scripted import square_at
from topawr.data.dataset import open_dataset
from topawr.labels.findings import Finding
from topawr.labels.marks import Dismissed, Mark
from topawr.labels.marks_file import MarksFile, read_marks
from topawr.support.errors import TopawrError

LENGTHS = (50, 44, 40, 47, 52)
BAD, CUT = Mark("bad"), Mark(cuts=((10, 20),))


def marks_of(root):
    return read_marks(open_dataset(str(root)))


def data_of(root, index):
    return root / f"data/chunk-000/episode_{index:06d}.parquet"


def rewrite(root, *episodes, scale=1):
    """The dataset becomes these episodes. Each is an old one's number, or that and the frames that stay of it."""
    old, rows, made = open_dataset(str(root)).episodes, [], []
    for new, episode in enumerate(episodes):
        index, kept = episode if isinstance(episode, tuple) else (episode, None)
        frames = np.arange(old[index].length)[slice(None) if kept is None else kept]
        table = pq.read_table(data_of(root, index)).take(frames)
        table = pa.table({name: list(scale * np.array(table[name].to_pylist())) for name in table.column_names})
        video = video_of(root, index).read_bytes() if kept is None else old[index].footage(CAMERA).read(frames)
        made.append((table, video))
        rows.append({"episode_index": new, "length": len(frames), "tasks": [old[index].task]})
    for new, (table, video) in enumerate(made):
        pq.write_table(table, data_of(root, new))
        if isinstance(video, bytes):
            video_of(root, new).write_bytes(video)
        else:
            write_video(video_of(root, new), video, FPS)
    for index in range(len(made), len(old)):
        data_of(root, index).unlink()
        video_of(root, index).unlink()
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def as_version_1(path):
    content = json.loads(path.read_text())
    episodes = [{key: x[key] for key in ("episode", "length", "fingerprints", "mark")} for x in content["episodes"]]
    path.write_text(json.dumps({"format_version": 1, "episodes": episodes}))


@pytest.fixture(scope="module")
def unmarked(made_once):
    return made_once("pushing", lambda root: write_pushing(root, [way((0, 0), (n - 1, 1)) for n in LENGTHS]))


@pytest.fixture
def root(unmarked, tmp_path):
    """Episode 1 is bad, and frames 10 to 19 of episode 3 are cut."""
    topawr.mark(folder := shutil.copytree(unmarked, tmp_path / "set"), bad=1, cut="3:1-2")
    return folder


LATER, EARLIER = slice(3, None), slice(-3)
EDITS = {
    "trimmed at the start": ([0, (1, LATER), 2, (3, LATER), 4], {1: BAD, 3: Mark(cuts=((7, 17),))}),
    "trimmed at the end": ([0, (1, EARLIER), 2, (3, EARLIER), 4], {1: BAD, 3: CUT}),
    "all trimmed, one deleted": ([(n, slice(2, -2)) for n in (1, 2, 3, 4)], {0: BAD, 2: Mark(cuts=((8, 18),))}),
    "frames taken from the middle": ([0, 1, 2, (3, np.r_[:5, 8:15, 17:47]), 4], {1: BAD, 3: Mark(cuts=((7, 15),))}),
    "every second frame": ([0, 1, 2, (3, slice(None, None, 2)), 4], {1: BAD, 3: Mark(cuts=((5, 10),))}),
    "the cut itself trimmed away": ([0, 1, 2, (3, slice(20, None)), 4], {1: BAD}),
    "the bad one deleted": ([0, 2, 3, 4], {2: CUT}),
    "the bad one deleted, and another recorded": ([0, 2, 3, 4, (0, slice(None, None, -1))], {2: CUT}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_marks_go_with_their_frames(root, edit):
    episodes, expected = EDITS[edit]
    rewrite(root, *episodes)
    assert marks_of(root) == expected
    topawr.mark(root, good=len(episodes) - 1)
    assert marks_of(root) == expected | {len(episodes) - 1: Mark("good")}


def test_the_export_leaves_out_the_frames_that_were_cut_before_the_trim(root):
    rewrite(root, 0, (1, LATER), 2, (3, LATER), 4)
    removed = topawr.export(root, keep="all", dry_run=True).removed
    assert [(x.episode, x.reason, x.frames) for x in removed if x.reason != "short"] == [
        (1, "bad", (0, 41)),
        (3, "cut", (7, 17)),
    ]


def test_a_dismissal_and_a_restored_stretch_move_too_and_come_back_with_the_frames(root, unmarked):
    rewrite(root, (0, slice(5, None)), 1, 2, 3, 4)
    mark = Mark(restored=((20, 25),)).with_finding(Finding(0, "idle", (1.0, 1.5), ""), dismissed=True)
    MarksFile(open_dataset(str(root))).change(lambda _: {0: mark})
    shutil.copytree(unmarked, root, dirs_exist_ok=True)
    assert marks_of(root)[0] == Mark(restored=((25, 30),), dismissed=(Dismissed("idle", (1.5, 2.0)),))


@pytest.mark.parametrize(
    ("episodes", "scale", "named"),
    [
        ([0, 1, 2, (3, LATER), 4], 2, r"episode 3 \(cut 1.0-2.0 s\)"),
        ([0, 1, 2, (3, slice(None)), 4], 2, r"episode 3 \(cut 1.0-2.0 s\)"),
        ([0, 1, 2, (3, slice(15)), 4, (3, slice(15, None))], 1, r"episode 3, now perhaps 3,5 \(cut 1.0-2.0 s\)"),
    ],
    ids=["trimmed, in new units", "in new units and a new video", "split in two"],
)
def test_a_mark_that_cannot_follow_stops_the_commands_until_it_is_made_again(root, episodes, scale, named):
    rewrite(root, *episodes, scale=scale)
    for command in (topawr.export, lambda root: topawr.relabel(root, reward=lambda video: square_at(video.frames))):
        with pytest.raises(TopawrError, match=f"no longer fit.*{named}"):
            command(root)
    assert "no longer fit" in topawr.mark(root, good=0).summary()
    assert topawr.mark(root, cut="3:0.7-1.2").misfits == []
    assert marks_of(root) == {0: Mark("good"), 1: BAD, 3: Mark(cuts=((7, 12),))}


def test_marks_of_version_1_stop_the_commands_after_a_trim_but_not_after_a_deletion(root, tmp_path):
    as_version_1(root / "scores/marks.json")
    deleted, upgraded = shutil.copytree(root, tmp_path / "deleted"), shutil.copytree(root, tmp_path / "upgraded")
    rewrite(deleted, 0, 2, 3, 4)
    assert marks_of(deleted) == {2: CUT}

    topawr.mark(upgraded, clear=0)
    rewrite(upgraded, 0, (1, LATER), 2, 3, 4)
    assert marks_of(upgraded) == {1: BAD, 3: CUT}

    rewrite(root, 0, (1, LATER), 2, 3, 4)
    with pytest.raises(TopawrError, match=r"(?s)episode 1 \(bad\).*--clear 1$"):
        marks_of(root)
    topawr.mark(root, clear=1)
    assert marks_of(root) == {3: CUT}


def test_labels_tell_a_long_trim_from_a_deletion_for_marks_of_version_1(root):
    topawr.relabel(root, reward=lambda video: square_at(video.frames), check=False)
    as_version_1(root / "scores/marks.json")
    rewrite(root, 0, (1, slice(20, None)), 2, 3, 4)
    with pytest.raises(TopawrError, match=r"episode 1 \(bad\)"):
        marks_of(root)


def test_without_joints_a_trim_stops_the_commands(squares):
    topawr.mark(squares, bad=2)
    write_video(squares / f"videos/{CAMERA}/002.mp4", moving_picture(25, 64, 64, seed=2), 10)
    listing = squares / "meta/episodes.jsonl"
    listing.write_text(listing.read_text().replace('"length": 42', '"length": 25'))
    with pytest.raises(TopawrError, match=r"episode 2 \(bad\)"):
        marks_of(squares)


@pytest.mark.parametrize(
    ("copy", "marks", "left", "expected"),
    [
        (0, {"bad": 2}, [0, 1], {}),
        ((0, LATER), {"bad": 2}, [0, 1], {}),
        (0, {"cut": "0:1-2"}, [0, 1], {0: CUT}),
        (0, {"cut": "0:1-2"}, [1, 2], {1: CUT}),
        (0, {"bad": 0}, [1, 2], None),
        ((0, LATER), {"bad": 0}, [1, 2], None),
    ],
)
def test_when_one_of_two_copies_is_deleted_a_cut_stays_and_bad_never_passes_on(tmp_path, copy, marks, left, expected):
    root = write_pushing(tmp_path / "set", [STEADY, STEADY[:30]])
    rewrite(root, 0, 1, copy)
    topawr.mark(root, **marks)
    rewrite(root, *left)
    if expected is None:
        with pytest.raises(TopawrError, match="episode 0, now perhaps 1"):
            marks_of(root)
    else:
        assert marks_of(root) == expected


def test_they_follow_their_episodes_when_lerobot_deletes_one(tmp_path):
    from lerobot.datasets.dataset_tools import delete_episodes
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    topawr.mark(root := tiny.copy(), good=0, bad="2,5", cut="6:0.2-0.6")
    old = root.rename(root.with_name("squares_old"))  # as lerobot-edit-dataset does
    delete_episodes(LeRobotDataset("me/squares", old, video_backend="pyav"), [1, 2], root, "me/squares")
    expected = {0: Mark("good"), 3: BAD, 4: Mark(cuts=((2, 6),))}
    assert marks_of(root) == expected
    moved = root.rename(tmp_path / "elsewhere")
    assert (marks_of(moved), topawr.mark(moved, good=1).unmatched) == (expected, 1)


@pytest.fixture
def labelled_elsewhere(unmarked, tmp_path, monkeypatch):
    """Labelled with --out and marked in one directory. The test then runs in another."""
    root = shutil.copytree(unmarked, tmp_path / "set")
    topawr.relabel(root, reward=lambda video: square_at(video.frames), out="mine", check=False)
    assert topawr.mark(root, bad=1, cut="3:1-2").path == tmp_path / "mine/scores/marks.json"
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    return root


def test_marks_beside_labels_made_with_out_count_from_any_directory(labelled_elsewhere, tmp_path, capsys):
    root = labelled_elsewhere
    removed = topawr.export(root, dry_run=True).removed
    assert {(x.episode, x.reason) for x in removed} >= {(1, "bad"), (3, "cut")}
    assert topawr.mark(root, good=0).path == tmp_path / "mine/scores/marks.json"
    assert sorted(path.name for path in root.iterdir()) == ["data", "meta", "videos"]

    (tmp_path / "mine").rename(tmp_path / "moved")
    assert (marks_of(root), "that folder is gone" in capsys.readouterr().err) == ({}, True)
    assert topawr.mark(root, labels=tmp_path / "moved/scores/topawr.parquet").bad == topawr.mark(root).bad == [1]


def test_two_files_of_marks_both_count_and_a_change_replaces_both(labelled_elsewhere, unmarked):
    twin, root = shutil.copytree(unmarked, Path("twin")), labelled_elsewhere
    topawr.mark(twin, good=1, bad=4, cut="3:3-4")
    shutil.copytree(twin / "scores", root / "scores")
    assert marks_of(root) == {1: BAD, 3: Mark(cuts=((10, 20), (30, 40))), 4: BAD}
    topawr.mark(root, clear="3,4", good=1)
    assert marks_of(root) == {1: Mark("good")}
