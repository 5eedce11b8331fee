"""`topawr relabel`: progress, advantage and weight for every frame of a dataset."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from topawr.assess import signal
from topawr.assess.assessment import assess
from topawr.assess.detection import detection_of
from topawr.assess.facts import Facts, stored_facts
from topawr.assess.signal import signal_of
from topawr.assess.trust import trust_of
from topawr.commands import jobs
from topawr.commands.next_step import next_command
from topawr.commands.relabel_result import RelabelResult, Stretch
from topawr.commands.rollouts import card_behind, labels_behind, like_demonstrations
from topawr.data import choose, hub
from topawr.data.choose import Skipped, as_ranges
from topawr.data.dataset import open_dataset
from topawr.data.outcomes import are_our_rollouts
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.labelling.job import Job, make_job
from topawr.labelling.label import label, with_witness
from topawr.labels.file import DEFAULT_NAME, Labels, find_model_file, label_folder, label_path, read_labels
from topawr.labels.match import Labelled
from topawr.labels.measurement import UNSURE
from topawr.labels.outcomes import gather_outcomes
from topawr.labels.store import Store
from topawr.rewards.estimates import Estimator
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.models import Models, Options
from topawr.rewards.registry import WITHOUT_GPU, asks_for_vlm, default_reward, find_reward, reward_name, scorer_of
from topawr.rewards.reward import Reward
from topawr.rewards.sampling import SAMPLE_FPS
from topawr.rewards.score_file import ScoreFile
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
        note(f"These episodes follow trials, so they get the same reward as the demonstrations: {same['reward']}.")
        if "together_with" in same:
            note("That reward must learn from both at once, so the demonstrations are labelled again too.")
        return relabel(**given | same | {key: given[key] for key in ("camera", "task") if given[key]})
    started, (rank, size) = time.monotonic(), processes.world()
    models = Models(Options(model, server, device, bits, progress, fps, frame_size, reuse_still, concurrency, yes))
    together_with = [together_with] if isinstance(together_with, str | Path) else together_with
    reads_wordings, is_split = wordings not in (None, jobs.NONE), bool(shard) or size > 1
    is_default = not (reward or asks_for_vlm(models.options, reads_wordings))
    wants_witness = reward is None
    reward = reward or default_reward(models.options, reads_wordings)
    found, reward = find_reward(reward, models), reward_name(reward)
    _require_options(reward, found, models.options, is_split, bool(together_with))
    jobs.require_uses(scorer_of(found), subtasks, wordings)
    jobs.require_seed(seed)
    if out and together_with:
        raise TopawrError("--out has room for one dataset's labels, and --with adds more.", "Leave one of them out.")
    with quiet(rank > 0):
        if not (server or isinstance(found, ScoreFile)):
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
            found, reward = FittedReward(device), WITHOUT_GPU
        if is_default and found.learns:
            note(f"No GPU here fits Qwen3-VL, so the reward is '{reward}': it learns progress from the dataset itself.")
        scorer = scorer_of(found)
        if isinstance(found, FittedReward) and not (found.stored or scorer or together_with):
            found.stored = _earlier_model(job, reward, is_split)
        if scorer:
            every = [jobs.with_texts(one, scorer, profile.subtasks, profile.wordings)[0] for one in every]
        if not profile.camera:  # with --camera, the checks download nothing
            for one in every:
                one.dataset.fetch(clip.episode.data for clip in one.chosen.values())
        if scorer is found and ((stored := _demonstrations_witness(job)) or wants_witness):
            every = [with_witness(every[0], device, seed, stored)]
        labelled = label(found, [replace(one, checks_recording=rank == 0) for one in every], seed, check)[0]

    if rank == 0:
        for one in reversed(every):
            workspace.remember("labels", one.path, one.dataset.repo_id, one.dataset.root, one.dataset.simulated)
    labels = labelled.labels
    pushed = _push(job, labels) if push and rank == 0 else None
    facts = _facts(job, labels)
    assessment = assess(facts)
    checked = signal_of(labels)
    is_clock = checked.verdict == "clock" and not any(x.take.evidence for x in assessment.episodes.values())
    return RelabelResult(
        path=job.path,
        repo_id=job.dataset.repo_id,
        reward=reward,
        model=scorer.model[0] if scorer else labels.settings.model,
        camera=job.camera,
        episodes=list(labels.measurements),
        measured=labelled.measured,
        skipped=[Skipped(index, reason) for index, reason in labelled.skipped.items()],
        goals=labelled.goals,
        signal=checked,
        horizon=labels.horizon,
        effective_sample_size=assessment.effective_sample_size,
        seconds=time.monotonic() - started,
        pushed=pushed,
        next_command=next_command(every, reward, is_clock, found.learns),
        detection=detection_of(assessment, labels).among([x.index for x in job.dataset.episodes], job.outcomes.known),
        processes=size,
        report_command=shlex.join(["topawr", "report", shown(job.path)]),
        confidence=signal.confidence(list(labels.measurements.values())),
        unsure=[Stretch(i, *span) for i, m in labels.measurements.items() for span in m.notes.get(UNSURE, ())],
        findings=assessment.standing,
        witness=job.path.with_name(labels.witness) if labels.witness else None,
        witness_is_used=facts.witness is not None and trust_of([facts.witness]).is_believed,
    )


def _facts(job: Job, labels: Labels) -> Facts:
    episodes = [episode for episode in job.dataset.episodes if episode.index in labels.measurements]
    facts = stored_facts(episodes, Labelled(job.path, labels, labels.measurements))
    return replace(facts, marks=job.outcomes.marks)


def _push(job: Job, labels: Labels) -> str:
    with Store(job.path, labels.settings).locked():  # or an earlier shard's file could arrive last
        if labels.witness:
            hub.upload(job.dataset.repo_id, job.path.with_name(labels.witness), f"scores/{labels.witness}")
        return hub.upload(job.dataset.repo_id, job.path, f"scores/{job.path.name}")


def _require_options(name: str, reward: Reward, options: Options, is_split: bool, has_others: bool) -> None:
    scorer = scorer_of(reward)
    if has_others and not reward.learns:
        raise TopawrError("--with is for a reward that learns from the dataset.", "Add --reward fitted.")
    names_vlm = options.server or (options.model and not reward.has_checkpoint)
    if names_vlm and not (scorer and scorer.takes_model):
        raise TopawrError(f"The {name} reward uses no VLM.", "Leave out --model and --server, or use another reward.")
    shares_one_model = reward.has_checkpoint and not scorer
    if is_split and reward.learns and not shares_one_model:
        raise TopawrError(
            f"The {name} reward needs all episodes at once, so it cannot be sharded.",
            "Run it in one process. A VLM's part can be sharded first: --reward topreward --name topawr-topreward.",
        )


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
    good = (
        [] if good_episodes is None else [episode.index for episode in choose.choose_episodes(dataset, good_episodes)]
    )
    if unusable := [index for index in good if index not in job.clips]:
        raise TopawrError(f"Episodes {as_ranges(unusable)} are not among those being labelled.", "Name others as good.")
    return replace(job, outcomes=gather_outcomes(dataset, path, profile.outcomes, good))


def _with_cameras(job: Job, cameras: Sequence[str]) -> Job:
    return replace(job, cameras=tuple(camera for camera in cameras if camera in job.dataset.cameras))


def _demonstrations_witness(job: Job) -> Path | None:
    """If these are rollouts. Beside demonstrations with a witness, `train` would find no flaw in them without one."""
    if card := card_behind(job.dataset.root):
        with suppress(TopawrError):  # the demonstrations' labels are gone
            if name := read_labels(labels_behind(card)).witness:
                return labels_behind(card).with_name(Path(name).name)
    return None


def _earlier_model(job: Job, reward: str, is_shard: bool) -> Path | None:
    """A shard takes the model that was fitted before it. Our own rollouts take their demonstrations'."""
    files = [job.path] if is_shard else []
    if are_our_rollouts(job.dataset):
        files += [
            Path(entry.path) for entry in workspace.recent("labels") if entry.root != str(job.dataset.root.resolve())
        ]
    for file in files:
        with suppress(TopawrError):  # no such labels, or no model beside them
            labels = read_labels(file)
            knows_task = file == job.path or {measurement.task for measurement in labels.measurements.values()} >= set(
                job.tasks
            )
            if labels.settings.reward == reward and knows_task:
                return find_model_file(file)
    return None
