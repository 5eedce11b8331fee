"""What a program can give that a command line cannot."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import topawr
from tests.scripted import square_at
from topawr.labels.file import read_labels
from topawr.support.errors import TopawrError


def across(video):
    return square_at(video.frames)


def test_outcomes_may_be_a_mapping(squares):
    given = {0: "failure", np.int64(1): True, "2": 0.5, 3: None}
    result = topawr.relabel(squares, reward=across, outcomes=given, episodes="0-3")
    assert read_labels(result.path).outcomes == {0: 0, 1: 1, 2: 0.5}
    assert topawr.audit(squares, reward=across, outcomes=given, episodes="0-3").findings[0].roc_auc


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcomes": {99: 1}}, "no episode '99'"),
        ({"outcomes": {0: "meh"}}, r"outcomes\[0\]: cannot read"),
        ({"outcomes": [0, 1]}, "outcomes is a list"),
        ({"reward": 3}, "reward is a int"),
        ({"reward": lambda video: 1 / 0}, "The reward 'lambda' failed: ZeroDivisionError"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_explained(options, message, squares):
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(squares, episodes="0", **{"reward": across} | options)


def test_a_function_is_a_reward_for_every_command(squares):
    result = topawr.relabel(squares, reward=across, episodes="0-3")
    assert (result.reward, result.signal.gain["real"] > 0.3) == ("across", True)
    curve = topawr.score(next(squares.rglob("*.mp4")), "Push it.", reward=across).progress
    assert curve[0] < 0.1 < curve[-1]
    both = [lambda video: video.times, lambda video: -video.times, "clock"]
    found = topawr.audit(squares, reward=both, episodes="0-1").findings
    assert [(each.reward, round(each.voc["real"].mean)) for each in found[:2]] == [("lambda", 1), ("lambda_2", -1)]


def test_a_functions_values_are_reused_only_until_it_or_what_it_uses_changes(squares):
    notebook = {"__name__": "__main__"}

    def measured(cell):
        exec(cell, notebook)
        return topawr.relabel(squares, reward=notebook["mine"], episodes="0").measured

    assert measured("scale = 1\ndef mine(video): return scale * video.times") == [0]
    assert measured("other = 2") == []
    assert measured("scale = 2") == [0]
    assert measured("def mine(video): return scale + video.times") == [0]


def test_the_manuals_example_does_nothing_when_a_worker_process_imports_it(monkeypatch):
    """Windows and macOS start each of `train`'s workers so."""
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setattr(topawr, "sim_record", lambda *_, **__: 1 / 0)
    runpy.run_path("example.py", run_name="__mp_main__")
    with pytest.raises(ZeroDivisionError):
        runpy.run_path("example.py", run_name="__main__")
