from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from benchmarks.false_alarms import simulate
from topawr.trials import statistics, verdict
from topawr.trials.plan import Conditions, Log, Plan
from topawr.trials.trials import Trial


def log_of(*results, trials=None, sequential=False):
    """One string of s and f for each policy."""
    conditions = Conditions("sim", list("abc")[: len(results)], "scene", ["grasped"], 1.0, 0)
    log = Log(Path(), Plan(conditions, 0, sequential, [], conditions.policies).extended(trials or len(results[0])))
    outcomes = {"s": "success", "f": "failure"}
    log.trials = [Trial(n, policy, outcomes[x]) for policy, row in enumerate(results) for n, x in enumerate(row)]
    return log


def test_the_interval_of_seven_in_ten():
    assert statistics.interval(7, 10) == pytest.approx((0.3475, 0.9333), abs=1e-4)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (3, 9), (4, 4)])
def test_the_fixed_test_is_mcnemars(wins, losses):
    assert statistics.fixed_p(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.75])
@pytest.mark.parametrize("pairs", [10, 50, 200])
def test_equal_policies_are_called_different_at_most_5_percent_of_the_time(rate, pairs):
    called = simulate(rate, rate, pairs)
    assert max(called["fixed"], called["sequential"]) <= 0.05


def test_60_against_90_is_detected_within_50_pairs():
    assert min(simulate(0.6, 0.9, 50).values()) >= 0.7


def test_the_number_of_trials_that_it_asks_for_is_enough():
    assert simulate(6.5 / 11, 9.5 / 11, statistics.trials_needed(6, 9, 10))["fixed"] == pytest.approx(0.82, abs=0.06)


@pytest.mark.parametrize(
    ("results", "sentence"),
    [
        (("ssssssssss", "sssfffffff"), "A is better than B"),
        (("sssfffffff", "ssssssssss"), "A is worse than B"),
        (("ssssssssss", "sssfffffff"), "7 of 10 starting positions: the first won 7, and the second 0. The chance"),
        (("ssssssssss", "sssfffffff"), "luck is 1.6%."),
        (("ssssssssss", "sssssssfff"), "cannot tell yet: about 45 trials each are needed"),
    ],
)
def test_the_verdict_is_a_plain_sentence(results, sentence):
    assert sentence in verdict.compare(log_of(*results), "AB")[0].summary()


def test_three_policies_share_the_false_alarms():
    assert verdict.compare(log_of("ssssss", "ffffff"), "AB")[0].verdict == "better"
    assert verdict.compare(log_of("ssssss", "ffffff", "ssssss"), "ABC")[0].verdict == "cannot_tell"


def test_only_the_sequential_test_speaks_before_the_end():
    results = "s" * 9, "f" * 9
    assert verdict.compare(log_of(*results, trials=50), "AB")[0].verdict == "cannot_tell"
    assert verdict.is_settled(log_of(*results, trials=50, sequential=True))
    assert not verdict.is_settled(log_of("s" * 5, "f" * 5, trials=50, sequential=True))


def test_the_order_is_shuffled_within_each_position():
    order = np.array(log_of("s", "f", trials=200).plan.order)
    assert (order.sum(axis=1) == 1).all()
    assert 50 < order[:, 0].sum() < 150


def test_a_trial_with_a_take_over_is_never_the_policys_success():
    log = log_of("ssssssss", "ssssssss")
    log.trials[:7] = [replace(trial, interventions=2, intervention_ticks=30, stage=1) for trial in log.trials[:7]]
    tally = verdict.tally(log, 0, "A")
    assert (tally.successes, tally.trials, tally.score) == (1, 8, 1)
    assert (tally.helped_trials, tally.interventions, tally.intervention_ticks) == (7, 14, 210)
    assert "took over in 7 of them" in tally.summary()
    (comparison,) = verdict.compare(log, "AB")
    assert (comparison.wins, comparison.losses, comparison.verdict) == (0, 7, "worse")
