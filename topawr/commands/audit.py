"""`topawr audit`: whether to trust a reward on a dataset, and which of several is best there."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from topawr.commands import jobs
from topawr.data.dataset import open_dataset
from topawr.data.outcomes import known_outcomes
from topawr.data.profile import DatasetProfile, dataset_profile, expand
from topawr.labelling.job import Job, make_job
from topawr.labelling.label import label
from topawr.labels.file import label_path, slug
from topawr.research.audit.benchmarks.catalog import Benchmark, find_benchmark
from topawr.research.audit.benchmarks.layouts import Part
from topawr.research.audit.benchmarks.metrics import Measured
from topawr.research.audit.benchmarks.standing import standing
from topawr.research.audit.finding import audit_reward
from topawr.research.audit.references import REFERENCES
from topawr.research.audit.result import AuditResult, NotAudited
from topawr.rewards.estimates import Estimator, measured_by
from topawr.rewards.models import Models, Options
from topawr.rewards.registry import WITH_GPU, find_reward, reward_name, scorer_of
from topawr.rewards.reward import Reward
from topawr.rewards.sampling import SAMPLE_FPS, spread
from topawr.rewards.scorer import Scorer
from topawr.sim.truth import read_truth
from topawr.support import gpus, processes, workspace
from topawr.support.console import note, quiet, warn
from topawr.support.errors import TopawrError

# Of a larger dataset, this many are spread over it, unless the episodes are named.
_EPISODES = 50
_PAPER_DATASETS = ("manirewardbench_*", "oxe_*")


@dataclass(frozen=True)
class _Subject:
    """One dataset to audit rewards on."""

    profile: DatasetProfile
    part: Part
    # It has no outcomes: the reward is tested against them, so it must not learn from them.
    job: Job
    outcomes: Mapping[int, float]


def audit(
    repo_id: str | Path | Sequence[str | Path] | None = None,
    *,
    root: str | Path | None = None,
    reward: str | Estimator | Sequence[str | Estimator] = "topreward",
    model: str | Path | None = None,
    camera: str | None = None,
    task: str | None = None,
    episodes: str | Iterable[int] | None = None,
    wordings: str | Path | Sequence[str] | Mapping | None = None,
    subtasks: str | Path | Sequence[str] | Mapping | None = None,
    outcomes: str | Path | Mapping | None = None,
    paper: bool = False,
    benchmark: str | None = None,
    out: str | Path | None = None,
    progress: str = "margin",
    fps: float = SAMPLE_FPS,
    frame_size: int | None = None,
    device: str | None = None,
    bits: int | None = None,
    reuse_still: bool = False,
    server: str | None = None,
    concurrency: int = 4,
    yes: bool = False,
) -> AuditResult:
    """Test each reward on each dataset against all its controls. A rerun measures only what is new.

    A `benchmark` brings its own datasets, from the Hub or from `root`, and adds its paper's metrics.
    """
    bench = _benchmark(benchmark, repo_id, wordings)
    paper = paper or bool(bench and bench.paper_voc)
    reading = "logp" if paper else progress
    models = Models(Options(model, server, device, bits, reading, fps, frame_size, reuse_still, concurrency, yes))
    given = [repo_id] if isinstance(repo_id, str | Path) else list(repo_id or (_PAPER_DATASETS if paper else ()))
    datasets: Sequence[str | DatasetProfile] = bench.profiles(root) if bench else expand(given)
    if len(datasets) > 1 and ((root and not bench) or outcomes or task):
        raise TopawrError("--root, --task and --outcomes fit one dataset.", "Put them in each dataset's profile.")
    rewards = _rewards(reward, models)
    flags = {"camera": camera, "task": task, "episodes": episodes, "wordings": wordings, "subtasks": subtasks}
    flags |= {"outcomes": outcomes}
    several = bench.title.replace("&", "n").replace(" ", "-") if bench else "datasets" if len(datasets) > 1 else None
    folder = Path(out).expanduser() if out else workspace.OUTPUTS / "audit" / several if several else None

    measured: list[Measured] = []
    faults: list[tuple[str, str | None, TopawrError]] = []
    with quiet(processes.world()[0] > 0):
        if not server:
            gpus.check_device(device)
        for dataset in [*datasets] or (None,):
            try:
                subject = _open(dataset, root, flags, bench)
            except TopawrError as error:
                faults.append((dataset.repo_id if isinstance(dataset, DatasetProfile) else str(dataset), None, error))
                continue
            folder = folder or workspace.OUTPUTS / "audit" / slug(subject.job.dataset)
            for name, found in rewards.items():
                try:
                    measured.append(_audit_one(subject, name, found, folder, paper, bench is not None))
                except TopawrError as error:
                    faults.append((subject.job.dataset.repo_id, name, error))
                    if len(rewards) > 1:
                        warn(error.cause)
                if len(rewards) > 1 and (scorer := scorer_of(found)) and scorer.models is not models:
                    scorer.models.unload()  # it has a checkpoint of its own, and the next one needs the memory
    if not (measured and folder):
        raise faults[0][2]
    audits = [pair.audit for pair in measured]
    skipped = [NotAudited(dataset, name, None, " ".join(str(error).split())) for dataset, name, error in faults]
    skipped += [NotAudited(x.dataset, x.reward, skip.episode, skip.reason) for x in audits for skip in x.missing]
    result = AuditResult(folder, audits, skipped, paper, benchmark=standing(bench, measured) if bench else None)
    if processes.world()[0] == 0:
        result.save()
    return result


def _benchmark(name: str | None, repo_id: object, wordings: object) -> Benchmark | None:
    if name is None:
        return None
    found = find_benchmark(name)
    if repo_id:
        raise TopawrError(
            "--benchmark has its own data.", "Leave out --repo-id. If you have a copy, give it as --root."
        )
    if found.needs_wordings and wordings in (None, jobs.NONE):
        raise TopawrError(f"{found.title} needs other wordings of each task.", found.remedy)
    return found


def _rewards(given: str | Estimator | Sequence[str | Estimator], models: Models) -> dict[str, Reward]:
    listed = given.split(",") if isinstance(given, str) else given if isinstance(given, Sequence) else [given]
    rewards: dict[str, Reward] = {}
    for reward in (entry.strip() if isinstance(entry, str) else entry for entry in listed):
        name = reward_name(reward)
        if callable(reward) and (name in rewards or name in listed):  # such as two lambdas
            name = f"{name}_{len(rewards) + 1}"
        if isinstance(reward, str) and name in REFERENCES:
            rewards[name] = Scorer(
                name, measured_by(REFERENCES[name]), models, uses_vlm=False, identity=("scripted", "")
            )
        else:
            rewards[name] = find_reward(reward, models, list(REFERENCES), len(listed) == 1)
    return rewards


def _part(profile: DatasetProfile) -> Part:
    dataset = open_dataset(profile.repo_id, profile.root)
    if profile.episodes is not None or len(dataset.episodes) <= _EPISODES:
        return Part(dataset)
    note(f"Taking {_EPISODES} of the {len(dataset.episodes)} episodes. --episodes names others.")
    return Part(dataset, episodes=[dataset.episodes[place].index for place in spread(len(dataset.episodes), _EPISODES)])


def _open(
    dataset: str | DatasetProfile | None, root: str | Path | None, flags: Mapping[str, object], bench: Benchmark | None
) -> _Subject:
    if not isinstance(dataset, DatasetProfile):
        dataset = dataset_profile(dataset, root, workspace.recent("labels", "recording"))
    profile = jobs.overridden(dataset, **flags)
    part = bench.open(profile) if bench else _part(profile)
    # The part's camera and episodes, where no others are named. --subtasks none has done its work by now.
    episodes = part.episodes if profile.episodes is None else profile.episodes
    subtasks = None if profile.subtasks == jobs.NONE else profile.subtasks
    profile = replace(profile, camera=profile.camera or part.camera, episodes=episodes, subtasks=subtasks)
    job = make_job(part.dataset, profile, Path())
    outcomes = known_outcomes(job.dataset, profile.outcomes)
    outcomes = outcomes or {index: float(row["success"]) for index, row in read_truth(job.dataset.root).items()}
    return _Subject(profile, part, job, outcomes)


def _audit_one(subject: _Subject, name: str, reward: Reward, folder: Path, paper: bool, is_benchmark: bool) -> Measured:
    dataset, profile, author = subject.job.dataset, subject.profile, None
    note(f"Auditing {name} on {dataset.repo_id}", "bold")
    file_name = "".join(letter if letter.isalnum() else "_" for letter in name)
    job = replace(subject.job, path=label_path(folder / slug(dataset), file_name))
    jobs.size_model(reward, [job])
    if (scorer := scorer_of(reward)) and name not in REFERENCES:
        # Wordings cost TOPReward little, and any other reward a whole run each, so those get only the user's.
        default = jobs.GENERATE if scorer.name == WITH_GPU and not (paper or is_benchmark) else None
        job, author = jobs.with_texts(job, scorer, profile.subtasks, profile.wordings or default)
    (labelled,) = label(reward, [job], audit=True)
    labels = labelled.labels
    if chosen := {index: labels.measurements[index] for index in job.selected if index in labels.measurements}:
        labels = replace(labels, measurements=chosen, missing=labelled.skipped)
    audited = audit_reward(dataset, name, job.path, labels, subject.outcomes, paper, author)
    return Measured(subject.part, subject.outcomes, labels, audited)
