"""The checks before an arm moves. `doctor` and `eval` both make them, so that neither passes what the other refuses."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.data.so_arm import ONE_ARM, TWO_ARMS, Joints
from topawr.hardware.checkup import Checkup
from topawr.hardware.profile import Rig
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant, wanted_cameras
from topawr.support.errors import TopawrError, unknown_choice
from topawr.trials.judge import Judge, model_in
from topawr.trials.stations.operator import Operator
from topawr.trials.stations.units import Conversion, conversion, require_so_arm, scale_of

if TYPE_CHECKING:
    from topawr.policies.pilot import Pilot

JUDGES = ("operator", "scene", "vlm", "operator+vlm", "scene+vlm", "fitted", "operator+fitted", "scene+fitted")


@dataclass
class Preflight:
    """Its findings are in `checkup`. If all are fine, `units` and `pilots` are ready to drive the arm."""

    checkup: Checkup
    units: Conversion | None = None
    pilots: list["Pilot"] = field(default_factory=list)

    @classmethod
    def of_arm(
        cls, rig: Rig, agrees: Callable[[str], bool], resources: ExitStack, new_rest_pose: bool = False
    ) -> "Preflight":
        checkup = Checkup(rig, resources)
        checkup.check_arms(agrees, new_rest_pose)
        return cls(checkup)

    def check_cameras(self, entrants: Sequence[Entrant], judge: Judge | None, mapping: Mapping[str, str]) -> None:
        # The policies' cameras come first: a rig that lists none gives them OpenCV's numbers in this order.
        wanted = wanted_cameras(entrants) if entrants else dict.fromkeys([*self.checkup.rig.cameras, *mapping])
        wanted |= {key: None for key in (judge.cameras if judge else ()) if key not in wanted}
        self.checkup.check_cameras(wanted, mapping, entrants[0].card.fps if entrants else None)

    def check_policies(self, entrants: Sequence[Entrant], recorded_with: str | Path | None, device: str | None) -> None:
        for entrant in entrants:
            self.checkup.attempt("policy", partial(self._try_out, entrant, recorded_with, device))

    def _try_out(self, entrant: Entrant, recorded_with: str | Path | None, device: str | None) -> str:
        from topawr.policies.pilot import Pilot
        from topawr.policies.planner import Checkpoint
        from topawr.support.devices import choose_device
        from topawr.trials.stations.rehearsal import first_observation, rehearse

        checkup, card = self.checkup, entrant.card
        policy = Checkpoint(entrant.folder, choose_device(device))
        if not checkup.calibrations:
            return f"{entrant.name} loads; the rest can be checked once the calibration is found"
        self.units = conversion(card, checkup.rig, checkup.calibrations, recorded_with)
        margin = checkup.rig.limits.rehearsal_margin
        if doubt := rehearse(entrant, policy, self.units, scale_of(checkup.calibrations), margin):
            checkup.caution("policy", doubt, "It may need more training. Keep a hand near the power switch.")
        self.pilots.append(pilot := Pilot(policy, card.task, 1 / card.fps))
        if not pilot.warm_up(first_observation(entrant)):
            checkup.caution(
                "policy",
                f"{entrant.name} takes {1000 * pilot.seconds:.0f} ms to plan. That is too slow for {card.fps:g} Hz, so "
                "the arm will pause between its chunks.",
                f"Use a GPU, or train with chunks of at least {math.ceil(3 * pilot.seconds * card.fps)} actions "
                "(policy.chunk_size, or policy.horizon for diffusion).",
            )
        if card.simulated and not checkup.rig.scene:
            remedy = "It knows nothing of a real arm's surroundings."
            checkup.caution("policy", f"{entrant.name} was trained in the simulator.", remedy)
        if card.units == "radians" or card.stated_joints:
            start = zip(card.joints.names, self.units.state.to_degrees(card.start_pose), strict=True)
            checkup.caution(
                "policy",
                f"{card.repo_id} was recorded by another program, which may count from another zero or the other way "
                f"round. The arm will first move to {', '.join(f'{joint} {value:.0f}' for joint, value in start)}.",
                "If that is not the pose in which the demonstrations begin, quit before the first trial.",
            )
        speed = f"plans in {1000 * pilot.seconds:.0f} ms" + (", while the last chunk plays" if pilot.is_slow else "")
        return f"{entrant.name}, joints in {card.units}, stays within the demonstrated range, and {speed}"


def with_known_units(
    entrants: Sequence[Entrant], units: str | None, operator: Operator, robot: Joints = ONE_ARM
) -> list[Entrant]:
    """Refuses what `robot` cannot run, and asks for the units where only the user can know them."""
    result = []
    for entrant in entrants:
        entrant = entrant.with_statements(units) if units == "radians" else entrant
        require_so_arm(entrant.card, entrant.vectors, entrant.action_size, robot)
        stated = units
        if stated is None and entrant.card.units is None and operator.present:
            stated = operator.choose(
                f"In which units was {entrant.card.repo_id} recorded? LeRobot does not store them.\n"
                "[d] degrees, its default since 2026-02-13  [r] -100 to 100, the default before  [q] I don't know",
                {"d": "degrees", "r": "range", "q": None},
            )
        result.append(entrant.with_statements(stated))
    return result


def require_judge(judge: str, rig: Rig | None) -> None:
    if judge not in JUDGES:
        raise unknown_choice("judge", judge, JUDGES)
    if "scene" in judge and rig and not rig.scene:
        raise TopawrError("Only a simulated scene can judge itself.", "Use --judge operator, fitted or vlm.")
    if "scene" in judge and rig and rig.joints == TWO_ARMS:
        raise TopawrError("The simulator has no task for two arms to judge.", "Use --judge operator, fitted or vlm.")
    if "operator" in judge and rig is None:
        raise TopawrError("A simulation has nothing for an operator to watch.", "Use --judge scene, fitted or vlm.")


def load_judge(judge: str, card: Card, device: str | None) -> Judge | None:
    """The model that takes part in `judge`, if any does."""
    model = model_in(judge)
    if model is None:
        return None

    from topawr.trials.fitted_judge import FittedJudge
    from topawr.trials.vlm_judge import VlmJudge

    return (VlmJudge if model == "vlm" else FittedJudge)(card, device)
