"""`topawr tune`: teaches the TOPReward model the user's own task, with a LoRA adapter."""

import hashlib
import math
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.commands import jobs
from topawr.data.choose import Skipped, as_ranges, short_name, skipped_lines
from topawr.data.dataset import open_dataset
from topawr.data.profile import dataset_profile
from topawr.labelling.job import Job, make_job
from topawr.labelling.sizing import choose_model
from topawr.labels.file import label_folder, label_path, slug
from topawr.labels.outcomes import gather_outcomes
from topawr.research.tune.audit import Audit, has_helped
from topawr.research.tune.episodes import split_episodes
from topawr.research.tune.targets import find_targets
from topawr.research.tune.texts import Texts, split_texts
from topawr.rewards.models import Models, Options
from topawr.rewards.registry import WITH_GPU, WITHOUT_GPU, find_scorer
from topawr.rewards.sampling import SAMPLE_FPS
from topawr.rewards.scorer import Scorer
from topawr.support import gpus, processes, workspace
from topawr.support.console import duration, note
from topawr.support.errors import TopawrError
from topawr.support.files import claimed, require_empty, shown, writing
from topawr.support.result import Result
from topawr.vlm.adapter import RECORD, Record, read_record

if TYPE_CHECKING:
    from topawr.vlm.loading import ModelSource

STEPS, PENALTY = 1000, 4.0
# At SmolVLM2's own 512 pixels, a CPU would take an hour for 20 episodes. At 128, it sees too little.
_CPU_FRAME_SIZE = 256


@dataclass(frozen=True)
class TuneResult(Result):
    # The folder to give to --model, and the model that it adapts.
    adapter: Path
    model: str
    repo_id: str
    camera: str
    # The episodes that it learned from. Both audits are of the held-out episodes and wordings.
    learned: list[int]
    held_out: list[int]
    held_out_wordings: dict[str, list[str]]
    skipped: list[Skipped]
    before: Audit
    after: Audit
    helped: bool
    seconds: float
    next_command: str

    def summary(self) -> str:
        before, after = self.before, self.after
        crossings = [
            f"{audit.crossing_rate:.0%}" if audit.crossing_rate is not None else "no verdict"
            for audit in (before, after)
        ]
        failures = ""
        if after.failure_score is not None:
            failures = f"Of failed episodes: {before.failure_score:.1f} -> {after.failure_score:.1f}. "
        if self.helped:
            verdict = "Tuning helped: the reward follows the task in episodes that it never saw."
            if after.crossing_rate:
                verdict += " But other wordings confuse it, so keep the task's text as it is."
        elif after.signal.verdict == "follows_task":
            verdict = "Tuning did not help: the model followed the task as well without it."
        else:
            verdict = f"Tuning did not help enough to use. {after.signal.meaning}"
        lines = [
            f"Tuned {self.model} on {len(self.learned)} episodes in {duration(self.seconds)}: {shown(self.adapter)}",
            *skipped_lines(self.skipped),
            f"Before -> after, on episodes {as_ranges(self.held_out)} and on wordings that it did not learn from:",
            f"  Verdict: {before.signal.verdict} -> {after.signal.verdict}. "
            f"Error in progress: {before.progress_error:.0f} -> {after.progress_error:.0f} points of 100.",
            f"  Final score, from 1 to 5: {before.score:.1f} -> {after.score:.1f}. {failures}"
            f"With another task's instruction: {before.other_task_score:.1f} -> {after.other_task_score:.1f}.",
            f"  Other wordings move that score by {before.spread:.2f} -> {after.spread:.2f}. "
            f"Episodes that they call both a success and a failure: {crossings[0]} -> {crossings[1]}.",
            verdict,
            f"Next: {self.next_command}",
        ]
        return "\n".join(lines)


def tune(
    repo_id: str | Path | None = None,
    *,
    out: str | Path | None = None,
    root: str | Path | None = None,
    model: str | Path | None = None,
    camera: str | None = None,
    task: str | None = None,
    episodes: str | Iterable[int] | None = None,
    outcomes: str | Path | Mapping | None = None,
    wordings: str | Path | Sequence[str] | Mapping | None = None,
    steps: int = STEPS,
    penalty: float = PENALTY,
    fps: float = SAMPLE_FPS,
    frame_size: int | None = None,
    device: str | None = None,
    bits: int | None = None,
    seed: int = 0,
) -> TuneResult:
    """Tune the TOPReward model on a dataset, and audit it before and after. A rerun continues a stopped one."""
    started, options = time.monotonic(), Options(model, None, device, bits, fps=fps, frame_size=frame_size)
    _require_options(steps, penalty, seed)
    gpus.check_device(device)
    profile = dataset_profile(repo_id, root, workspace.recent("labels", "recording"))
    profile = jobs.overridden(
        profile, camera=camera, task=task, episodes=episodes, wordings=wordings, outcomes=outcomes
    )
    dataset = open_dataset(profile.repo_id, profile.root)
    job = make_job(dataset, profile, label_path(label_folder(dataset)))
    job = replace(job, outcomes=gather_outcomes(dataset, job.path, profile.outcomes))
    learned, held_out = split_episodes(job, seed)
    folder = Path(out).expanduser() if out else workspace.OUTPUTS / "tuned" / slug(dataset)
    with claimed(folder, True, "--out"):
        if not (earlier := read_record(folder)):
            require_empty(folder, "--out")
        elif list(folder.iterdir()) == [folder / RECORD]:  # it stopped before it had learned anything
            earlier = None
        elif not model:  # the default depends on the memory that is free
            options = replace(options, model=earlier.model, frame_size=frame_size or earlier.frame_size)
        scorer = find_scorer(WITH_GPU, Models(options))
        if profile.wordings != jobs.GENERATE:  # a fault in the file shows before the model is looked for
            job = jobs.with_texts(job, scorer, None, profile.wordings)[0]
        source = _find_model(scorer, job)
        if profile.wordings == jobs.GENERATE:
            job = jobs.with_texts(job, scorer, None, profile.wordings)[0]
        texts, size = split_texts(job.tasks, job.rewordings, seed), scorer.models.options.frame_size
        settings = bits, job.camera, fps, size, steps, penalty, seed
        record = Record(source.name, source.revision, *settings, learned, held_out, _data_hash(job, texts))
        _require_same(earlier, record, folder)

        from topawr.research.tune.run import Tuning  # peft and accelerate take seconds to import
        from topawr.research.tune.states import StoringEngine

        targets = find_targets(job, learned, held_out, device, seed)
        engine = StoringEngine(scorer.models.vlm.family, (source.revision, bits))  # type: ignore[attr-defined]
        with writing(folder):
            record.write(folder)
        skipped = dict(job.skipped)
        before, after = Tuning(job, record, engine, targets, texts, skipped).run(folder)

    return TuneResult(
        adapter=folder,
        model=source.name,
        repo_id=dataset.repo_id,
        camera=job.camera,
        learned=[index for index in learned if index not in skipped],
        held_out=[index for index in held_out if index not in skipped],
        held_out_wordings={task: [wording.text for wording in split.held_out] for task, split in texts.items()},
        skipped=[Skipped(index, reason) for index, reason in sorted(skipped.items())],
        before=before,
        after=after,
        helped=has_helped(before, after),
        seconds=time.monotonic() - started,
        next_command=_next_command(job, record, folder, before, after),
    )


def _require_options(steps: int, penalty: float, seed: int) -> None:
    if steps < 1:
        raise TopawrError(f"--steps is {steps}.", f"Give 1 or more. The default is {STEPS}.")
    if not 0 <= penalty < math.inf:
        raise TopawrError(f"--penalty is {penalty}.", f"Give 0 to turn it off, or more. The default is {PENALTY:g}.")
    jobs.require_seed(seed)
    if processes.world()[1] > 1:
        raise TopawrError("Tuning runs in one process.", "Start it without torchrun or accelerate launch.")


def _find_model(scorer: Scorer, job: Job) -> "ModelSource":
    """It becomes the scorer's, with the frame size to tune on."""
    from topawr.vlm import default
    from topawr.vlm.loading import find_model

    models, footages = scorer.models, [clip.footage for clip in job.chosen.values()]
    videos, given = [(scorer.frames_in(footage), *footage.size) for footage in footages], models.options
    needs = {x.model: x.need(videos, given.bits) for x in reversed(default.choices(given.frame_size)[:3])}
    listed = ", ".join(f"{need / 1e9:.1f} GB for {name.partition('/')[2]}" for name, need in needs.items())
    note(f"On a GPU, tuning on these videos needs about {listed}.")
    choose_model(scorer, footages)
    source = find_model(models.options.model, given.device, given.bits, warn_if_weak=False)
    if source.adapter:
        cause = f"{shown(source.adapter.folder)} is an adapter, and tuning starts from a whole model."
        raise TopawrError(cause, f"Give --model {source.adapter.base}.")
    if not source.has_engine:
        raise TopawrError(f"A {source.model_type} model cannot be tuned.", "Give --model a Qwen3-VL or a SmolVLM2.")
    on_cpu = _CPU_FRAME_SIZE if source.device.type == "cpu" else None
    models.take(source.name, models.options.frame_size or on_cpu)
    models.source = source
    return source


def _data_hash(job: Job, texts: Mapping[str, Texts]) -> str:
    cuts = sorted((index, mark.cuts) for index, mark in job.outcomes.marks.items() if mark.cuts)
    parts = [clip.key for clip in job.chosen.values()], texts, sorted(job.outcomes.known.items()), cuts
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _require_same(earlier: Record | None, record: Record, folder: Path) -> None:
    if earlier is None or earlier == record:
        return
    name, value = next((name, value) for name, value in vars(earlier).items() if value != getattr(record, name))
    difference = f"--{name.replace('_', '-')} {value}" if value is not None else f"no --{name.replace('_', '-')}"
    if name in ("learned", "held_out", "data", "revision"):
        difference = "another version of the model" if name == "revision" else "other episodes, marks or wordings"
    raise TopawrError(
        f"{shown(folder)} holds a tuning that was made with {difference}.",
        "Nothing is ever overwritten: choose another folder with --out, or delete it.",
    )


def _next_command(job: Job, record: Record, folder: Path, before: Audit, after: Audit) -> str:
    """Labels the dataset with the best reward that is now known."""
    words = ["topawr", "relabel", "--repo-id", shown(job.dataset.root)]
    words += ["--task", *job.wordings] if job.wordings else []
    if has_helped(before, after):
        words += ["--model", shown(folder)]
    elif before.signal.verdict == "follows_task":
        words += ["--model", record.model, *(["--frame-size", str(record.frame_size)] if record.frame_size else [])]
    else:
        return shlex.join([*words, "--reward", WITHOUT_GPU])
    words += ["--camera", short_name(job.camera)] if len(job.dataset.cameras) > 1 else []
    words += ["--fps", f"{record.fps:g}"] if record.fps != SAMPLE_FPS else []
    return shlex.join(words + (["--bits", str(record.bits)] if record.bits else []))
