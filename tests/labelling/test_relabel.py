import hashlib
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from lerobot.datasets import LeRobotDataset, load_scores
from lerobot.rewards.sarm.rabc import RABCWeights

import topawr
from benchmarks import random_qwen
from topawr.assess.curves import progress_curves
from topawr.assess.weighting.methods import Weighting, frame_weights
from topawr.labels.file import read_labels
from topawr.support.errors import TopawrError
from topawr.vlm.engine import Engine


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and "scores" not in file.parts)
    return {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def assert_same_labels(one, other):
    pq.read_table(one).to_pandas().pipe(
        lambda frame: np.testing.assert_array_equal(frame, pq.read_table(other).to_pandas())
    )


def test_the_chess_recording_with_smolvlm(shared_copy, cli):
    chess = shared_copy("datasets/so101_chess_v21")
    before = contents(chess)
    run = cli("relabel", "--repo-id", chess, "--fps", 0.1, "--frame-size", 128, "--device", "cpu", "--json")
    result = json.loads(run.stdout)
    assert run.exit_code == 3
    assert result["episodes"] == [0, 3]
    reasons = {skip["episode"]: skip["reason"] for skip in result["skipped"]}
    assert [("missing" in reasons[1]), ("missing" in reasons[2]), ("1 frame" in reasons[4])] == [True] * 3
    assert result["signal"]["verdict"] == "inconclusive"
    assert "too weak to trust" in run.stderr
    assert contents(chess) == before
    table = pq.read_table(chess / "scores/topawr.parquet")
    assert table["index"].to_pylist() == [*range(775), *range(2457, 3219)]


def test_v20_needs_only_meta_and_one_camera(shared_copy, qwen):
    folder = shared_copy("datasets/gr1_sim_v20")
    shutil.rmtree(folder / "data")
    result = topawr.relabel(folder, model=qwen, episodes="1,4", frame_size=64)
    labels = read_labels(result.path)
    assert labels.measurements[4].task == "pick the spray from the counter and place it in the plate"
    assert not result.skipped


def test_the_file_holds_raw_values_at_anchors_and_derived_ones_everywhere(dataset, qwen):
    table = pq.read_table(topawr.relabel(dataset, model=qwen).path).to_pandas()
    first = table[table.episode_index == 0]
    anchors = first.frame_index[first["topawr.logp_true"].notna()].tolist()
    assert anchors[:3] == [10, 30, 50]  # two frames a block, two frames a second, at 20 Hz
    assert anchors[-1] == len(first) - 1
    assert table["topawr.frozen_logp_false"].notna().equals(table["topawr.logp_false"].notna())

    margin = (table["topawr.logp_true"] - table["topawr.logp_false"]).dropna()
    np.testing.assert_allclose(
        table["topawr.progress"][margin.index], (margin - margin.min()) / np.ptp(margin), atol=1e-5
    )
    assert table[["topawr.progress", "topawr.advantage", "topawr.weight"]].notna().all(axis=None)
    assert table["topawr.weight"].mean() == pytest.approx(1, abs=1e-4)


def test_the_papers_reading_needs_no_new_measurement(dataset, qwen):
    topawr.relabel(dataset, model=qwen, episodes="0-1")
    result = topawr.relabel(dataset, model=qwen, episodes="0-1", progress="logp")
    table = pq.read_table(result.path).to_pandas().dropna()
    assert result.measured == []
    assert np.corrcoef(table["topawr.progress"], table["topawr.logp_true"])[0, 1] == pytest.approx(1)


def test_lerobot_reads_the_file_and_its_rabc_equals_ours(dataset, qwen):
    result = topawr.relabel(dataset, model=qwen, episodes="1-4")
    stock = LeRobotDataset(result.repo_id, root=dataset, episodes=[1, 2, 3, 4], video_backend="pyav")
    scores = load_scores(stock, "topawr", download=False)
    assert result.repo_id == "me/cubes"
    assert len(scores) == len(stock)

    theirs, _ = RABCWeights(stock, "topawr", "topawr.progress", 20).compute_batch_weights({"index": scores["index"][:]})
    curves = progress_curves(list(read_labels(result.path).measurements.values()), "margin")
    torch.testing.assert_close(
        theirs.cpu(), torch.tensor(frame_weights(curves, 20, Weighting("rabc"))).float(), atol=1e-3, rtol=0
    )


def test_shards_merge_into_what_one_run_gives(dataset, qwen):
    whole = topawr.relabel(dataset, model=qwen, out="whole")
    assert topawr.relabel(dataset, model=qwen, shard="1/2").episodes == [1, 3, 5]
    merged = topawr.relabel(dataset, model=qwen, shard="0/2")
    assert (merged.measured, merged.episodes) == ([0, 2, 4], [0, 1, 2, 3, 4, 5])
    assert_same_labels(merged.path, whole.path)


def test_an_interrupted_run_continues(dataset, qwen, monkeypatch):
    calls, ask = [], Engine.ask

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return ask(*arguments)

    monkeypatch.setattr(Engine, "ask", interrupted)
    with pytest.raises(KeyboardInterrupt):
        topawr.relabel(dataset, model=qwen)
    assert topawr.relabel(dataset, model=qwen).measured == [2, 3, 4, 5]


def test_another_model_keeps_the_earlier_labels(dataset, qwen, tmp_path):
    first = topawr.relabel(dataset, model=qwen, episodes="0").path.read_bytes()
    second = topawr.relabel(dataset, model=random_qwen.save(tmp_path / "other", seed=1), episodes="0")
    assert second.measured == [0]
    assert (dataset / "scores/topawr-earlier.parquet").read_bytes() == first
    assert topawr.relabel(dataset, model=qwen, episodes="0").measured == []


def test_no_check_skips_the_reversed_video_and_a_later_check_adds_it(dataset, qwen):
    skipped = topawr.relabel(dataset, model=qwen, check=False)
    assert "topawr.reversed_logp_true" not in pq.read_schema(skipped.path).names
    assert "skipped" in skipped.signal.meaning
    assert topawr.relabel(dataset, model=qwen).signal.episodes == 6


def test_out_leaves_the_dataset_alone_and_train_finds_it(dataset, qwen, tmp_path):
    result = topawr.relabel(dataset, model=qwen, out=tmp_path / "elsewhere", name="mine", task="Tidy up.")
    assert result.path == tmp_path / "elsewhere/scores/mine.parquet"
    assert not (dataset / "scores").exists()
    run = topawr.train("awr_sim_pick_cube", steps=1, allow_clock=True).output_dir
    assert json.loads((run / "data.json").read_text())["datasets"][0]["labels"] == str(result.path)


@pytest.mark.parametrize("foreign", [True, False], ids=["foreign", "damaged"])
def test_a_file_that_is_not_our_labels_is_not_replaced(foreign, dataset, qwen):
    path = dataset / "scores/topawr.parquet"
    path.parent.mkdir()
    pq.write_table(pa.table({"index": [0]}), path) if foreign else path.write_bytes(b"PAR1")
    before = path.read_bytes()
    with pytest.raises(TopawrError, match="not written by topawr" if foreign else "damaged"):
        topawr.relabel(dataset, model=qwen)
    assert path.read_bytes() == before
