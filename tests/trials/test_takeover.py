"""Taking over with the leader arm, on two virtual serial ports. What happened is read from both buses' own logs."""

import shutil
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from lerobot.teleoperators.so_leader import SO101Leader, SO101LeaderConfig

import topawr
from tests import rig
from tests.hardware.test_two_arms import policy as two_arm_policy  # noqa: F401
from tests.hardware.test_two_arms import trained  # noqa: F401
from tests.person import Person
from topawr.data.dataset import open_dataset
from topawr.data.outcomes import known_outcomes
from topawr.data.so_arm import GRIPPER, KEYS, ROLL
from topawr.hardware import guard
from topawr.policies import planner
from topawr.sim import servos
from topawr.sim.server import VirtualArm
from topawr.sim.tasks import TASKS
from topawr.sim.world import REST_POSE, START_POSE
from topawr.support.errors import TopawrError
from topawr.trials.judge import Opinion
from topawr.trials.robots.arm.takeover import Blend

PAN = 0
RIGHT, LEFT = (START_POSE + np.array([pan, 0, 0, 0, 0, 0]) for pan in (70, -25))


@pytest.fixture
def arm(arm_with_leader):
    return arm_with_leader


@pytest.fixture
def person(arm, monkeypatch, capsys):
    return Person([arm], monkeypatch, capsys)


class Steady:
    """Takes the place of the network, which is slow to load. Each chunk is five seconds of the goal that it has now."""

    history, goal = 1, RIGHT

    def __init__(self, folder, device):
        pass

    def reset(self, seed):
        pass

    def plan(self, histories, task, overlap=None):
        return {seed: np.tile(self.goal, (5 * rig.FPS, 1)) for seed in histories}


@pytest.fixture
def run(arm, person, camera_policy, monkeypatch):
    monkeypatch.setattr(planner, "Checkpoint", Steady)
    # The scripted operator stays out of it, as if the leader were a real one.
    monkeypatch.setattr("topawr.trials.robots.arm.preflight.VIRTUAL_SUFFIX", "-none")

    def call(script, trials=1, **options):
        options = {"teleop_port": arm.leader.link, "record": False, "time_limit": 60, "yes": True} | options
        return person.during(lambda: topawr.evaluate(arm.profile, trials, camera_policy, out="log", **options), script)

    return call


def logged(key):
    return [trial[key] for trial in rig.trials(Path("log"))]


def recorded_column(key):
    files = sorted(Path("log/rollouts").glob("data/*/*.parquet"))
    return np.concatenate([pq.read_table(file)[key].to_pylist() for file in files])


def assert_nothing_jumped(arm, person):
    rig.assert_within_limits(arm)
    assert 0 < person.longest_leap <= rig.SPEED / rig.FPS + 0.2


def assert_both_parked(arm):
    rig.assert_parked(arm)
    assert not any(rig.torque(arm.leader))
    np.testing.assert_allclose(arm.leader.pose[:GRIPPER], REST_POSE[:GRIPPER], atol=1)


def test_a_scripted_operator_rescues_a_policy_over_two_serial_ports(arm, person, camera_policy, tmp_path):
    idle = rig.demanding(START_POSE, camera_policy, tmp_path / "idle")
    options = {"teleop_port": arm.leader.link, "judge": "scene", "yes": True, "countdown": 0.1, "round_index": 2}
    result = person.during(lambda: topawr.evaluate(arm.profile, 1, idle, out="log", **options), lambda _: iter(()))
    (trial,), (tally,) = rig.trials(Path("log")), result.policies
    assert (trial["outcome"], result.exit_status) == ("success", 0)
    assert (tally.successes, tally.score, tally.helped_trials) == (0, 0, 1)
    helped = recorded_column("intervention")
    assert not helped[: 4 * rig.FPS].any()  # the operator is late
    assert (helped.sum(), np.diff(helped, prepend=False)[helped].sum()) == (
        trial["intervention_ticks"],
        trial["interventions"],
    )
    assert set(recorded_column("round")) == {2}
    assert np.abs(np.diff(recorded_column("action"), axis=0)).max() <= rig.SPEED / rig.FPS + 1e-3
    assert_nothing_jumped(arm, person)
    assert_both_parked(arm)


def test_one_bouncing_pedal_starts_takes_over_and_hands_back(arm, person, run, monkeypatch):
    def bounce(person):
        person.press("b")
        yield from person.waits(0.15)
        person.press("b")
        yield from person.waits(1.2)

    def script(person):
        yield from person.sees("quit")
        yield from bounce(person)
        np.testing.assert_allclose(arm.leader.pose, RIGHT, atol=0.3)  # it has followed
        yield from bounce(person)
        assert not any(rig.torque(arm.leader))
        assert rig.goals(arm, PAN)[-1] == pytest.approx(RIGHT[PAN], abs=0.3)
        arm.leader.hand = LEFT
        yield from person.waits(1.5)
        assert rig.goals(arm, PAN)[-1] == pytest.approx(LEFT[PAN], abs=0.3)
        monkeypatch.setattr(Steady, "goal", START_POSE)
        sent = len(rig.goals(arm, PAN))
        yield from bounce(person)
        assert all(rig.torque(arm.leader))
        assert rig.goals(arm, PAN)[sent:].max() == pytest.approx(0, abs=0.2)  # the old chunk was dropped
        person.press("s")

    result = run(script, time_limit=3)  # the operator's 2.85 s are not counted
    assert (logged("outcome"), logged("interventions"), logged("intervention_ticks")) == (["success"], [1], [57])
    assert (result.policies[0].successes, logged("missed_ticks")) == (0, [0])
    assert_nothing_jumped(arm, person)
    assert_both_parked(arm)


def test_without_gears_it_is_let_go_and_the_follower_does_not_go_to_it(arm, person, run):
    arm.leader.geared = False

    def script(person):
        yield from person.sees("quit", then="\n")
        yield from person.waits(1.5)
        assert not any(rig.torque(arm.leader))
        person.press(" ")
        yield from person.waits(1.5)
        np.testing.assert_allclose([rig.goals(arm, joint)[-1] for joint in range(6)], RIGHT, atol=0.2)
        arm.leader.hand = REST_POSE + np.array([20, 0, 0, 0, 0, 0])
        yield from person.waits(1)
        assert rig.goals(arm, PAN)[-1] == pytest.approx(RIGHT[PAN] + 10, abs=0.3)
        person.press(" ")
        yield from person.waits(1)
        assert not any(rig.torque(arm.leader))
        person.press("f")

    assert run(script).exit_status == 0
    assert person.screen.count("does not follow") == 1
    rig.assert_within_limits(arm)


def test_the_blend_ends_with_the_leader():
    blend = Blend(np.array([30.0]), np.array([0.0]))
    assert [blend(np.array([pose], float))[0] for pose in (0, 20, 0, -30)] == [30, 40, 10, -30]


def torque_limits(leader):
    return [servo.word(servos.TORQUE_LIMIT) for servo in leader.bus.servos]


def test_no_motor_in_a_persons_hand_has_full_torque_and_a_finger_frees_the_trigger(arm, person, run, monkeypatch):
    monkeypatch.setattr(Steady, "goal", np.append(RIGHT[:GRIPPER], 70))
    arm.leader.bus.servos[0].set_word(servos.TORQUE_LIMIT, 200)  # the user's own
    strongest = np.zeros(6)

    def trial():
        yield from person.sees("quit", then="\n")
        yield from person.waits(1)
        assert arm.leader.pose[GRIPPER] == pytest.approx(70, abs=0.3)
        arm.leader.hand = RIGHT
        yield from person.waits(1.2)
        assert rig.torque(arm.leader) == [*[True] * 5, False]
        person.press("f")
        yield from person.waits(100)

    def script(person):
        for _ in trial():
            strongest[:] = np.maximum(strongest, np.multiply(torque_limits(arm.leader), rig.torque(arm.leader)))
            yield

    run(script)
    assert strongest.tolist() == [200, 500, 400, 300, 200, 75]
    assert torque_limits(arm.leader) == [200, *[1000] * 5]
    assert_both_parked(arm)


def test_a_wrist_that_is_led_past_180_degrees_turns_neither_arm_round(arm, person, run, monkeypatch):
    def turned(degrees):
        return START_POSE + degrees * np.eye(6)[ROLL]

    def script(person):
        yield from person.sees("quit", then="\n")
        yield from person.waits(1.5)
        person.press(" ")
        sent = len(rig.goals(arm, ROLL))
        for degrees in (200, 260, 200, 260, 150, 200):
            arm.leader.hand = turned(degrees)
            yield from person.waits(0.4)
        assert arm.leader.bus.servos[ROLL].word(servos.POSITION) < 300  # its encoder has passed its end
        assert rig.goals(arm, ROLL)[sent:].min() == pytest.approx(150, abs=0.3)
        arm.leader.hand = None
        person.press(" ")
        yield from person.waits(1.5)
        assert rig.torque(arm.leader) == [joint != ROLL for joint in range(6)]
        person.press("f")

    monkeypatch.setattr(Steady, "goal", turned(150))
    assert run(script).exit_status == 0
    assert arm.leader.pose[ROLL] == pytest.approx(200, abs=0.2)
    assert ("turned past 180°" in person.screen, "does not follow" in person.screen) == (True, False)


def alarm(bits, servo=2):
    return lambda device: device.bus.faults.alarms.update({servo: bits})


def heat(device):
    device.bus.servos[1].registers[servos.CELSIUS] = 66


def blocked(arm):
    arm.world.model.dof_frictionloss[PAN] = 1000


# Each with what the arm does, and a word of what the operator is told.
FAULTS = {
    "ctrl-c": (lambda arm, person: signal.raise_signal(signal.SIGINT), "parks", "Ctrl-C"),
    "sigterm": (lambda arm, person: signal.raise_signal(signal.SIGTERM), "parks", "SIGTERM"),
    "closed terminal": (lambda arm, person: person.hang_up(), "parks", "closed"),
    "dead camera": (lambda arm, person: setattr(arm, "camera_on", False), "parks", "camera"),
    "hot follower": (lambda arm, person: heat(arm), "parks", "66 °C"),
    "follower's voltage": (lambda arm, person: alarm(guard.VOLTAGE)(arm), "parks", "voltage"),
    "not a number": (lambda arm, person: setattr(Steady, "goal", RIGHT * np.nan), "parks", "not a number"),
    "hot leader": (lambda arm, person: heat(arm.leader), "parks", "leader arm: shoulder_lift is at 66"),
    "overloaded follower": (lambda arm, person: alarm(guard.OVERLOAD)(arm), "holds", "overloaded"),
    "blocked follower": (lambda arm, person: blocked(arm), "holds", "from its goal"),
    "follower's servo lost": (lambda arm, person: arm.bus.faults.mute.add(6), "holds", "A servo does not"),
    "follower unplugged": (lambda arm, person: arm.unplug(), "holds", "A servo does not"),
    "leader's servo lost": (lambda arm, person: arm.leader.bus.faults.mute.add(6), "holds", "leader arm does not"),
    "leader unplugged": (lambda arm, person: arm.leader.port.unplug(), "holds", "leader arm does not"),
    "leader's sensor": (lambda arm, person: alarm(guard.SENSOR)(arm.leader), "holds", "leader arm: shoulder_lift's"),
    "leader held fast": (lambda arm, person: setattr(arm.leader, "geared", False), "goes on", "does not follow"),
    "leader's packet lost": (lambda arm, person: setattr(arm.leader.bus.faults, "drop", 1), "goes on", ""),
    "leader's packet corrupt": (lambda arm, person: setattr(arm.leader.bus.faults, "corrupt", 1), "goes on", ""),
}


# One of each way to stop, for each arm.
AT_HAND_BACK = ("ctrl-c", "not a number", "overloaded follower", "hot leader", "leader unplugged", "leader held fast")


@pytest.mark.parametrize(
    ("fault", "moment"),
    [*((fault, "take-over") for fault in FAULTS), *((fault, "hand-back") for fault in AT_HAND_BACK)],
)
def test_a_fault_at_the_moment_of_hand_over(fault, moment, arm, person, run, monkeypatch):
    strike, response, words = FAULTS[fault]
    monkeypatch.setattr(Steady, "goal", RIGHT)

    def pedal(now):
        person.press(" ")
        if fault == "closed terminal":  # or the key is lost with it
            yield
        if now == moment:
            strike(arm, person)

    def trial():
        yield from person.sees("quit", then="\n")
        yield from person.waits(0.3)  # in the middle of a swing at the speed limit
        arm.leader.hand = LEFT
        yield from pedal("take-over")
        yield from person.waits(1.1)
        yield from pedal("hand-back")
        yield from person.waits(2)
        person.press("f")

    def script(person):
        for _ in trial():
            if "Parking" in person.screen or "holding its position" in person.screen:
                break
            yield
        arm.leader.hand = None
        yield from person.sees("leave it holding" if response == "holds" else "Outcome?")
        person.press("q" if response == "holds" else "f")

    result = run(script)
    assert words in person.screen
    assert (logged("outcome")[-1], logged("interventions")[-1]) == ("failure", 1)
    assert (result.stopped is None, result.policies[0].trials) == (response == "goes on", 1)
    assert_nothing_jumped(arm, person)
    if response == "holds":
        rig.assert_holding(arm)
    elif fault == "leader held fast":
        rig.assert_parked(arm)
    else:
        assert_both_parked(arm)


def test_a_held_pair_is_taken_up_by_the_next_run_without_a_drop_and_released_together(arm, run):
    def script(answer):
        def steps(person):
            yield from person.sees("quit", then="\n")
            yield from person.waits(0.5)
            arm.bus.faults.alarms[2] = guard.SENSOR
            yield from person.sees("Support the arm and the leader")
            assert all(rig.torque(arm) + rig.torque(arm.leader))
            arm.bus.faults.alarms.clear()
            if answer == "q":  # the first run began with a leader that lay still, and could set it up
                arm.leader.bus.log.clear()
            assert (servos.TORQUE, 0) not in [(write.register, write.value) for write in arm.leader.bus.log]
            yield from person.waits(1)
            person.press(answer)

        return steps

    run(script("q"))
    assert max(torque_limits(arm.leader)) == 500
    run(script("\n"))
    assert (logged("outcome"), torque_limits(arm.leader)) == (["repeat", "repeat"], [1000] * 6)
    assert not any(rig.torque(arm) + rig.torque(arm.leader))


def test_two_arms_are_each_led_by_their_own_leader(arm, two_arm_policy, monkeypatch, capsys, tmp_path):  # noqa: F811
    monkeypatch.setattr(planner, "Checkpoint", Steady)
    monkeypatch.setattr(Steady, "goal", np.tile(START_POSE, 2))

    def script(person):
        yield from person.sees("quit", then="\n")
        arm.leader.hand, other.leader.hand = LEFT, RIGHT
        person.press(" ")
        yield from person.waits(1.5)
        assert [rig.goals(side, PAN)[-1] for side in (arm, other)] == pytest.approx([LEFT[PAN], RIGHT[PAN]], abs=0.3)
        other.leader.port.unplug()
        yield from person.sees("The right leader arm does not answer")
        yield from person.sees("leave it holding", then="q")

    with VirtualArm(TASKS["pick_cube"], tmp_path / "other", with_leader=True) as other:
        other.camera_fps = 10
        ports = {"port": f"{arm.link},{other.link}", "teleop_port": f"{arm.leader.link},{other.leader.link}"}
        run = partial(topawr.evaluate, "bi_so_follower", 1, two_arm_policy, yes=True, record=False, **ports)
        assert Person([arm, other], monkeypatch, capsys).during(run, script).policies[0].helped_trials == 1
        for side in (arm, other):
            rig.assert_holding(side)
            rig.assert_within_limits(side)


def test_a_real_port_needs_a_leaders_calibration_from_lerobot(arm, camera_policy, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "Checkpoint", Steady)
    monkeypatch.setattr("topawr.trials.robots.arm.preflight.VIRTUAL_SUFFIX", "-none")

    def refusal(port, robot=arm.profile):
        with pytest.raises(TopawrError) as raised:
            topawr.evaluate(robot, policy=camera_policy, teleop_port=port, yes=True)
        return str(raised.value)

    real = tmp_path / "ttyACM1"
    real.symlink_to(arm.leader.link.resolve())
    assert "port of another arm" in refusal(arm.link)
    assert "Leader arm: Cannot open" in refusal(tmp_path / "none")
    assert "is for an arm" in refusal(real, "sim")
    arm.leader.bus.servos[2].registers[servos.VOLTS] = 20
    assert "Leader arm: elbow_flex gets 2.0 V" in refusal(arm.leader.link)
    arm.leader.bus.servos[2].registers[servos.VOLTS] = 50
    assert "lerobot-calibrate --teleop.type" in refusal(real)
    folder = tmp_path / "lerobot/calibration/teleoperators/so_leader"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(arm.leader.calibration_file, folder / "mine.json")
    assert "no terminal in which to press" in refusal(real)  # the last check of all
    assert not arm.bus.log
    assert not arm.leader.bus.log

    stock = SO101Leader(SO101LeaderConfig(port=str(real), id="mine", calibration_dir=folder))
    with stock:
        np.testing.assert_allclose([stock.get_action()[key] for key in KEYS], REST_POSE, atol=0.2)


def test_a_countdown_one_key_verdicts_and_undo(run, person):
    def script(person):
        yield from person.sees("starts in 2 s")
        began = person.now
        yield from person.sees("Running")
        assert person.now - began == pytest.approx(2, abs=0.15)
        yield from person.waits(0.2)
        person.press("s")
        yield from person.sees("That was a success", then="u")  # while the arm goes home
        yield from person.sees("Outcome?", then="2")
        yield from person.sees("Trial 2 of 2", then="p")
        yield from person.waits(3)
        yield from person.sees("[Enter] start", then="\n")
        yield from person.waits(0.3)
        person.press("s")
        yield from person.sees("That was the last trial", then="u")
        yield from person.sees("Outcome?", then="r")

    def again(person):
        yield from person.sees("Trial 2 of 2")
        yield from person.sees("Running")
        yield from person.waits(0.2)
        person.press("f")
        yield from person.sees("That was the last trial", then="u")
        yield from person.sees("Outcome?", then="s")

    options = {"teleop_port": None, "trials": 2, "countdown": 2, "record": True}
    assert run(script, **options).skipped == [2]
    assert person.screen.count("Outcome?") == 2
    (tally,) = run(again, **options).policies
    assert (tally.trials, tally.successes, tally.score, tally.repeats) == (2, 1, 1.5, 1)
    assert known_outcomes(open_dataset("log/rollouts")) == {0: 0.5, 1: 0, 2: 1}


def test_a_model_judges_alone_until_it_is_unsure_and_the_cues_are_spoken(run, person, monkeypatch, tmp_path):
    class Judge:
        cameras, answers = (), iter([Opinion(True, True), Opinion(True, False)])
        watch = staticmethod(lambda tick, observation: None)
        opinion = staticmethod(lambda ended_early: next(Judge.answers))

    spoken = []
    monkeypatch.setattr("topawr.commands.evaluate.load_judge", lambda *_: Judge)
    monkeypatch.setattr("topawr.trials.operator.cues.shutil.which", lambda name: name)
    monkeypatch.setattr("lerobot.utils.utils.say", spoken.append)

    def script(person):
        yield from person.sees("The judge is unsure")
        yield from person.sees("Outcome?", then="f")

    result = run(script, 2, teleop_port=None, judge="fitted", countdown=1.5, time_limit=0.2, cues="speech")
    assert (logged("outcome"), logged("vlm_success")) == (["success", "failure"], [True, None])
    assert "The operator judged 1 of them" in result.summary()
    assert " ".join(spoken) == (
        "Set up position 1. 1 Go. Success. Set up position 2. 1 Go. Success or failure? Failure. Parking."
    )
