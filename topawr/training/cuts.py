"""Takes what the user has cut out of the episodes that training sees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from topawr.data.demos import Demo
from topawr.labels.marks import Mark
from topawr.support.arrays import Array, spans_of


@dataclass(frozen=True)
class Piece:
    demo: Demo
    # For each frame: its weight, and whether the action chunks that reach it skip it.
    weights: Array
    skips: NDArray[np.bool_]

    def unweighted(self) -> "Piece":
        return Piece(self.demo, np.ones_like(self.weights), np.zeros_like(self.skips))


def pieces(demo: Demo, weights: Array, skips: NDArray[np.bool_], mark: Mark) -> Iterator[Piece]:
    """Each stretch between cuts, as an episode of its own. A bad episode has none.

    A weight of 0 would not do: the action chunks that begin before a cut would still teach what is in it.
    Here they end at the cut, padded as at an episode's end.
    """
    length = demo.episode.length
    for first, stop in spans_of(~mark.cut_frames(length)):
        if stop - first == length:
            yield Piece(demo, weights, skips)
            return
        columns = {key: column[first:stop] for key, column in demo.columns.items()}
        footage = {camera: each.only(np.arange(first, stop)) for camera, each in demo.footage.items()}
        part = Demo(replace(demo.episode, length=stop - first), columns, footage)
        yield Piece(part, weights[first:stop], skips[first:stop])
