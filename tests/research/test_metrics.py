"""Cases worked out by hand."""

import numpy as np
import pytest

from topawr.assess.success import roc_auc, success_scores
from topawr.labels.file import Labels
from topawr.labels.measurement import Measurement, Settings
from topawr.labels.readings import voc
from topawr.research.audit.wording import Reworded, on_scale, wording_metrics
from topawr.research.statistics import kendall_tau_a, mean_of


def labels_of(curves, tasks=None, notes=None):
    measurements = {}
    for n, curve in enumerate(curves):
        values = {"logp_true": np.float32(curve), "logp_false": np.zeros(len(curve), np.float32)}
        task, own = tasks[n] if tasks else "task", {"success": notes[n]} if notes else {}
        measurements[n] = Measurement(str(n), task, len(curve), np.arange(len(curve)), values, own)
    return Labels(Settings("topreward", "", "", "", (), "", 2, None), "margin", 2, measurements)


def test_voc():
    # Rank differences 0, 1, 1, 0: 1 − 6·2 / (4·15).
    assert [voc(np.array(x)) for x in ([1, 3, 2, 9], [4, 3, 2], [5, 5, 5])] == pytest.approx([0.8, -1, 0])


def test_an_interval():
    # t(0.975, 2) = 4.303, and the standard error is 1/√3.
    found = mean_of([1, 2, 3])
    assert (found.mean, found.high - found.mean, mean_of([1]).high) == (2, pytest.approx(2.484, abs=1e-3), None)


def test_roc_auc():
    # Of four pairs, the success wins two, ties one and loses one.
    assert roc_auc([3, 1, 1, 2], [True, True, False, False]) == 2.5 / 4
    assert roc_auc([1, 2], [True, True]) is None


def test_kendall_tau_a():
    # In task a: two pairs right, one tied. In b: one wrong. No pair crosses tasks.
    assert kendall_tau_a([9, 5, 5, 100, 200], [1, 0.5, 0, 1, 0], list("aaabb")) == (2 - 1) / 4
    assert kendall_tau_a([1, 2], [1, 0], list("ab")) is None


def test_the_wording_metrics():
    episodes = [
        Reworded("t", 5, [("words", 4), ("words", 3), ("goal", 1)], label=5),
        Reworded("t", 1, [("words", 2), ("words", 4), ("goal", 2)], label=1),
        Reworded("t", 3, [("words", 5), ("words", 1), ("goal", 3)], label=3),
    ]
    words, goal, both = wording_metrics(episodes)
    assert (words.kind, words.scores, words.excluded, goal.excluded, both.excluded) == ("words", 9, 2, 2, 3)
    assert [each.crossing_rate for each in (words, goal, both)] == pytest.approx([2 / 3, 1 / 3, 1])
    # The third has no verdict of its own to flip.
    assert [each.flip_rate for each in (words, goal, both)] == pytest.approx([1 / 3, 1 / 2, 2 / 5])
    # Means 4, 7/3 and 3; then 3, 1.5 and 3.
    assert [words.mean_error, goal.mean_error] == pytest.approx([(1 + 4 / 3 + 0) / 3, (2 + 0.5 + 0) / 3])
    # The two rewordings pick the third and the second episode; the goal state picks the third.
    assert [words.selection_regret, goal.selection_regret] == [(2 + 4) / 2, 2]
    assert [on_scale(x) for x in (0, 0.5, 1)] == [1, 3, 5]


def test_both_of_the_papers_success_scores():
    notes = [{"completion_change": 4, "yes_margin": 0}, {"completion_change": 0, "yes_margin": -6}]
    scores = success_scores(labels_of([[-9, -3, -2, -1], [-9, -8, -8, -8]], notes=notes))
    assert list(scores) == ["v2", "v1"]
    np.testing.assert_allclose([scores["v1"], scores["v2"]], [[-2, -8], [2, -2]])


def test_with_no_verdicts_there_is_no_crossing_rate():
    (found,) = wording_metrics([Reworded("t", 3, [("words", 3), ("words", 2.9)])])
    assert (found.crossing_rate, found.flip_rate, found.excluded, found.scores) == (None, None, 3, 3)
