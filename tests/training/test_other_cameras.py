"""Recordings with other cameras train together."""

import numpy as np
import pytest

import topawr
from tests import tiny
from tests.training.test_inputs import SMALL, cameras_of, noise, train
from topawr.data.choose import short_name
from topawr.policies.card import read_card
from topawr.support.errors import TopawrError
from topawr.training.data import gather
from topawr.training.recipe import DatasetOptions

RED, GREEN, BLUE = (np.full((48, 64, 3), colour, np.uint8) for colour in ((200, 0, 0), (0, 200, 0), (0, 0, 200)))
BLACK = 0 * RED


def recording(folder, **cameras):
    return str(tiny.with_cameras(folder, **{f"observation.images.{name}": x for name, x in cameras.items()}))


def seen_in_extra(main, extra, **options):
    (_, joined), _ = gather(DatasetOptions(main, extra=[extra], **options), labelled=False)
    return {short_name(key): footage.read([0])[0] for key, footage in joined.demos[0].footage.items()}


@pytest.mark.parametrize(
    ("cameras", "stated", "expected"),
    [
        ({"wrist": GREEN, "top": BLUE}, {}, (BLUE, GREEN)),
        ({"gripper": GREEN, "laptop": BLUE}, {}, (BLUE, GREEN)),
        ({"top": BLUE}, {}, (BLUE, BLACK)),
        ({"top": BLUE, "side": GREEN}, {}, (BLUE, BLACK)),
        ({"top": BLUE, "side": GREEN}, {"side": "top"}, (GREEN, BLACK)),
        ({"a": GREEN, "b": BLUE}, {"a": "wrist", "b": "top"}, (BLUE, GREEN)),
        ({"top": BLUE, "wrist": GREEN}, {"wrist": "none"}, (BLUE, BLACK)),
    ],
)
def test_each_camera_takes_the_place_of_its_like(cameras, stated, expected):
    seen = seen_in_extra(recording("main", top=RED, wrist=RED), recording("extra", **cameras), cameras=stated)
    assert list(seen) == ["top", "wrist"]
    np.testing.assert_array_equal(list(seen.values()), expected)


def test_pictures_tell_what_names_do_not_and_else_the_user_is_asked():
    one, other = (np.kron(noise(rows, 8)[:6], np.ones((8, 8, 1), np.uint8)) for rows in (6, 7))
    main = recording("main", left=one, right=other)
    seen = seen_in_extra(main, recording("alike", a=other, b=one))
    np.testing.assert_array_equal(list(seen.values()), [one, other])
    with pytest.raises(TopawrError, match=r"dataset.cameras=\{a: left, b: right\}"):
        seen_in_extra(main, recording("unlike", a=GREEN, b=BLUE))
    with pytest.raises(TopawrError, match="Did you mean 'left'"):
        seen_in_extra(main, "unlike", cameras={"a": "lefft"})


def test_a_wider_picture_is_cut_and_not_stretched():
    wide = np.hstack([GREEN[:, :16], RED, GREEN[:, :16]]).repeat(2, 0).repeat(2, 1)
    seen = seen_in_extra(recording("main", top=BLUE), recording("extra", top=wide))
    assert seen["top"].shape == RED.shape
    np.testing.assert_array_equal(seen["top"][:, 2:-2], RED[:, 2:-2])


@pytest.mark.parametrize("kind", SMALL)
def test_it_trains_and_resumes(kind):
    main, extra = recording("main", top=RED, wrist=GREEN), recording("extra", laptop=noise(90, 160))
    run = train(main, *SMALL[kind], f"dataset.extra=[{extra}]", "batch_size=8").output_dir
    resumed = topawr.train(resume=run, steps=2)
    assert [short_name(key) for key in cameras_of(resumed.checkpoint)] == ["top", "wrist"]


def test_labels_of_other_cameras_do_not_keep_them_apart(dataset):
    topawr.sim_record("pick_cube", 3, "two", fps=20, mix={"clean": 1})
    for root in ("two", dataset):
        topawr.relabel(root, reward="fitted", check=False)
    run = topawr.train("awr_sim_fast", dataset={"repo_id": "two", "extra": [dataset]}, steps=1, allow_clock=True)
    assert read_card(run.checkpoint).extra_episodes[str(dataset)]
