import json
import shutil
from pathlib import Path

import pytest

import topawr
from tests import rig
from topawr.policies.card import read_card
from topawr.policies.checkpoint import checkpoint_folder, saved_steps
from topawr.policies.entrants import load_entrant
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError
from topawr.support.files import shown


@pytest.fixture(scope="module")
def trained(made_once, _labelled):
    results = []

    def make(out):
        data = {"repo_id": _labelled, "validation": 0.5}
        settings = {"steps": 200, "save_every": 198, "warmup": 0.05, "image_size": 48, "batch_size": 16}
        results.append(topawr.train("awr_sim_fast", dataset=data, output_dir=out, **settings))

    made_once("validated", make)
    return results[0]


def test_train_ends_with_its_checkpoints_ranked_on_the_episodes_that_it_held_out(trained):
    offline, learned = trained.offline, read_card(trained.checkpoint).episodes
    assert sorted(Path(name).name for name in offline.ranking) == [x.name for x in saved_steps(trained.output_dir)]
    assert offline.held_out
    assert not set(offline.episodes) & set(learned)
    assert f"The best on held-out episodes: {offline.ranking[0]}" in trained.summary()


def test_a_trained_policy_comes_first_and_one_that_stands_still_last(trained, camera_policy, cli, opened):
    still = rig.demanding(START_POSE, camera_policy, Path("still"))
    policies = [still, camera_policy, trained.output_dir]
    done = cli("doctor", "--offline", *(f"--policy={policy}" for policy in policies), "--json")
    content = json.loads(done.stdout)
    assert (done.exit_code, content["ranking"]) == (0, [shown(policy) for policy in reversed(policies)])
    assert not content["held_out"]
    best, _, worst = content["scores"]
    assert (best["stays_at_start"], best["ignored_cameras"]) == (False, [])
    assert (worst["stays_at_start"], worst["ignored_cameras"]) == (True, ["observation.images.front"])
    page = opened(Path(content["plot"]))
    assert page.locator(".offline h2").first.inner_text() == "shoulder_pan.pos"
    assert page.locator(".offline polyline").count() == 6 * 4

    alone = cli("doctor", "--offline", "--policy", still)
    assert (alone.exit_code, "would not leave its start pose" in alone.stdout) == (2, True)


def test_other_episodes_can_be_given_and_missing_demonstrations_are_named(trained, dataset):
    policy = shutil.copytree(checkpoint_folder(trained.output_dir), Path("policy"))
    assert topawr.doctor(policy=policy, offline=True, dataset=str(dataset)).episodes == trained.offline.episodes
    topawr.sim_record("pick_cube", 1, "other", seed=7, scene="clean")
    assert topawr.doctor(policy=policy, offline=True, dataset="other").held_out
    card = json.loads((policy / "topawr.json").read_text())
    (policy / "topawr.json").write_text(json.dumps(card | {"root": "gone", "repo_id": "./gone"}))
    with pytest.raises(TopawrError, match="with --dataset"):
        topawr.doctor(policy=policy, offline=True)


def test_it_runs_on_a_real_recording_whose_joints_have_only_numbers(shared_copy):
    data = {"repo_id": shared_copy("datasets/so100_ball_v20"), "episodes": "0-16", "inputs": ["observation.state"]}
    run = topawr.train("awr_fast", "weighting.method=uniform", dataset=data, steps=2, save_every=1).output_dir
    load_entrant(run).with_statements("radians")  # only the last checkpoint knows them now
    result = topawr.doctor(offline=True)
    assert (len(result.ranking), result.held_out) == (2, False)  # what the user left out is no test
