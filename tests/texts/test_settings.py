"""Recipes and profiles, as people type them."""

from pathlib import Path

import pytest

from tests import tiny
from topawr.assess.weighting.methods import Weighting
from topawr.data.profile import dataset_profile
from topawr.hardware.profile import load_rig
from topawr.support.errors import TopawrError
from topawr.training.recipe import Recipe, load_recipe, save_recipe


def recipe(text, *overrides):
    Path("mine.yaml").write_text(f"base: awr_pick_cube\n{text}", "utf-8")
    return load_recipe("mine.yaml", overrides)[1]


def profile(text):
    Path("mine.yaml").write_text(f"repo_id: me/cubes\n{text}", "utf-8")
    return dataset_profile("mine.yaml")


def test_leading_zeros_are_not_octal_and_a_colon_is_not_base_60():
    assert profile("episodes: [009, 010, 011]").episodes == [9, 10, 11]
    assert recipe("seed: 010", "dataset.episodes=010").dataset.episodes == recipe("seed: 010").seed == 10
    assert profile("episodes: 5:10").episodes == "5:10"


@pytest.mark.parametrize("steps", ["1e5", "1.0E+05", "100000.0", "100_000", "'100000'"])
def test_a_whole_number_may_be_written_in_any_way(steps):
    assert recipe(f"steps: {steps}").steps == recipe("steps: 1", f"steps={steps}").steps == 100_000


@pytest.mark.parametrize("section", ["dataset", "policy", "weighting", "wandb", "rubric"])
def test_a_section_with_only_comments_changes_nothing(section):
    assert recipe(f"{section}:\n  # later: 1\n") == recipe("")


def test_a_tilde_is_the_home_folder():
    found = profile("outcomes: ~/o.csv\nroot: ~/cubes")
    assert (found.outcomes, found.root) == (Path.home() / "o.csv", Path.home() / "cubes")


def test_a_text_stays_as_it_was_written():
    stages = ["stage 1: grasped it", "no", "1.10", "2026-01-02", "done:", "Is it in?"]
    listed = "".join(f"- {stage}\n" for stage in stages)
    assert recipe(f"rubric:\n{listed}").rubric == profile(f"subtasks:\n{listed}").subtasks == stages
    assert recipe("output_dir: 007").output_dir == "007"


@pytest.mark.parametrize("task", ["Step 1: put it in bin #2.", "[left arm] Wave.", "???", "Put ${it} in \\${", "089"])
def test_a_task_on_the_command_line_needs_no_more_quotes_and_is_saved_whole(task, tmp_path):
    given = recipe("", f"task={task}")
    save_recipe(given, tmp_path)
    assert given.task == task
    assert load_recipe(tmp_path / "recipe.yaml", [])[1] == given


def test_a_text_that_a_comment_cuts_draws_a_warning(capsys):
    recipe("task: Put it in the bin # the red one\nsteps: 5 #10")
    assert capsys.readouterr().err == ""
    assert recipe("task: Put it in bin #2.").task == "Put it in bin"
    assert "line 2: YAML takes '#2.' for a comment, so the text is 'Put it in bin'" in capsys.readouterr().err


def test_train_prints_the_rubric_as_it_was_read(capsys):
    tiny.train(tiny.copy(), "rubric=[grasped it, then lifted it]")
    assert "scored): (1) grasped it  (2) then lifted it" in capsys.readouterr().err


def test_words_for_true_references_and_anchors_keep_their_meaning(monkeypatch):
    monkeypatch.setenv("RUNS", "runs")
    found = recipe(
        "baseline: yes\nmixed_precision: no\nsteps:\t7\t# few\noutput_dir: ${oc.env:RUNS}/${task}${seed}\n"
        "policy:\n  act: &small {use_vae: off, name: 'off', lr: 1e-3}\n  diffusion: {<<: *small, lr: 2}",
        "policy.a\\.b=[1, 2]",
        "backbone=null",
    )
    assert (found.baseline, found.mixed_precision, found.steps, found.backbone) == (True, "no", 7, None)
    assert (found.output_dir, found.policy["a.b"]) == ("runs/Pick up the cube.0", [1, 2])
    assert found.policy["act"] == {"use_vae": False, "name": "off", "lr": 0.001}
    assert found.policy["diffusion"] == {"use_vae": False, "name": "off", "lr": 2}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_capitals_a_code_fence_and_windows_change_nothing(encoding):
    text = "```yaml\r\nTask: Déplace\r\nBatch-Size: 4\r\npolicy: {type: ACT}\r\nWeighting: {Method: AWR.}\r\n```\r\n"
    Path("MINE.YAML").write_bytes(text.encode(encoding))
    expected = Recipe(task="Déplace", batch_size=4, policy={"type": "act"}, weighting=Weighting("awr"))
    assert load_recipe("MINE.YAML", [])[1] == expected
    Path("rig.yaml").write_bytes("type: SO101\r\nport: COM3\r\nlimits:\r\n".encode(encoding))
    assert (load_rig("rig.yaml", None).type, load_rig("rig.yaml", None).port) == ("so101", "COM3")


BOMB = "policy:\n  a0: &a0 {x: 1}\n" + "".join(f"  a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(30))
FAULTS = {
    "100 levels": "rubric: " + "[" * 200 + "]" * 200,
    "levels of nesting": "rubric: &loop [*loop]",
    "100,000 values": BOMB,
    "limit of 2 MB": "task: " + "a" * 2 * 10**6,
    "'steps' twice, at lines 2 and 3": "steps: 1\nsteps: 2",
    "'steps' twice": "steps: 1\nSteps: 2",
    "value of steps": "steps: 1.5",
    "Did you mean 'dataset.root'": "dataset: {rot: here}",
    "line 2.*\n.*backslash": 'output_dir: "C:\\Users\\me"',
    "not valid YAML": "steps: !!int many",
    "value of rubric": "rubric: [[a]]",
    "value of task": "task: [a, b]",
    "value of seed": "seed: yes",
    "mine.yaml: dataset.validation cannot be 2": "dataset: {validation: 2}",
    "Cannot fill in": "job_name: ${output_dir}\noutput_dir: a${job_name}",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_or_a_limit_is_named(message):
    with pytest.raises(TopawrError, match=message):
        recipe(FAULTS[message], "dataset.marks=false")


def test_an_override_has_the_same_limits():
    with pytest.raises(TopawrError, match="nesting"):
        recipe("", "rubric=" + "[" * 100_000)
