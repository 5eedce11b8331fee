"""gvl, describe and compass: their logic with a scripted model, and once through with SmolVLM2's real weights."""

import json
import re
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topawr
from benchmarks import long_task
from benchmarks.footage import TASK, moving_picture, write_video
from tests.scripted import filled, square_at
from topawr.labels.file import read_labels
from topawr.rewards import answers
from topawr.rewards.models import Models
from topawr.support.errors import TopawrError
from topawr.vlm.default import CPU_MODEL
from topawr.vlm.loading import find_model
from topawr.vlm.model import Reel

STEPS = ["Push the square to the middle.", "Push the square to the edge."]


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", moving_picture(41, 64, 64), 4)


def sees_the_square(text, pictures, form):
    return filled(form, (100 * square_at(pictures[1:])).round())


def test_gvl_shuffles_the_frames_and_restores_their_order(clip, model):
    model.reply = sees_the_square
    result = topawr.score(clip, TASK, reward="gvl")
    assert sorted(result.notes["shown_in_order"]) == list(range(1, 16)) != result.notes["shown_in_order"]
    np.testing.assert_allclose(result.progress, np.array(result.frames) / 40, atol=0.04)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Sure!\n- **Frame 2:** 100%\n* frame 1 = 12.5 % (the arm is near)", [0.125, 1]),
        ("<think>Frame 1: 90</think>Frame 1: 0\nFrame 2: 1", [0, 0.01]),
        ("Frame 1: 10", "no line for Frame 2"),
        ("Frame 1:\nFrame 2: 20", "no line for Frame 1"),
        ("Frame 1: 10\nFrame 2: 20\nFrame 3: 30", "more than 2 lines"),
        ("Frame 1: 10\nFrame 1: 15\nFrame 2: 20", "Frame 1 twice"),
        ("Frame 1: 10\nFrame 2: 120", "not a percentage"),
        ("Frame 1: -5\nFrame 2: 20", "not a percentage"),
        ("Frame 1: 10\nFrame 2: 40-60%", "not a percentage"),
        ("Frame 1: 10\nFrame 2: 3/5", "not a percentage"),
        ("Frame 1: 10\nFrame 2: 7 out of 10", "not a percentage"),
        ("Frame 1: 10\nFrame 2: 40% to 60%", "not a percentage"),
        ("Frame 1: 10\nFrame 2: about half", "not a percentage"),
        ("Frame 1: 0.2\nFrame 2: 1.0", "fractions"),
        ("", "no line for Frame 1"),
    ],
)
def test_an_answer_is_checked_for_count_and_range(reply, expected, model):
    model.reply, question = lambda *_: reply, (model, Reel(np.zeros((0, 1))), ["?"], answers.labels("Frame", 2))
    if isinstance(expected, list):
        assert answers.ask_shares(*question) == expected
    else:
        with pytest.raises(TopawrError, match=expected):
            answers.ask_shares(*question)
        assert len(model.turns) == answers.ATTEMPTS


def test_a_wrong_answer_is_asked_for_again_and_then_recorded_as_missing(squares, model):
    def reply(text, pictures, form):
        hopeless = len(model.turns) > 2 and len(model.turns) <= 5
        return "Frame 2: 5" if hopeless or "earlier answer" not in text else sees_the_square(text, pictures, form)

    model.reply = reply
    result = topawr.relabel(squares, reward="gvl", episodes="0-2", check=False)
    assert (result.episodes, [skip.episode for skip in result.skipped]) == ([0, 2], [1])
    assert "no usable answer in 3 attempts" in read_labels(result.path).missing[1]
    assert 1 not in pq.read_table(result.path)["episode_index"].to_pylist()
    assert topawr.relabel(squares, reward="gvl", episodes="0-2", check=False).measured == [1]
    assert not read_labels(result.path).missing


def test_a_generating_method_gets_the_signal_check_too(squares, model):
    model.reply = lambda text, pictures, form: filled(
        form, (100 * (square_at(pictures[1:]) - square_at(pictures[:1])).clip(0) * (TASK in text)).round()
    )
    result = topawr.relabel(squares, reward="gvl")
    assert (result.signal.verdict, result.signal.episodes) == ("follows_task", 6)


def describing(text, pictures, form):
    if form.labels[0] == "Object 1":  # it gives the goal away, as models do
        leaks = [f"table ({TASK})", TASK, "push the square", "a square across the table"]
        return filled(form, ["red square: to be pushed across", *leaks])
    if form.labels[0] == "Condition 1":
        return filled(form, ["The square is at the right edge."])
    if len(pictures):
        return filled(form, [f"The square is {x:.0%} along." for x in square_at(pictures)])
    return filled(form, re.findall(r"is (\d+)% along", text))


def test_the_describing_call_never_receives_the_task(clip, model):
    model.reply = describing
    result = topawr.score(clip, TASK, reward="describe")
    assert [(TASK in text, pictures) for text, pictures in model.turns] == [(True, 8), (False, 8), (True, 0), (True, 0)]
    assert not re.search("push|across", model.turns[1][0], re.IGNORECASE)
    assert result.notes["entities"] == ["red square", "table"]
    assert result.notes["conditions"][0] in model.turns[3][0]
    np.testing.assert_allclose(result.progress, np.array(result.frames) / 40, atol=0.04)


def test_describe_with_one_score_too_few_invents_none(clip, model):
    def reply(text, pictures, form):
        whole = describing(text, pictures, form)
        return whole.rpartition("\n")[0] if form.numeric else whole

    model.reply = reply
    with pytest.raises(TopawrError, match="no line for Frame 8"):
        topawr.score(clip, TASK, reward="describe")


@pytest.fixture
def stepper(model):
    """It knows the two STEPS, and no other."""

    def judge(frames, query):
        at = square_at(frames)[1::2]
        done = 2 * at if STEPS[0] in query.question else 2 * at - 1 if STEPS[1] in query.question else 0 * at
        return 8 * (done.clip(0, 1) - 0.8)

    def reply(text, pictures, form):
        return filled(form, re.findall("present step is: (.*)", text) or model.plan)

    model.judge, model.reply, model.plan = judge, reply, STEPS
    return model


@pytest.mark.parametrize("given", [True, False], ids=["self-chained", "the full loop"])
def test_compass_stores_the_step_of_each_frame(given, squares, stepper):
    result = topawr.relabel(
        squares, reward="compass", episodes="13", fps=4, check=False, subtasks=STEPS if given else None
    )
    table = pq.read_table(result.path).to_pandas()
    np.testing.assert_allclose(table["topawr.progress"], np.linspace(0, 1, 53), atol=0.12)
    assert table["topawr.step"].notna().all()
    assert (table["topawr.step"][:25].max(), table["topawr.step"][34:].min()) == (0, 1)
    assert len(stepper.turns) == (0 if given else 3)


def test_compass_stays_flat_from_a_step_that_is_never_confirmed(clip, stepper):
    stepper.plan = [STEPS[0], "Paint the square blue.", STEPS[1]]
    result = topawr.score(clip, TASK, reward="compass")
    assert [step["end"] is not None for step in result.notes["steps"]] == [True, False, False]
    np.testing.assert_allclose(result.progress[12:], 1 / 3)


def test_compass_does_not_move_on_past_the_verifier(clip, stepper):
    judge = stepper.judge
    stepper.judge = lambda frames, query: judge(frames, query) - 99 * (" Yes" in query.answers)
    assert max(topawr.score(clip, TASK, reward="compass").progress) == 0


@pytest.mark.parametrize("seed", range(4))
def test_compass_terminates_whatever_the_model_says(seed, clip, stepper):
    rng = np.random.default_rng(seed)
    stepper.judge, stepper.plan = lambda frames, query: rng.normal(seed, 5, len(frames) // 2), ["Do a thing."] * 12
    progress = topawr.score(clip, TASK, reward="compass").progress
    assert 0 <= min(progress) <= max(progress) <= 1
    assert stepper.asks <= 12 * 4


@pytest.mark.parametrize("source", ["text", "file", "profile", "sarm", "language"])
def test_subtasks_come_from_the_flag_a_profile_or_the_dataset(source, squares, stepper, tmp_path):
    name, flag = squares, {"text": "; ".join(STEPS), "file": "steps.txt"}.get(source)
    (tmp_path / "steps.txt").write_bytes("\r\n".join([*STEPS, ""]).encode("utf-8-sig"))
    if source == "profile":
        (name := tmp_path / "mine.yaml").write_text(json.dumps({"repo_id": str(squares), "subtasks": {TASK: STEPS}}))
    elif source == "sarm":
        row = {"episode_index": 0, "length": 40, "tasks": [TASK], "sparse_subtask_names": STEPS}
        (squares / "meta/episodes.jsonl").write_text(json.dumps(row))
    elif source == "language":
        info = json.loads((squares / "meta/info.json").read_text()) | {"data_path": "{episode_index}.parquet"}
        info["features"]["language_persistent"] = {"dtype": "language"}
        (squares / "meta/info.json").write_text(json.dumps(info))
        rows = [("subtask", 2.0, STEPS[1]), ("plan", 0.0, "All of it."), ("subtask", 0.0, STEPS[0])]
        cell = [dict(zip(("style", "timestamp", "content"), row, strict=True)) for row in rows]
        pq.write_table(pa.table({"language_persistent": [cell] * 40}), squares / "0.parquet")
    result = topawr.relabel(name, reward="compass", episodes="0", subtasks=flag, check=False)
    assert [step["text"] for step in read_labels(result.path).measurements[0].notes["steps"]] == STEPS
    assert not stepper.turns


def test_on_the_long_simulated_task_compass_cuts_the_error_and_passes_the_negatives(tmp_path):
    recorded = topawr.sim_record(
        "shuttle_cube", 2, tmp_path / "long", seed=100, fps=10, mix={"clean": 1, "miss": 1}, scene="clean"
    )
    found = long_task.figures(recorded.root)
    assert recorded.successes == 2
    assert (
        max(found["compass, given the subtasks"], found["compass, finding the steps"]) < 0.4 * found["TOPReward alone"]
    )
    assert found["stopped after two steps of four: final progress"] == 50
    assert found["two extra steps: lowest progress during them"] == 100
    assert found["two extra steps: highest progress before the second step"] <= 55
    assert found["unrelated instruction: highest progress"] == 0


@pytest.fixture(scope="module")
def smol():
    source = find_model(CPU_MODEL, "cpu")
    return source, source.load(64)


@pytest.fixture
def clip_for_smol(smol, tmp_path, monkeypatch):
    for name, value in zip(("source", "vlm"), smol, strict=True):
        monkeypatch.setattr(Models, name, value)
    for limit in (
        "compass.MOST_STEPS",
        "describe._MOST_ENTITIES",
        "describe._MOST_CONDITIONS",
    ):  # each line takes seconds
        monkeypatch.setattr(f"topawr.rewards.published.{limit}", 1)
    return write_video(tmp_path / "clip.mp4", moving_picture(3, 64, 64), 2)


@pytest.mark.parametrize(("reward", "kept"), [("gvl", "shown_in_order"), ("compass", "steps")])
def test_a_method_runs_with_smolvlms_real_weights(reward, kept, clip_for_smol):
    result = topawr.score(clip_for_smol, TASK, reward=reward)
    assert result.frames == [0, 1, 2]
    assert 0 <= min(result.progress) <= max(result.progress) <= 1
    assert result.notes[kept]


def test_smolvlms_real_descriptions_reach_the_assessment(clip_for_smol, monkeypatch):
    """So small a model often assesses in words, which are refused."""
    spy = Mock(wraps=answers.ask_shares)
    monkeypatch.setattr(answers, "ask_shares", spy)
    monkeypatch.setattr(answers, "ATTEMPTS", 1)
    with suppress(topawr.EpisodeError):
        topawr.score(clip_for_smol, TASK, reward="describe")
    (question,) = spy.call_args.args[2]
    assert re.findall(r"^Frame (\d): \S", question, re.MULTILINE) == ["1", "2", "3"]
