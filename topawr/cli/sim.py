from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import topawr
from topawr.cli import shared

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Record in the simulator, or start a virtual arm.",
    epilog="Example: topawr sim record --task pick_cube --out cubes",
)

Task = Annotated[str, Option(help="pick_cube, cube_in_cup, stack_cubes or shuttle_cube.")]


@app.command()
def record(
    task: Task = "pick_cube",
    episodes: Annotated[int, Option(help="At most 10,000.")] = 50,
    out: Annotated[Path | None, Option(help="Default: a new folder in outputs/datasets.")] = None,
    seed: int = 0,
    fps: int = 20,
    mix: Annotated[str | None, Option(help="Shares of flaws. Default: clean=10,miss=12,pause=6,drop=7,fail=15")] = None,
    scene: Annotated[str, Option(help="realistic, or clean: one camera, no noise, no idle time.")] = "realistic",
    area: Annotated[str, Option(help="usual, or wide: the objects start over much more of the table.")] = "usual",
    operator: Annotated[str, Option(help="leader, or keyboard: one who stops about once a second.")] = "leader",
    json: shared.Json = False,
) -> None:
    """Record a scripted operator's imperfect demonstrations as a LeRobot dataset.

    \b
    Example:
      topawr sim record --task pick_cube --episodes 50 --out cubes
    """
    flags = shared.flags(locals())
    del flags["mix"]
    shared.run(lambda: topawr.sim_record(**flags, mix=_shares(mix)), json)


@app.command()
def serve(
    link: Annotated[
        Path, Option(help="Becomes the serial port. LINK-leader becomes the leader's, and LINK.yaml the rig profile.")
    ],
    task: Task = "pick_cube",
    json: shared.Json = False,
) -> None:
    """Run a virtual arm with a serial port, two cameras and a leader arm, until Ctrl-C.

    \b
    Example:
      topawr sim serve --link arm
    """
    shared.run(lambda: topawr.sim_serve(link, task), json)


def _shares(mix: str | None) -> dict[str, float] | None:
    try:
        return None if mix is None else {k: float(v) for k, v in shared.pairs(mix.split(","), "--mix").items()}
    except ValueError as error:
        raise topawr.TopawrError(f"Cannot read --mix {mix}.", "Write it like clean=3,fail=1.") from error
