"""One arm or two, driven as one robot. Two arms move, stop and let go together."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from topawr.data.so_arm import Joints, Pose, on_side
from topawr.hardware.arm import SAME_PLACE, GuardedArm
from topawr.hardware.checkup import Checkup
from topawr.hardware.faults import Stop, require_numbers
from topawr.hardware.guard import Limits
from topawr.hardware.ticker import Ticker

# Degrees. Released further than this from its rest pose, an arm would fall.
_AT_REST = 8.0
_SETTLE_S = 0.4


class Arms:
    """A pose lists all of `joints`. Body joints are in degrees, the grippers in percent."""

    def __init__(self, joints: Joints, arms: Sequence[GuardedArm], limits: Limits, fps: float) -> None:
        self.joints = joints
        self._arms = dict(zip(joints.sides, arms, strict=True))
        self._limits = limits
        self._fps = fps
        # The way here from the start pose, or from where it was connected, with its loops cut out. Two arms have
        # one path: each arm's own short cut could lead through the place where the other one is by then.
        self._path = np.empty((0, len(joints)))

    @classmethod
    def of(cls, checkup: Checkup, speeds: Pose, floors: Sequence[float], fps: float) -> "Arms":
        """`speeds` are each joint's limit, and `floors` the least height of each hand."""
        rig, arms = checkup.rig, []
        for found, its_speeds, floor in zip(checkup.followers, rig.joints.split(speeds), floors, strict=True):
            if not found.port or not found.calibration:
                raise ValueError("the checkup did not pass")
            arms.append(GuardedArm(found.port, found.calibration, rig.limits, its_speeds, floor, fps))
        return cls(rig.joints, arms, rig.limits, fps)

    @property
    def engaged(self) -> bool:
        """Whether a goal has been written, so that servos may be holding an arm up."""
        return any(arm.engaged for arm in self._arms.values())

    @property
    def goal(self) -> Pose:
        """The last goal that the guards let through."""
        return np.concatenate([arm.guard.goal for arm in self._arms.values()])

    @property
    def speeds(self) -> Pose:
        return np.concatenate([arm.speeds for arm in self._arms.values()])

    def connect(self) -> None:
        """Take hold where they stand. No arm gets torque until all have answered."""
        self._each(GuardedArm.open)
        self.forget_path()
        self._each(GuardedArm.take_hold)

    def sense(self) -> Pose:
        """The present pose. If both arms have to stop, one that must hold keeps the other from parking."""
        poses, stops = [], []
        for side, arm in self._arms.items():
            try:
                with _blaming(side):
                    poses.append(arm.sense())
            except Stop as stop:
                if stop.response == "hold":
                    raise
                stops.append(stop)
        if stops:
            raise stops[0]
        return np.concatenate(poses)

    def hottest(self) -> tuple[str, int]:
        """The joint, and its °C. It never raises: a mute servo counts as cold."""
        readings = [(side, *arm.hottest()) for side, arm in self._arms.items()]
        side, joint, celsius = max(readings, key=lambda reading: reading[2])
        return self.joints.name(side, joint), celsius

    def command(self, goal: Pose) -> bool:
        """Send as much of `goal` as the limits allow. Returns whether it was clamped."""
        require_numbers(goal)  # before either arm has moved
        clamped = False
        for (side, arm), part in zip(self._arms.items(), self.joints.split(goal), strict=True):
            with _blaming(side):
                clamped |= arm.command(part)
        visited = np.flatnonzero(np.abs(self._path - self.goal)[:, ~self.joints.is_gripper].max(axis=1) < SAME_PLACE)
        self._path = self._path[: visited[0] + 1] if len(visited) else np.vstack([self._path, self.goal])
        return clamped

    def move(self, waypoints: Sequence[Pose], each_tick: Callable[[], object]) -> None:
        """Go slowly through the waypoints, and settle."""
        points = np.vstack([self.goal, *waypoints])
        speeds = np.minimum(self.speeds, self._limits.slow_speed)
        arrivals = np.cumsum([0, *(np.abs(np.diff(points, axis=0)) / speeds).max(axis=1)])
        ends, ticker = np.split(points[[0, -1]], len(self._arms), axis=1), Ticker(self._fps)
        for moment in np.arange(0, arrivals[-1] + _SETTLE_S, ticker.period):
            each_tick()
            pose = np.array([np.interp(moment, arrivals, joint) for joint in points.T])
            parts = zip(self._arms.values(), self.joints.split(pose), ends, strict=True)
            self.command(np.concatenate([arm.guard.clear_of_floor(part, its_ends) for arm, part, its_ends in parts]))
            ticker.wait()

    def home(self, start: Pose, each_tick: Callable[[], object]) -> None:
        """Back along the way it came, so that a hand in a cup comes out upwards, and on to `start`."""
        for arm in self._arms.values():
            arm.guard.forget_grip()
        self.move([*self._with_grip(self._path[::-1]), start], each_tick)
        self.forget_path()  # never again through the pose in which a crash left it

    def forget_path(self) -> None:
        """From here it is safe to go straight to the rest pose."""
        self._path = self.goal[None]

    def park(self, rest: Pose, each_tick: Callable[[], object]) -> None:
        """Back along the way it came, and on to `rest`. The grip stays as it is."""

        def watch() -> None:
            each_tick()
            try:
                self.sense()
            except Stop as stop:
                if stop.response == "hold":  # heat or a low voltage is why it is parking
                    raise

        for arm, part in zip(self._arms.values(), self.joints.split(self._with_grip(rest)), strict=True):
            arm.guard.lower_floor_to(part)
        self.move([*self._with_grip(self._path[::-1]), self._with_grip(rest)], watch)
        short = np.where(self.joints.is_gripper, 0, np.abs(np.concatenate(self._each(GuardedArm.position)) - rest))
        if short.max() > _AT_REST:
            cause = f"{self.joints.names[short.argmax()]} stopped {short.max():.0f} degrees short of the rest pose."
            raise Stop(cause, "Clear what blocks it.", "hold")

    def stop_pushing(self) -> None:
        """Bring each body joint's goal to where it stands. It never raises: a mute servo keeps its goal."""
        engaged = [arm for arm in self._arms.values() if arm.engaged]  # a goal would switch the torque on
        for answers in (True, False):  # a mute arm makes each read wait, so it comes last
            goals = {arm: arm.goal_without_pushing() for arm in engaged if arm.answers == answers}
            seconds = [(np.abs(goal - arm.guard.goal) / arm.speeds).max() for arm, goal in goals.items()]
            ticker = Ticker(self._fps)
            for _ in range(math.ceil(max(seconds) * self._fps) + 1 if goals else 0):
                for arm, goal in list(goals.items()):
                    try:
                        arm.command(goal)
                    except Stop:
                        del goals[arm]
                ticker.wait()

    def release(self) -> bool:
        """Switch the torque off. Returns whether every servo confirmed it."""
        confirmed = [arm.release() for arm in self._arms.values()]
        return all(confirmed)

    def close(self) -> None:
        """Leaves the torque as it is."""
        with ExitStack() as closing:
            for arm in self._arms.values():
                closing.callback(arm.close)

    def _with_grip(self, poses: Pose) -> Pose:
        return np.where(self.joints.is_gripper, self.goal, poses)

    def _each[T](self, step: Callable[[GuardedArm], T]) -> list[T]:
        results = []
        for side, arm in self._arms.items():
            with _blaming(side):
                results.append(step(arm))
        return results


@contextmanager
def _blaming(side: str) -> Iterator[None]:
    try:
        yield
    except Stop as stop:
        stop.cause = on_side(side, stop.cause)
        raise
