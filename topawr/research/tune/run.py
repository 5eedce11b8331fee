"""One tuning, from the dataset to the adapter and its audits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topawr.data.choose import nothing_usable
from topawr.labelling.job import Job
from topawr.labels.measurement import Measurement
from topawr.labels.readings import CONTROLS
from topawr.research.tune.audit import Audit, audit_of
from topawr.research.tune.examples import Example, make_examples
from topawr.research.tune.loop import train_adapter
from topawr.research.tune.states import Stored, StoringEngine
from topawr.research.tune.targets import Target
from topawr.research.tune.texts import Texts
from topawr.rewards import topreward
from topawr.rewards.method import Extras, Video
from topawr.rewards.sampling import watch
from topawr.support.console import progress_bar
from topawr.support.devices import is_out_of_memory
from topawr.support.errors import EpisodeError
from topawr.vlm.adapter import CONFIG, Adapter, Record
from topawr.vlm.local import out_of_memory


@dataclass(frozen=True)
class Tuning:
    job: Job
    record: Record
    engine: StoringEngine
    targets: Mapping[int, Target]
    texts: Mapping[str, Texts]
    # Why each episode that was left out was. It grows as videos turn out to be damaged.
    skipped: dict[int, str]

    def run(self, folder: Path) -> tuple[Audit, Audit]:
        """The audits before and after. The second is of the adapter as it was saved."""
        try:
            before = self._audit("Auditing before")
            if not (folder / CONFIG).exists():
                train_adapter(self.engine, self._examples(), self.record, folder)
            Adapter(folder, self.record.model, self.record).apply(self.engine.model)
            return before, self._audit("Auditing after")
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise out_of_memory(self.engine.model.device) from error
            raise

    def _watch(self, index: int) -> Video | None:
        clip = self.job.clips[index]
        try:
            return watch(clip.footage, clip.task, self.engine, self.record.fps)
        except EpisodeError as error:
            self.skipped[index] = error.one_line
            return None

    def _audit(self, title: str) -> Audit:
        measurements: dict[int, Measurement] = {}
        with progress_bar(title, len(self.record.held_out)) as advance:
            for index in self.record.held_out:
                if video := self._watch(index):
                    extras = Extras(CONTROLS, self.texts[video.task].held_out, average=False)
                    measurements[index] = topreward.measure(video, extras)
                advance(1)
        failed = {index for index, outcome in self.job.outcomes.known.items() if outcome < 1}
        if not measurements.keys() - failed:
            raise nothing_usable(self.job.dataset, self.skipped)
        return audit_of(measurements, self.targets, failed)

    def _examples(self) -> list[tuple[Example, Stored]]:
        examples = []
        with progress_bar("Reading the episodes", len(self.record.learned)) as advance:
            for index in self.record.learned:
                if video := self._watch(index):
                    rng = np.random.default_rng([self.record.seed, index])
                    for example in make_examples(video, self.targets[index], self.texts[video.task], rng):
                        examples.append((example, self.engine.store(video.reel, example.queries)))
                advance(1)
        if not examples:
            raise nothing_usable(self.job.dataset, self.skipped)
        return examples
