"""The command line. Each file declares one command's flags and imports nothing heavy."""

import io
import sys
from typing import Annotated

import typer

from topawr.cli import (
    audit,
    demo,
    doctor,
    evaluate,
    export,
    improve,
    mark,
    record,
    relabel,
    report,
    review,
    run,
    score,
    sim,
    train,
    tune,
)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False, rich_markup_mode=None)
# In the order of --help: the main path first, and research last.
app.command("relabel")(relabel.command)
app.command("train", context_settings={"ignore_unknown_options": True})(train.command)
app.command("eval")(evaluate.command)
app.command("record")(record.command)
app.command("improve")(improve.command)
app.command("run")(run.command)
app.command("doctor")(doctor.command)
app.command("review")(review.command)
app.command("mark")(mark.command)
app.command("export")(export.command)
app.command("report")(report.command)
app.command("demo")(demo.command)
app.command("score")(score.command)
app.command("audit")(audit.command)
app.command("tune")(tune.command)
app.add_typer(sim.app, name="sim")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("topawr"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Better SO-100 and SO-101 policies from imperfect demonstrations.

    \b
    Example:
      topawr relabel --repo-id user/dataset
      topawr train recipe=awr_pick_cube
      topawr eval --robot so100 --trials 10
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a task's text need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="topawr")
