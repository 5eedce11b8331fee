"""Reads the comments of the source: what a module is for, its named numbers, and the meaning of each field."""

import ast
import dataclasses
import inspect
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[2] / "topawr"


def purpose(module: str) -> str:
    """`module` is a path in the package, without its suffix."""
    return ast.get_docstring(ast.parse(_text(module))) or ""


def numbers(module: str) -> Iterator[tuple[str, str]]:
    """Each comment that stands above named numbers, and those numbers."""
    lines = _text(module).splitlines()
    for node in ast.parse("\n".join(lines)).body:
        if isinstance(node, ast.Assign) and (comment := _comment_above(lines, node.lineno)):
            parts = list(ast.walk(node.value))
            constants = [part.value for part in parts if isinstance(part, ast.Constant)]
            is_plain = not any(isinstance(part, ast.Call | ast.Name | ast.Dict) for part in parts)
            if is_plain and constants and all(type(value) in (int, float) for value in constants):
                yield comment, ast.get_source_segment("\n".join(lines), node.value) or ""


def fields(kind: type, prefix: str = "") -> Iterator[tuple[str, object, str]]:
    """Each one's name, default and comment. Those of a section have its name in front."""
    lines = inspect.getsource(kind).splitlines()
    (definition,) = ast.parse("\n".join(lines)).body
    assert isinstance(definition, ast.ClassDef)
    places = {ast.unparse(node.target): node.lineno for node in definition.body if isinstance(node, ast.AnnAssign)}
    for field in dataclasses.fields(kind):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            yield from fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.default, _comment_above(lines, places.get(field.name, 1))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [header, ["---"] * len(header), *rows]
    return [*("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells), ""]


def prose(documented: Any) -> list[str]:
    return [text, ""] if (text := inspect.getdoc(documented)) else []


def _text(module: str) -> str:
    return (PACKAGE / f"{module}.py").read_text("utf-8")


def _comment_above(lines: Sequence[str], number: int) -> str:
    above = takewhile(lambda line: line.startswith("#"), (line.strip() for line in reversed(lines[: number - 1])))
    return " ".join(line.lstrip("# ") for line in reversed(list(above)))
