import numpy as np
import pandas as pd
import torch
from lerobot.datasets import LeRobotDataset

from tests import tiny
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.sim.camera import KEY
from topawr.training.convert import private_copy
from topawr.training.samples import Samples, batch_rows


def assert_equals_lerobots(dataset, episodes, camera, copied=False):
    windows = {STATE: [-1, 0], camera: [-1, 0], ACTION: list(range(-1, 9))}
    demos, _ = load_demos(dataset, [dataset.episodes[index] for index in episodes], windows)
    deltas = {key: [offset / dataset.fps for offset in window] for key, window in windows.items()}
    root, numbers = (private_copy(dataset, demos), None) if copied else (dataset.root, episodes)
    stock = LeRobotDataset("a/b", root, numbers, delta_timestamps=deltas, video_backend="pyav", return_uint8=True)
    boundary = demos[0].episode.length
    rows = np.array([0, 33, boundary - 2, boundary, len(stock) - 1])
    ours = Samples(demos, windows)[rows]
    for number, row in enumerate(rows):
        theirs = stock[int(row)]
        assert ours["task"][number] == theirs["task"]
        for key in (*windows, *(f"{key}_is_pad" for key in windows)):
            torch.testing.assert_close(ours[key][number], theirs[key])


def test_batches_of_a_subset_equal_lerobots(recorded):
    assert_equals_lerobots(open_dataset(str(recorded)), [1, 4], KEY)


def test_lerobot_opens_the_private_copy_of_a_v20_dataset(shared):
    original, camera = open_dataset(str(shared / "datasets/gr1_sim_v20")), "observation.images.ego_view"
    assert_equals_lerobots(original, [3, 4], camera, copied=True)


def test_each_sample_has_the_text_of_its_own_frame_also_after_a_cut():
    file = tiny.copy() / "data/chunk-000/file-000.parquet"
    rows = pd.read_parquet(file)
    rows.assign(task_index=(rows.frame_index // 7) % 2).to_parquet(file)
    dataset, stock = open_dataset("squares"), LeRobotDataset("a/b", "squares", video_backend="pyav")
    demos, _ = load_demos(dataset, dataset.episodes[:2], [ACTION, tiny.CAMERA])
    kept = np.array([0, 1, 8, 9, 15])
    samples = Samples([demos[0].only(kept), demos[1]], {ACTION: [0, 1]})
    expected = [stock[row]["task"] for row in [*kept.tolist(), *range(20, 30)]]
    assert (samples[np.arange(15)]["task"], len(set(expected))) == (expected, 2)
    copy = LeRobotDataset("a/b", private_copy(dataset, demos), video_backend="pyav")
    assert [copy[row]["task"] for row in range(20, 30)] == expected[5:]


def test_rows_are_drawn_in_proportion_to_their_share():
    shares = np.tile([0, 0.5, 1, 2.5], 25)
    drawn = np.bincount(np.concatenate(list(batch_rows(shares, 10, 0, 0, 3000))), minlength=100)
    np.testing.assert_allclose(drawn / drawn.mean(), shares, atol=0.12)
    assert not drawn[::4].any()


def test_equal_shares_visit_every_row_once_an_epoch():
    assert sorted(np.concatenate(list(batch_rows(np.ones(40), 8, 0, 5, 10)))) == list(range(40))


def test_a_chunk_skips_a_pause_unless_it_starts_in_it():
    dataset = open_dataset(str(tiny.SQUARES))
    demos, _ = load_demos(dataset, dataset.episodes[:2], [ACTION])
    end = demos[0].episode.length
    skips = np.isin(np.arange(end + demos[1].episode.length), [3, 4, 5, end - 3, end - 2, end - 1])
    batch = Samples(demos, {ACTION: [-1, 0, 1, 2]}, skips=skips)[np.array([1, 3, 6, end - 4])]
    expected = [[0, 1, 2, 6], [2, 3, 4, 5], [5, 6, 7, 8], [end - 5, end - 4, end - 1, end - 1]]
    np.testing.assert_array_equal(batch[ACTION], demos[0].columns[ACTION][expected])
    assert np.argwhere(batch[f"{ACTION}_is_pad"].numpy()).tolist() == [[3, 3]]
