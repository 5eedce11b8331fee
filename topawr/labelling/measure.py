"""The one labelling loop: it has a reward measure what is not measured yet, and publishes the labels."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from topawr.assess.signal import SKIPPED
from topawr.data.choose import as_ranges, nothing_usable
from topawr.labelling import shard
from topawr.labelling.job import Job, Labelling
from topawr.labelling.plan import CONTROL_EPISODES, make_plan
from topawr.labelling.publish import publish
from topawr.labels.measurement import FOREIGN, Measurement
from topawr.labels.readings import CONTROLS, FROZEN
from topawr.labels.store import Store
from topawr.rewards.method import Extras
from topawr.rewards.reward import Clip, Reward, Work
from topawr.support.console import progress_bar, warn
from topawr.support.errors import EpisodeError


@dataclass(frozen=True)
class Labeller:
    # It has been fitted already.
    reward: Reward
    # One episode's share of the time that this took.
    fitting_seconds: float
    check: bool
    # Controls on every episode, wordings kept apart, and each episode timed.
    audit: bool

    def label(self, job: Job) -> Labelling:
        blank = self.reward.blank_labels(job.camera, job.wordings, job.texts | {"audit": self.audit})
        if self.reward.learns and not self.check:
            blank = replace(blank, signal=asdict(SKIPPED))
        store = Store(job.path, blank.settings)
        with store.locked():
            held = store.held()
        done = {clip.index: old for clip, old in self.reward.resume(list(job.chosen.values()), held).items()}
        measured, reasons = self._measure(self._work(job, done), store)
        job, measured = shard.exchange(job.skipping(reasons), store, measured, done)
        with store.locked():
            held = store.held()  # other shards may have added to it
            job = job.covering(held.values())
            usable = {index: clip for index, clip in job.clips.items() if index in done or index not in job.reasons}
            earlier = {index: held[clip.key] for index, clip in usable.items() if clip.key in held}
            measurements = dict(sorted((earlier | measured).items()))
            if not measurements:
                raise nothing_usable(job.dataset, job.skipped)
            _warn_of_rates({index: measurements[index] for index in job.shard if index in measurements})
            reasons = store.missing() | job.skipped
            missing = {index: reason for index, reason in reasons.items() if index not in measurements}
            self.reward.save(job.path, blank)
            labelled = publish(store, job, replace(blank, measurements=measurements, missing=missing), sorted(measured))
        return replace(labelled, goals=[i for i in labelled.measured if measured[i].key in self.reward.goals])

    def _work(self, job: Job, done: Mapping[int, Measurement]) -> Work:
        """This process's part of what is left to measure."""
        has_clock = self.reward.has_clock
        controls = CONTROLS if self.check else (FROZEN,) * has_clock
        lengths = {index: len(clip.footage) for index, clip in job.chosen.items()}
        plan = make_plan(lengths, done, controls, self._control_episodes(job), has_clock)
        clips = [job.chosen[index] for index in shard.part_of_this_process(job) if index in plan]
        return {clip: Extras(plan[clip.index], job.rewordings.get(clip.task, ()), not self.audit) for clip in clips}

    def _control_episodes(self, job: Job) -> int:
        """Controls cost a reward that learns very little, TOPReward more, and any other a whole run each."""
        if self.audit:
            return len(job.chosen)
        if self.reward.learns:
            return 2 * CONTROL_EPISODES
        return CONTROL_EPISODES if self.reward.has_clock else CONTROL_EPISODES // 2

    def _measure(self, work: Work, store: Store) -> tuple[dict[int, Measurement], dict[int, str]]:
        """Return the measurements, and why each other episode has none. Each is stored as soon as it is made."""
        measured: dict[int, Measurement] = {}
        reasons: dict[int, str] = {}
        sizes = {clip: len(clip.footage) * (1 + len(extras.controls)) for clip, extras in work.items()}
        if not work:
            return measured, reasons
        began = time.monotonic()
        self.reward.prepare(work)
        # Reading episodes counts as their time. Loading a VLM does not.
        reading_seconds = (time.monotonic() - began) / len(work) if self.reward.learns else 0
        with progress_bar("Measuring", sum(sizes.values())) as advance:

            def measure_one(clip: Clip) -> None:
                started, shares = time.monotonic(), []

                def step(share: float) -> None:
                    shares.append(share)
                    advance(share * sizes[clip])

                try:
                    measurement = self.reward.measure(clip, work[clip], step)
                    measured[clip.index] = self._timed(measurement, reading_seconds + time.monotonic() - started)
                    store.add(measured[clip.index])
                except EpisodeError as error:
                    reasons[clip.index] = error.one_line.rstrip()
                step(max(0.0, 1 - sum(shares)))

            self.reward.schedule(list(work), measure_one)
        return measured, reasons

    def _timed(self, measurement: Measurement, seconds: float) -> Measurement:
        """A score file keeps the time of the run that made it."""
        if not self.audit or self.reward.name == FOREIGN:
            return measurement
        return replace(measurement, notes=measurement.notes | {"seconds": self.fitting_seconds + seconds})


def _warn_of_rates(measurements: Mapping[int, Measurement]) -> None:
    if rates := {index: m.notes["lowered_fps"] for index, m in measurements.items() if "lowered_fps" in m.notes}:
        warn(
            f"Each of episodes {as_ranges(rates)} is over the budget of frames, so it is sampled more sparsely: "
            f"down to {min(rates.values()):g} frames/s."
        )
