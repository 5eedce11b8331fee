"""The demo, and its fitted reward as a judge of trials. They share a file so that one worker runs the demo, once."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import topawr
from tests import rig
from tests.child import Command
from topawr.data.dataset import open_dataset
from topawr.data.demos import STATE, read_columns
from topawr.data.joints import read_joints
from topawr.labels.file import find_model_file
from topawr.policies.card import read_card
from topawr.policies.checkpoint import checkpoint_folder
from topawr.rewards.fitted.storage import load_model, save_model
from topawr.rewards.fitted.tracks import anchors_of
from topawr.rounds.labels import same_reward
from topawr.sim import servos
from topawr.sim.camera import KEY, WRIST_KEY
from topawr.sim.truth import read_truth
from topawr.support.errors import TopawrError
from topawr.trials.fitted_judge import FittedJudge


@pytest.fixture(scope="session")
def demo_result(made_once):
    """A small `topawr demo`: a realistic recording with fitted labels, and two policies. Tests that write copy it."""
    results = []
    made_once("demo", lambda out: results.append(topawr.demo(out, episodes=14, steps=600, trials=3)))
    return results[0]


@pytest.fixture
def card(demo_result):
    return read_card(demo_result.training.checkpoint)


def show(judge, episode, share=1.0, dark=()):
    """Plays a recorded episode to the judge, as a trial."""
    frames = range(round(share * episode.length))
    seen = read_columns(episode, [STATE]) | {key: episode.footage(key).read(frames) for key in judge.cameras}
    for tick in frames:
        judge.watch(tick, {key: np.zeros_like(x[tick]) if key in dark else x[tick] for key, x in seen.items()})


def test_the_demo_labels_the_realistic_scene_with_the_fitted_reward_and_its_policy_works(demo_result):
    assert open_dataset(str(demo_result.recording.root)).scene == "realistic"
    assert (demo_result.labels.reward, demo_result.labels.signal.verdict) == ("fitted", "follows_task")
    assert (demo_result.graph_labels, demo_result.vlm_labels) == (demo_result.labels, None)
    short, long = demo_result.evaluation, demo_result.long_evaluation
    assert [tally.trials for tally in short.policies] == [3, 3]
    assert short.policies[0].successes + long.policies[0].successes >= 2
    assert "behaviour cloning" in demo_result.summary()
    assert "fitted reward" in demo_result.report.read_text()


def test_a_trial_is_seen_as_labelling_sees_an_episode(card):
    dataset, judge = open_dataset(card.root), FittedJudge(card, None)
    for episode in dataset.episodes[:2]:
        show(judge, episode)
        track = judge.track()
        np.testing.assert_allclose(track.anchors[:20], anchors_of(np.arange(episode.length) / card.fps)[:20])
        assert track.anchors[-1] == episode.length - 1
        np.testing.assert_array_equal(track.joints, read_joints(dataset, episode)[track.anchors])
        assert list(track.pictures) == dataset.cameras


def test_it_tells_finished_episodes_from_failed_and_half_done_ones(card):
    episodes, judge = open_dataset(card.root).episodes, FittedJudge(card, None)
    truth = read_truth(Path(card.root))
    good = [episode for episode in episodes if truth[episode.index]["flaw"] == "clean"][:2]
    bad = [episode for episode in episodes if not truth[episode.index]["success"]][:2]
    opinions = []
    for episode, share in [(whole, 1) for whole in good + bad] + [(good[0], 0.3), (good[0], 1 / good[0].length)]:
        show(judge, episode, share)
        opinions.append(judge.opinion(ended_early=False).success)
    assert opinions == [True, True, False, False, False, False]


def test_it_is_unsure_of_a_failure_that_was_ended_early(card):
    judge = FittedJudge(card, None)
    show(judge, open_dataset(card.root).episodes[0], 0.3)
    assert [judge.opinion(ended_early) for ended_early in (False, True)] == [(False, True), (False, False)]


def test_a_dark_camera_is_named_and_left_out(card, capsys):
    judge = FittedJudge(card, None)
    show(judge, open_dataset(card.root).episodes[0], 0.3, dark=[WRIST_KEY])
    assert WRIST_KEY not in judge.track().pictures
    assert "wrist is dark" in capsys.readouterr().err
    assert not judge.opinion(ended_early=False).sure


def test_it_judges_alone_or_beside_the_scene_and_is_named(demo_result):
    policy, options = demo_result.training.output_dir, {"time_limit": 1, "record": False}
    alone, beside = (topawr.evaluate("sim", 2, policy, judge=x, **options) for x in ("fitted", "scene+fitted"))
    assert (alone.policies[0].successes, alone.vlm_agreement, beside.vlm_agreement) == (0, None, (2, 2))
    assert [trial["vlm_success"] for trial in rig.trials(alone.output_dir)] == [False, False]
    page = topawr.report(alone.output_dir, beside.output_dir).path.read_text().replace("&#39;", "'")
    for result, words in (
        (alone, "by the fitted reward, so the outcomes are a model's opinion"),
        (beside, "The fitted reward's opinion agreed with the scene in 2 of 2 trials"),
    ):
        assert (words in result.summary(), words in page) == (True, True)


def test_without_fitted_labels_or_with_too_few_episodes_it_says_what_to_do(dataset, state_policy):
    card = replace(read_card(checkpoint_folder(state_policy)), root=str(dataset), labels=None)
    with pytest.raises(TopawrError, match=r"relabel --repo-id .* --reward fitted"):
        FittedJudge(card, None)
    topawr.relabel(dataset, reward="fitted")
    with pytest.raises(TopawrError, match="fewer than 10 episodes"):
        FittedJudge(card, None)


def test_a_model_that_is_unsure_of_its_task_is_refused(card, tmp_path):
    shutil.copytree(Path(card.root) / "scores", tmp_path / "scores")
    model = load_model(file := find_model_file(tmp_path))
    save_model(replace(model, models={task: replace(x, confidence=0.3) for task, x in model.models.items()}), file)
    with pytest.raises(TopawrError, match="well enough to judge"):
        FittedJudge(replace(card, root=str(tmp_path), labels=None), None)


def test_on_an_arm_it_gives_its_opinion_beside_the_operator_and_needs_its_cameras_first(card, arm, cli):
    front_only = {"repo_id": card.root, "inputs": [STATE, KEY]}
    policy = topawr.train("awr_sim_camera", dataset=front_only, steps=1).output_dir
    words = ["eval", "--robot", str(arm.profile), "--policy", str(policy), "--trials", "1", "--time-limit", "1"]
    words += ["--judge", "operator+fitted", "--yes", "--no-record"]
    cameras = yaml.safe_load(arm.profile.read_text())["cameras"]

    rig.brisk(arm, cameras={"front": cameras["front"]})
    assert "--camera wrist=" in cli(*words).stderr
    assert not rig.writes(arm, 0, servos.GOAL)

    rig.brisk(arm, cameras=cameras)
    with Command(*words, "--json", lines="s\n", arm=arm) as command:
        assert command.wait() == 0, command.errors
    assert (command.result["policies"][0]["successes"], command.result["vlm_agreement"]) == (1, [0, 1])


def test_more_episodes_are_scored_through_all_the_cameras_that_the_reward_learned_from(demo_result, capsys):
    demos = shutil.copytree(demo_result.recording.root, "demos")
    topawr.relabel(demos, name="again", episodes="0", check=False, **same_reward(demo_result.labels.path))
    assert "looks through 2 cameras" in capsys.readouterr().err
