"""`topawr run`, and policies from a stand-in for the Hub."""

import json
from pathlib import Path

import numpy as np
import pytest

import topawr
from tests import child, rig
from tests.data.test_hub import Repository, files_of, serving
from topawr.policies.checkpoint import checkpoint_folder
from topawr.policies.entrants import load_entrant
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError

ASIDE = START_POSE + np.array([25, 0, 0, 0, 0, 0])


def test_it_runs_until_the_operator_quits_and_asks_for_no_verdict(arm, camera_policy, tmp_path):
    policy = rig.demanding(ASIDE, camera_policy, tmp_path / "aside")
    words = ["run", "--robot", arm.profile, "--policy", policy, "--time-limit", 3600, "--json"]
    with child.Command(*words, terminal=True, arm=arm) as command:
        command.expect("[y/n]", then="y")
        for number in (1, 2):
            command.expect(f"Run {number}.")
            assert abs(arm.world.pose[0]) < 3
            command.expect("quit", then="\n")
            command.until(lambda: arm.world.pose[0] > 15)
            command.expect("Any key ends", then="x")
        command.expect("Run 3.")
        command.expect("quit", then="q")
        assert command.wait() == 0
    assert (command.result["runs"], command.result["stopped"]) == (2, None)
    assert "success" not in command.screen
    assert not list(Path("outputs").rglob("*.json*"))
    rig.assert_parked(arm)


@pytest.mark.parametrize("keys", [{"Any key ends": "q"}, {"Any key ends": "x", "Moving to the start pose": "q"}])
def test_q_ends_the_runs_at_any_moment_although_they_start_by_themselves(keys, arm, camera_policy, tmp_path):
    policy = rig.demanding(ASIDE, camera_policy, tmp_path / "aside")
    words = ["run", "--robot", arm.profile, "--policy", policy, "--time-limit", 3600, "--countdown", 0.1, "--yes"]
    with child.Command(*words, "--json", terminal=True, arm=arm) as command:
        command.until(lambda: arm.world.pose[0] > 20)
        for text, key in keys.items():
            command.expect(text, then=key)
        assert command.wait() == 0
    assert command.result["runs"] == 1
    rig.assert_parked(arm)


def test_with_nobody_there_it_runs_once_and_only_with_consent(arm, camera_policy, tmp_path):
    policy = rig.demanding(ASIDE, camera_policy, tmp_path / "aside")
    with pytest.raises(TopawrError, match="no terminal"):
        topawr.run(arm.profile, policy)
    assert not arm.bus.log
    assert topawr.run(arm.profile, policy, time_limit=0.5, yes=True).runs == 1
    rig.assert_parked(arm)


def test_a_guard_ends_the_runs(camera_policy, tmp_path):
    assert topawr.run("sim", camera_policy, 2, time_limit=0.5).runs == 2
    result = topawr.run("sim", rig.demanding(np.full(6, np.nan), camera_policy, tmp_path / "nan"), 2)
    assert (result.runs, result.exit_status, result.stopped) == (0, 3, "The policy's action is not a number.")


@pytest.fixture
def hub(camera_policy, monkeypatch):
    files = files_of(checkpoint_folder(camera_policy)) | {"step.py": b"", "weights.pt": b"", "checkpoints/1.json": b""}
    with serving({}, monkeypatch) as server:
        server.others["me/policy"] = Repository(files)
        yield server


def test_only_a_hub_policys_data_is_fetched_and_a_new_commit_is_followed(hub):
    assert topawr.evaluate("sim", 1, "me/policy", time_limit=0.5).policies[0].trials == 1
    assert {Path(name).suffix for name in hub.fetched} == {".json", ".safetensors", ".png"}
    assert "checkpoints/1.json" not in hub.fetched
    for commit, is_fetched in ((hub.commit, False), ("d" * 40, True)):
        hub.commit, hub.fetched = commit, set()
        assert topawr.run("sim", "me/policy", time_limit=0.5).policy == "me/policy"
        assert bool(hub.fetched) == is_fetched
    del hub.others["me/policy"]
    assert topawr.run("sim", "me/policy", time_limit=0.5).runs == 1
    with pytest.raises(TopawrError, match="'me/other' is no folder here"):
        topawr.run("sim", "me/other")


def test_a_hub_policy_without_its_pictures_keeps_its_cameras_recorded_size(hub):
    files = hub.others["me/policy"].files
    hub.others["me/policy"].files = {name: content for name, content in files.items() if not name.endswith(".png")}
    hub.others["me/policy"].files["config.json"] = files["config.json"].replace(b"120,", b"60,")
    Path("me").mkdir()
    assert list(load_entrant(Path("me/policy")).cameras.values()) == [(120, 160)]


def test_a_hub_policy_that_wants_code_of_its_own_is_refused(hub):
    files = hub.others["me/policy"].files
    steps = json.loads(files["policy_preprocessor.json"])
    steps["steps"].append({"class": "step.Step", "config": {}})
    files["policy_preprocessor.json"] = json.dumps(steps).encode()
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | {"trust_remote_code": True}).encode()
    with pytest.raises(TopawrError, match="trust_remote_code"):
        topawr.run("sim", "me/policy")


def test_a_hub_policy_must_pass_the_rehearsal(hub, arm, camera_policy, tmp_path):
    hub.others["me/policy"].files = files_of(rig.demanding(rig.VIOLENT, camera_policy, tmp_path / "violent"))
    with pytest.raises(TopawrError, match="far outside"):
        topawr.run(rig.strict(arm), "me/policy", yes=True)
    assert not arm.bus.log
