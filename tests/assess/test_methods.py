from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from topawr.assess.weighting.advantage import Curve, chunk_advantage, reliability
from topawr.assess.weighting.methods import METHODS, Weighting, effective_sample_size, frame_weights
from topawr.support.errors import TopawrError

# 20 seconds at 30 Hz, with ACT's default chunk.
FRAMES, HORIZON = 601, 100
ANCHORS = np.arange(0, FRAMES, 15)
TIME = ANCHORS / ANCHORS[-1]


def curve(values, clock=0 * TIME):
    progress, clock = (np.interp(np.arange(FRAMES), ANCHORS, x) for x in (values, clock))
    return Curve(progress, clock, progress, ANCHORS)


def weights(curves, method="awr", **options):
    return frame_weights(curves, HORIZON, Weighting(method, **options)).reshape(len(curves), FRAMES)


def mixed():
    """Steady episodes, then one that stalls from 40% to 70% of its time, and one that falls back there."""
    stall, setback = (np.interp(TIME, [0, 0.4, 0.7, 1], [0, 0.5, low, 1]) for low in (0.5, 0.2))
    return [curve(TIME)] * 4 + [curve(stall), curve(setback)]


def test_the_chunk_advantage_uses_the_last_full_window_at_the_end():
    assert chunk_advantage(np.array([0.0, 1, 3, 6, 10]), 2).tolist() == [3, 5, 7, 7, 7]
    assert chunk_advantage(np.array([0.0, 1, 2]), 4).tolist() == [4, 4, 4]


@pytest.mark.parametrize("method", ["awr", "awr_binned"])
def test_progress_outweighs_a_stall_which_outweighs_a_setback(method):
    steady, *_, stall, setback = weights(mixed(), method=method)[:, 280]
    assert steady > 2 * stall >= 2 * setback


def test_steady_progress_gives_equal_weights_to_the_last_frame():
    np.testing.assert_allclose(weights([curve(TIME)] * 5), 1)


@pytest.mark.parametrize(
    "shape", [-np.log1p(np.exp(4 - 10 * TIME)) / 4, 0.02 * TIME + (TIME > 0.9)], ids=["saturating", "late jump"]
)
def test_no_stage_of_a_successful_episode_is_starved(shape):
    assert weights([curve(shape)] * 5)[0, :600].reshape(10, -1).mean(axis=1).min() > 0.25


def test_feeding_an_idle_ending_does_not_favour_failures_that_are_still_busy():
    done_early, flailing = np.minimum(TIME / 0.7, 1), np.interp(TIME, [0, 0.4, 0.7, 1], [0, 0.3, 0, 0.3])
    result = weights([curve(done_early)] * 35 + [curve(flailing)] * 15)
    assert result[35:].mean() < result[:35].mean()
    assert result[0, -60:].mean() > 0.25


@pytest.mark.parametrize("memory", [0, 0.7, 0.95, 1])
@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_nearly_uniform_weights(memory, seed):
    noise = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(0, 0.1, (50, 100)))[:, -len(TIME) :]
    assert effective_sample_size(weights([curve(row) for row in noise]).ravel()) > 0.95


@pytest.mark.parametrize("failures", [7, 10, 15])
def test_failures_that_end_below_their_start_do_not_switch_the_weights_off(failures):
    rng = np.random.default_rng(0)
    gains = [*rng.uniform(-0.5, -0.3, failures), *rng.uniform(0.42, 0.5, 20 - failures)]
    curves = [curve(0.5 + gain * TIME + rng.normal(0, 0.005, len(TIME))) for gain in gains]
    assert reliability(curves, HORIZON) > 0.9
    assert weights(curves)[failures:].mean() > 5 * weights(curves)[:failures].mean()


@pytest.mark.parametrize("method", ["awr", "awr_binned", "filter", "rabc"])
def test_each_task_is_weighted_as_if_it_were_alone(method):
    slow = np.linspace(0, 1, 20 * FRAMES)
    long, short = [Curve(slow, 0 * slow, slow, np.arange(0, len(slow), 15), "long")] * 5, mixed()
    result = frame_weights([*short[:3], *long, *short[3:]], HORIZON, Weighting(method))
    of_long = np.arange(5 * len(slow)) + 3 * FRAMES
    assert result[of_long].mean() == pytest.approx(1)
    np.testing.assert_allclose(np.delete(result, of_long), weights(short, method=method).ravel())


def test_noise_is_not_trusted_because_each_episode_has_its_own_task():
    noise = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(0, 0.1, (50, 100)))[:, -len(TIME) :]
    assert effective_sample_size(weights([replace(curve(x), task=str(n)) for n, x in enumerate(noise)]).ravel()) > 0.95


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"uniform", "shuffled", "prune"}))
def test_known_outcomes_overrule_a_reward_that_has_them_the_wrong_way_round(method):
    failure, partial = (replace(curve(TIME), outcome=outcome) for outcome in (0, 0.5))
    success = replace(curve(-0.1 * TIME), outcome=1)
    failed, partly, succeeded, *_ = weights([failure, partial, success, *mixed()], method=method).mean(axis=1)
    assert failed < 0.3
    assert failed < partly < 0.5 < 0.7 < succeeded


def test_a_known_success_keeps_its_pause_low_and_the_baseline_ignores_outcomes():
    curves = [replace(each, outcome=1) for each in mixed()]
    assert weights(curves)[4, 280] < 0.3 * weights(curves)[4, 50]
    np.testing.assert_allclose(weights([*curves, replace(curve(TIME), outcome=0)], method="uniform"), 1)


def test_noise_on_real_progress_does_not_switch_the_weights_off():
    rng = np.random.default_rng(0)
    noisy = [curve(each.progress[ANCHORS] + rng.normal(0, 0.03, len(TIME))) for each in mixed() * 8]
    result = weights(noisy)[:, 280]
    assert result[0::6].mean() > 3 * result[5::6].mean()


@pytest.mark.parametrize("signal", [1.0, 0.2])
def test_an_idle_opening_is_never_up_weighted_whatever_the_episodes_clock(signal):
    clock = np.log1p(np.arange(len(TIME))) / 4
    work = signal * np.interp(TIME, [0, 0.25, 1], [0, 0, 1])
    result = weights([curve(work + steepness * clock, clock) for steepness in (0.6, 0.8, 1, 1.2, 1.4)])
    assert result[:, :50].max() <= 1


@pytest.mark.parametrize("method", ["awr", "awr_binned"])
def test_a_target_effective_sample_size_is_met(method):
    assert effective_sample_size(weights(mixed(), method=method, target_ess=0.8).ravel()) == pytest.approx(
        0.8, abs=0.01
    )


def test_filter_keeps_the_best_share():
    result = weights([curve(TIME**power) for power in (1.5, 2, 3)], method="filter", keep=0.25)
    assert (result > 0).mean() == pytest.approx(0.25, abs=0.03)
    assert result[1:, -1].all()
    assert not result[:, 0].any()


def test_the_papers_formulas():
    falling = np.interp(TIME, [0, 0.5, 1], [0, 7, 0])  # 1 up, then 1 down, from prefix to prefix
    v1, v2 = (weights([curve(falling)], method=method)[0] for method in ("paper_v1", "paper_v2"))
    assert v1[500] / v1[100] == pytest.approx(np.exp(-1 / 7), rel=0.01)
    assert v2[500] / v2[100] == pytest.approx(np.exp(-0.4), rel=0.01)


def test_shuffled_has_awrs_weights_on_other_frames():
    real, control = (weights(mixed(), method=method).ravel() for method in ("awr", "shuffled"))
    np.testing.assert_allclose(np.sort(real), np.sort(control))
    assert abs(np.corrcoef(real, control)[0, 1]) < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_mean_of_one_even_with_a_two_frame_episode(method):
    short = Curve(np.array([0.0, 0.01]), np.zeros(2), np.array([0.0, 0.01]), np.array([1]))
    result = frame_weights([*mixed(), short], HORIZON, Weighting(method))
    assert result.min() >= 0
    assert result.mean() == pytest.approx(1)


@pytest.mark.parametrize(
    "options", [{"method": "awrr"}, {"temperature": 0}, {"keep": 2}, {"method": "rabc", "target_ess": 0.5}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(TopawrError, match="weighting"):
        Weighting(**options)
