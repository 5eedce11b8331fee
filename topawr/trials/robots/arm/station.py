"""Trials on an arm behind a serial port, real or virtual."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from topawr.data.demos import STATE, Observation
from topawr.data.so_arm import Pose
from topawr.hardware import cameras
from topawr.hardware.arms import Arms
from topawr.hardware.faults import Stop
from topawr.hardware.interrupts import Interrupts
from topawr.hardware.leader import Leader
from topawr.hardware.ticker import Ticker
from topawr.sim.remote import RemoteScene
from topawr.support.console import note, warn
from topawr.trials.judge import NOBODY
from topawr.trials.operator.operator import PEDAL, Operator, verdict_keys
from topawr.trials.robots.arm.preflight import Preflight
from topawr.trials.robots.arm.takeover import Leaders
from topawr.trials.robots.arm.view import View
from topawr.trials.robots.robot import Lineup
from topawr.trials.station import Station, Tick
from topawr.trials.trials import Ruling

_HOW_TO_TAKE_OVER = "To take over, hold the leader and press Space or the pedal. Press it again to hand back."


class ArmStation(Station):
    real_time = True
    operator: Operator

    def __init__(self, preflight: Preflight, lineup: Lineup, operator: Operator) -> None:
        checkup, rig, card = preflight.checkup, preflight.checkup.rig, lineup.card
        if checkup.rest_pose is None or preflight.units is None:
            raise ValueError("the checks did not pass")
        self.names = card.recorded_names()
        self.robot_type = rig.robot_type
        self.operator = operator
        self._card = card
        self._conditions = lineup.conditions
        self._units = preflight.units
        self._rest = checkup.rest_pose
        self._cameras = checkup.cameras
        speeds = rig.limits.speeds(self._units.action.to_degrees(card.top_speed))
        self._arm = Arms.of(checkup, speeds, self._units.floors(card, rig.limits.table_margin), card.fps)
        sides = zip(preflight.leaders.items(), rig.joints.sides, strict=False)
        self._leaders = Leaders([Leader(*found, rig.limits, card.fps, side) for found, side in sides])
        self._is_scripted = preflight.has_scripted_leader
        self._scene = RemoteScene(rig.scene) if rig.scene else None
        self._view = View(lineup.folder, {key: view for key, view in card.views.items() if key in self._cameras})
        self._interrupts = Interrupts()
        self._ticker = Ticker(card.fps)
        self._next_heat_warning = rig.limits.max_temperature
        # The key that ended the trial, if one did.
        self._ended_by = ""
        self._is_on = self._has_succeeded = self._script_leads = False

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        """However the block ends, the arm is parked and released, or left holding."""
        with self._interrupts, closing(self._leaders), closing(self._arm), ExitStack() as held:
            if self._scene:
                held.callback(self._scene.close)
            gc.freeze()  # a full collection of torch's and LeRobot's objects would stop control for ten ticks
            held.callback(gc.unfreeze)
            try:
                self._leaders.connect()
                self._arm.connect()
                self._is_on = True
                yield
            except BaseException as error:
                self._wind_down(error)
                raise
            self._wind_down(None)

    def prepare(self, position: int) -> None:
        note("Moving to the start pose.")
        self._arm.home(self._units.state.to_degrees(self._card.start_pose), self.watch)
        while self._leaders.catching_up:
            self._arm.move([], self.watch)
        if self._scene:
            self._scene.reset(self._conditions.seed, position, self._card.scene, self._card.area)
        if not self.operator.present:
            self._arm.move([], self.watch)  # lets the cameras catch up with the scene

    def starts(self, position: int, title: str, can_undo: bool) -> bool:
        if self.operator.present:
            check = f" Camera check: {self._view.page.absolute().as_uri()}" if self._view else ""
            setting = "The simulator has set up" if self._scene else "Set up"
            title = f"{title} {setting} starting position {position + 1}.{check}"
        # No verdict comes between two runs, so a countdown would start the next one despite their key.
        if self._conditions.judge == NOBODY and (self._ended_by == "q" or self.operator.has_pressed("q")):
            raise _quit()
        self.operator.cue(f"Set up position {position + 1}.")
        choice = self.operator.starts(title, can_undo, lambda: self._view.show(self.observe()))
        if choice == "quit":
            raise _quit()
        if choice == "start" and self.operator.present:
            pedal = f"{_HOW_TO_TAKE_OVER}\nAny other" if self._leaders else "Any"
            is_unasked = self._scene_judges or self._conditions.judge == NOBODY
            judging = "" if is_unasked else ": s as a success, f as a failure"
            note(f"Running. {pedal} key ends the trial{judging}. Ctrl-C parks {self._arm.joints.noun}.")
        return choice == "start"

    def observe(self) -> Observation:
        pose = self._sense()
        pictures = {key: cameras.read(key, camera) for key, camera in self._cameras.items()}
        return pictures | {STATE: self._units.state.from_degrees(pose).astype(np.float32)}

    def watch(self) -> None:
        if self._is_on:
            self._sense()

    def begin(self) -> None:
        self.operator.cue("Go.")
        self._ended_by, self._has_succeeded, self._script_leads = "", False, False
        self._ticker = Ticker(self._card.fps)

    def act(self, goal: Pose | None) -> Tick:
        if self.intervening:
            clamped = self._arm.command(self._leaders.lead(self._arm.goal))
        else:
            clamped = goal is not None and self._arm.command(self._units.goal(goal))
        missed = self._ticker.wait()
        self._heed_operator()
        self._heed_scene()
        return Tick(self._units.action.from_degrees(self._arm.goal), clamped, missed)

    def over(self) -> bool:
        return bool(self._ended_by) or self._has_succeeded

    def judge(self) -> Ruling | None:
        self.intervening = False
        self._arm.stop_pushing()
        self._leaders.follow_again()
        if self._ended_by == "r":
            return None
        if self._scene and self._scene_judges:  # it is never overruled
            return Ruling(*self._scene.outcome())
        if self._ended_by in (verdicts := verdict_keys(self._card.rubric)):
            return verdicts[self._ended_by]
        if "operator" in self._conditions.judge:
            return self.operator.ruling(self._card.rubric, self.watch)
        return Ruling(False)  # a model's opinion takes its place

    @property
    def _scene_judges(self) -> bool:
        return "scene" in self._conditions.judge

    def _heed_operator(self) -> None:
        key = self.operator.key()
        if self._leaders and key in PEDAL:
            self._hand_over(not self.intervening)
        else:
            self._ended_by = key

    def _heed_scene(self) -> None:
        """A virtual arm's scene says when the task is done, and when its scripted operator presses the pedal."""
        if not self._scene:
            return
        self._has_succeeded = self._scene_judges and self._scene.outcome()[0]
        if self._is_scripted and not self.over() and self._scene.operator_leads(self._card.fps) != self._script_leads:
            self._script_leads = not self._script_leads
            self._hand_over(self._script_leads)

    def _hand_over(self, to_operator: bool) -> None:
        if to_operator != self.intervening:
            self.intervening = to_operator
            note("The operator has taken over." if to_operator else "The policy is running again.")
            self.operator.cue("Your turn." if to_operator else "Policy.")

    def _sense(self) -> Pose:
        self._interrupts.check()
        self.operator.listen()
        pose = self._arm.sense()
        if not self.intervening:
            self._leaders.follow(self._arm.goal)
        return pose

    def _watch_parking(self) -> None:
        self._interrupts.check_while_parking()
        self._leaders.follow_if_able(self._arm.goal)

    def _watch_holding(self) -> None:
        """Nothing may move now, so heat can only be told: once for each degree."""
        self._interrupts.check_while_parking()
        joint, celsius = self._arm.hottest()
        if celsius >= self._next_heat_warning:
            self._next_heat_warning = celsius + 1
            warn(f"{joint} is at {celsius} °C. At 70 it lets go by itself: support the arm now.")

    def _wind_down(self, error: BaseException | None) -> None:
        self._is_on = False
        if not self._arm.engaged:
            return
        stop = error if isinstance(error, Stop) else None
        if stop and stop.response == "hold":
            self._hold(stop)
            return
        try:
            self._park(stop)
        except Stop as another:
            self._hold(another)
            if error is None:  # the trials were done, but the parking failed
                raise

    def _park(self, stop: Stop | None) -> None:
        note(f"{stop or ''} Parking {self._arm.joints.noun}. Ctrl-C now stops it where it is.".lstrip())
        self.operator.cue("Parking.")
        self._arm.park(self._rest, self._watch_parking)
        while self._leaders.catching_up:  # or it would be dropped on its way
            self._arm.move([], self._watch_parking)
        self._release()

    def _hold(self, stop: Stop) -> None:
        """Without a person to say so, the arm is never dropped. The next run takes it over as it is."""
        self._arm.stop_pushing()
        if self.intervening:  # the operator needs that hand for the follower now
            self._leaders.follow_if_able(self._arm.goal)
        warn(f"{stop} The arm is holding its position.")
        self.operator.cue("The arm has stopped.")
        held = f"{self._arm.joints.noun} {'and the leader' if self._leaders else 'with your hand'}"
        prompt = f"Support {held}, then: [Enter] release it  [q] leave it holding"
        with suppress(Stop):
            if self.operator.present and self.operator.choose(prompt, {"\n": True, "q": False}, self._watch_holding):
                self._release()
                return
        warn("Its torque is still on. Support it before you switch off the power.")

    def _release(self) -> None:
        if not self._arm.release():
            warn("A servo did not confirm its release. Support the arm and switch off the power.")
        self._leaders.release()


def _quit() -> Stop:
    return Stop("The operator quit.", "", "park", is_wanted=True)
