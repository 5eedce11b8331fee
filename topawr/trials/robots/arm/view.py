"""A page that shows each live camera over an earlier first frame, to catch a moved camera or to set up a scene."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.data.choose import short_name

_INTERVAL_S = 0.2
_HEIGHT = 360
# It reloads the picture from the disk, so there is no server and no open port.
_PAGE = """<!doctype html><meta charset="utf-8"><title>topawr: camera check</title>
<body style="font-family: sans-serif"><p>The live view should line up with the earlier one.
It moves only while topawr waits for you to start.</p><img src="view.jpg" style="max-width: 100%">
<script>
setInterval(() => {
  const next = new Image();
  next.onload = () => { document.images[0].src = next.src; };
  next.src = "view.jpg?" + Date.now();
}, 250);
</script>
"""


class View:
    def __init__(self, folder: Path, references: Mapping[str, NDArray], title: str = "demonstration") -> None:
        """`title` says what the `references` are of."""
        self.page = folder / "view.html"
        self._references = references
        self._title = title
        self._shown_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._references)

    def show(self, live: Mapping[str, NDArray]) -> None:
        if not self._references or time.perf_counter() - self._shown_at < _INTERVAL_S:
            return
        self._shown_at = time.perf_counter()
        rows = [self._row(key, reference, live[key]) for key, reference in self._references.items()]
        if save_sheet(self.page.with_name("view.jpg"), rows) and not self.page.exists():
            with suppress(OSError):
                self.page.write_text(_PAGE)

    def _row(self, key: str, reference: NDArray, live: NDArray) -> dict[str, NDArray]:
        now = cv2.resize(np.ascontiguousarray(live), reference.shape[1::-1])
        return {f"{short_name(key)}: both": reference // 2 + now // 2, self._title: reference, "live": now}


def save_sheet(file: Path, rows: Sequence[Mapping[str, NDArray]]) -> bool:
    """Rows of pictures, by their titles. Returns whether it was saved: a full disk must not stop a trial."""
    strips = [np.hstack([_titled(title, picture) for title, picture in row.items()]) for row in rows]
    width = max(strip.shape[1] for strip in strips)
    sheet = np.vstack([np.pad(strip, ((0, 0), (0, width - strip.shape[1]), (0, 0))) for strip in strips])
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        scratch = file.with_name(f".{file.name}")
        scratch.write_bytes(cv2.imencode(".jpg", sheet[..., ::-1])[1].tobytes())
        scratch.replace(file)
        return True
    return False


def _titled(title: str, picture: NDArray) -> NDArray:
    panel = cv2.resize(np.ascontiguousarray(picture), (round(picture.shape[1] * _HEIGHT / picture.shape[0]), _HEIGHT))
    for colour, thickness in (((0, 0, 0), 4), ((255, 255, 255), 1)):
        cv2.putText(panel, title, (10, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.7, colour, thickness, cv2.LINE_AA)
    return panel
