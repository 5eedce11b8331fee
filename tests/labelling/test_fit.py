"""What any reward that fits itself gets: controls, a verdict, outcomes and hints."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import topawr
from tests.scripted import square_at
from topawr.labels.file import read_labels
from topawr.rewards import registry
from topawr.rewards.fitting import Learner, Track
from topawr.rewards.published.graph import GraphReward
from topawr.support.errors import TopawrError


class Pictured:
    """A learned model. Its one picture feature and its joint both say where the square is."""

    scope, picture_share = "1", 1.0

    def measure(self, track):
        (picture,) = track.pictures.values()
        return topawr.Estimate(self.picture_share * picture[:, 0] + (1 - self.picture_share) * track.joints.sum(axis=1))


class Made(Learner):
    name, progress_from, fps, encoder, joints = "made", "estimate", 10.0, ("none", ""), 1

    def tracks(self, dataset, clips):
        tracks = {}
        for clip in clips:
            anchors = np.arange(len(clip.footage))
            square = square_at(clip.footage.read(anchors))[:, None]
            joints = square.repeat(self.joints, axis=1)
            tracks[clip.index] = Track(clip.key, clip.footage.times, anchors, joints, {clip.cameras[0]: square})
        return tracks

    def learn(self, tracks, outcomes, hints, seed):
        numbers = {track.key: number for number, track in enumerate(tracks)}
        self.outcomes, self.hints, self.seed = {numbers[key]: x for key, x in outcomes.items()}, hints, seed
        return self.learned


@pytest.fixture
def made(monkeypatch):
    reward = Made()
    reward.learned = Pictured()
    monkeypatch.setitem(sys.modules, "topawr.rewards.made", SimpleNamespace(make=lambda request: reward))
    monkeypatch.setitem(registry._MODULES, "made", "made")
    return reward


@pytest.mark.parametrize(("share", "verdict"), [(1, "follows_task"), (0.5, "follows_task"), (0.1, "arm_only")])
def test_the_frozen_picture_shows_a_reward_that_follows_only_the_arm(share, verdict, squares, made):
    made.learned.picture_share = share
    result = topawr.relabel(squares, reward="made")
    assert (result.signal.verdict, result.signal.episodes) == (verdict, 14)
    assert read_labels(result.path).signal["verdict"] == verdict
    gains = {"real": 1, "frozen": 0, "reversed": -1, "cut": 0.5, "frozen_picture": 1 - share}
    assert result.signal.gain == pytest.approx(gains, abs=0.05)


def test_without_joints_there_is_no_frozen_picture_and_without_the_check_no_control(squares, made):
    made.joints = 0
    assert list(topawr.relabel(squares, reward="made").signal.gain) == ["real", "frozen", "reversed", "cut"]
    skipped = topawr.relabel(squares, reward="made", check=False)
    assert ("--no-check" in skipped.signal.meaning, skipped.signal.gain) == (True, {})


def test_the_audit_and_the_report_show_the_controls_and_the_audit_keeps_its_outcomes(squares, made):
    Path("outcomes.csv").write_text("episode,outcome\n0,0\n1,1\n")
    audit = topawr.audit(squares, reward="made", outcomes="outcomes.csv")
    assert (audit.findings[0].lead["frozen_picture"].count, audit.findings[0].outcomes, made.outcomes) == (14, 2, {})
    assert "frozen_picture" in audit.summary()
    for path in (audit.output_dir, topawr.relabel(squares, reward="made").path):
        assert "frozen picture, real joints" in topawr.report(path, videos=False).path.read_text()


def test_outcomes_are_remembered_and_new_ones_win(squares, made, model):
    Path("first.csv").write_text("episode,outcome\n0,failure\n1,failure\n2,partial\n")
    topawr.relabel(squares, outcomes="first.csv", task="Slide it over.")
    topawr.relabel(squares, reward="made", good_episodes="1,5", seed=7)
    assert (made.outcomes, made.seed) == ({0: 0, 1: 1, 2: 0.5, 5: 1}, 7)
    again = topawr.relabel(squares, reward="made")
    assert made.outcomes == read_labels(again.path).outcomes == {0: 0, 1: 1, 2: 0.5, 5: 1}
    assert {0, 2} <= set(again.detection.worst)
    assert "failure (known)" in topawr.report(videos=False).path.read_text()
    with pytest.raises(TopawrError, match="did not succeed"):
        topawr.relabel(squares, reward="made", outcomes="first.csv", good_episodes="1")


def test_a_vlm_gives_hints_only_if_it_passes_the_check(squares, made, model, capsys):
    model.judge = lambda frames, query: np.arange(len(frames) // 2)
    result = topawr.relabel(squares, reward="topreward+made", name="clock")
    assert (made.hints, result.signal.verdict) == ({}, "follows_task")
    assert "its scores are not used" in capsys.readouterr().err
    model.revision, model.judge = "2", lambda frames, query: square_at(frames)[1::2] * ("square" in query.question)
    topawr.relabel(squares, reward="topreward+made")
    assert len(made.hints) == 14


@pytest.mark.parametrize("wander", [False, True], ids=["jumping", "wandering"])
@pytest.mark.parametrize("seed", range(3))
def test_unrelated_pictures_with_random_joints_get_equal_weights(wander, seed, squares, monkeypatch):
    rng = np.random.default_rng(seed)

    def random(clip):
        anchors = np.arange(len(clip.footage))
        joints, looks = rng.normal(size=(len(anchors), 6)), rng.normal(size=(len(anchors), 8, 4))
        joints, looks = (joints.cumsum(axis=0), looks.cumsum(axis=0)) if wander else (joints, looks)
        return Track(clip.key, clip.footage.times, anchors, joints, {"top": looks})

    monkeypatch.setattr(GraphReward, "tracks", lambda *given: {clip.index: random(clip) for clip in given[2]})
    monkeypatch.setattr(GraphReward, "encoder", ("none", ""))
    result = topawr.relabel(squares, reward="graph")
    assert result.signal.verdict in ("change_only", "clock")
    np.testing.assert_allclose(pq.read_table(result.path)["topawr.weight"], 1)


def test_train_takes_arm_only_with_a_warning(dataset, made, capsys):
    def tracks(dataset, clips):
        def paused(clip):
            anchors = np.arange(len(clip.footage))
            joint = np.interp(anchors / anchors[-1], [0, 0.3, 0.6, 1], [0, 0.4, 0.4, 1])[:, None]
            return Track(clip.key, clip.footage.times, anchors, joint, {clip.cameras[0]: joint})

        return {clip.index: paused(clip) for clip in clips}

    made.tracks, made.learned.picture_share = tracks, 0
    topawr.relabel(dataset, reward="made")
    capsys.readouterr()
    assert topawr.train("awr_sim_pick_cube", "weighting.method=awr", steps=1).runs[0].effective_sample_size < 0.9
    assert "arm_only" in capsys.readouterr().err
