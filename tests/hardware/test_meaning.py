"""A policy's numbers reach the joints that they were recorded from, in their units, or the arm does not move."""

import json
import shutil

import numpy as np
import pytest
import torch

import topawr
from tests import child, rig
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, feature_names, read_columns
from topawr.data.so_arm import JOINTS, KEYS
from topawr.policies.checkpoint import checkpoint_folder
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError

# Within what was demonstrated, and different in every joint.
GOAL = START_POSE + np.array([8, 12, -6, -10, 4, 15])
MIXED = [2, 0, 1, 5, 3, 4]


def train(dataset, *settings, recipe="awr_sim_camera"):
    data = {"repo_id": dataset, "episodes": "0-1"}
    return topawr.train(recipe, "weighting.method=uniform", "backbone=null", *settings, steps=1, dataset=data)


def reordered(key, names, values):
    order = MIXED if key == ACTION else np.arange(6)[::-1]
    return [names[n] for n in order], values[:, order]


def as_real(dataset):
    info = dataset / "meta/info.json"
    info.write_text(info.read_text().replace("so100_sim", "so-100"))
    return dataset


@pytest.fixture(scope="module")
def shuffled(made_once, recorded):
    """A run on a recording whose state and action each list the joints in an order of their own."""

    def make(out):
        train(rig.rewritten(shutil.copytree(recorded, out.with_name("data")), reordered), f"output_dir={out}")

    return made_once("shuffled", make)


def run(arm, policy, *more):
    words = ["--robot", arm.profile, "--policy", policy, "--trials", 1, "--time-limit", 1, "--out", "log", *more]
    with child.Command("eval", *words, "--yes", lines="f", arm=arm) as command:
        assert command.wait() == 0, command.errors
    return command.errors


def assert_reached(arm, pose):
    """And that it never went anywhere but between the rest pose, the start pose and this one."""
    for joint in range(6):
        sent, ends = rig.goals(arm, joint), (rig.REST_POSE[joint], START_POSE[joint], pose[joint])
        assert np.abs(sent - pose[joint]).min() < 0.2
        assert min(ends) - 3 < sent.min() <= sent.max() < max(ends) + 3


def refusals(arm, policy, cli, *more):
    """What `doctor` says against it. `eval` must say the same, and neither may write to a servo."""
    words = ["--robot", rig.strict(arm), "--policy", policy, "--yes", "--json", *more]
    doctor, trials = cli("doctor", *words), cli("eval", *words)
    assert (doctor.exit_code, trials.exit_code, len(arm.bus.log)) == (2, 2, 0), doctor.stdout
    (fault,) = [found for found in json.loads(doctor.stdout)["findings"] if not found["ok"]]
    assert json.loads(trials.stdout)["error"] == fault["message"]
    return f"{fault['message']} {fault['remedy']}"


@pytest.mark.parametrize("card", ["today's", "the first release's"])
def test_joints_are_matched_by_name_on_the_arm(card, arm, shuffled, tmp_path):
    policy = rig.demanding(GOAL[MIXED], shuffled, tmp_path / "policy")
    if card != "today's":
        rig.as_first_released(policy)
    rig.strict(arm)
    run(arm, policy)
    assert_reached(arm, GOAL)
    rollouts, demos = open_dataset("log/rollouts"), open_dataset(str(shuffled.with_name("data")))
    columns = read_columns(rollouts.episodes[0], [STATE, ACTION])
    np.testing.assert_allclose(columns[STATE][-1], GOAL[::-1], atol=3)
    np.testing.assert_allclose(columns[ACTION][-1], GOAL[MIXED], atol=0.01)
    assert [feature_names(rollouts, key) for key in columns] == [feature_names(demos, key) for key in columns]


def test_joints_and_objects_are_matched_by_name_in_the_simulator(shuffled, camera_policy, tmp_path):
    seen = []
    for name, goal, trained in (("plain", GOAL, camera_policy), ("mixed", GOAL[MIXED], shuffled)):
        result = topawr.evaluate("sim", 1, rig.demanding(goal, trained, tmp_path / name), time_limit=1)
        seen.append(read_columns(open_dataset(str(result.rollouts)).episodes[0], [STATE, ENVIRONMENT]))
    for key in (STATE, ENVIRONMENT):  # the two policies' speed limits differ a little
        np.testing.assert_allclose(seen[1][key][-1, ::-1], seen[0][key][-1], rtol=0.01)


def test_an_old_card_whose_demonstrations_are_gone_is_refused_if_its_state_does_not_fit(
    arm, shuffled, camera_policy, cli, tmp_path
):
    for name, goal, trained in (("plain", GOAL, camera_policy), ("mixed", GOAL[MIXED], shuffled)):
        rig.as_first_released(rig.demanding(goal, trained, tmp_path / name, root="gone"))
    assert "start with" in refusals(arm, "mixed", cli)
    assert topawr.doctor(arm.profile, policy="mixed", dataset=str(shuffled.with_name("data"))).ok
    assert topawr.doctor(arm.profile, policy="plain").ok


def without(*names):
    return lambda policy: [file.unlink() for name in names for file in policy.glob(name)]


def statistics(change):
    return lambda policy: rig.edit_statistics(policy, change)


def card(**changes):
    def edit(policy):
        (policy / "topawr.json").write_text(json.dumps(json.loads((policy / "topawr.json").read_text()) | changes))

    return edit


def no_steps(policy):
    file = policy / "policy_postprocessor.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"steps": []}))


DAMAGE = {
    "prefixed statistics": (
        statistics(lambda x: {f"so100.buffer.{key}": x[key] for key in x}),
        "only for so100.buffer.action",
    ),
    "none for the state": (
        statistics(lambda x: {key: x[key] for key in x if "state" not in key}),
        "no statistics for observation.state",
    ),
    "no unnormaliser": (no_steps, "far outside"),
    "another robot's statistics": (statistics(lambda x: x | {"action.mean": x["action.mean"].flip(0)}), "far outside"),
    "NaN": (statistics(lambda x: x | {"action.mean": x["action.mean"] * torch.nan}), "not numbers"),
    "no processors": (without("policy_p*"), "Cannot load"),
    "cut weights": (lambda policy: (policy / "model.safetensors").write_bytes(b"\0" * 99), "Cannot load"),
    "a state of loads": (card(input_names={STATE: [f"{joint}.load" for joint in JOINTS]}), "not the six joints"),
    "a joint named twice": (card(joint_names=[*KEYS[:5], KEYS[0]]), "not those of one SO-100"),
    "another zero": (card(start_pose=(START_POSE + 180).tolist()), "this arm's range"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_doctor_and_eval_refuse_the_same_checkpoints(damage, arm, camera_policy, cli, tmp_path):
    policy = rig.demanding(GOAL, camera_policy, tmp_path / "policy")
    DAMAGE[damage][0](policy)
    assert DAMAGE[damage][1] in refusals(arm, policy, cli)


def test_a_policy_that_stays_in_range_passes_with_a_warning_if_it_begins_unlike_a_demonstration(
    arm, camera_policy, tmp_path
):
    low, high = json.loads((checkpoint_folder(camera_policy) / "topawr.json").read_text())["action_range"]
    goals = {"near": GOAL, "far": [*GOAL[:1], high[1], *GOAL[2:]], "out": [low[0] - 45, *GOAL[1:]]}
    near, far, out = (
        topawr.doctor(rig.strict(arm), policy=rig.demanding(goal, camera_policy, tmp_path / name))
        for name, goal in goals.items()
    )
    assert (near.ok, far.ok, out.ok) == (True, True, False)
    assert ("begins with" in near.summary(), "begins with shoulder_lift" in far.summary()) == (False, True)
    assert f"shoulder_pan at {low[0] - 45:.0f}°" in out.summary()


def test_weights_that_were_overwritten_are_refused(state_policy, tmp_path):
    weights = checkpoint_folder(shutil.copytree(state_policy, tmp_path / "run")) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    with pytest.raises(TopawrError, match="has changed since it was saved"):
        topawr.evaluate("sim", 1, "run")


def test_train_says_before_it_starts_that_eval_would_refuse_a_real_recording_in_radians(shared_copy, capsys):
    result = train(shared_copy("datasets/so100_ball_v20"), "dataset.inputs=[observation.state,main]", "batch_size=1")
    notes = capsys.readouterr().err
    assert notes.index("`topawr eval` will refuse this policy") < notes.index("Policy: act")
    assert "motor_1" in notes
    assert result.next_command.startswith("topawr report")


def test_a_profile_states_the_joints_and_radians(arm, dataset, cli, capsys, tmp_path):
    def in_radians(key, names, values):
        motors = [f"motor_{n + 1}" for n in range(6)]
        return (names, values) if key == ENVIRONMENT else (motors, np.radians(values[:, MIXED]))

    as_real(rig.rewritten(dataset, in_radians))
    joints = ", ".join(JOINTS[n] for n in MIXED)
    (tmp_path / "named.yaml").write_text(f"repo_id: {dataset}\njoints: [{joints}]\n")
    (tmp_path / "mine.yaml").write_text(f"repo_id: {dataset}\njoints: [{joints.title()}]\nunits: Radians\n")
    stated = train("mine.yaml")
    assert stated.next_command.startswith("topawr eval --robot so100")
    assert "will refuse" not in capsys.readouterr().err

    # It can also be said afterwards.
    unstated = {"units": None, "stated_joints": None}
    policy = rig.demanding(np.radians(GOAL[MIXED]), stated.output_dir, tmp_path / "policy", **unstated)
    assert "`joints: [" in refusals(arm, policy, cli)
    assert "must be radians" in refusals(arm, policy, cli, "--dataset", "named.yaml", "--units", "degrees")
    jumpy = rig.demanding(np.radians(GOAL), stated.output_dir, tmp_path / "jumpy", units=None, top_speed=[45.0] * 6)
    assert "must be radians" in refusals(arm, jumpy, cli, "--units", "degrees")  # a real gripper's command may jump
    assert "recorded by another program" in run(arm, policy, "--dataset", "mine.yaml", "--no-record")
    assert_reached(arm, GOAL)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("joints: [shoulder_pan, gripper]", "six joints once"),
        (f"joints: [{', '.join(JOINTS[::-1])}]", "contradicts the names"),
        ("units: radians", "cannot be in radians"),
        ("units: degree", "Did you mean 'degrees'"),
    ],
)
def test_a_profile_that_cannot_be_true_is_refused(lines, message, recorded, tmp_path):
    (tmp_path / "mine.yaml").write_text(f"repo_id: {recorded}\n{lines}\n")
    with pytest.raises(TopawrError, match=message):
        train("mine.yaml")


@pytest.mark.parametrize(
    ("settings", "suggestion"),
    [
        (["dataset.units=degrees"], "eval --robot so100"),
        (["dataset.units=range"], "doctor --robot so100"),
        ([], "doctor --robot so100"),
        (["dataset.units=degrees", f"dataset.inputs=[{ENVIRONMENT}]"], "report"),
    ],
)
def test_train_suggests_only_what_will_not_be_refused(settings, suggestion, dataset):
    assert train(as_real(dataset), *settings).next_command.startswith(f"topawr {suggestion} ")
