"""Takes on an arm, real or virtual. It follows its leader all the time, behind the same guards as in a trial."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace

import numpy as np

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.demonstrating.alerts import Alerts, warn_of_unlike_poses
from topawr.demonstrating.guides import Hint
from topawr.demonstrating.simulated import sighting_of
from topawr.hardware.arms import Arms
from topawr.hardware.table import hand_height
from topawr.hardware.ticker import Ticker
from topawr.policies.card import Card
from topawr.support.console import note
from topawr.support.workspace import OUTPUTS
from topawr.trials.attempt import Moment
from topawr.trials.operator.operator import PEDAL, Start
from topawr.trials.robots.arm.powered import PoweredArm
from topawr.trials.robots.arm.preflight import Preflight
from topawr.trials.robots.arm.takeover import Leaders
from topawr.trials.robots.arm.view import View
from topawr.trials.robots.units import Conversion

_REDO = "r"
# In place of a key that ended a take.
_TIME = "time"
# So long does the scripted operator need to bring the leader to the start pose.
_SCRIPT_SETUP_S = 1.5


class LedArm(PoweredArm):
    def __init__(self, preflight: Preflight, card: Card, units: Conversion, time_limit: float, seed: int) -> None:
        checkup, limits = preflight.checkup, preflight.checkup.rig.limits
        assert checkup.rest_pose is not None
        # A person may move faster than in the earlier demonstrations, and reach down to the table if those never did.
        speeds = np.full(len(card.joints), limits.max_speed)
        floors = [units.floors(x, limits.table_margin) for x in (card, replace(card, lowest_poses={}))]
        floors.append([float(hand_height(pose)) for pose in card.joints.split(checkup.rest_pose)])
        arm = Arms.of(checkup, speeds, np.min(floors, axis=0).tolist(), card.fps)
        # The leader stays in the operator's hand, so it is not one that follows by its motors.
        super().__init__(checkup, arm, units, preflight.operator, Leaders())
        self.names = card.recorded_names()
        self.is_scripted = preflight.has_scripted_leader
        self.operator.poll_seconds, self.operator.undo = 0, (_REDO, "redo the last take")
        self._in_hand = preflight.open_leaders(card.fps)
        self._asks_at_the_end = self.operator.present and not (preflight.options.countdown or self.is_scripted)
        self._card = card
        self._ticks = math.ceil(time_limit * card.fps)
        self._seed, self._takes = seed, 0
        self._slow_step = limits.slow_speed / card.fps
        self._ticker = Ticker(card.fps)
        # How far the follower's goal is from the leader's pose, and the key that ended the take.
        self._gap, self._ended_by = np.zeros(len(card.joints)), ""

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        with closing(self._in_hand):
            self._in_hand.connect()
            self._in_hand.release()  # an earlier run may have left it holding
            with super().switched_on():
                self._gap = self._arm.goal - self._in_hand.pose()
                warn_of_unlike_poses(self._gap, self._card.joints)
                note("The follower now moves slowly to the leader's pose.")
                self._ticker = Ticker(self._card.fps)
                while self._gap.any():
                    self._tick()
                yield

    def watch(self) -> None:
        if self._is_on:
            self._tick()

    def starts(self, episode: int, title: str, hint: Hint, can_redo: bool) -> Start:
        if self._ended_by == "q" or self.operator.has_pressed("q"):
            return "quit"
        if self._scene:
            self._set_up_scene(episode, hint)
        pictures = {key: x for key, x in (hint.pictures or self._card.views).items() if key in self._cameras}
        view = View(OUTPUTS / "record", pictures, hint.title or "demonstration")
        page = f" See {view.page.absolute().as_uri()}" if view else ""
        self.operator.cue("Set up.")
        return self.operator.starts(f"{title} {hint.text}{page}", can_redo, lambda: view.show(self._tick()))

    def take(self) -> Iterator[Moment]:
        if self.operator.present:
            note(f"Recording. Space or the pedal ends the take, and {_REDO} throws it away. Ctrl-C parks the arm.")
        self.operator.cue("Go.")
        alerts, tick = Alerts(self._card, self._units, self.operator), 0
        self._ticker, self._ended_by = Ticker(self._card.fps), ""
        while tick < self._ticks and not self._ended_by:
            if self._scene and self.is_scripted and not self._scene.demonstrates():
                return
            seen, wanted = self._follow()
            yield (moment := Moment(tick, seen, self._units.action.from_degrees(self._arm.goal), False))
            alerts.see(moment, wanted)
            tick += 1 + self._ticker.wait()
            self._ended_by = self.operator.key()
        if not self._ended_by:
            self._ended_by = _TIME
            note("The take has reached its --time-limit.")

    def keeps(self) -> bool:
        has_failed = bool(self._scene and self.is_scripted and not self._ended_by and not self._scene.outcome()[0])
        is_kept = self._ended_by != _REDO and not has_failed
        self.operator.cue("Done." if is_kept else "Again.")
        return is_kept

    def redoes_last(self) -> bool:
        if self.operator.wants_undo():
            return True
        choices = dict.fromkeys(("\n", "q", *PEDAL), False) | {_REDO: True}
        prompt = f"That was the last take. Put the leader in its rest pose.\n[Enter] finish  [{_REDO}] redo it"
        return self._asks_at_the_end and self._ended_by != "q" and self.operator.choose(prompt, choices, self._tick)

    def _tick(self) -> Observation:
        """Between takes. The scene may be changing, so the way that the arm came is no safe way back."""
        if self._ended_by != "q":
            self._arm.forget_path()
        seen, _ = self._follow()
        self._ticker.wait()
        return seen

    def _follow(self) -> tuple[Observation, Pose]:
        """What was seen before the arm got its next goal, and the goal that the leader asked for."""
        seen = self.observe()
        self._gap -= self._gap.clip(-self._slow_step, self._slow_step)
        self._arm.command(wanted := self._in_hand.pose() + self._gap)
        return seen, wanted

    def _set_up_scene(self, episode: int, hint: Hint) -> None:
        assert self._scene
        card, self._takes = self._card, self._takes + 1
        # The first number keeps it apart from the trials.
        layout = (1 << 32) + self._seed, 1000 * episode + self._takes
        script_fps = card.fps if self.is_scripted else None
        self._scene.set_up_take(*layout, card.scene, card.area, asdict(sighting_of(hint)), script_fps)
        for _ in range(round(_SCRIPT_SETUP_S * card.fps)):
            self._tick()
