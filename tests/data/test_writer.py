"""Stock LeRobot opens what the recorder writes, however often it was killed and continued."""

import json
import shutil
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import merge_datasets

from benchmarks.footage import CAMERA, moving_picture
from tests import tiny
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE
from topawr.data.outcomes import REWARD, SUCCESS, known_outcomes
from topawr.data.writer import tidy
from topawr.hardware.recorder import Recorder, features_of
from topawr.trials.amending import amend_outcome
from topawr.trials.journal import recover

FOLDER = Path("rollouts")
FEATURES = features_of({CAMERA: (64, 64)}, {SUCCESS: ["success"], REWARD: ["reward"]})


def record(number, length=6):
    """One episode, whose actions are all `number`."""
    with closing(Recorder(FOLDER, 10, "so_follower", FEATURES)) as recorder:
        for picture in moving_picture(length, 64, 64, number):
            joints = dict.fromkeys((ACTION, STATE), np.full(6, number))
            recorder.add({CAMERA: picture, ENVIRONMENT: [0, 0], SUCCESS: 0, REWARD: 0} | joints)
        recorder.keep(f"Task {number}.")


def stock(folder=FOLDER):
    return LeRobotDataset("me/rollouts", folder, video_backend="pyav", return_uint8=True)


def assert_holds(dataset, row, number):
    item = dataset[row]
    assert (item[ACTION][0], item["task"], item["index"]) == (number, f"Task {number}.", row)
    expected = next(moving_picture(1, 64, 64, number)).astype(int)
    assert np.abs(item[CAMERA].permute(1, 2, 0).numpy() - expected).mean() < 6


def test_a_continued_recording_has_the_statistics_of_all_its_frames():
    record(1, length=4)
    record(2, length=12)
    dataset = stock()
    assert_holds(dataset, 0, 1)
    assert_holds(dataset, 4, 2)
    assert [dataset.meta.stats[ACTION][name][0] for name in ("mean", "q10", "q50", "count")] == [1.75, 1, 2, 16]
    merge_datasets([dataset, dataset], "me/both", "both")
    assert_holds(stock("both"), 20, 2)
    pixels = np.concatenate([list(moving_picture(4, 64, 64, 1)), list(moving_picture(12, 64, 64, 2))]) / 255
    for name in ("mean", "std"):
        expected = getattr(pixels, name)(axis=(0, 1, 2))
        np.testing.assert_allclose(dataset.meta.stats[CAMERA][name].ravel(), expected, atol=0.01)


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_kill_before_any_write_loses_at_most_the_episode_that_was_being_saved(earlier, monkeypatch):
    replace, lengths = Path.replace, set()
    for allowed in range(6 - earlier):
        shutil.rmtree(FOLDER, ignore_errors=True)
        for _ in range(earlier):
            record(1)

        def dying(path, target, writes=count(), allowed=allowed):  # noqa: B008
            if next(writes) >= allowed:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", dying)
            record(2)
        tidy(FOLDER)
        saved = len(list(FOLDER.rglob("*.mp4")))
        record(3)
        dataset = stock()
        assert len(dataset) == len(dataset.hf_dataset) == dataset.meta.stats[ACTION]["count"] == 6 * (saved + 1)
        assert_holds(dataset, 6 * saved, 3)
        lengths.add(saved)
    assert lengths == {earlier, earlier + 1}


def test_a_recording_of_lerobots_writer_is_continued_after_an_earlier_release_was_killed():
    tiny.copy(FOLDER)
    paths = [path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*")]
    texts = {"meta/info.json": (FOLDER / "meta/info.json").read_text()}
    Path(".rollouts-before.json").write_text(json.dumps({"format_version": 1, "paths": paths, "texts": texts}))
    for name in ("meta/info.json", "meta/episodes/chunk-000/file-001.parquet", "data/chunk-000/file-001.parquet"):
        (FOLDER / name).write_text("unfinished")
    counted = []
    recover(SimpleNamespace(folder=Path(), forget_episodes_from=counted.append))
    record(1)
    assert (counted, len(stock())) == ([8], 194)
    assert_holds(stock(), 188, 1)


def test_a_damaged_recording_is_never_written_over():
    record(1)
    shutil.rmtree(FOLDER / "meta/episodes")
    before = {file: file.read_bytes() for file in FOLDER.rglob("*.*") if file.is_file()}
    for call in (lambda: tidy(FOLDER), lambda: record(2)):
        with pytest.raises(ValueError, match="has lost episodes"):
            call()
    assert {file: file.read_bytes() for file in before} == before


def test_an_amended_outcome_is_in_the_rows_and_the_statistics():
    record(1)
    record(2)
    amend_outcome(FOLDER, 0, True, 1.0)
    assert known_outcomes(open_dataset(str(FOLDER))) == {0: 1, 1: 0}
    assert stock().meta.stats[SUCCESS]["mean"] == pytest.approx(1 / 12)
