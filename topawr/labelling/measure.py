"""Labels a dataset one episode at a time, measuring only what is not measured yet."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from topawr.data.choose import as_ranges, nothing_usable
from topawr.labelling import shard
from topawr.labelling.job import Clip, Job, Labelling
from topawr.labelling.plan import CONTROL_EPISODES, Plan, make_plan
from topawr.labelling.publish import publish
from topawr.labels.file import PREVIEW_HORIZON, Labels
from topawr.labels.measurement import Key, Measurement
from topawr.labels.readings import CONTROLS, CUT, FROZEN, OTHER_TASK
from topawr.labels.store import Store
from topawr.rewards import demonstration, steps
from topawr.rewards.method import Extras, Video
from topawr.rewards.sampling import lowered_rate
from topawr.rewards.scorer import Scorer
from topawr.support.console import progress_bar, warn
from topawr.support.errors import EpisodeError
from topawr.support.threads import threads
from topawr.vlm.model import Advance


@dataclass(frozen=True)
class Labeller:
    scorer: Scorer
    check: bool = True
    # Controls on every episode, wordings kept apart, and each episode timed.
    audit: bool = False

    def label(self, job: Job) -> Labelling:
        wordings = {task: [asdict(wording) for wording in own] for task, own in job.rewordings.items()}
        subtasks = {task: list(own) for task, own in job.subtasks.items()}
        settings = self.scorer.settings(
            job.camera, job.wordings, wordings=wordings, subtasks=subtasks, audit=self.audit
        )
        if (expected := self.scorer.camera) in job.dataset.cameras and expected != job.camera:
            warn(f"This model was trained on {expected}, and is shown {job.camera}. --camera changes that.")
        store = Store(job.path, settings)
        with store.locked():
            held = store.held()
        if self.scorer.method.takes_demonstration:
            clips = demonstration.with_demonstrations(job.chosen, job.outcomes.known, held.values())
            job = replace(job, clips={**job.clips, **clips})
        plan = self._plan(job, held)
        plan = {index: plan[index] for index in shard.own_part(job) if index in plan}
        job = job.skipping(self._measure(job, plan, store.add))
        job, measured = shard.exchange(job, store, [index for index in plan if index not in job.reasons])
        with store.locked():
            held = store.held()
            job = job.covering(held.values())
            measurements = {index: held[clip.key] for index, clip in sorted(job.clips.items()) if clip.key in held}
            if not measurements:
                raise nothing_usable(job.dataset, job.skipped)
            missing = {
                index: why for index, why in (store.missing() | job.skipped).items() if index not in measurements
            }
            _warn_of_rates({index: measurements[index] for index in job.own if index in measurements})
            labels = Labels(settings, self.scorer.progress_from, PREVIEW_HORIZON, measurements, missing)
            return publish(store, job, labels, measured)

    def _plan(self, job: Job, held: dict[Key, Measurement]) -> Plan:
        method = self.scorer.method
        controls = CONTROLS if self.check else (FROZEN,) * method.has_clock
        clips = job.chosen
        lengths = {index: len(clip.footage) for index, clip in clips.items()}
        count = len(clips) if self.audit else CONTROL_EPISODES if method.has_clock else CONTROL_EPISODES // 2
        done = {index: held[clip.key] for index, clip in clips.items() if clip.key in held}
        done = {i: m for i, m in done.items() if tuple(m.notes.get("subtasks", ())) == self._subtasks(job, clips[i])}
        done = {i: m for i, m in done.items() if demonstration.is_current(m, clips[i].demonstration)}
        return make_plan(lengths, done, controls, count, method.has_clock)

    def _subtasks(self, job: Job, clip: Clip) -> tuple[str, ...]:
        if not self.scorer.method.takes_subtasks:
            return ()
        return job.subtasks.get(clip.task) or steps.annotated(job.dataset, clip.episode)

    def _measure(self, job: Job, plan: Plan, keep: Callable[[Measurement], None]) -> dict[int, str]:
        """Returns why each episode that failed did."""
        reasons: dict[int, str] = {}
        if not plan:
            return reasons
        if self.scorer.method.reads_joints:
            job.dataset.fetch(job.clips[index].episode.data for index in plan)
        videos = {index: (job.clips[index].footage, self._runs(job, index, plan[index])) for index in plan}
        self.scorer.agree_to(list(videos.values()))
        sizes = {index: self.scorer.frames_in(footage) * runs for index, (footage, runs) in videos.items()}
        vlm = self.scorer.vlm
        workers = vlm.concurrency if vlm else 1

        def watch(index: int) -> Video:
            clip = job.clips[index]
            video = self.scorer.watch(clip.footage, clip.task, self._subtasks(job, clip))
            return replace(video, episode=clip.episode, demonstration=clip.demonstration)

        with progress_bar("Measuring", sum(sizes.values())) as advance:

            def work(index: int, video: Callable[[], Video]) -> None:
                shares = []

                def step(share: float) -> None:
                    shares.append(share)
                    advance(share * sizes[index])

                try:
                    keep(self._measured(job, video(), plan[index], step))
                except EpisodeError as error:
                    reasons[index] = error.one_line
                    step(max(0.0, 1 - sum(shares)))

            with threads(workers, vlm.cancelled if vlm else None) as pool:
                if workers > 1:
                    list(pool.map(lambda index: work(index, lambda: watch(index)), plan))
                    return reasons
                indices = list(plan)
                decoding = pool.submit(watch, indices[0])
                for index, following in zip(indices, [*indices[1:], None], strict=True):
                    decoded = decoding  # the next episode is decoded while the model looks at this one
                    decoding = decoding if following is None else pool.submit(watch, following)
                    work(index, decoded.result)
        return reasons

    def _runs(self, job: Job, index: int, controls: Sequence[str]) -> int:
        """How many videos and tasks the episode amounts to. TOPReward's cut is a prefix that it has already."""
        wordings = len(job.rewordings.get(job.clips[index].task, ()))
        videos = {*controls} - ({CUT} if self.scorer.method.has_clock else set())
        return 1 + wordings + len(videos) + (0 if self.audit else wordings * len(videos - {OTHER_TASK}))

    def _measured(self, job: Job, video: Video, controls: Sequence[str], advance: Advance) -> Measurement:
        started = time.monotonic()
        extras = Extras(controls, job.rewordings.get(video.task, ()), not self.audit)
        measurement = self.scorer.method.measure(video, extras, advance)
        notes = {"controls": list(controls), "subtasks": list(video.subtasks), "lowered_fps": lowered_rate(video)}
        timed = {"seconds": time.monotonic() - started} if self.audit else {}
        return replace(measurement, notes=measurement.notes | timed | {key: x for key, x in notes.items() if x})


def _warn_of_rates(measurements: dict[int, Measurement]) -> None:
    if rates := {index: m.notes["lowered_fps"] for index, m in measurements.items() if "lowered_fps" in m.notes}:
        warn(
            f"Each of episodes {as_ranges(rates)} is over the budget of frames, so it is sampled more sparsely: "
            f"down to {min(rates.values()):g} frames/s."
        )
