import json

import numpy as np
import pytest

from topawr.assess.curves import progress_curves
from topawr.assess.signal import check_signal
from topawr.labelling.plan import control_episodes
from topawr.labels.measurement import Measurement
from topawr.rewards.sampling import sample_frames


def measured(real, task="task", **controls):
    """From margins, with an anchor on every tenth frame."""
    margins = {"": real} | {f"{name}_": margin for name, margin in controls.items()}
    values = {f"{name}logp_true": np.float32(margin) - 20 for name, margin in margins.items()}
    values |= {f"{name}logp_false": np.full(len(real), -20, np.float32) for name in margins}
    return Measurement("", task, 10 * len(real) - 9, 10 * np.arange(len(real)), values)


def test_score_runs_smolvlm_on_a_real_clip(shared, cli):
    clip = shared / "clips/so101_red_object_on_plate.mp4"
    options = ["--fps", 0.1, "--frame-size", 256, "--device", "cpu", "--json"]
    result = json.loads(cli("score", clip, "--task", "Put the red object on the blue plate.", *options).stdout)
    assert result["frames"] == [0, 300, 600, 887]
    assert (min(result["progress"]), max(result["progress"])) == (0, 1)
    # Real weights put much of their probability on the two answers; random ones would not.
    assert (np.exp(result["logp"]) + np.exp(result["logp_false"])).min() > 0.1


def test_sampling_is_two_a_second_up_to_the_very_last_frame():
    assert sample_frames(np.arange(70) / 30, 2, 100).tolist() == [0, 15, 30, 45, 60, 69]
    assert sample_frames(np.arange(62) / 30, 2, 100).tolist() == [0, 15, 30, 45, 61]
    assert sample_frames(np.arange(2) / 30, 2, 100).tolist() == [0, 1]
    assert sample_frames(np.arange(3001) / 30, 2, 5).tolist() == [0, 750, 1500, 2250, 3000]


def test_a_failure_does_not_reach_one_and_each_task_has_its_own_scale():
    episodes = [measured([0, 2, 4]), measured([0, 0.5, 1]), measured([10, 11, 12], task="another")]
    assert [curve.progress[-1] for curve in progress_curves(episodes, "margin")] == [1, 0.25, 1]


def test_what_a_frozen_video_gains_is_not_earned():
    clock = np.log1p(np.arange(12))
    episodes = [measured(clock, frozen=clock + 3), measured(clock[:6] + np.arange(6))]
    idle, working = progress_curves(episodes, "margin")
    assert np.ptp(idle.earned) < 1e-5
    np.testing.assert_allclose(np.diff(working.earned), np.diff(working.earned).mean(), atol=1e-5)


@pytest.mark.parametrize(
    ("real", "backwards", "noise", "episodes", "verdict"),
    [
        (3, -1, 0.2, 8, "follows_task"),
        (3, 3, 0.2, 8, "change_only"),
        (0, 0, 0.2, 8, "clock"),
        (0.5, 0, 5, 8, "inconclusive"),
        (3, -1, 0.2, 3, "inconclusive"),
    ],
)
def test_signal_check(real, backwards, noise, episodes, verdict):
    rng = np.random.default_rng(2)

    def video(gain):
        return np.log1p(np.arange(10)) + np.linspace(0, gain + rng.normal(0, noise), 10)

    measurements = [measured(video(real), frozen=video(0), reversed=video(backwards)) for _ in range(episodes)]
    signal = check_signal(measurements, "margin")
    assert signal.verdict == verdict
    assert signal.voc.keys() == {"real", "frozen", "reversed", "cut"}


@pytest.mark.parametrize("seed", range(5))
def test_a_tuned_model_that_does_not_know_the_wording_is_not_said_to_need_more_episodes(seed):
    """Tuning has taken its clock away, and under other words it gains next to nothing."""
    rng = np.random.default_rng(seed)

    def video(gain, noise):
        return np.linspace(0, gain + rng.normal(0, noise), 10)

    episodes = [measured(video(0.005, 0.1), frozen=video(0, 0.01), reversed=video(0, 0.1)) for _ in range(12)]
    assert "the very words that it was tuned on" in check_signal(episodes, "margin").advice


def test_the_longest_episode_is_always_a_control():
    lengths = dict(enumerate(np.random.default_rng(0).permutation(50) + 100))
    picks = control_episodes(lengths)
    assert len(picks) == 12
    assert max(lengths, key=lengths.get) in picks
