"""`topawr improve`: rounds of trials and training, which keep the best policy."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from topawr.commands.evaluate import default_entrant, evaluate, require_trials
from topawr.commands.learning import Learner
from topawr.commands.record import record
from topawr.demonstrating.guides import FOR_EACH_FAILURE
from topawr.demonstrating.rigs import check_both_arms
from topawr.policies.checkpoint import saved_steps
from topawr.policies.entrants import Entrant, load_entrant
from topawr.rounds.folder import DEMONSTRATIONS, REMEDIES, TAKE_OVERS, Folder, Setup
from topawr.rounds.opening import default_folder, folder_of, open_setup, save_setup
from topawr.rounds.result import COLLECT, TRAIN, ImproveResult
from topawr.rounds.rounds import best_round, finished_rounds
from topawr.support import workspace
from topawr.support.console import duration, note
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import claimed, shown
from topawr.trials.journal import recover, saved_episodes
from topawr.trials.robots.arm.robot import ArmRobot
from topawr.trials.robots.registry import open_robot
from topawr.trials.robots.robot import RobotOptions

_MOST_ROUNDS, _MOST_SEED = 100, 999_999
# Each round has its own simulated starting positions, far from those of `eval`'s usual seeds.
_SEEDS_APART = 1000
# The fewest demonstrations in a round, for each of its trials.
_FOR_EACH_TRIAL = 2
# On an arm: to set the scene up for a trial or a demonstration.
_SETUP_S = 15.0


def improve(
    robot: str | Path,
    rounds: int = 3,
    trials: int | None = None,
    policy: str | Path | None = None,
    *settings: str,
    out: str | Path | None = None,
    only: str | None = None,
    port: str | Path | None = None,
    teleop_port: str | Path | None = None,
    scripted_operator: bool = False,
    remedy: str | None = None,
    anew: bool | None = None,
    countdown: float | None = None,
    cues: str = "bell",
    judge: str | None = None,
    yes: bool = False,
    time_limit: float | None = None,
    success_reward: float | None = None,
    seed: int | None = None,
    cameras: Mapping[str, str] | None = None,
    units: str | None = None,
    recorded_with: str | Path | None = None,
    dataset: str | None = None,
    server: str | None = None,
    device: str | None = None,
) -> ImproveResult:
    """Each round learns from the last policy's failures, trains a policy on all data, and runs `trials` trials of it.

    With an operator, the `remedy` is "demonstrations" at the failed starts, "take-overs" or "both". With none, the
    rounds learn from the trials alone. `anew` trains a new policy in each round; by default, if that fits in the time.
    `settings` change the recipe, as in `train`. The same call again continues, and so does one with more `rounds`.
    `only` is "collect" or "train", for a machine that does one half of the work.
    """
    _require_options(rounds, trials, only, seed, remedy)
    named: dict[str, Any] = {
        "robot": str(robot),
        "trials": trials,
        "seed": seed,
        "scripted_operator": scripted_operator or None,
    }
    named |= {"time_limit": time_limit, "success_reward": success_reward, "remedy": remedy, "anew": anew}
    given = {key: value for key, value in named.items() if value is not None}
    # How to reach the robot. It may change from one day to the next, so it is not stored.
    reach: dict[str, Any] = {
        "port": port,
        "teleop_port": teleop_port,
        "cameras": cameras or None,
        "recorded_with": recorded_with,
    }
    reach |= {"units": units, "judge": judge, "countdown": countdown, "cues": None if cues == "bell" else cues}
    station = {key: value for key, value in reach.items() if value is not None}
    folder, entrant = _find(robot, policy, out, dataset, given)
    with claimed(folder.path, True, "--out"):
        setup = open_setup(folder, entrant, given, settings, is_helped=bool(teleop_port or scripted_operator))
        # Before the operator spends any time on trials.
        Learner(folder, entrant or load_entrant(folder.policy(0)), setup).check(only != COLLECT)
        save_setup(folder, setup, entrant)
        learner = Learner(folder, load_entrant(folder.policy(0)), setup, server, device)
        stopped, next_half = _run(folder, setup, learner, rounds, only, station | {"yes": yes, "device": device})
        done = finished_rounds(folder)
        spot = learner.weak_spot(best_round(done).round) if done and only != COLLECT and not stopped else None
    card = learner.first.card
    simulated = card.simulated or setup.robot.startswith("env:")
    result = ImproveResult.of(folder, setup, done, rounds, simulated, stopped, spot, station, only and next_half)
    workspace.remember("policy", result.best, card.repo_id, Path(card.root), card.simulated)
    return result


def _run(
    folder: Folder, setup: Setup, learner: Learner, rounds: int, only: str | None, station: dict[str, Any]
) -> tuple[str | None, str | None]:
    """If it stopped before the last round's trials were done: why, and which half of the work is next."""
    if only != TRAIN and setup.remedy != TAKE_OVERS and not folder.is_trained(rounds):
        _require_leader(setup, station)
    if not (only or folder.is_trained(rounds)):
        note(_forecast(setup, learner))
    for index in range(rounds + 1):
        if not folder.is_trained(index):
            is_due = only != TRAIN and setup.remedy != TAKE_OVERS and not saved_steps(folder.policy(index))
            if is_due and (stopped := _demonstrate(folder, setup, index - 1, station)):
                return stopped, COLLECT
            if only == COLLECT:
                return f"Round {index} now needs training. Copy {shown(folder.path)} to the machine that trains.", TRAIN
            note(f"Round {index} of {rounds}: training.", "bold")
            learner.train(index, folder.checkpoint(best_round(finished_rounds(folder)).round))
        if log := folder.log(index):
            recover(log)  # a kill may have come while the last trial's recording was being saved
            continue
        if only == TRAIN:
            return f"Round {index} needs its trials. Copy {shown(folder.path)} to the machine with the robot.", COLLECT
        note(f"Round {index} of {rounds}: trials." if index else "Trials of the first policy.", "bold")
        if stopped := _try_out(folder, setup, index, station):
            return stopped, COLLECT
    return None, None


def _require_leader(setup: Setup, station: dict[str, Any]) -> None:
    """Before the trials, although only the demonstrations after them need it."""
    with ExitStack() as resources:
        options = RobotOptions(station.get("port"), station.get("teleop_port"))
        if isinstance(robot := open_robot(setup.robot, options, resources), ArmRobot):
            check_both_arms(robot)
            robot.preflight.checkup.require_fine()


def _forecast(setup: Setup, learner: Learner) -> str:
    """For a round in which half of the trials fail."""
    card, new = learner.first.card, 0 if setup.remedy == TAKE_OVERS else _demonstrations_for(setup.trials // 2, setup)
    episodes = new + (0 if setup.remedy == DEMONSTRATIONS else setup.trials)
    length = learner.length(round(episodes * card.seconds * card.fps))
    how = "a new policy" if length.is_anew else "the best policy further"
    training = f"{duration(length.steps * learner.seconds_per_step)} to train {how}, for {length.steps:,} steps"
    if setup.robot == "sim" or setup.robot.startswith("env:"):
        return f"A round needs about {training}."
    at_the_arm = duration((setup.trials + new) * (card.seconds + _SETUP_S))
    return f"A round needs you at the arm for about {at_the_arm}, and then {training}."


def _try_out(folder: Folder, setup: Setup, index: int, station: dict[str, Any]) -> str | None:
    """Returns why the trials stopped, if they did."""
    takes_over = setup.remedy != DEMONSTRATIONS
    result = evaluate(
        setup.robot,
        setup.trials,
        folder.checkpoint(index),
        out=folder.trials(index),
        seed=_seed(setup, index),
        round_index=index,
        time_limit=setup.time_limit,
        success_reward=setup.success_reward,
        scripted_operator=setup.scripted_operator and takes_over,
        must_record=True,
        **{key: value for key, value in station.items() if takes_over or key != "teleop_port"},
    )
    if result.stopped or result.skipped:
        return result.stopped or "The trials were interrupted."
    note(f"{result.policies[0].successes} of {setup.trials} trials succeeded with no help.")
    for diagnosis in result.failures:
        note(diagnosis.summary())
    return None


def _demonstrate(folder: Folder, setup: Setup, index: int, station: dict[str, Any]) -> str | None:
    """At the starts at which this round's trials failed. Returns why that stopped, if it did."""
    log, out = folder.log(index), folder.demonstrations(index)
    failures = sum(trial.episode is not None and not trial.succeeded for trial in log.trials) if log else 0
    if (left := _demonstrations_for(failures, setup) - saved_episodes(out)) <= 0:
        return None
    where = f", first at the starts of the {failures} trials that failed" if failures else ""
    note(f"Now {left} demonstrations{where}.", "bold")
    reach = {key: value for key, value in station.items() if key not in ("judge", "device")}
    return record(setup.robot, left, out, where=folder.trials(index), seed=_seed(setup, index), **reach).stopped


def _demonstrations_for(failures: int, setup: Setup) -> int:
    """A few trials find only some of the weak starts, or none. So every round fills gaps as well."""
    return max(FOR_EACH_FAILURE * failures, _FOR_EACH_TRIAL * setup.trials)


def _seed(setup: Setup, index: int) -> int:
    return _SEEDS_APART * (setup.seed + 1) + index


def _find(
    robot: str | Path, policy: str | Path | None, out: str | Path | None, dataset: str | None, given: dict[str, Any]
) -> tuple[Folder, Entrant | None]:
    """The folder to work in, and the first policy unless it is already there."""
    folder = Folder(Path(out).expanduser()) if out else None
    if folder and folder.has_trials and not policy:
        return folder, None
    entrant = load_entrant(Path(policy), dataset) if policy else default_entrant(robot)
    if not (folder or policy) and (own := folder_of(entrant)):  # the latest policy is an earlier round's
        return own, None
    return folder or default_folder(entrant, given), entrant


def _require_options(rounds: int, trials: int | None, only: str | None, seed: int | None, remedy: str | None) -> None:
    if remedy not in (None, *REMEDIES):
        raise unknown_choice("--remedy", remedy, REMEDIES)
    if not 1 <= rounds <= _MOST_ROUNDS:
        raise TopawrError(f"--rounds {rounds} is out of range.", f"Give 1 to {_MOST_ROUNDS}.")
    if trials is not None:
        require_trials(trials)
    if only not in (None, COLLECT, TRAIN):
        raise unknown_choice("--only", only, (COLLECT, TRAIN))
    if seed is not None and not 0 <= seed <= _MOST_SEED:
        raise TopawrError(f"--seed {seed} is out of range.", f"Give 0 to {_MOST_SEED:,}.")
