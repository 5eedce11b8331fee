"""`topawr relabel`: progress, advantage and weight for every frame of a dataset."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from topawr.assess import signal
from topawr.assess.detection import detect
from topawr.assess.findings import findings_of
from topawr.assess.signal import signal_of
from topawr.commands import jobs
from topawr.commands.next_step import next_command
from topawr.commands.relabel_result import RelabelResult, Stretch
from topawr.commands.rollouts import like_demonstrations
from topawr.data import choose, hub
from topawr.data.choose import Skipped, as_ranges
from topawr.data.dataset import open_dataset
from topawr.data.outcomes import are_our_rollouts
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.labelling.checking import check_recording
from topawr.labelling.job import Job, make_job
from topawr.labelling.label import label
from topawr.labelling.outcomes import gather_outcomes
from topawr.labels.file import DEFAULT_NAME, find_model_file, label_folder, label_path, read_labels
from topawr.labels.marks import NO_MARK, marked_outcomes
from topawr.labels.measurement import UNSURE
from topawr.labels.store import Store
from topawr.rewards.estimates import Estimator
from topawr.rewards.fitting import Storing
from topawr.rewards.registry import WITHOUT_GPU, Reward, asks_for_vlm, default_reward, find_reward, reward_name
from topawr.rewards.sampling import SAMPLE_FPS
from topawr.rewards.scorer import Models, Options
from topawr.support import gpus, processes, workspace
from topawr.support.console import note, quiet
from topawr.support.errors import TopawrError
from topawr.support.files import shown


def relabel(
    repo_id: str | Path | None = None,
    *,
    root: str | Path | None = None,
    model: str | Path | None = None,
    reward: str | Estimator | None = None,
    camera: str | None = None,
    task: str | None = None,
    episodes: str | Iterable[int] | None = None,
    name: str = DEFAULT_NAME,
    out: str | Path | None = None,
    shard: str | None = None,
    push: bool = False,
    check: bool = True,
    progress: str = "margin",
    fps: float = SAMPLE_FPS,
    frame_size: int | None = None,
    device: str | None = None,
    good_episodes: str | Iterable[int] | None = None,
    together_with: str | Path | Sequence[str | Path] = (),
    wordings: str | Path | Sequence[str] | Mapping | None = None,
    subtasks: str | Path | Sequence[str] | Mapping | None = None,
    outcomes: str | Path | Mapping | None = None,
    bits: int | None = None,
    reuse_still: bool = False,
    server: str | None = None,
    concurrency: int = 4,
    yes: bool = False,
    seed: int = 0,
) -> RelabelResult:
    """Label a dataset (a Hub id, a folder or a profile). Episodes measured before are not measured again.

    The default `reward` is TOPReward where a VLM is asked for or Qwen3-VL fits on the GPU, and else the fitted one.
    """
    given = dict(locals())
    is_plain = not (reward or model or server or together_with or frame_size or bits or wordings or subtasks)
    is_plain &= (fps, progress) == (SAMPLE_FPS, "margin")
    if is_plain and (same := like_demonstrations(Path(root or repo_id or "").expanduser())):
        note(f"These are rollouts, so they get the same reward as their demonstrations: {same['reward']}.")
        if "together_with" in same:
            note("That reward must learn from both at once, so the demonstrations are labelled again too.")
        return relabel(**given | same | {key: given[key] for key in ("camera", "task") if given[key]})
    started, (rank, size) = time.monotonic(), processes.world()
    models = Models(Options(model, server, device, bits, progress, fps, frame_size, reuse_still, concurrency, yes))
    together_with = [together_with] if isinstance(together_with, str | Path) else together_with
    reads_wordings, is_split = wordings not in (None, jobs.NONE), bool(shard) or size > 1
    is_default = not (reward or asks_for_vlm(models.options, reads_wordings))
    reward = reward or default_reward(models.options, reads_wordings)
    found, reward = find_reward(reward, models), reward_name(reward)
    scorer = found.scorer
    _require_options(reward, found, is_split, server or (model and not found.stored), together_with, seed)
    jobs.require_uses(scorer, subtasks, wordings)
    if out and together_with:
        raise TopawrError("--out has room for one dataset's labels, and --with adds more.", "Leave one of them out.")
    with quiet(rank > 0):
        if not (server or found.scores):
            gpus.check_device(device)
        profile = dataset_profile(repo_id, root, workspace.recent("recording", "labels"))
        flags = {"camera": camera, "task": task, "episodes": episodes, "wordings": wordings, "subtasks": subtasks}
        profile = jobs.overridden(profile, **flags, outcomes=outcomes)
        job = _job(profile, name, out, shard, good_episodes)
        if push:
            hub.require_write_access(job.dataset.repo_id)
        others = [
            jobs.overridden(dataset_profile(other), camera=job.camera, task=profile.task) for other in together_with
        ]
        every = [job, *(_with_cameras(_job(other, name), job.cameras) for other in others)]
        if not jobs.size_model(found, every, not is_split) and is_default:
            found, reward, scorer = find_reward(WITHOUT_GPU, Models(Options(device=device))), WITHOUT_GPU, None
        if is_default and found.fitter:
            note(f"No GPU here fits Qwen3-VL, so the reward is '{reward}': it learns progress from the dataset itself.")
        if isinstance(found.fitter, Storing) and not (found.stored or scorer or together_with):
            found = replace(found, stored=_earlier_model(job, reward, is_split))
        if scorer:
            every = [jobs.with_texts(each, scorer, profile.subtasks, profile.wordings)[0] for each in every]
        for each in () if profile.camera else every:  # with --camera, the checks download nothing
            each.dataset.fetch(clip.episode.data for clip in each.chosen.values())
        labelled = label(found, every, seed, check)

    for each in reversed(every) if rank == 0 else ():
        workspace.remember("labels", each.path, each.dataset.repo_id, each.dataset.root, each.dataset.simulated)
    for each in every if rank == 0 else ():
        check_recording(each, labelled.labels.settings)
    pushed = None
    if push and rank == 0:
        with Store(job.path, labelled.labels.settings).locked():  # or an earlier shard's file could arrive last
            pushed = hub.upload(job.dataset.repo_id, job.path, f"scores/{job.path.name}")
    verdict, rates = signal_of(labelled.labels), {episode.index: episode.fps for episode in job.dataset.episodes}
    known = {**job.outcomes.values, **labelled.labels.outcomes, **marked_outcomes(job.outcomes.marks)}
    findings = findings_of(job.path, read_labels(job.path))
    return RelabelResult(
        path=job.path,
        repo_id=job.dataset.repo_id,
        reward=reward,
        model=(scorer.settings(job.camera) if scorer else labelled.labels.settings).model,
        camera=job.camera,
        episodes=list(labelled.labels.measurements),
        measured=labelled.measured,
        skipped=[Skipped(index, reason) for index, reason in labelled.skipped.items()],
        goals=labelled.goals,
        signal=verdict,
        horizon=labelled.labels.horizon,
        effective_sample_size=labelled.effective_sample_size,
        seconds=time.monotonic() - started,
        pushed=pushed,
        next_command=next_command(every, reward, verdict, bool(found.fitter)),
        detection=detect(
            labelled.labels,
            known,
            rates,
        ),
        processes=size,
        report_command=shlex.join(["topawr", "report", shown(job.path)]),
        confidence=signal.confidence(list(labelled.labels.measurements.values())),
        unsure=[Stretch(i, *span) for i, m in labelled.labels.measurements.items() for span in m.notes.get(UNSURE, ())],
        findings=[each for each in findings if not job.outcomes.marks.get(each.episode, NO_MARK).dismisses(each)],
    )


def _require_options(
    name: str, reward: Reward, split: bool, model: object, together: Sequence[object], seed: int
) -> None:
    if together and not reward.fitter:
        raise TopawrError("--with is for a reward that learns from the dataset.", "Add --reward fitted.")
    if model and not (reward.scorer and reward.scorer.takes_model):
        raise TopawrError(f"The {name} reward uses no VLM.", "Leave out --model and --server, or use another reward.")
    can_split = not reward.fitter if reward.scorer else isinstance(reward.fitter, Storing)
    if split and not can_split:
        raise TopawrError(
            f"The {name} reward needs all episodes at once, so it cannot be sharded.",
            "Run it in one process. A VLM's part can be sharded first: --reward topreward --name topawr-topreward.",
        )
    if not 0 <= seed < 2**32:
        raise TopawrError(f"--seed is {seed}.", f"Give a whole number from 0 to {2**32 - 1}.")


def _job(
    profile: DatasetProfile,
    name: str,
    out: str | Path | None = None,
    shard: str | None = None,
    good_episodes: str | Iterable[int] | None = None,
) -> Job:
    dataset = open_dataset(profile.repo_id, profile.root, update=True)
    path = label_path(Path(out).expanduser() if out else label_folder(dataset), name)
    job = make_job(dataset, profile, path, shard)
    good = [] if good_episodes is None else [each.index for each in choose.choose_episodes(dataset, good_episodes)]
    if unusable := [index for index in good if index not in job.clips]:
        raise TopawrError(f"Episodes {as_ranges(unusable)} are not among those being labelled.", "Name others as good.")
    return replace(job, outcomes=gather_outcomes(dataset, path, profile.outcomes, good))


def _with_cameras(job: Job, cameras: Sequence[str]) -> Job:
    return replace(job, cameras=tuple(camera for camera in cameras if camera in job.dataset.cameras))


def _earlier_model(job: Job, reward: str, is_shard: bool) -> Path | None:
    """A shard takes the model that was fitted before it. Our own rollouts take their demonstrations'."""
    files = [job.path] if is_shard else []
    if are_our_rollouts(job.dataset):
        files += [
            Path(each.path) for each in workspace.recent("labels") if each.root != str(job.dataset.root.resolve())
        ]
    for file in files:
        with suppress(TopawrError):  # no such labels, or no model beside them
            labels = read_labels(file)
            knows_task = file == job.path or {each.task for each in labels.measurements.values()} >= set(job.tasks)
            if labels.settings.reward == reward and knows_task:
                return find_model_file(file)
    return None
