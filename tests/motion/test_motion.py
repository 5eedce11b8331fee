"""Stops, detours and grasps, from made-up joints and from real ones."""

from itertools import pairwise

import numpy as np
import pytest

from tests.pushing import way, write_pushing
from topawr.assess.assessment import assess
from topawr.assess.facts import read_facts
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, read_columns
from topawr.labels.motion import Motion
from topawr.motion.measure import measure_motion
from topawr.support.arrays import frames_of

NAMES = {"dtype": "float32", "shape": [3], "names": ["pan", "lift", "gripper"]}


@pytest.fixture
def motions(tmp_path):
    """Of episodes at 10 Hz, each given as its three joints."""

    def measure(*episodes, squares=None):
        every = iter(np.column_stack(np.broadcast_arrays(*joints)) for joints in episodes)

        def columns(length):
            rows = list(next(every))
            return {ACTION: rows, STATE: rows}

        still = [np.zeros(len(joints[0])) for joints in episodes]
        root = write_pushing(tmp_path / "set", still, squares, more=columns, features={ACTION: NAMES, STATE: NAMES})
        dataset = open_dataset(str(root))
        return measure_motion(dataset, dataset.episodes)

    return measure


@pytest.mark.parametrize("units", [1, np.pi / 180])
@pytest.mark.parametrize(
    ("points", "stops"),
    [
        ([(0, 0), (20, 50), (60, 50), (80, 100), (100, 100)], [(20, 61), (80, 101)]),
        ([(0, 0), (20, 50), (22, 50), (42, 100)], [(20, 23)]),
        ([(0, 0), (20, 50), (60, 57), (80, 100), (100, 100)], [(80, 101)]),
        ([(0, 0), (40, 95), (70, 100), (100, 100)], [(66, 101)]),
    ],
    ids=["a pause", "a hesitation", "a slow carry", "a last nudge"],
)
def test_stops_of_every_length_are_found_and_slow_work_is_none(motions, points, stops, units):
    pan = way(*points)
    jitter = np.random.default_rng(0).normal(0, 0.005, len(pan))
    np.testing.assert_allclose(motions((units * pan, units * jitter, 0))[0].stops, stops, atol=2)


@pytest.mark.parametrize("frames", [1, 2], ids=["a stale value", "settling"])
def test_a_jolt_at_an_edge_does_not_turn_the_first_or_the_last_rest_into_a_wait_that_the_task_needs(motions, frames):
    pan = way((0, 9), (frames, 0), (20, 0), (60, 100), (90 - frames, 100), (90, 91))
    assert motions((pan, 0, 0))[0].stops == ((0, 21), (60, 91))


def test_a_gripper_gets_time_to_close_although_its_reading_switches_at_once(motions):
    pan = way((0, 0), (20, 50), (50, 50), (70, 100))
    assert motions((pan, 0, 30.0 * (np.arange(71) < 25)))[0].stops == ((20, 25), (30, 51))


def test_a_wait_during_which_the_scene_changes_is_no_stop(motions):
    pan, fills = way((0, 0), (40, 100), (80, 100)), way((0, 0), (40, 0), (80, 0.3))
    found = motions(
        (pan, 0, 0), (pan, 0, 0), (pan, 0, 0), squares={1: fills, 2: way((0, 0), (40, 0), (50, 0.3), (80, 0.3))}
    )
    assert [each.stops for each in found.values()] == [((40, 81),), (), ((54, 81),)]


WAITS, ASIDE = way((0, 0), (20, 40), (40, 40), (60, 80)), way((0, 0), (20, 0), (30, 30), (40, 0), (60, 0))


@pytest.mark.parametrize(
    ("joints", "detours"),
    [
        ((WAITS, ASIDE, 0), ((20, 40),)),
        ((WAITS, 0, 0), ()),
        ((way((0, 0), (60, 120)), ASIDE, 0), ()),
        *(((WAITS, ASIDE, 30.0 * (np.arange(61) < closes)), ()) for closes in (15, 30, 45)),
    ],
    ids=["away and back", "a pause", "back to another pose", "grasps before", "grasps there", "written late"],
)
def test_a_detour_goes_away_and_comes_back_with_no_grasp(motions, joints, detours):
    assert motions(joints)[0].detours == detours


def test_a_gripper_that_only_flickers_misses_no_grasp(motions):
    rng, strokes = np.random.default_rng(0), 50 + 30 * np.sin(np.arange(100) / 4)
    found = motions(*((strokes + n, 0, 12 + 0.073 * (rng.random(100) < 0.02 * n)) for n in range(1, 11)))
    assert {(each.misses, each.release) for each in found.values()} == {((), None)}


def test_picking_and_placing_are_no_detours_where_the_gripper_is_only_a_command(shared):
    """The arm dips to the banana and to the plate in every episode. In episode 2 it sways after the task is done."""
    dataset = open_dataset(str(shared / "datasets/cr5_banana_v21"))
    found = measure_motion(dataset, dataset.episodes)
    assert {index: each.detours for index, each in found.items() if each.detours} == {2: ((248, 263),)}


@pytest.mark.parametrize("name", ["so100_ball_v20", "bi_so101_v30_no_video", "pusht_v30"])
def test_in_real_recordings_no_join_is_faster_than_what_was_demonstrated(shared, name):
    dataset = open_dataset(str(shared / "datasets" / name))
    episodes = dataset.episodes[:20]
    values = {x.index: np.hstack(list(read_columns(x, [STATE, ACTION]).values())) for x in episodes}
    every, joins, kept = np.concatenate(list(values.values())), [], 0
    fastest = np.concatenate([np.abs(np.diff(x, axis=0)) for x in values.values()]).max(axis=0)
    for index, each in assess(read_facts(dataset, episodes, None)).episodes.items():
        (piece,) = each.pieces
        joins += [values[index][after[0]] - values[index][before[1] - 1] for before, after in pairwise(piece)]
        kept += len(frames_of(piece))
    assert (len(joins) > 10, kept > 0.8 * len(every)) == (True, True)
    assert (np.abs(joins) <= np.maximum(fastest, 0.01 * np.ptp(every, axis=0))).all()


def test_the_notes_give_the_same_motion_back(tmp_path):
    motion = Motion(((0, 5), (9, 12)), (0, 4, 9, 11), ((20, 40),), ((50, 60),), (45,), 61, ())
    assert Motion.from_notes(motion.as_notes()) == motion
    assert motion.as_notes()["still"] == [[0, 4], [9, 11]]
