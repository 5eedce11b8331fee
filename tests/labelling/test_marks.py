"""Marks: how they are written, what they survive, and what they do to labels and training."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import topawr
from tests import tiny
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION
from topawr.labels.file import read_labels
from topawr.labels.findings import Finding
from topawr.labels.marks import Mark
from topawr.labels.marks_file import read_marks
from topawr.support.errors import TopawrError
from topawr.training.samples import Samples


def marks_of(root):
    return read_marks(open_dataset(str(root)))


def by_episode(root, values):
    return np.split(values, np.cumsum([episode.length for episode in open_dataset(str(root)).episodes])[:-1])


def test_the_command_saves_lists_and_clears_them(cli):
    root = tiny.copy()
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    done = cli("mark", "--repo-id", root, "--good", "1,2", "--bad", 4, "--cut", "7:0.3-0.8, 7:1-", "--cut", "3:-.2s")
    assert (done.exit_code, "Bad, so never trained on: 4" in done.stdout) == (0, True)
    cli("mark", "--repo-id", root, "--restore", "7:0.5-0.6", "--clear", "2-3", "--good", 3)
    end = open_dataset(str(root)).episodes[7].length
    cut = Mark(cuts=((3, 5), (6, 8), (10, end)), restored=((5, 6),))
    assert marks_of(root) == {1: Mark("good"), 3: Mark("good"), 4: Mark("bad"), 7: cut}
    listed = json.loads(cli("mark", "--repo-id", root, "--json").stdout)
    assert (listed["good"], listed["bad"], listed["cuts"][0]) == ([1, 3], [4], {"episode": 7, "seconds": [0.3, 0.5]})
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"bad": 8}, "no episode 8"),
        ({"bad": "0-1"}, "both --good and --bad"),
        ({"cut": "2:1.0-0.5"}, "does not end after it begins"),
        ({"cut": "2:90-165"}, "and not frames"),
        ({"cut": "2:0,5-1,5"}, "with a decimal point"),
        ({"cut": "2:-"}, "Cannot read the stretch"),
        ({"dismiss": "2:camera_dark"}, "has no finding 'camera_dark'"),
    ],
)
def test_with_one_wrong_mark_none_is_saved(wrong, message):
    with pytest.raises(TopawrError, match=message):
        topawr.mark(root := tiny.copy(), good=[0], **wrong)
    assert not (root / "scores/marks.json").exists()


def test_a_damaged_file_stops_marking_and_training_and_is_kept():
    path = topawr.mark(root := tiny.copy(), bad=1).path
    path.write_text(damaged := path.read_text().replace('"bad"', '"awful"'))
    for command in (lambda: topawr.mark(root, good=2), lambda: tiny.train(root)):
        with pytest.raises(TopawrError, match=r"marks.json is damaged: at episodes.0.mark.verdict"):
            command()
    assert path.read_text() == damaged


def test_marks_made_at_once_are_all_kept():
    root = tiny.copy()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: topawr.mark(root, bad=index), range(8)))
    assert list(marks_of(root)) == list(range(8))


def test_they_go_beside_labels_that_are_kept_elsewhere_and_teach_the_reward(recorded):
    first = topawr.relabel(recorded, reward="graph", episodes="0-3", out="mine", check=False)
    good, bad = next(index for index in first.episodes if index not in first.goals), first.goals[0]
    assert topawr.mark(recorded, good=good, bad=bad).path == Path("mine/scores/marks.json").resolve()
    second = topawr.relabel(recorded, reward="graph", episodes="0-3", out="mine", check=False)
    assert (good in second.goals, bad in second.goals, bad in second.detection.failed) == (True, False, True)
    weights = pq.read_table(second.path).to_pandas().groupby("episode_index")["topawr.weight"].max()
    assert list(weights.index[weights == 0]) == [bad]
    assert read_labels(second.path).outcomes == {}  # or they would outlast a --clear


def test_a_dismissal_names_one_finding_though_its_times_shift():
    mark = Mark().with_finding(Finding(0, "camera_dark", (2.0, 4.0), "", "top"), dismissed=True)
    others = [("camera_dark", (2.3, 4.4), "top"), ("camera_dark", (2, 4), "wrist"), ("camera_dark", (3.5, 9), "top")]
    assert [mark.dismisses(Finding(0, kind, at, "", camera)) for kind, at, camera in others] == [True, False, False]


@pytest.mark.parametrize("settings", [["baseline=true"], ["weighting.method=uniform", "weighting.apply=loss"]])
def test_training_never_sees_an_action_that_is_cut_or_bad(settings, monkeypatch):
    root, seen, batch = tiny.copy_as_v21() if len(settings) > 1 else tiny.copy(), [], Samples._batch
    episodes = open_dataset(str(root)).episodes
    actions = [np.array(episode.table([ACTION])[ACTION].to_pylist(), np.float32) for episode in episodes]
    allowed = np.concatenate([actions[0], actions[2][:10], actions[2][13:], *actions[3:]])
    topawr.mark(root, bad=1, cut="2:1-1.3", good=2)
    monkeypatch.setattr(Samples, "_batch", lambda self, rows: seen.append(made := batch(self, rows)) or dict(made))
    result = tiny.train(root, *settings, "batch_size=128")
    for run in result.runs:
        weights = by_episode(root, np.load(run.output_dir / "weights.npy"))
        assert (weights[1].max(), np.flatnonzero(weights[2] == 0).tolist()) == (0, [10, 11, 12])
    taught = {step.tobytes() for each in seen for step in each[ACTION].numpy().reshape(-1, allowed.shape[1])}
    forbidden = {step.tobytes() for step in (*actions[1], *actions[2][10:13])} - {step.tobytes() for step in allowed}
    assert (len(forbidden) > 4, taught & forbidden, actions[2][9].tobytes() in taught) == (True, set(), True)
    normaliser = load_file(next(result.checkpoint.glob("policy_preprocessor_step_*")))
    np.testing.assert_allclose(normaliser["action.mean"], allowed.mean(axis=0), rtol=1e-4, atol=1e-5)


def test_a_resumed_run_keeps_the_marks_that_it_began_with():
    topawr.mark(root := tiny.copy(), bad=1, cut="2:0.5-0.9")
    whole = tiny.train(root, "dataset.validation=0.2")
    learned = tiny.learned(whole)
    shutil.rmtree(whole.checkpoint.parent)
    topawr.mark(root, clear="0-7", bad=3)
    assert tiny.learned(topawr.train(resume=whole.output_dir)) == learned


def test_training_can_pass_over_them_and_says_when_they_leave_nothing():
    topawr.mark(root := tiny.copy(), bad="0-7")
    with pytest.raises(TopawrError, match="leave nothing"):
        tiny.train(root)
    assert np.load(tiny.train(root, "dataset.marks=false").output_dir / "weights.npy").min() > 0
