"""Makes the simulator or an arm ready for takes. The card says what the episodes must be like."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from topawr.data.demos import STATE
from topawr.data.provenance import Provenance
from topawr.data.so_arm import LEROBOT_UNITS, ONE_ARM, Joints
from topawr.demonstrating.takes import Teleoperation
from topawr.hardware.faults import Stop
from topawr.policies.card import Card
from topawr.sim.remote import RemoteScene
from topawr.sim.tasks import TASKS, get_task
from topawr.support.errors import TopawrError, unknown_choice
from topawr.trials.robots.arm.robot import ArmRobot
from topawr.trials.robots.robot import Robot
from topawr.trials.robots.units import conversion, recorded_calibrations, require_so_arm

_FPS, _SIMULATED_FPS = 30, 20
# Only to know that the joints are not in radians.
_ANY_SPEED = 100.0


@dataclass(frozen=True)
class Ready:
    """Nothing has moved yet."""

    teleoperation: Teleoperation
    card: Card
    cameras: Mapping[str, tuple[int, int]]
    provenance: Provenance
    # For the question before an arm moves.
    what_moves: str = ""


def new_card(robot: Robot, name: str, task: str | None, fps: int | None) -> Card:
    """For a recording that follows no earlier one."""
    joints, units = ONE_ARM, "degrees"
    if isinstance(robot, ArmRobot):
        joints, units = robot.rig.joints, robot.options.units or robot.rig.units
    if units not in LEROBOT_UNITS:
        raise unknown_choice("units of a new recording", units, LEROBOT_UNITS)
    card = Card(
        task=task or _default_task(robot),
        rubric=[],
        fps=fps or (_SIMULATED_FPS if robot.simulated else _FPS),
        joint_names=joints.keys,
        units=None,
        start_pose=[0.0] * len(joints),
        top_speed=[_ANY_SPEED] * len(joints),
        seconds=1.0,
        simulated=robot.simulated,
        repo_id=name,
        root="",
        scene="realistic" if robot.simulated else "clean",
    )
    return card.stating(units, None)


def task_text(robot: Robot, task: str | None) -> str | None:
    """In the simulator, a task's name also serves."""
    if task is not None and not task.strip():
        raise TopawrError("--task is empty.", 'Say what the arm does, such as --task "Put the cube in the box."')
    is_known = task in {known.instruction for known in TASKS.values()}
    if task and robot.simulated and (task in TASKS or not (is_known or isinstance(robot, ArmRobot))):
        return get_task(task).instruction
    return task and task.strip()


def ready_simulator(card: Card, seed: int) -> Ready:
    from topawr.demonstrating.simulated import Simulated  # MuJoCo is slow to import

    simulated = Simulated(card, seed)
    return Ready(simulated, card, simulated.cameras, Provenance("degrees", []))


def ready_arm(robot: ArmRobot, card: Card, time_limit: float, seed: int) -> Ready:
    """New episodes count from the same zero as the earlier ones, even if the arm has been calibrated since."""
    preflight, checkup, options = robot.preflight, robot.preflight.checkup, robot.options
    card = _with_units(robot, card, robot.rig.joints)
    check_both_arms(robot)
    _open_cameras(robot, card)
    checkup.require_fine()
    if not robot.operator.present and not (options.yes and (preflight.has_scripted_leader or options.countdown)):
        remedy = "Run it in a terminal, or add --yes, --countdown and --time-limit."
        raise TopawrError("There is no terminal in which to start and end the takes.", remedy)

    from topawr.demonstrating.led_arm import LedArm  # LeRobot takes seconds to import
    from topawr.hardware.cameras import picture

    if not (card.root or options.recorded_with):  # it follows no earlier recording
        card = replace(card, calibrations=[calibration.joints for calibration in checkup.calibrations])
    units = conversion(card, robot.rig, checkup.calibrations, options.recorded_with)
    recorded = recorded_calibrations(card, robot.rig, options.recorded_with) or checkup.calibrations
    sizes = {key: picture(key, camera).shape[:2] for key, camera in checkup.cameras.items()}
    moves = f"Hold the leader, whose motors stay off. Then {robot.rig.joints.noun} on {checkup.port} will follow it."
    assert card.units
    provenance = Provenance(card.units, [calibration.joints for calibration in recorded])
    return Ready(LedArm(preflight, card, units, time_limit, seed), card, sizes, provenance, moves)


def check_both_arms(robot: ArmRobot) -> None:
    if not robot.options.teleop_port:
        raise TopawrError("Recording needs the leader arm.", "Give --teleop-port. `lerobot-find-port` shows it.")
    robot.preflight.check_arms(robot.operator.confirms)


def _with_units(robot: ArmRobot, card: Card, joints: Joints) -> Card:
    stated = robot.options.units
    if stated and card.units not in (None, stated):
        raise TopawrError(f"{card.repo_id} is in {card.units}, not {stated}.", "Leave out --units.")
    card = card.stating(stated, None)
    require_so_arm(card, {STATE: len(card.start_pose)}, len(card.top_speed), joints)
    return card.stating(robot.units_of(card), None)


def _open_cameras(robot: ArmRobot, card: Card) -> None:
    """Those of the earlier episodes, or else all that the rig and --camera name."""
    from topawr.trials.robots.arm.camera_check import CameraCheck

    mapping, listed = robot.options.cameras, robot.rig.cameras
    names = [*(name for name in listed if name not in mapping.values()), *mapping]
    sizes = card.camera_sizes or {key: (view.shape[0], view.shape[1]) for key, view in card.views.items()}
    wanted = sizes or dict.fromkeys(f"observation.images.{name}" for name in names)
    if not wanted:
        remedy = "Name each, such as --camera front=0 --camera wrist=2. `lerobot-find-cameras` lists them."
        raise TopawrError("Recording needs a camera.", remedy)
    CameraCheck(robot.preflight.checkup, robot.operator, wanted, card.views, card.fps).run(mapping)


def _default_task(robot: Robot) -> str:
    if not robot.simulated:
        raise TopawrError("A new recording needs --task.", 'Say what the arm does: --task "Put the cube in the box."')
    if not (isinstance(robot, ArmRobot) and robot.rig.scene):
        return TASKS["pick_cube"].instruction
    with closing(RemoteScene(robot.rig.scene)) as scene:
        try:
            return scene.task()
        except Stop as stop:
            raise TopawrError(stop.cause, stop.remedy) from stop
