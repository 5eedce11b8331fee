"""Whatever happens to one file, there is no traceback, and no other result unless the exit status says so.

The examples are the same in every run. TOPAWR_DAMAGE=10 tries ten times as many, and other ones.
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, seed, settings

from tests import tiny
from tests.damage import damages
from tests.errands import OUT_AND_BACK, errand
from topawr.labels.file import read_labels
from topawr.rewards.fitted.storage import load_model
from topawr.support.errors import TopawrError
from topawr.trials.plan import read_log

TIMES = int(os.environ.get("TOPAWR_DAMAGE", 1))
STORED = Path(__file__).with_name("stored")
DATASET = ("meta/info.json", "meta/stats.json", "meta/tasks.*", "meta/episodes.jsonl", "meta/episodes/*/*")
DATASET += ("data/*/*", "videos/*/*/*")


def for_each(strategy, examples):
    """Runs the function that it decorates, there and then."""
    options = settings(max_examples=examples * TIMES, deadline=None, database=None, suppress_health_check=HealthCheck)
    return lambda check: seed(TIMES)(options(given(strategy)(check)))()


@contextmanager
def damaged(original, damage):
    """Works in a folder of its own, which has a damaged copy under the same name."""
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder, chdir(folder):
        copy = shutil.copytree(original, Path(folder) / original.name, symlinks=True)
        damage.apply(copy)
        yield copy


def can_be_noticed(damage):
    """LeRobot's files have no checksums, so changed bytes may be just another picture, number or text."""
    is_ours = damage.file.startswith("scores/") and damage.kind != "odd value"  # which writes no checksums
    return is_ours or not damage.changes_content


@pytest.fixture(params=["v3.0", "v2.1"])
def recording(request, model, cli):
    """With labels that the scripted model has just made."""
    root = tiny.copy() if request.param == "v3.0" else tiny.copy_as_v21()
    shutil.rmtree(root / "scores", ignore_errors=True)
    assert cli("relabel", "--repo-id", root, "--no-check").exit_code == 0
    return root


def test_each_episode_is_read_as_it_was_or_is_named(recording):
    clean, _ = tiny.contents(recording)

    @for_each(damages(recording, *DATASET), 30)
    def _(damage):
        with damaged(recording, damage) as root:
            try:
                found, reasons = tiny.contents(root)
            except TopawrError:
                return
        if can_be_noticed(damage):
            assert found == {index: read for index, read in clean.items() if index not in reasons}


def test_labels_are_read_as_they_were_or_refused(recording):
    def content(root):
        labels = read_labels(root / "scores/topawr.parquet")
        episodes = {
            index: (m.key, m.length, m.notes, m.anchors.tolist(), {key: x.tolist() for key, x in m.values.items()})
            for index, m in labels.measurements.items()
        }
        return labels.settings, labels.signal, episodes

    clean = content(recording)

    @for_each(damages(recording, "scores/*.parquet"), 60)
    def _(damage):
        with damaged(recording, damage) as root:
            try:
                assert content(root) == clean or not can_be_noticed(damage)
            except TopawrError:
                return


def test_commands_on_a_damaged_dataset(recording, cli):
    def results(root):
        """For each command that exits 0."""
        found = {}
        if succeeds(cli("train", *tiny.words(root), "steps=2", "output_dir=run")):
            found["train"] = Path("run/checkpoints/last/pretrained_model/model.safetensors").read_bytes()
        succeeds(cli("report", root, "--episodes", "0"))
        if succeeds(cli("relabel", "--repo-id", root, "--no-check", "--out", "new")):
            found["relabel"] = pq.read_table("new/scores/topawr.parquet")["topawr.progress"]
        return found

    clean = results(recording)
    assert list(clean) == ["train", "relabel"]

    @for_each(damages(recording, *DATASET, "scores/*.parquet"), 4)
    def _(damage):
        with damaged(recording, damage) as root:
            found = results(root)
        assert not can_be_noticed(damage) or all(result == clean[name] for name, result in found.items())


def test_a_damaged_run_resumes_as_it_was_or_is_refused(cli):
    clean = tiny.learned(tiny.train(tiny.copy(), "output_dir=run", "steps=6", "keep_checkpoints=3"))
    shutil.rmtree("run/checkpoints/000006")
    run, last = Path("run").absolute(), "checkpoints/000004"
    files = ("recipe.yaml", "data.json", "weights.npy", "metrics.jsonl", f"{last}/*.json")

    @for_each(damages(run, *files, f"{last}/*/*.json", f"{last}/*/*.safetensors"), 12)
    def _(damage):
        with damaged(run, damage):
            succeeds(cli("report", "run"))
            if succeeds(done := cli("train", "resume=run", "--json")):
                learned = (Path(json.loads(done.stdout)["checkpoint"]) / "model.safetensors").read_bytes()
                is_an_edit = damage.file == "recipe.yaml" and damage.kind == "overwrite"  # it may be a valid one
                assert learned == clean or is_an_edit


def test_a_damaged_evaluation_is_counted_as_it_was_or_shown_as_unfinished(cli):
    def counted(folder):
        trials = read_log(folder).trials
        return sorted((trial.position, trial.policy, trial.outcome) for trial in trials if trial.outcome != "repeat")

    evaluation = STORED / "v1/eval"
    clean = counted(evaluation)

    @for_each(damages(evaluation, "plan.json", "trials.jsonl"), 60)
    def _(damage):
        with damaged(evaluation, damage) as folder:
            if succeeds(cli("report", folder)) and not damage.changes_content:
                found = counted(folder)
                assert found == [trial for trial in clean if trial[:2] not in read_log(folder).remaining()]


def test_a_damaged_audit_or_fitted_model_is_refused_or_works(cli):
    track = errand(99, OUT_AND_BACK)
    clean = load_model(STORED / "v1/fitted.npz").measure(track).progress.tolist()

    @for_each(damages(STORED / "v1", "fitted.npz"), 40)
    def _(damage):
        with damaged(STORED / "v1", damage) as folder, suppress(TopawrError):
            assert load_model(folder / "fitted.npz").measure(track).progress.tolist() == clean

    @for_each(damages(STORED / "v2", "audit.json"), 40)
    def _(damage):
        with damaged(STORED / "v2", damage) as folder:
            succeeds(cli("report", folder / "audit.json"))


def succeeds(done):
    assert done.exit_code in (0, 2, 3), done.stderr
    return done.exit_code == 0
