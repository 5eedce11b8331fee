"""Rewards that are not ours: score files, LeRobot's trained models, and plug-ins."""

import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from lerobot.datasets import LeRobotDataset
from lerobot.rewards.factory import (
    make_frame_scorer,
    make_reward_model,
    make_reward_model_config,
    make_reward_pre_post_processors,
)
from lerobot.rewards.scoring import FrameSignals, SignalDescriptor, score_dataset

import topawr
from benchmarks import random_qwen
from topawr.assess.assessment import assess_together
from topawr.assess.weighting.methods import Weighting
from topawr.labels.file import read_labels
from topawr.sim.camera import KEY
from topawr.sim.truth import read_truth
from topawr.support.errors import TopawrError
from topawr.training.data import gather, require_progress
from topawr.training.recipe import DatasetOptions


class Oracle:
    """A scorer for LeRobot's own writer. It gives the simulator's true progress, and what is left of it."""

    name, provenance = "oracle", {}
    descriptors = {  # noqa: RUF012
        "oracle.left": SignalDescriptor("", greater_is_better=False),
        "oracle.progress": SignalDescriptor("", greater_is_better=True),
    }

    def score_episode(self, dataset, index):
        progress = np.float32(read_truth(dataset.root)[index]["progress"])
        return FrameSignals(np.arange(len(progress)), {"oracle.progress": progress, "oracle.left": 1 - progress})


@pytest.fixture
def scored(dataset):
    score_dataset(LeRobotDataset("me/cubes", root=dataset, video_backend="pyav"), Oracle(), episodes=range(5))
    return dataset


def test_lerobots_score_file_is_audited_as_far_as_it_allows(scored):
    result = topawr.audit(scored, reward="scores:oracle,scores:oracle#oracle.left")
    first, second = result.findings
    assert (first.progress_error.mean, first.roc_auc) == (pytest.approx(0, abs=1e-4), {"final": 1})
    assert (list(first.voc), first.signal.verdict) == (["real"], "inconclusive")
    assert second.voc["real"].mean == pytest.approx(first.voc["real"].mean, abs=0.01)
    assert [skip.episode for skip in result.skipped] == [5, 5]


def test_it_weights_training_directly_or_once_relabelled(scored):
    before = (scored / "scores/oracle.parquet").read_bytes()
    direct = topawr.train("awr_sim_pick_cube", steps=1, dataset={"repo_id": scored, "labels": "oracle#oracle.progress"})
    assert topawr.train(resume=direct.output_dir).runs[0].steps == 1
    topawr.relabel(scored, reward="scores:oracle")
    imported = topawr.train("awr_sim_pick_cube", steps=1)
    assert direct.runs[0].effective_sample_size == pytest.approx(imported.runs[0].effective_sample_size)
    assert direct.runs[0].effective_sample_size < 0.9
    assert (scored / "scores/oracle.parquet").read_bytes() == before


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"episode_index": [0], "frame_index": [9999], "progress": [0.5]}, "made for other episodes"),
        ({"episode_index": [77], "frame_index": [0], "progress": [0.5]}, "made for other episodes"),
        ({"episode_index": [0], "frame_index": [0], "progress": [np.nan]}, "is NaN"),
        ({"episode_index": [0], "frame_index": [0], "a": [0.5], "b": [0.5]}, "#COLUMN, one of: a, b"),
        ({"episode_index": [0], "frame_index": [0], "weight": [-0.5]}, "cannot be used as weights"),
        ({"episode_index": [0], "frame_index": [0], "weight": [0.0]}, "cannot be used as weights"),
        ({"progress": [0.5]}, "needs the columns episode_index"),
    ],
)
def test_a_score_file_that_does_not_fit_is_refused(columns, message, squares):
    pq.write_table(pa.table(columns), "theirs.parquet")
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(squares, reward="scores:theirs.parquet")


def write_scores(dataset, name, column, values_of):
    """`values_of` is given an episode's number and true progress. Returns all the values."""
    truth = {index: np.array(row["progress"]) for index, row in read_truth(dataset).items()}
    columns = {
        "episode_index": np.concatenate([np.full(len(x), index) for index, x in truth.items()]),
        "frame_index": np.concatenate([np.arange(len(x)) for x in truth.values()]),
        column: np.concatenate([values_of(index, x) for index, x in truth.items()]),
    }
    (dataset / "scores").mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), dataset / f"scores/{name}.parquet")
    return columns[column]


def training_weights(dataset, labels=None, extra=(), method="auto"):
    sources, _ = gather(DatasetOptions(repo_id=str(dataset), labels=labels, extra=list(map(str, extra))), True)
    require_progress(sources, prunes=True)
    return np.concatenate(
        [x.weights for x in assess_together([source.facts for source in sources], Weighting(method), 20)]
    )


@pytest.mark.parametrize("imported", [False, True])
def test_two_score_files_train_together_even_in_other_units(imported, dataset, tmp_path):
    other = shutil.copytree(dataset, tmp_path / "other")
    write_scores(dataset, "theirs", "progress", lambda index, x: np.linspace(0, index / 5, len(x)))
    write_scores(other, "theirs", "progress", lambda index, x: np.linspace(0, 20 * index, len(x)))
    for each in (other, dataset) if imported else ():
        topawr.relabel(each, reward="scores:theirs")
    name = None if imported else "theirs"
    first, second = np.split(training_weights(dataset, name, [other]), 2)
    np.testing.assert_allclose(first, second, atol=0.01)
    assert first.std() > 0.3
    run = topawr.train("awr_sim_pick_cube", steps=1, dataset={"repo_id": dataset, "labels": name, "extra": [other]})
    assert topawr.train(resume=run.output_dir).runs[0].steps == 1


def test_one_programs_scores_share_a_scale_across_datasets(dataset, tmp_path):
    other = shutil.copytree(dataset, tmp_path / "other")
    write_scores(dataset, "theirs", "progress", lambda index, x: 100 * x)
    write_scores(other, "theirs", "progress", lambda index, x: 20 * x)
    first, second = np.split(training_weights(dataset, "theirs", [other], "awr"), 2)
    assert first.mean() > 1.5 * second.mean()  # on scales of their own they would be equal


def test_a_weight_column_is_used_as_weights(dataset):
    given = write_scores(dataset, "theirs", "weight", lambda index, x: np.full(len(x), float(index)))
    np.testing.assert_allclose(training_weights(dataset, "theirs"), given / given.mean())
    result = topawr.relabel(dataset, reward="scores:theirs")
    np.testing.assert_allclose(pq.read_table(result.path)["topawr.weight"], given / given.mean(), rtol=1e-6)
    np.testing.assert_allclose(training_weights(dataset), given / given.mean())
    assert result.detection.failed == []
    assert topawr.report(videos=False).sections == ["labels"]


def test_remembered_outcomes_reach_training_and_moving_joints_are_not_idle(dataset):
    write_scores(dataset, "theirs", "progress", lambda index, x: np.linspace(0, 0 if index == 1 else 1, len(x)))
    episode = pq.read_table(dataset / "scores/theirs.parquet")["episode_index"].to_numpy()
    Path("outcomes.csv").write_text("episode,outcome\n4,failure\n1,success\n")
    topawr.relabel(dataset, reward="scores:theirs", outcomes="outcomes.csv")
    result, weights = topawr.relabel(dataset, reward="scores:theirs"), training_weights(dataset)
    assert weights[episode == 4].mean() < 0.3 < 0.7 < weights[episode == 1].mean()

    measurement = read_labels(result.path).measurements[1]
    idle = sum(each.end - each.start for each in result.detection.idle if each.episode == 1) * measurement.fps
    assert idle <= sum(end - start for start, end in measurement.notes["still"]) < measurement.length / 2


def robometer(qwen, folder):
    options = {"base_model_id": str(qwen), "torch_dtype": "float32", "device": "cpu", "image_key": KEY}
    return make_reward_model(make_reward_model_config("robometer", pretrained_path=None, **options))


def sarm(qwen, folder):
    """Its processor loads CLIP by name, and a folder of that name in the working directory wins."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens, clip = random_qwen.tokenizer(""), "openai/clip-vit-base-patch32"
    vision = sizes | {"image_size": 64, "patch_size": 16}
    transformers.CLIPModel(transformers.CLIPConfig(text_config=sizes, vision_config=vision)).save_pretrained(clip)
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 64, "width": 64})
    transformers.CLIPProcessor(pictures, tokens).save_pretrained(clip)
    options = {"hidden_dim": 16, "num_heads": 2, "num_layers": 1, "n_obs_steps": 6, "frame_gap": 2}
    config = make_reward_model_config("sarm", device="cpu", image_key=KEY, **options)
    make_reward_pre_post_processors(config)[0].save_pretrained(folder)
    return make_reward_model(config)


@pytest.mark.parametrize("make", [robometer, sarm])
def test_a_trained_model_on_random_weights_equals_lerobots_scorer(make, qwen, tmp_path):
    root, folder = topawr.sim_record("pick_cube", 1, "me/short", fps=5, scene="clean").root, tmp_path / "checkpoint"
    torch.manual_seed(0)
    model = make(qwen, folder)
    model.save_pretrained(folder)
    model.config.pretrained_path = str(folder)
    result = topawr.relabel(root, reward=make.__name__, model=folder, fps=5)
    ours = read_labels(result.path).measurements[0].values
    signals = (
        make_frame_scorer(model).score_episode(LeRobotDataset("me/short", root=root, video_backend="pyav"), 0).signals
    )
    theirs = next(iter(signals.values()))
    assert np.ptp(theirs) > 1e-3 > np.ptp(ours["frozen_estimate"])
    np.testing.assert_allclose(ours["estimate"], theirs, atol=1e-5)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes `source` a package whose entry point `name` is its function `reward`."""

    def call(name, source):
        (tmp_path / f"site/{name}-1.0.dist-info").mkdir(parents=True)
        (tmp_path / f"site/{name}.py").write_text(source)
        (tmp_path / f"site/{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (tmp_path / f"site/{name}-1.0.dist-info/entry_points.txt").write_text(
            f"[topawr.rewards]\n{name} = {name}:reward"
        )
        monkeypatch.syspath_prepend(tmp_path / "site")

    return call


def test_the_plug_in_in_the_docs_is_labelled_checked_and_trained_on(install, dataset):
    page = (Path(__file__).parents[2] / "docs/rewards.md").read_text()
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    install("red_on_green", source)
    result = topawr.relabel(dataset, reward="red_on_green")
    assert len(source.splitlines()) <= 20
    assert result.signal.gain["real"] > 0.3 > 0 == result.signal.gain["frozen"] > result.signal.gain["reversed"]
    assert topawr.train("awr_sim_pick_cube", steps=1).runs[0].effective_sample_size < 0.95


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("too_few", "def reward(video): return [0.5]", "gave 1 finite values for 9 frames"),
        ("not_finite", "def reward(video): return video.times * float('nan')", "gave 0 finite values"),
        ("unloadable", "import nothing_like_it", "Cannot load the reward 'unloadable'"),
        ("raising", "def reward(video): return 1 / 0", "The reward 'raising' failed: ZeroDivisionError"),
    ],
)
def test_a_faulty_plug_in_is_named(name, source, message, install, squares):
    install(name, source)
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(squares, reward=name, episodes="0")
