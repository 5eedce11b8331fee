from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared


def command(
    repo_id: Annotated[
        list[str] | None, Option(help="A Hub id, a folder or a profile ('oxe_*' matches several); repeat for more.")
    ] = None,
    reward: Annotated[
        str,
        Option(
            help="One or more, with commas: relabel's rewards, or the scripted true_progress, clock, change, noise."
        ),
    ] = "topreward",
    outcomes: shared.Outcomes = None,
    episodes: Annotated[str | None, Option(help="Such as 0-9,12. Default: up to 50, or all of a benchmark.")] = None,
    task: shared.Task = None,
    camera: shared.Camera = None,
    model: shared.Model = None,
    root: shared.Root = None,
    out: Annotated[Path | None, Option(help="Default: a folder in outputs/audit.")] = None,
    wordings: Annotated[
        str | None, Option(help="A file of other wordings, generate, or none. Default: generate, for topreward.")
    ] = None,
    subtasks: shared.Subtasks = None,
    paper: Annotated[bool, Option("--paper", help="The paper's VOC; with no --repo-id, on its datasets.")] = False,
    benchmark: Annotated[
        str | None,
        Option(
            help="A public benchmark, from the Hub or --root: manirewardbench, oxe, contextprogress, dnabench, "
            "roborewardbench or robormbench."
        ),
    ] = None,
    progress: shared.Progress = "margin",
    fps: shared.SampleFps = 2.0,
    frame_size: shared.FrameSize = None,
    reuse_still: shared.ReuseStill = False,
    device: shared.Device = None,
    bits: shared.Bits = None,
    server: shared.Server = None,
    concurrency: shared.Concurrency = 4,
    yes: shared.Pay = False,
    json: shared.Json = False,
) -> None:
    """Say whether to trust a reward, or compare several.

    \b
    Examples:
      topawr audit --repo-id user/dataset
      topawr audit --repo-id user/dataset --reward topreward,describe,graph --outcomes outcomes.csv
      topawr audit --paper
      topawr audit --benchmark roborewardbench --reward roboreward
    """
    flags = shared.flags(locals())
    shared.run(lambda: topawr.audit(**flags), json)
