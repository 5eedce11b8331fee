import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from lerobot.configs import FeatureType, NormalizationMode, PolicyFeature, PreTrainedConfig
from lerobot.policies import make_pre_post_processors
from lerobot.policies.pi0.configuration_pi0 import PI0Config
from lerobot.processor import NormalizerProcessorStep
from lerobot.processor.relative_action_processor import to_relative_actions

import topawr
from tests import rig
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Demo, load_demos
from topawr.data.so_arm import KEYS, STEPS_PER_DEGREE
from topawr.policies.card import describe
from topawr.policies.planner import Checkpoint
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError
from topawr.training.statistics import policy_statistics, statistics

ROLL = 4
ONE_STEP = np.eye(6, dtype=np.float32)[ROLL] / STEPS_PER_DEGREE


def unrolled(key, names, values):
    return names, values if key == ENVIRONMENT else values * (np.arange(6) != ROLL)


@pytest.fixture(scope="module")
def demos(recorded):
    dataset = open_dataset(str(recorded))
    return load_demos(dataset, dataset.episodes, [STATE, ACTION])[0]


def test_a_joint_that_never_moved_is_harmless_in_stock_lerobot_and_in_an_older_checkpoint(dataset, tmp_path):
    data = {"repo_id": rig.rewritten(dataset, unrolled)}
    folder = topawr.train("awr_sim_pick_cube", "weighting.method=uniform", steps=1, dataset=data).checkpoint
    before, _ = make_pre_post_processors(PreTrainedConfig.from_pretrained(folder), folder)
    start = START_POSE.astype(np.float32)
    assert 0.05 < before({STATE: torch.tensor(start + ONE_STEP)})[STATE][0, ROLL] < 0.5

    def unfloored(stats):
        for name in ("std", "min", "max"):
            stats[f"{STATE}.{name}"][ROLL] = 0
        return stats

    older = Checkpoint(rig.edit_statistics(shutil.copytree(folder, tmp_path / "older"), unfloored), torch.device("cpu"))
    seen = {n: [{STATE: start + n * ONE_STEP, ENVIRONMENT: np.zeros(6, np.float32)}] for n in (0, 1)}
    np.testing.assert_allclose(*older.plan(seen, "").values(), atol=1e-3)


@pytest.mark.parametrize("mode", ["MEAN_STD", "MIN_MAX", "QUANTILES", "QUANTILE10"])
@pytest.mark.parametrize("flickers", [False, True])
def test_one_encoder_step_is_a_small_input_under_every_normalisation(mode, flickers, demos):
    states = unrolled(STATE, None, demos[0].columns[STATE])[1]
    states[:3] += flickers * ONE_STEP
    stats = statistics([Demo(demos[0].episode, {STATE: states}, {})])
    features, modes = {STATE: PolicyFeature(FeatureType.STATE, (6,))}, {FeatureType.STATE: NormalizationMode(mode)}
    step = NormalizerProcessorStep(features, modes, stats)
    assert step._normalize_observation({STATE: torch.tensor(states[-1] + ONE_STEP)}, False)[STATE][ROLL].abs() < 0.5


def test_numbers_that_moved_keep_their_statistics_even_in_a_small_unit(demos):
    values = np.random.default_rng(0).normal(size=(500, 3)) * [100, 30, 0.1]
    stats = statistics([Demo(demos[0].episode, {STATE: values}, {})])[STATE]
    np.testing.assert_allclose([stats["std"], stats["max"]], [values.std(axis=0), values.max(axis=0)], rtol=1e-6)


def test_relative_actions_are_normalised_by_their_own_statistics(demos, recorded):
    config = PI0Config(use_relative_actions=True, chunk_size=10, n_action_steps=10, action_feature_names=list(KEYS))
    card = describe(open_dataset(str(recorded)), demos)
    stats, learned = policy_statistics(demos, config, card)[ACTION], []
    for demo in demos:
        actions, states = (torch.tensor(demo.columns[key]) for key in (ACTION, STATE))
        for t in range(len(actions)):
            learned.append(to_relative_actions(actions[None, t : t + 10], states[None, t], [True] * 5 + [False])[0])
    normalised = (torch.cat(learned) - stats["mean"]) / stats["std"]
    np.testing.assert_allclose([normalised.mean(0), normalised.std(0)], [[0] * 6, [1] * 6], atol=0.01)

    with pytest.raises(TopawrError, match="same order"):
        policy_statistics(demos, config, replace(card, input_names={STATE: list(KEYS[::-1])}))
