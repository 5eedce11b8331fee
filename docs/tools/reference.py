"""Writes the second half of docs/reference.md, and docs/rules.md, from the code: `make reference`."""

import dataclasses
import inspect
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args, get_type_hints

import typer

import topawr
from docs.tools import rules
from docs.tools.source import fields, prose, table
from topawr.cli import app
from topawr.data.profile import DatasetProfile
from topawr.hardware.profile import Rig
from topawr.support.result import Result
from topawr.training.recipe import Recipe

PAGE = Path(__file__).parents[1] / "reference.md"
_MARKER = "<!-- `make reference` writes the rest of this page from the code. -->\n"
_STORED = {
    "A policy's card": "policies.card:Card",
    "A plan of trials": "trials.plan:Plan",
    "A trial": "trials.trials:Trial",
    "A policy's tally": "trials.verdict:Tally",
    "A diagnosis": "diagnosis.diagnosis:Diagnosis",
    "A gap": "diagnosis.diagnosis:Gap",
    "A start": "diagnosis.diagnosis:Start",
    "The setup of rounds": "rounds.folder:Setup",
    "A round": "rounds.rounds:Round",
    "The settings of labels": "labels.measurement:Settings",
    "What the joints show": "labels.motion:Motion",
    "A finding": "labels.findings:Finding",
    "A mark": "labels.marks:Mark",
    "The failed episodes": "assess.detection:Detection",
    "An exported episode": "exporting.result:NewEpisode",
    "A removal": "assess.removals:Removal",
    "A recording's note": "data.provenance:Provenance",
}


def page() -> str:
    lines = ["", "## Commands", "", *_commands(typer.main.get_command(app), "topawr")]
    lines += ["## Recipe keys", "", "These are the defaults. A [recipe](train.md#recipes) can set others.", ""]
    lines += [*_keys(Recipe), "## Dataset profile keys", "", *prose(DatasetProfile), *_keys(DatasetProfile)]
    lines += ["## Rig profile keys", "", *_keys(Rig)]
    lines += ["## Python functions", "", *_functions(), "## Stored fields", "", *_stored()]
    return PAGE.read_text("utf-8").partition(_MARKER)[0] + _MARKER + "\n".join(lines)


def _commands(group: Any, prefix: str) -> Iterator[str]:
    for word, command in group.commands.items():
        if getattr(command, "commands", None):
            yield from _commands(command, f"{prefix} {word}")
            continue
        purpose, _, examples = inspect.cleandoc(command.help).partition("\b")
        yield from (f"### {prefix} {word}", "", purpose.strip(), "")
        yield from (f"  {line}" for line in examples.splitlines() if line.startswith("  "))
        rows = [_flag(each) for each in command.params if each.name != "json"]
        yield from ("", *_table("Flag", rows))


def _flag(parameter: Any) -> tuple[str, str, str]:
    names = [*parameter.opts, *parameter.secondary_opts]
    default = "" if parameter.default is False else _value(parameter.default)
    shown = ", ".join(f"`{name if name.startswith('-') else name.upper()}`" for name in names)
    return shown, "required" if parameter.required else default, parameter.help or ""


def _keys(kind: type) -> list[str]:
    return _table("Key", [(f"`{name}`", _value(default), meaning) for name, default, meaning in fields(kind)])


def _functions() -> Iterator[str]:
    for name in topawr.__all__:
        if inspect.isfunction(function := getattr(topawr, name)):
            parameters = inspect.signature(function).parameters.values()
            signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
            yield from (f"### topawr.{name}", "", f"`{name}{signature}`", "", *prose(function))
            returned = get_type_hints(function)["return"]
            for result in get_args(returned) or [returned]:
                if issubclass(result, Result):
                    yield from (f"`{result.__name__}` has:", "", *_fields(result))


def _stored() -> Iterator[str]:
    for title, kind in _STORED.items():
        yield from (f"### {title}", "", *_fields(resolve_name(f"topawr.{kind}")))


def _fields(kind: type) -> list[str]:
    """Neighbours without a comment share a row."""
    rows = []
    for meaning, group in groupby(fields(kind), key=lambda field: field[2]):
        rows.append((", ".join(f"`{name}`" for name, _, _ in group), meaning))
    return table(("Field", "Meaning"), rows)


def _value(default: object) -> str:
    if default in (None, "", dataclasses.MISSING):
        return ""
    text = f"{default:g}" if isinstance(default, float) else str(default)
    return f"`{text.lower() if isinstance(default, bool) else text}`"


def _table(title: str, rows: list[tuple[str, str, str]]) -> list[str]:
    return table((title, "Default", "Meaning"), rows)


def pages() -> dict[Path, str]:
    return {PAGE: page(), PAGE.with_name("rules.md"): rules.page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
