"""A `lerobot-train` command line, given to `topawr train`."""

import dataclasses
import json
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import ModelCard
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from safetensors.torch import load_file

import topawr
from tests import tiny
from tests.data import test_hub
from topawr.policies.entrants import load_entrant
from topawr.policies.planner import Checkpoint
from topawr.support.errors import TopawrError
from topawr.training import losses
from topawr.training.metrics import read_metrics
from topawr.training.recipe import Recipe
from topawr.training.request import read_request
from topawr.training.runtime import gpu_settings
from topawr.vlm.default import CPU_MODEL

hub = test_hub.hub
SMALL = [f"--policy.{key}={value}" for key, value in tiny._ACT.items()] + ["--policy.n_vae_encoder_layers=1"]
# As in LeRobot's guides for the SO-101, ACT and SmolVLA.
ACT_GUIDE = """--dataset.repo_id=me/so101_test --policy.type=act --output_dir=outputs/train/act_so101_test
    --job_name=act_so101_test --policy.device=cuda --trackio.enable=true --policy.repo_id=me/my_policy"""
RESUME_GUIDE = (
    "--config_path=outputs/train/act_so101_test/checkpoints/last/pretrained_model/train_config.json --resume=true"
)
SMOLVLA_GUIDE = """--policy.path=lerobot/smolvla_base --dataset.repo_id=me/so101_test --batch_size=64 --steps=20000
    --output_dir=outputs/train/my_smolvla --job_name=my_smolvla_training --policy.device=cuda --wandb.enable=false"""
# A value other than the default for each field that is honoured. The tests below show their effects.
HONOURED = {
    **{"dataset.repo_id": "a/b", "dataset.root": "here", "dataset.revision": "v3.0", "dataset.eval_split": 0.3},
    **{"dataset.episodes": "[1]", "dataset.exclude_episodes": "[1]", "dataset.image_transforms": "{enable: true}"},
    **{"env": "{type: pusht}", "policy": "{type: diffusion}", "optimizer": "{lr: 1}", "scheduler": "{type: diffuser}"},
    **{"ema": "{type: power}", "peft": "{r: 4}", "rename_map": "{a.b: c}", "trackio": "{enable: true}"},
    **{"output_dir": "out", "job_name": "job", "cudnn_deterministic": True, "tf32": False},
    **{"dataloader_multiprocessing_context": "spawn", "use_policy_training_preset": False},
    **{"accelerator.mixed_precision": "bf16", "accelerator.compile.enabled": True, "eval.use_async_envs": False},
    **dict.fromkeys(["seed", "num_workers", "batch_size", "prefetch_factor", "steps", "env_eval_freq", "log_freq"], 7),
    **dict.fromkeys(["eval_steps", "max_eval_samples", "save_freq", "accelerator.gradient_accumulation.steps"], 7),
    **dict.fromkeys(["eval.n_episodes", "eval.batch_size", "eval.max_episode_steps"], 7),
}


def fields_of(kind, prefix=""):
    for name, inner in get_type_hints(kind).items():
        is_section = dataclasses.is_dataclass(inner) and prefix + name not in HONOURED
        yield from fields_of(inner, f"{prefix}{name}.") if is_section else [prefix + name]


def train(*flags, root="squares"):
    """A tiny ACT that sees the joints and, unless told otherwise, the camera."""
    if not Path(root).exists():
        tiny.copy(root)
    return topawr.train(f"--dataset.repo_id={root}", *SMALL, "--steps=2", "backbone=null", "allow_clock=true", *flags)


def blind(*flags):
    """Much faster: it has no image encoder."""
    return tiny.train(tiny.SQUARES, *flags)


def weights(folder, name="model"):
    return load_file(Path(folder) / f"{name}.safetensors")


@pytest.fixture
def batches(monkeypatch):
    seen, forward = [], losses.PerSampleLoss.forward
    monkeypatch.setattr(losses.PerSampleLoss, "forward", lambda self, x: seen.append(x) or forward(self, x))
    return seen


def test_every_field_of_lerobots_config_is_honoured_or_refused_by_name():
    fields, held_out = set(fields_of(TrainPipelineConfig)) - {"resume"}, ["--dataset.eval_split=0.1"]
    assert len(fields) > 80
    assert fields >= HONOURED.keys()
    plain = read_request(None, held_out, None).recipe
    for field in fields:
        words = [*held_out, f"--{field}={HONOURED.get(field, 7)}"]
        if field in HONOURED:
            assert read_request(None, words, None).recipe != plain, field
        else:
            with pytest.raises(TopawrError, match=f"does not support --{field}=7"):
                read_request(None, words, None)


def test_the_act_guides_lines_run_and_upload_nothing(cli, hub, tmp_path, monkeypatch):
    logged = []
    monkeypatch.setattr("trackio.init", lambda **given: logged.append(given) or type("Run", (), {"url": None}))
    monkeypatch.setattr("trackio.log", lambda values, step: logged.append(values))
    monkeypatch.setattr("trackio.finish", lambda: None)
    shutil.rmtree(tiny.copy(tmp_path / "lerobot/me/so101_test") / "scores")
    done = cli("train", *shlex.split(ACT_GUIDE), *SMALL, "--steps", "2", "backbone=null", "--json")
    (run,) = json.loads(done.stdout)["runs"]
    assert (run["steps"], run["method"]) == (2, "uniform")
    assert "has no labels" in done.stderr
    assert "Nothing will be uploaded" in done.stderr
    assert (logged[0]["space_id"], logged[-1]["train/loss"]) == (None, run["loss"])
    assert json.loads(Path(run["checkpoint"], "topawr.json").read_text())["rubric"] == []
    assert json.loads(cli("train", *shlex.split(RESUME_GUIDE), "--steps=3", "--json").stdout)["runs"][0]["steps"] == 3
    assert not hub.asked


def save_small_smolvla(folder):
    """LeRobot's class with random weights, and three cameras named as in lerobot/smolvla_base."""
    vlm = transformers.AutoConfig.from_pretrained(CPU_MODEL)
    for part in (vlm.text_config, vlm.vision_config):
        part.update({"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2})
    vlm.text_config.update({"head_dim": 16, "num_key_value_heads": 2})
    for part in (vlm, transformers.AutoProcessor.from_pretrained(CPU_MODEL)):
        part.save_pretrained("vlm")
    cameras = {f"observation.images.camera{n}": PolicyFeature(FeatureType.VISUAL, (3, 256, 256)) for n in (1, 2, 3)}
    config = PreTrainedConfig.get_choice_class("smolvla")(
        input_features=cameras | {"observation.state": PolicyFeature(FeatureType.STATE, (6,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        vlm_model_name=str(Path("vlm").absolute()),
        resize_imgs_with_padding=(64, 64),
        num_vlm_layers=2,
    )
    get_policy_class("smolvla")(config).save_pretrained(folder)


def test_the_smolvla_guides_line_runs_and_with_lora_and_a_renamed_camera_resumes_exactly(cli, tmp_path, monkeypatch):
    shapes, forward = [], losses.PerSampleLoss.forward

    def spy(self, batch):
        loss = forward(self, batch)
        shapes.append((len(loss.unique()), torch.is_autocast_enabled("cpu")))
        return loss

    monkeypatch.setattr(losses.PerSampleLoss, "forward", spy)
    tiny.copy(tmp_path / "lerobot/me/so101_test")
    save_small_smolvla("lerobot/smolvla_base")
    words = [
        "train",
        *shlex.split(SMOLVLA_GUIDE),
        "--steps=2",
        "allow_clock=true",
        "weighting.apply=loss",
        "--batch_size=2",
        "--json",
    ]
    (run,) = json.loads(cli(*words).stdout)["runs"]
    assert (run["policy"], run["steps"], run["method"]) == ("smolvla", 2, "prune")
    assert shapes == [(2, False)] * 2  # a loss for each sample, in its own precision

    names = json.dumps({tiny.CAMERA: "observation.images.camera2"})
    lora = ["--peft.method_type=LORA", "--peft.r=4", f"--rename_map={names}", "--save_freq=1", "--batch_size=2"]
    folder = Path(json.loads(cli(*words, *lora, "--output_dir=lora").stdout)["checkpoint"])
    adapter = weights(folder, "adapter_model")
    assert any(x.shape[1] == 4 and x.any() for name, x in adapter.items() if "lora_B" in name)
    assert not (folder / "model.safetensors").exists()
    config = PreTrainedConfig.from_pretrained(folder)
    assert list(config.image_features) == ["observation.images.camera2"]
    seen = {tiny.CAMERA: torch.rand(1, 3, 64, 64), "task": ["Go."]}
    assert "observation.images.camera2" in make_pre_post_processors(config, folder)[0](seen)
    assert load_entrant(folder).cameras == {tiny.CAMERA: (64, 64)}
    seen = {tiny.CAMERA: np.zeros((64, 64, 3), np.uint8), "observation.state": np.zeros(6, np.float32)}
    assert Checkpoint(folder, torch.device("cpu")).plan({0: [seen]}, "Go.")[0].shape == (50, 6)
    shutil.rmtree(folder.parent)
    torch.testing.assert_close(
        weights(topawr.train(resume="lora").checkpoint, "adapter_model"), adapter, atol=0, rtol=0
    )


def test_a_run_of_lerobot_train_is_taken_over_and_left_as_it_is(monkeypatch):
    from lerobot.scripts import lerobot_train

    data = ["--dataset.repo_id=me/squares", f"--dataset.root={tiny.copy()}", "--dataset.video_backend=pyav"]
    off = ["--policy.push_to_hub=false", "--trackio.enable=false", "--policy.pretrained_backbone_weights=null"]
    flags = ["--policy.type=act", *SMALL, "--steps=2", "--batch_size=2", "--num_workers=0", "--ema.type=constant"]
    monkeypatch.setattr(sys, "argv", ["lerobot-train", *data, *off, *flags, "--output_dir=stock"])
    monkeypatch.setattr(lerobot_train, "init_logging", lambda **_: None)
    with gpu_settings(Recipe()):  # it undoes LeRobot's too
        lerobot_train.train()
    theirs = Path("stock/checkpoints/last/pretrained_model")
    before = {file: file.stat().st_mtime_ns for file in Path("stock").rglob("*")}
    flags = [f"--config_path={theirs}/train_config.json", "allow_clock=true"]
    result = topawr.train(*flags, "--resume=true", "--steps=3")
    assert [line["step"] for line in read_metrics(result.output_dir) if "loss" in line] == [3]
    torch.testing.assert_close(weights(result.checkpoint), weights(theirs), atol=1e-4, rtol=0)
    state = weights(result.checkpoint.with_name("training_state"), "optimizer_state")
    assert (result.checkpoint.name, state["state/0/step"]) == ("pretrained_model_ema", 3)
    assert {file: file.stat().st_mtime_ns for file in Path("stock").rglob("*")} == before
    anew = read_request(None, [*flags, "--policy.optimizer_lr=0.5"], None)
    assert (anew.recipe.optimizer, anew.recipe.policy["dim_model"], anew.takes_over) == (None, 8, None)


def test_augmentation_changes_only_the_training_pictures(batches):
    darker = "{dark: {type: ColorJitter, kwargs: {brightness: [0, 0]}}}"
    flags = ["--dataset.image_transforms.enable=true", f"--dataset.image_transforms.tfs={darker}"]
    train(*flags, "--dataset.eval_split=0.2", "--eval_steps=1", "--max_eval_samples=2", "--batch_size=2")
    assert [bool(batch[tiny.CAMERA].std(dim=(2, 3)).max() < 1e-4) for batch in batches] == [True, False] * 2


def test_two_accumulated_batches_are_one_of_twice_the_size_and_the_average_is_lerobots():
    sgd = [
        "--optimizer.type=sgd",
        "--optimizer.lr=0.1",
        "warmup=null",
        "policy.chunk_size=1",
        "policy.n_action_steps=1",
    ]
    whole = blind(*sgd, "--steps=2", "--save_freq=1", "--ema.type=constant", "--ema.decay=0.25")
    halves = blind(*sgd, "--batch_size=8", "--accelerator.gradient_accumulation.steps=2")
    first, second = (weights(whole.output_dir / f"checkpoints/00000{n}/pretrained_model") for n in (1, 2))
    torch.testing.assert_close(weights(halves.checkpoint), second)
    assert load_entrant(whole.output_dir).folder == whole.checkpoint
    name = "model.action_head.weight"
    assert (first[name] - second[name]).abs().max() > 1e-3
    torch.testing.assert_close(weights(whole.checkpoint)[name], 0.25 * first[name] + 0.75 * second[name])


def test_optimizer_and_scheduler_flags_set_the_rate():
    run = blind("--optimizer.lr=0.004", "--scheduler.type=constant_with_warmup", "--scheduler.num_warmup_steps=2")
    rates = [line["learning_rate"] for line in read_metrics(run.output_dir)[1:]]
    assert rates[0] < rates[-1] == 0.004


def test_a_finished_run_goes_on_at_the_rate_of_its_new_length():
    run = blind("output_dir=run")
    assert read_metrics(run.output_dir)[-1]["learning_rate"] == 0
    before = weights(run.checkpoint)["model.action_head.weight"]
    longer = topawr.train(resume="run", steps=5)
    assert not weights(longer.checkpoint)["model.action_head.weight"].equal(before)
    assert topawr.train(resume="run").runs[0].steps == 5
    with pytest.raises(TopawrError, match="already at step 5"):
        topawr.train(resume="run", steps=3)


def test_ctrl_c_saves_the_step_and_prints_a_command_that_resumes_exactly(monkeypatch, capsys):
    flags = ["--steps=6", "--save_freq=0", "--ema.type=warmup", "--gradient_accumulation=2"]
    whole, forward = tiny.learned(blind(*flags)), losses.PerSampleLoss.forward
    presses = iter([False, False, True])

    def pressing(*given):
        if next(presses, False):
            signal.raise_signal(signal.SIGINT)
        return forward(*given)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    monkeypatch.setattr(losses.PerSampleLoss, "forward", pressing)
    with pytest.raises(KeyboardInterrupt):
        blind(*flags, "output_dir=my run")
    assert Path("my run/checkpoints/last").resolve().name == "000004"
    _, _, *words = shlex.split(capsys.readouterr().err.splitlines()[-1].partition(": ")[2])
    assert tiny.learned(topawr.train(*words)) == whole


def test_a_run_and_its_baseline_validate_on_the_same_rows_and_share_their_notes(batches, capsys):
    blind("baseline=true", "weighting.method=awr", "dataset.validation=0.3", "steps=1", "max_eval_samples=16")
    weighted, held_out, plain, also_held_out = (batch["index"].tolist() for batch in batches)
    assert weighted != plain
    assert held_out == also_held_out
    assert capsys.readouterr().err.count("Policy: act") == 1


def test_excluded_episodes_are_left_out():
    run = blind("--dataset.episodes=[1,2,3]", "--dataset.exclude_episodes=[2,6]")
    assert json.loads((run.output_dir / "data.json").read_text())["datasets"][0]["episodes"] == [1, 3]


def test_a_revision_is_downloaded_beside_the_users_own_copy(hub, tmp_path):
    tiny.copy(tmp_path / "lerobot/me/cubes")
    run = blind("--dataset.repo_id=me/cubes", "--dataset.revision=v3.0", "weighting.method=uniform")
    (data,) = json.loads((run.output_dir / "data.json").read_text())["datasets"]
    assert (Path(data["root"]).name, len(data["episodes"])) == (hub.commit, 6)  # the user's has 8


def test_an_upload_has_the_policy_and_a_card_and_is_never_repeated_unasked(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    result = blind("--policy.push_to_hub=true", "--policy.repo_id=me/cubes", "--policy.license=mit")
    assert hub.uploaded["model.safetensors"] == tiny.learned(result)
    assert hub.asked["/api/repos/create"]["visibility"] == "private"
    card = ModelCard(hub.uploaded["README.md"].decode())
    assert card.data.license == "mit"
    assert f"effective sample size was {result.runs[0].effective_sample_size:.2f}" in card.text
    assert "`prune`" in card.text
    hub.uploaded.clear()
    topawr.train(result.output_dir / "recipe.yaml", output_dir="again")
    assert not hub.uploaded


def test_trials_in_an_environment_are_logged(shared):
    data = {"repo_id": shared / "datasets/pusht_v30", "episodes": "0"}
    flags = ["--env.type=pusht", "--env_eval_freq=2", "--eval.n_episodes=1", "--eval.max_episode_steps=3"]
    run = topawr.train("awr_fast", *flags, "weighting.method=uniform", steps=2, frame_stride=50, dataset=data)
    last = read_metrics(run.output_dir)[-1]
    assert (last["env_success"], "loss" in last) == (0, True)
    assert list(run.output_dir.glob("eval/videos_step_000002/*/*.mp4"))


def test_a_plug_ins_policy_without_a_loss_for_each_sample_trains_on_weighted_draws(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    flags = ["--policy.discover_packages_path=lerobot_policy_line", "--policy.type=line", "--steps=30"]
    log = read_metrics(blind(*flags, "weighting.method=awr").output_dir)
    assert log[0]["effective_sample_size"] < 1
    assert np.mean([line["loss"] for line in log[-5:]]) < 0.7 * log[1]["loss"]
    with pytest.raises(TopawrError, match=r"weighting\.apply=sampling"):
        blind(*flags, "weighting.apply=loss")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--optimizer.learning_rate=1", "learning_rate"),
        ("--ema.type=fast", "ema settings are wrong"),
        ("--eval.n_episodes=3", "--env.type"),
        ("--peft.r=4", "--policy.path"),
        ("--rename_map={top:x}", "rename_map"),
        ("--policy.push_to_hub=true", "--policy.repo_id"),
        ("--dataset.revision=main", "a Hub id"),
        ("--dataset.image_transforms.tfs.hue.weight=2", "has no type"),
        ("--config_path=nowhere.json", "Keep one"),
        ("--resume=true", "which run"),
        ("--tf32 --seed=1", "--tf32 has no value"),
    ],
)
def test_a_flag_that_cannot_work_is_named_before_anything_is_written(flags, message):
    with pytest.raises(TopawrError, match=message):
        blind(*flags.split())
    assert not Path("outputs/train").exists()


def test_a_failed_download_is_not_blamed_on_the_joints(hub):
    with pytest.raises(TopawrError, match=r"(?s)Cannot build the smolvla policy.*Check the connection"):
        blind("--policy.type=smolvla", "--policy.vlm_model_name=me/absent", "dataset.inputs=null")
