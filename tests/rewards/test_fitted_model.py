"""The fitted model, on tracks: a real recording's, the simulator's and made-up ones."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import topawr
from tests.errands import EMPTY_HANDED, OUT_AND_BACK, errand
from topawr.data.choose import colour_cameras
from topawr.data.dataset import open_dataset
from topawr.rewards.fitted import encoder, storage
from topawr.rewards.fitted.model import FittedModel
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.reward import Clip
from topawr.sim.truth import read_truth
from topawr.support.errors import EpisodeError, TopawrError

WRIST, OVERHEAD = "observation.images.main", "observation.images.secondary_0"


def read(root, most=None, order=None):
    dataset = open_dataset(str(root))
    cameras = colour_cameras(dataset)
    episodes = dataset.episodes if order is None else [dataset.episodes[place] for place in order]
    clips = [Clip(dataset, x, x.footage(cameras[0]), x.task, cameras) for x in episodes[:most]]
    return list(FittedReward().tracks(dataset, clips).values())


def measured(tracks, outcomes=None, hints=None, seed=0):
    model = FittedModel.fit(tracks, outcomes or {}, hints or {}, seed)
    return [model.measure(track) for track in tracks]


def endings(estimates):
    return np.array([estimate.progress[-1] for estimate in estimates])


def reordered(track, order):
    pictures = {camera: features[order] for camera, features in track.pictures.items()}
    anchors = np.arange(len(order))
    return replace(track, times=anchors / 3, anchors=anchors, joints=track.joints[order], pictures=pictures)


@pytest.fixture(scope="module")
def ball(shared, made_once):
    tracks = []
    made_once("ball", lambda _: tracks.extend(read(shared / "datasets/so100_ball_v20")))
    return tracks


@pytest.fixture(scope="module")
def ball_model(ball):
    return FittedModel.fit(ball, {}, {}, 0)


def test_every_good_episode_finishes_although_a_camera_was_moved(ball, ball_model):
    estimates = [ball_model.measure(track) for track in ball]
    assert [each.notes["finished"] for each in estimates] == [True] * 20
    assert min(np.diff(each.progress).min() for each in estimates) > -0.02


@pytest.mark.parametrize("episodes", [(11,), (15,), (3, 11, 15)])
def test_good_episodes_given_as_failures_condemn_no_other(episodes, ball):
    estimates = measured(ball, outcomes={ball[n].key: 0.0 for n in episodes})
    assert {n for n, each in enumerate(estimates) if each.notes["finished"] is False} <= set(episodes)


def test_a_pause_is_flat_and_undoing_goes_down(ball, ball_model):
    count = len(ball[7].anchors)
    middle = count // 2
    order = [*range(middle), *[middle] * 6, *range(middle, middle - 6, -1), *range(middle - 6, count)]
    progress = ball_model.measure(reordered(ball[7], order)).progress
    assert np.ptp(progress[middle : middle + 7]) < 0.002
    assert progress[middle + 12] < progress[middle + 6] - 0.15
    assert progress[-1] > 0.9


def test_an_episode_that_stops_halfway_or_never_starts_does_not_finish(ball, ball_model):
    half, two = (ball_model.measure(reordered(ball[7], range(n))) for n in (len(ball[7].anchors) // 2, 2))
    assert (half.notes["finished"], two.notes["finished"]) == (False, False)
    assert 0.2 < half.progress[-1] < 0.7
    assert two.progress[-1] < 0.1


def test_an_episode_that_puts_things_back_goes_down():
    one_way = OUT_AND_BACK[:4]
    model = FittedModel.fit([errand(n, one_way) for n in range(12)], {}, {}, 0)
    back = model.measure(errand(99, one_way[::-1]))
    assert (back.progress[-1] < 0.3, back.notes["finished"]) == (True, False)


def test_the_way_home_earns_little_but_more_than_idling(ball, ball_model):
    last_second = np.median([np.diff(ball_model.measure(track).progress[[-5, -2]]) for track in ball])
    usual = np.median([3 / len(track.anchors) for track in ball])
    assert 0.02 * usual < last_second < 0.4 * usual


def test_units_dead_joints_and_a_jittering_one_change_little(ball, ball_model):
    rng = np.random.default_rng(0)

    def other(joints):
        extra = np.c_[np.full(len(joints), 7.0), rng.normal(size=len(joints))]
        return np.c_[joints * [57.3, 1e-3, 2048, 1, -1, 100] + 500, extra].astype(np.float32)

    changed = measured([replace(track, joints=other(track.joints)) for track in ball])
    gaps = [np.abs(x.progress - ball_model.measure(track).progress) for x, track in zip(changed, ball, strict=True)]
    assert np.concatenate(gaps).mean() < 0.04
    assert endings(changed).min() > 0.85


@pytest.mark.parametrize("left", ["one camera in each", "no joints", "no camera in some"])
def test_it_does_with_the_views_that_an_episode_has(left, ball):
    def reduced(number, track):
        if left == "no joints":
            return replace(track, joints=track.joints[:, :0])
        kept = [(WRIST, OVERHEAD)[number % 2]] if left == "one camera in each" else [WRIST, OVERHEAD][: number % 3]
        return replace(track, pictures={camera: track.pictures[camera] for camera in kept})

    assert endings(measured([reduced(*each) for each in enumerate(ball)])).min() > 0.85


def test_an_episode_is_scored_without_itself_and_a_strange_one_is_unsure(ball):
    rng, first = np.random.default_rng(0), ball[0]
    joints = rng.normal(0, 0.3, first.joints.shape).cumsum(axis=0).astype(np.float32)
    pictures = {camera: rng.integers(0, 80, own.shape, np.uint8) for camera, own in first.pictures.items()}
    strange = replace(first, joints=joints, pictures=pictures)
    model = FittedModel.fit([strange, *ball[1:]], {}, {}, 0)
    left_out, learned = model.measure(strange), model.measure(replace(strange, key=("new", strange.key[1])))
    assert left_out.columns["confidence"].mean() < 0.4 < learned.columns["confidence"].mean()
    assert sum(end - start for start, end in left_out.notes["unsure"]) > first.times[-1] / 2
    assert model.measure(ball[10]).notes["unsure"] == []


def test_two_seeds_agree(ball, ball_model):
    first = np.concatenate([ball_model.measure(track).progress for track in ball])
    assert 0 < np.abs(first - np.concatenate([each.progress for each in measured(ball, seed=1)])).mean() < 0.02


def test_in_the_realistic_simulator_an_empty_hand_does_not_finish(tmp_path):
    root = topawr.sim_record("pick_cube", 16, tmp_path / "cubes", seed=102, fps=10, mix={"clean": 3, "fail": 1}).root
    estimates, truth = measured(read(root)), list(read_truth(root).values())
    empty, success = (np.array([row["failure"] == kind for row in truth]) for kind in ("empty_handed", None))
    assert empty.any()
    assert endings(estimates)[empty].max() < 0.4
    assert endings(estimates)[~success].max() < endings(estimates)[success].min()
    assert endings(estimates)[success].min() > 0.85


def test_where_every_episode_takes_another_way_the_ending_tells(shared):
    tracks = read(shared / "datasets/pusht_v30", 36)
    halves = [reordered(track, np.arange(len(track.times) * 2 // 5)) for track in tracks[:12]]
    model = FittedModel.fit(halves + tracks[12:], {}, {}, 0)
    assert next(iter(model.models.values())).confidence < 0.7
    stopped, whole = ([model.measure(track) for track in each] for each in (halves, tracks[12:]))
    assert sum(each.notes["finished"] is False for each in stopped) >= 8
    assert not any(each.notes["finished"] is False for each in whole)
    assert np.median(endings(whole)) == pytest.approx(1)
    assert np.median(endings(stopped)) < 0.7


def test_a_good_ending_with_the_arm_somewhere_else_is_no_failure(shared):
    """All of these end with the block on its target, and their endings happen to vary little."""
    tracks = read(shared / "datasets/pusht_v30", 50, np.random.default_rng(2).permutation(206))
    assert not any(each.notes["finished"] is False for each in measured(tracks, seed=2))


def test_repeated_steps_are_counted():
    twice = [*OUT_AND_BACK, (1, 0.2, 1), (1, 1, 1), (0, 1, 0), (0, 0, 0)] * 2
    model = FittedModel.fit([errand(n, twice) for n in range(15)], {}, {}, 0)
    whole, once = (model.measure(errand(99, route)).progress for route in (twice, twice[:9]))
    assert whole[-1] > 0.9
    assert np.diff(whole[::6]).min() > -0.01
    assert 0.3 < once[-1] < 0.7


@pytest.mark.parametrize("teacher", ["outcomes", "hints"])
def test_where_most_fail_alike_it_needs_to_be_told(teacher):
    tracks = [errand(n, OUT_AND_BACK if n % 5 < 2 else EMPTY_HANDED) for n in range(30)]
    good = np.arange(30) % 5 < 2
    assert endings(measured(tracks))[~good].min() > 0.85
    if teacher == "outcomes":
        taught = measured(tracks, outcomes={tracks[n].key: float(good[n]) for n in range(15)})
    else:
        taught = measured(tracks, hints={track.key: float(own) for track, own in zip(tracks, good, strict=True)})
    assert endings(taught)[~good].max() < 0.6
    assert endings(taught)[good].min() > 0.85


def test_each_task_has_its_model_and_a_rare_one_is_never_called_failed(capsys):
    back = OUT_AND_BACK[::-1]
    tracks = [errand(n) for n in range(12)] + [errand(n, back, "Take it back.") for n in range(12, 24)]
    estimates = measured([*tracks, errand(24, OUT_AND_BACK[:3], "Only reach.")])
    assert [each.notes["finished"] for each in estimates] == [True] * 24 + [None]
    assert "'Only reach.' has too few episodes" in capsys.readouterr().err
    model = FittedModel.fit(tracks, {}, {}, 0)
    assert model.measure(errand(30, back)).notes["finished"] is False
    with pytest.raises(EpisodeError, match="did not learn its task"):
        model.measure(errand(30, task="Another."))


@pytest.mark.parametrize("count", [1, 2, 6])
@pytest.mark.parametrize("frames", [2, 20])
def test_with_too_few_episodes_it_says_so_and_calls_none_failed(count, frames, capsys):
    estimates = measured([reordered(errand(n), range(frames)) for n in range(count)])
    assert all(np.isfinite(x.progress).all() and x.notes["finished"] is None for x in estimates)
    assert f"too few episodes to learn from: only {count}." in capsys.readouterr().err


def test_nothing_moves_or_nothing_succeeds(capsys):
    assert not endings(measured([reordered(errand(n), [0] * 9) for n in range(10)])).round(1).any()
    tracks = [errand(n) for n in range(10)]
    estimates = measured(tracks, outcomes={track.key: 0.0 for track in tracks})
    assert max(each.columns["confidence"].max() for each in estimates) < 0.1
    assert "No episode of 'Fetch it.' succeeded" in capsys.readouterr().err


def test_a_stored_model_scores_alike_and_a_damaged_one_is_named(ball, ball_model, tmp_path):
    storage.save_model(ball_model, path := tmp_path / "model.npz")
    assert (storage.load_model(path).measure(ball[3]).progress == ball_model.measure(ball[3]).progress).all()
    whole = path.read_bytes()
    for damaged in (whole[:1000], b"", whole[:50000] + bytes(64) + whole[50064:]):
        path.write_bytes(damaged)
        with pytest.raises(TopawrError, match="is damaged"):
            storage.load_model(path)


@pytest.mark.parametrize(("bfloat16", "error"), [(False, 0.05), (True, 1.5)])
def test_the_encoder_is_torchvisions_resnet(bfloat16, error, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": bfloat16})
    pictures = np.random.default_rng(0).integers(0, 256, (2, 9, 12, 3), np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    resnet = torchvision.models.resnet18().eval()
    resnet.load_state_dict(load_file(hf_hub_download(encoder.MODEL, "model.safetensors")))
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    with torch.no_grad():
        grid = torch.nn.Sequential(*list(resnet.children())[:7])(
            normalise(torch.tensor(pictures).permute(0, 3, 1, 2) / 255)
        )
    expected = (48 * grid.sqrt()).round().clamp(max=255).flatten(2).mT.numpy()
    assert np.abs(encoder.Encoder("cpu")(pictures) - expected).mean() < error
