"""Cameras whose frames are pictures in the Parquet data files, not videos."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.container import InputContainer
from PIL import Image

from topawr.data import limits, parquet
from topawr.data.video import Footage, Frames
from topawr.support.errors import EpisodeError

_REMEDY = "Restore the file."


@dataclass(frozen=True)
class Pictures(Footage):
    """Its `stamps` are rows of the file."""

    column: str
    root: Path

    def decode(
        self, stamps: list[int], container: InputContainer | None = None, small: tuple[int, int] | None = None
    ) -> Iterator[Frames]:
        for content in encoded_pictures(self.root, self.path, self.column, stamps):
            with _picture(self.path, content) as picture:
                if picture.size[::-1] != self.size:
                    raise EpisodeError(f"The pictures in {self.path} differ in size.", "Record the episode again.")
                try:
                    yield np.array(picture.convert("RGB"))
                except (OSError, SyntaxError) as error:
                    raise EpisodeError(f"A picture in {self.path} is damaged.", _REMEDY) from error


def scan_pictures(root: Path, path: Path, column: str, rows: np.ndarray, fps: float) -> Pictures:
    digest, size = hashlib.sha256(), None
    for content in encoded_pictures(root, path, column, rows.tolist()):
        digest.update(content)
        size = size or _picture(path, content).size[::-1]
    assert size
    times = np.arange(len(rows)) / fps
    return Pictures(path, size, times, rows, (), f"{digest.hexdigest()[:20]}-{len(rows)}", column, root)


def picture_size(root: Path, path: Path, column: str, row: int) -> tuple[int, int]:
    return _picture(path, next(encoded_pictures(root, path, column, [row]))).size[::-1]


def encoded_pictures(root: Path, path: Path, column: str, rows: list[int]) -> Iterator[bytes]:
    """The files' bytes in these rows."""
    for table in parquet.read_rows(path, (column,), np.array(rows)):
        yield from (_content(root, path, cell.as_py()) for cell in table[0])


def _content(root: Path, path: Path, cell: object) -> bytes:
    """A cell holds the bytes, a file's name, or as LeRobot writes it, both."""
    value = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
    if isinstance(value, str):
        limits.require_file(limits.inside(root, root / value), "picture")
        return (root / value).read_bytes()
    if not isinstance(value, bytes):
        raise EpisodeError(f"A frame in {path} has no PNG or JPEG picture.", _REMEDY)
    return value


def _picture(path: Path, content: bytes) -> Image.Image:
    try:
        picture = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "WEBP", "BMP", "TIFF"])
    except (OSError, Image.DecompressionBombError) as error:
        raise EpisodeError(f"A picture in {path} is damaged, or far too large.", _REMEDY) from error
    limits.require_frame_size(path, picture.height, picture.width)
    return picture
