"""The command that `relabel` suggests next. It has to work when it is pasted."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from topawr.commands.rollouts import card_behind, labels_behind
from topawr.data.choose import as_ranges
from topawr.data.dataset import PLAIN_VIDEOS, Dataset
from topawr.data.demos import ENVIRONMENT
from topawr.labelling.job import Job
from topawr.labels.file import DEFAULT_NAME, label_folder, label_path
from topawr.policies.card import Card
from topawr.rewards.registry import WITHOUT_GPU
from topawr.sim.tasks import TASKS
from topawr.support.devices import choose_device
from topawr.support.files import shown


def next_command(jobs: Sequence[Job], reward: str, is_clock: bool, was_fitted: bool) -> str:
    dataset = jobs[0].dataset
    if is_clock and not was_fitted:  # `train` would refuse these labels
        return shlex.join(_relabel(jobs[0]))
    if dataset.version == PLAIN_VIDEOS:  # nothing can be trained on them
        same = ["--reward", reward] if reward == WITHOUT_GPU else []
        return shlex.join(["topawr", "audit", "--repo-id", shown(dataset.root), *same, *_task(jobs[0])])
    return shlex.join([*_train(jobs), *(["weighting.method=uniform"] if is_clock else [])])


def _relabel_fitted(dataset: Dataset) -> list[str]:
    return ["topawr", "relabel", "--repo-id", shown(dataset.root), "--reward", WITHOUT_GPU]


def _relabel(job: Job) -> list[str]:
    """The same episodes into the same file, with the reward that needs no VLM."""
    words = [*_relabel_fitted(job.dataset), *_task(job)]
    if len(job.selected) < len(job.dataset.episodes):
        words += ["--episodes", as_ranges(job.selected)]
    if job.path.parents[1] != label_folder(job.dataset):
        words += ["--out", shown(job.path.parents[1])]
    return words + (["--name", job.path.stem] if job.path.stem != DEFAULT_NAME else [])


def _task(job: Job) -> list[str]:
    return ["--task", job.wordings[0]] if job.wordings else []


def _recipe(dataset: Dataset, card: Card | None) -> str:
    """One for any task, whose policy an arm can run, and which this machine can train. `card` made these rollouts."""
    if dataset.is_pusht and ENVIRONMENT in dataset.features:
        return "awr_pusht"
    if dataset.simulated:
        scenes = [name for name, task in TASKS.items() if task.instruction == dataset.episodes[0].task]
        return f"awr_sim_{scenes[0]}" if scenes and card and not card.views else "awr_sim_fast"
    return "awr_fast" if choose_device().type == "cpu" else "awr"


def _train(jobs: Sequence[Job]) -> list[str]:
    dataset = jobs[0].dataset
    sets = [(job.dataset.root, job.path) for job in jobs]
    if card := card_behind(dataset.root):  # rollouts join their demonstrations; alone they are too few
        demos = Path(card.root)
        labelled = {root.resolve(): path for root, path in sets}
        others = [(root, path) for root, path in sets if root.resolve() != demos.resolve()]
        others += [(root, label_path(root)) for root in map(Path, card.extra_episodes) if root not in labelled]
        sets = [(demos, labelled.get(demos.resolve(), labels_behind(card))), *others]
        if not sets[0][1].is_file():
            return [*_relabel_fitted(dataset), "--with", shown(demos)]
    (root, path), *extra = sets
    words = ["topawr", "train", f"recipe={_recipe(dataset, card)}", f"dataset.repo_id={shown(root)}"]
    if path != label_path(root):
        words.append(f"dataset.labels={shown(path)}")
    if extra:
        words.append(f"dataset.extra=[{','.join(shown(other) for other, _ in extra)}]")
    return words
