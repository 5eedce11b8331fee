import numpy as np
import pytest

from tests.assess.made_up import assessed, episode

DEMO = episode([0, 20], [0, 1])


def rollout(*taken, outcome=1.0, progress=((0, 20), (0, 1))):
    return episode(*progress, outcome=outcome, take_overs=taken)


def weigh(takes, method="prune"):
    return [each.weights for each in assessed(takes, method=method)]


def test_of_a_trial_that_needed_help_only_the_correction_counts_and_it_counts_most():
    first, *_, helped, alone = assessed([*[DEMO] * 10, rollout((100, 150)), rollout()])
    assert helped.weights[100:150].min() > first.weights.max() >= alone.weights.max() > 0
    assert helped.pieces == [((100, 150),)]


def test_a_correction_counts_although_the_attempt_failed():
    first, *_, failed = assessed([*[DEMO] * 10, rollout((100, 150), outcome=0.0, progress=((0, 20), (0, 0.4)))])
    assert failed.weights[100:150].min() > first.weights.max()
    assert failed.pieces == [((100, 150),)]


@pytest.mark.parametrize("taken", [(), ((50, 200),)])
def test_the_demonstrations_are_never_crowded_out(taken):
    weights = weigh([*[DEMO] * 5, *[rollout(*taken)] * 200])
    assert np.concatenate(weights[:5]).sum() >= 0.4999 * np.concatenate(weights).sum()


@pytest.mark.parametrize(("taken", "share"), [((), 0.5), (((195, 200),), 0.25)])
def test_the_policy_s_own_frames_get_more_room_if_nobody_took_over(taken, share):
    weights = weigh([*[DEMO] * 10, rollout(*taken), *[rollout()] * 50])
    whole = 2 * np.concatenate(weights[:10]).sum()
    assert np.concatenate(weights[11:]).sum() / whole == pytest.approx(share, abs=0.01)


def test_a_policy_s_dithering_is_not_copied_even_in_a_success():
    *_, dithering = weigh([*[DEMO] * 10, rollout(progress=((0, 10, 20, 30), (0, 0.5, 0.5, 1)))])
    assert not dithering[100:175].any()
    assert dithering[:80].min() > 0.5 * dithering.max()


@pytest.mark.parametrize("method", ["awr", "uniform", "rabc"])
def test_the_released_methods_keep_their_meaning(method):
    with_column, without = (
        weigh([*[DEMO] * 10, x], method) for x in (rollout((100, 150)), episode([0, 20], [0, 1], outcome=1))
    )
    np.testing.assert_array_equal(with_column, without)
