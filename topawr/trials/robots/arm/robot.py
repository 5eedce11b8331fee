"""An arm as a robot for trials: what its plan must note, and the consent before it moves."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict

from topawr.data.demos import STATE
from topawr.data.so_arm import ONE_ARM
from topawr.hardware.checkup import Checkup
from topawr.hardware.guard import Limits
from topawr.hardware.profile import load_rig
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant
from topawr.sim.tasks import STAGES
from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.trials.drivers import Driver, RealTime
from topawr.trials.operator.operator import Operator
from topawr.trials.robots.arm.preflight import Preflight
from topawr.trials.robots.robot import Lineup, Robot, RobotOptions
from topawr.trials.robots.units import require_so_arm
from topawr.trials.station import Station

_UNITS = {"d": "degrees", "r": "range", "q": None}


class ArmRobot(Robot):
    has_operator = True
    default_judge = "operator"
    stages = STAGES

    def __init__(self, name: str, options: RobotOptions, resources: ExitStack) -> None:
        self.rig = rig = load_rig(name, options.port)
        super().__init__(f"virtual-{rig.type}" if rig.scene else rig.type, options, resources)
        self.simulated = rig.scene is not None
        # No simulated recording has two arms.
        self._takes_simulated = self.simulated and rig.joints == ONE_ARM
        self.training_data = f"{'simulated' if self._takes_simulated else 'real'} camera data"
        self.operator = resources.enter_context(Operator(options.yes, options.countdown, options.cues))
        self.preflight = Preflight(Checkup(rig, resources), options, self.operator)

    def require_judge(self, judge: str) -> None:
        remedy = "Use --judge operator, fitted or vlm."
        if "scene" in judge and not self.rig.scene:
            raise TopawrError("Only a simulated scene can judge itself.", remedy)
        if "scene" in judge and self.rig.joints != ONE_ARM:
            raise TopawrError("The simulator has no task for two arms to judge.", remedy)

    def suits(self, entrant: Entrant) -> bool:
        """A simulated policy is never the default for a real arm."""
        return entrant.card.simulated == self._takes_simulated and entrant.vectors == {STATE: len(self.rig.joints)}

    def admit(self, entrants: Sequence[Entrant]) -> Sequence[Entrant]:
        return [self._with_known_units(entrant) for entrant in entrants]

    def setup(self, card: Card) -> str:
        """Trials from before a camera, the units or the joints were put right must not count with those after."""
        rig, options = self.rig, self.options
        # A virtual arm's cameras get new addresses at each start. The clean scene has no wrist camera.
        in_scene = [name for name in sorted(rig.cameras) if name != "wrist" or card.scene != "clean"]
        limits = asdict(rig.limits)
        del limits["rehearsal_margin"], limits["leader_torque"]  # they change no trial
        if rig.limits.table_margin == Limits.table_margin:  # as in the plans from before there was one
            del limits["table_margin"]
        sources = in_scene if rig.scene else rig.cameras
        settings = [sources, dict(options.cameras), card.units, str(options.recorded_with), limits]
        state, action = (None if places is None else places.tolist() for places in card.joint_places())
        if not state == action == list(range(len(rig.joints))):
            settings += [state, action]
        # Trials that an operator may take over do not count together with those that nobody could.
        return json.dumps(settings, sort_keys=True, default=str) + (" leader" if options.teleop_port else "")

    def get_ready(self, lineup: Lineup) -> Sequence[Driver]:
        preflight, checkup = self.preflight, self.preflight.checkup
        preflight.check_arms(self.operator.confirms)  # --yes agrees to the trials, but cannot vouch for a rest pose
        preflight.check_cameras(lineup.entrants, lineup.judge_cameras)
        checkup.require_fine()
        preflight.check_policies(lineup.entrants, lineup.device)
        checkup.require_fine()
        self.operator.require_presence()
        if preflight.leaders and not (self.operator.present or preflight.has_scripted_leader):
            raise TopawrError(
                "There is no terminal in which to press the key that takes over.",
                "Run it in a terminal, or leave out --teleop-port.",
            )
        self.require_consent(self._what_moves(lineup.entrants))
        return [RealTime(pilot) for pilot in preflight.pilots]

    def station(self, lineup: Lineup) -> Station:
        from topawr.trials.robots.arm.station import ArmStation  # LeRobot takes seconds to import

        return ArmStation(self.preflight, lineup, self.operator)

    def units_of(self, card: Card) -> str | None:
        """Asks for them where only the user can know them. None if the card knows them, or nobody does."""
        if self.options.units is not None or card.units is not None or not self.operator.present:
            return self.options.units
        question = (
            f"In which units was {card.repo_id} recorded? LeRobot does not store them.\n"
            "[d] degrees, its default since 2026-02-13  [r] -100 to 100, the default before  [q] I don't know"
        )
        return self.operator.choose(question, _UNITS)

    def require_consent(self, what_moves: str) -> None:
        for finding in self.preflight.checkup.findings:
            if finding.remedy:
                warn(f"{finding.message} {finding.remedy}")
        if not self.operator.agrees(f"{what_moves} Are people and objects out of the way?"):
            raise TopawrError("The arm was not moved.", "Run the command again when it is safe.")

    def _with_known_units(self, entrant: Entrant) -> Entrant:
        if self.options.units == "radians":
            entrant = entrant.with_statements("radians")
        require_so_arm(entrant.card, entrant.vectors, entrant.action_size, self.rig.joints)
        return entrant.with_statements(self.units_of(entrant.card))

    def _what_moves(self, entrants: Sequence[Entrant]) -> str:
        checkup, leaders = self.preflight.checkup, self.preflight.leaders
        names = ", ".join(entrant.name for entrant in entrants)
        moving = f"{self.rig.joints.noun.capitalize()} on {checkup.port} will now move, running {names}."
        leading = f" The leader on {' and '.join(leaders)} will move with it, by its own motors." if leaders else ""
        return moving + leading
