from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared


def command(
    repo_id: Annotated[str | None, Option(help="A Hub id, a folder or a profile. Default: the latest.")] = None,
    root: shared.Root = None,
    task: shared.Task = None,
    camera: shared.Camera = None,
    episodes: Annotated[str | None, Option(help="Such as 0-9,12. Default: all.")] = None,
    reward: Annotated[
        str | None,
        Option(
            help="topreward, fitted (needs no GPU), graph, topreward+fitted, topreward+graph, gvl, describe, compass, "
            "compass+NAME, robometer, sarm, roboreward, robodopamine, vlac, progresslm, r2vlm, scores:NAME (a score "
            "file), or a plug-in. Default: topreward with a GPU, else fitted."
        ),
    ] = None,
    verbose: Annotated[bool, Option("--verbose", help="Print the figures behind the summary.")] = False,
    outcomes: shared.Outcomes = None,
    good_episodes: Annotated[str | None, Option(help="Episodes that end in success, such as 0,3.")] = None,
    together_with: Annotated[
        list[str] | None,
        Option("--with", help="For a reward that learns from the dataset: label this one too, on the same scale."),
    ] = None,
    name: Annotated[str, Option(help="The labels go to scores/NAME.parquet.")] = "topawr",
    out: Annotated[Path | None, Option(help="Put scores/ here, not in the dataset's folder.")] = None,
    push: Annotated[bool, Option("--push", help="Upload the label file to the dataset on the Hub.")] = False,
    device: shared.Device = None,
    check: Annotated[bool, Option(help="Test the reward against frozen, reversed and other controls.")] = True,
    seed: Annotated[int, Option(help="For a reward that learns from the dataset: its random seed.")] = 0,
    model: shared.Model = None,
    server: shared.Server = None,
    bits: shared.Bits = None,
    yes: shared.Pay = False,
    shard: Annotated[str | None, Option(help="I/N: measure only every Nth episode, from the Ith.")] = None,
    wordings: Annotated[
        str | None, Option(help="Average over other wordings of the task: a file of them, or generate.")
    ] = None,
    subtasks: shared.Subtasks = None,
    progress: shared.Progress = "margin",
    fps: shared.SampleFps = 2.0,
    frame_size: shared.FrameSize = None,
    reuse_still: shared.ReuseStill = False,
    concurrency: shared.Concurrency = 4,
    json: shared.Json = False,
) -> None:
    """Find the good and the bad parts of a dataset.

    Every frame gets a progress, an advantage and a weight for training.

    \b
    Examples:
      topawr relabel --repo-id user/dataset
      topawr relabel --repo-id user/dataset --reward fitted --outcomes outcomes.csv
      topawr relabel --repo-id user/dataset --camera top --task "Put the cube in the cup."
    """
    together_with = together_with or []
    flags = shared.flags(locals())
    del flags["verbose"]
    shared.run(lambda: topawr.relabel(**flags), json, verbose)
