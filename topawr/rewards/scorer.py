"""A reward method together with its model: loads the model when it is first needed."""

import gc
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from topawr.data.video import Footage
from topawr.labels.measurement import ESTIMATE, Settings
from topawr.labels.readings import READINGS
from topawr.rewards.method import FRAME_BUDGET, Method, Video
from topawr.rewards.sampling import SAMPLE_FPS, watch
from topawr.support.console import note
from topawr.support.errors import TopawrError, unknown_choice
from topawr.vlm.model import Vlm


class Source(Protocol):
    """A model that was found but not yet loaded."""

    @property
    def name(self) -> str: ...

    @property
    def revision(self) -> str: ...

    def load(self, frame_size: int | None = None) -> Vlm: ...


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
    """Finds and loads one VLM, however many methods use it."""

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

    @cached_property
    def source(self) -> Source:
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
        count = f"{f'About {usual}' if usual else 'An unknown number of'} requests to {client.url}" + (
            f", at most {most}" if most > usual else ""
        )
        note(f"{count}, and a few to test it. Any that were answered before come from the cache.")
        if client.may_charge and not self.options.yes:
            note("They may cost money. Go on? [y/N]")
            if not (sys.stdin.isatty() and sys.stdin.readline().strip().lower() in ("y", "yes")):
                raise TopawrError(f"{count}, were not agreed to, and none was sent.", "Add --yes to agree.")


@dataclass(frozen=True)
class Scorer:
    method: Method
    models: Models
    # For a method that brings its own model: its name and revision.
    identity: tuple[str, str] = ("", "")
    # The camera that such a model was trained on.
    camera: str | None = None
    # Whether --model may name that model.
    has_checkpoint: bool = False
    # The VLM that plans and verifies steps, if compass is around another reward.
    planner: Models | None = None

    @property
    def progress_from(self) -> str:
        return self.models.options.progress if self.method.has_clock else ESTIMATE

    @property
    def takes_model(self) -> bool:
        return self.method.uses_vlm or self.has_checkpoint or self.planner is not None

    @property
    def vlm(self) -> Vlm | None:
        return self.models.vlm if self.method.uses_vlm else None

    def settings(self, camera: str, task: tuple[str, ...] = (), **more: Any) -> Settings:
        options, method = self.models.options, self.method
        model = (self.models.source.name, self.models.source.revision) if method.uses_vlm else self.identity
        more |= {"bits": method.uses_vlm and options.bits, "reuse_still": options.reuse_still, "frames": method.frames}
        sampling = 0.0 if method.frames else options.fps, options.frame_size
        given = {key: value for key, value in more.items() if value}
        return Settings(method.name, *model, method.prompt, task, camera, *sampling, options=given)

    def watch(self, footage: Footage, task: str, subtasks: tuple[str, ...] = ()) -> Video:
        options = self.models.options
        video = watch(footage, task, self.vlm, options.fps, self.method.frames, options.reuse_still)
        return replace(video, subtasks=subtasks)

    def frames_in(self, footage: Footage) -> int:
        """About how many it will be shown."""
        wanted = self.method.frames or round(footage.times[-1] * self.models.options.fps) + 1
        return min(wanted, len(footage), FRAME_BUDGET)

    def agree_to(self, videos: Sequence[tuple[Footage, int]]) -> None:
        """For each footage, so many runs of the method."""
        models = self.models if self.method.uses_vlm else self.planner if self.models.options.server else None
        if models and videos:
            counts = [self.method.requests(self.frames_in(footage)) for footage, _ in videos]
            models.agree_to(*(np.array([runs for _, runs in videos]) @ counts).tolist())
