"""A chart that stands by itself, for a notebook or a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from topawr.support.console import printable
from topawr.support.errors import TopawrError
from topawr.support.files import replacing, writing
from topawr.ui.charts import line_chart, thinned
from topawr.ui.page import render

_POINTS = 240
_TITLE_LETTERS = 72

# Seconds, and a value for each.
type Series = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class Plot:
    """A notebook shows it as a picture."""

    svg: str = field(repr=False)

    def save(self, path: str | Path) -> Path:
        if (file := Path(path).expanduser()).suffix.lower() != ".svg":
            raise TopawrError(f"A plot cannot be saved as {file.name}.", "Give a name that ends in .svg.")
        with writing(file), replacing(file) as scratch:
            scratch.write_text(self.svg, encoding="utf-8")
        return file

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        return self.svg


def plot_curves(
    title: str,
    curves: Mapping[str, Series],
    weight: Series | None = None,
    stretches: Sequence[tuple[str, float, float]] = (),
) -> Plot:
    """Progress by name, over an area for the weight and a band for each named stretch."""
    series: dict[str, Series] = {
        f"curve {name}": (thinned(x, _POINTS), thinned(y, _POINTS)) for name, (x, y) in curves.items()
    }
    if weight:
        x, y = (np.array(thinned(values, _POINTS)) for values in weight)
        series["weight"] = np.pad(x, 1, "edge"), np.pad(y, 1)
    series |= {f"band {n}": ([a, a, b, b], [0, 1, 1, 0]) for n, (_, a, b) in enumerate(stretches)}
    chart = line_chart(series | {"frame": ([0, 0], [0, 1])}, "seconds")
    title = printable(" ".join(title.split())).encode(errors="replace").decode()
    short = title if len(title) <= _TITLE_LETTERS else f"{title[: _TITLE_LETTERS - 1]}…"
    names = [name for name, _, _ in stretches]
    return Plot(render("plot.svg", chart=chart, title=title, short=short, curves=list(curves), bands=names))
