import json
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from lerobot.envs import EnvConfig, PushtEnvConfig

import topawr
from tests import rig
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, feature_names, read_columns
from topawr.policies.card import read_card
from topawr.policies.checkpoint import checkpoint_folder
from topawr.support.errors import TopawrError
from topawr.trials.robots.environment import StockEngine
from topawr.trials.robots.pusht import CAMERA, PushT


@pytest.fixture(scope="module")
def pusht(shared):
    return open_dataset(str(shared / "datasets/pusht_v30"))


@pytest.fixture(scope="module")
def trained(made_once, pusht):
    def train(name, recipe, *settings, inputs):
        data = {"repo_id": pusht.root, "episodes": "0-2", "inputs": inputs}
        settings = (*settings, "weighting.method=uniform", "task=null", "backbone=null")
        return made_once(name, lambda out: topawr.train(recipe, *settings, dataset=data, steps=2, output_dir=out))

    return train


@pytest.fixture(scope="module")
def by_state(trained):
    return trained("by_state", "awr_sim_pick_cube", "policy.type=diffusion", inputs=[STATE, ENVIRONMENT])


@pytest.fixture(scope="module")
def by_camera(trained):
    return trained("by_camera", "awr_sim_camera", inputs=[STATE, CAMERA])


def evaluate(policy, trials=3, robot="env:pusht", **options):
    return topawr.evaluate(robot, trials, policy, **{"time_limit": 2, "record": False} | options)


@pytest.mark.parametrize("obs_type", ["pixels_agent_pos", "environment_state_agent_pos"])
def test_our_push_t_equals_lerobots(obs_type):
    config = PushtEnvConfig(obs_type=obs_type)
    ours, stock = PushT(config, 16, with_pictures=True), StockEngine(config)
    rewards = set()
    for seed in range(4):
        ours.reset(seed)
        stock.reset(seed)
        for _ in range(15):
            for key, value in stock.observe().items():
                np.testing.assert_array_equal(ours.observe()[key], value)
            goal = (ours.observe()[ENVIRONMENT][:2] + 256.0) / 2
            result = ours.step(goal)
            assert result == pytest.approx(stock.step(goal), abs=1e-6)
            rewards.add(result[0])
    assert len(rewards) > 10  # the block was pushed across the target


def test_a_persons_demonstration_replays_to_what_was_recorded(pusht):
    demo = read_columns(pusht.episodes[0], [STATE, ENVIRONMENT, ACTION])
    with closing(PushT(PushtEnvConfig(), 3, with_pictures=True)) as engine:
        engine.reset(0)
        body = engine._env
        body.agent.position, body.block.angle = demo[STATE][0].tolist(), float(demo[ENVIRONMENT][0, 2])
        body.block.position = demo[ENVIRONMENT][0, :2].tolist()
        rewards = [engine.step(action)[0] for action in demo[ACTION][:-1]]
        seen = engine.observe()
    assert rewards[0] < 0.5 < 0.85 < rewards[-1]
    np.testing.assert_allclose(seen[ENVIRONMENT], demo[ENVIRONMENT][-1], rtol=0.05)
    filmed = pusht.episodes[0].footage(CAMERA).read([len(rewards)])[0]
    assert np.abs(seen[CAMERA].astype(float) - filmed).mean() < 4


def test_policies_share_starting_positions_and_their_rollouts_join_the_demonstrations(by_state, by_camera, pusht):
    result = evaluate([by_state, by_camera], 2, record=True)
    assert (result.simulated, [tally.ticks for tally in result.policies]) == (True, [40, 40])
    assert ":" not in result.output_dir.name
    rollouts = open_dataset(str(result.rollouts))
    blocks = [read_columns(episode, [ENVIRONMENT])[ENVIRONMENT][0].tolist() for episode in rollouts.episodes]
    assert blocks[0] == blocks[1] != blocks[2] == blocks[3]
    for key in (STATE, ENVIRONMENT, ACTION):
        assert feature_names(rollouts, key) == feature_names(pusht, key)
    assert (rollouts.cameras, rollouts.fps, rollouts.info["robot_type"]) == (pusht.cameras, pusht.fps, "pusht")
    page = Path(topawr.report(result.output_dir).path).read_text()
    assert ("Simulated" in page, page.count("<video")) == (True, 4 + 2)  # and an example of each one's failures


def test_a_trial_is_the_same_alone_or_in_a_batch_and_recorded_or_not(by_state, monkeypatch):
    def trials(out, **options):
        return [line | {"episode": None} for line in rig.trials(evaluate(by_state, 6, out=out, **options).output_dir)]

    with monkeypatch.context() as patch:
        patch.setattr("gym_pusht.envs.PushTEnv._draw", None)  # nobody looks, so nothing is drawn
        together = trials("together")
    monkeypatch.setattr("topawr.trials.loop._FRAME_BYTES", 1)
    assert trials("alone", record=True) == [pytest.approx(line, abs=1e-3) for line in together]
    assert len({line["best_reward"] for line in together}) > 1


def test_a_reward_can_be_named_as_success(by_state):
    best = [line["best_reward"] for line in rig.trials(evaluate(by_state, 10, out="own").output_dir)]
    bar = max(best) / 2
    result = evaluate(by_state, 10, out="lower", success_reward=bar)
    assert [line["outcome"] == "success" for line in rig.trials(Path("lower"))] == [x >= bar for x in best]
    assert 0 < result.policies[0].successes < 10
    with pytest.raises(TopawrError, match="other setup"):
        evaluate(by_state, 10, out="lower")


def test_any_registered_environment_runs_through_lerobots_own_wrapper(by_camera, monkeypatch):
    @dataclass
    class Other(PushtEnvConfig):
        package_name = "gym_pusht"

    monkeypatch.setitem(EnvConfig.get_known_choices(), "other", Other)
    ours, stock = (evaluate(by_camera, robot=robot) for robot in ("env:pusht", "env:other/PushT-v0"))
    assert rig.trials(stock.output_dir) == [pytest.approx(line, abs=1e-3) for line in rig.trials(ours.output_dir)]


def test_train_suggests_the_environment(by_state, capsys):
    assert topawr.train(resume=by_state).next_command.startswith("topawr eval --robot env:pusht --trials 100 --success")
    assert "will refuse" not in capsys.readouterr().err


def test_what_cannot_run_is_refused_with_its_cause(by_state, state_policy, cli, tmp_path):
    swapped = shutil.copytree(checkpoint_folder(by_state), tmp_path / "swapped")
    replace(read_card(swapped), input_names={STATE: ["y", "x"]}).save(swapped)
    for words, cause in [
        (["--robot", "env:pusht", "--policy", swapped], "observation.state is in the order y, x"),
        (["--robot", "env:push", "--policy", by_state], "Did you mean 'env:pusht'"),
        (["--robot", "env:pusht/PushX-v0", "--policy", by_state], "Cannot start"),
        (["--robot", "env:aloha", "--policy", by_state], "pip install 'lerobot[aloha]'"),
        (["--robot", "env:pusht", "--policy", state_policy], "gives 6 numbers"),
        (["--robot", "env:pusht"], "none here was trained on data from env:pusht"),
        (["--robot", "sim", "--policy", state_policy, "--success-reward", 0.9], "only for --robot env"),
    ]:
        result = cli("eval", *words, "--json")
        assert (result.exit_code, cause in " ".join(json.loads(result.stdout).values())) == (2, True), result.output
