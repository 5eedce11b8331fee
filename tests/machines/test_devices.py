"""The commands on a pretend CUDA and a pretend MPS device, with small or random models."""

from functools import partial
from pathlib import Path

import pytest
import torch

import topawr
from benchmarks import footage
from tests import child, tiny
from tests.machines import pretend

pytestmark = pytest.mark.parametrize("kind", ["cuda", "mps"])


def on_device(kind, work, *arguments):
    with child.Command("--help", before=partial(_work, kind, work, *arguments)) as command:
        assert command.wait() == 0, command.errors[-6000:]


def _work(kind, work, *arguments):
    pretend.install(kind)
    work(kind, *arguments)


def make_mistakes(kind):
    there = torch.ones(2).to(kind) + torch.ones(2, device=kind)
    assert (there.device.type, there.cpu().numpy().tolist()) == (kind, [2, 2])
    mistakes = [
        lambda: there + torch.ones(2),
        lambda: torch.nn.Linear(2, 2)(there),
        there.numpy,
        lambda: torch.rand(2, device=kind, generator=torch.Generator()),
        lambda: torch.ones(3)[there.long()],
        *[there.double] * (kind == "mps"),
    ]
    for mistake in mistakes:
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


def test_the_pretend_device_notices_mistakes(kind):
    on_device(kind, make_mistakes)


def relabel_and_tune(kind, qwen):
    data = footage.write_dataset(Path("squares"), range(12, 20))
    options = {"model": qwen, "frame_size": 64, "device": kind}
    assert topawr.relabel(data, episodes="0-1", **options).measured == [0, 1]
    topawr.tune(data, out="tuned", steps=2, **options)


def test_relabel_and_tune(kind, qwen, tmp_path):
    on_device(kind, relabel_and_tune, qwen)
    assert list(tmp_path.glob("tuned/*.safetensors"))


def train_and_evaluate(kind, recorded):
    settings = ("weighting.method=uniform", "dataset.episodes=0-1", "dataset.validation=0.5", "batch_size=2", "steps=1")
    seeing = ("dataset.inputs=null", "image_size=32", "num_workers=0", "max_eval_samples=2")
    policies = [
        ("policy.type=keypoint", "ema.type=constant", *seeing),
        ("policy.type=act", "policy.optimizer_lr_backbone=0", "cache_features=true", "frame_stride=50", *seeing),
        ("policy.type=diffusion", "weighting.apply=loss"),
    ]
    runs = [tiny.train(recorded, *settings, *policy).output_dir for policy in policies]
    assert topawr.train(resume=runs[0], steps=2).runs[0].steps == 2
    topawr.evaluate("sim", 1, runs, time_limit=0.5, record=False, device=kind, out="trials")


def test_train_and_eval(kind, recorded, tmp_path):
    on_device(kind, train_and_evaluate, recorded)
    configs = list(tmp_path.glob("outputs/train/*/checkpoints/last/pretrained_model/config.json"))
    assert [f'"device": "{kind}"' in file.read_text() for file in configs] == [True] * 3
