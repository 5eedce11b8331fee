from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import topawr
from topawr.cli import shared


def command(
    paths: Annotated[
        list[Path] | None,
        Argument(help="Label files or their datasets, audits, training runs, evaluations. Default: the latest labels."),
    ] = None,
    out: Annotated[Path | None, Option(help="The HTML file. Default: a new one in outputs/reports.")] = None,
    repo_id: Annotated[str | None, Option(help="The labels' dataset, if they are not in its folder.")] = None,
    outcomes: shared.Outcomes = None,
    episodes: Annotated[str | None, Option(help="Make videos only of these, such as 0-9,12. Default: all.")] = None,
    videos: Annotated[bool, Option(help="Put videos that any browser plays in a folder beside the file.")] = True,
    overlay: Annotated[bool, Option("--overlay", help="Also write each video with its curve drawn on it.")] = False,
    json: shared.Json = False,
) -> None:
    """Show labels, training or trials on one HTML page. It opens offline.

    \b
    Examples:
      topawr report my_dataset/scores/topawr.parquet
      topawr report my_dataset --overlay --episodes 0-2
      topawr report outputs/train/awr_pick_cube outputs/eval/so100-1a2b3c4d --out result.html
    """
    flags = {key: value for key, value in shared.flags(locals()).items() if key != "paths"}
    shared.run(lambda: topawr.report(*(paths or ()), **flags), json)
