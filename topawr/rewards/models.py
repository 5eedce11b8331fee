"""The flags that choose a model, and the VLM that they name. It is loaded when it is first needed."""

import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.labels.readings import READINGS
from topawr.rewards.sampling import SAMPLE_FPS
from topawr.support.console import note
from topawr.support.errors import TopawrError, unknown_choice
from topawr.vlm.model import Vlm

if TYPE_CHECKING:
    from topawr.vlm.loading import ModelSource
    from topawr.vlm.server import ServerSource


@dataclass(frozen=True)
class Options:
    """The flags that `relabel`, `score` and `audit` share."""

    model: str | Path | None = None
    server: str | None = None
    device: str | None = None
    bits: int | None = None
    progress: str = "margin"
    fps: float = SAMPLE_FPS
    frame_size: int | None = None
    reuse_still: bool = False
    concurrency: int = 4
    yes: bool = False

    def __post_init__(self) -> None:
        if self.progress not in READINGS:
            raise unknown_choice("--progress", self.progress, READINGS)
        if not 0 < self.fps <= 1000:
            raise TopawrError(f"--fps is {self.fps}.", "Give a number above 0, up to 1000. The paper samples 2.")
        if self.frame_size is not None and self.frame_size < 64:
            raise TopawrError(f"--frame-size is {self.frame_size}.", "Give 64 pixels or more.")
        if self.bits not in (None, 4, 8):
            raise TopawrError(f"--bits is {self.bits}.", "Give 4 or 8, or leave it out.")
        if self.server and self.bits:
            raise TopawrError("--bits is for a model on this machine.", "Leave it out, and quantise on the server.")
        if not 1 <= self.concurrency <= 256:
            raise TopawrError(f"--concurrency is {self.concurrency}.", "Give 1 to 256.")


class Models:
    """Finds and loads one VLM, however many rewards use it."""

    def __init__(self, options: Options) -> None:
        self.options = options
        # If the model was our choice: takes the next smaller one, and returns its name or None.
        self.step_down: Callable[[], str | None] | None = None

    def take(self, model: str, frame_size: int | None) -> None:
        """In place of the model before, whose memory is freed."""
        self.options = replace(self.options, model=model, frame_size=frame_size)
        vars(self).pop("source", None)
        self.unload()

    def unload(self) -> None:
        vars(self).pop("vlm", None)
        gc.collect()

    @property
    def name(self) -> str:
        """As the user gave it. Without one, the model has to be found."""
        return str(self.options.model or self.source.name)

    @cached_property
    def source(self) -> "ModelSource | ServerSource":
        """The model, found but not yet loaded."""
        options = self.options  # each import takes seconds, so it waits until the input is known to be good
        if options.server:
            from topawr.vlm.server import find_server

            return find_server(options.server, str(options.model) if options.model else None, options.concurrency)
        from topawr.vlm.loading import find_model

        return find_model(options.model, options.device, options.bits)

    @cached_property
    def vlm(self) -> Vlm:
        return self.source.load(self.options.frame_size)

    def agree_to(self, usual: int, most: int) -> None:
        """Say how many requests a server is about to get, and ask first where they may cost money."""
        client = getattr(self.source, "client", None)
        if client is None:
            return
        about = f"About {usual}" if usual else "An unknown number of"
        count = f"{about} requests to {client.url}" + (f", at most {most}" if most > usual else "")
        note(f"{count}, and a few to test it. Any that were answered before come from the cache.")
        if client.may_charge and not self.options.yes:
            note("They may cost money. Go on? [y/N]")
            if not (sys.stdin.isatty() and sys.stdin.readline().strip().lower() in ("y", "yes")):
                raise TopawrError(f"{count}, were not agreed to, and none was sent.", "Add --yes to agree.")


@dataclass(frozen=True)
class Request:
    """What a reward's `make` function is given."""

    name: str
    models: Models
    # What follows the colon in NAME:CHECKPOINT.
    named: str = ""
    # Beside other rewards, --model is the VLM that they share.
    is_alone: bool = True

    @property
    def checkpoint(self) -> str:
        """The reward's own model, if the user named one."""
        return self.named or (str(self.models.options.model or "") if self.is_alone else "")
