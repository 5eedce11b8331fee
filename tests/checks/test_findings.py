"""Findings as `relabel` gives them, as they are stored, and what `train` does about them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topawr
from benchmarks import footage
from benchmarks.faults import Source
from tests.scripted import square_at
from topawr.assess.assessment import assess_together
from topawr.assess.findings import summarise
from topawr.assess.weighting.methods import Weighting
from topawr.checks import pictures
from topawr.data.dataset import open_dataset
from topawr.labels.file import read_labels
from topawr.labels.findings import Finding, findings_path
from topawr.labels.marks import Mark
from topawr.labels.marks_file import MarksFile
from topawr.labels.match import read_labelled
from topawr.support.errors import TopawrError
from topawr.training.data import gather
from topawr.training.recipe import DatasetOptions

FRONT = "observation.images.front"
# Which of the 60 pictures of a crossing each episode shows, at 10 a second.
COURSES = {
    2: [*range(30), *[30] * 25, *range(30, 60)],
    4: [*range(40), *range(40, 20, -1), *range(20, 60)],
    6: range(25),
}


def crossing(video):
    return square_at(video.frames)


def clock(video):
    return np.linspace(0, 1, len(video.frames))


def write_crossings(root):
    lengths = []
    (root / "data").mkdir(parents=True)
    for index in range(9):
        course = np.array(COURSES.get(index, range(60)))
        frames = np.array(list(footage.moving_picture(60, 64, 64, seed=index)))[course]
        footage.write_video(root / f"videos/{footage.CAMERA}/{index:03d}.mp4", frames, 10)
        columns = {"episode_index": [index] * len(course), "observation.state": (course[:, None] + index / 9).tolist()}
        pq.write_table(pa.table(columns), root / f"data/{index:03d}.parquet")
        lengths.append(len(course))
    info = json.loads((footage.write_dataset(root, lengths) / "meta/info.json").read_text())
    info["features"]["observation.state"] = {"dtype": "float32", "shape": [1]}
    (root / "meta/info.json").write_text(json.dumps(info | {"data_path": "data/{episode_index:03d}.parquet"}))


@pytest.fixture(scope="module")
def _crossings(made_once):
    return made_once("crossings", write_crossings)


@pytest.fixture
def crossings(_crossings, tmp_path):
    """Made-up episodes with one joint. One pauses, one goes back, and one stops short."""
    return shutil.copytree(_crossings, tmp_path / "me/crossings")


@pytest.fixture(scope="module")
def _dark(made_once, recorded):
    def make(root):
        source = Source(open_dataset(str(recorded)))
        source.write(root, {2: source.take(2).through(FRONT, 30, 75, np.zeros_like)}, Path("untouched"))
        topawr.relabel(root, reward=clock)

    return made_once("dark", make)


@pytest.fixture
def dark(_dark, tmp_path):
    """A labelled, simulated recording whose camera is dark for a while in episode 2."""
    return shutil.copytree(_dark, tmp_path / "me/dark")


def renumber(root, kept):
    """As after deleting the others."""
    rows = [json.loads(line) for line in (root / "meta/episodes.jsonl").read_text().splitlines()]
    for new, old in enumerate(kept):
        for file in root.glob(f"videos/*/{old:03d}.mp4"):
            file.replace(file.with_stem(f"{new:03d}"))
        if (data := root / f"data/{old:03d}.parquet").exists():
            table = pq.read_table(data)
            pq.write_table(table.set_column(0, "episode_index", [[new] * len(table)]), data.with_stem(f"{new:03d}"))
    lines = [json.dumps(rows[old] | {"episode_index": new}) + "\n" for new, old in enumerate(kept)]
    (root / "meta/episodes.jsonl").write_text("".join(lines))


def trained_on(root, **options):
    """The episodes that lose no frame to a camera."""
    (source,), _ = gather(DatasetOptions(repo_id=str(root), **options), labelled=False)
    (assessment,) = assess_together([source.facts], Weighting("uniform"), 16)
    return [index for index, each in assessment.episodes.items() if "camera" not in each.reasons]


def findings_of(root):
    return read_labelled(root / "scores/topawr.parquet", open_dataset(str(root)).episodes).findings()


def test_progress_gives_findings_where_the_weights_are_low(crossings):
    result = topawr.relabel(crossings, reward=crossing, fps=5)
    expected = [(2, "idle"), (4, "undone"), (6, "unfinished"), (6, "unusual")]
    assert [(each.episode, each.kind) for each in result.findings] == expected
    idle, undone, unfinished, _ = result.findings
    assert (idle.seconds, unfinished.seconds) == (pytest.approx((3, 5.5), abs=0.3), None)
    assert undone.seconds == pytest.approx((2, 6), abs=0.3)
    table = pq.read_table(result.path).to_pandas()
    for each in result.findings:
        start, end = each.seconds or (0, 99)
        rows = table[(table.episode_index == each.episode) & table.frame_index.between(10 * start, 10 * end)]
        assert rows["topawr.weight"].median() < 0.1
    assert "Findings in 3 of 9 episodes" in result.summary()
    assert "Lowest" not in result.summary(verbose=True)
    assert len(result.summary().splitlines()) <= 8 < len(result.summary(verbose=True).splitlines())


def test_a_clock_gives_no_findings_from_progress(crossings):
    result = topawr.relabel(crossings, reward=clock)
    assert (result.signal.verdict, [each.kind for each in result.findings]) == ("clock", ["idle", "unusual"])


def test_a_dismissed_finding_stays_away_with_other_settings(crossings):
    idle = topawr.relabel(crossings, reward=crossing, fps=5).findings[0]
    MarksFile(open_dataset(str(crossings))).change(lambda _: {2: Mark().with_finding(idle, dismissed=True)})
    assert {each.episode for each in topawr.relabel(crossings, reward=crossing).findings} == {4, 6}


def test_json_has_them_and_a_rerun_decodes_nothing_for_them(dark, cli, monkeypatch):
    first = topawr.relabel(dark, reward=clock).findings
    monkeypatch.setattr(pictures, "_measure", None)
    again = json.loads(cli("relabel", "--repo-id", dark, "--reward", "scores:topawr", "--json").stdout)["findings"]
    assert [each["text"] for each in again] == [each.text for each in first]
    (found,) = (each for each in again if each["kind"] not in ("regrasp", "idle"))
    assert (found["episode"], found["kind"]) == (2, "camera_dark")
    assert found["seconds"] == pytest.approx([1.5, 3.75], abs=0.2)


def test_second_tries_are_found_where_the_simulated_demonstrator_made_them(dark, recorded):
    truth = pq.read_table(recorded / "sim_truth.parquet").to_pandas()
    path = dark / "scores/topawr.parquet"
    tries = {each.episode for each in findings_of(dark) if each.kind == "regrasp"}
    assert tries
    assert tries == set(truth[truth.flaw.isin(["miss", "drop"])].episode_index)
    assert tries == {index for index, each in read_labels(path).measurements.items() if each.notes["misses"]}


def test_firm_grasps_are_found_where_the_simulated_hand_lifted_the_cube(dark, recorded):
    measurements = read_labels(dark / "scores/topawr.parquet").measurements
    table = pq.read_table(next(recorded.glob("data/*/*.parquet"))).to_pandas()
    for index, rows in table.groupby("episode_index"):
        is_lifted = np.stack(rows["observation.environment_state"])[:, 2] > 0.05
        grasps = measurements[index].notes["grasps"]
        assert len(grasps) == np.count_nonzero(np.diff(is_lifted.astype(int)) == 1)
        assert all(is_lifted[first:last].any() and not is_lifted[first] for first, last in grasps)


def test_a_copy_follows_a_renumbering_and_is_none_without_its_original(squares):
    videos = squares / "videos" / footage.CAMERA
    footage.write_video(videos / "005.mp4", footage.moving_picture(42, 64, 64, seed=2), 10, options={"crf": "15"})
    footage.write_dataset(squares, [40, 41, 42, 43, 44, 42])
    result = topawr.relabel(squares, reward=crossing)
    assert [each.line() for each in result.findings] == ["Episode 5: It is a copy of episode 2."]
    for kept, expected in (([1, 2, 3, 4, 5], ["Episode 4: It is a copy of episode 1."]), ([0, 2, 3, 4], [])):
        renumber(squares, kept)
        assert [each.line() for each in findings_of(squares)] == expected


def test_a_second_camera_is_checked_even_if_the_reward_does_not_use_it(squares):
    info = json.loads((squares / "meta/info.json").read_text())
    info["features"]["observation.images.wrist"] = {"dtype": "video"}
    (squares / "meta/info.json").write_text(json.dumps(info))
    wrist = squares / "videos/observation.images.wrist"
    for index in range(4):
        frames = np.array(list(footage.moving_picture(40 + index, 64, 64, seed=50)))
        footage.write_video(wrist / f"{index:03d}.mp4", frames[[0] * len(frames)] if index == 1 else frames, 10)
    (wrist / "003.mp4").write_text("no video")
    found = topawr.relabel(squares, reward=crossing, episodes="0-3").findings
    assert [(each.episode, each.kind) for each in found] == [(1, "camera_frozen"), (3, "camera_unreadable")]
    assert {each.subject for each in found} == {"observation.images.wrist"}


def test_the_summary_stays_short():
    many = [Finding(n, f"kind_{n % 9}", (0, n), "It is wrong.") for n in range(500)]
    lines = summarise([*many, Finding(7, "camera_dark", None, "It is dark.")], 500, verbose=True).splitlines()
    assert (len(lines), lines[1]) == (7, "  Episode 7: It is dark.")
    assert max(map(len, lines)) < 100
    assert summarise([], 500, verbose=False) == "Findings: none."


def test_train_leaves_out_a_dark_stretch_and_a_resumed_run_keeps_its_own(dark, capsys):
    stored = findings_path(dark / "scores/topawr.parquet")
    stored.rename("aside")
    settings = {"dataset": {"repo_id": dark}, "weighting": {"method": "uniform"}, "steps": 1, "batch_size": 2}
    before = topawr.train("awr_sim_camera", **settings)
    Path("aside").rename(stored)
    assert topawr.train(resume=before.output_dir).runs[0].effective_sample_size == 1
    assert topawr.train("awr_sim_camera", **settings).runs[0].effective_sample_size < 1
    assert "A camera fault: episode 2 at 1." in capsys.readouterr().err


def test_it_is_left_out_only_on_that_camera_and_under_its_new_number(dark):
    renumber(dark, [1, 2, 3])
    assert trained_on(dark) == [0, 2]
    assert trained_on(dark, inputs=[]) == [0, 1, 2]


@pytest.mark.parametrize("how", ["good", "dismissed", "cut", "new video"])
def test_the_user_can_bring_it_back(dark, how):
    (fault,) = (each for each in findings_of(dark) if each.subject == FRONT)
    marks = {"good": Mark("good"), "dismissed": Mark().with_finding(fault, True), "cut": Mark(cuts=((20, 90),))}
    assert 2 not in trained_on(dark)
    if how in marks:
        MarksFile(open_dataset(str(dark))).change(lambda _: {2: marks[how]})
    else:
        video = open_dataset(str(dark)).episodes[2].footage(FRONT)
        footage.write_video(video.path, np.maximum(video.read(range(len(video))), 90))
    assert 2 in trained_on(dark)


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1, "findings": [{}], "fingerprints": {}}'])
def test_a_damaged_file_is_named_and_relabelling_mends_it(dark, content):
    findings_path(dark / "scores/topawr.parquet").write_text(content)
    with pytest.raises(TopawrError, match=r"findings\.json is damaged"):
        trained_on(dark)
    topawr.relabel(dark, reward=clock)
    assert 2 not in trained_on(dark)


def test_a_folder_of_unlike_real_videos_has_only_its_stated_failures(shared):
    found = topawr.relabel(shared / "clips", reward=clock, out=".").findings
    assert {each.text for each in found} == {"The dataset itself says that it did not succeed."}
