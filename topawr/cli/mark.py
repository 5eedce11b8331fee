from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared


def command(
    repo_id: Annotated[str | None, Option(help="A Hub id, a folder or a profile. Default: the latest.")] = None,
    good: Annotated[list[str] | None, Option(help="Episodes that do the task well, such as 1,2 or 0-9.")] = None,
    bad: Annotated[list[str] | None, Option(help="Episodes that must not be trained on.")] = None,
    cut: Annotated[list[str] | None, Option(help="EPISODE:FROM-TO, in seconds: do not train on this.")] = None,
    restore: Annotated[list[str] | None, Option(help="EPISODE:FROM-TO: train on this, with a full weight.")] = None,
    dismiss: Annotated[list[str] | None, Option(help="EPISODE:KIND, such as 7:idle: this finding is wrong.")] = None,
    clear: Annotated[list[str] | None, Option(help="Episodes whose marks are all removed.")] = None,
    root: shared.Root = None,
    labels: shared.Labels = None,
    json: shared.Json = False,
) -> None:
    """Call episodes good or bad, and cut stretches. Marks win over every reward. With no mark, it lists them.

    \b
    Examples:
      topawr mark --repo-id user/dataset --good 1,2 --bad 4 --cut 7:3.0-5.5
      topawr mark --repo-id user/dataset --clear 4
    """
    flags = shared.flags(locals())
    shared.run(lambda: topawr.mark(**flags), json)
