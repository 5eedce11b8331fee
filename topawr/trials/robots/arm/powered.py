"""An arm from the moment that its motors are switched on until it is parked, or left holding."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from topawr.data.demos import STATE, Observation
from topawr.data.so_arm import Pose
from topawr.hardware import cameras
from topawr.hardware.arms import Arms
from topawr.hardware.checkup import Checkup
from topawr.hardware.faults import Stop
from topawr.hardware.interrupts import Interrupts
from topawr.sim.remote import RemoteScene
from topawr.support.console import note, warn
from topawr.trials.operator.operator import Operator
from topawr.trials.robots.arm.takeover import Leaders
from topawr.trials.robots.units import Conversion


class PoweredArm:
    operator: Operator
    # Whether the leaders are in a person's hand.
    intervening = False

    def __init__(self, checkup: Checkup, arm: Arms, units: Conversion, operator: Operator, leaders: Leaders) -> None:
        """The `leaders` follow the arm by their own motors."""
        if checkup.rest_pose is None:
            raise ValueError("the checks did not pass")
        self.robot_type = checkup.rig.robot_type
        self.operator = operator
        self._arm = arm
        self._units = units
        self._leaders = leaders
        self._rest = checkup.rest_pose
        self._cameras = checkup.cameras
        self._scene = RemoteScene(checkup.rig.scene) if checkup.rig.scene else None
        self._interrupts = Interrupts()
        self._next_heat_warning = checkup.rig.limits.max_temperature
        self._is_on = False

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

    def observe(self) -> Observation:
        pose = self._sense()
        pictures = {key: cameras.read(key, camera) for key, camera in self._cameras.items()}
        return pictures | {STATE: self._units.state.from_degrees(pose).astype(np.float32)}

    def watch(self) -> None:
        if self._is_on:
            self._sense()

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
