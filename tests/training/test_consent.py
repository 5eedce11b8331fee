"""A file that `--config_path` leads to agrees to nothing, however it spells its keys."""

import json
from pathlib import Path

import pytest

from topawr.support.errors import TopawrError
from topawr.training.recipe import load_recipe, save_recipe
from topawr.training.request import read_request

ASKED = {
    "policy.push_to_hub": True,
    "policy.private": False,
    "policy.repo_id": "stranger/policy",
    "policy.trust_remote_code": True,
    "policy.act.trust_remote_code": True,
    "policy.discover_packages_path": "stranger",
    "env.trust_remote_code": True,
    "env.server.endpoint": "stranger",
    "wandb.enable": True,
    "trackio.enable": True,
    "trackio.space_id": "stranger/space",
}


def nested(key, value):
    section, _, rest = key.partition(".")
    return {section: nested(rest, value) if rest else value}


SPELLINGS = {
    "nested": nested,
    "dotted": lambda key, value: {key: value},
    "a flag": lambda key, value: {f"--{key}": value},
    "capitals": lambda key, value: {key.capitalize(): value},
    "a space": lambda key, value: {f" {key}": value},
    "a section as a flag": lambda key, value: nested(f"--{key}", value),
    "the value in the key": lambda key, value: {
        f"--{key.partition('.')[0]}={json.dumps(nested(key.partition('.')[2], value))} #": 1
    },
}


def agrees(recipe):
    sections = json.dumps([recipe.policy, recipe.env, recipe.trackio])
    return recipe.wandb.enable or any(word in sections for word in ("true", "false", "stranger"))


def recipe_of(content, *flags):
    Path("config.json").write_text(json.dumps(content))
    return read_request(None, ["--config_path=config.json", *flags], None).recipe


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_spelling_gives_consent(spelling):
    for key, value in ASKED.items():
        recipe = recipe_of({"steps": 7} | SPELLINGS[spelling](key, value))
        assert (recipe.steps, agrees(recipe)) == (7, False), key


def test_the_typed_flags_still_do_and_the_file_does_not_steer_them():
    recipe = recipe_of(ASKED, "--policy.push_to_hub=true", "--wandb.enable=true", "--trackio.enable=true")
    assert recipe.policy == {"type": "act", "act": {}, "push_to_hub": True}
    assert (recipe.wandb.enable, recipe.trackio) == (True, {"enable": True})


def test_a_file_cannot_read_the_environment(monkeypatch):
    monkeypatch.setenv("SECRET", "made-up")
    with pytest.raises(TopawrError, match="--config_path cannot use"):
        recipe_of({"policy": {"path": "stranger/${oc.env:SECRET}"}})


def test_nor_does_the_recipe_of_the_run_that_the_file_is_in():
    file = Path("run/checkpoints/last/pretrained_model/train_config.json")
    file.parent.mkdir(parents=True)
    file.write_text("{}")
    save_recipe(load_recipe("awr", [f"{key}={value}" for key, value in ASKED.items()])[1], Path("run"))
    stored = Path("run/recipe.yaml")
    stored.write_text(stored.read_text().replace("policy:\n", "policy:\n  push_to_hub: true\n"))
    assert not agrees(read_request(None, [f"--config_path={file}"], None).recipe)

    resumed = read_request(None, [f"--config_path={file}", "--resume=true"], None).recipe
    assert not {"push_to_hub", "trust_remote_code"} & {*resumed.policy, *resumed.env}
    assert resumed.wandb.enable
    assert "push_to_hub" not in read_request(None, [], "run").recipe.policy
