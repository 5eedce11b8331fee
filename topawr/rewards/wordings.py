"""Other wordings of a task: read from the user's file, or written by the model and saved for the user to edit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from topawr.rewards import answers, task_texts
from topawr.rewards.method import Wording
from topawr.support.console import warn
from topawr.support.errors import EpisodeError, TopawrError, unknown_choice
from topawr.support.files import replacing, shown
from topawr.support.texts import is_table, keyword, read_typed
from topawr.vlm.model import Form, Reel, Vlm

_REQUESTS = {
    "words": "with other words of the same meaning, keeping the structure of the sentence",
    "syntax": "with another sentence structure, keeping the same nouns",
    "goal": "as a statement of how things stand once it is done, with no action in it",
}
# The last is for wordings that the user did not sort.
KINDS = (*_REQUESTS, "other")
PER_KIND = 2
_PROMPT = (
    "Here is an instruction for a robot: {task}\nRewrite it twice, {request}. Add nothing and leave nothing out. "
    "Answer only with two lines, which begin 'Version 1:' and 'Version 2:'."
)
_HEADER = (
    "# Model-written wordings. Edit them: one that changes the task's meaning voids the audit.\n"
    "# Delete the written_by line once you have checked them.\n"
)
_SHAPE = f"Give a list of wordings, or lists under {', '.join(KINDS)}, or such lists under each task's own text."

type Wordings = dict[str, list[Wording]]


def read_wordings(given: object, tasks: Sequence[str]) -> tuple[Wordings, str | None]:
    """By task, from a file's path or what such a file holds; and the model that wrote them, if one did."""
    if given is None:
        return {}, None
    is_file = isinstance(given, str | Path)
    found, author = _sorted(_content(Path(str(given)).expanduser()) if is_file else given, tasks)
    if found and not found.keys() & set(tasks):
        raise unknown_choice("task with wordings", next(iter(found)), tasks)
    if is_file and not any(found.values()):
        warn(f"{given} holds no wordings, so only the task's own text is used.")
    texts = {task: [wording.text for wording in listed] for task, listed in found.items()}
    for listed in texts.values():
        task_texts.require_few(listed, "wording")
    task_texts.show(texts, tasks, "wording")
    return found, author


def lacking(tasks: Sequence[str], path: Path) -> list[str]:
    """The tasks that a file of generated wordings does not have yet."""
    saved = _sorted(_content(path), tasks)[0] if path.exists() else {}
    return [task for task in tasks if task not in saved]


def generate_wordings(vlm: Vlm, model: str, tasks: Sequence[str], path: Path) -> None:
    """Add these tasks to the file at `path`. What is in it stays as it is."""
    saved = (_content(path) if path.exists() else None) or {}
    new: dict[str, dict[str, list[str]]] = {}
    for task in tasks:
        seen, new[task] = {_bare(task), ""}, {}
        for kind, request in _REQUESTS.items():
            texts = []
            with suppress(EpisodeError):  # this kind stays empty, for the user to fill in
                form = Form(answers.labels("Version", PER_KIND), tokens_per_line=32)
                question = _PROMPT.format(task=task, request=request)
                texts = answers.ask_lines(vlm, Reel(np.zeros((0, 1, 1, 3), np.uint8)), [question], form)
            fresh = {_bare(text): text.strip("\"' ") for text in texts if _bare(text) not in seen}
            new[task][kind], seen = list(fresh.values()), seen | fresh.keys()
    before = read_typed(path).rstrip("\n") + "\n" if saved else _HEADER
    marked = ({} if "written_by" in saved else {"written_by": model}) | new
    with replacing(path) as scratch:
        scratch.write_text(before + yaml.safe_dump(marked, allow_unicode=True, sort_keys=False, width=1000), "utf-8")
    warn(f"{model} wrote the wordings in {shown(path)}. Check that each keeps the meaning; edit it and run again.")


def _content(path: Path) -> Any:
    if not is_table(path):
        return task_texts.read_listed(path)
    content: dict[str, dict[str, list[str]]] = {}
    for row in task_texts.read_rows(path, {"kind": ("type",), "wording": ("text", "wordings")}, "wording"):
        content.setdefault(row["task"], {}).setdefault(keyword(row["kind"]) or "other", []).append(row["wording"])
    if not content:
        raise TopawrError(f"{path} holds no wordings.", "Add a row for each below the header.")
    return content


def _sorted(content: Any, tasks: Sequence[str]) -> tuple[Wordings, str | None]:
    if content is None:
        return {}, None
    author = None
    if isinstance(content, Mapping):
        content = {str(key): value for key, value in content.items()}
        author = content.pop("written_by", None)
    if not isinstance(content, dict) or any(keyword(key) in KINDS and key not in tasks for key in content):
        content = {"": content}
    found = task_texts.by_task({task: _flat(listed) for task, listed in content.items()}, tasks, "wording")
    return {task: list(dict.fromkeys(listed)) for task, listed in found.items()}, author


def _flat(listed: object) -> list[Wording]:
    wordings = []
    for name, texts in (listed if isinstance(listed, Mapping) else {"other": listed}).items():
        if (kind := keyword(str(name))) not in KINDS:
            raise unknown_choice("kind of wording", name, KINDS)
        texts = [texts] if isinstance(texts, str) else texts or []
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise TopawrError(f"Cannot read the wordings {texts}.", _SHAPE)
        wordings += [Wording(kind, text.strip()) for text in texts if text.strip()]
    return wordings


def _bare(text: str) -> str:
    return text.strip("\"'. ").lower()
