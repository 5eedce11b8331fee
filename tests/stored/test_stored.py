"""Files as each format version wrote them. They must open, whole, in every later release."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from topawr.evaluation.card import read_card
from topawr.evaluation.plan import Conditions, open_log
from topawr.labels.file import read_labels
from topawr.rewards.progress import progress_curves
from topawr.training.recipe import load_recipe

V1 = Path(__file__).with_name("v1")


@pytest.mark.parametrize("reward", ["topreward", "graph"])
def test_labels_give_the_progress_that_they_were_saved_with(reward):
    labels = read_labels(V1 / f"{reward}.parquet")
    curves = progress_curves(list(labels.measurements.values()), labels.progress_from)
    saved = pq.read_table(V1 / f"{reward}.parquet")["topawr.progress"]
    assert (labels.settings.reward, list(labels.measurements)) == (reward, [0, 1])
    np.testing.assert_allclose(np.concatenate([curve.progress for curve in curves]), saved, atol=1e-6)


def test_a_trial_log_continues(tmp_path):
    folder = shutil.copytree(V1 / "eval", tmp_path / "eval")
    conditions = Conditions("so100", ["aaaa", "bbbb"], "operator", ["grasped it"], 20.0, 0)
    log = open_log(conditions, [], 2, False, folder)
    assert [(trial.outcome, trial.stage) for trial in log.trials] == [("success", 1), ("repeat", 0), ("failure", 1)]
    assert log.remaining() == [(1, 1), (1, 0)]


def test_a_runs_recipe_and_card():
    _, recipe = load_recipe(V1 / "recipe.yaml", [])
    card = read_card(V1)
    assert (recipe.steps, recipe.weighting.temperature, recipe.policy["act"]["chunk_size"]) == (1, 0.5, 20)
    assert (card.fps, card.units, len(card.start_pose), card.rubric) == (20, "degrees", 6, recipe.rubric)
