from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import topawr
from topawr.cli import shared
from topawr.cli.evaluate import Countdown, Cues


def command(
    robot: Annotated[str, Option(help="so100, so101, a rig profile, sim, or a LeRobot environment: env:pusht.")],
    settings: Annotated[list[str] | None, Argument(help="Any key=value of the recipe, such as steps=5000.")] = None,
    teleop_port: Annotated[str | None, Option(help="The leader arm's serial port (two arms: LEFT,RIGHT).")] = None,
    rounds: Annotated[int, Option(help="How many times to train. Raise it later to go on.")] = 3,
    trials: Annotated[int | None, Option(help="In each round. Default: 20.")] = None,
    policy: Annotated[Path | None, Option(help="A run, a checkpoint or a Hub id. Default: the latest.")] = None,
    port: shared.Port = None,
    cameras: shared.Cameras = None,
    out: Annotated[Path | None, Option(help="For all policies, trials and rollouts.")] = None,
    remedy: Annotated[
        str | None, Option(help="demonstrations at the failed starts (the default), take-overs, or both.")
    ] = None,
    anew: Annotated[
        bool | None, Option("--anew/--train-on", help="Default: anew, if this machine can do that in 30 minutes.")
    ] = None,
    only: Annotated[str | None, Option(help="collect or train: the half that this machine does.")] = None,
    scripted_operator: Annotated[
        bool, Option("--scripted-operator", help="With --robot sim: a script leads the arm, as you would.")
    ] = False,
    countdown: Countdown = None,
    cues: Cues = "bell",
    judge: Annotated[str | None, Option(help="Who says whether a trial succeeded, as in eval.")] = None,
    yes: shared.Yes = False,
    time_limit: Annotated[
        float | None, Option(help="Seconds. Default: as in eval, or three median demonstrations with take-overs.")
    ] = None,
    success_reward: Annotated[
        float | None, Option(help="In an environment: a trial that reaches this reward is a success.")
    ] = None,
    seed: Annotated[int | None, Option(help="Of the simulated starting positions. Default: 0.")] = None,
    units: shared.Units = None,
    recorded_with: shared.RecordedWith = None,
    dataset: Annotated[str | None, Option(help="The demonstrations of a policy that topawr did not train.")] = None,
    server: shared.Server = None,
    device: shared.Device = None,
    json: shared.Json = False,
) -> None:
    """Improve a policy in rounds.

    Each round runs it, records demonstrations where it fails, and trains again. The best policy is kept.

    \b
    Examples:
      topawr improve --robot so101 --teleop-port /dev/ttyACM1 --rounds 3 --trials 20
      topawr improve --robot sim --scripted-operator --policy outputs/train/awr_sim_fast
    """
    flags = shared.flags(locals())
    first = [flags.pop(name) for name in ("robot", "rounds", "trials", "policy")] + (flags.pop("settings") or [])
    shared.run(lambda: topawr.improve(*first, **shared.rig_flags(flags)), json)
