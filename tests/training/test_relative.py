"""Relative actions: which joints get them, and that every way to run a checkpoint gives the same goals."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.envs import prepare_canonical_observation
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.processor import bind_relative_anchor

import topawr
from tests.training.test_train import train
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, load_demos
from topawr.policies.card import describe
from topawr.policies.checkpoint import processor_settings
from topawr.policies.planner import Checkpoint, Overlap
from topawr.training import losses
from topawr.training.relative import relative_step

BODY = [True] * 5 + [False]
KINDS = {
    "keypoint": ("awr_sim_fast",),
    "act": ("awr_sim_pick_cube", "relative_actions=true"),
    "diffusion": ("awr_sim_pick_cube", "policy.type=diffusion", "relative_actions=true"),
}


def demos_of(folder, *more):
    dataset = open_dataset(str(folder))
    return dataset, load_demos(dataset, dataset.episodes, [STATE, ACTION, *more])[0]


def mask_of(dataset, demos, **settings):
    config = SimpleNamespace(type="act", input_features=[STATE], **settings)
    step = relative_step(True, config, demos, describe(dataset, demos), None)
    return step and step._build_mask(demos[0].columns[ACTION].shape[1])


def is_relative(run):
    return processor_settings(run.checkpoint, "relative_actions_processor").get("enabled", False)


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("so100_ball_v20", BODY),
        ("bi_so101_v30_no_video", BODY * 2),
        ("pusht_v30", [True, True]),
        ("cr5_banana_v21", None),
    ],
)
def test_real_recordings_get_relative_actions_only_for_joints_that_follow_their_goal(shared, name, mask):
    assert mask_of(*demos_of(shared / "datasets" / name)) == mask


@pytest.mark.parametrize(
    ("state", "action", "mask"),
    [
        (lambda x: (x + 360) % 360 - 180, lambda x: (x + 360) % 360 - 180, [False, *BODY[1:]]),
        (lambda x: x, np.radians, [False, *BODY[1:]]),
        (lambda x: x, np.gradient, [False, *BODY[1:]]),
        (np.zeros_like, np.zeros_like, [False, *BODY[1:]]),
        (np.radians, np.radians, BODY),
    ],
    ids=["passes 180 degrees", "other units", "a speed", "never moves", "both in radians"],
)
def test_a_joint_stays_absolute_unless_its_action_is_a_goal_near_its_state(recorded, state, action, mask):
    dataset, demos = demos_of(recorded)

    def changed(demo):
        columns = {key: values.copy() for key, values in demo.columns.items()}
        columns[STATE][:, 0], columns[ACTION][:, 0] = state(columns[STATE][:, 0]), action(columns[ACTION][:, 0])
        return replace(demo, columns=columns)

    assert mask_of(dataset, [changed(demo) for demo in demos]) == mask


def test_temporal_ensembling_keeps_absolute_actions(recorded):
    assert mask_of(*demos_of(recorded), temporal_ensemble_coeff=0.01) is None


@pytest.mark.parametrize("kind", KINDS)
def test_training_topawr_and_stock_lerobot_all_count_moves_from_the_same_pose(labelled, kind, monkeypatch, capsys):
    batches, forward = [], losses.PerSampleLoss.forward
    monkeypatch.setattr(losses.PerSampleLoss, "forward", lambda self, x: batches.append(x) or forward(self, x))
    recipe, *settings = KINDS[kind]
    folder = train(labelled, *settings, "dataset.episodes=0", "weighting.method=uniform", recipe=recipe).checkpoint
    assert "absolute (a gripper): gripper.pos" in " ".join(capsys.readouterr().err.split())
    config = PreTrainedConfig.from_pretrained(folder)
    policy = get_policy_class(kind).from_pretrained(folder, strict=True)
    before, after = make_pre_post_processors(config, folder)
    demo = demos_of(labelled, ENVIRONMENT, *config.image_features)[1][0]
    columns = demo.columns | {key: footage.read(range(len(footage))) for key, footage in demo.footage.items()}

    def seen(tick):
        return {key: columns[key][tick] for key in config.input_features}

    def stock_input(tick):
        return before(prepare_canonical_observation({key: x[None] for key, x in seen(tick).items()}))

    # What the policy is taught becomes the recorded goal again.
    for row, taught in zip(batches[0]["index"].tolist(), batches[0][ACTION], strict=True):
        stock_input(row)
        np.testing.assert_allclose(after(taught[None, config.n_obs_steps - 1])[0], columns[ACTION][row], atol=1e-3)

    # The arm moves on while a chunk plays, as it does in the recording.
    bind_relative_anchor(policy, before)
    planner, played = Checkpoint(folder, torch.device("cpu")), config.n_action_steps
    noise = torch.randn(config.action_delta_indices[-1] + config.n_obs_steps, 6)
    planner._noise = lambda seed: noise
    options = {"noise": noise[None]} if kind == "diffusion" else {}
    stock = [after(policy.select_action(stock_input(t), **options))[0] for t in range(2 * played)]
    history = {0: [seen(tick) for tick in range(played + 1 - planner.history, played + 1)]}
    wanted = np.stack(stock[played:])
    assert np.abs(columns[STATE][played] - columns[STATE][2 * played - 1])[:5].max() > 1
    np.testing.assert_allclose(planner.plan(history, "")[0], wanted, atol=1e-3)
    np.testing.assert_allclose(planner.plan(history, "", Overlap(played, 3))[0][:played], wanted, atol=1e-3)
    assert planner.action_range is None


@pytest.mark.parametrize("first", [True, False])
def test_a_trained_policy_keeps_its_kind_of_actions(labelled, first):
    parent = train(labelled, relative_actions=first)
    tuned = train(labelled, f"policy.path={parent.output_dir}", relative_actions=not first)
    resumed = topawr.train(resume=tuned.output_dir, steps=3)
    assert [is_relative(run) for run in (parent, resumed)] == [first, first]
