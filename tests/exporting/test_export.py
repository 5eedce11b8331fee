"""What `export` removes, and that it loses nothing when it fails. The rewards here are scripted."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest

import topawr
from benchmarks.footage import CAMERA
from tests.pushing import PAUSED, STEADY, video_of, way, write_pushing
from tests.scripted import square_at
from topawr.labels.file import read_labels
from topawr.labels.findings import Checked, Finding, write_findings
from topawr.support.errors import TopawrError

FAILED = way((0, 0), (20, 0.4), (40, 0.1))
# From frame 10 to 40, the square goes forward and slips back.
UNDONE = way((0, 0), (25, 0.6), (40, 0.2), (75, 1))
LATE = way((0, 0), (20, 0), (60, 1), (85, 1))


def across(video):
    return square_at(video.frames)


@pytest.fixture
def mixed(tmp_path):
    return write_pushing(tmp_path / "set", [FAILED, UNDONE, PAUSED, LATE, *[STEADY] * 5])


def plan(source, **options):
    return topawr.export(source, dry_run=True, **options)


def reasons(removals):
    return [(item.episode, item.reason) for item in removals]


def spans(result, index):
    return [item.spans for item in result.episodes if item.source_episode == index]


def test_it_removes_the_frames_that_the_weights_take_away(mixed):
    labels = topawr.relabel(mixed, reward=across)
    weights, result = labels.to_pandas(), plan(mixed)
    assert reasons(result.removed) == [(0, "failed"), (1, "undone"), (2, "idle"), (3, "idle"), (3, "idle")]
    kept = {(x.source_episode, frame) for x in result.episodes for span in x.spans for frame in range(*span)}
    assert [key in kept for key in zip(weights.episode_index, weights.frame_index, strict=True)] == list(
        weights.weight > 0
    )
    assert [[len(piece) for piece in spans(result, index)] for index in (1, 2)] == [[1, 1], [2]]
    assert not Path("outputs/datasets").exists()
    assert reasons(plan(mixed, keep="idle,failed,detour").removed) == [(1, "undone")]
    assert plan(mixed, keep="all").removed == []


@pytest.mark.parametrize("reward", [None, lambda video: video.times / 9])
def test_without_labels_or_with_a_clock_only_idling_and_marks_count(reward, mixed):
    if reward:
        topawr.relabel(mixed, reward=reward)
    topawr.mark(mixed, bad="4")
    result = plan(mixed)
    assert reasons(result.removed) == [(2, "idle"), (3, "idle"), (3, "idle"), (4, "bad")]
    assert spans(result, 3) == [((20, 65),)]  # half a second of the last stop stays


def test_where_the_reward_is_unsure_the_frames_stay_and_are_named(mixed):
    notes = {"finished": None, "unsure": [[0, 9]]}
    topawr.relabel(mixed, reward=lambda video: topawr.Estimate(across(video), notes=notes))
    result = plan(mixed)
    assert reasons(result.removed) == [(2, "idle"), (3, "idle"), (3, "idle")]
    assert reasons(result.doubts) == [(0, "failed"), (1, "undone")]
    assert "not sure" in result.summary()


def test_marks_win_over_the_reward_and_stay_with_the_export(mixed):
    topawr.relabel(mixed, reward=across)
    topawr.mark(mixed, good="0", bad="5", restore=["1:0-7.5", "3:1.0-2.0"], dismiss="2:idle", cut="6:0-1")
    result = topawr.export(mixed, out="clean")
    assert [spans(result, index) for index in (1, 2, 3, 5, 6)] == [
        [((0, 76),)], [((0, 81),)], [((10, 65),)], [], [((10, 50),)]
    ]  # fmt: skip
    assert (len(spans(result, 0)), plan("clean").removed) == (1, [])


def test_a_known_failure_goes_whatever_the_reward_says(mixed):
    topawr.relabel(mixed, reward=across, outcomes={0: "success", 4: "failure"})
    assert [item.episode for item in plan(mixed).removed if item.reason == "failed"] == [4]


def test_a_stretch_with_a_camera_fault_goes_unless_it_is_called_good(mixed):
    path = topawr.relabel(mixed, reward=across).path
    prints = {index: {CAMERA: item.fingerprint} for index, item in read_labels(path).measurements.items()}
    kinds = {4: "camera_frozen", 5: "camera_dark", 6: "camera_moved"}
    write_findings(path, Checked([Finding(n, kind, (1, 2), "", CAMERA) for n, kind in kinds.items()], prints))
    topawr.mark(mixed, good="5")
    assert [item.episode for item in plan(mixed).removed if item.reason == "camera"] == [4]


def test_a_cut_is_joined_only_if_neither_the_arm_nor_the_scene_has_moved(tmp_path):
    away_and_back = way((0, 0), (25, 0.5), (30, 0.5), (40, 0.8), (50, 0.5), (55, 0.5), (80, 1))
    nudged = way((0, 0), (25, 0.5), (39, 0.5), (40, 0.75), (55, 0.75), (80, 1))
    source = write_pushing(tmp_path / "set", [PAUSED, away_and_back, PAUSED, STEADY], squares={1: PAUSED, 2: nudged})
    topawr.mark(source, cut=["0:2.8-5.2", "1:2.8-5.2", "2:2.8-5.2", "3:0.4-3.0"])
    result = plan(source, keep="idle")
    assert spans(result, 0) == [((0, 28), (52, 81))]
    assert spans(result, 1) == spans(result, 2) == [((0, 28),), ((52, 81),)]
    assert reasons(result.removed)[-2:] == [(3, "short"), (3, "cut")]


def test_a_command_to_the_gripper_is_no_idling_although_the_joints_do_not_show_it(tmp_path):
    def more(length):
        return {"action": [[frame / 60 if frame < 60 else 1.0, float(frame >= 76)] for frame in range(length)]}

    source = write_pushing(tmp_path / "set", [way((0, 0), (60, 1), (99, 1))], more=more)
    (episode,) = plan(source).episodes
    assert any(first <= 76 and stop > 77 for first, stop in episode.spans)
    assert episode.source_frames[1] < 85


def test_slow_work_is_no_pause_and_a_last_nudge_is_no_idle_tail(tmp_path):
    creeping = way((0, 0), (20, 0.4), (100, 0.55), (120, 1))
    nudging = way((0, 0), (20, 0.9), (35, 0.9), (43, 0.935), (65, 0.935))
    source = write_pushing(tmp_path / "set", [creeping, nudging, *[STEADY[::2]] * 4])
    topawr.relabel(source, reward=across)
    result = plan(source)
    assert spans(result, 0) == [((0, 121),)]
    first, stop = spans(result, 1)[0][-1]
    assert first <= 36 < 43 < stop < 50


def test_an_unreadable_episode_is_skipped_with_status_3(mixed, cli):
    video_of(mixed, 4).unlink()
    video_of(mixed, 5).unlink()
    content = bytearray(video_of(mixed, 6).read_bytes())
    content[200 : content.index(b"moov") - 4] = bytes(content.index(b"moov") - 204)
    video_of(mixed, 6).write_bytes(content)
    topawr.mark(mixed, bad="5")
    done = cli("export", "--repo-id", mixed, "--out", "clean", "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["root"], [item["episode"] for item in result["skipped"]]) == (3, "clean", [4, 6])
    assert [(x["source_episode"], x["source_frames"]) for x in result["episodes"]][3:5] == [(3, [20, 65]), (7, [0, 50])]
    assert len(list(Path("clean").rglob("*.mp4"))) == len(result["episodes"])


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_leaves_nothing_behind(fault, mixed, monkeypatch):
    def fail(*_):
        raise fault

    Path("place").mkdir()
    monkeypatch.setattr("topawr.data.writer.DatasetWriter.save", fail)
    with pytest.raises((TopawrError, KeyboardInterrupt)):
        topawr.export(mixed, out="place/clean")
    assert list(Path("place").iterdir()) == []


def test_what_a_killed_run_left_is_cleared_and_the_default_folder_is_a_new_one(mixed):
    (left := Path(".clean.topawr-partial/data")).mkdir(parents=True)
    (left / "stale.parquet").touch()
    Path("clean").mkdir()
    assert not list(topawr.export(mixed, out="clean", episodes="4").root.rglob("stale*"))
    assert not left.parent.exists()
    assert len({topawr.export(mixed, episodes="4").root for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "set"}, "dataset's own folder"),
        ({"out": "set/clean"}, "dataset's own folder"),
        ({"out": "."}, "not an empty folder"),
        ({"keep": "idel"}, "Did you mean 'idle'"),
        ({"labels": "other"}, "no labels 'other'"),
        ({"push": "clean"}, "not a Hub id"),
        ({"episodes": "1"}, "Nothing of .* would be left"),
    ],
)
def test_a_fault_in_the_input_is_explained(options, message, tmp_path):
    source = write_pushing(tmp_path / "set", [STEADY, STEADY[:40]])
    topawr.mark(source, bad="1")
    with pytest.raises(TopawrError, match=message):
        topawr.export(source, **{"out": "clean"} | options)
    assert not Path("clean").exists()


def test_a_dataset_without_joints_is_refused(squares):
    with pytest.raises(TopawrError, match="no joints or actions"):
        topawr.export(squares)


def test_joints_that_were_not_recorded_are_no_idling(tmp_path):
    source = write_pushing(tmp_path / "set", [np.zeros(50)] * 2, squares={0: STEADY, 1: STEADY})
    assert plan(source).removed == []
