"""Runs as each format version stored them, each with checkpoints at steps 2 and 4. They must resume as they were.

Their dataset has two tasks, two episodes that go backwards, a clock, and a joint that never moves. Its labels are
scripted, and so are the frames that `v3` skips. In `v4`, marks had cut a stretch and an episode.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import topawr
from topawr.support.errors import TopawrError
from topawr.training.metrics import read_metrics
from topawr.training.record import gather_again, stored_lesson, stored_recipe

RUNS = Path(__file__).with_name("runs")


@pytest.fixture(autouse=True)
def _copied(tmp_path):
    shutil.copytree(RUNS, tmp_path, dirs_exist_ok=True)


def assert_resumes_as_it_went(name):
    shutil.rmtree(f"{name}/checkpoints/000004")
    checkpoint = topawr.train(resume=name).checkpoint
    losses = ([line["loss"] for line in read_metrics(run)[1:]] for run in (Path(name), RUNS / name))
    assert next(losses) == pytest.approx(next(losses), rel=1e-4)
    for file in checkpoint.glob("policy_*.safetensors"):
        stored = RUNS / name / "checkpoints/000004/pretrained_model" / file.name
        torch.testing.assert_close(load_file(file), load_file(stored), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["v1", "v2", "v3", "v4"])
def test_a_stored_run_goes_on_with_its_own_weights_and_normalisation(name):
    assert_resumes_as_it_went(name)
    shutil.rmtree("squares/scores")
    assert_resumes_as_it_went(name)


def test_a_run_and_labels_outlast_rows_that_overrule_the_listed_tasks():
    """They were stored under the episode list's texts. Now the frames' own texts count."""
    tasks = pd.read_parquet("squares/meta/tasks.parquet")
    tasks.rename(index=lambda text: f"Please: {text}").to_parquet("squares/meta/tasks.parquet")
    assert len(topawr.load_labels("squares")) == 188
    assert_resumes_as_it_went("v3")


def test_a_version_1_run_finds_its_labels_after_relabelling(model):
    topawr.relabel("squares", check=False)
    assert_resumes_as_it_went("v1")


def test_a_version_1_run_without_its_labels_says_so():
    shutil.rmtree("squares/scores")
    with pytest.raises(TopawrError, match="episodes or their labels have changed"):
        topawr.train(resume="v1")


@pytest.mark.parametrize(("setting", "digest"), json.loads((RUNS / "v1-digests.json").read_text()).items())
def test_every_weighting_of_version_1_gives_the_hash_that_it_stored(setting, digest):
    """Each hash is from a run like `v1` with that one setting."""
    folder, record = Path("v1"), json.loads(Path("v1/data.json").read_text())
    if setting.startswith("dataset.labels"):
        record["datasets"][0] |= {"labels": "squares/scores/other.parquet#weight", "labels_sha256": None}
    (folder / "data.json").write_text(json.dumps(record | {"digest": digest}))
    _, recipe = stored_recipe(folder, [setting])
    weights = np.concatenate(stored_lesson(folder, recipe, gather_again(folder, recipe)[0], 4, may_write=False).weights)
    assert (weights.std() > 0) == (setting != "weighting.method=uniform")
