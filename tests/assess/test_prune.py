from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import Weighting, effective_sample_size, frame_weights
from topawr.assess.weighting.prune import FLOOR
from topawr.training.recipe import load_recipe

FPS = 10


def episode(seconds, progress, still=(), **more):
    """Straight lines between those points. `still` is in seconds too."""
    values = np.interp(np.arange(seconds[-1] * FPS + 1) / FPS, seconds, progress)
    stretches = [[round(first * FPS), round(last * FPS)] for first, last in still]
    return Curve(values, 0 * values, values, np.arange(0, len(values), 5), fps=FPS, still=stretches, **more)


GOOD = [episode([0, 10], [0, 1])] * 8


def kept(*curves, among=GOOD, horizon=20):
    """The first one's weights, where 1 is all of it."""
    weights = frame_weights([*curves, *among], horizon, Weighting("prune"))
    return by_episode(weights / weights.max(), [*curves, *among])[0]


@pytest.mark.parametrize(
    "curve",
    [
        episode([0, 40], [0, 1]),
        episode([0, 3], [0, 1]),
        episode([0, 4, 9, 15], [0, 0.4, 0.4, 1]),
        episode([0, 5, 5.6, 11], [0, 0.5, 0.5, 1], still=[(5, 5.6)]),
        episode([0, 10], [0, 1], still=[(4, 8)]),
        episode([0, 10], [0, 0.9]),
    ],
    ids=["slow", "fast", "repositions", "settles briefly", "pours with a still arm", "ends a little low"],
)
def test_unusual_good_work_keeps_its_weight(curve):
    np.testing.assert_allclose(kept(curve), 1)


def test_idling_loses_its_weight_but_the_start_of_the_last_stop_does_not():
    weights = kept(episode([0, 2, 7, 10, 15, 18], [0, 0, 0.5, 0.5, 1, 1], still=[(0, 2), (7, 10), (15, 18)]))
    assert np.flatnonzero(weights < 1).tolist() == [*range(20), *range(70, 100), *range(155, 181)]
    assert weights.min() == pytest.approx(FLOOR)


def test_a_wait_that_nearly_all_episodes_make_is_part_of_the_task():
    waits = episode([0, 5, 8, 13], [0, 0.5, 0.5, 1], still=[(5, 8)])
    np.testing.assert_allclose(kept(waits, among=[waits] * 8 + GOOD[:1]), 1)


def test_a_detour_loses_its_weight_unless_it_makes_progress_or_nearly_all_episodes_make_it():
    aside = episode([0, 5, 8, 13], [0, 0.5, 0.5, 1], detours=[[50, 80]])
    assert np.flatnonzero(kept(aside) < 1).tolist() == list(range(50, 80))
    np.testing.assert_allclose(kept(episode([0, 10], [0, 1], detours=[[50, 80]])), 1)
    np.testing.assert_allclose(kept(aside, among=[aside] * 8 + GOOD[:1]), 1)


def test_the_approach_of_a_missed_grasp_loses_its_weight_although_progress_rises():
    assert np.flatnonzero(kept(episode([0, 10], [0, 1], misses=[45])) < 1).tolist() == list(range(25, 46))


def test_undone_work_loses_its_weight_and_the_second_try_keeps_it():
    weights = kept(episode([0, 7, 9, 15], [0, 0.7, 0.4, 1]))
    np.testing.assert_allclose(weights[50:82], FLOOR)
    np.testing.assert_allclose(np.r_[weights[:20], weights[90:]], 1)


@pytest.mark.parametrize("failures", [1, 20])
def test_an_episode_that_ends_far_short_loses_its_weight_even_if_most_do(failures):
    np.testing.assert_allclose(kept(*[episode([0, 10], [0, 0.5])] * failures), FLOOR)


def test_a_known_outcome_decides_in_place_of_the_ending():
    np.testing.assert_allclose(kept(episode([0, 10], [0, 0.5], outcome=1)), 1)
    np.testing.assert_allclose(kept(episode([0, 10], [0, 1], outcome=0)), FLOOR)


def test_each_task_has_its_own_usual_ending():
    short = episode([0, 10], [0, 0.4], task="other")
    np.testing.assert_allclose(kept(*[short] * 5), 1)


def with_noise(curve, values):
    return replace(curve, progress=curve.progress + np.interp(np.arange(len(curve.progress)), curve.anchors, values))


def test_a_noisy_reward_takes_little_from_good_episodes_and_still_finds_a_mistake():
    rng = np.random.default_rng(0)
    mistake, *good = (
        with_noise(curve, rng.normal(0, 0.04, len(curve.anchors)))
        for curve in [episode([0, 8, 10, 18], [0, 0.8, 0.2, 1]), *GOOD * 6]
    )
    assert effective_sample_size(frame_weights(good, 20, Weighting("prune"))) > 0.98
    assert kept(mistake, among=good)[70:80].max() < 0.1


@pytest.mark.parametrize("memory", [0, 0.7, 0.95, 1])
def test_pure_noise_gives_equal_weights(memory):
    noise = lfilter([1], [1, -memory], np.random.default_rng(0).normal(0, 0.1, (50, 100)))[:, -21:]
    curves = [with_noise(episode([0, 10], [0, 0]), row) for row in noise]
    assert effective_sample_size(frame_weights(curves, 20, Weighting("prune"))) > 0.95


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


HELD = [episode([0, 10], [0, 1], grasps=[[40, 60]])] * 8


@pytest.mark.parametrize(
    "curve",
    [
        episode([0, 6, 8], [0, 0.6, 0.6], grasps=[[40, 60]]),
        episode([0, 6, 8], [0, 0.6, 0.6], grasps=[[40, 60]], outcome=0.0),
    ],
    ids=["gives up", "is known to fail"],
)
def test_the_way_to_a_firm_grasp_keeps_its_weight_whatever_goes_wrong_after_it(curve):
    weights = kept(curve, among=HELD)
    assert weights[:45].min() > 10 * weights[45:60].max()


@pytest.mark.parametrize(
    "curve",
    [
        episode([0, 4, 8], [0, 0.1, 0.1], grasps=[[40, 60]]),
        episode([0, 6, 8], [0, 0.6, 0.6]),
        episode([0, 10], [0, 1], grasps=[[40, 60]], outcome=0.0),
    ],
    ids=["takes something else", "holds nothing", "fails in a way that the reward does not see"],
)
def test_other_failed_episodes_lose_their_approach_too(curve):
    assert kept(curve, among=HELD)[:45].max() < 0.1


def test_a_hold_that_ends_in_a_drop_loses_its_weight_and_both_approaches_keep_theirs():
    """The reward takes the drop for progress, and the second approach for a setback."""
    curve = episode([0, 7, 9, 14], [0, 0.7, 0.4, 1], grasps=[[40, 60], [85, 130]], misses=[40])
    assert np.flatnonzero(kept(curve, among=HELD) < 0.5).tolist() == list(range(45, 65))
