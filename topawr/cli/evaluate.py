from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared

Robot = Annotated[
    str, Option(help="so100, so101, bi_so_follower (two arms), a rig profile, sim, or an environment: env:pusht.")
]
TimeLimit = Annotated[
    float | None, Option(help="Seconds, up to 3600. Default: twice the median demonstration, or the environment's own.")
]
Demonstrations = Annotated[
    str | None,
    Option(help="The demonstrations of a policy that topawr did not train, or a profile that names their joints."),
]
TeleopPort = Annotated[
    str | None, Option(help="The leader arm's serial port (two arms: LEFT,RIGHT). Space or a pedal then takes over.")
]
Countdown = Annotated[float | None, Option(help="On an arm: each trial starts by itself after this many seconds.")]
Cues = Annotated[str, Option(help="On an arm: bell, speech or off. They tell you what happens while you look away.")]


def command(
    robot: Robot,
    trials: Annotated[int, Option(help="For each policy. At most 10,000.")] = 10,
    policy: Annotated[
        list[Path] | None, Option(help="A run, a checkpoint or a Hub id; repeat to compare. Default: the latest.")
    ] = None,
    port: shared.Port = None,
    cameras: shared.Cameras = None,
    teleop_port: TeleopPort = None,
    time_limit: TimeLimit = None,
    countdown: Countdown = None,
    cues: Cues = "bell",
    judge: Annotated[
        str | None,
        Option(help="operator, scene, or a model: fitted or vlm. operator+fitted and the like compare two."),
    ] = None,
    out: Annotated[Path | None, Option(help="For the plan, the log and the rollouts.")] = None,
    yes: shared.Yes = False,
    sequential: Annotated[bool, Option("--sequential", help="Stop at a verdict; --trials is the most.")] = False,
    seed: Annotated[int, Option(help="Of the simulated starting positions.")] = 0,
    record: Annotated[bool, Option(help="Keep the trials as a LeRobot dataset.")] = True,
    units: shared.Units = None,
    recorded_with: shared.RecordedWith = None,
    dataset: Demonstrations = None,
    device: shared.Device = None,
    success_reward: Annotated[
        float | None, Option(help="In an environment: a trial that reaches this reward is a success.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Run trials on the arm or in simulation, and say what they show.

    \b
    Examples:
      topawr eval --robot so100 --trials 10
      topawr eval --robot so101 --teleop-port /dev/ttyACM1 --countdown 10 --cues speech
      topawr eval --robot sim --trials 100 --policy outputs/train/one --policy outputs/train/other
      topawr eval --robot env:pusht --trials 200 --success-reward 0.895 --no-record
    """
    flags = shared.flags(locals())
    shared.run(lambda: topawr.evaluate(**shared.rig_flags(flags)), json)
