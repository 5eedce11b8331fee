"""Take-overs and outcomes as other tools record them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topawr.data.dataset import open_dataset
from topawr.data.interventions import interventions
from topawr.data.outcomes import known_outcomes


def add_column(folder, part, name, value_of):
    for file in folder.glob(f"{part}/*/*.parquet"):
        table = pq.read_table(file)
        pq.write_table(table.append_column(name, pa.array(map(value_of, table.to_pylist()))), file)
    if part == "data":
        info = json.loads((folder / "meta/info.json").read_text())
        info["features"][name] = {"dtype": "float32", "shape": [1], "names": None}
        (folder / "meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize(
    ("name", "form"), [("intervention", bool), ("complementary_info.is_intervention", lambda x: [float(x)])]
)
def test_take_overs(dataset, name, form):
    add_column(dataset, "data", name, lambda row: form(5 <= row["frame_index"] < 8))
    opened = open_dataset(str(dataset))
    assert interventions(opened, opened.episodes[1]).nonzero()[0].tolist() == [5, 6, 7]


@pytest.mark.parametrize("part", ["meta/episodes", "data"])
@pytest.mark.parametrize("words", [("success", "failure"), ("Success", "FAILED"), (True, False), (1.0, 0.0)])
def test_outcomes(dataset, part, words):
    add_column(dataset, part, "episode_success", lambda row: words[row["episode_index"] % 2])
    assert known_outcomes(open_dataset(str(dataset))) == {0: 1, 1: 0, 2: 1, 3: 0, 4: 1, 5: 0}
