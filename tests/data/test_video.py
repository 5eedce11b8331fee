from fractions import Fraction

import av
import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

from topawr.data.dataset import open_dataset
from topawr.data.video import scan_file, scan_span
from topawr.sim.camera import KEY
from topawr.support.errors import EpisodeError


def write_counter(path, stamps, rate):
    """A video with B-frames in which frame n shows n in binary."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=rate, options={"g": "50", "crf": "18"})
        stream.width, stream.height = 256, 16
        for number, stamp in enumerate(stamps):
            bits = np.repeat((number >> np.arange(16) & 1) * 255, 16).astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(np.tile(bits[None, :, None], (16, 1, 3)), format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbers(frames):
    return ((frames[:, 8, 8::16, 0] > 127) @ (1 << np.arange(16))).tolist()


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_counter(tmp_path_factory.mktemp("video") / "long.mp4", range(9000), 30)


def test_a_late_episode_of_a_long_file_gives_the_right_frames(long_video):
    footage = scan_span(long_video, float(np.float32(8713 / 30)), 287, 30)
    assert numbers(footage.read([286, 0, 15, 15, 140])) == [8999, 8713, 8728, 8728, 8853]


@pytest.mark.parametrize(("offset", "reason"), [(400, "ends before"), (298, "only 60 of the episode's 287")])
def test_an_episode_past_the_end_is_refused(long_video, offset, reason):
    with pytest.raises(EpisodeError, match=reason):
        scan_span(long_video, offset, 287, 30)


def test_one_frame_lost_at_the_end_is_tolerated(long_video):
    assert numbers(scan_span(long_video, 298, 61, 30).read([60])) == [8999]


def test_a_file_keeps_its_true_timestamps(tmp_path):
    footage = scan_file(write_counter(tmp_path / "uneven.mp4", [0, 1, 2, 12, 40], 10))
    np.testing.assert_allclose(footage.times, [0, 0.1, 0.2, 1.2, 4.0])
    assert numbers(footage.read([3])) == [3]


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_a_file_that_is_no_video_is_named(content, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(EpisodeError, match=r"bad\.mp4"):
        scan_file(tmp_path / "bad.mp4")


def test_frames_equal_lerobots(recorded):
    episode = open_dataset(str(recorded)).episodes[-1]
    stock = LeRobotDataset("me/cubes", root=recorded, video_backend="pyav", return_uint8=True)
    for frame, picture in zip((0, 57), episode.footage(KEY).read([0, 57]), strict=True):
        np.testing.assert_array_equal(picture, stock[episode.start + frame][KEY].permute(1, 2, 0))


def test_each_episode_has_its_own_fingerprint_wherever_it_is(recorded, dataset):
    here, there = ([e.footage(KEY).fingerprint for e in open_dataset(str(d)).episodes] for d in (recorded, dataset))
    assert here == there
    assert len(set(here)) == len(here)
