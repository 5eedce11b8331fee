import inspect
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typer
from hatchling.builders.wheel import WheelBuilder

import topawr
from topawr.cli import app
from topawr.training.recipe import load_recipe

ROOT = Path(__file__).parents[2]


def test_help_imports_nothing_heavy():
    code = "import sys, topawr.cli; print(*{'torch', 'lerobot', 'numpy', 'transformers'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_help_lists_every_command_under_a_heading(cli):
    text = cli("--help").stdout
    blocks = re.findall(r"^(\w.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    listed = {heading: re.findall(r"^  (\w+)", rows, re.MULTILINE) for heading, rows in blocks if heading != "Options"}
    assert list(listed.items()) == [
        ("The main path", ["relabel", "train", "eval", "record", "improve", "run", "doctor"]),
        ("Cleaning a recording", ["review", "mark", "export", "report"]),
        ("Trying it without an arm", ["demo", "sim"]),
        ("Research", ["score", "audit", "tune"]),
    ]
    assert {name for names in listed.values() for name in names} == typer.main.get_command(app).commands.keys()
    assert text.isascii()
    assert "...\n" not in text.partition("Options:")[2]


@pytest.mark.parametrize("command", ["relabel", "eval", "record", "improve", "run", "doctor", "mark", "export"])
def test_the_flags_of_a_commands_first_example_come_first_in_its_help(command, cli):
    example = re.search(r"Examples?:\s+(.*)", typer.main.get_command(app).commands[command].help)[1]
    flags = re.findall(r"^  (--[\w-]+)", cli(command, "--help").stdout, re.MULTILINE)
    assert set(re.findall(r"--[\w-]+", example)) <= set(flags[:6])


def test_every_command_is_a_function():
    for name in ("relabel", "score", "train", "evaluate", "eval", "doctor", "demo", "sim_record", "sim_serve"):
        assert inspect.isfunction(getattr(topawr, name))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("relabel", "No dataset was given"),
        ("relabel --repo-id .", "no meta/info.json"),
        ("relabel --repo-id me/cubes --camera frnt", "Did you mean 'front'"),
        ("relabel --repo-id me/cubes --reward topward", "Did you mean 'topreward'"),
        ("relabel --repo-id me/cubes --shard 2/2", "I from 0 to N-1"),
        ("relabel --repo-id me/cubes --reward graph --shard 0/2", "cannot be sharded"),
        ("relabel --repo-id me/cubes --name a/b", "plain name"),
        ("relabel --repo-id me/cubes --fps 0", "above 0"),
        ("relabel --repo-id me/cubes --model ./nowhere", "Cannot load the model"),
        ("score nothing.mp4 --task go", "is missing"),
        ("train", "No dataset was given"),
        ("train recipe=awr_pick_cube", "No dataset was given"),
        ("train recipe=awr_pick_cube dataset.repo_id=me/cubes", "has no labels"),
        ("train resume=me", "not a training run"),
        ("eval --robot so10", "Did you mean 'so10"),
        ("eval --robot sim", "No policy was given"),
        ("eval --robot sim --policy me", "holds no policy"),
        ("eval --robot sim --trials 0", "Give 1 to 10,000"),
        ("eval --robot so100 --judge scene", "Only a simulated scene"),
        ("sim record --task pick", "pick_cube"),
        ("sim record --mix clean", "NAME=VALUE"),
    ],
)
def test_a_fault_in_the_input_exits_2_with_one_json_document(words, message, cli, dataset):
    done = cli(*words.split(), "--json")
    assert done.exit_code == 2
    assert message in done.stderr
    assert json.loads(done.stdout).keys() == {"error", "remedy"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_is_read(encoding, tmp_path):
    (tmp_path / "mine.yaml").write_bytes("base: awr_pen_in_cup\r\nsteps:\u00a07\r\ntask: Déplace\r\n".encode(encoding))
    _, recipe = load_recipe("mine.yaml", ["seed=3"])
    assert (recipe.steps, recipe.seed, recipe.task, recipe.rubric[0]) == (7, 3, "Déplace", "grasped the pen")


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path)
    code = (
        "from topawr.support import config; from topawr.sim import tasks, world; world.World(tasks.TASKS['pick_cube']);"
        "print(*(config.find(*x) for x in "
        "[('recipes', 'base'), ('hardware', 'so101'), ('datasets', 'svla_so101_pickplace')]))"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [Path(path).parents[1] for path in found] == [tmp_path / "topawr/shipped"] * 3
