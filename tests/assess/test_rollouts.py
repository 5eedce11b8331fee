from dataclasses import replace

import numpy as np
import pytest

from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.methods import Weighting, frame_weights

FPS, HORIZON, LENGTH = 20, 20, 200


def curve(progress, **more):
    progress = np.asarray(progress, float)
    return Curve(progress, np.zeros_like(progress), progress, np.arange(0, len(progress), 5), fps=FPS, **more)


def demos(count=10):
    return [curve(np.linspace(0, 1, LENGTH)) for _ in range(count)]


def rollout(outcome=1.0, taken=slice(0, 0), progress=None):
    progress = np.linspace(0, 1, LENGTH) if progress is None else progress
    intervening = np.zeros(len(progress), bool)
    intervening[taken] = True
    return curve(progress, outcome=outcome, intervening=intervening)


def weigh(curves, method="prune"):
    return by_episode(frame_weights(curves, HORIZON, Weighting(method)), curves)


def test_a_correction_counts_most_and_the_moments_before_it_not_at_all():
    first, *_, helped = weigh([*demos(), rollout(taken=slice(100, 150))])
    assert helped[100:150].min() > first.max() >= helped[:50].max()
    assert not helped[50:100].any()
    assert helped[:50].min() > 0
    assert helped[150:].min() > 0


def test_a_correction_counts_although_the_attempt_failed():
    first, *_, failed = weigh([*demos(), rollout(0.0, slice(100, 150), np.linspace(0, 0.4, LENGTH))])
    assert failed[100:150].min() > first.max()
    assert failed[:100].max() < 0.05 * first.max()


@pytest.mark.parametrize("taken", [slice(0, 0), slice(50, 200)])
def test_the_demonstrations_are_never_crowded_out(taken):
    weights = weigh([*demos(5), *(rollout(taken=taken) for _ in range(200))])
    assert np.concatenate(weights[:5]).sum() >= 0.4999 * np.concatenate(weights).sum()


@pytest.mark.parametrize(("taken", "share"), [(slice(0, 0), 0.5), (slice(195, 200), 0.25)])
def test_the_policy_s_own_frames_get_more_room_if_nobody_took_over(taken, share):
    weights = weigh([*demos(), rollout(taken=taken), *(rollout() for _ in range(50))])
    whole = 2 * np.concatenate(weights[:10]).sum()
    assert np.concatenate(weights[11:]).sum() / whole == pytest.approx(share, abs=0.01)


def test_a_policy_s_dithering_is_not_copied_even_in_a_success():
    dithers = np.r_[np.linspace(0, 0.5, 100), np.full(100, 0.5), np.linspace(0.5, 1, 100)]
    *_, own = weigh([*demos(), rollout(progress=dithers)])
    assert not own[100:175].any()
    assert own[:80].min() > 0.5 * own.max()


@pytest.mark.parametrize("method", ["awr", "uniform", "rabc"])
def test_the_released_methods_keep_their_meaning(method):
    helped = rollout(taken=slice(100, 150))
    with_column, without = (weigh([*demos(), last], method) for last in (helped, replace(helped, intervening=None)))
    np.testing.assert_array_equal(with_column, without)
