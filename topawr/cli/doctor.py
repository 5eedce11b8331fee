from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared
from topawr.cli.evaluate import TeleopPort


def command(
    robot: Annotated[str, Option(help="so100, so101, bi_so_follower (two arms), or a rig profile.")] = "so100",
    policy: Annotated[list[Path] | None, Option(help="Also make every check of this policy that eval makes.")] = None,
    port: shared.Port = None,
    cameras: shared.Cameras = None,
    teleop_port: TeleopPort = None,
    offline: Annotated[
        bool, Option("--offline", help="With no robot: rank the policies, or a run's checkpoints, on recorded frames.")
    ] = False,
    new_rest_pose: Annotated[bool, Option("--new-rest-pose", help="Record the rest pose again.")] = False,
    units: shared.Units = None,
    recorded_with: shared.RecordedWith = None,
    yes: shared.Yes = False,
    dataset: Annotated[
        str | None,
        Option(help="The policy's demonstrations, as for eval. With --offline: any episodes of its task."),
    ] = None,
    judge: Annotated[str | None, Option(help="Also check this judge, as for eval.")] = None,
    device: shared.Device = None,
    json: shared.Json = False,
) -> None:
    """Check the servos, the calibration, the cameras and a policy. Nothing moves.

    \b
    Examples:
      topawr doctor --robot so101 --policy outputs/train/awr_pick_cube
      topawr doctor --offline --policy outputs/train/one --policy outputs/train/other
    """
    flags = shared.flags(locals())
    shared.run(lambda: topawr.doctor(**shared.rig_flags(flags)), json)
