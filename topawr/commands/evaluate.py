"""`topawr eval`: trials of one or more policies, on an arm or in simulation."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from topawr.commands.eval_result import EvalResult
from topawr.commands.reach import Reach
from topawr.hardware.faults import Stop
from topawr.policies.card import Card
from topawr.policies.checkpoint import weights_digest
from topawr.policies.entrants import Entrant, common_card, latest_entrant, load_entrant
from topawr.support.errors import TopawrError, unknown_choice
from topawr.trials.journal import recover
from topawr.trials.judge import JUDGES, Judge, model_in
from topawr.trials.loop import TrialLoop
from topawr.trials.plan import Conditions, open_log
from topawr.trials.robots.registry import open_robot, require_seconds
from topawr.trials.robots.robot import Lineup, Robot, RobotOptions
from topawr.trials.verdict import is_settled

_MOST_TRIALS = 10_000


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
    must_record: bool = False,
) -> EvalResult:
    """Run `trials` trials of each policy. `robot` is "sim", "env:NAME", "so100", "so101" or a rig profile.

    The same call again continues an unfinished plan. The operator can take over with the leader arm on `teleop_port`.
    With `scripted_operator`, a script does that in the simulator. `round_index` is written into the recorded trials.
    With `must_record`, they need room on the disk, and stop when a recording is lost.
    """
    paths = policy_paths(policy)
    require_trials(trials)
    require_seconds("--time-limit", time_limit)
    if seed < 0:
        raise TopawrError(f"--seed {seed} is out of range.", "Give 0 or more.")
    if sequential and len(paths) < 2:
        raise TopawrError("--sequential compares policies.", "Give --policy twice or more.")
    options = RobotOptions(
        port, teleop_port, cameras or {}, units, recorded_with, yes, countdown, cues, success_reward, scripted_operator
    )
    with ExitStack() as resources:
        chosen = open_robot(robot, options, resources)
        judge = judge or chosen.default_judge
        require_judge(judge, chosen)
        entrants = chosen.admit([load_entrant(path, dataset) for path in paths] or [latest_for(chosen)])
        card = common_card(entrants)
        if "scene" in judge:
            card = replace(card, rubric=list(chosen.stages))
        digests = [weights_digest(entrant.folder) for entrant in entrants]
        seconds = time_limit or chosen.time_limit(card)
        conditions = Conditions(chosen.name, digests, judge, card.rubric, seconds, seed, chosen.setup(card))
        folder = Path(out).expanduser() if out else None
        log = open_log(conditions, [entrant.folder for entrant in entrants], trials, sequential, folder, resources)
        recover(log)
        stopped = None
        if log.remaining() and not is_settled(log):
            model = load_judge(judge, card, device)
            judged_from = model.cameras if model else ()
            lineup = Lineup(entrants, card, conditions, log.folder, judged_from, record, device, must_record)
            try:
                TrialLoop(log, chosen, lineup, model).run(round_index)
            except Stop as stop:
                stopped = str(stop)
        elif sequential:
            log.save_plan()
    return EvalResult.of(log, entrants, chosen.simulated, stopped, Reach(str(robot), options))


def default_entrant(robot: str | Path) -> Entrant:
    """The policy that `evaluate` runs if it is given none."""
    with ExitStack() as resources:
        return latest_for(open_robot(robot, RobotOptions(), resources))


def policy_paths(policy: str | Path | Sequence[str | Path] | None) -> list[Path]:
    return [Path(policy)] if isinstance(policy, str | Path) else [Path(path) for path in policy or ()]


def require_trials(trials: int) -> None:
    if not 1 <= trials <= _MOST_TRIALS:
        raise TopawrError(f"--trials {trials} is out of range.", f"Give 1 to {_MOST_TRIALS:,}.")


def require_judge(judge: str, robot: Robot) -> None:
    if judge not in JUDGES:
        raise unknown_choice("judge", judge, JUDGES)
    robot.require_judge(judge)


def load_judge(judge: str, card: Card, device: str | None) -> Judge | None:
    """The model that takes part in `judge`, if any does."""
    if (model := model_in(judge)) is None:
        return None

    from topawr.trials.fitted_judge import FittedJudge
    from topawr.trials.vlm_judge import VlmJudge

    return (VlmJudge if model == "vlm" else FittedJudge)(card, device)


def latest_for(robot: Robot) -> Entrant:
    return latest_entrant(robot.training_data, robot.suits)
