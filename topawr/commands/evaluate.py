"""`topawr eval`: trials of one or more policies, on an arm or in simulation."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.commands.preflight import require_judge, with_known_units
from topawr.commands.trial_run import TrialRun
from topawr.data.demos import STATE
from topawr.hardware.faults import Stop
from topawr.hardware.profile import Rig, load_rig
from topawr.policies.card import Card
from topawr.policies.checkpoint import weights_digest
from topawr.policies.entrants import Entrant, common_card, latest_entrant, load_entrant
from topawr.sim.tasks import STAGES
from topawr.support.errors import TopawrError
from topawr.trials import verdict
from topawr.trials.journal import recover
from topawr.trials.plan import Conditions, open_log
from topawr.trials.result import EvalResult
from topawr.trials.stations.cues import require_cues
from topawr.trials.stations.operator import Operator

if TYPE_CHECKING:
    from topawr.trials.stations.environment import Environment

_MOST_TRIALS, _LONGEST_S = 10_000, 3600
# The default time limit, in median demonstrations.
_PATIENCE = 2.0


def evaluate(
    robot: str | Path,
    trials: int = 10,
    policy: str | Path | Sequence[str | Path] | None = None,
    *,
    port: str | Path | None = None,
    out: str | Path | None = None,
    judge: str | None = None,
    yes: bool = False,
    sequential: bool = False,
    time_limit: float | None = None,
    seed: int = 0,
    record: bool = True,
    cameras: Mapping[str, str] | None = None,
    units: str | None = None,
    recorded_with: str | Path | None = None,
    dataset: str | None = None,
    device: str | None = None,
    success_reward: float | None = None,
    teleop_port: str | Path | None = None,
    countdown: float | None = None,
    cues: str = "bell",
    round_index: int = 0,
    scripted_operator: bool = False,
) -> EvalResult:
    """Run `trials` trials of each policy. `robot` is "sim", "env:NAME", "so100", "so101" or a rig profile.

    The same call again continues an unfinished plan. The operator can take over with the leader arm on `teleop_port`.
    With `scripted_operator`, a script does that in the simulator. `round_index` is written into the recorded trials.
    """
    in_environment, rig = str(robot).startswith("env:"), _rig_of(robot, port)
    simulated = rig is None or rig.scene is not None
    paths = [policy] if isinstance(policy, str | Path) else list(policy or [])
    judge = judge or ("operator" if rig else "scene")
    _require_options(rig, judge, trials, time_limit, seed, sequential and len(paths) < 2)
    if success_reward is not None and not (in_environment and math.isfinite(success_reward)):
        raise TopawrError(
            "--success-reward takes a number, and is only for --robot env:NAME.", "Correct it, or leave it out."
        )
    require_operator_options(rig, teleop_port, countdown, cues)
    if scripted_operator and str(robot) != "sim":
        raise TopawrError("The scripted operator works only with --robot sim.", "Leave it out.")
    entrants = [load_entrant(Path(path), dataset) for path in paths]
    environment = _environment_of(robot)
    entrants = entrants or [_default_entrant(rig, environment)]
    if environment:
        environment.require_fit(entrants)

    stopped = None
    with ExitStack() as resources:
        operator = resources.enter_context(Operator(yes, countdown, cues)) if rig else None
        entrants = with_known_units(entrants, units, operator, rig.joints) if rig and operator else entrants
        card = common_card(entrants)
        card = replace(card, rubric=[] if environment else list(STAGES)) if "scene" in judge else card
        name = str(robot) if rig is None else f"virtual-{rig.type}" if simulated else rig.type
        digests = [weights_digest(entrant.folder) for entrant in entrants]
        limit = time_limit or (environment.seconds if environment else round(_PATIENCE * card.seconds, 1))
        setup = _setup(rig, card, cameras, recorded_with, success_reward)
        # Trials that an operator may take over do not count together with those that nobody could.
        setup += json.dumps({"scripted_operator": True}) if scripted_operator else " leader" if teleop_port else ""
        conditions = Conditions(name, digests, judge, card.rubric, limit, seed, setup)
        folder = Path(out).expanduser() if out else None
        log = open_log(conditions, [entrant.folder for entrant in entrants], trials, sequential, folder, resources)
        recover(log)
        if log.remaining() and not verdict.is_settled(log):
            run = TrialRun(log, entrants, card, record, round_index, device, resources)
            try:
                if rig and operator:
                    run.on_arm(rig, operator, cameras or {}, recorded_with, teleop_port)
                elif environment:
                    run.in_environment(environment, success_reward)
                else:
                    run.in_simulator(scripted_operator)
            except Stop as stop:
                stopped = str(stop)
        elif sequential:
            log.save_plan()
    return EvalResult.of(log, [entrant.name for entrant in entrants], simulated, stopped)


def _rig_of(robot: str | Path, port: str | Path | None) -> Rig | None:
    """None for a simulation that runs in this process."""
    return None if str(robot) == "sim" or str(robot).startswith("env:") else load_rig(robot, port)


def _environment_of(robot: str | Path) -> "Environment | None":
    if not str(robot).startswith("env:"):
        return None
    from topawr.trials.stations.environment import open_environment

    return open_environment(str(robot))


def default_entrant(robot: str | Path) -> Entrant:
    """The policy that `evaluate` runs if it is given none."""
    return _default_entrant(_rig_of(robot, None), _environment_of(robot))


def _default_entrant(rig: Rig | None, environment: "Environment | None") -> Entrant:
    """Simulated policies are never a default for a real arm."""
    if environment:
        return latest_entrant(f"data from {environment.name}", lambda entrant: not environment.misfit(entrant))
    if rig is None:
        return latest_entrant("simulated data", lambda entrant: entrant.card.simulated)
    simulated = rig.scene is not None and len(rig.joints.sides) == 1  # no simulated recording has two arms
    return latest_entrant(
        f"{'simulated' if simulated else 'real'} camera data",
        lambda entrant: entrant.card.simulated == simulated and entrant.vectors == {STATE: len(rig.joints)},
    )


def _setup(
    rig: Rig | None, card: Card, cameras: Mapping[str, str] | None, recorded_with: object, success_reward: float | None
) -> str:
    """Trials from before a camera, the units or the joints were put right must not count with those after."""
    if rig is None:
        return "" if success_reward is None else json.dumps({"success_reward": float(success_reward)})
    # A virtual arm's cameras get new addresses at each start. The clean scene has no wrist camera.
    in_scene = [name for name in sorted(rig.cameras) if name != "wrist" or card.scene != "clean"]
    sources = in_scene if rig.scene else rig.cameras
    limits = {key: value for key, value in asdict(rig.limits).items() if key != "rehearsal_margin"}  # it moves nothing
    described = [sources, cameras or {}, card.units, str(recorded_with), limits]
    state, action = (None if each is None else each.tolist() for each in card.joint_places())
    described += [] if state == action == list(range(len(rig.joints))) else [state, action]
    return json.dumps(described, sort_keys=True, default=str)


def require_trials(trials: int) -> None:
    if not 1 <= trials <= _MOST_TRIALS:
        raise TopawrError(f"--trials {trials} is out of range.", f"Give 1 to {_MOST_TRIALS:,}.")


def require_operator_options(
    rig: Rig | None, teleop_port: str | Path | None, countdown: float | None, cues: str
) -> None:
    if rig is None and (teleop_port is not None or countdown is not None):
        flag = "--countdown" if teleop_port is None else "--teleop-port"
        raise TopawrError(f"{flag} is for an arm, real or virtual.", "Leave it out, or give --robot so101.")
    if teleop_port is not None and not str(teleop_port).strip():
        raise TopawrError("--teleop-port is empty.", "`lerobot-find-port` shows the leader arm's port.")
    if countdown is not None and not 0 < countdown <= _LONGEST_S:
        raise TopawrError(
            f"--countdown {countdown:g} is out of range.", f"Give seconds, above 0 and up to {_LONGEST_S}."
        )
    require_cues(cues)


def _require_options(
    rig: Rig | None, judge: str, trials: int, time_limit: float | None, seed: int, alone: bool
) -> None:
    require_judge(judge, rig)
    require_trials(trials)
    if time_limit is not None and not 0 < time_limit <= _LONGEST_S:
        raise TopawrError(
            f"--time-limit {time_limit:g} is out of range.", f"Give seconds, above 0 and up to {_LONGEST_S}."
        )
    if seed < 0:
        raise TopawrError(f"--seed {seed} is out of range.", "Give 0 or more.")
    if alone:
        raise TopawrError("--sequential compares policies.", "Give --policy twice or more.")
