"""Trials on an arm behind a serial port, real or virtual."""

from topawr.data.so_arm import Pose
from topawr.hardware.arms import Arms
from topawr.hardware.faults import quitting
from topawr.hardware.ticker import Ticker
from topawr.support.console import note
from topawr.trials.judge import NOBODY
from topawr.trials.operator.operator import PEDAL, Operator, verdict_keys
from topawr.trials.robots.arm.powered import PoweredArm
from topawr.trials.robots.arm.preflight import Preflight
from topawr.trials.robots.arm.view import View
from topawr.trials.robots.robot import Lineup
from topawr.trials.station import Station, Tick
from topawr.trials.trials import Ruling

_HOW_TO_TAKE_OVER = "To take over, hold the leader and press Space or the pedal. Press it again to hand back."


class ArmStation(PoweredArm, Station):
    real_time = True
    operator: Operator

    def __init__(self, preflight: Preflight, lineup: Lineup, operator: Operator) -> None:
        card, limits, units = lineup.card, preflight.checkup.rig.limits, preflight.units
        if units is None:
            raise ValueError("the checks did not pass")
        speeds, floors = limits.speeds(units.speeds(card)), units.floors(card, limits.table_margin)
        arm = Arms.of(preflight.checkup, speeds, floors, card.fps)
        super().__init__(preflight.checkup, arm, units, operator, preflight.open_leaders(card.fps))
        self.names = card.recorded_names()
        self._card = card
        self._conditions = lineup.conditions
        self._is_scripted = preflight.has_scripted_leader
        self._view = View(lineup.folder, {key: view for key, view in card.views.items() if key in self._cameras})
        self._ticker = Ticker(card.fps)
        # The key that ended the trial, if one did.
        self._ended_by = ""
        self._has_succeeded = self._script_leads = False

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
            raise quitting()
        self.operator.cue(f"Set up position {position + 1}.")
        choice = self.operator.starts(title, can_undo, lambda: self._view.show(self.observe()))
        if choice == "quit":
            raise quitting()
        if choice == "start" and self.operator.present:
            pedal = f"{_HOW_TO_TAKE_OVER}\nAny other" if self._leaders else "Any"
            is_unasked = self._scene_judges or self._conditions.judge == NOBODY
            judging = "" if is_unasked else ": s as a success, f as a failure"
            note(f"Running. {pedal} key ends the trial{judging}. Ctrl-C parks {self._arm.joints.noun}.")
        return choice == "start"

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
