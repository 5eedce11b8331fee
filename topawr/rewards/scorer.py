"""A reward that watches one video at a time, most often with a VLM."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from topawr.data.video import Footage
from topawr.labels.file import PREVIEW_HORIZON, Labels
from topawr.labels.measurement import ESTIMATE, Key, Measurement, Settings
from topawr.labels.readings import CUT, OTHER_TASK
from topawr.rewards import steps
from topawr.rewards.method import FRAME_BUDGET, Extras, Video
from topawr.rewards.models import Models
from topawr.rewards.reward import Clip, Reward, Work
from topawr.rewards.sampling import lowered_rate, watch
from topawr.support.threads import threads
from topawr.vlm.model import Advance, Vlm


@dataclass
class Scorer(Reward):
    name: str
    # `estimates.measured_by` makes this from a plain function.
    measure_video: Callable[[Video, Extras, Advance], Measurement]
    models: Models
    # Its prompts, or whatever else would change its values if it changed.
    prompt: str = ""
    uses_vlm: bool = True
    # If set, this many frames spread over the episode, in place of --fps.
    frames: int | None = None
    has_clock: bool = False
    has_checkpoint: bool = False
    takes_subtasks: bool = False
    # A server's requests for one video of so many frames: usually, and at most.
    requests: Callable[[int], tuple[int, int]] = lambda frames: (0, 0)
    # The name and revision of its model, if that is no VLM.
    identity: tuple[str, str] = ("", "")
    # The VLM that plans and verifies steps, if compass is around another reward.
    planner: Models | None = None
    _decoding: dict[Clip, Future[Video]] = field(default_factory=dict, init=False)

    @property
    def progress_from(self) -> str:
        return self.models.options.progress if self.has_clock else ESTIMATE

    @property
    def takes_model(self) -> bool:
        return self.uses_vlm or self.has_checkpoint or self.planner is not None

    @property
    def vlm(self) -> Vlm | None:
        return self.models.vlm if self.uses_vlm else None

    @property
    def model(self) -> tuple[str, str]:
        """Its name and revision."""
        return (self.models.source.name, self.models.source.revision) if self.uses_vlm else self.identity

    def blank_labels(self, camera: str, task: tuple[str, ...], options: Mapping[str, Any]) -> Labels:
        flags = self.models.options
        more = {"bits": self.uses_vlm and flags.bits, "reuse_still": flags.reuse_still, "frames": self.frames}
        in_use = {key: value for key, value in {**options, **more}.items() if value}
        fps = 0.0 if self.frames else flags.fps
        settings = Settings(self.name, *self.model, self.prompt, task, camera, fps, flags.frame_size, options=in_use)
        return Labels(settings, self.progress_from, PREVIEW_HORIZON, {})

    def resume(self, clips: Sequence[Clip], earlier: Mapping[Key, Measurement]) -> dict[Clip, Measurement]:
        found = {clip: earlier[clip.key] for clip in clips if clip.key in earlier}
        return {clip: old for clip, old in found.items() if tuple(old.notes.get("subtasks", ())) == self._steps(clip)}

    def prepare(self, work: Work) -> None:
        self.agree_to([(clip.footage, extras) for clip, extras in work.items()])
        _ = self.vlm  # it is loaded here, before any thread asks for it

    def schedule(self, clips: Sequence[Clip], measure_one: Callable[[Clip], None]) -> None:
        if (vlm := self.vlm) and vlm.concurrency > 1:
            with threads(vlm.concurrency, vlm.cancelled) as pool:
                list(pool.map(measure_one, clips))
            return
        with threads(1) as pool:
            self._decoding = {clips[0]: pool.submit(self.watch_clip, clips[0])}
            for clip, following in pairwise(clips):  # the next is decoded while the model looks at this one
                self._decoding[following] = pool.submit(self.watch_clip, following)
                measure_one(clip)
            measure_one(clips[-1])

    def measure(self, clip: Clip, extras: Extras, advance: Advance) -> Measurement:
        video = self._decoding.pop(clip).result() if clip in self._decoding else self.watch_clip(clip)
        measurement = self.measure_video(video, extras, advance)
        notes = {
            "controls": list(extras.controls),
            "subtasks": list(video.subtasks),
            "lowered_fps": lowered_rate(video),
        }
        return replace(measurement, notes=measurement.notes | {key: value for key, value in notes.items() if value})

    def watch_clip(self, clip: Clip) -> Video:
        return replace(self._sampled(clip.footage, clip.task), episode=clip.episode, subtasks=self._steps(clip))

    def watch_file(self, footage: Footage, task: str, subtasks: tuple[str, ...] = ()) -> Video:
        """A video that belongs to no dataset."""
        return replace(self._sampled(footage, task), subtasks=subtasks)

    def frames_in(self, footage: Footage) -> int:
        """About how many it will be shown."""
        wanted = self.frames or round(footage.times[-1] * self.models.options.fps) + 1
        return min(wanted, len(footage), FRAME_BUDGET)

    def agree_to(self, videos: Sequence[tuple[Footage, Extras]]) -> None:
        """Count the requests that a server will get for these videos, and ask first if they may cost money."""
        models = self.models if self.uses_vlm else self.planner
        if models and models.options.server:
            counts = [self.requests(self.frames_in(footage)) for footage, _ in videos]
            runs = np.array([self._runs(extras) for _, extras in videos])
            models.agree_to(*(runs @ counts).tolist())

    def _runs(self, extras: Extras) -> int:
        """How many videos and tasks one episode amounts to. TOPReward's cut is a prefix that it has already."""
        controls = set(extras.controls) - ({CUT} if self.has_clock else set())
        reworded = 1 + (len(controls - {OTHER_TASK}) if extras.average else 0)
        return 1 + len(controls) + reworded * len(extras.wordings)

    def _sampled(self, footage: Footage, task: str) -> Video:
        return watch(footage, task, self.vlm, self.models.options.fps, self.frames, self.models.options.reuse_still)

    def _steps(self, clip: Clip) -> tuple[str, ...]:
        return (clip.subtasks or steps.annotated(clip.dataset, clip.episode)) if self.takes_subtasks else ()
