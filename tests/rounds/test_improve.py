import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

import topawr
from topawr.commands import learning
from topawr.data.dataset import open_dataset
from topawr.demonstrating.guides import FailedStarts
from topawr.hardware.faults import quitting
from topawr.hardware.recorder import Recorder
from topawr.policies.checkpoint import checkpoint_folder
from topawr.policies.entrants import load_entrant
from topawr.rounds.length import Length, round_length
from topawr.support.errors import TopawrError
from topawr.training.record import stored_recipe
from topawr.trials import recording
from topawr.trials.plan import read_log
from topawr.trials.trials import Trial

# The operator first reacts after about 4.5 s.
QUICK = {"scripted_operator": True, "time_limit": 7}


@pytest.fixture(scope="module")
def first(made_once, recorded):
    """A policy that has learned nothing, from demonstrations with no labels."""

    def make(folder):
        shutil.copytree(recorded, folder / "demos")
        settings = {"dataset": {"repo_id": folder / "demos"}, "weighting": {"method": "uniform"}, "steps": 2}
        topawr.train("awr_sim_pick_cube", output_dir=folder / "run", **settings)

    return made_once("first", make) / "run"


@pytest.fixture(scope="module")
def improved(made_once, first):
    results = []
    folder = made_once("rounds", lambda out: results.append(topawr.improve("sim", 1, 2, first, out=out, **QUICK)))
    return folder, results[0]


def test_a_round_records_take_overs_and_trains_on_them(improved):
    folder, result = improved
    assert (result.start.successes, result.start.trials, result.start.helped_trials) == (0, 2, 2)
    assert [each.policy for each in result.rounds] == [folder / "round-1/policy"]
    stock = LeRobotDataset("a/b", root=folder / "round-1/trials/rollouts", video_backend="pyav").hf_dataset
    assert set(np.array(stock["round"]).ravel()) == {1}
    assert 0 < np.mean(stock["intervention"]) < 0.8

    taken = np.array(LeRobotDataset("a/b", root=folder / "round-0/trials/rollouts").hf_dataset["intervention"]).ravel()
    weights = np.load(folder / "round-1/policy/weights.npy")
    demos, rollouts = weights[: -len(taken)], weights[-len(taken) :]
    assert np.median(rollouts[taken]) > demos.max() >= rollouts[~taken].max()
    assert demos.sum() >= 0.4999 * weights.sum()
    assert result.weak_spot.failures == 2
    assert len(result.summary().splitlines()) <= 8


def test_the_same_command_continues_and_the_report_shows_the_rounds(improved, cli, monkeypatch):
    folder, before = improved
    monkeypatch.setattr(learning, "train", None)
    result = cli("improve", "--robot", "sim", "--rounds", 1, "--out", folder, "--json")
    content = json.loads(result.stdout)
    assert result.exit_code == 0
    assert content["best"] == str(before.best)
    assert {"successes", "trials", "interventions", "policy"} <= content["rounds"][0].keys()
    assert topawr.improve("sim", 1).output_dir == folder  # its best policy is now the latest here
    report = topawr.report(folder)
    assert f"that of round {before.best.parent.name[-1]}" in (page := report.path.read_text())
    assert "Trials of round 1" in page
    assert len([video for video in report.videos.glob("*.mp4") if video.name in page]) == 4


def test_by_default_a_new_policy_learns_from_demonstrations_at_the_failed_starts(dataset, monkeypatch, capsys):
    topawr.relabel(dataset, reward="fitted", check=False)
    policy = topawr.train("awr_sim_fast", steps=10, allow_clock=True).output_dir
    options = {"scripted_operator": True, "time_limit": 0.5, "out": "rounds"}
    with monkeypatch.context() as patch:  # the operator quits after one demonstration
        hint = FailedStarts.hint
        patch.setattr(FailedStarts, "hint", lambda guide, episode: quit_() if episode else hint(guide, episode))
        assert "--only collect" in topawr.improve("sim", 1, 1, policy, only="collect", **options).next_command
    result = topawr.improve("sim", 1, **options)
    assert "to train a new policy, for " in " ".join(capsys.readouterr().err.split())
    assert (result.start.interventions, result.start.demonstrations, result.best) == (0, 3, result.rounds[0].policy)
    recipe = stored_recipe(result.best)[1]
    assert [Path(extra).name for extra in recipe.dataset.extra] == ["demonstrations"]
    assert ("path" in recipe.policy, recipe.steps) == (False, 20)
    assert list(load_entrant(result.best).card.extra_episodes) == recipe.dataset.extra


def test_a_round_whose_trials_all_succeed_still_gets_new_demonstrations(dataset, monkeypatch):
    topawr.relabel(dataset, reward="fitted", check=False)
    policy = topawr.train("awr_sim_fast", steps=1, allow_clock=True).output_dir
    monkeypatch.setattr(Trial, "succeeded", True)
    start = topawr.improve("sim", 1, 1, policy, only="collect", scripted_operator=True, time_limit=0.5).start
    assert (start.successes, start.demonstrations) == (1, 2)
    with pytest.raises(TopawrError, match="No recorded trial failed"):
        topawr.record("sim", out="more", where=start.output_dir)


def quit_():
    raise quitting()


@pytest.mark.parametrize(
    ("steps", "batches", "seconds_per_step", "anew", "expected"),
    [
        (4000, 500, 0.03, None, (4000, True)),
        (4000, 1200, 0.03, None, (7200, True)),
        (4000, 1200, 0.3, None, (6000, True)),
        (100_000, 5000, 0.1, None, (18_000, False)),
        (100_000, 5000, 0.1, True, (100_000, True)),
        (4000, 500, 0.03, False, (3000, False)),
    ],
)
def test_the_data_and_the_device_set_a_rounds_length(steps, batches, seconds_per_step, anew, expected):
    assert round_length(steps, batches, seconds_per_step, anew) == Length(*expected)


def trained_on(result):
    return json.loads((result.rounds[-1].policy / "data.json").read_text())["datasets"][0]


@pytest.mark.parametrize("is_relabelled", [True, False])
def test_demonstrations_that_were_recorded_since_the_first_policy_join_the_next_round(recorded, is_relabelled):
    topawr.export(recorded, out="demos", episodes="0-3", keep="all")
    topawr.relabel("demos", reward="fitted")
    data = {"repo_id": "demos", "episodes": "0,2"}
    policy = topawr.train("awr_sim_pick_cube", dataset=data, steps=1, allow_clock=True).output_dir
    topawr.export(recorded, out="more", episodes="0-5", keep="all")
    shutil.copytree("more", "demos", dirs_exist_ok=True, ignore=shutil.ignore_patterns("scores"))
    if is_relabelled:
        topawr.relabel("demos", reward="fitted")
    assert trained_on(topawr.improve("sim", 1, 1, policy, time_limit=1))["episodes"] == [0, 2, 4, 5]


def test_the_parts_of_an_exports_split_episode_are_no_failures(recorded):
    shutil.copytree(recorded, "demos")
    topawr.relabel("demos", reward="fitted")
    topawr.mark("demos", good="0", cut="0:2.0-3.5")
    exported = topawr.export("demos", out="clean", keep="all")
    assert [each.source_episode for each in exported.episodes[:2]] == [0, 0]
    policy = topawr.train("awr_sim_pick_cube", dataset={"repo_id": "clean"}, steps=1, allow_clock=True).output_dir
    topawr.mark("clean", clear="0,1")
    result = topawr.improve("sim", 1, 1, policy, time_limit=1)
    assert not Path("clean/scores/topawr-improve.parquet").exists()
    assert all(json.loads((result.rounds[0].policy / "data.json").read_text())["pieces"][:2])


def test_no_trial_runs_without_room_for_its_recording(first, monkeypatch):
    monkeypatch.setattr(recording, "free_bytes", lambda folder: 1000)
    with pytest.raises(TopawrError, match="The recording of 3 trials may need"):
        topawr.improve("sim", 1, 3, first, out="rounds")
    assert not Path("rounds/round-0/trials/trials.jsonl").exists()


def test_the_trials_stop_at_the_first_lost_recording_and_go_on_later(first, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "save", full)
        assert "was not recorded" in topawr.improve("sim", 1, 3, first, out="rounds", time_limit=1).stopped
    assert len(read_log(Path("rounds/round-0/trials")).trials) == 1
    assert topawr.improve("sim", 1, out="rounds", only="collect").start.trials == 3
    assert len(open_dataset("rounds/round-0/trials/rollouts").episodes) == 2


def test_collecting_and_training_on_two_machines_and_a_kill_between(first, cli, tmp_path, monkeypatch):
    flags = "--scripted-operator", "--time-limit", 5, "--trials", 1, "--policy", first, "--out", "rounds"
    result = cli("improve", "--robot", "sim", "--rounds", 1, "--only", "collect", *flags, "--json")
    for machine, half in (("gpu", "train"), ("laptop", "collect")):
        words = shlex.split(json.loads(result.stdout)["next_command"])[1:]
        assert result.exit_code == 3
        assert half in words
        (tmp_path / machine).mkdir()
        shutil.move("rounds", tmp_path / machine)
        monkeypatch.chdir(tmp_path / machine)
        if half == "train":  # as a kill before the first checkpoint leaves it
            Path("rounds/round-1/policy").mkdir(parents=True)
            Path("rounds/round-1/policy/metrics.jsonl").write_text("{")
        result = cli(*words, "--json")
    assert result.exit_code == 0
    assert checkpoint_folder(Path(json.loads(result.stdout)["rounds"][0]["policy"])).is_dir()


def test_the_hints_after_eval_lead_to_training_with_the_policy_s_own_demonstrations(labelled, dataset, cli):
    policy = topawr.train("awr_sim_pick_cube", dataset={"repo_id": labelled}, steps=1).output_dir
    rollouts = topawr.evaluate("sim", 1, policy, time_limit=2).rollouts
    topawr.relabel(dataset, reward="graph")  # the latest labels here, but of another dataset
    words = shlex.split(topawr.relabel(rollouts).next_command)
    run = json.loads(cli(*words[1:], "steps=1", "allow_clock=true", "--json").stdout)["output_dir"]
    roots = [Path(each["root"]) for each in json.loads((Path(run) / "data.json").read_text())["datasets"]]
    assert [root.name for root in roots] == ["labelled", "rollouts"]
    assert roots[0] != dataset


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        (["stepz=3"], {}, "stepz"),
        (["policy.type=diffusion"], {}, "sets 'policy.type=diffusion' itself"),
        (["dataset.root=nowhere"], {}, "nowhere"),
        ([], {"only": "both"}, "collect"),
        ([], {"remedy": "demos"}, "Choose from: both, demonstrations"),
        ([], {"remedy": "both"}, "needs an operator"),
        ([], {"remedy": "both", "scripted_operator": True}, "with a camera"),
    ],
)
def test_bad_input_is_refused_before_any_trial(first, settings, options, message):
    with pytest.raises(TopawrError, match=message):
        topawr.improve("sim", 1, 1, first, *settings, out="rounds", **options)
    assert not Path("rounds").exists()


def test_rounds_that_began_keep_their_setup_and_other_folders_are_not_touched(improved, first):
    with pytest.raises(TopawrError, match="another --trials"):
        topawr.improve("sim", 1, 3, out=improved[0])
    with pytest.raises(TopawrError, match="not an empty folder"):
        topawr.improve("sim", 1, 2, first, out=first)


def test_a_checkpoint_with_no_recipe_or_card_goes_on_as_lerobot_train_left_it(improved, first):
    shutil.copytree(checkpoint_folder(first), "stock", ignore=shutil.ignore_patterns("topawr.json"))
    result = topawr.improve("sim", 1, 1, "stock", "steps=2", time_limit=1)
    assert load_entrant(result.rounds[0].policy).vectors == load_entrant(first).vectors
