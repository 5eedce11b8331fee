"""The command line. Each file declares one command's flags and imports nothing heavy."""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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

_HEADINGS = {
    "The main path": ("relabel", "train", "eval", "record", "improve", "run", "doctor"),
    "Cleaning a recording": ("review", "mark", "export", "report"),
    "Trying it without an arm": ("demo", "sim"),
    "Research": ("score", "audit", "tune"),
}


class _UnderHeadings(TyperGroup):
    """Typer itself groups commands only in Rich's boxes."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(limit=100)) for name in names])


app = typer.Typer(
    cls=_UnderHeadings,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
    rich_markup_mode=None,
)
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
      topawr train recipe=awr_fast
      topawr eval --robot so100 --trials 10
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a task's text need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="topawr")
