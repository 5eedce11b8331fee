"""The checks of cameras and joints, on real recordings as they are and with faults planted in them."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.faults import Source
from benchmarks.findings import KINDS, is_on_time
from topawr.checks.recording import read_recording
from topawr.checks.registry import run_checks
from topawr.data.choose import colour_cameras
from topawr.data.dataset import open_dataset

PLANTED = [kind for kind in KINDS["so100_ball_v20"] if kind not in ("idle", "undone", "unfinished", "camera_dark")]
WRIST, OVERHEAD = "observation.images.main", "observation.images.secondary_0"


def checked(root):
    dataset = open_dataset(str(root))
    return run_checks(read_recording(dataset, dataset.episodes, colour_cameras(dataset), {}))


@pytest.fixture(scope="module")
def ball(shared, tmp_path_factory):
    """Gives the findings of a small copy of the episodes that have one view, with some of them changed."""
    dataset, folder = open_dataset(str(shared / "datasets/so100_ball_v20")), tmp_path_factory.mktemp("ball")
    source = Source(replace(dataset, episodes=dataset.episodes[5:17]), width=160)

    def findings(changed):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)  # for one cache
            return checked(source.write(tmp_path_factory.mktemp("copy"), changed, folder / "untouched"))

    return source, findings


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_fault_is_named_once_at_its_time(ball, kind):
    source, findings = ball
    take, seconds = getattr(source, kind)(source.take(6), np.random.default_rng([100, PLANTED.index(kind)]))
    found = findings({6: take})
    assert [(each.episode, each.kind) for each in found] == [(6, kind)] * (2 if kind == "camera_swapped" else 1)
    assert is_on_time(found[0].seconds, seconds, len(take) / source.fps)


@pytest.mark.parametrize(
    ("camera", "gain", "frames", "is_found"),
    [(OVERHEAD, 0.2, 60, True), (WRIST, 0, 60, True), (WRIST, 0.2, 999, True), (WRIST, 0.2, 60, False)],
    ids=["a fixed camera dims", "no light at all", "dim throughout", "the wrist looks at something dark"],
)
def test_a_dark_camera(ball, camera, gain, frames, is_found):
    source, findings = ball
    first = 0 if frames > 60 else 90
    found = findings({6: source.take(6).through(camera, first, first + frames, lambda frame: frame * gain)})
    assert [(each.episode, each.kind) for each in found] == [(6, "camera_dark")] * is_found


def test_a_pause_is_no_frozen_camera_or_stuck_joint_even_with_identical_frames(ball):
    source, findings = ball
    take = source.take(3)
    assert findings({3: take.showing([*range(100), *[100] * 90, *range(100, len(take))])}) == []


@pytest.mark.parametrize("camera", [WRIST, OVERHEAD])
def test_a_camera_that_is_frozen_throughout_although_compression_makes_it_flicker(ball, camera):
    source, findings = ball
    take = source.take(4)
    (found,) = findings({4: take.through(camera, 0, len(take), lambda _: take.pictures[camera][0])})
    assert (found.episode, found.kind, found.subject, found.seconds) == (4, "camera_frozen", camera, None)


def test_cameras_that_stay_swapped_are_wrong_in_the_later_half(ball):
    source, findings = ball
    found = findings({n: source.camera_swapped(source.take(n), None)[0] for n in range(6, 12)})
    expected = {(n, "camera_swapped", camera) for n in range(6, 12) for camera in (WRIST, OVERHEAD)}
    assert {(each.episode, each.kind, each.subject) for each in found} == expected


def test_a_camera_that_is_knocked_and_stays_there_is_named_once(ball):
    source, findings = ball
    takes = {n: source.take(n) for n in range(9, 12)}
    moved = {n: x.through(OVERHEAD, 150 * (n == 9), len(x), lambda f: np.roll(f, 9, axis=1)) for n, x in takes.items()}
    (found,) = findings(moved)
    assert (found.episode, found.kind, found.subject) == (9, "camera_moved", OVERHEAD)
    assert found.seconds == pytest.approx((5, 5), abs=0.5)


def test_the_overhead_camera_that_was_really_moved_is_named_once(shared):
    (found,) = checked(shared / "datasets/so100_ball_v20")
    assert (found.episode, found.kind, found.subject, found.seconds) == (5, "camera_moved", OVERHEAD, None)
    assert "15 episodes" in found.text


def test_two_real_arms_show_a_collision_and_second_tries_but_a_held_object_is_no_fault(shared):
    found = checked(shared / "datasets/bi_so101_v30_no_video")
    stuck = {(each.episode, each.kind, each.subject) for each in found if each.kind != "regrasp"}
    assert stuck == {(14, "joint_stuck", "left_elbow_flex.pos"), (14, "joint_stuck", "left_wrist_flex.pos")}
    tries = {each.episode for each in found if each.kind == "regrasp"}
    assert {6, 8, 28} <= tries
    assert 0 not in tries
