"""Every frame of every exported video file is decoded, and none is a removed one."""

import struct

import av
import numpy as np
import pytest

import topawr
from benchmarks.footage import write_video
from tests.pushing import FPS, STEADY, video_of, write_pushing
from topawr.data.dataset import open_dataset
from topawr.data.video import scan_file
from topawr.exporting.videos import write_video as export_video
from topawr.support.arrays import frames_of

QUIET = {"x265-params": "log-level=none"}


def numbered(length):
    """Frame n shows n in binary."""
    for number in range(length):
        bits = np.repeat((number >> np.arange(8) & 1) * 255, 8).astype(np.uint8)
        yield np.tile(bits[None, :, None], (64, 1, 3))


def decoded(file):
    """Also the frames that an edit list would hide."""
    with av.open(str(file), container_options={"ignore_editlist": "1"}) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def packets(file):
    with av.open(str(file)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def videos(result):
    """Each file of the export, with its episode and camera."""
    episodes = zip(result.episodes, open_dataset(str(result.root)).episodes, strict=True)
    found = {file: (new, camera) for new, stored in episodes for camera, (file, _) in stored.videos.items()}
    assert found.keys() == set(result.root.rglob("*.mp4"))
    return found


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"g": "2"}),
        ("libx264", {"g": "100", "bf": "3", "b_strategy": "0"}),
        ("libx265", {"g": "2"} | QUIET),
        ("libsvtav1", {"g": "2", "preset": "12"}),
        ("libsvtav1", {"g": "17", "preset": "12"}),
        ("libvpx-vp9", {"g": "12", "cpu-used": "8"}),
        ("mpeg4", {"g": "12", "bf": "2"}),
    ],
)
def test_a_file_holds_the_kept_frames_alone(codec, options, tmp_path):
    source = write_pushing(tmp_path / "set", [STEADY, STEADY[:48]])
    for index, length in enumerate((50, 48)):
        write_video(video_of(source, index), numbered(length), FPS, codec, options=options)
    topawr.mark(source, cut=["0:0-0.3", "0:2.1-2.5", "1:3.9-"])
    result = topawr.export(source, out="clean")
    files = {file: new.spans for file, (new, _) in videos(result).items()}
    assert list(files.values()) == [((3, 21),), ((25, 50),), ((0, 39),)]

    # The numbers on these pictures change during a stop, so the export itself would close none.
    files[tmp_path / "joined.mp4"] = stops = ((0, 5), (7, 8), (9, 24), (34, 41), (43, 50))
    export_video(scan_file(video_of(source, 0)).only(frames_of(stops)), FPS, tmp_path / "joined.mp4")
    for file, spans in files.items():
        shown = (decoded(file)[:, 32, 4::8, 0] > 127) @ (1 << np.arange(8))
        assert shown.tolist() == frames_of(spans).tolist()


def test_no_av1_packet_that_may_hide_a_removed_frame_is_copied(tmp_path):
    """In a long group, the second packet also holds the frames that the others are predicted from."""
    source = write_pushing(tmp_path / "set", [STEADY], codec="libsvtav1", options={"g": "100", "preset": "12"})
    topawr.mark(source, cut="0:1.4-")
    (file,) = videos(topawr.export(source, out="clean"))
    assert set(packets(file)) & set(packets(video_of(source, 0))) == set(packets(file)[:1])


@pytest.mark.parametrize(("name", "most_encoded"), [("so100_ball_v20", 1), ("cr5_banana_v21", 0.05)])
def test_so_it_is_in_real_recordings(name, most_encoded, shared_copy):
    source = shared_copy(f"datasets/{name}")
    topawr.mark(source, cut=["0:0-1.1", "0:2.5-5.3"])
    result, original = topawr.export(source, out="clean", episodes="0"), open_dataset(str(source)).episodes[0]
    for file, (new, camera) in videos(result).items():
        pictures, expected = decoded(file), original.footage(camera).read(frames_of(new.spans))
        assert pictures.shape == expected.shape
        assert np.abs(pictures[:, ::4, ::4] - expected[:, ::4, ::4].astype(int)).mean(axis=(1, 2, 3)).max() < 2
        assert len(set(packets(file)) - set(packets(original.videos[camera][0]))) <= max(1, most_encoded * new.length)


def test_a_phones_video_is_stored_upright(tmp_path):
    source = write_pushing(tmp_path / "set", [STEADY])
    stored, content = decoded(video_of(source, 0)), video_of(source, 0).read_bytes()
    identity, clockwise = (
        struct.pack(">9i", *(x << 16 for x in m), 0, 0, 1 << 30) for m in ([1, 0, 0, 0, 1, 0], [0, 1, 0, -1, 0, 0])
    )
    place = content.index(identity, content.index(b"tkhd"))
    video_of(source, 0).write_bytes(content[:place] + clockwise + content[place + 36 :])
    (file,) = videos(topawr.export(source, out="clean"))
    assert np.abs(decoded(file) - np.rot90(stored, -1, axes=(1, 2)).astype(int)).mean() < 3
