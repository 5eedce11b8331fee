"""Where a policy that is about to be trained will be able to run. `train` says so before it spends hours."""

from contextlib import ExitStack
from pathlib import Path

from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, Demo
from topawr.data.so_arm import ONE_ARM
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.trials.robots.robot import RobotOptions
from topawr.trials.robots.units import require_so_arm, wrist_warning

# People's demonstrations of Push-T cover about this much of its target, and never reach its own mark.
_PUSHT = ["eval", "--robot", "env:pusht", "--trials", "100", "--success-reward", "0.895"]


def trial_command(dataset: Dataset, demo: Demo, card: Card) -> list[str] | None:
    """The words after `topawr` that will take its --policy. None, with a warning, if no station will run it."""
    cameras = {key: (view.shape[0], view.shape[1]) for key, view in card.views.items()}
    vectors = {key: column.shape[1] for key, column in demo.columns.items() if key != ACTION}
    if wrist := wrist_warning(card):
        warn(" ".join(wrist))
    try:
        return _command(dataset, Entrant("The policy", Path(), card, cameras, vectors, demo.columns[ACTION].shape[1]))
    except TopawrError as error:
        warn(f"`topawr eval` will refuse this policy. {error.cause} {error.remedy} Ctrl-C stops the training.")
        return None


def _command(dataset: Dataset, entrant: Entrant) -> list[str]:
    card = entrant.card
    if card.simulated:
        from topawr.trials.robots.simulator import require_simulator

        require_simulator(entrant)
        return ["eval", "--robot", "sim", "--trials", "10"]
    if dataset.is_pusht:
        from topawr.trials.robots.environment import Environment

        Environment("env:pusht", RobotOptions(), ExitStack()).admit([entrant])
        return _PUSHT
    require_so_arm(card, entrant.vectors, entrant.action_size, card.joints)
    if card.units is None:
        note("The joints' units are not stated (dataset.units=degrees or range), so you will be asked for them later.")
    # Only the user knows the units, and which calibration -100..100 is a share of. `doctor` asks for both.
    is_ready = card.units in ("degrees", "radians")
    robot = "so100" if card.joints == ONE_ARM else card.joints.robot_type
    return ["eval", "--robot", robot, "--trials", "10"] if is_ready else ["doctor", "--robot", robot]
