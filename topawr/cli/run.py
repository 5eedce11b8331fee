from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import evaluate, shared


def command(
    robot: evaluate.Robot,
    policy: Annotated[Path | None, Option(help="A run, a checkpoint or a Hub id. Default: the latest.")] = None,
    repeat: Annotated[int | None, Option(help="Default: until you quit, or once without a terminal.")] = None,
    port: shared.Port = None,
    cameras: shared.Cameras = None,
    time_limit: evaluate.TimeLimit = None,
    countdown: evaluate.Countdown = None,
    cues: evaluate.Cues = "bell",
    yes: shared.Yes = False,
    units: shared.Units = None,
    recorded_with: shared.RecordedWith = None,
    dataset: evaluate.Demonstrations = None,
    device: shared.Device = None,
    json: shared.Json = False,
) -> None:
    """Run a policy again and again, with all guards and no judging.

    \b
    Examples:
      topawr run --robot so101
      topawr run --robot so101 --policy user/policy --countdown 5 --repeat 20
    """
    flags = shared.flags(locals())
    shared.run(lambda: topawr.run(**shared.rig_flags(flags)), json)
