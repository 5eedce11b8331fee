"""What the fitted reward learns from marks, on made-up tracks."""

from tests.errands import EMPTY_HANDED, OUT_AND_BACK, TASK, errand
from topawr.rewards.fitted.model import FittedModel
from topawr.rewards.fitting import outcomes_of
from topawr.rewards.reward import Clip

TRACKS = {index: errand(index) for index in range(14)} | {index: errand(index, EMPTY_HANDED) for index in (14, 15)}
# These bring the object too far. Without a lesson, that passes for a harmless difference.
for _index in (16, 17, 18, 19):
    TRACKS[_index] = errand(_index, [(x, y, 1.6 * carried) for x, y, carried in OUT_AND_BACK])


def fitted(bad, tracks=TRACKS):
    known = {0: 1.0} | dict.fromkeys(bad, 0.0)
    clips = {Clip(None, None, None, TASK, (), (), known.get(n), n in bad): track for n, track in tracks.items()}
    return FittedModel.fit(list(TRACKS.values()), outcomes_of(clips), {}, 0)


def failures(model):
    return [index for index, track in TRACKS.items() if model.measure(track).notes["finished"] is False]


def test_it_learns_a_failure_that_it_missed_and_finds_another_like_it():
    assert (failures(fitted([])), failures(fitted([16, 17, 18]))) == ([14, 15], [14, 15, 16, 17, 18, 19])


def test_successes_that_are_marked_bad_condemn_no_other():
    assert set(failures(fitted([2, 3, 4]))) - {2, 3, 4} == {14, 15}


def test_a_bad_duplicate_says_nothing_against_its_original():
    assert fitted([20], TRACKS | {20: TRACKS[5]}).scope == fitted([]).scope != fitted([5]).scope
