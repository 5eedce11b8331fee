"""Which frames each kind of flaw removes. The reward and the motion are scripted."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.assess.made_up import GOOD, assessed, episode, facts_of, removed, with_noise
from topawr.assess.assessment import assess, assess_together
from topawr.assess.weighting.methods import METHODS, Weighting
from topawr.labels.findings import Finding
from topawr.labels.marks import Dismissed, Mark
from topawr.labels.measurement import GIVEN_WEIGHT
from topawr.training.recipe import load_recipe

HELD = [episode([0, 10], [0, 1], grasps=((40, 61),))] * 8
WAITS = episode([0, 5, 8, 13], [0, 0.5, 0.5, 1], still=[(5, 8)])
ASIDE = episode([0, 5, 8, 13], [0, 0.5, 0.5, 1], detours=((50, 80),))
UNDONE = episode([0, 7, 9, 15], [0, 0.7, 0.4, 1])
SLOPPY = episode([0, 2, 7, 10, 15, 18], [0, 0, 0.5, 0.5, 1, 1], still=[(0, 2), (7, 10), (15, 18)])


@pytest.mark.parametrize(
    "take",
    [
        episode([0, 40], [0, 1]),
        episode([0, 3], [0, 1]),
        episode([0, 4, 9, 15], [0, 0.4, 0.4, 1]),
        episode([0, 10], [0, 1], still=[(4, 8)]),
        episode([0, 10], [0, 1], detours=((50, 80),)),
        episode([0, 10], [0, 0.9]),
    ],
    ids=["slow", "fast", "repositions", "pours with a still arm", "wipes and comes back", "ends a little low"],
)
def test_unusual_good_work_stays(take):
    assert removed(take) == {}


def test_stops_go_but_the_start_of_the_last_one_stays_and_the_episode_is_one_piece():
    first, *_ = assessed([SLOPPY, *GOOD])
    assert first.pieces == [((20, 71), (100, 155))]
    assert [(finding.kind, finding.seconds) for finding in first.findings] == [
        ("idle", (0, 2)), ("idle", (7.1, 10)), ("idle", (15.5, 18.1))
    ]  # fmt: skip
    assert set(first.weights[first.reasons != ""]) == {0}
    assert len(set(first.weights[first.reasons == ""])) == 1


def test_a_hesitation_goes_too_even_if_every_episode_has_it_and_is_no_finding():
    brief = episode([0, 5, 5.4, 11], [0, 0.5, 0.5, 1], still=[(5, 5.4)])
    first, *_ = assessed([brief] * 8)
    assert (first.pieces, first.findings) == ([((0, 51), (54, 111))], [])


def test_an_arm_that_creeps_is_sped_through_its_stop():
    creeping = replace(WAITS, motion=replace(WAITS.motion, bridges=(50, 60, 80)))
    assert assessed([creeping, *GOOD])[0].pieces == [((0, 51), (60, 61), (80, 131))]


@pytest.mark.parametrize(("take", "reason"), [(WAITS, "idle"), (ASIDE, "detour"), (UNDONE, "undone")])
def test_what_nearly_all_finished_episodes_do_is_part_of_the_task(take, reason):
    assert list(removed(take)) == [reason]
    assert removed(take, among=[take] * 8 + GOOD[:1]) == {}


def test_abandoned_takes_do_not_count_against_a_wait_that_all_finished_ones_make():
    abandoned = [episode([0, 3], [0, 0.3])] * 7
    assert removed(WAITS, among=[WAITS] * 12 + abandoned, marks=dict.fromkeys(range(13, 20), Mark("bad"))) == {}


def test_a_wait_that_is_far_longer_than_the_task_needs_keeps_only_that_much():
    long = episode([0, 5, 14, 19], [0, 0.5, 0.5, 1], still=[(5, 14)])
    assert removed(long, among=[WAITS] * 8) == {"idle": ((81, 140),)}


def test_strokes_to_and_fro_are_no_undone_work_if_every_episode_has_some():
    def wiping(strokes):
        there_and_back = [0.6, 0.4] * strokes
        return episode([0, 4, *range(5, 5 + 2 * strokes), 11 + 2 * strokes], [0, 0.4, *there_and_back, 1])

    assert all(len(each.pieces) == 1 and each.weights.min() > 0 for each in assessed([*map(wiping, [3, 4, 5, 6] * 3)]))


def test_a_detour_is_closed_unless_a_part_of_it_is_restored():
    assert assessed([ASIDE, *GOOD])[0].pieces == [((0, 50), (80, 131))]
    pieces = assessed([ASIDE, *GOOD], {0: Mark(restored=((60, 65),))})[0].pieces
    assert pieces == [((0, 50),), ((60, 65),), ((80, 131),)]


def test_a_cut_inside_a_detour_splits_the_episode():
    assert assessed([ASIDE, *GOOD], {0: Mark(cuts=((60, 65),))})[0].pieces == [((0, 50),), ((80, 131),)]


@pytest.mark.parametrize(
    ("flawed", "reason"),
    [({"stated": 0.0}, "failed"), ({"findings": (Finding(0, "camera_dark", None, "", "top"),)}, "camera")],
)
def test_a_dismissed_pause_brings_back_nothing_of_a_failed_or_dark_episode_but_a_restored_one_does(flawed, reason):
    take = replace(WAITS, **flawed)
    assert removed(take, marks={0: Mark(dismissed=(Dismissed("idle", (5.1, 8.0)),))}) == {reason: ((0, 131),)}
    assert removed(take, marks={0: Mark(restored=((51, 80),))}) == {reason: ((0, 51), (80, 131))}


def test_undone_work_goes_and_splits_the_episode_and_the_second_try_stays():
    ((_, first),), ((stop, _),) = assessed([UNDONE, *GOOD])[0].pieces
    assert (first, stop) == (pytest.approx(45, abs=1), pytest.approx(87, abs=1))


def test_a_last_step_back_that_is_not_redone_is_only_a_doubt():
    """As when a folded cloth looks like the scene before it was spread."""
    folded, *_ = assessed([episode([0, 9, 11], [0, 0.95, 0.5], notes={"finished": None}), *GOOD])
    assert (folded.outcome, folded.pieces, folded.findings) == ("in doubt", [((0, 111),)], [])


def test_the_approach_of_a_missed_grasp_goes_although_progress_rises():
    assert removed(episode([0, 10], [0, 1], misses=(45,))) == {"regrasp": ((25, 46),)}


def test_a_hold_that_ends_in_a_drop_goes_and_both_approaches_stay():
    """The reward takes the drop for progress, and the second approach for a setback."""
    take = episode([0, 7, 9, 14], [0, 0.7, 0.4, 1], grasps=((40, 60), (85, 130)), misses=(40,))
    assert [span for spans in removed(take, among=HELD).values() for span in spans][-1][1] == 65
    assert assessed([take, *HELD])[0].pieces == [((0, 45),), ((65, 141),)]


def test_the_way_to_a_firm_grasp_stays_whatever_the_reward_saw_go_wrong_after_it():
    assert removed(episode([0, 6, 8], [0, 0.6, 0.6], grasps=((40, 61),)), among=HELD) == {"failed": ((45, 81),)}


@pytest.mark.parametrize(
    "take",
    [
        episode([0, 4, 8], [0, 0.1, 0.1], grasps=((40, 61),)),
        episode([0, 6, 8], [0, 0.6, 0.6]),
        episode([0, 8], [0, 1], grasps=((40, 61),), outcome=0.0),
    ],
    ids=["takes something else", "holds nothing", "is known to fail"],
)
def test_other_failed_episodes_lose_their_approach_too(take):
    assert removed(take, among=HELD) == {"failed": ((0, 81),)}


def test_a_noisy_reward_takes_little_from_good_episodes_and_still_finds_a_mistake():
    rng = np.random.default_rng(0)
    takes = [episode([0, 8, 10, 18], [0, 0.8, 0.2, 1]), *GOOD * 6]
    mistake, *good = assessed([with_noise(x, rng.normal(0, 0.04, len(x.measurement.anchors))) for x in takes])
    assert np.concatenate([each.weights > 0 for each in good]).mean() > 0.98
    assert not mistake.weights[70:80].any()


@pytest.mark.parametrize("memory", [0, 0.7, 0.95, 1])
def test_pure_noise_removes_nothing(memory):
    noise = lfilter([1], [1, -memory], np.random.default_rng(0).normal(0, 0.1, (50, 100)))[:, -21:]
    assert all(each.weights.all() for each in assessed([with_noise(episode([0, 10], [0, 0]), row) for row in noise]))


@pytest.mark.parametrize(
    ("kind", "seconds", "expected"),
    [
        ("camera_dark", (4, 5), {"camera": ((38, 52),)}),
        ("camera_frozen", None, {"camera": ((0, 101),)}),
        ("joint_jump", (4, 4.2), {"joints": ((40, 42),)}),
        ("frames_dropped", (4, 4.2), {"joints": ((40, 42),)}),
        ("joint_stuck", (4, 6), {"joints": ((40, 60),)}),
        ("joint_stuck", None, {}),
        ("camera_moved", (4, 4.2), {}),
        ("duplicate", None, {"duplicate": ((0, 101),)}),
    ],
)
@pytest.mark.parametrize("method", ["prune", "uniform"])
def test_a_fault_of_the_recording_costs_its_stretch_unless_the_user_overrules_it(kind, seconds, expected, method):
    fault = Finding(0, kind, seconds, "", original=1)
    take = episode([0, 10], [0, 1], findings=[fault])
    assert removed(take, method=method) == expected
    for mark in (Mark("good"), Mark().with_finding(fault, dismissed=True)):
        assert removed(take, method=method, marks={0: mark}) == {}


def test_a_copy_stays_if_its_original_is_marked_bad():
    copy = episode([0, 10], [0, 1], findings=[Finding(0, "duplicate", None, "", original=1)])
    assert removed(copy, marks={1: Mark("bad")}) == {}


def test_a_copys_original_is_in_its_own_dataset_under_any_task():
    copy = episode([0, 10], [0, 1], task="other", findings=[Finding(0, "duplicate", None, "", original=1)])
    assert removed(copy) == {"duplicate": ((0, 101),)}
    datasets = [facts_of([replace(copy, task="task"), *GOOD], {1: Mark("bad")}), facts_of(GOOD)]
    assert assess_together(datasets, Weighting(), 20)[0].episodes[0].pieces == [((0, 101),)]


def test_a_dark_episode_goes_although_it_is_alone_in_its_task():
    dark = episode([0, 10], [0, 1], task="other", findings=[Finding(0, "camera_dark", None, "", "top")])
    assert removed(dark) == {"camera": ((0, 101),)}


def test_a_camera_that_is_faulty_everywhere_removes_nothing():
    first, *_ = assessed([episode([0, 10], [0, 1], findings=[Finding(0, "camera_dark", None, "", "top")])] * 6)
    assert (first.pieces, set(first.doubts)) == ([((0, 101),)], {"camera"})


@pytest.mark.parametrize("method", METHODS)
def test_marks_win_over_every_weighting(method):
    restored = Mark(restored=((0, 10),), dismissed=(Dismissed("idle", (7.1, 10.0)),))
    marks = {0: restored, 1: Mark("bad"), 2: Mark(cuts=((10, 20),))}
    sloppy, bad, cut, *others = assessed([SLOPPY, *GOOD], marks, method)
    assert (bad.weights.max(), bad.pieces, cut.pieces) == (0, [], [((0, 10),), ((20, 101),)])
    assert (cut.weights[10:20].max(), np.concatenate([x.weights for x in (sloppy, bad, cut, *others)]).mean()) == (
        0, pytest.approx(1)
    )  # fmt: skip
    assert min(sloppy.weights[:10].min(), sloppy.weights[71:100].min()) >= 1
    assert sloppy.pieces == ([((0, 10), (20, 155))] if method == "prune" else [((0, 181),)])


def test_another_programs_weights_stay_as_they_are():
    facts = facts_of(deepcopy([SLOPPY, *GOOD]))
    for take in facts.takes:
        take.measurement.values[GIVEN_WEIGHT] = 1 + take.measurement.values["estimate"]
    first = assess(replace(facts, labels=replace(facts.labels, progress_from=GIVEN_WEIGHT))).episodes[0]
    assert (first.pieces, first.weights[-1] / first.weights[0]) == ([((0, 181),)], pytest.approx(2))


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ([], "prune"),
        (["weighting.apply=loss"], "prune"),
        (["weighting.temperature=0.2"], "awr"),
        (["weighting.target_ess=0.5"], "awr"),
        (["weighting.method=prune", "weighting.temperature=0.2"], "prune"),
    ],
)
def test_the_default_is_prune_unless_a_setting_of_awr_was_changed(settings, method):
    assert load_recipe("awr_pick_cube", settings)[1].weighting.method == method
