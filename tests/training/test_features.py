from pathlib import Path

import pytest
import torch
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.modeling_act import ACTPolicy

from tests import tiny
from tests.training.test_train import train, weights_of
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.support.errors import TopawrError
from topawr.training import frames

CACHED = "cache_features=true"


def cache_files():
    return {path: path.stat().st_ino for path in Path("outputs/cache").glob("policy-*/*.npy")}


def camera_run(*settings):
    frozen = ("dataset.inputs=null", "policy.act.optimizer_lr_backbone=0", "backbone=timm/resnet18.a1_in1k")
    few = ("dataset.episodes=0-1", "dataset.validation=0.5", "steps=1", "batch_size=4", "max_eval_samples=4")
    return tiny.train(tiny.SQUARES, *frozen, *few, "augment=false", "weighting.method=uniform", *settings)


def test_the_policy_gets_the_features_that_its_encoder_gives_and_they_are_computed_once():
    seen = []

    def spy(module, inputs):
        if isinstance(module, torch.nn.Conv2d) and (module.in_channels, module.kernel_size) == (512, (1, 1)):
            seen.append(inputs[0])

    with torch.nn.modules.module.register_module_forward_pre_hook(spy):
        plain, cached = (camera_run(setting) for setting in ("cache_features=false", CACHED))
    by_pictures, by_features = torch.cat(seen).chunk(2)
    assert (by_features - by_pictures).norm() < 0.05 * by_pictures.norm()
    assert (by_features.roll(1, 0) - by_pictures).norm() > 0.2 * by_pictures.norm()
    assert weights_of(cached.checkpoint).keys() == weights_of(plain.checkpoint).keys()

    files = cache_files()
    again = camera_run(CACHED)
    torch.testing.assert_close(weights_of(again.checkpoint), weights_of(cached.checkpoint), rtol=0, atol=0)
    assert (len(files), cache_files()) == (2, files)
    camera_run(CACHED, "backbone=null")  # another encoder must not get the same features
    assert len(cache_files()) == 4


def test_stock_lerobot_gets_from_full_size_frames_the_features_that_small_strided_training_used(labelled):
    seen = []

    def spy(module, inputs):
        if isinstance(module, torch.nn.Conv2d) and (module.in_channels, module.kernel_size) == (512, (1, 1)):
            seen.append(inputs[0])

    opened = open_dataset(str(labelled))
    (camera,) = opened.cameras
    (demo,), _ = load_demos(opened, opened.episodes[:1], [STATE, ACTION, camera])
    pictures = torch.from_numpy(demo.footage[camera].read(range(0, demo.episode.length, 40))).permute(0, 3, 1, 2)
    with torch.nn.modules.module.register_module_forward_pre_hook(spy):
        settings = (
            "dataset.episodes=0",
            "frame_stride=40",
            "weighting.method=uniform",
            "steps=1",
            CACHED,
            "policy.type=act",
        )
        first = train(labelled, *settings, f"batch_size={len(pictures)}", recipe="awr_sim_fast")
        # Fine-tuning keeps the size without being told.
        tuned = train(labelled, *settings, f"policy.path={first.output_dir}", "image_size=null", recipe="awr_sim_fast")
        policy = ACTPolicy.from_pretrained(tuned.checkpoint)
        before, _ = make_pre_post_processors(policy.config, tuned.checkpoint)
        policy.predict_action_chunk(before({camera: pictures / 255, STATE: torch.zeros(len(pictures), 6)}))
    trained, _, stock = seen
    assert (pictures.shape[2:], stock.shape[2:]) == ((120, 160), (3, 3))
    distances = torch.cdist(trained.flatten(1), stock.flatten(1)) / stock.flatten(1).norm(dim=1)
    assert distances.min(dim=0).values.max() < 0.06


@pytest.mark.parametrize("setting", ["policy.optimizer_lr_backbone=1e-5", "policy.type=diffusion"])
def test_an_encoder_that_learns_is_refused(setting):
    with pytest.raises(TopawrError, match="needs ACT with a frozen image encoder"):
        camera_run(CACHED, setting)


def test_features_that_do_not_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(frames, "_free_bytes", lambda: 1e3)
    with pytest.raises(TopawrError, match="GB of memory is free"):
        camera_run(CACHED)


def test_the_keypoint_policy_passes_over_it():
    assert tiny.train(tiny.SQUARES, "policy.type=keypoint", "dataset.inputs=null", CACHED).runs[0].steps == 4
    assert not cache_files()
