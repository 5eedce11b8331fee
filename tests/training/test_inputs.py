"""The policy learns from what was recorded, and runs on what it learned from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from lerobot.envs import prepare_canonical_observation
from safetensors.torch import load_file

import topawr
from tests import tiny
from topawr.data.demos import STATE
from topawr.policies.checkpoint import recorded_keys
from topawr.policies.planner import Checkpoint
from topawr.support.errors import TopawrError
from topawr.training import losses
from topawr.training.inputs import in_trained_order

TOP, WRIST = "observation.images.top", "observation.images.wrist"
DIFFUSION = ("policy.type=diffusion", "policy.down_dims=[8]", "policy.use_separate_rgb_encoder_per_camera=false")
SMALL = {"act": ("policy.type=act",), "diffusion": DIFFUSION, "keypoint": ("policy.type=keypoint",)}


def noise(height, width):
    return np.random.default_rng(height).integers(256, size=(height, width, 3), dtype=np.uint8)


def train(root, *settings):
    plain = ("dataset.inputs=null", "weighting.method=uniform", "augment=false", "steps=1", "batch_size=2")
    return tiny.train(root, *plain, *settings)


def plan(folder, pictures):
    planner = Checkpoint(folder, torch.device("cpu"))
    return planner.plan({0: [pictures | {STATE: np.zeros(6, np.float32)}] * planner.history}, "Go.")[0]


def cameras_of(folder):
    features, recorded = json.loads((folder / "config.json").read_text())["input_features"], recorded_keys(folder)
    return [recorded.get(key, key) for key, feature in features.items() if feature["type"] == "VISUAL"]


def test_each_encoder_keeps_its_camera_when_a_renamed_policy_is_fine_tuned():
    pictures = {WRIST: noise(40, 40), TOP: noise(40, 40)[::-1]}
    names = json.dumps({WRIST: "observation.images.camera1", TOP: "observation.images.camera2"})
    parent = train(tiny.with_cameras("first", **pictures), *DIFFUSION, f"rename_map={names}")
    tuned = train(tiny.with_cameras("second", **dict(reversed(pictures.items()))), f"policy.path={parent.output_dir}")
    assert cameras_of(parent.checkpoint) == cameras_of(tuned.checkpoint) == [WRIST, TOP]


@pytest.mark.parametrize(
    ("cameras", "rename_map", "trained", "order"),
    [
        ("wrist front", {}, "top wrist", "front wrist"),
        ("gripper front", {}, "top wrist", "front gripper"),
        ("top wrist", {"top": "wrist", "wrist": "top"}, "top wrist", "wrist top"),
        ("b a", {"a": "left"}, "left right", "a b"),
        ("side top", {}, "top", "top side"),
    ],
)
def test_a_camera_takes_the_place_of_its_like(cameras, rename_map, trained, order):
    places = {place: place for place in trained.split()}
    assert in_trained_order(cameras.split(), rename_map, places, must_be_sure=True) == order.split()


def test_cameras_are_not_guessed():
    with pytest.raises(TopawrError, match=r"rename_map=\{a: left, b: right\}"):
        in_trained_order(["a", "b"], {}, {"left": "left", "right": "right"}, must_be_sure=True)


@pytest.mark.parametrize(
    ("kind", "second", "setting", "size"),
    [
        ("diffusion", WRIST, "policy.resize_shape=[40,48]", (40, 48)),
        ("diffusion", WRIST, "image_size=null", (48, 64)),
        ("act", "observation.side", "image_size=32", (24, 32)),
    ],
)
def test_cameras_of_two_sizes_reach_the_running_policy_as_they_did_in_training(
    kind, second, setting, size, monkeypatch
):
    batches, forward = [], losses.PerSampleLoss.forward
    monkeypatch.setattr(losses.PerSampleLoss, "forward", lambda self, x: batches.append(x) or forward(self, x))
    pictures = {TOP: noise(48, 64), second: noise(72, 72)}
    run = train(tiny.with_cameras("data", **pictures), *SMALL[kind], setting)
    folder = topawr.train(resume=run.output_dir, steps=2).checkpoint
    assert np.isfinite(plan(folder, pictures)).all()
    planner = Checkpoint(folder, torch.device("cpu"))
    running = planner._before(prepare_canonical_observation({key: x[None] for key, x in pictures.items()}))
    for camera in planner._config.image_features:
        assert running[camera].shape[-2:] == size
        torch.testing.assert_close(batches[-1][camera].flatten(0, -4)[:1], running[camera], atol=0.03, rtol=0)


@pytest.mark.parametrize(("name", "inputs"), [("depth", "[top,depth]"), ("second", "null")])
def test_depth_pictures_are_refused(name, inputs):
    millimetres = np.arange(300, 300 + 32 * 32, dtype=np.uint16).reshape(32, 32)
    root = tiny.with_cameras("data", **{TOP: noise(32, 32), f"observation.images.{name}": millimetres})
    with pytest.raises(TopawrError, match=rf"(?s){name} holds depth pictures.*inputs=\[{STATE},{TOP}\]"):
        train(root, f"dataset.inputs={inputs}")


@pytest.mark.parametrize(
    ("transform", "is_random"),
    [
        ("{type: Grayscale, kwargs: {num_output_channels: 3}}", False),
        ("{type: CenterCrop, kwargs: {size: 32}}", False),
        ("{type: RandomRotation, kwargs: {degrees: [180, 180]}}", False),
        ("{type: RandomHorizontalFlip, kwargs: {p: 0.9}}", True),
    ],
)
def test_a_transform_that_the_running_policy_would_miss_is_refused(transform, is_random):
    settings = (*SMALL["keypoint"], f"dataset.image_transforms={{enable: true, tfs: {{mine: {transform}}}}}")
    if is_random:
        assert train(tiny.SQUARES, *settings).runs[0].steps == 1
    else:
        with pytest.raises(TopawrError, match=r"tfs\.mine"):
            train(tiny.SQUARES, *settings)


def test_an_adapter_outlives_its_base_and_runs_as_it_was_trained(monkeypatch):
    pictures, means, forward = {TOP: noise(64, 64)}, [], losses.PerSampleLoss.forward
    base = train(tiny.SQUARES, *SMALL["keypoint"], "output_dir=base", "keep_checkpoints=1")
    stored = load_file(base.checkpoint / "model.safetensors")["encoders.0.scale.running_mean"]

    def spy(self, batch):
        loss = forward(self, batch)
        means.append(self.policy.encoders[0].scale.running_mean.clone())
        return loss

    lora = ("policy.path=base", "peft={r: 2, target_modules: [head.0]}", "steps=4", "mixed_precision=auto")
    with monkeypatch.context() as patch:
        patch.setattr(losses.PerSampleLoss, "forward", spy)
        adapter = train(tiny.SQUARES, *lora, "output_dir=lora").checkpoint
    assert means[-1].equal(stored)
    before = plan(adapter, pictures)

    topawr.train(resume="base", steps=3)
    assert not base.checkpoint.exists()
    np.testing.assert_array_equal(plan(adapter, pictures), before)
    shutil.rmtree("base")
    shutil.rmtree(adapter.parent)
    np.testing.assert_array_equal(plan(topawr.train(resume="lora").checkpoint, pictures), before)


def test_a_fine_tuned_run_resumes_exactly_without_its_parent():
    parent = tiny.train(tiny.SQUARES, "output_dir=parent").checkpoint
    tuned = tiny.train(tiny.SQUARES, f"policy.path={parent}", "output_dir=tuned")
    whole, config = tiny.learned(tuned), (tuned.checkpoint / "config.json").read_text()
    shutil.rmtree("parent")
    shutil.rmtree(tuned.checkpoint.parent)
    assert tiny.learned(topawr.train(resume="tuned")) == whole
    assert Path(tuned.checkpoint, "config.json").read_text() == config
