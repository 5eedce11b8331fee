import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import topawr
from tests import child, tiny
from tests.tiny import die_in_the_second_save
from topawr.assess.curves import progress_curves
from topawr.assess.weighting.methods import Weighting, frame_weights
from topawr.data.dataset import open_dataset
from topawr.data.demos import load_demos
from topawr.labels.file import read_labels, write_labels
from topawr.support import config, workspace
from topawr.support.errors import TopawrError
from topawr.support.files import try_lock
from topawr.training import checkpoints, frames, losses
from topawr.training.data import gather
from topawr.training.policy import policy_config
from topawr.training.recipe import load_recipe

SMALL = "awr_sim_pick_cube"
LOAD_IN_STOCK_LEROBOT = """
import sys, torch
from lerobot.configs import PreTrainedConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.utils.import_utils import register_third_party_plugins
torch.hub.load_state_dict_from_url = None

def run(folder):
    config = PreTrainedConfig.from_pretrained(folder)
    policy = get_policy_class(config.type).from_pretrained(folder, strict=True)
    before, after = make_pre_post_processors(config, folder)
    seen = {key: torch.rand(1, *feature.shape) for key, feature in config.input_features.items()}
    assert after(policy.select_action(before(seen))).isfinite().all()
    print(TrainPipelineConfig.from_pretrained(folder).policy.type)

run(sys.argv[1])
run(sys.argv[2])
assert "topawr" not in sys.modules
register_third_party_plugins()
run(sys.argv[3])
"""


def train(folder, *settings, recipe=SMALL, **values):
    return topawr.train(recipe, f"dataset.repo_id={folder}", "steps=2", *settings, **values)


def weights_of(checkpoint):
    return load_file(checkpoint / "model.safetensors")


def metrics_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def rewrite_labels(folder, change):
    path = folder / "scores/topawr.parquet"
    labels = read_labels(path)
    labels = replace(labels, measurements={index: change(m) for index, m in labels.measurements.items()})
    zeros = np.zeros(sum(m.length for m in labels.measurements.values()))
    write_labels(path, open_dataset(str(folder)), labels, dict.fromkeys(("progress", "advantage", "weight"), zeros))


@pytest.fixture
def steps_seen(monkeypatch):
    """The shape of each step's loss, and whether it was computed under autocast."""
    seen, forward = [], losses.PerSampleLoss.forward

    def spy(self, batch):
        loss = forward(self, batch)
        seen.append((tuple(loss.shape), torch.is_autocast_enabled(loss.device.type)))
        return loss

    monkeypatch.setattr(losses.PerSampleLoss, "forward", spy)
    return seen


def test_the_default_dataset_is_the_latest_of_the_recipes_kind(labelled, dataset):
    workspace.remember("labels", labelled, "me/real", labelled, simulated=False)
    workspace.remember("recording", dataset, "me/simulated", dataset, simulated=True)
    for recipe, expected in (("awr_pick_cube", "me/real"), (SMALL, "me/simulated")):
        sources, _ = gather(load_recipe(recipe, [])[1].dataset, labelled=False)
        assert sources[0].dataset.repo_id == expected


def test_a_folder_that_another_run_has_claimed_is_not_shared(labelled, tmp_path):
    lock = try_lock(tmp_path / f"outputs/train/{SMALL}")
    assert train(labelled).output_dir.name == f"{SMALL}-2"
    with pytest.raises(TopawrError, match="Another topawr"):
        train(labelled, f"output_dir=outputs/train/{SMALL}")
    lock.release()


def test_stock_lerobot_runs_all_three_policies_offline_on_full_size_pictures_and_the_backbone_is_the_hubs():
    seeing = ("dataset.inputs=null", "image_size=48", "batch_size=2", "steps=1", "policy.optimizer_lr=1e-5")
    folders = [
        tiny.train(tiny.SQUARES, f"policy.type={kind}", "backbone=timm/resnet18.a1_in1k", *seeing).checkpoint
        for kind in ("act", "diffusion", "keypoint")
    ]
    command = [sys.executable, "-c", LOAD_IN_STOCK_LEROBOT, *folders]
    loaded = subprocess.run(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True)
    assert loaded.stdout.split()[-3:] == ["act", "diffusion", "keypoint"], loaded.stderr
    assert json.loads((folders[2] / "config.json").read_text())["resize_shape"] == [48, 48]

    imagenet = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))["layer4.1.conv2.weight"]
    keys = ("model.backbone.layer4.1.conv2.weight", "diffusion.rgb_encoder.0.backbone.7.1.conv2.weight")
    for folder, key in zip(folders[:2], keys, strict=True):
        torch.testing.assert_close(weights_of(folder)[key], imagenet, atol=1e-3, rtol=0)


@pytest.mark.parametrize("apply", ["loss", "sampling"])
def test_in_a_subset_each_frame_gets_its_own_weight(apply, labelled, monkeypatch):
    seen, forward = [], losses.PerSampleLoss.forward

    def spy(self, batch):
        loss = forward(self, batch)
        loss.register_hook(lambda gradient: seen.append((batch["index"], gradient * len(gradient))))
        return loss

    monkeypatch.setattr(losses.PerSampleLoss, "forward", spy)
    train(
        labelled,
        "dataset.episodes=[2,5]",
        "weighting.method=awr",
        f"weighting.apply={apply}",
        "batch_size=512",
        "steps=8",
    )
    rows, factors = (torch.cat(parts).numpy() for parts in zip(*seen, strict=True))
    curves = progress_curves(list(read_labels(labelled / "scores/topawr.parquet").measurements.values()), "distance")
    expected = frame_weights([curves[2], curves[5]], 20, Weighting("awr"))
    assert np.ptp(expected) > 0.5
    if apply == "loss":
        np.testing.assert_allclose(factors, expected[rows], rtol=1e-5)
    else:
        np.testing.assert_allclose(factors, 1)
        assert np.corrcoef(np.bincount(rows, minlength=len(expected)), expected)[0, 1] > 0.95


def test_a_run_keeps_its_recipe_its_labels_identity_and_its_log(labelled):
    result = train(
        labelled, "steps=30", "log_every=10", "dataset.validation=0.2", "wandb.enable=true", "wandb.mode=offline"
    )
    folder, (first, *_, last) = result.output_dir, metrics_of(result.output_dir)
    assert yaml.safe_load((folder / "recipe.yaml").read_text())["dataset"]["root"] == str(labelled)
    identity = json.loads((folder / "data.json").read_text())
    assert identity["datasets"][0]["label_settings"]["reward"] == "graph"
    assert len(identity["held_out"]) == 1
    assert first["effective_sample_size"] == result.runs[0].effective_sample_size < 0.99
    assert sum(first["weight_histogram"]["counts"]) > 500
    assert last["loss"] < metrics_of(folder)[1]["loss"]
    assert last["validation_loss"] > 0
    assert b"weight_histogram" in next(folder.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    topawr.train(resume=folder, steps=31)
    assert len({file.name for file in folder.glob("wandb/offline-run-*/*.wandb")}) == 1  # it holds the run's id
    assert len(list(folder.glob("wandb/offline-run-*"))) == 2


def test_the_baseline_is_plain_cloning_on_the_same_episodes(dataset, qwen, cli):
    topawr.relabel(dataset, model=qwen, episodes="0-3")
    done = cli("train", f"recipe={SMALL}", "steps=3", "--baseline", "--json")
    result = json.loads(done.stdout)
    assert done.exit_code == 3
    assert [skip["episode"] for skip in result["skipped"]] == [4, 5]
    assert result["next_command"].count("--policy") == 2
    plain = train(dataset, "steps=3", "dataset.episodes=0-3", "weighting.method=uniform")
    baseline = load_file(result["runs"][1]["checkpoint"] + "/model.safetensors")
    torch.testing.assert_close(baseline, weights_of(plain.checkpoint), atol=0, rtol=0)


def test_a_killed_run_resumes_exactly(labelled, tmp_path):
    settings = ["steps=12", "save_every=4", "log_every=1", "policy.dropout=0.1", "policy.use_vae=true", "batch_size=4"]
    words = ["train", f"recipe={SMALL}", f"dataset.repo_id={labelled}", *settings]
    with child.Command(*words, "output_dir=whole") as whole:
        assert whole.wait() == 0, whole.errors
    with child.Command(*words, "output_dir=killed", before=die_in_the_second_save) as killed:
        assert killed.wait() == -signal.SIGKILL, killed.errors
    assert sorted(path.name for path in tmp_path.glob("killed/checkpoints/*")) == [".writing", "000004", "last"]
    with child.Command("train", "resume=killed") as resumed:
        assert resumed.wait() == 0, resumed.errors
    last = [weights_of(tmp_path / name / "checkpoints/last/pretrained_model") for name in ("whole", "killed")]
    torch.testing.assert_close(*last, atol=0, rtol=0)
    assert metrics_of(tmp_path / "killed") == metrics_of(tmp_path / "whole")
    with pytest.raises(TopawrError, match="keeps its own recipe"):
        topawr.train(None, "seed=1", resume="killed")


def test_two_processes_learn_what_one_learns_from_their_joint_batch(labelled, tmp_path, monkeypatch):
    """They get the variables that torchrun sets."""
    settings = ["steps=3", "device=cpu", "policy.chunk_size=1", "policy.n_action_steps=1", "log_every=1"]
    words = ["train", f"recipe={SMALL}", f"dataset.repo_id={labelled}", *settings, "batch_size=8", "--json"]
    with socket.create_server(("127.0.0.1", 0)) as unused:
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": unused.getsockname()[1]}

    def started(rank):
        with monkeypatch.context() as patch:
            for name, value in (
                world | {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "RANK": rank, "LOCAL_RANK": rank}
            ).items():
                patch.setenv(name, str(value))
            return child.Command(*words)

    with started(0) as first, started(1) as second:
        assert (first.wait(), second.wait()) == (0, 0), first.errors + second.errors
    two = metrics_of(tmp_path / first.result["output_dir"])
    one = metrics_of(train(labelled, *settings, "batch_size=16").output_dir)
    for key in ("loss", "gradient_norm"):
        np.testing.assert_allclose([line[key] for line in two[1:]], [line[key] for line in one[1:]], rtol=1e-3)


def test_fine_tuning_starts_from_the_checkpoint_and_runs_in_bf16(labelled, state_policy, steps_seen):
    tuned = train(labelled, f"policy.path={state_policy}", "policy.optimizer_lr=1e-9", "mixed_precision=bf16", "seed=7")
    parent = weights_of(state_policy / "checkpoints/last/pretrained_model")
    torch.testing.assert_close(weights_of(tuned.checkpoint), parent, atol=1e-6, rtol=0)
    assert [autocast for _, autocast in steps_seen] == [True, True]


def test_a_gpu_would_get_stock_lerobots_kernels_for_the_training_alone(labelled, monkeypatch):
    def kernels():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark

    before, seen, forward = kernels(), set(), losses.PerSampleLoss.forward
    monkeypatch.setattr(losses.PerSampleLoss, "forward", lambda *given: seen.add(kernels()) or forward(*given))
    train(labelled)
    assert seen == {(True, True, True)}
    assert kernels() == before != (True, True, True)


def test_loader_processes_and_preloading_give_the_same_policy():
    ways = ("num_workers=0", "num_workers=2", "preload_frames=true")
    seeing = ("policy.type=keypoint", "dataset.inputs=null", "batch_size=2")
    one, *others = (tiny.train(tiny.SQUARES, way, *seeing) for way in ways)
    for other in others:
        torch.testing.assert_close(weights_of(one.checkpoint), weights_of(other.checkpoint))


@pytest.mark.parametrize(("limit", "preloads"), [("max", True), ("1000000", False)])
def test_frames_are_preloaded_only_within_a_jobs_own_memory_limit(limit, preloads, recorded, tmp_path, monkeypatch):
    (tmp_path / "groups/slurm/job/step").mkdir(parents=True)
    (tmp_path / "groups/slurm/job/memory.max").write_text(limit)
    (tmp_path / "own").write_text("0::/slurm/job/step\n")
    monkeypatch.setattr(frames, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(frames, "_GROUPS", tmp_path / "groups")
    opened = open_dataset(str(recorded))
    source = frames.FrameSource(load_demos(opened, opened.episodes[:1], opened.cameras)[0])
    source.preload(10_000, None)
    assert source.decodes != preloads


def test_a_run_on_a_profiles_episodes_resumes(labelled, tmp_path):
    (tmp_path / "mine.yaml").write_text(f"repo_id: {labelled}\nepisodes: 1-3")
    assert topawr.train(resume=train("mine.yaml").output_dir).runs[0].steps == 2


def test_a_v20_dataset_trains_and_stays_untouched(shared_copy, qwen):
    folder = shared_copy("datasets/gr1_sim_v20")
    topawr.relabel(folder, model=qwen, episodes="3-4", frame_size=64)
    before = {file: file.stat().st_mtime_ns for file in folder.parent.glob("gr1*/**/*")}
    result = train(folder, "dataset.episodes=3-4", "batch_size=2", recipe="awr_fast")
    assert "converted" in json.loads((result.checkpoint / "train_config.json").read_text())["dataset"]["root"]
    assert {file: file.stat().st_mtime_ns for file in folder.parent.glob("gr1*/**/*")} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: replace(m, fingerprint="older"), "stale"),
        (lambda m: replace(m, task="Another task."), "stale"),
        (lambda m: replace(m, values={"distance": m.values["distance"] * 0}), "flat"),
        (lambda m: replace(m, values={"distance": m.values["distance"] * np.nan}), "NaN"),
        (lambda m: replace(m, values={"distance": m.values["distance"] + np.inf}), "NaN"),
    ],
    ids=["video changed", "task changed", "flat", "nan", "infinite"],
)
def test_bad_labels_stop_it_before_anything_is_written(change, message, labelled, tmp_path):
    rewrite_labels(labelled, change)
    with pytest.raises(TopawrError, match=message):
        train(labelled)
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("recipe=awr_pick_cub", "Did you mean 'awr_pick_cube'"),
        ("step=5", "Did you mean 'steps'"),
        ("weighting.temprature=1", "Did you mean 'weighting.temperature'"),
        ("policy.chunksize=5", "Did you mean 'policy.chunk_size'"),
        ("policy.type=difusion", "Did you mean 'diffusion'"),
        ("policy.type=tdmpc", "learns from rewards"),
        ("policy.chunk_size=2", "chunk size is the upper bound"),
        ("policy.chunk_size=many", "settings are wrong"),
        ("policy.path=nowhere", "Cannot load the policy"),
        ("steps=many", "Correct the value of steps"),
        ("steps=0", "greater than or equal to 1"),
        ("steps", "key=value"),
        ("dataset.labels=other", "topawr relabel"),
        ("dataset.inputs=[wrist]", "observation.images.front"),
        ("dataset.units=range", "cannot be in -100..100"),
        ("device=tpu", "Choose from"),
        ("output_dir=me", "Nothing is ever overwritten"),
    ],
)
def test_a_wrong_setting_exits_2_with_its_remedy(setting, message, labelled, cli, tmp_path):
    done = cli("train", f"recipe={SMALL}", f"dataset.repo_id={labelled}", setting)
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize(("fault", "message"), [("nan", "NaN"), ("memory", "out of memory"), ("disk", "No space")])
def test_a_fault_leaves_the_last_good_checkpoint(fault, message, labelled, monkeypatch, tmp_path):
    last, forward, save = (
        tmp_path / "run/checkpoints/last",
        losses.PerSampleLoss.forward,
        checkpoints.save_training_state,
    )

    def failing_forward(self, batch):
        if last.exists() and fault == "memory":
            torch.empty(10**15)
        return forward(self, batch) * (torch.nan if last.exists() and fault == "nan" else 1)

    def failing_save(*arguments):
        if last.exists():
            raise OSError(28, "No space left on device")
        save(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(losses.PerSampleLoss, "forward", failing_forward)
        patch.setattr(checkpoints, "save_training_state", failing_save)
        with pytest.raises(TopawrError, match=f"(?s){message}.*last good checkpoint is run/checkpoints/000002"):
            train(labelled, "steps=6", "save_every=2", "output_dir=run")
    assert sorted(path.name for path in last.parent.iterdir()) == ["000002", "last"]
    assert topawr.train(resume="run").runs[0].steps == 6


def test_too_little_disk_is_said_first(labelled, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(10**9, 10**9, 1000))
    with pytest.raises(TopawrError, match="checkpoints need"):
        train(labelled)


def test_an_episode_with_nan_joints_is_named_and_another_task_draws_a_warning(dataset, capsys):
    file = next(dataset.glob("data/*/*.parquet"))
    frame = pq.read_table(file).to_pandas()
    frame.at[3, "action"] = np.full(6, np.nan, np.float32)
    frame.to_parquet(file)
    result = train(dataset, "weighting.method=uniform", "task=Put the pen in the cup.")
    assert [skip.episode for skip in result.skipped] == [0]
    assert "written for another task" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["act", "diffusion"])
def test_every_shipped_recipe_builds(kind):
    names = [name for name in config.available("recipes") if name.startswith("awr_")]
    assert len(names) == 14
    for name in names:
        assert policy_config(load_recipe(name, [f"policy.type={kind}"])[1].policy, "cpu").type == kind
