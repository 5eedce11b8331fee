"""Writes the second half of docs/reference.md from the code: `make reference`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_type_hints

import typer

import topawr
from topawr.cli import app
from topawr.data.profile import DatasetProfile
from topawr.support.result import Result
from topawr.training.recipe import Recipe

PAGE = Path(__file__).parents[1] / "reference.md"
_MARKER = "<!-- `make reference` writes the rest of this page from the code. -->\n"


def page() -> str:
    lines = ["", "## Commands", "", *_commands(typer.main.get_command(app), "topawr")]
    lines += ["## Recipe keys", "", "These are the defaults. A [recipe](train.md#recipes) can set others.", ""]
    lines += [*_keys(Recipe), "## Dataset profile keys", "", *_prose(DatasetProfile), *_keys(DatasetProfile)]
    lines += ["## Python functions", "", *_functions()]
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
    return _table("Key", list(_key_rows(kind, "")))


def _key_rows(kind: type, prefix: str) -> Iterator[tuple[str, str, str]]:
    """A key's meaning is the comment above its field."""
    comments = {name: text for text, name in re.findall(r"((?:    #.*\n)*)    (\w+): ", inspect.getsource(kind))}
    for field in dataclasses.fields(kind):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            yield from _key_rows(field.type, f"{prefix}{field.name}.")
        else:
            yield f"`{prefix}{field.name}`", _value(field.default), re.sub(r"\s*# ", " ", comments[field.name]).strip()


def _functions() -> Iterator[str]:
    for name in topawr.__all__:
        if inspect.isfunction(function := getattr(topawr, name)):
            arguments = [
                each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()
            ]
            yield from (f"### topawr.{name}", "", f"`{name}{inspect.Signature(arguments)}`", "", *_prose(function))
            returned = get_type_hints(function)["return"]
            for result in get_args(returned) or [returned]:
                if issubclass(result, Result):
                    fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(result))
                    yield from (f"`{result.__name__}` has {fields}.", "")


def _prose(documented: object) -> list[str]:
    return [text, ""] if (text := inspect.getdoc(documented)) else []


def _value(default: object) -> str:
    if default in (None, "", dataclasses.MISSING):
        return ""
    text = f"{default:g}" if isinstance(default, float) else str(default)
    return f"`{text.lower() if isinstance(default, bool) else text}`"


def _table(title: str, rows: list[tuple[str, str, str]]) -> list[str]:
    cells = [(title, "Default", "Meaning"), ("---",) * 3, *rows]
    return [*("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells), ""]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
