"""The README's and the tutorial's commands run, at a size that a test can afford."""

import shutil
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests import child, rig
from tests.cli.test_docs import ROOT, commands
from topawr.commands.review import ReviewResult

SMALL = "base: base\nbatch_size: 2\npolicy: {dim_model: 32, dim_feedforward: 32, n_encoder_layers: 1}"
TRIAL = ["--trials", 1, "--time-limit", 0.5, "--yes"]
# Added to each command. A later flag wins.
SHORTER = {
    "sim": ["--episodes", 3, "--fps", 10],
    "train": ["steps=2"],
    "eval": TRIAL,
    "improve": [*TRIAL, "--rounds", 1],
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


def part(number):
    return (ROOT / "docs/tutorial.md").read_text().split("\n## Part ")[number]


def follow(text, cli, arm=None):
    for words in commands(text):
        if words == ["sim", "serve", "--link", "arm"]:
            continue
        words = [str(arm.leader.link) if word.startswith("/dev/") else word for word in words]
        words += SHORTER.get(words[0], [])
        if words[0] in ("eval", "improve"):
            with child.Command(*words, terminal=True, arm=arm) as command:
                for _ in range(2 if words[0] == "improve" or words.count("--policy") == 2 else 1):
                    command.expect("[Enter] start", then="\n")
                    if "--judge" not in words:
                        command.expect("Outcome?", then="f")
                assert command.wait() == 0, command.errors
        else:
            done = cli(*words)
            assert done.exit_code == 0, (words, done.stderr)


def test_the_readme_reaches_a_trial(own_arm, cli):
    follow((ROOT / "README.md").read_text(), cli, own_arm)
    assert [len(rig.trials(each)) for each in Path("outputs/eval").iterdir() if each.is_dir()] == [1]


def test_part_1_exports_a_public_recording(shared_copy, cli, monkeypatch):
    pages = []

    def look(served):
        pages.append(build_opener(ProxyHandler({})).open(served.url).read().decode())
        served.stop()

    shared_copy("datasets/so100_ball_v20")
    monkeypatch.setattr(ReviewResult, "wait", look)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `review` would keep the test run's SIGTERM
    follow(part(1), cli)
    assert "First frames" in pages[0]
    assert Path("clean/meta/info.json").is_file()


def test_part_2_runs_a_round_on_the_virtual_arm(arm, cli):
    follow(part(2), cli, arm)
    assert len(rig.trials(Path("outputs/improve/cubes/round-1/trials"))) == 1


def test_part_3_runs_a_round_on_your_own_arm(own_arm, cli):
    follow(part(3), cli, own_arm)
    assert len(rig.trials(Path("outputs/improve/rounds/round-1/trials"))) == 1
