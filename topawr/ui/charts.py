"""The geometry of the page's charts. The templates draw it as SVG, so the page needs no library."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

WIDTH, HEIGHT = 480, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 468, 10, 192


@dataclass(frozen=True)
class Chart:
    x_title: str
    # Each tick's place and text.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    # By name, the points of a polyline; and each bar's x, y, width and height.
    lines: dict[str, str]
    bars: list[tuple[float, float, float, float]]


def thinned(values: ArrayLike, count: int) -> list[float]:
    dense = np.asarray(values, float)
    places = np.linspace(0, len(dense) - 1, min(count, len(dense)))
    return np.interp(places, np.arange(len(dense)), dense).round(3).tolist()


def sparkline(shares: ArrayLike) -> str:
    """In a box of 100 by 24."""
    values = np.array(thinned(shares, 24))
    return _points(np.linspace(1, 99, len(values)), 23 - 22 * values)


def line_chart(series: Mapping[str, tuple[ArrayLike, ArrayLike]], x_title: str) -> Chart:
    xs, ys = (_Axis(np.concatenate([pair[n] for pair in series.values()]), *ends) for n, ends in enumerate(_ENDS))
    return Chart(x_title, xs.ticks, ys.ticks, {name: _points(xs(x), ys(y)) for name, (x, y) in series.items()}, [])


def histogram(counts: ArrayLike, edges: ArrayLike, x_title: str) -> Chart:
    """The bars are per cent of all."""
    shares = 100 * np.asarray(counts) / np.asarray(counts).sum()
    xs, ys = _Axis(edges, *_ENDS[0]), _Axis([0, *shares], *_ENDS[1])
    lefts, tops = xs(edges), ys(shares)
    bars = [(lefts[n] + 0.5, top, lefts[n + 1] - lefts[n] - 1, BOTTOM - top) for n, top in enumerate(tops)]
    return Chart(x_title, xs.ticks, [(y, f"{text}%") for y, text in ys.ticks], {}, np.round(bars, 1).tolist())


_ENDS = ((LEFT, RIGHT), (BOTTOM, TOP))


class _Axis:
    """Spans the values, from one round tick to another."""

    def __init__(self, values: ArrayLike, start: float, end: float) -> None:
        low, high = float(np.asarray(values).min()), float(np.asarray(values).max())
        if not np.isfinite([low, high]).all():
            raise ValueError("a value to draw is not a number")
        rough = (high - low or abs(high) or 1) / 5
        step = next(x for x in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if x >= rough)
        first = np.floor(low / step + 1e-6)
        marks = step * np.arange(first, max(first + 1, np.ceil(high / step - 1e-6)) + 1)
        self._span, self._ends = marks[[0, -1]], (start, end)
        self.ticks = [(float(self(mark)), f"{mark + 0.0:,.6g}") for mark in marks]

    def __call__(self, values: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(values, float), self._span, self._ends).round(1)


def _points(xs: np.ndarray, ys: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
