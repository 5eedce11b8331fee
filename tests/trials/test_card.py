"""All that a card says comes from the frames, and the kinds of episode, that it describes."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topawr.commands.next_trials import trial_command
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, STATE, load_demos
from topawr.data.so_arm import JOINTS, ROLL, TWO_ARMS
from topawr.policies.card import describe, read_card
from topawr.sim.camera import KEY
from topawr.sim.world import START_POSE
from topawr.support.errors import TopawrError
from topawr.trials.robots.units import Conversion, require_so_arm

PAN, LIFT = 0, 1
FPS = 20


@pytest.fixture(scope="module")
def recording(recorded):
    dataset = open_dataset(str(recorded))
    return dataset, load_demos(dataset, dataset.episodes, [STATE, ACTION, KEY])[0]


@pytest.fixture(scope="module")
def plain(recording):
    return describe(*recording)


def changed(demos, change, keys=(STATE, ACTION)):
    """`change(values, number)` edits a copy of one episode's column."""
    copies = [replace(demo, columns={key: values.copy() for key, values in demo.columns.items()}) for demo in demos]
    for number, demo in enumerate(copies):
        for key in keys:
            change(demo.columns[key], number)
    return copies


def from_frames(demos, firsts):
    return [[((first, demo.episode.length),)] for demo, first in zip(demos, firsts, strict=True)]


@pytest.mark.parametrize("firsts", [[FPS] * 6, [0, *[FPS] * 5]], ids=["in all", "one was forgotten"])
def test_a_first_second_that_was_cut_sets_neither_the_start_nor_a_limit(firsts, recording, plain):
    def set_off(values, number):
        values[FPS:] = values[:-FPS].copy()
        values[:FPS] = values[0] + 60 * np.eye(6)[PAN]

    dataset, demos = recording
    demos, firsts = changed(demos, set_off) * 2, [*firsts, *[FPS] * 6]
    card = describe(dataset, demos, pieces=from_frames(demos, firsts))
    np.testing.assert_allclose(card.start_pose, START_POSE, atol=3)
    np.testing.assert_allclose(card.first_frame[STATE], START_POSE, atol=3)
    np.testing.assert_array_equal(card.views[KEY], demos[-1].footage[KEY].read([FPS])[0])
    assert (card.action_range[1][PAN] > 55) == (0 in firsts)


def test_a_piece_that_begins_in_the_middle_is_no_start_and_the_time_does_not_shrink(recording, plain):
    dataset, demos = recording
    card = describe(dataset, demos, pieces=from_frames(demos, [50, 50, 0, 50, 50, 50]))
    np.testing.assert_allclose(card.start_pose, demos[2].columns[STATE][0])
    assert card.seconds == plain.seconds


def test_removed_frames_and_the_step_over_them_set_no_limit(recording, plain):
    def crash(values, number):
        values[60:70, LIFT] += 70

    dataset, demos = recording
    pieces = [[((0, 60), (100, demo.episode.length))] for demo in demos]
    card, clean = (describe(dataset, given, pieces=pieces) for given in (changed(demos, crash), demos))
    for name in ("top_speed", "action_range"):
        np.testing.assert_allclose(getattr(card, name), getattr(clean, name), atol=6)
    assert card.lowest_poses == clean.lowest_poses
    assert (np.array(card.top_speed) < 1.1 * np.array(plain.top_speed)).all()


@pytest.mark.parametrize("frames", [slice(0, 1), slice(40, 41), slice(40, 42), slice(-1, None)])
def test_a_command_that_is_120_degrees_off_for_a_moment_sets_no_limit(frames, recording, plain):
    def glitch(values, number):
        values[frames, :2] += 120 * (number == 3)

    card = describe(recording[0], changed(recording[1], glitch, [ACTION]))
    np.testing.assert_allclose(card.action_range, plain.action_range, atol=0.5)
    np.testing.assert_allclose(card.top_speed, plain.top_speed, rtol=0.1)
    assert card.lowest_poses == plain.lowest_poses


def test_the_start_is_never_between_two_groups_of_starts(recording):
    def apart(values, number):
        values[:, PAN] += 40 if number % 2 else -40

    assert abs(describe(recording[0], changed(recording[1], apart)).start_pose[PAN]) == pytest.approx(40, abs=2)


def test_take_overs_are_no_starts_and_do_not_shorten_the_time_limit(dataset):
    (file,), info = dataset.glob("data/*/*.parquet"), json.loads((dataset / "meta/info.json").read_text())
    table = pq.read_table(file)
    pq.write_table(table.append_column("intervention", pa.array(table["episode_index"].to_numpy() >= 2)), file)
    info["features"]["intervention"] = {"dtype": "bool", "shape": [1], "names": None}
    (dataset / "meta/info.json").write_text(json.dumps(info))
    opened = open_dataset(str(dataset))
    demos, _ = load_demos(opened, opened.episodes, [STATE, ACTION])

    def elsewhere(values, number):
        values[:, PAN] += 30 * (number >= 2)

    card, alone = describe(opened, changed(demos, elsewhere)), describe(opened, demos[:2])
    assert (card.start_pose, card.seconds) == (alone.start_pose, alone.seconds)
    assert card.action_range[1][PAN] > alone.action_range[1][PAN] + 15


@pytest.mark.parametrize(("units", "half"), [("degrees", 180), (None, 100), ("radians", np.pi)])
@pytest.mark.parametrize("side", [1, -1])
def test_a_wrist_that_passes_180_degrees_is_named_starts_there_and_never_turns_round(
    units, half, side, recording, capsys, tmp_path
):
    def wrapping(values, number):
        degrees = 180 + side * (14 * np.sin(np.arange(len(values)) / 15) + [-3, 1, -3, 1, -3, 1][number])
        values *= half / 180
        values[:, ROLL] = ((degrees + 180) % 360 - 180) * half / 180

    dataset, demos = recording
    real = replace(dataset, info=dataset.info | {"robot_type": "so101_follower"})
    describe(real, changed(demos, wrapping), units=units).save(tmp_path)
    card = read_card(tmp_path)
    to_arm = Conversion.of(card, np.full(6, 180 / half))
    assert to_arm.state.to_degrees(card.start_pose)[ROLL] == pytest.approx(side * 179, abs=0.1)
    assert to_arm.action.to_degrees(card.top_speed)[ROLL] == pytest.approx(14 * FPS / 15, rel=0.05)
    goals = [to_arm.goal(np.full(6, side * angle * half / 180))[ROLL] for angle in (170, -175, 185, 20)]
    assert goals == pytest.approx([side * angle for angle in (170, 185, 185, 163)], abs=0.1)
    trial_command(real, demos[0], card)
    assert "wrist_roll passes from +180° to −180°" in " ".join(capsys.readouterr().err.split())


def test_a_wrist_that_sweeps_widely_or_is_false_for_a_frame_does_not_pass_180_degrees(recording):
    def sweeping(values, number):
        values[:, ROLL] = np.linspace(-175, 175, len(values))

    def false(values, number):
        values[:, ROLL] = np.where(np.arange(len(values)) == 30, -175, 175)

    assert [describe(recording[0], changed(recording[1], change)).wrapping for change in (sweeping, false)] == [[], []]


@pytest.mark.parametrize("spell", [str, str.upper, lambda joint: joint.replace("_", " ").title()])
def test_the_joints_names_need_no_pos_and_only_the_units_are_left_to_ask(spell, recording, plain):
    dataset, demos = recording
    names = [spell(joint) for joint in JOINTS]
    features = {key: dataset.features[key] | {"names": names} for key in (STATE, ACTION)}
    real = replace(dataset, info=dataset.info | {"robot_type": "so101", "features": dataset.features | features})
    card = describe(real, demos)
    require_so_arm(card, {STATE: 6}, 6)
    assert (card.units, card.recorded_names()[ACTION], bool(card.lowest_poses)) == (None, names, True)
    assert replace(card, joint_names=names[::-1]).joint_places()[1].tolist() == [5, 4, 3, 2, 1, 0]
    with pytest.raises(TopawrError, match="contradicts"):
        card.stating(None, JOINTS[::-1])


def test_two_arms_without_pos_may_have_the_old_zero_until_the_user_states_their_joints(plain):
    doubled = {"start_pose": plain.start_pose * 2, "top_speed": plain.top_speed * 2, "joint_names": TWO_ARMS.names}
    card = replace(plain, input_names={}, first_frame={}, action_range=None, lowest_poses={}, **doubled)
    with pytest.raises(TopawrError, match="list them as `joints`"):
        require_so_arm(card, {STATE: 12}, 12, TWO_ARMS)
    require_so_arm(card.stating(None, TWO_ARMS.names), {STATE: 12}, 12, TWO_ARMS)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"fps": 0}, "fps: Input should be greater than 0"),
        ({"start_pose": [float("nan")] * 6}, "start_pose.0: Input should be a finite number"),
        ({"top_speed": [1, 2]}, "differ in length"),
        ({"scene": "real"}, "scene: "),
        ({"unit": "range"}, "unit: Unexpected"),
        ({"wrapping": ["wrist"]}, "wrapping needs"),
    ],
)
def test_an_edited_card_that_cannot_be_true_names_its_key(wrong, words, plain, tmp_path):
    plain.save(tmp_path)
    (tmp_path / "topawr.json").write_text(json.dumps(json.loads((tmp_path / "topawr.json").read_text()) | wrong))
    with pytest.raises(TopawrError, match=words):
        read_card(tmp_path)
