"""Labels as a DataFrame, plots, and results that show themselves. The reward is scripted."""

import json
import shutil
import typing
from dataclasses import is_dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import topawr
from tests.pushing import PAUSED, STEADY, video_of, write_pushing
from tests.scripted import square_at
from topawr.support.errors import TopawrError
from topawr.support.result import Result

HOSTILE = "<script>alert(1)</script> & $5 \x1b[31m"
SVG = "{http://www.w3.org/2000/svg}"


def across(video):
    return square_at(video.frames)


@pytest.fixture
def result(tmp_path):
    source = write_pushing(tmp_path / "set", [STEADY[:45], PAUSED, STEADY, STEADY[2:], STEADY[1:]])
    return topawr.relabel(source, reward=across, task=HOSTILE)


def test_the_dataframe_holds_what_the_label_file_does(result):
    frames, stored = result.to_pandas(), pd.read_parquet(result.path)
    for name in ("progress", "advantage", "weight", "estimate"):
        np.testing.assert_allclose(frames[name], stored[f"topawr.{name}"], atol=1e-5)
    assert frames[["episode_index", "frame_index"]].equals(stored[["episode_index", "frame_index"]])
    assert frames.equals(topawr.load_labels())
    assert frames.equals(topawr.load_labels(shutil.copy(result.path, "alone.parquet")))


def test_the_dataframe_follows_marks_and_renumbering(result):
    topawr.mark("set", bad="2", cut="3:1.0-2.0")
    listing = Path("set/meta/episodes.jsonl")
    rows = [json.loads(line) | {"episode_index": n - 1} for n, line in enumerate(listing.read_text().splitlines())]
    listing.write_text("\n".join(map(json.dumps, rows[1:])))
    for index in range(4):
        video_of(Path("set"), index + 1).replace(video_of(Path("set"), index))
        Path(f"set/data/chunk-000/episode_{index + 1:06d}.parquet").replace(
            f"set/data/chunk-000/episode_{index:06d}.parquet"
        )
    frames = topawr.load_labels("set")
    assert frames.groupby("episode_index").size().tolist() == [81, 50, 48, 49]
    assert frames.dropna(subset="mark").episode_index.unique().tolist() == [1]
    assert frames[frames.weight == 0].groupby("episode_index").size().to_dict() == {0: 30, 1: 50, 2: 10}
    assert frames.cut.sum() == 60
    assert (frames.weight[frames.cut] == 0).all()


def test_a_plot_draws_the_curve_with_its_pause_and_cut(result):
    topawr.mark("set", cut="1:7.0-8.0")
    picture = ElementTree.parse(result.plot(1).save("one.svg")).getroot()
    x, y = np.array([pair.split(",") for pair in picture.find(f"{SVG}polyline").get("points").split()], float).T
    assert np.corrcoef(-y, PAUSED)[0, 1] > 0.99
    bands = {x[0].text: x.get("points").split() for x in picture.findall(f"{SVG}polygon[@class='band']")}
    starts = {name: np.interp(float(points[0].split(",")[0]), x, np.arange(81) / 10) for name, points in bands.items()}
    assert starts == pytest.approx({"idle": 2.5, "cut": 7}, abs=0.15)
    assert "<script>alert(1)</script>" in picture.find(f"{SVG}title").text
    assert len(ElementTree.fromstring(topawr.plot().svg).findall(f"{SVG}polyline")) == 5
    with pytest.raises(TopawrError, match="Choose from 0-4"):
        result.plot(9)


def test_results_show_themselves_and_text_stays_text(result):
    scored = topawr.score(video_of(Path("set"), 0), HOSTILE, reward=across)
    for html in (result._repr_html_(), scored._repr_html_()):
        assert "<polyline" in html
        assert "<script" not in html
    assert "&lt;script&gt;" in scored._repr_html_()
    assert "<th>source_frames</th>" in topawr.export("set", dry_run=True)._repr_html_()
    result.path.unlink()
    assert "Labelled episodes 0-4" in result._repr_html_()


def test_every_commands_result_can():
    functions = [getattr(topawr, name) for name in topawr.__all__ if name.islower() and name != "plot"]
    returned = [typing.get_type_hints(function)["return"] for function in functions]
    assert [kind for kind in returned if is_dataclass(kind) and not issubclass(kind, Result)] == []
