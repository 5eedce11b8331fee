"""A task's steps, from the user or from the dataset's own annotations."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.rewards import task_texts
from topawr.support.console import warn
from topawr.support.errors import EpisodeError, TopawrError, unknown_choice
from topawr.support.texts import is_table

# Where `lerobot-annotate` keeps them.
_LANGUAGE = "language_persistent"
# A text that ends like this is a file's name, not a step.
_SUFFIXES = (".txt", ".yaml", ".yml", ".json", ".csv", ".tsv", ".md", ".rtf", ".xlsx", ".ods", ".docx")


def read_steps(given: object, tasks: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """By task, from "first; second", a list, a mapping from tasks to lists, or a file that holds either."""
    if isinstance(given, Path) or (isinstance(given, str) and _names_a_file(given)):
        path = Path(given).expanduser()
        if not (given := _content(path)):
            warn(f"{path} holds no subtasks.")
    if given is None:
        return {}
    lists = {
        str(task): _steps(listed) for task, listed in (given if isinstance(given, Mapping) else {"": given}).items()
    }
    steps = task_texts.by_task(lists, tasks, "subtask")
    if len(steps) < len(lists):
        raise TopawrError("One task has two lists of subtasks.", "Spell each task in one way, and list it once.")
    if len(steps) == 1 and not steps.keys() & set(tasks):
        raise unknown_choice("task with subtasks", next(iter(steps)), tasks)
    task_texts.show(steps, tasks, "subtask")
    return {task: tuple(listed) for task, listed in steps.items()}


def _names_a_file(text: str) -> bool:
    return text.lower().endswith(_SUFFIXES) or os.path.isfile(text)  # noqa: PTH113 - Path's fails on a long text


def _content(path: Path) -> object:
    if not is_table(path):
        return task_texts.read_listed(path)
    content: dict[str, list[str]] = {}
    for row in task_texts.read_rows(path, {"subtask": ("subtasks", "step", "steps", "text")}, "subtask"):
        content.setdefault(row["task"], []).append(row["subtask"])
    return content or []


def _steps(given: object) -> list[str]:
    items = given.split(";") if isinstance(given, str) else given
    if not isinstance(items, list | tuple) or not all(isinstance(x, str) for x in items) or not "".join(items).strip():
        raise TopawrError("Cannot read the subtasks.", 'Write them like "Open the drawer; Put the cube in it".')
    steps = [item.strip() for item in items if item.strip()]
    task_texts.require_few(steps, "subtask")
    return steps


def annotated(dataset: Dataset, episode: Episode) -> tuple[str, ...]:
    """Their names in order. Their times are not read: the reward has to find those."""
    if episode.subtasks or _LANGUAGE not in dataset.features:
        return episode.subtasks
    dataset.fetch([episode.data])
    with suppress(EpisodeError):
        rows = episode.table([_LANGUAGE])[0][0].as_py() or []
        timed = sorted(
            (row["timestamp"], row["content"]) for row in rows if row["style"] == "subtask" and row["content"]
        )
        return tuple(text for _, text in timed)
    return ()
