from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared


def command(
    repo_id: Annotated[str | None, Option(help="A Hub id, a folder or a profile. Default: the latest.")] = None,
    out: Annotated[Path | None, Option(help="The new folder. Default: a new one in outputs/datasets.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be removed, and write nothing.")] = False,
    keep: Annotated[
        str, Option(help="What to leave in: reasons such as failed,undone,idle. With all, only your marks count.")
    ] = "",
    episodes: Annotated[str | None, Option(help="Take only these, such as 0-9,12. Default: all.")] = None,
    push: Annotated[str | None, Option(help="Also upload it to this new id on the Hub, as a private dataset.")] = None,
    root: shared.Root = None,
    labels: Annotated[str | None, Option(help="A label file's name or path. Default: the latest, if any.")] = None,
    verbose: Annotated[bool, Option("--verbose", help="Print the times of what is removed.")] = False,
    json: shared.Json = False,
) -> None:
    """Write a copy of a dataset without its bad parts.

    Those are the bad episodes, the mistakes and the idling.

    \b
    Examples:
      topawr export --repo-id user/dataset --dry-run
      topawr export --repo-id user/dataset --out clean
      topawr export --repo-id user/dataset --out clean --keep undone --push user/dataset_clean
    """
    flags = shared.flags(locals())
    del flags["verbose"]
    shared.run(lambda: topawr.export(**flags), json, verbose)
