"""Outcomes, scores, wordings and subtasks, as people type them and spreadsheets save them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topawr
from benchmarks.footage import TASK
from tests import tiny
from topawr.data.dataset import open_dataset
from topawr.data.outcomes import known_outcomes
from topawr.labels.file import read_labels
from topawr.rewards.steps import read_steps
from topawr.rewards.wordings import lacking, read_wordings
from topawr.support.errors import TopawrError

CUP, DRAWER = TASKS = ["Put the cube in the cup.", "Open the café's drawer."]


def saved(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def wordings(name, text, tasks=TASKS):
    return {task: [x.text for x in listed] for task, listed in read_wordings(saved(name, text), tasks)[0].items()}


@pytest.fixture(scope="module")
def dataset(_squares):
    return open_dataset(str(_squares))


OUTCOMES = {
    "remarks": "episode,outcome,note\n0,success,\n,,new lamp\nAfter lunch,,\n,cup moved,\n1,failure,\n2,partial,\n",
    "comments": "episode,outcome\n0,1\n# Tuesday, late, tired\n,,see above\n1,0\n2,0.5\n3,#N/A\n4,-\n",
    "German": 'sep=;\r\nMein "Versuch\r\n;;\r\nEpisode;Result;a, b, c\r\n0,0;1,0;\r\n1;0;x, y\r\n2;0,5;\r\n;;\r\n',
    "words": "Outcome\tEpisode\rSuccess.\t000\rFALSE\t1\r\uff30artial\t2e0\r",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", OUTCOMES)
def test_outcomes_are_the_same_in_any_form(form, encoding, dataset):
    assert known_outcomes(dataset, saved("o.CSV", OUTCOMES[form], encoding)) == {0: 1, 1: 0, 2: 0.5}


@pytest.mark.parametrize(
    ("row", "message"),
    [("3;failure", "no episode '3;failure'"), (",failure", "no episode ''"), ("3,0,5", "more cells"), ("3,-1", "'-1'")],
)
def test_an_outcome_is_never_taken_for_a_remark(row, message, dataset):
    with pytest.raises(TopawrError, match=f"line 3.*{message}"):
        known_outcomes(dataset, saved("o.csv", f"episode,outcome\n0,1\n{row}\n"))


@pytest.mark.parametrize("name", ["scores.CSV", "scores.PARQUET"])
def test_a_score_file_that_went_through_a_spreadsheet_keeps_its_values(name, squares):
    if name.endswith("CSV"):
        saved(
            name,
            "Run 1\r\nEpisode Index;Frame;Progress;Note\r\n1;0;0,25;ok\r\n1;5;#N/A\r\n1;9,0;7,5E-01;\r\n",
            "utf-16",
        )
    else:
        pq.write_table(
            pa.table({"Episode Index": ["1", "1"], "Frame_Index": [0.0, 9.0], "Progress": [0.25, 0.75]}), name
        )
    found = read_labels(topawr.relabel(squares, reward=f"scores:{name}").path).measurements
    assert {index: (x.anchors.tolist(), x.values["estimate"].tolist()) for index, x in found.items()} == {
        1: ([0, 9], [0.25, 0.75])
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2,#DIV/0!", "#DIV/0!"), ("Total,,3", "Total"), ("1,2.5,1", "2.5"), ("1,1.000,1", "thousands")],
)
def test_a_score_that_is_no_number_is_named(row, message, squares):
    saved("s.csv", f"episode_index,frame_index,progress\n1,0,0\n{row}\n")
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(squares, reward="scores:s.csv")


def test_a_csv_trains_as_the_parquet_file_that_it_came_from():
    root = tiny.copy()
    scores = pq.read_table(root / "scores/other.parquet", columns=["episode_index", "frame_index"]).to_pandas()
    scores["weight"] = scores["frame_index"] / 4
    scores.to_parquet("w.parquet")
    scores.to_csv("w.csv", sep=";", decimal=",")
    first, second = (tiny.train(root, f"dataset.labels={name}").runs[0] for name in ("w.parquet", "w.csv"))
    assert first.effective_sample_size == second.effective_sample_size < 1


def test_merged_task_cells_lose_no_row():
    table = f"task;kind;wording\n{CUP};words;One.\n;goal;Two.\n"
    assert wordings("w.csv", table, [CUP]) == {CUP: ["One.", "Two."]}
    assert wordings("w.csv", f"{table}{DRAWER};;Three.\n;;Four.\n") == {
        CUP: ["One.", "Two."],
        DRAWER: ["Three.", "Four."],
    }
    assert read_steps(str(saved("s.csv", f"Task,Step\n{CUP},One.\n,Two.\n")), TASKS) == {CUP: ("One.", "Two.")}


@pytest.mark.parametrize("spelled", [DRAWER[:-1], DRAWER.lower(), "Open the  cafe\u0301\u2019s drawer!"])
def test_a_task_is_found_though_it_is_spelled_a_little_differently(spelled):
    text = f"{CUP}: [One.]\n{spelled}: [Two.]"
    assert wordings("w.yaml", text) == {CUP: ["One."], DRAWER: ["Two."]}
    assert read_steps("w.yaml", TASKS) == {CUP: ("One.",), DRAWER: ("Two.",)}
    assert lacking(TASKS, Path("w.yaml")) == []


def test_tasks_that_differ_only_so_stay_apart():
    assert wordings("w.yaml", "Go: [One.]\nGo.: [Two.]", ["Go.", "Go"]) == {"Go": ["One."], "Go.": ["Two."]}


@pytest.mark.parametrize("read", [read_wordings, read_steps])
def test_texts_are_printed_as_they_were_read_and_an_unknown_task_is_named(read, capsys):
    read(saved("w.yaml", f"{CUP}: [Grab it, then set it down.]\nOpen the drawer.: [Pull.]"), TASKS)
    printed = capsys.readouterr().err
    assert "  1. Grab it\n  2. then set it down.\n" in printed
    assert "No chosen episode has the task 'Open the drawer.'" in printed
    assert f"Did you mean '{DRAWER}'" in printed


def test_one_column_needs_no_quotes_and_json_keeps_its_emoji():
    assert wordings("w.csv", "Wording\nGrab it, then go.\n", [CUP]) == {CUP: ["Grab it, then go."]}
    assert wordings("w.json", json.dumps({"Goal": ["In 🥤"]}, indent="\t"), [CUP]) == {CUP: ["In 🥤"]}


@pytest.mark.parametrize("name", ["steps.txt", "steps.md", "steps"])
def test_a_comment_is_not_a_step_and_nor_is_a_files_name(name):
    saved(name, "# my steps\r\nOpen bin #2.\r\n  # Wave.\r\n\r\nClose it.\r\n", "utf-16")
    assert read_steps(name, [CUP]) == {CUP: ("Open bin #2.", "Close it.")}


@pytest.mark.parametrize(("name", "text"), [("steps.xlsx", "PK\3\4\0\0"), ("steps.rtf", "{\\rtf1 Open it.}")])
def test_a_document_is_refused(name, text):
    with pytest.raises(TopawrError, match="not a text file"):
        read_steps(str(saved(name, text)), [CUP])


LONG = "Go on. " * 3000


@pytest.mark.parametrize(
    "options",
    [
        {"task": LONG},
        {"wordings": [LONG]},
        {"wordings": [f"Go {n}." for n in range(101)]},
        {"subtasks": LONG, "reward": "compass"},
    ],
    ids=["task", "wording", "wordings", "subtask"],
)
def test_too_much_text_is_refused_before_the_model_is_asked(options, squares, model):
    with pytest.raises(TopawrError, match="over the limit of"):
        topawr.relabel(squares, episodes="0", **options)
    assert model.asks == 0


def test_a_datasets_own_long_task_skips_that_episode(squares, model):
    file = squares / "meta/episodes.jsonl"
    file.write_text(file.read_text().replace(TASK, LONG, 1))
    (skipped,) = topawr.relabel(squares, episodes="0-1").skipped
    assert (skipped.episode, "over the limit of 2,000" in skipped.reason) == (0, True)
    with pytest.raises(TopawrError, match="over the limit of 2,000"):
        topawr.score(next(squares.rglob("*.mp4")), LONG)


def test_escape_codes_do_not_reach_the_terminal(squares, model, cli):
    task = "Go\x1b]0;title\x07\x9b2J\u202e"
    done = cli("score", next(squares.rglob("*.mp4")), "--task", task)
    refused = cli("relabel", "--repo-id", squares, "--camera", task)
    for text in (done.stdout, refused.stderr):
        assert "Go\\x1b]0;title\\x07\\x9b2J\\u202e" in text
