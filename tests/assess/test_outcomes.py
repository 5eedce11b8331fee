"""Which episodes are called failed. The rewards are scripted."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from tests.assess.made_up import GOOD, assessed, episode, facts_of, with_noise
from topawr.assess.assessment import assess
from topawr.assess.detection import detection_of
from topawr.assess.signal import Signal
from topawr.labels.marks import Mark


def endings(*values, finished=None, outcomes=None, tasks=None):
    notes = [{"finished": finished[n]} if n in (finished or {}) else {} for n in range(len(values))]
    return [
        episode([0, 10], [0, value], outcome=(outcomes or {}).get(n), notes=notes[n], task=tasks[n] if tasks else "a")
        for n, value in enumerate(values)
    ]


def detected(takes, marks=None):
    facts = facts_of(takes, marks)
    return detection_of(assess(facts), facts.labels)


@pytest.mark.parametrize(
    ("takes", "failed", "in_doubt"),
    [
        (endings(1, 0.9, 0.8, 0.85, 0.95), [], []),
        (endings(1, 0.95, 0.3, 0.97, 0.2, 0.99, 0.96), [2, 4], []),
        (endings(1, 0.95, 0.3, 0.97, 0.2), [], [2, 4]),
        (endings(1, 0.95, 0.3, 0.97, 0.2, 0.99, 0.96, 0.98, outcomes={4: 1, 0: 0.5}), [0, 2], []),
        (endings(1, 0.9, 0.3, 0.3, 0.2, finished={1: False, 2: True, 3: None, 4: False}), [4], [1, 3]),
        (endings(*[0.4] * 20, *[1] * 8), list(range(20)), []),
        (endings(*[0.4] * 5, *[1] * 5, tasks="aaaaabbbbb"), [], []),
    ],
    ids=[
        "all end well",
        "two end short",
        "too few to tell",
        "known outcomes",
        "the reward's word",
        "most fail",
        "two tasks",
    ],
)
def test_a_failure_needs_two_witnesses(takes, failed, in_doubt):
    found = detected(takes)
    assert (found.failed, found.in_doubt, "episode_indices" in found.summary()) == (failed, in_doubt, bool(failed))
    assert {*failed, *in_doubt} <= set(found.worst)
    assert [n for n, each in enumerate(assessed(takes)) if not each.pieces] == failed


def test_a_reward_that_sees_only_the_arm_asks():
    takes = [episode([0, 10], [0, 0.3], notes={"finished": False}), *GOOD]
    first, *_ = assessed(takes, signal=asdict(Signal("arm_only", "")))
    assert (first.outcome, first.pieces, set(first.doubts)) == ("in doubt", [((0, 101),)], {"failed"})
    assert assessed(takes, signal=asdict(Signal("follows_task", "")))[0].outcome == "failure"


@pytest.mark.parametrize("notes", [{"finished": True}, {}], ids=["fitted", "VLM"])
@pytest.mark.parametrize(("holding", "in_doubt"), [(8, [0, 1]), (3, []), (0, [])])
def test_an_empty_hand_is_asked_about_if_most_episodes_hold_something(notes, holding, in_doubt):
    empty = [episode([0, 10], [0, 1], notes=notes)] * (10 - holding)
    takes = empty + [episode([0, 10], [0, 1], grasps=((40, 60),), notes=notes)] * holding
    found = detected(takes)
    assert (found.failed, found.in_doubt) == ([], in_doubt)
    assert all(each.pieces == [((0, 101),)] for each in assessed(takes))


def test_an_episode_that_lets_go_as_usual_and_stops_before_the_arm_is_home_is_asked_about():
    usual = [episode([0, 8, 10], [0, 0.9, 1], release=80)] * 8

    def outcome(seconds, progress, release):
        return assessed([episode(seconds, progress, release=release, notes={"finished": False}), *usual])[0].outcome

    assert outcome([0, 8, 8.5], [0, 0.85, 0.6], 80) == "in doubt"
    assert outcome([0, 8, 10], [0, 0.85, 0.6], 80) == outcome([0, 5, 5.5], [0, 0.55, 0.3], 50) == "failure"


@pytest.mark.parametrize("marks", [{19: "good", 10: "bad"}, {19: "good", 18: "good", 10: "bad", 9: "bad"}])
def test_marks_do_not_make_failures_of_episodes_that_end_about_as_well(marks):
    found = detected(endings(*np.linspace(0.92, 1, 20)), {index: Mark(word) for index, word in marks.items()})
    assert (found.failed, found.in_doubt) == (sorted(index for index in marks if marks[index] == "bad"), [])


def test_a_threshold_is_fitted_for_each_task_and_is_a_second_witness_once_it_is_proven():
    values, known = [0.1, 0.2, 0.8, 1, 0.6, 0.3], {0: 0, 1: 0, 2: 1, 3: 1}
    vague = dict.fromkeys(range(6))
    assert detected(endings(*values, finished=vague, outcomes={0: 0, 3: 1})).failed == [0]
    found = detected(endings(*values, finished=vague, outcomes=known))
    assert (found.thresholds, found.held_out, found.held_out_auc) == ({"a": pytest.approx(0.525)}, 4, 1)
    assert {each.episode: each.success for each in found.ranking if each.outcome is None} == {4: True, 5: False}
    assert '--operation.episode_indices "[0, 1, 5]"' in found.summary()


def test_a_threshold_that_fits_only_its_own_episodes_fails_when_they_are_left_out():
    # Fitted on all, it is 0.2375, and calls all rightly. Without the third it is 0.325; without the second, 0.1875.
    found = detected(endings(0, 0.2, 0.25, 0.5, 0.1, finished={4: None}, outcomes=dict(enumerate([0, 0, 1, 1]))))
    assert (found.held_out_accuracy, found.held_out_auc, found.failed) == (0.5, 0.75, [0, 1])


def test_a_score_that_points_the_wrong_way_gets_no_threshold():
    assert detected(endings(0.1, 0.2, 0.8, 1, outcomes=dict(enumerate([1, 1, 0, 0])))).thresholds == {}


def test_without_outcomes_it_ranks_and_equal_scores_name_no_worst():
    found = detected(endings(0.93, 0.91, 0.94, 0.95, 0.92))
    assert [(each.episode, each.success) for each in found.ranking] == [(n, None) for n in (1, 4, 0, 2, 3)]
    assert (found.worst, found.failed, found.held_out_auc, detected(GOOD).worst) == ([1], [], None, [])


def test_episodes_without_a_score_are_in_the_lists_too():
    found = detected(GOOD[:3]).among(range(6), {3: 0, 4: 1, 5: 0.5})
    assert (found.worst, found.others) == ([3, 5], [0, 1, 2, 4])
    assert '--dataset.episodes "[0, 1, 2, 4]"' in found.summary()


def like_a_vlm(rng):
    """As the paper's plots: gains that differ by a third, and a dip of up to a fifth of the range."""
    take = episode([0, 15], [0, 0])
    time = take.measurement.anchors / 150
    dip = rng.uniform(0, 0.3) * np.exp(-np.square((time - rng.uniform(0.2, 0.8)) / 0.08))
    return with_noise(take, rng.normal(1, 0.3) * (time**0.7 - dip) + rng.normal(0, 0.04, len(time)))


@pytest.mark.parametrize("seed", range(10))
def test_with_scores_as_vague_as_a_vlms_no_flawless_episode_loses_half_its_frames(seed):
    rng = np.random.default_rng(seed)
    assert min((each.weights > 0).mean() for each in assessed([like_a_vlm(rng) for _ in range(50)])) > 0.5


@pytest.mark.parametrize("count", [2, 3, 5])
def test_nor_do_a_few_vague_scores_make_a_failure(count):
    rng = np.random.default_rng(0)
    outcomes = [x.outcome for _ in range(100) for x in assessed([like_a_vlm(rng) for _ in range(count)])]
    assert outcomes.count("failure") <= 0.005 * len(outcomes)


def test_a_witness_that_passes_its_check_decides_in_place_of_the_vlm():
    rng = np.random.default_rng(0)
    facts = facts_of([like_a_vlm(rng) for _ in range(12)])
    seen = [episode([0, 15], [0, 0.3 if n == 4 else 1], notes={"finished": n != 4}) for n in range(12)]
    for verdict, failed in (("follows_task", [4]), ("clock", [])):
        witness = facts_of(seen, signal=asdict(Signal(verdict, ""))).labels
        assert assess(replace(facts, witness=witness)).with_outcome("failure") == failed
