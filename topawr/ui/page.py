"""Puts the sections on one page. Every text is escaped, and the page loads nothing but its own videos."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from topawr.support.errors import TopawrError
from topawr.support.files import replacing
from topawr.ui import charts

_MARK = b'<meta name="generator" content="topawr">'


@dataclass(frozen=True)
class Section:
    # The name of its template: labels, audit, training, evaluation, rounds or offline.
    kind: str
    title: str
    content: dict[str, Any]


def require_replaceable(path: Path) -> None:
    if path.exists() and not (path.is_file() and _MARK in path.read_bytes()[:1000]):
        raise TopawrError(
            f"{path} exists, and is not a report of topawr's.", "Give --out a new file, such as report.html."
        )


def write_page(path: Path, sections: list[Section]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(render("page.html", sections=sections), encoding="utf-8", errors="replace")


def render(template: str, **content: object) -> str:
    return _environment().get_template(template).render(content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("topawr.ui"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    environment.globals["box"] = charts
    return environment


def _number(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(float(value), f"z{form}").replace("-", "−")  # noqa: RUF001
