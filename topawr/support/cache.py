"""Keeps an encoder's features on disk, since a reward that fits needs all episodes again when one is added."""

import io
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from topawr.support.files import read_checked, write_checked, writing
from topawr.support.workspace import OUTPUTS


def cached(folder: str, name: str, compute: Callable[[], NDArray], required: bool = True) -> NDArray:
    """Unless it is `required`, a cache that cannot be written only costs time."""
    path = OUTPUTS / "cache" / folder / f"{name}.npy"
    if (content := read_checked(path)) is not None:
        return np.load(io.BytesIO(content))
    np.save(buffer := io.BytesIO(), features := compute())
    remedy = "Free some space, or work in a directory that you can write to."
    with writing(path, remedy) if required else suppress(OSError):
        write_checked(path, buffer.getvalue())
    return features
