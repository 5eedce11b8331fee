from types import SimpleNamespace

import numpy as np
import pytest

from topawr.assess.loops import detours, loops
from topawr.data.arm import Arm, read_arm
from topawr.data.dataset import open_dataset

FPS = 10


def path(seconds, values):
    return np.interp(np.arange(seconds[-1] * FPS + 1) / FPS, seconds, values)


def found(joints, gripper=None):
    columns = [*joints, *([] if gripper is None else [gripper])]
    arm = Arm(grippers={} if gripper is None else {"gripper": {0: gripper}}, targets={0: np.column_stack(columns)})
    own = loops(arm, [SimpleNamespace(index=0, fps=FPS)])
    return own[0], detours(arm, own)[0]


WAITS, ASIDE = path([0, 2, 4, 6], [0, 0.4, 0.4, 0.8]), path([0, 2, 3, 4, 6], [0, 0, 0.3, 0, 0])


def test_a_pause_is_a_loop_and_only_going_away_is_a_detour():
    assert found([WAITS]) == ([[20, 40]], [])
    assert found([WAITS, ASIDE]) == ([[20, 40]], [[20, 40]])


def test_an_arm_that_comes_back_to_another_pose_makes_no_loop():
    assert found([path([0, 6], [0, 1.2]), ASIDE]) == ([], [])


@pytest.mark.parametrize("closes", [1.5, 3, 4.5], ids=["before", "at the object", "written late"])
def test_a_grasp_is_no_loop(closes):
    assert found([WAITS, ASIDE], path([0, closes, closes + 0.1, 6], [1, 1, 0, 0])) == ([], [])


def test_picking_and_placing_are_no_detours_where_the_gripper_is_only_a_command(shared):
    """The arm dips to the banana and to the plate in every episode. In episode 2 it sways after the task is done."""
    dataset = open_dataset(str(shared / "datasets/cr5_banana_v21"))
    arm = read_arm(dataset, dataset.episodes)
    assert {index: own for index, own in detours(arm, loops(arm, dataset.episodes)).items() if own} == {2: [[248, 263]]}
