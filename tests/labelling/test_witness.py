"""Without --reward, a VLM gets the fitted reward as a second witness. The VLM is scripted, and the videos made up."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import topawr
from tests.pushing import way, write_pushing
from topawr.labels.file import read_labels

# It pushes the square most of the way, brings it back, and then does the task.
UNDOING, UNDONE = 11, slice(31, 48)
ARMS = [way((0, 0), (40 + number, 1)) for number in range(UNDOING)] + [way((0, 0), (28, 0.7), (52, 0.1), (88, 1))]


@pytest.fixture(scope="module")
def _pushes(made_once):
    return made_once("pushes", lambda folder: write_pushing(folder, ARMS))


@pytest.fixture
def pushes(_pushes, tmp_path, model):
    """With a VLM that is only a clock."""
    model.judge = lambda frames, query: np.arange(len(frames) // 2)
    return shutil.copytree(_pushes, tmp_path / "pushes")


def weights(path):
    table = pq.read_table(path).to_pandas()
    return [rows["topawr.weight"].to_numpy() for _, rows in table.groupby("episode_index")]


def test_it_finds_what_the_vlm_cannot_and_gives_the_weights_of_the_fitted_reward_alone(pushes, cli):
    printed = json.loads(cli("relabel", "--repo-id", pushes, "--json").stdout)
    assert (printed["reward"], printed["signal"]["verdict"], printed["witness_is_used"]) == ("topreward", "clock", True)
    assert printed["next_command"].startswith("topawr train")
    assert "uniform" not in printed["next_command"]
    *flawless, undoing = weights(printed["path"])
    assert not undoing[UNDONE].any()
    assert min(np.mean(episode > 0) for episode in flawless) > 0.9
    np.testing.assert_equal(weights(printed["path"]), weights(printed["witness"]))


def test_shards_give_what_one_run_does(pushes):
    whole = topawr.relabel(pushes, out="whole")
    first, second = (topawr.relabel(pushes, shard=f"{number}/2") for number in (1, 0))
    assert (first.episodes, first.witness_is_used) == ([1, 3, 5, 7, 9, 11], True)
    assert second.path.read_bytes() == whole.path.read_bytes()
    assert sorted(path.name for path in pushes.glob("scores/*.parquet")) == ["topawr-fitted.parquet", "topawr.parquet"]
    assert "The fitted reward passed its own check" in second.summary()


def test_it_covers_the_whole_label_file_when_that_is_made_in_parts(pushes):
    few = topawr.relabel(pushes, episodes="4-11")
    assert (few.witness, "The fitted reward" in few.summary()) == (None, False)
    rest = topawr.relabel(pushes, episodes="0-3")
    assert list(read_labels(rest.witness).measurements) == list(range(12))
    assert not weights(rest.path)[UNDOING][UNDONE].any()


def test_the_papers_method_has_none_but_rollouts_take_that_of_their_demonstrations(pushes, tmp_path, monkeypatch):
    rollouts = write_pushing(tmp_path / "rollouts", [way((0, 0), (36, 1)), way((0, 0), (20, 0.4))])
    demonstrations = topawr.relabel(pushes)
    assert topawr.relabel(rollouts, reward="topreward").witness is None
    monkeypatch.setattr("topawr.commands.relabel.card_behind", lambda root: SimpleNamespace(labels=demonstrations.path))
    witness = read_labels(topawr.relabel(rollouts, reward="topreward", check=False).witness)
    assert witness.settings.shares_scale(read_labels(demonstrations.witness).settings)
    assert [measurement.notes["finished"] for measurement in witness.measurements.values()] == [True, False]
