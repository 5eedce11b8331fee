"""A page that shows each live camera over a demonstration's first frame, to catch a moved or swapped one."""

import time
from collections.abc import Mapping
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
<body style="font-family: sans-serif"><p>The live view should line up with the demonstration.
It moves only while topawr waits for a trial to start.</p><img src="view.jpg" style="max-width: 100%">
<script>
setInterval(() => {
  const next = new Image();
  next.onload = () => { document.images[0].src = next.src; };
  next.src = "view.jpg?" + Date.now();
}, 250);
</script>
"""


class View:
    def __init__(self, folder: Path, references: Mapping[str, NDArray[np.uint8]]) -> None:
        self.page = folder / "view.html"
        self._references = references
        self._shown_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._references)

    def show(self, live: Mapping[str, NDArray]) -> None:
        if not self._references or time.monotonic() - self._shown_at < _INTERVAL_S:
            return
        self._shown_at = time.monotonic()
        rows = [_row(key, reference, live[key]) for key, reference in self._references.items()]
        width = max(row.shape[1] for row in rows)
        picture = np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows])
        with suppress(OSError):  # a full disk must not stop a trial
            if not self.page.exists():
                self.page.write_text(_PAGE)
            scratch = self.page.with_name(".view.jpg")
            scratch.write_bytes(cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes())
            scratch.replace(self.page.with_name("view.jpg"))


def _row(key: str, reference: NDArray[np.uint8], live: NDArray[np.uint8]) -> NDArray[np.uint8]:
    size = (round(reference.shape[1] * _HEIGHT / reference.shape[0]), _HEIGHT)
    then, now = (cv2.resize(np.ascontiguousarray(picture), size) for picture in (reference, live))
    panels = {f"{short_name(key)}: both": cv2.addWeighted(then, 0.5, now, 0.5, 0), "demonstration": then, "live": now}
    for title, panel in panels.items():
        for colour, thickness in (((0, 0, 0), 4), ((255, 255, 255), 1)):
            cv2.putText(panel, title, (10, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.7, colour, thickness, cv2.LINE_AA)
    return np.hstack(list(panels.values())).astype(np.uint8)
