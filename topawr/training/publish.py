"""Uploads a finished policy to the Hub, with a model card that says how its data was weighted."""

import re
import textwrap
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import HfApi, ModelCardData
from huggingface_hub.utils import validate_repo_id

from topawr.policies.keypoint.configuration_keypoint import KEYPOINT
from topawr.support.errors import TopawrError
from topawr.support.files import shown
from topawr.support.hub import hub_errors, require_private, upload_folder
from topawr.training.data import DataSource
from topawr.training.recipe import Recipe
from topawr.training.record import label_settings, used_episodes
from topawr.training.run import Run

_MEANINGS = {
    "uniform": "Every frame had the same weight. This is plain behaviour cloning.",
    "prune": "Idle frames, work that was undone and failed episodes counted for less than other frames.",
    "shuffled": "The weights were put on the wrong frames, as a control.",
}
_BY_PROGRESS = "A frame counted for more if the actions after it made more progress on the task."


def require_upload(recipe: Recipe) -> None:
    """Before the training: the id is sound, the user is logged in, and a private push would be private."""
    if not (repo_id := recipe.policy.get("repo_id")):
        raise TopawrError("policy.push_to_hub=true does not say where to.", "Add --policy.repo_id=user/name.")
    with hub_errors(f"Cannot push to '{repo_id}'", "Or leave out policy.push_to_hub."):
        validate_repo_id(repo_id)
        user = HfApi().whoami()["name"]
        if _is_private(recipe):
            require_private(repo_id if "/" in repo_id else f"{user}/{repo_id}", "model")


def upload(run: Run, recipe: Recipe, sources: list[DataSource]) -> str:
    """Returns the repository's address."""
    repo_id, card = recipe.policy["repo_id"], model_card(run, recipe, sources)
    again = f"Then run `topawr train resume={shown(run.output_dir)} policy.push_to_hub=true`."
    with hub_errors(f"The policy is saved, but cannot be pushed to '{repo_id}'", again):
        # The pictures are frames of the dataset, which may be private.
        return upload_folder(repo_id, "model", run.checkpoint, card, _is_private(recipe), leave_out=["*.png"])


def _is_private(recipe: Recipe) -> bool:
    return recipe.policy.get("private") is not False


def model_card(run: Run, recipe: Recipe, sources: list[DataSource]) -> str:
    options, parent = recipe.policy, recipe.policy.get("path") or recipe.policy.get("pretrained_path")
    header = ModelCardData(
        library_name="lerobot",
        pipeline_tag="robotics",
        license=options.get("license"),
        tags=list(dict.fromkeys(["robotics", "lerobot", "topawr", run.policy, *(options.get("tags") or [])])),
        datasets=[x.dataset.repo_id for x in sources if re.fullmatch(r"[\w.-]+/[\w.-]+", x.dataset.repo_id)],
        base_model=parent if parent and not Path(parent).expanduser().exists() else None,
    )
    facts = []
    folder = run.output_dir
    for source, labels, used in zip(sources, label_settings(folder), used_episodes(folder, sources), strict=True):
        facts += [f"Dataset: {source.dataset.repo_id}{' (simulated)' if source.dataset.simulated else ''}"]
        facts += [f"  Episodes: {used} used, {len(source.demos) - used} left out"]
        facts += [f"  Task: {task}" for task in list(dict.fromkeys(demo.episode.task for demo in source.demos))[:5]]
        facts += [f"  Reward: {labels['reward']}, model {Path(str(labels['model'])).name}"] if labels else []
    applied = (
        "Frames were drawn in proportion to" if recipe.weighting.apply == "sampling" else "Each loss was scaled by"
    )
    weighted = (
        f"{applied} their weight. The effective sample size was {run.effective_sample_size:.2f}, so training "
        f"concentrated on about {run.effective_sample_size:.0%} of the frames.\n\n"
    )
    return (
        f"---\n{header.to_yaml()}\n---\n\n# A LeRobot policy of type `{run.policy}`\n\n"
        f"It was trained with topawr {version('topawr')} for {run.steps} steps of {recipe.batch_size} samples. "
        f"It loads in LeRobot {'once topawr is installed' if run.policy == KEYPOINT else 'without topawr'}.\n\n"
        "## How the data was weighted\n\n"
        f"The method was `{run.method}`. {_MEANINGS.get(run.method, _BY_PROGRESS)}\n\n"
        f"{'' if run.method == 'uniform' else weighted}"
        f"{textwrap.indent('\n'.join(facts), '    ')}\n"  # a code block, in which a task's text stays text
    )
