from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import evaluate, shared


def command(
    robot: Annotated[str, Option(help="so100, so101, bi_so_follower (two arms), a rig profile, or sim.")],
    teleop_port: Annotated[str | None, Option(help="The leader arm's serial port (two arms: LEFT,RIGHT).")] = None,
    task: Annotated[str | None, Option(help="What the arm does. Default: as in the earlier episodes.")] = None,
    cameras: Annotated[
        list[str] | None, Option("--camera", help="NAME=SOURCE, such as front=0. Default: the rig's cameras.")
    ] = None,
    episodes: Annotated[
        int | None, Option(help="How many to add. Default: 50, or three for each failed trial.")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder, or a dataset to continue.")] = None,
    where: Annotated[Path | None, Option(help="A folder of trials. Demonstrate where they failed.")] = None,
    port: shared.Port = None,
    steer: Annotated[bool, Option(help="Without --where: suggest starts that the dataset lacks.")] = True,
    fps: Annotated[int | None, Option(help="Default: 30, 20 in simulation, or as in the earlier episodes.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds after which a take ends by itself. Default: 120.")] = None,
    countdown: Annotated[float | None, Option(help="Each take starts by itself after this many seconds.")] = None,
    cues: evaluate.Cues = "bell",
    yes: shared.Yes = False,
    units: shared.Units = None,
    recorded_with: shared.RecordedWith = None,
    scripted_operator: Annotated[
        bool, Option("--scripted-operator", help="With --robot sim, where it is always so: a script demonstrates.")
    ] = False,
    seed: Annotated[int, Option(help="Of the simulated starting positions.")] = 0,
    json: shared.Json = False,
) -> None:
    """Record demonstrations with the leader arm.

    With --where, they begin where trials failed.

    \b
    Examples:
      topawr record --robot so101 --teleop-port /dev/ttyACM1 --camera front=0 --out cubes --task "Pick up the cube."
      topawr record --robot so101 --teleop-port /dev/ttyACM1 --out cubes --where outputs/eval/so101-1a2b3c4d
    """
    flags = shared.flags(locals())
    shared.run(lambda: topawr.record(**shared.rig_flags(flags)), json)
