"""`audit --benchmark` on made-up videos in each benchmark's layout, with scripted rewards whose scores are known."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import topawr
from benchmarks.footage import TASK, moving_picture, write_video
from tests.data.test_hub import Repository, files_of, serving
from tests.scripted import square_at
from topawr.data.profile import DatasetProfile
from topawr.research.audit.benchmarks.catalog import find_benchmark
from topawr.rewards.chaining import Around
from topawr.support.errors import TopawrError

FRAMES = list(moving_picture(9, 64, 64))


def sees(video):
    return square_at(video.frames) * ("square" in video.task)


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def values(result, metric=0):
    return result.benchmark.scores[metric].values


@pytest.fixture
def graded(tmp_path):
    """The square gets as far as grades 5, 3, 1 and 5. The last is labelled 3, and is a subset by itself."""
    rows = []
    for number, (subset, last, grade) in enumerate([("a", 8, 5), ("a", 4, 3), ("a", 0, 1), ("b", 8, 3)]):
        frames = [FRAMES[min(n, last)] for n in range(9 + number)]
        write_video(tmp_path / f"bench/test/{subset}/{number}.mp4", frames, 2)
        rows.append({"file_name": f"{subset}/{number}.mp4", "task": TASK, "reward": grade})
    write_lines(tmp_path / "bench/test/metadata.jsonl", rows)
    return tmp_path / "bench"


@pytest.fixture
def stepped(tmp_path):
    """Its two steps take 3 and 6 frames."""
    row = {"instruction": TASK, "video": "S/t/demo_clean/episodes/episode1/full_video.mp4", "num_frames": 9}
    row |= {"subtask_boundaries": [[0, 3], [3, 9]], "subtask_instructions": ["Begin it.", "End it."]}
    write_video(tmp_path / "bench" / row["video"], FRAMES, 2)
    write_lines(tmp_path / "bench/episodes.jsonl", [row | {"gt_progress": None}])
    return tmp_path / "bench"


def test_roborewardbench_weighs_each_subset_alike_and_shows_the_controls_and_the_paper(graded):
    result = topawr.audit(benchmark="RoboRewardBench", root=graded, reward=sees)
    always_one = ((4 + 2 + 0) / 3 + 2) / 2
    controls = dict.fromkeys(("frozen", "reversed", "other_task"), always_one)
    assert values(result) == {"real": (0 + 2) / 2, **controls, "clock": ((0 + 2 + 4) / 3 + 2) / 2}
    assert "on 2831 episodes): RoboReward-8B 0.665" in result.summary()
    assert "do not rely" not in result.summary()
    assert topawr.report(result.output_dir).sections == ["audit"]


def test_topreward_is_graded_by_its_final_odds_and_a_clock_is_called_out(graded, model, cli):
    model.judge = lambda frames, query: np.arange(len(frames) // 2) * 9.0
    done = cli("audit", "--benchmark", "roborewardbench", "--root", graded / "test")
    assert done.exit_code == 0
    assert "no better than on the controls frozen, reversed, other_task" in done.stdout
    assert model.turns == []  # it wrote no wordings
    printed = json.loads(cli("audit", "--benchmark", "roborewardbench", "--root", graded / "test", "--json").stdout)
    assert printed["benchmark"]["scores"][0]["values"]["real"] == 2


def test_from_the_hub_only_the_chosen_videos_are_downloaded(graded, monkeypatch):
    with serving({}, monkeypatch) as hub:
        hub.others["teetone/RoboReward"] = Repository(files_of(graded) | {"train/metadata.jsonl": b""})
        result = topawr.audit(benchmark="roborewardbench", reward=sees, episodes="3")
    assert hub.fetched == {"test/metadata.jsonl", "test/b/3.mp4"}
    assert (values(result)["real"], result.skipped) == (2, [])


def test_contextprogress_takes_the_true_progress_from_its_authors_formula(stepped):
    true = np.array([0, 0.25, 0.5, 0.5, 0.6, 0.7, 0.8, 0.9, 1])
    result = topawr.audit(benchmark="ContextProgress-Bench", root=stepped, reward=sees)
    line = 100 * np.abs(np.linspace(0, 1, 9) - true).mean()
    expected = {"real": line, "frozen": 100 * true.mean(), "clock": line}
    assert {name: values(result)[name] for name in expected} == pytest.approx(expected, abs=0.5)
    assert values(result, 1)["real"] == pytest.approx(1)

    row = json.loads((stepped / "episodes.jsonl").read_text())
    write_lines(stepped / "episodes.jsonl", [row | {"gt_progress": {"start_frame": 4, "end_frame": 6}}])
    part = find_benchmark("contextprogress").open(DatasetProfile("a/b", stepped))
    assert part.progress[0].tolist() == [0, 0, 0, 0, 0, 0.5, 1, 1, 1]


def test_compass_is_self_chained_on_contextprogress_unless_its_steps_are_withheld(stepped, model):
    def of_a_step(video):
        at = square_at(video.frames)
        return {"Begin it.": 4 * at, "End it.": (at - 0.25) / 0.75}.get(video.task, 0 * at).clip(0, 1)

    model.reply = lambda text, pictures, form: f"{form.labels[0]}: Something else."
    chained = topawr.audit(benchmark="contextprogress", root=stepped, reward=Around(of_a_step))
    assert (values(chained)["real"] < 3, model.turns) == (True, [])
    planned = topawr.audit(benchmark="contextprogress", root=stepped, reward=Around(of_a_step), subtasks="none")
    assert values(planned)["real"] == pytest.approx(values(planned)["frozen"])


def test_dnabench_ranks_within_each_wording_from_a_folder_and_a_csv(graded):
    rows = [f"a/{n}.mp4,{task},{outcome}" for task in (TASK, "Move it over.") for n, outcome in enumerate("100")]
    (graded / "test/list.csv").write_text("\n".join(["video,task,outcome", *rows]))
    result = topawr.audit(benchmark="D&A-Bench", root=graded / "test", reward=sees)
    assert (values(result)["real"], values(result)["clock"]) == (0.5, 0)  # it knows only one of the two wordings


def test_robormbench_counts_the_episodes_whose_verdict_a_wording_turns(graded):
    result = topawr.audit(benchmark="robormbench", root=graded, reward=sees, wordings=["Move it over."])
    assert values(result)["real"] == 2 / 4
    assert values(result, 1)["real"] == pytest.approx((2 + 1 + 0 + 0) / 4, abs=0.05)


def test_oxe_finds_each_set_under_the_root_and_takes_their_mean(squares, tmp_path):
    shutil.copytree(squares, tmp_path / "sets/lerobot/toto")
    shutil.copytree(squares, tmp_path / "sets/fmb")
    result = topawr.audit(benchmark="Open X-Embodiment", root="sets", reward="clock", episodes="0-1")
    assert ([each.dataset for each in result.findings], result.paper) == (["lerobot/fmb", "lerobot/toto"], True)
    assert (result.benchmark.scores[0].episodes, values(result)["frozen"]) == (4, pytest.approx(1))
    assert "do not rely on it" in result.summary()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"benchmark": "roborewardbnch"}, "Did you mean 'roborewardbench'"),
        ({"benchmark": "dnabench"}, "We do not know its layout"),
        ({"benchmark": "robormbench", "root": "bench"}, "needs other wordings"),
        ({"benchmark": "oxe", "repo_id": "me/mine"}, "has its own data"),
        ({"benchmark": "oxe", "root": "absent"}, "is not a folder"),
        ({"benchmark": "contextprogress", "root": "bench"}, "has no episodes.jsonl"),
    ],
)
def test_what_cannot_be_run_says_what_to_do(flags, message, graded):
    with pytest.raises(TopawrError, match=message):
        topawr.audit(reward="clock", **flags)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"file_name": "../../x.mp4", "task": "Go.", "reward": 1}', "not a path inside"),
        ('{"file_name": "a/0.mp4", "task": "Go.", "reward": 7}', "not 1 to 5"),
        ('{"file_name": "a/0.mp4", "reward": 1}', "it lacks 'task'"),
        ('{"file_na', "Unterminated"),
    ],
)
def test_a_damaged_index_names_its_line(line, message, graded):
    index = Path(graded / "test/metadata.jsonl")
    index.write_text(index.read_text() + line)
    with pytest.raises(TopawrError, match=f"line 5: .*{message}"):
        topawr.audit(benchmark="roborewardbench", root=graded, reward="clock")
