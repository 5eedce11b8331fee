"""Files as each format version wrote them. They must open, whole, in every later release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import topawr
from tests import tiny
from tests.errands import EMPTY_HANDED, OUT_AND_BACK, errand, wander
from topawr.assess.curves import progress_curves
from topawr.assess.success import success_scores
from topawr.data.dataset import open_dataset
from topawr.data.provenance import read_provenance
from topawr.demonstrating.folder import Targeted, read_targeted
from topawr.labels.file import INFO_KEY, read_labels
from topawr.labels.findings import read_findings
from topawr.labels.marks import Dismissed, Mark
from topawr.labels.marks_file import read_marks
from topawr.policies.card import read_card
from topawr.rewards.fitted.storage import load_model
from topawr.rounds.folder import Folder
from topawr.rounds.rounds import finished_rounds
from topawr.training.recipe import load_recipe
from topawr.trials.plan import Conditions, open_log, read_log

V1, V2 = Path(__file__).with_name("v1"), Path(__file__).with_name("v2")


@pytest.mark.parametrize(("folder", "reward"), [(V1, "topreward"), (V1, "graph"), (V2, "topreward"), (V2, "compass")])
def test_labels_give_the_progress_that_they_were_saved_with(folder, reward):
    labels = read_labels(folder / f"{reward}.parquet")
    curves = progress_curves(list(labels.measurements.values()), labels.progress_from)
    saved = pq.read_table(folder / f"{reward}.parquet")
    assert (labels.settings.reward, list(labels.measurements)) == (reward, [0, 1])
    np.testing.assert_allclose(
        np.concatenate([curve.progress for curve in curves]), saved["topawr.progress"], atol=1e-6
    )
    raw = {name.removeprefix("topawr.") for name in saved.column_names[3:] if "success" not in name}
    assert set(labels.measurements[0].values) == raw - {"progress", "advantage", "weight"}


def test_version_2_keeps_wordings_notes_the_verdict_and_what_is_missing():
    labels, compass = (read_labels(V2 / f"{reward}.parquet") for reward in ("topreward", "compass"))
    assert list(labels.settings.options["wordings"].values()) == [
        [{"kind": "goal", "text": "The cube is on the disc."}]
    ]
    assert (labels.signal["verdict"], list(labels.missing), list(success_scores(labels))) == (
        "inconclusive",
        [2],
        ["v2", "v1"],
    )
    assert [step["text"] for step in compass.measurements[0].notes["steps"]] == [
        "Grasp the cube.",
        "Put it on the disc.",
    ]


def test_version_1_measurements_are_reused_and_not_set_aside(squares, model):
    """The file is made as version 1 wrote it: without the keys and columns that came later."""
    path = topawr.relabel(squares).path
    table = pq.read_table(path)
    info = json.loads(table.schema.metadata[INFO_KEY])
    ours = info["topawr"] | {"format_version": 1}
    del ours["signal"], ours["missing"], ours["settings"]["options"]
    for episode in ours["episodes"].values():
        del episode["notes"], episode["fps"]
        episode["measured"] = [name for name in episode["measured"] if "other_task" not in name]
    table = table.drop_columns([name for name in table.column_names if "other_task" in name or "success" in name])
    pq.write_table(
        table.replace_schema_metadata(table.schema.metadata | {INFO_KEY: json.dumps(info | {"topawr": ours})}), path
    )
    assert topawr.relabel(squares, check=False).measured == []
    assert len(topawr.relabel(squares).measured) == 12
    assert list(squares.glob("scores/*.parquet")) == [path]


def test_findings_keep_their_cameras_and_videos():
    checked = read_findings(V1 / "topawr.parquet")
    assert [(each.episode, each.kind, each.seconds, each.subject) for each in checked.findings] == [
        (5, "camera_moved", None, "observation.images.secondary_0"),
    ]
    assert (len(checked.fingerprints), len(checked.fingerprints[19])) == (20, 2)


def test_every_stored_file_makes_a_report():
    paths = [*V1.glob("*.parquet"), *V2.glob("*.parquet"), V2 / "audit.json", V1 / "eval", V2 / "eval", V1, V2 / "run"]
    assert topawr.report(*paths).sections == ["labels"] * 4 + [
        "audit",
        "evaluation",
        "evaluation",
        "training",
        "training",
    ]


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


def test_the_later_recipe_and_trial_log():
    _, recipe = load_recipe(V2 / "run/recipe.yaml", [])
    assert (recipe.allow_clock, recipe.preload_frames, recipe.task) == (True, False, "Keep ${this} as text.")
    assert [trial.outcome for trial in read_log(V2 / "eval").trials] == ["failure", "failure"]


def test_a_fitted_model_that_goes_by_endings_scores_as_when_it_was_saved():
    """It learned from `wander(0)` to `wander(19)`, with 8 waves."""
    whole, short = (load_model(V2 / "fitted.npz").measure(wander(99, gets)) for gets in (1, 0.2))
    assert (whole.notes["finished"], short.notes["finished"]) == (True, False)
    np.testing.assert_allclose([whole.progress[-1], short.progress[-1]], [1.0, 0.365], atol=0.01)


def test_a_fitted_model_scores_as_when_it_was_saved():
    """It learned from `errand(0)` to `errand(11)`, with 8 waves to keep the file small."""
    model = load_model(V1 / "fitted.npz")
    whole, empty = (model.measure(errand(99, route)) for route in (OUT_AND_BACK, EMPTY_HANDED))
    assert (whole.notes["finished"], empty.notes["finished"]) == (True, False)
    np.testing.assert_allclose(whole.progress[::6], [0.007, 0.298, 0.587, 0.885, 0.99], atol=0.01)


@pytest.mark.parametrize("folder", [V1, V2])
def test_marks_find_their_episodes(folder):
    root = tiny.copy()
    shutil.copy(folder / "marks.json", root / "scores")
    assert read_marks(open_dataset(str(root))) == {
        1: Mark("good"),
        2: Mark(dismissed=(Dismissed("undone", (0.0, 2.4)),)),
        4: Mark("bad"),
        7: Mark(cuts=((3, 8),), restored=((10, 12),)),
    }
    marks = json.loads((folder / "marks.json").read_text())
    for place in (0, 1):  # by the joints alone, then by the video alone
        episodes = [each | {"fingerprints": [each["fingerprints"][place]]} for each in marks["episodes"]]
        (root / "scores/marks.json").write_text(json.dumps(marks | {"episodes": episodes}))
        assert list(read_marks(open_dataset(str(root)))) == [1, 2, 4, 7]


def test_version_1_rounds_keep_their_setup_successes_and_take_overs():
    folder = Folder(V1 / "rounds")
    assert (folder.setup().trials, folder.setup().seed, folder.setup().scripted_operator) == (20, 100, True)
    assert [(each.successes, each.interventions) for each in finished_rounds(folder)] == [(10, 12), (12, 8)]
    assert (folder.setup().remedy, folder.setup().anew) == ("take-overs", None)


def test_version_2_rounds_keep_their_remedy_and_the_notes_of_their_demonstrations():
    folder = Folder(V2 / "rounds")
    assert folder.setup().remedy == "demonstrations"
    assert [(each.successes, each.demonstrations) for each in finished_rounds(folder)] == [(7, 39)]
    assert read_targeted(folder.demonstrations(0)) == Targeted("../trials", 0)
    noted = read_provenance(folder.demonstrations(0))
    assert (noted.units, noted.calibrations[0]["elbow_flex"]["homing_offset"]) == ("degrees", 1290)


def test_a_dataset_that_aa07c9c_labelled_and_marked_is_assessed_with_all_that_it_stored():
    """Its labels have that release's notes on motion, and an outcome. A finding is dismissed, and a second is cut."""
    root = shutil.copytree(V1.with_name("aa07c9c") / "pushing", Path("pushing"))
    result = topawr.export(root, dry_run=True, keep="detour")
    removed = [(each.episode, each.reason) for each in result.removed]
    assert removed == [(0, "idle"), (2, "idle"), (2, "idle"), (3, "cut"), (4, "failed"), (5, "failed")]
    alone = topawr.load_labels(shutil.copy(root / "scores/topawr.parquet", "alone.parquet"))
    assert alone.query("episode_index == 0 and weight == 0").frame_index.tolist() == list(range(25, 56))
