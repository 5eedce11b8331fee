"""Trials on an arm behind a serial port, real or virtual."""

import gc
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from topawr.data.demos import STATE, Observation
from topawr.data.so_arm import Pose
from topawr.hardware import cameras
from topawr.hardware.arms import Arms
from topawr.hardware.calibration import Calibration
from topawr.hardware.checkup import Checkup
from topawr.hardware.faults import Stop, interrupted
from topawr.hardware.interrupts import Interrupts
from topawr.hardware.leader import Leader
from topawr.hardware.leader_check import VIRTUAL_SUFFIX
from topawr.hardware.ticker import Ticker
from topawr.policies.card import Card
from topawr.sim.remote import RemoteScene
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.trials.stations.operator import PEDAL, Operator, verdict_keys
from topawr.trials.stations.station import Outcome
from topawr.trials.stations.takeover import Leaders
from topawr.trials.stations.units import Conversion
from topawr.trials.stations.view import View

_HOW_TO_TAKE_OVER = "To take over, hold the leader and press Space or the pedal. Press it again to hand back."


class ArmStation:
    """A context manager: however its block ends, the arm is parked and released, or left holding."""

    def __init__(
        self,
        checkup: Checkup,
        card: Card,
        units: Conversion,
        operator: Operator,
        judge: str,
        seed: int,
        folder: Path,
        leaders: Mapping[str, Calibration] | None = None,
    ) -> None:
        """`leaders` holds the calibration of each leader arm, by its port."""
        if checkup.rest_pose is None:
            raise ValueError("the checkup did not pass")
        rig, leaders = checkup.rig, leaders or {}
        self.period = 1 / card.fps
        self.names = card.recorded_names()
        self.robot_type = rig.robot_type
        self.operator = operator
        self._arm = Arms.of(checkup, rig.limits.speeds(units.action.to_degrees(card.top_speed)), card.fps)
        sides = zip(leaders.items(), rig.joints.sides, strict=False)
        self._leaders = Leaders([Leader(*found, rig.limits, card.fps, side) for found, side in sides])
        self._next_warning = rig.limits.max_temperature
        self._rest = checkup.rest_pose
        self._cameras = checkup.cameras
        self._card = card
        self._units = units
        self._judges = judge.split("+")
        self._scene = RemoteScene(rig.scene) if rig.scene else None
        # A virtual arm's own leader is in the hand of a script. Any other leader is in a person's.
        own_leader = Path(f"{checkup.port}{VIRTUAL_SUFFIX}").resolve()
        self._is_scripted = bool(rig.scene) and [Path(port).resolve() for port in leaders] == [own_leader]
        if leaders and not (operator.present or self._is_scripted):
            raise TopawrError(
                "There is no terminal in which to press the key that takes over.",
                "Run it in a terminal, or leave out --teleop-port.",
            )
        self._seed = seed
        self._view = View(folder, {key: view for key, view in card.views.items() if key in self._cameras})
        self._has_view = bool(card.views.keys() & self._cameras.keys())
        self._interrupts = Interrupts()
        self._ticker = Ticker(card.fps)
        self._verdicts = verdict_keys(card.rubric)
        # The key that ended the trial, if one did.
        self.ended_by = ""
        self.intervening = self._script_leads = False

    def __enter__(self) -> "ArmStation":
        self._interrupts.__enter__()
        gc.freeze()  # a full collection of torch's and LeRobot's objects would stop control for ten ticks
        try:
            self._leaders.connect()
            self._arm.connect()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._arm.engaged:
                self._wind_down(error)
        finally:
            gc.unfreeze()
            self._arm.close()
            self._leaders.close()
            self._interrupts.__exit__()
            if self._scene:
                self._scene.close()

    def prepare(self, position: int, title: str) -> None:
        note("Moving to the start pose.")
        self._arm.home(self._units.state.to_degrees(self._card.start_pose), self._watch)
        while self._leaders.catching_up:
            self._arm.move([], self._watch)
        if self._scene:
            self._scene.reset(self._seed, position, self._card.scene, self._card.area)
        if not self.operator.present:
            self._arm.move([], self._watch)  # lets the cameras catch up with the scene

    def starts(self, position: int, title: str, can_undo: bool) -> bool:
        """Waits for the operator. False if they want to undo the last verdict first."""
        if self.operator.present:
            check = f" Camera check: {self._view.page.absolute().as_uri()}" if self._has_view else ""
            setting = "The simulator has set up" if self._scene else "Set up"
            title = f"{title} {setting} starting position {position + 1}.{check}"
        self.operator.cue(f"Set up position {position + 1}.")
        choice = self.operator.starts(title, can_undo, lambda: self._view.show(self.observe()))
        if choice == "quit":
            raise interrupted("The operator quit.")
        if choice == "start" and self.operator.present:
            pedal = f"{_HOW_TO_TAKE_OVER}\nAny other" if self._leaders else "Any"
            judging = "" if "scene" in self._judges else ": s as a success, f as a failure"
            note(f"Running. {pedal} key ends the trial{judging}. Ctrl-C parks {self._arm.joints.noun}.")
        return choice == "start"

    def observe(self) -> Observation:
        pose = self._watch()
        pictures = {key: cameras.read(key, camera) for key, camera in self._cameras.items()}
        return pictures | {STATE: self._units.state.from_degrees(pose).astype(np.float32)}

    def wait(self, seconds: float) -> None:
        """Do nothing for a moment, but keep watch."""
        self._watch()
        time.sleep(seconds)

    def begin(self) -> None:
        """Start the trial's clock."""
        self.operator.cue("Go.")
        self.ended_by, self._script_leads = "", False
        self._ticker = Ticker(self._card.fps)

    def act(self, goal: Pose | None) -> tuple[Pose, bool, int]:
        """While the operator has taken over, the leader's goal takes the place of `goal`."""
        if self.intervening:
            clamped = self._arm.command(self._leaders.lead(self._arm.goal))
        else:
            clamped = goal is not None and self._arm.command(self._units.action.to_degrees(goal))
        return self._units.action.from_degrees(self._arm.goal), clamped, self._ticker.wait()

    def over(self) -> bool:
        """It also reads the pedal, and sets `intervening` for the next tick."""
        key = self.operator.key()
        if self._leaders and key in PEDAL:
            self._hand_over(not self.intervening)
        elif key:
            self.ended_by = key
            return True
        if self._scene and "scene" in self._judges and self._scene.outcome()[0]:
            return True
        if self._scene and self._is_scripted and self._scene.operator_leads(self._card.fps) != self._script_leads:
            self._script_leads = not self._script_leads
            self._hand_over(self._script_leads)
        return False

    @property
    def judged_by_key(self) -> bool:
        """Whether the key that ended the trial also gave its outcome. The scene is never overruled."""
        return self.ended_by == "r" or (self.ended_by in self._verdicts and "scene" not in self._judges)

    def judge(self) -> Outcome | None:
        self.intervening = False
        self._arm.stop_pushing()
        self._leaders.follow_again()
        if self.judged_by_key:
            return self._verdicts[self.ended_by]
        if "scene" in self._judges and self._scene:
            return Outcome(*self._scene.outcome())
        if "operator" in self._judges:
            return self.ask()
        return Outcome(False)  # a model's opinion takes its place

    def ask(self) -> Outcome | None:
        """The operator's verdict. None asks for a redo."""
        return self.operator.outcome(self._card.rubric, self._watch)

    def _hand_over(self, to_operator: bool) -> None:
        if to_operator != self.intervening:
            self.intervening = to_operator
            note("The operator has taken over." if to_operator else "The policy is running again.")
            self.operator.cue("Your turn." if to_operator else "Policy.")

    def _watch(self) -> Pose:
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
        if celsius >= self._next_warning:
            self._next_warning = celsius + 1
            warn(f"{joint} is at {celsius} °C. At 70 it lets go by itself: support the arm now.")

    def _wind_down(self, error: BaseException | None) -> None:
        stop, noun = error if isinstance(error, Stop) else None, self._arm.joints.noun
        if stop is None or stop.response == "park":
            note(f"{stop or ''} Parking {noun}. Ctrl-C now stops it where it is.".lstrip())
            self.operator.cue("Parking.")
            try:
                self._arm.park(self._rest, self._watch_parking)
                while self._leaders.catching_up:  # or it would be dropped on its way
                    self._arm.move([], self._watch_parking)
            except Stop as another:
                stop = another
            else:
                self._release()
                return
        self._arm.stop_pushing()
        if self.intervening:  # the operator needs that hand for the follower now
            self._leaders.follow_if_able(self._arm.goal)
        warn(f"{stop} The arm is holding its position.")
        self.operator.cue("The arm has stopped.")
        # Without a person to say so, it is never dropped. The next run takes it over as it is.
        supported = False
        with suppress(Stop):
            held = f"{noun} and the leader" if self._leaders else f"{noun} with your hand"
            prompt = f"Support {held}, then: [Enter] release it  [q] leave it holding"
            choices = {"\n": True, "q": False}
            supported = self.operator.present and self.operator.choose(prompt, choices, self._watch_holding)
        if supported:
            self._release()
        else:
            warn("Its torque is still on. Support it before you switch off the power.")
        if error is None:  # the trials were done, but the parking failed
            raise stop

    def _release(self) -> None:
        if not self._arm.release():
            warn("A servo did not confirm its release. Support the arm and switch off the power.")
        self._leaders.release()
