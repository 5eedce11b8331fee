"""`topawr improve`: rounds of trials and training, which keep the best policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from topawr.commands.evaluate import default_entrant, evaluate, require_trials
from topawr.commands.learning import Learner
from topawr.policies.entrants import Entrant, load_entrant
from topawr.rounds.folder import Folder, Setup
from topawr.rounds.opening import default_folder, folder_of, open_setup, save_setup
from topawr.rounds.result import COLLECT, TRAIN, ImproveResult
from topawr.rounds.rounds import best_round, finished_rounds
from topawr.support import workspace
from topawr.support.console import note
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import claimed, shown
from topawr.trials.journal import recover

_MOST_ROUNDS, _MOST_SEED = 100, 999_999
# Each round has its own simulated starting positions, far from those of `eval`'s usual seeds.
_SEEDS_APART = 1000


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
    """Each round labels the last policy's trials, trains a new policy on all data, and runs `trials` trials of it.

    `settings` change the recipe, as in `train`. The same call again continues, and so does one with more `rounds`.
    `only` is "collect" or "train", for a machine that does one half of the work.
    """
    _require_options(rounds, trials, only, seed)
    named: dict[str, Any] = {
        "robot": str(robot),
        "trials": trials,
        "seed": seed,
        "scripted_operator": scripted_operator or None,
    }
    named |= {"time_limit": time_limit, "success_reward": success_reward}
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
        Learner(folder, entrant or load_entrant(folder.policy(0)), setup.settings).check(only != COLLECT)
        save_setup(folder, setup, entrant)
        learner = Learner(folder, load_entrant(folder.policy(0)), setup.settings, server, device)
        stopped = _run(folder, setup, learner, rounds, only, station | {"yes": yes, "device": device})
        done = finished_rounds(folder)
        spot = learner.weak_spot(best_round(done).round) if done and only != COLLECT and not stopped else None
    card = learner.first.card
    simulated = card.simulated or setup.robot.startswith("env:")
    result = ImproveResult.of(folder, setup, done, rounds, simulated, stopped, spot, station, bool(only))
    workspace.remember("policy", result.best, card.repo_id, Path(card.root), card.simulated)
    return result


def _run(
    folder: Folder, setup: Setup, learner: Learner, rounds: int, only: str | None, station: dict[str, Any]
) -> str | None:
    """Returns why it stopped, if that was before the last round's trials were done."""
    for index in range(rounds + 1):
        if not folder.is_trained(index):
            if only == COLLECT:
                return f"Round {index} now needs training. Copy {shown(folder.path)} to the machine that trains."
            note(f"Round {index} of {rounds}: training.", "bold")
            learner.train(index, folder.checkpoint(best_round(finished_rounds(folder)).round))
        if log := folder.log(index):
            recover(log)  # a kill may have come while the last trial's recording was being saved
            continue
        if only == TRAIN:
            return f"Round {index} now needs its trials. Copy {shown(folder.path)} to the machine with the robot."
        note(f"Round {index} of {rounds}: trials." if index else "Trials of the first policy.", "bold")
        result = evaluate(
            setup.robot,
            setup.trials,
            folder.checkpoint(index),
            out=folder.trials(index),
            seed=_SEEDS_APART * (setup.seed + 1) + index,
            round_index=index,
            time_limit=setup.time_limit,
            success_reward=setup.success_reward,
            scripted_operator=setup.scripted_operator,
            must_record=True,
            **station,
        )
        if result.stopped or result.skipped:
            return result.stopped or "The trials were interrupted."
        note(f"{result.policies[0].successes} of {setup.trials} trials succeeded with no help.")
    return None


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


def _require_options(rounds: int, trials: int | None, only: str | None, seed: int | None) -> None:
    if not 1 <= rounds <= _MOST_ROUNDS:
        raise TopawrError(f"--rounds {rounds} is out of range.", f"Give 1 to {_MOST_ROUNDS}.")
    if trials is not None:
        require_trials(trials)
    if only not in (None, COLLECT, TRAIN):
        raise unknown_choice("--only", only, (COLLECT, TRAIN))
    if seed is not None and not 0 <= seed <= _MOST_SEED:
        raise TopawrError(f"--seed {seed} is out of range.", f"Give 0 to {_MOST_SEED:,}.")
