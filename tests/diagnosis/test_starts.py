"""Finding the object, and the gaps among its starts."""

import numpy as np
import pytest

from topawr.data.choose import colour_cameras
from topawr.data.dataset import open_dataset
from topawr.diagnosis import gaps
from topawr.diagnosis.starts import Starts


def starts_in(root):
    dataset = open_dataset(str(root))
    return Starts.of(dataset.episodes, colour_cameras(dataset))


@pytest.fixture(scope="module")
def ball(shared):
    return starts_in(shared / "datasets/so100_ball_v20")


def test_the_real_ball_is_found_in_every_episode_and_by_the_camera_that_is_fixed(ball):
    assert ball.camera == "observation.images.secondary_0"  # the one named "main" is on the wrist
    for first, place in zip(ball.firsts, ball.places, strict=True):
        red, green, blue = np.moveaxis(first.astype(float), -1, 0)
        orange = np.argwhere((red > 150) & (green < 0.6 * red) & (blue < 0.35 * red))
        assert np.linalg.norm(np.median(orange, axis=0)[::-1] - place) < 3


def test_the_real_camera_that_was_moved_after_five_episodes_is_noticed(ball):
    assert [ball.has_usual_view(first) for first in ball.firsts] == [False] * 5 + [True] * 15
    assert (len(ball.mapped), ball.has_moved(ball.firsts[:5]), ball.has_moved(ball.firsts[5:])) == (15, True, False)


@pytest.mark.parametrize("name", ["so101_chess_v21", "gr1_sim_v20"])
def test_no_object_is_made_up_where_it_is_another_one_each_time(shared, name):
    assert starts_in(shared / "datasets" / name).finder is None


def test_a_recording_without_videos_has_no_starts(shared):
    assert starts_in(shared / "datasets/bi_so101_v30_no_video") is None


def test_the_emptiest_place_is_a_planted_hole_and_an_even_spread_has_none():
    even = np.mgrid[20:121:10, 20:101:10].reshape(2, -1).T.astype(float)
    holed = even[np.linalg.norm(even - [80, 50], axis=1) > 22]
    assert gaps.emptiest(even) is None
    assert gaps.emptiest(holed) == pytest.approx([80, 50], abs=2)
    assert gaps.emptiest(even[:2]) is gaps.emptiest(even[:9]) is None
