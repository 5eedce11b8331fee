"""What the scoring commands share: from a profile and flags to a job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from topawr.data.profile import DatasetProfile
from topawr.labelling.job import Job
from topawr.labelling.label import beside
from topawr.labelling.sizing import choose_model, stepping_down
from topawr.labels.file import slug
from topawr.rewards import wordings
from topawr.rewards.registry import scorer_of
from topawr.rewards.reward import Reward
from topawr.rewards.scorer import Scorer
from topawr.rewards.steps import read_steps
from topawr.support import workspace
from topawr.support.errors import TopawrError

GENERATE, NONE = "generate", "none"


def require_uses(scorer: Scorer | None, subtasks: object, reworded: object = None) -> None:
    if subtasks is not None and not (scorer and scorer.takes_subtasks):
        raise TopawrError("--subtasks belongs to the compass reward.", "Add --reward compass, or compass+NAME.")
    if reworded not in (None, NONE) and scorer is None:
        raise TopawrError("This reward reads no task text, so --wordings would change nothing.", "Leave it out.")


def overridden(profile: DatasetProfile, **flags: object) -> DatasetProfile:
    given = {key: value for key, value in flags.items() if value is not None}
    if isinstance(given.get("episodes"), Iterable) and not isinstance(given["episodes"], str):
        given["episodes"] = list(given["episodes"])  # type: ignore[call-overload]
    if isinstance(outcomes := given.get("outcomes"), str | Path):
        given["outcomes"] = Path(outcomes).expanduser() if outcomes else None
    elif not isinstance(outcomes, Mapping | None):
        raise TopawrError(f"outcomes is a {type(outcomes).__name__}.", "Give a CSV's path, or {3: 'failure', ...}.")
    return replace(profile, **given)  # type: ignore[arg-type]


def size_model(reward: Reward, jobs: Sequence[Job], alone: bool = True) -> bool:
    """Chooses the default VLM, if the reward needs one. False if the GPU has no room for it."""
    scorer = scorer_of(reward)
    if scorer is None:
        return True
    path = jobs[0].path if scorer is reward else beside(jobs[0].path, scorer)
    return choose_model(scorer, (clip.footage for job in jobs for clip in job.chosen.values()), path, alone)


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise TopawrError(f"--seed is {seed}.", f"Give a whole number from 0 to {2**32 - 1}.")


def with_texts(job: Job, scorer: Scorer, subtasks: object, reworded: object) -> tuple[Job, str | None]:
    """The job with its steps and wordings, and the model that wrote the wordings, if one did."""
    if scorer.takes_subtasks:
        job = replace(job, subtasks=read_steps(subtasks, job.tasks))
    if reworded == GENERATE:
        reworded = workspace.OUTPUTS / "wordings" / f"{slug(job.dataset)}.yaml"
        reworded.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(reworded.with_name(f".{reworded.stem}.lock")):  # one shard writes them for all
            if new := wordings.lacking(job.tasks, reworded):
                scorer.models.agree_to(3 * len(new), 9 * len(new))
                models, file = scorer.models, reworded
                stepping_down(scorer, lambda: wordings.generate_wordings(models.vlm, models.source.name, new, file))
    rewordings, author = wordings.read_wordings(None if reworded == NONE else reworded, job.tasks)
    return replace(job, rewordings=rewordings), author
