"""The commands of the README and the guides run, at a size that a test can afford."""

import json
import re
import shutil
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from lerobot.datasets import LeRobotDataset

from tests import child, rig
from tests.cli.test_docs import ROOT, commands
from topawr.commands.review import ReviewResult
from topawr.policies.entrants import load_entrant

SMALL = "base: base\nbatch_size: 2\npolicy: {act: {dim_model: 32, dim_feedforward: 32, n_encoder_layers: 1}}"
TRIAL = ["--trials", 1, "--time-limit", 0.5, "--yes"]
# Added to each command. A later flag wins.
SHORTER = {
    "sim": ["--episodes", 3, "--fps", 10],
    "train": ["steps=2"],
    "eval": TRIAL,
    "improve": [*TRIAL, "--rounds", 1],
    "record": ["--episodes", 1, "--time-limit", 5, "--yes"],
    "run": ["--repeat", 1, "--time-limit", 0.5, "--yes"],
    "doctor": ["--yes"],
}


@pytest.fixture(autouse=True)
def _no_gpu_for_a_vlm(monkeypatch):
    monkeypatch.setattr("topawr.vlm.default.fits_qwen", lambda device: False)


@pytest.fixture
def arm(arm_with_leader):
    """What `topawr sim serve --link arm` starts, but in step with the test."""
    return arm_with_leader


@pytest.fixture
def own_arm(arm, recorded):
    """The virtual arm and a simulated recording, put where a user's own would be."""
    shutil.copytree(recorded, "lerobot/user/dataset")
    own = f"base: {arm.profile}"
    for name, text in {"recipes/base.yaml": SMALL, "hardware/so100.yaml": own, "hardware/so101.yaml": own}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return arm


def guide(name):
    return (ROOT / f"docs/{name}.md").read_text("utf-8")


def follow(text, cli, arm=None):
    """Every trial is called a failure. The virtual leader's script demonstrates."""
    for words in commands(text):
        if words == ["sim", "serve", "--link", "arm"]:
            continue
        words = [str(arm.leader.link) if word.startswith("/dev/") else word for word in words]
        words += SHORTER.get(words[0], [])
        if words[0] not in ("eval", "improve", "record", "run"):
            done = cli(*words)
            assert done.exit_code == 0 or "would not leave" in done.stdout, (words, done.stderr)
            continue
        is_judged = words[0] in ("eval", "improve") and "--judge" not in words
        words += ["--countdown", 0.1]
        with child.Command(*words, terminal=True, arm=arm) as command:
            for _ in range(is_judged * (2 if words[0] == "improve" else 1)):
                command.expect("Outcome?", then="f")
            assert command.wait() == 0, command.errors


def test_the_readme_reaches_a_trial(own_arm, cli):
    follow((ROOT / "README.md").read_text("utf-8"), cli, own_arm)
    assert [len(rig.trials(each)) for each in Path("outputs/eval").iterdir() if each.is_dir()] == [1]


def test_a_public_recording_is_cleaned_for_another_trainer(shared_copy, cli, monkeypatch):
    pages = []

    def look(served):
        pages.append(build_opener(ProxyHandler({})).open(served.url).read().decode())
        served.stop()

    shared_copy("datasets/so100_ball_v20")
    monkeypatch.setattr(ReviewResult, "wait", look)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `review` would keep the test run's SIGTERM
    follow(guide("other-trainer"), cli)
    assert "First frames" in pages[0]
    assert Path("clean/meta/info.json").is_file()


def test_a_laptop_trains_for_your_own_arm_and_for_the_virtual_one(own_arm, cli):
    follow(guide("laptop"), cli, own_arm)
    assert len(rig.trials(Path("trials"))) == 1
    assert [len(rig.trials(each)) for each in Path("outputs/eval").iterdir() if each.is_dir()] == [1]


def test_a_gpus_commands_run_on_a_cpu(own_arm, cli):
    follow(guide("gpu"), cli, own_arm)
    assert len(rig.trials(Path("trials"))) == 1


def test_the_notebook_trains_and_runs_again_after_a_disconnect(own_arm):
    cells = json.loads((ROOT / "docs/colab.ipynb").read_text("utf-8"))["cells"]
    on_colab, settings, *others = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert "%pip install" in on_colab
    for _ in range(2):
        exec(settings, names := {})
        names |= {"STEPS": 2, "FOLDER": Path("drive").absolute()}
        for cell in others:
            exec(cell, names)
    shutil.unpack_archive("drive/policy.zip", "first")
    assert (names["trained"].runs[0].loss, load_entrant(Path("first")).card.units) == (None, "degrees")


def test_over_two_serial_ports_from_a_recording_through_a_round_to_a_run(own_arm, cli):
    shutil.rmtree("lerobot/user/dataset")
    own_arm.camera_fps = 30  # they keep the real time, and the arm goes faster than that
    first = """
        topawr record --robot so101 --teleop-port /dev/leader --out lerobot/user/dataset
        topawr record --robot so101 --teleop-port /dev/leader --out lerobot/user/dataset
        topawr relabel --repo-id user/dataset
        topawr train recipe=awr_fast output_dir=first
    """
    follow(first + guide("failing"), cli, own_arm)
    assert len(rig.trials(Path("rounds/round-1/trials"))) == 1
    counts = {"lerobot/user/dataset": 2, "more": 1, "rounds/round-0/demonstrations": 3}
    assert {root: LeRobotDataset("a/b", root=root, video_backend="pyav").num_episodes for root in counts} == counts
    assert list(load_entrant(Path("second")).card.extra_episodes) == [str(Path("more").resolve())]
    rig.assert_parked(own_arm)


def test_rewards_are_compared(own_arm, cli):
    text = guide("compare-rewards")
    Path("outcomes.csv").write_text(re.findall(r"```csv\n(.*?)```", text, re.DOTALL)[0])
    follow(text, cli)
    findings = json.loads(Path("audit/audit.json").read_text())["findings"]
    assert [finding["reward"] for finding in findings] == ["fitted", "graph"]
