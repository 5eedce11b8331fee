"""`topawr record` on a virtual arm and its leader, over their serial ports, and in the simulator."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

import topawr
from tests import rig
from tests.child import Command
from tests.person import Person
from topawr.data.dataset import open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, load_demos, read_columns
from topawr.data.provenance import read_provenance
from topawr.data.so_arm import KEYS
from topawr.demonstrating import alerts
from topawr.demonstrating.rigs import new_card
from topawr.hardware.recorder import Recorder
from topawr.policies.card import describe
from topawr.sim.world import REST_POSE, START_POSE
from topawr.support.errors import TopawrError
from topawr.trials.attempt import Moment
from topawr.trials.operator.operator import Operator
from topawr.trials.robots.simulator import Simulator
from topawr.trials.robots.units import Conversion

PAN = 0
FRONT = "observation.images.front"


def turned(pan):
    return START_POSE + np.array([pan, 0, 0, 0, 0, 0])


@pytest.fixture
def arm(arm_with_leader):
    return arm_with_leader


@pytest.fixture
def person(arm, monkeypatch, capsys):
    return Person([arm], monkeypatch, capsys)


@pytest.fixture
def by_hand(arm, person, monkeypatch):
    """The scripted operator stays out of it, as if the leader were a real one."""
    monkeypatch.setattr("topawr.trials.robots.arm.preflight.VIRTUAL_SUFFIX", "-none")

    def call(script, episodes=1, out="demos", **options):
        options = {"teleop_port": arm.leader.link, "yes": True, "task": "Wave."} | options
        return person.during(lambda: topawr.record(arm.profile, episodes, out, **options), script)

    return call


def take(person, arm, pan, end=" "):
    arm.leader.hand = START_POSE
    yield from person.waits(1.2)
    yield from person.sees("[q] quit", "\n")
    yield from person.sees("Recording.")
    arm.leader.hand = turned(pan)
    yield from person.waits(1.2)
    person.press(end)
    yield from person.waits(0.1)


def last_pans(root):
    return [round(float(read_columns(x, [ACTION])[ACTION][-1, PAN])) for x in open_dataset(str(root)).episodes]


def test_takes_are_kept_thrown_away_redone_and_continued(arm, person, by_hand):
    def script(person):
        yield from take(person, arm, 10)
        yield from take(person, arm, 20, "r")
        yield from take(person, arm, 30)
        yield from person.sees("[r] redo it", "r")
        yield from take(person, arm, 40)
        yield from person.sees("[r] redo it", "\n")

    result = by_hand(script, 2)
    assert (result.episodes, result.redone, result.exit_status) == (2, 2, 0)
    assert last_pans("demos") == [10, 40]
    rig.assert_within_limits(arm)
    rig.assert_parked(arm)
    parking = rig.goals(arm, 1)[np.flatnonzero(rig.goals(arm, PAN) > 39)[-1] :]
    assert parking[2] < START_POSE[1] - 1  # straight to its rest pose, and not back through the take
    assert person.longest_leap == 0  # the leader's motors were never on

    def more(person):
        yield from take(person, arm, -10)
        yield from person.sees("[r] redo the last take  [q] quit", "r")
        yield from take(person, arm, -20, "q")

    result = by_hand(more, 3, task=None)
    assert (result.episodes, result.total_episodes, result.exit_status) == (1, 3, 3)
    assert "--episodes 2 --out demos" in result.next_command
    assert last_pans("demos") == [10, 40, -20]
    stock = LeRobotDataset("a/b", root="demos", video_backend="pyav")
    assert (stock.num_episodes, stock[len(stock) - 1]["task"], stock[0][FRONT].shape) == (3, "Wave.", (3, 120, 160))
    assert len(list(Path("demos/videos").rglob("*.mp4"))) == 3 * 2

    dataset = open_dataset("demos")
    card = describe(dataset, load_demos(dataset, dataset.episodes, [STATE, ACTION])[0])
    assert (card.units, card.calibrations) == ("degrees", [json.loads(arm.calibration_file.read_text())])


def test_the_follower_comes_slowly_to_a_leader_that_is_elsewhere_and_says_so(arm, person, by_hand):
    rig.brisk(arm, limits={"slow_speed": 30})
    arm.leader.pose = REST_POSE + np.array([60, 0, 0, 0, 0, 0])
    arm.leader.advance(0)

    def script(person):
        yield from person.sees("[q] quit", "q")

    assert by_hand(script).episodes == 0
    pans = rig.goals(arm, PAN)
    assert pans.max() == pytest.approx(60, abs=0.2)
    assert (pans > 59).argmax() >= 2 * rig.FPS - 2
    assert "differ by 60 degrees at shoulder_pan" in " ".join(person.screen.split())
    assert by_hand(script).total_episodes == 0  # the empty folder is no obstacle


def test_a_kill_in_the_middle_of_a_take_loses_only_that_take(arm):
    words = "record", "--robot", arm.profile, "--teleop-port", arm.leader.link, "--out", "demos", "--yes", "--json"
    with Command(*words, "--episodes", 3, "--time-limit", 2, arm=arm) as command:
        command.until(lambda: len(list(Path("demos/videos").rglob("file-001.mp4"))) == 2)
        command.signal(signal.SIGKILL)
    assert LeRobotDataset("a/b", root="demos", video_backend="pyav").num_episodes == 1
    with Command(*words, "--episodes", 1, "--time-limit", 1, arm=arm) as command:
        assert command.wait() == 0, command.errors
    assert [episode.length for episode in open_dataset("demos").episodes] == [40, 20]
    assert all(len(episode.footage(FRONT)) for episode in open_dataset("demos").episodes)


def test_a_recording_by_lerobot_itself_is_continued_in_its_own_codec(arm, by_hand):
    features = {key: {"dtype": "float32", "shape": (6,), "names": list(KEYS)} for key in (ACTION, STATE)}
    features[FRONT] = {"dtype": "video", "shape": (120, 160, 3), "names": ["height", "width", "channels"]}
    stock = LeRobotDataset.create("a/b", 20, features, root="theirs", robot_type="so_follower")
    for tick in range(8):
        pose = turned(5 * tick).astype(np.float32)
        stock.add_frame({ACTION: pose, STATE: pose, FRONT: arm.eye.render(arm.world.data), "task": "Wave."})
    stock.save_episode()
    stock.finalize()
    before = {file: file.read_bytes() for file in Path("theirs").glob("[dv]*/**/file-*")}

    def script(person):
        yield from person.sees("In which units", "d")
        yield from take(person, arm, -30, "q")

    assert by_hand(script, out="theirs").total_episodes == 2
    assert len(before) == 2
    assert all(file.read_bytes() == content for file, content in before.items())
    stock = LeRobotDataset("a/b", root="theirs", video_backend="pyav")
    assert round(stock[len(stock) - 1][ACTION][PAN].item()) == -30
    assert all(b"av01" in file.read_bytes() for file in Path("theirs/videos").rglob("*.mp4"))
    assert read_provenance(Path("theirs")).units == "degrees"


def test_the_scripted_operator_puts_the_cube_where_the_trials_failed(dataset):
    topawr.relabel(dataset, reward="fitted", check=False)
    policy = topawr.train("awr_sim_fast", steps=1, allow_clock=True).output_dir
    topawr.evaluate("sim", 2, policy, time_limit=0.5, out="trials")
    assert topawr.record("sim", 2, "more", where="trials").episodes == 2
    result = topawr.record("sim", out="more", where="trials", scripted_operator=True)
    assert (result.episodes, result.total_episodes) == (4, 6)

    def cubes(root):
        return np.array([read_columns(x, [ENVIRONMENT])[ENVIRONMENT][0, :2] for x in open_dataset(root).episodes])

    misses = np.linalg.norm(cubes("more") - cubes("trials/rollouts").repeat(3, axis=0), axis=1).reshape(2, 3)
    assert misses[:, 0].max() < 0.005
    assert 0.001 < misses[:, 1:].mean() < 0.02
    with pytest.raises(TopawrError, match="has its demonstrations already"):
        topawr.record("sim", out="more", where="trials")
    assert "dataset.extra=[more]" in topawr.relabel("more").next_command


def test_a_take_that_cannot_be_saved_stops_the_recording_and_keeps_the_rest(dataset, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "save", full)
        result = topawr.record("sim", 2, dataset)
    assert (result.episodes, result.total_episodes, result.exit_status) == (0, 6, 3)
    assert topawr.record("sim", 1, dataset).total_episodes == 7


@pytest.mark.parametrize(
    ("robot", "options", "message"),
    [
        ("so101", {}, "needs --task"),
        ("so101", {"task": "Wave."}, "needs the leader arm"),
        ("so101", {"task": " "}, "--task is empty"),
        ("env:pusht", {}, "Nobody can lead"),
        ("sim", {"episodes": 0}, "out of range"),
        ("sim", {"task": "juggle"}, "pick_cube"),
        ("sim", {"where": "nowhere"}, "holds no plan.json"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(robot, options, message):
    with pytest.raises(TopawrError, match=message):
        topawr.record(robot, out="demos", **options)
    assert not Path("demos").exists()


def test_a_folder_that_it_cannot_continue_stays_as_it_is(shared_copy, dataset):
    Path("notes").mkdir()
    Path("notes/todo.txt").write_text("x")
    old = shared_copy("datasets/so101_chess_v21")
    rollouts = shutil.copytree(dataset, "rollouts")
    info = json.loads((dataset / "meta/info.json").read_text())
    info["features"]["intervention"] = {"dtype": "bool", "shape": [1], "names": None}
    Path(rollouts, "meta/info.json").write_text(json.dumps(info))
    for out, options, message in (
        ("notes", {}, "not an empty folder"),
        (old, {}, "not v3.0"),
        (rollouts, {}, "gives no intervention"),
        (dataset, {"fps": 30}, "20 frames a second, not 30"),
    ):
        before = sorted(Path(out).rglob("*"))
        with pytest.raises(TopawrError, match=message):
            topawr.record("sim", 1, out, **options)
        assert sorted(Path(out).rglob("*")) == before


def told(columns, fps, monkeypatch, picture=lambda tick: tick, ticks=lambda frame: frame, beyond=0):
    warnings = []
    monkeypatch.setattr(alerts, "warn", warnings.append)
    card = new_card(Simulator("sim", None, None), "x", None, fps)
    watching = alerts.Alerts(card, Conversion.of(card, np.ones(6)), Operator(False))
    for frame, (state, action) in enumerate(zip(columns[STATE], columns[ACTION], strict=True)):
        seen = {STATE: state, FRONT: np.full((8, 8, 3), picture(frame) % 256, np.uint8)}
        watching.see(Moment(ticks(frame), seen, action, False), action + beyond)
    return warnings


def test_real_demonstrations_raise_no_alert_and_each_planted_fault_raises_its_own(shared, monkeypatch):
    dataset = open_dataset(str(shared / "datasets/so100_ball_v20"))
    in_radians, fps = [read_columns(episode, [STATE, ACTION]) for episode in dataset.episodes], round(dataset.fps)
    every = [{key: np.degrees(values) for key, values in columns.items()} for columns in in_radians]
    assert not any(told(columns, fps, monkeypatch) for columns in every)
    for columns in every[:3]:
        offset = columns | {STATE: columns[STATE] + np.array([0, 0, 12, 0, 0, 0])}
        faults = {
            "elbow_flex stays 1": told(offset, fps, monkeypatch),
            "'front' is frozen": told(columns, fps, monkeypatch, picture=lambda frame: min(frame, fps)),
            "'front' drops": told(columns, fps, monkeypatch, picture=lambda frame: frame // 2),
            "shoulder_pan is held back": told(columns, fps, monkeypatch, beyond=turned(9) - START_POSE),
            "computer drops": told(columns, fps, monkeypatch, ticks=lambda frame: frame + frame // 3),
        }
        assert {text: [text in warning for warning in warnings] for text, warnings in faults.items()} == {
            text: [True] for text in faults
        }
