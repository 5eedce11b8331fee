"""`topawr tune`, with a small Qwen3-VL of random weights on made-up videos."""

import json
import shlex
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText

import topawr
from benchmarks import footage, random_qwen
from topawr.research.tune import loop
from topawr.research.tune.split import SplitEngine
from topawr.rewards.questions import ANSWERS, PROMPT
from topawr.support.errors import TopawrError
from topawr.vlm.adapter import CONFIG, WEIGHTS
from topawr.vlm.default import CPU_MODEL
from topawr.vlm.engine import Batching
from topawr.vlm.loading import find_model
from topawr.vlm.model import Query, Reel

OPTIONS = {"steps": 160, "frame_size": 64, "device": "cpu", "outcomes": {0: "failure"}}
STORED = Path(__file__).parents[2] / "stored/adapter"
REEL = Reel(np.stack(list(footage.moving_picture(4, 64, 64))))


def query(task="Push it.", order=(0, 1, 2, 3), after=None):
    return Query(order, (0.0, 0.5, 1.0, 61.5)[: len(order)], PROMPT.format(task=task), ANSWERS, after)


@pytest.fixture(scope="module")
def first(made_once, qwen):
    results = []

    def make(folder):
        data = footage.write_dataset(folder.with_name("squares"), range(24, 32))
        results.append(topawr.tune(data, out=folder, model=qwen, **OPTIONS))

    made_once("tuned", make)
    return results[0]


@pytest.fixture
def tuned(first, tmp_path):
    """With its dataset, `squares`, and its cache, in the working directory."""
    shutil.copytree(first.adapter.parent, tmp_path, dirs_exist_ok=True)
    return replace(first, adapter=Path("tuned"))


@pytest.mark.parametrize("family", ["qwen", "moe", "smolvlm"])
def test_the_two_parts_equal_the_one_pass(family, qwen):
    name = {"qwen": qwen, "smolvlm": CPU_MODEL}.get(family) or random_qwen.save(Path("moe"), moe=True)
    engine = SplitEngine(find_model(name, "cpu").load(64).family, Batching(1, 20, 60))
    videos, reel = (
        [[query(after=(-1, 0)), query("Pull.", after=(-1,))], [query(order=(3, 2), after=(-1,))]],
        replace(REEL, encoded={}),
    )
    expected = np.concatenate([table for queries in videos for table in engine.ask(reel, queries)])
    states = [engine.lower(reel, queries) for queries in videos]
    with torch.no_grad():
        hidden, answers = engine.upper(states), torch.cat([each.answers for each in states])
        np.testing.assert_allclose(engine.answer_logprobs(hidden, answers), expected, atol=1e-4, rtol=0)
        np.testing.assert_allclose(engine.margins(hidden, answers), expected @ [1, -1], atol=1e-4, rtol=0)


def test_it_learns_and_the_audit_command_agrees_with_its_own(tuned):
    assert (len(tuned.learned), len(tuned.held_out)) == (4, 4)
    assert 0 in tuned.learned
    assert tuned.after.progress_error < tuned.before.progress_error
    assert tuned.after.signal.gain["real"] > tuned.before.signal.gain["real"] + 0.5
    (found,) = topawr.audit("squares", model="tuned", episodes=tuned.held_out, wordings="none", device="cpu").findings
    assert found.signal.gain == pytest.approx(tuned.after.signal.gain, abs=1e-3)


def test_peft_alone_opens_the_adapter(tuned):
    base = json.loads((tuned.adapter / CONFIG).read_text())["base_model_name_or_path"]
    merged = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(base), "tuned").merge_and_unload()
    plain = find_model(base, "cpu").load(64)
    (before,) = plain.ask(replace(REEL, encoded={}), [query()])
    plain.model.load_state_dict(merged.state_dict())
    engines = plain, find_model("tuned", "cpu").load()
    (theirs,), (ours,) = (engine.ask(replace(REEL, encoded={}), [query()]) for engine in engines)
    np.testing.assert_allclose(theirs, ours, atol=1e-3)
    assert np.abs(ours - before).max() > 0.5


def test_a_stopped_run_continues_to_the_same_weights_and_sees_no_video_twice(tuned, qwen, monkeypatch):
    real, steps = loop._loss, []

    def stopping(*given):
        steps.append(1)
        if len(steps) == 55:
            raise KeyboardInterrupt
        return real(*given)

    monkeypatch.setattr(loop, "_loss", stopping)
    monkeypatch.setattr(SplitEngine, "lower", None)
    with pytest.raises(KeyboardInterrupt):
        topawr.tune("squares", out="again", model=qwen, **OPTIONS)
    with pytest.raises(TopawrError, match="has not finished"):
        find_model("again", "cpu")
    again = topawr.tune("squares", out="again", **OPTIONS)
    assert len(steps) == 55 + 110
    torch.testing.assert_close(load_file(again.adapter / WEIGHTS), load_file(tuned.adapter / WEIGHTS))
    assert asdict(again.before) == asdict(tuned.before)


def test_it_says_when_it_did_not_help(tuned, qwen, cli):
    Path("outcomes.csv").write_text("episode,outcome\n0,failure\n")
    flags = "--model", qwen, "--frame-size", 64, "--outcomes", "outcomes.csv", "--steps", 1, "--json"
    result = json.loads(cli("tune", "--repo-id", "squares", *flags).stdout)
    assert not result["helped"]
    assert shlex.split(result["next_command"])[-2:] == ["--reward", "fitted"]
    assert "did not help" in replace(tuned, helped=False).summary()
    for rate in (0.0, 0.5):
        summary = replace(tuned, helped=True, after=replace(tuned.after, crossing_rate=rate)).summary()
        assert ("keep the task's text" in summary) == (rate > 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"penalty": 1}, "made with --penalty 4"),
        ({"wordings": ["Slide the square over.", "Shove it."]}, "other episodes, marks or wordings"),
        ({"out": "squares"}, "not an empty folder"),
        ({"out": "new", "model": "tuned"}, "is an adapter"),
        ({"episodes": "0-5"}, "needs 6 different episodes"),
        ({"steps": 0}, "--steps is 0"),
        ({"penalty": float("nan")}, "--penalty is nan"),
    ],
)
def test_bad_input_changes_nothing(change, message, tuned):
    before = {path: path.read_bytes() for path in tuned.adapter.iterdir()}
    with pytest.raises(TopawrError, match=message):
        topawr.tune("squares", **{"out": "tuned"} | OPTIONS | change)
    assert {path: path.read_bytes() for path in tuned.adapter.iterdir()} == before
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (WEIGHTS, None, "has no"),
        (WEIGHTS, "x", "Cannot load the adapter"),
        (CONFIG, "{", "does not name the model"),
        (CONFIG, '{"base_model_name_or_path": "/gone/model"}', "is an adapter for '/gone/model'"),
    ],
)
def test_a_damaged_adapter_is_explained(name, content, message, tuned):
    (tuned.adapter / name).write_text(content) if content else (tuned.adapter / name).unlink()
    with pytest.raises(TopawrError, match=message):
        find_model("tuned", "cpu").load()


def test_a_stored_adapter_opens_with_its_frame_size(qwen):
    shutil.copytree(qwen, "qwen")
    source = find_model(STORED, "cpu")
    assert source.revision != find_model("qwen", "cpu").revision
    engine = source.load()
    assert engine.family.frame_size == 64
    stored = [each for _, each in sorted(load_file(STORED / WEIGHTS).items())]
    loaded = [each for name, each in sorted(engine.model.named_parameters()) if "lora_" in name]
    torch.testing.assert_close(loaded, stored)
