import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

import topawr
from tests import rig
from topawr.assess.weighting.advantage import Curve
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, load_demos
from topawr.hardware.recorder import Recorder
from topawr.policies.card import describe, read_card
from topawr.policies.checkpoint import checkpoint_folder
from topawr.sim.raster import Rasteriser
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError
from topawr.trials import rollouts
from topawr.trials.attempt import Moment
from topawr.trials.judge import Opinion
from topawr.trials.plan import read_log
from topawr.trials.robots import registry
from topawr.trials.robots.robot import Robot
from topawr.trials.robots.simulator import SimStation, Tick
from topawr.trials.station import Station
from topawr.trials.trials import Ruling
from topawr.trials.vlm_judge import fit_threshold


def evaluate(policy, trials=2, **options):
    return topawr.evaluate("sim", trials, policy, **{"time_limit": 0.5, "record": False} | options)


def test_rollouts_are_relabelled_and_train_with_the_demonstrations(dataset, state_policy, qwen):
    recorded = evaluate(state_policy, time_limit=2, record=True).rollouts
    for folder in (recorded, dataset):
        topawr.relabel(folder, model=qwen)
    both = {"repo_id": dataset, "extra": [recorded]}
    run = topawr.train("awr_sim_pick_cube", steps=2, allow_clock=True, dataset=both).output_dir
    assert [len(used["episodes"]) for used in json.loads((run / "data.json").read_text())["datasets"]] == [6, 2]
    assert evaluate(None).policies[0].policy == str(run)


def test_each_trial_starts_from_the_median_first_pose_and_policies_share_positions(
    state_policy, camera_policy, recorded
):
    result = evaluate([state_policy, camera_policy], record=True)
    firsts = {}
    for name, root in (("demos", recorded), ("trials", result.rollouts)):
        stock = LeRobotDataset("a/b", root=root, video_backend="pyav")
        firsts[name] = [stock[episode["dataset_from_index"]] for episode in stock.meta.episodes]
    median = np.median([frame["observation.state"] for frame in firsts["demos"]], axis=0)
    start = read_card(checkpoint_folder(state_policy)).start_pose
    np.testing.assert_allclose(start, median, atol=3)
    np.testing.assert_allclose([frame["observation.state"] for frame in firsts["trials"]], [start] * 4, atol=1e-3)
    cubes = [frame["observation.environment_state"].tolist() for frame in firsts["trials"]]
    assert cubes[0] == cubes[1] != cubes[2] == cubes[3]


def test_a_fixed_plan_is_not_extended_except_under_the_sequential_test(state_policy, camera_policy):
    both = [state_policy, camera_policy]
    first = evaluate(both, out="log")
    assert evaluate(both, out="log") == first
    with pytest.raises(TopawrError, match="fixed plan of 2"):
        evaluate(both, 3, out="log")
    with pytest.raises(TopawrError, match="other policies"):
        evaluate(both[::-1], out="log")
    assert evaluate(both, 3, out="log", sequential=True).comparisons[0].test == "sequential"
    assert len(rig.trials(Path("log"))) == 6


def test_a_stock_checkpoint_gets_its_card_from_its_dataset(camera_policy, tmp_path):
    folder = shutil.copytree(
        checkpoint_folder(camera_policy), tmp_path / "stock", ignore=shutil.ignore_patterns("topawr*")
    )
    settings = json.loads((folder / "train_config.json").read_text())
    settings["dataset"]["episodes"] = [1, 2, 4]
    (folder / "train_config.json").write_text(json.dumps(settings))
    assert evaluate(folder, 1).policies[0].trials == 1
    card = read_card(folder)
    dataset = open_dataset(card.root)
    demos, _ = load_demos(dataset, [dataset.episodes[index] for index in (1, 2, 4)], [STATE, ACTION])
    assert (card, list(card.views)) == (describe(dataset, demos, cameras=dataset.cameras), dataset.cameras)


def test_the_time_limit_is_the_policys_and_a_model_sees_a_success_to_its_end(state_policy, monkeypatch):
    judge = SimpleNamespace(cameras=(), watch=lambda tick, seen: None, opinion=lambda ended_early: Opinion(True, True))
    monkeypatch.setattr("topawr.commands.evaluate.load_judge", lambda *_: judge)
    options = {"scripted_operator": True, "time_limit": 20}
    (early,), (full,) = (
        rig.trials(evaluate(state_policy, 1, judge=name, **options).output_dir) for name in ("scene+fitted", "fitted")
    )
    assert (early["outcome"], early["interventions"] > 0) == ("success", True)
    assert early["ticks"] - early["intervention_ticks"] < 20 * rig.FPS == full["ticks"] - full["intervention_ticks"]


class Turntable(Robot, Station):
    """The least that a new robot has to say. Its trials succeed at even positions."""

    training_data, robot_type = "a turntable", "turntable"

    def suits(self, entrant):
        return True

    def admit(self, entrants):
        return entrants

    def station(self, lineup):
        return self

    def prepare(self, position):
        self.position = position

    def observe(self):
        return dict.fromkeys([STATE, ENVIRONMENT], np.zeros(6, np.float32))

    def act(self, goal):
        return Tick(goal)

    def over(self):
        return False

    def judge(self):
        return Ruling(self.position % 2 == 0)


def test_a_new_robot_is_a_class_and_its_line_in_the_registry(state_policy, monkeypatch):
    monkeypatch.setitem(registry._KINDS, "turntable", f"{__name__}:Turntable")
    result = topawr.evaluate("turntable", 3, state_policy, time_limit=0.5, record=False)
    assert (result.robot, result.policies[0].successes, result.policies[0].ticks) == ("turntable", 2, 30)


def test_the_vlm_judges_alone_or_beside_another_judge(dataset, qwen, monkeypatch):
    policy = topawr.train(
        "awr_sim_pick_cube", "weighting.method=uniform", steps=1, dataset={"repo_id": dataset}
    ).output_dir
    with pytest.raises(TopawrError, match="relabel"):
        evaluate(policy, judge="vlm")
    topawr.relabel(dataset, model=qwen)
    # Random weights may well fail the fit, which has its own test.
    monkeypatch.setattr("topawr.trials.vlm_judge.fit_threshold", lambda curves: -np.inf)
    alone, beside = (evaluate(policy, judge=judge, time_limit=1.3) for judge in ("vlm", "scene+vlm"))
    assert (alone.policies[0].successes, beside.policies[0].successes) == (2, 0)
    assert "a model's opinion" in alone.summary()
    assert beside.vlm_agreement == (0, 2)


@pytest.mark.parametrize("offset", [0, 0.6])
def test_the_success_threshold_is_fitted_to_the_task(offset):
    def episode(end):
        progress = offset + np.linspace(0, end, 30)
        return Curve(progress, 0 * progress, progress, np.arange(30))

    threshold = fit_threshold([episode(end) for end in (0.4, 0.38, 0.42, 0.1, 0.4)])
    assert episode(0.2).final_gain < threshold < episode(0.38).final_gain
    with pytest.raises(TopawrError, match="cannot judge"):
        fit_threshold([episode(-0.1)])


def test_a_nan_action_is_a_failure_and_the_trials_go_on(camera_policy, tmp_path):
    result = evaluate(rig.demanding(np.full(6, np.nan), camera_policy, tmp_path / "nan"))
    assert (result.policies[0].trials, result.policies[0].successes, result.skipped) == (2, 0, [])


def test_a_full_disk_stops_the_recording_and_not_the_trials(state_policy, monkeypatch, capsys):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Recorder, "save", full)
    result = evaluate(state_policy, 3, record=True)
    assert (result.policies[0].trials, result.rollouts) == (3, None)
    assert "Recording has stopped" in capsys.readouterr().err


def test_missed_ticks_are_filled_in_so_that_the_recorded_arm_is_no_faster(state_policy, monkeypatch):
    act = SimStation.act
    monkeypatch.setattr(SimStation, "act", lambda *given: act(*given)._replace(missed=2))
    result = evaluate(state_policy, 1, record=True)
    (trial,), dataset = read_log(result.output_dir).trials, open_dataset(str(result.rollouts))
    (demo,), _ = load_demos(dataset, dataset.episodes, ["action", "observation.state"])
    assert demo.episode.length == round(trial.seconds * dataset.fps) - 2 == 3 * trial.ticks - 2
    for values in demo.columns.values():
        np.testing.assert_allclose(values[1::3], values[:-1:3] + np.diff(values[::3], axis=0) / 3, atol=1e-3)
        assert np.ptp(values, axis=0).max() > 0


def test_a_stuck_encoder_never_blocks_a_tick(state_policy, monkeypatch, tmp_path):
    unstuck, add_frame = threading.Event(), Recorder.add
    monkeypatch.setattr(Recorder, "add", lambda *given: unstuck.wait() and add_frame(*given))
    monkeypatch.setattr("topawr.trials.recording._BACKLOG_BYTES", 100_000)
    recorder = rollouts.Rollouts(tmp_path / "rollouts", read_card(checkpoint_folder(state_policy)), "so_follower", {})
    seen = {"observation.state": START_POSE.astype(np.float32), "observation.images.a": np.zeros((64, 64, 3), np.uint8)}
    for frames in (5, 500):  # the first fits in the backlog
        for tick in range(frames):
            recorder.add(Moment(tick, dict(seen), START_POSE, False))
        recorder.keep_trial(True, 1.0)
    unstuck.set()
    recorder.close()
    assert [episode.length for episode in open_dataset(str(tmp_path / "rollouts")).episodes] == [5]


def test_pictures_are_drawn_only_when_the_policy_looks_and_that_changes_no_trial(camera_policy, tmp_path, monkeypatch):
    policy = shutil.copytree(checkpoint_folder(camera_policy), tmp_path / "policy")
    replace(read_card(policy), scene="realistic").save(policy)  # its sensors have noise
    ends, drawn, judge, draw = [], [], SimStation.judge, Rasteriser.draw
    monkeypatch.setattr(SimStation, "judge", lambda station: ends.append(station._world.pose) or judge(station))
    monkeypatch.setattr(Rasteriser, "draw", lambda *given: drawn.append(1) or draw(*given))
    evaluate(policy, time_limit=1.5, out="unrecorded")
    assert len(drawn) == 2 * 3  # trials times chunks
    evaluate(policy, time_limit=1.5, out="recorded", record=True)
    np.testing.assert_array_equal(ends[:2], ends[2:])
