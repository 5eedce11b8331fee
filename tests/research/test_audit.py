import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import topawr
from benchmarks.footage import TASK
from tests.scripted import filled, square_at
from topawr.data.profile import dataset_profile, expand
from topawr.labels.file import read_labels
from topawr.support.errors import TopawrError
from topawr.vlm.qwen3_vl import Qwen3VL


def follows(frames, query):
    """With a clock on top, as a real model has."""
    return 8 * square_at(frames)[1::2] * ("square" in query.question) - 4 + np.log1p(np.arange(len(frames) // 2))


@pytest.fixture(scope="module")
def twelve(made_once):
    return made_once(
        "twelve", lambda folder: topawr.sim_record("pick_cube", 12, folder, seed=100, fps=5, scene="clean")
    )


def test_the_built_in_rewards_are_each_called_what_they_are(twelve, cli):
    done = cli("audit", "--repo-id", twelve, "--reward", "true_progress,clock,change,noise", "--json")
    findings = json.loads(done.stdout)["findings"]
    assert [each["signal"]["verdict"] for each in findings] == ["follows_task", "clock", "change_only", "clock"]
    assert ["noise" in each["signal"]["meaning"] for each in findings] == [False, False, False, True]
    true, clock, *_ = findings
    assert (true["roc_auc"], true["kendall_tau"], true["progress_error"]["mean"] < 3) == ({"final": 1}, 1, True)
    assert clock["voc"]["real"]["mean"] == clock["voc"]["frozen"]["mean"] == pytest.approx(1)
    assert cli("relabel", "--repo-id", twelve, "--reward", "true_progress").exit_code == 2


@pytest.mark.parametrize(
    ("judge", "verdict", "words"),
    [
        (follows, "follows_task", "follows the task"),
        (lambda frames, query: np.arange(len(frames) // 2), "clock", "no better than a clock"),
        (
            lambda frames, query: np.abs(square_at(frames) - square_at(frames[:1]))[1::2],
            "change_only",
            "not its direction",
        ),
        (lambda frames, query: square_at(frames)[1::2], "inconclusive", "this task from another"),
        (
            lambda frames, query: np.minimum(square_at(frames), 0.3)[1::2] * (TASK in query.question),
            "inconclusive",
            "half-done",
        ),
    ],
)
def test_the_signal_check_of_a_vlm_is_stored_with_its_labels(judge, verdict, words, squares, model):
    model.judge = judge
    result = topawr.relabel(squares)
    stored = read_labels(result.path).signal
    assert (stored["verdict"], stored["episodes"], words in stored["meaning"]) == (verdict, 12, True)
    assert set(stored["gain"]) == {"real", "frozen", "reversed", "cut", "other_task"}
    assert stored["advice"] in result.summary()


def test_the_controls_encode_one_more_block_at_most(squares, qwen, monkeypatch):
    blocks, encode = [], Qwen3VL.encode
    monkeypatch.setattr(Qwen3VL, "encode", lambda self, frames: blocks.append(len(frames) // 2) or encode(self, frames))
    (measurement,) = read_labels(topawr.relabel(squares, model=qwen, episodes="0").path).measurements.values()
    assert sum(blocks) == len(measurement.anchors) + 1


def test_a_clock_whose_slope_depends_on_the_wording_is_still_a_clock(squares, model):
    model.reply = lambda text, pictures, form: filled(form, [50 if TASK in text or "towel" in text else 80] * 15)
    assert topawr.relabel(squares, reward="gvl", wordings=["Shove it over."]).signal.verdict == "clock"


def test_train_refuses_a_clock_unless_told_and_repeats_a_doubt(dataset, model, capsys):
    model.judge = lambda frames, query: np.arange(len(frames) // 2)
    assert "--reward fitted" in topawr.relabel(dataset).next_command
    with pytest.raises(TopawrError, match=r"(?s)no better than a clock.*allow_clock=true"):
        topawr.train("awr_sim_pick_cube", steps=1)
    capsys.readouterr()
    topawr.train("awr_sim_pick_cube", steps=1, allow_clock=True)
    assert "no better than a clock" in capsys.readouterr().err
    topawr.relabel(dataset, episodes="0-1", out="few")
    topawr.train("awr_sim_pick_cube", steps=1)
    assert "too few episodes to tell" in capsys.readouterr().err


def test_wordings_are_generated_marked_saved_and_then_the_users(squares, model):
    def reply(text, pictures, form):
        words, goal = ["Shove the square over.", TASK], ["It is across.", "It lies there."]
        return filled(form, words if "other words" in text else goal if "how things stand" in text else [])

    model.judge, model.reply = follows, reply
    (found,) = topawr.audit(squares, episodes="0-3").findings
    file = Path("outputs/wordings/me-squares.yaml")
    saved = yaml.safe_load(file.read_text())
    assert saved == {
        "written_by": "scripted",
        TASK: {"words": ["Shove the square over."], "syntax": [], "goal": ["It is across.", "It lies there."]},
    }
    assert "Model-written" in file.read_text()
    assert [(each.kind, each.flip_rate) for each in found.wordings] == [("words", 0), ("goal", 1), ("all", 2 / 3)]
    assert (found.wordings_by, found.model_hash, len(found.frames_hash)) == ("scripted", "1", 16)

    file.write_text(f"{TASK}:\n  goal: [The square is across.]")
    (edited,) = topawr.audit(squares, episodes="0-3").findings
    assert ([(each.kind, each.crossing_rate) for each in edited.wordings], edited.wordings_by) == ([("goal", 0)], None)
    assert (edited.frames_hash, edited.voc) == (found.frames_hash, found.voc)
    assert Path("outputs/audit/me-squares/audit-earlier.json").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.txt", "\ufeff# mine\r\nShove the square.\r\n\r\nGet it across.\r\n"),
        ("w.yaml", "words: [Shove the square.]\ngoal: Get it across."),
        ("w.json", json.dumps({TASK: ["Shove the square.", "Get it across."]})),
        ("w.csv", "Kind;Wording\nwords;Shove the square.\ngoal;Get it across.\n"),
    ],
)
def test_relabel_averages_over_the_wordings(name, content, squares, model):
    model.judge = follows
    Path(name).write_bytes(content.encode())
    alone = [
        read_labels(topawr.relabel(squares, episodes="0", task=task, out="each").path).measurements[0].values
        for task in (TASK, "Shove the square.", "Get it across.")
    ]
    together = read_labels(topawr.relabel(squares, episodes="0", wordings=name).path).measurements[0].values
    for key in ("logp_true", "frozen_logp_false"):
        np.testing.assert_allclose(together[key], np.mean([values[key] for values in alone], axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("verbs: [Go.]", "Unknown task with wordings 'verbs'"),
        ("words: [Go.]\nverbs: [Go.]", "kind of wording"),
        ("- a: [b]", "Cannot read"),
    ],
)
def test_wordings_that_cannot_be_read_are_explained(content, message, squares, model):
    Path("w.yaml").write_text(content)
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(squares, wordings="w.yaml")


def test_success_scores_are_stored_and_outcomes_fit_a_threshold(squares, model):
    Path("outcomes.csv").write_bytes(
        "Episode;Result\r\n0;failure\r\n1,0;0\r\n12;TRUE\r\n13;success\r\n5;\r\n".encode("utf-16")
    )
    model.judge = lambda frames, query: np.arange(len(frames) // 2)
    result = topawr.relabel(squares, fps=10, outcomes="outcomes.csv")
    assert (result.detection.score, result.detection.held_out_auc, result.detection.worst) == ("v2", 1, list(range(7)))
    stored = pq.read_table(result.path).to_pandas().groupby("episode_index").first()
    for each in result.detection.ranking:
        assert [stored[f"topawr.success_{name}"][each.episode] for name in each.scores] == pytest.approx(
            list(each.scores.values())
        )


@pytest.mark.parametrize(
    ("row", "message"), [("14,1", "no episode '14'"), ("0,maybe", "line 3"), ("1,0", "another outcome")]
)
def test_outcomes_that_do_not_fit_stop_it_before_any_work(row, message, squares, model):
    Path("outcomes.csv").write_text(f"episode,outcome\n1,1\n{row}\n")
    with pytest.raises(TopawrError, match=message):
        topawr.audit(squares, outcomes="outcomes.csv")
    assert model.asks == 0


def test_our_own_rollouts_bring_their_outcomes(state_policy, model):
    trials = topawr.evaluate("sim", 2, state_policy, time_limit=1)
    ranking = topawr.relabel(trials.rollouts, reward="topreward").detection.ranking
    assert [each.outcome for each in ranking] == [0, 0]


def test_methods_stand_side_by_side_and_one_that_fails_is_listed(squares, model, cli):
    model.judge, model.reply = follows, lambda text, pictures, form: filled(form, [50] * 15) if form.numeric else ""
    done = cli(
        "audit", "--repo-id", squares, "--reward", "topreward,gvl,describe", "--episodes", "0-3", "--wordings", "none"
    )
    rows = [line.split()[:3] for line in done.stdout.splitlines()]
    assert done.exit_code == 3
    assert ["topreward", "follows_task", "4"] in rows
    assert ["gvl", "clock", "4"] in rows
    assert "Not audited: me/squares, describe: No chosen episode" in done.stdout


def test_stored_labels_are_audited_without_their_model(squares, model):
    model.judge = follows
    topawr.relabel(squares)
    model.judge = None
    (found,) = topawr.audit(squares, reward="scores:topawr").findings
    assert (found.signal.verdict, found.voc["frozen"].count) == ("follows_task", 12)


def test_the_papers_protocol_runs_over_a_list_of_profiles(squares, model, tmp_path, monkeypatch):
    shipped = expand(["manirewardbench_*", "oxe_*"])
    assert len({dataset_profile(name).repo_id for name in shipped}) == 8
    (tmp_path / "datasets").mkdir()
    for number, name in enumerate(shipped):  # the working directory's profiles win, so nothing is downloaded
        root = shutil.copytree(squares, tmp_path / f"copy{number}") if number else tmp_path / "datasets"
        (tmp_path / f"datasets/{name}.yaml").write_text(f"repo_id: {root}\nepisodes: 0-1")
    model.judge = follows
    result = topawr.audit(paper=True)
    assert (len(result.findings), [skip.dataset for skip in result.skipped]) == (7, shipped[:1])
    assert read_labels(result.findings[0].labels).progress_from == "logp"
    assert "topreward  7         1.00  1.00" in result.summary()
