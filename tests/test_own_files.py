"""The index, the caches, labels and reports, after a kill, a full disk or a second program."""

import resource
from pathlib import Path

import numpy as np
import pytest

import topawr
from tests import tiny
from topawr.commands import report
from topawr.data.dataset import open_dataset
from topawr.labels.file import read_labels, write_labels
from topawr.support import workspace
from topawr.support.cache import cached
from topawr.support.console import quiet
from topawr.support.errors import TopawrError

INDEX = Path("outputs/index.jsonl")


def remember(name):
    Path(name).mkdir()
    workspace.remember("recording", Path(name), name, Path(name), simulated=False)


def latest_first():
    return [entry.repo_id for entry in workspace.recent("recording")]


@pytest.mark.parametrize(
    "damage",
    [b'{"kind": "labels", "pa', b"caf\xe9\n", b"\0" * 40, b"[]\n", b'{"kind": "recording", "path": 1, "repo_id": 1}'],
)
def test_a_damaged_line_of_the_index_spoils_no_other(damage, capsys):
    remember("old")
    INDEX.write_bytes(INDEX.read_bytes() + damage)
    assert latest_first() == ["old"]
    assert "is damaged" in capsys.readouterr().err
    remember("new")
    assert (latest_first(), capsys.readouterr().err) == (["new", "old"], "")


def test_an_entry_that_was_glued_to_a_torn_line_is_found():
    remember("old")
    remember("new")
    INDEX.write_bytes(INDEX.read_bytes().replace(b"\n", b'\n{"kind": "labels", "pa', 1))
    assert latest_first() == ["new", "old"]


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:40], lambda x: x[:-9], lambda x: x[:200] + bytes(64) + x[264:]],
    ids=["empty", "in the header", "in the numbers", "overwritten"],
)
def test_damaged_features_are_computed_again(damage):
    features, calls = np.arange(500, dtype=np.float16), []

    def load():
        return cached("some", "features", lambda: calls.append(1) or features)

    load()
    file = Path("outputs/cache/some/features.npy")
    file.write_bytes(damage(file.read_bytes()))
    np.testing.assert_array_equal([load(), load()], [features] * 2)
    assert len(calls) == 2


@pytest.mark.parametrize("place", ["a value", "the metadata"])
def test_an_overwritten_label_is_noticed(place):
    dataset, file = open_dataset(str(tiny.SQUARES)), Path("labels.parquet")
    labels = read_labels(tiny.SQUARES / "scores/topawr.parquet")
    write_labels(file, dataset, labels, {"progress": np.zeros(188)})
    old = labels.measurements[3].values["logp_true"][4].tobytes() if place == "a value" else b'"horizon": 100'
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, old[:-2] + b"1" + old[-1:], 1))
    with pytest.raises(TopawrError, match="is damaged"):
        read_labels(file)


def test_a_report_that_starts_during_another_takes_another_name(monkeypatch):
    write, inner = report.write_page, []

    def write_after_another(page, sections):
        monkeypatch.setattr(report, "write_page", write)
        inner.append(topawr.report(tiny.SQUARES, videos=False).path)
        with pytest.raises(TopawrError, match="Another topawr"):
            topawr.report(tiny.SQUARES, out=page)
        write(page, sections)

    monkeypatch.setattr(report, "write_page", write_after_another)
    assert (topawr.report(tiny.SQUARES, videos=False).path.name, inner[0].name) == ("labels.html", "labels-2.html")


def test_a_reports_video_that_is_cut_short_is_made_again():
    video = next(topawr.report(tiny.SQUARES, episodes="0", out="page.html").videos.iterdir())
    whole = video.read_bytes()
    video.write_bytes(whole[: len(whole) * 3 // 4])
    topawr.report(tiny.SQUARES, episodes="0", out="page.html")
    assert video.read_bytes() == whole


@pytest.mark.parametrize("videos", [True, False])
def test_a_report_on_a_full_disk_says_so_and_leaves_no_file(videos):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        with quiet(), pytest.raises(TopawrError, match=r"Cannot write page\.html"):
            topawr.report(tiny.SQUARES, episodes="0", out="page.html", videos=videos)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not [path for path in Path().rglob("*") if path.is_file()]
