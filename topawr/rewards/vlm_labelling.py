"""Labels a dataset with TOPReward, measuring only what is not measured yet."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.console import progress_bar
from topawr.episodes.choose import nothing_usable
from topawr.errors import EpisodeError
from topawr.labels.file import Labels
from topawr.labels.measurement import Measurement, Settings
from topawr.labels.store import Key, Store
from topawr.rewards import signal, topreward
from topawr.rewards.labelling import PREVIEW_HORIZON, Job, Labelled
from topawr.rewards.progress import publish
from topawr.rewards.topreward import FROZEN, REVERSED

if TYPE_CHECKING:
    from topawr.vlm.engine import Engine
    from topawr.vlm.loading import ModelSource


@dataclass
class VlmLabeller:
    source: "ModelSource"
    fps: float
    frame_size: int | None
    progress_from: str
    check: bool

    def label(self, job: Job, path: Path) -> Labelled:
        model = self.source.name, self.source.revision
        settings = Settings("topreward", *model, topreward.PROMPT, job.wordings, job.camera, self.fps, self.frame_size)
        store = Store(path, settings)
        with store.locked():
            plan = self._plan(job, store.held())
        if plan:
            self._measure(self._engine, job, plan, store.add)
        with store.locked():
            held = store.held()
            measurements = {index: held[clip.key] for index, clip in job.clips.items() if clip.key in held}
            if not measurements:
                raise nothing_usable(job.dataset, job.skipped)
            labels = Labels(settings, self.progress_from, PREVIEW_HORIZON, measurements)
            sample_size = publish(store, job.dataset, labels)
        return Labelled(labels, [index for index in plan if index not in job.reasons], sample_size)

    @cached_property
    def _engine(self) -> "Engine":
        return self.source.load(self.frame_size)

    def _plan(self, job: Job, held: dict[Key, Measurement]) -> dict[int, list[str]]:
        """This shard's episodes that are left, each with its controls. All shards pick the same controls."""
        controls = [FROZEN, REVERSED] if self.check else [FROZEN]
        clips = {index: job.clips[index] for index in job.selected if index in job.clips}
        picks = signal.control_episodes({index: len(clip.footage) for index, clip in clips.items()})
        done = {index: held[clip.key] for index, clip in clips.items() if clip.key in held}
        controlled = {index for index, item in done.items() if topreward.has_control(item, controls[-1])}
        pending = clips.keys() - done.keys()
        longest = [max((len(clips[index].footage) for index in group), default=0) for group in (controlled, picks)]
        if len(controlled) < len(picks) or longest[0] < longest[1]:  # the clock must cover every episode
            pending |= picks - controlled
        return {index: controls if index in picks else [] for index in job.own if index in pending}

    def _measure(
        self, engine: "Engine", job: Job, plan: dict[int, list[str]], keep: Callable[[Measurement], None]
    ) -> None:
        with progress_bar("Relabelling", sum(len(job.clips[index].footage) for index in plan)) as advance:
            for index, controls in plan.items():
                clip = job.clips[index]

                def advance_share(share: float, frames: int = len(clip.footage)) -> None:
                    advance(share * frames)

                try:
                    keep(topreward.measure(engine, clip.footage, clip.task, self.fps, controls, advance_share))
                except EpisodeError as error:  # its index was sound, but a frame does not decode
                    job.reasons[index] = error.one_line
                    advance_share(1)
