"""Cases worked out by hand."""

import numpy as np
import pytest

from topawr.assess.detection import detect
from topawr.assess.idle import idle_stretches, still_stretches
from topawr.assess.success import roc_auc, success_scores
from topawr.assess.weighting.advantage import Curve
from topawr.labels.file import Labels
from topawr.labels.measurement import Measurement, Settings
from topawr.labels.readings import voc
from topawr.research.audit.metrics import kendall_tau_a, mean_of
from topawr.research.audit.wording import Scored, on_scale, wording_metrics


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
        Scored("t", 5, [("words", 4), ("words", 3), ("goal", 1)], label=5),
        Scored("t", 1, [("words", 2), ("words", 4), ("goal", 2)], label=1),
        Scored("t", 3, [("words", 5), ("words", 1), ("goal", 3)], label=3),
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


def test_the_threshold_is_fitted_per_task_and_tested_on_episodes_left_out():
    """The second task's failures outscore the first one's successes."""
    finals = [-9, -8, -6, -5, -5.5, -4, -3, -1, 0, -3.5]
    labels, outcomes = (
        labels_of([[x] * 3 for x in finals], "aaaaabbbbb"),
        {0: 0, 1: 0, 2: 1, 3: 1, 5: 0, 6: 0, 7: 1, 8: 1},
    )
    found = detect(labels, outcomes, dict.fromkeys(range(10), 2))
    assert (found.thresholds, found.held_out, found.held_out_auc) == ({"a": -7, "b": -2}, 8, 1)
    assert {each.episode: each.success for each in found.ranking if each.outcome is None} == {4: True, 9: False}
    assert '--operation.episode_indices "[0, 1, 5, 6, 9]"' in found.summary()


def test_a_threshold_that_fits_only_its_own_episodes_fails_when_they_are_left_out():
    # Fitted on all, it is 2.375, and calls all rightly. Without the third it is 3.25; without the second, 1.875.
    found = detect(
        labels_of([[x] * 3 for x in (0, 2, 2.5, 5)]), dict(enumerate([0, 0, 1, 1])), dict.fromkeys(range(4), 2)
    )
    assert (found.held_out_accuracy, found.held_out_auc) == (0.5, 0.75)


def test_without_outcomes_it_ranks_and_gives_no_verdict():
    found = detect(labels_of([[x] * 3 for x in (3, 1, 4, 5, 2)]), {}, dict.fromkeys(range(5), 2))
    assert [(each.episode, each.success) for each in found.ranking] == [(n, None) for n in (1, 4, 0, 2, 3)]
    assert (found.worst, found.failed, found.held_out_auc) == ([1], [], None)
    assert "episode_indices" not in found.summary()


@pytest.mark.parametrize(
    ("endings", "finished", "outcomes", "failed"),
    [
        ([1, 0.9, 0.8, 0.7, 0.95], {}, {}, []),
        ([1, 0.9, 0.3, 0.7, 0.2], {}, {}, [2, 4]),
        ([1, 0.9, 0.3, 0.7, 0.2], {}, {4: 1}, [2]),
        ([1, 0.9, 0.3, 0.7, 0.2], {1: False, 2: True}, {}, [1, 4]),
        ([0.4, 0.3, 0.3, 0.2, 0.1], {}, {}, []),  # this reward calls nothing finished
        ([10, 9, 3, 7, 0.2], {}, {}, []),  # these are no shares of the task
    ],
)
def test_an_ending_short_of_finished_is_evidence_of_failure(endings, finished, outcomes, failed):
    measurements = {
        n: Measurement(
            str(n),
            "task",
            2,
            np.arange(2),
            {"estimate": np.float32([0, x])},
            {"finished": finished[n]} if n in finished else {},
        )
        for n, x in enumerate(endings)
    }
    labels = Labels(Settings("describe", "", "", "", (), "", 2, None), "estimate", 2, measurements)
    found = detect(labels, outcomes, dict.fromkeys(range(5), 2))
    assert (found.failed, "episode_indices" in found.summary()) == (failed, bool(failed))
    assert set(failed) <= set(found.worst)


def test_equal_scores_name_no_worst_and_unscored_episodes_stay_in_the_training_list():
    assert detect(labels_of([[1] * 3] * 5), {}, dict.fromkeys(range(5), 2)).worst == []
    found = detect(labels_of([[x] * 3 for x in (3, 1, 4, 5, 2)]), {1: 0}, dict.fromkeys(range(7), 2))
    assert '--dataset.episodes "[0, 2, 3, 4, 5, 6]"' in found.summary()


def test_a_known_failure_is_among_the_worst_even_if_it_got_no_score():
    found = detect(labels_of([[1] * 3] * 3), {3: 0, 4: 1, 5: 0.5}, dict.fromkeys(range(6), 2))
    assert (found.worst, found.others) == ([3, 5], [0, 1, 2, 4])


def test_a_score_that_points_the_wrong_way_gets_no_threshold():
    assert detect(labels_of([[-3] * 3, [-1] * 3]), {0: 1, 1: 0}, dict.fromkeys(range(2), 2)).thresholds == {}


def test_with_no_verdicts_there_is_no_crossing_rate():
    (found,) = wording_metrics([Scored("t", 3, [("words", 3), ("words", 2.9)])])
    assert (found.crossing_rate, found.flip_rate, found.excluded, found.scores) == (None, None, 3, 3)


def test_an_idle_stretch():
    steady, paused = np.linspace(0, 1, 101), np.interp(np.arange(131), [0, 40, 70, 130], [0, 0.4, 0.4, 1])
    curves = {n: Curve(x, 0 * x, x, np.arange(len(x))) for n, x in enumerate([steady, paused, steady])}
    (idle,) = idle_stretches(curves, dict.fromkeys(curves, 10), {})
    assert (idle.episode, idle.start, idle.end) == (1, pytest.approx(4, abs=0.3), pytest.approx(7, abs=0.3))


@pytest.mark.parametrize("units", [1, np.pi / 180])
def test_where_the_joints_move_nothing_is_idle_however_flat_the_reward(units):
    steady, flat = np.linspace(0, 1, 101), np.zeros(101)
    curves = {n: Curve(x, 0 * x, x, np.arange(101)) for n, x in enumerate([steady, steady, steady, flat, flat])}
    paused = np.interp(np.arange(101), [0, 40, 70, 100], [0, 0.4, 0.4, 0.7])
    jitter = np.random.default_rng(0).normal(0, 0.01, (101, 2))
    joints = {n: units * (np.outer(x, [90, 0]) + jitter) for n, x in enumerate([steady] * 4 + [paused])}
    (idle,) = idle_stretches(curves, dict.fromkeys(curves, 10), still_stretches(joints, 10))
    assert (idle.episode, idle.start, idle.end) == (4, pytest.approx(4, abs=0.2), pytest.approx(7, abs=0.2))


@pytest.mark.parametrize(
    ("frames", "places", "still"),
    [
        ([0, 20, 60, 80, 100], [0, 50, 50, 100, 100], [[20, 60], [80, 100]]),
        ([0, 20, 60, 80, 100], [0, 50, 57, 100, 100], [[80, 100]]),
        ([0, 40, 70, 100], [0, 96, 100, 100], [[66, 100]]),
        ([0, 20, 60, 100], [0, 0, 7, 100], [[0, 38]]),
    ],
    ids=["a pause", "a slow carry", "a last nudge", "a slow start"],
)
def test_slow_work_is_not_still(frames, places, still):
    joints = {0: np.interp(np.arange(101), frames, places)[:, None]}
    np.testing.assert_allclose(still_stretches(joints, 10)[0], still, atol=2)
