from dataclasses import replace

import numpy as np
import pytest

from tests.assess.test_prune import GOOD, episode
from topawr.assess.skips import skipped_frames
from topawr.assess.weighting.methods import Weighting
from topawr.labels.marks import NO_MARK, Mark
from topawr.support.arrays import spans_of

# It waits at the start, at 7 s and at the end, and makes a detour at 12 s.
SLOPPY = episode(
    [0, 2, 7, 10, 12, 14, 17, 21],
    [0, 0, 0.5, 0.5, 0.7, 0.7, 1, 1],
    still=[(0, 2), (7, 10), (17, 21)],
    detours=[[120, 140]],
    loops=[[0, 20], [70, 100], [120, 140], [170, 209]],
)


def skipped(curve, mark=NO_MARK, method="auto"):
    return spans_of(skipped_frames([curve, *GOOD], [mark, *[NO_MARK] * len(GOOD)], Weighting(method)))


def test_pauses_and_detours_are_skipped_but_not_the_first_or_last_stop():
    assert skipped(SLOPPY) == ((70, 100), (120, 140))


def test_a_pause_in_which_the_arm_creeps_is_not_skipped():
    assert skipped(replace(SLOPPY, loops=[[120, 140]])) == ((120, 140),)


def test_a_loop_that_makes_progress_is_not_skipped():
    assert skipped(episode([0, 10], [0, 1], detours=[[40, 60]], loops=[[40, 60]])) == ()


def test_a_loop_is_not_skipped_if_the_user_restored_any_of_it():
    assert skipped(SLOPPY, Mark(restored=((95, 105),))) == ((120, 140),)


@pytest.mark.parametrize("method", ["awr", "uniform", "rabc"])
def test_other_methods_skip_nothing(method):
    assert skipped(SLOPPY, method=method) == ()


def test_given_weights_skip_nothing():
    assert skipped(replace(SLOPPY, weight=np.ones(len(SLOPPY.progress)))) == ()
