"""What wordings and subtasks share: texts that a user lists for each task, in a file of any kind."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.texts import Columns, read_table, read_typed
from topawr.support.yaml_text import MAX_BYTES, as_texts, is_yaml, read_yaml

# The most characters of a task, wording or subtask. A question's memory grows with the square of its length.
MAX_CHARACTERS = 2000
# At most: one task's wordings or subtasks, and their characters in all.
MAX_TEXTS, MAX_CHARACTERS_IN_ALL = 100, 20_000
_SHOWN_TASKS = 5


def require_short(text: str, kind: str = "task", error: type[TopawrError] = TopawrError) -> None:
    if len(text) > MAX_CHARACTERS:
        raise error(
            f"The {kind} '{text[:40]}...' has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}.",
            "Say it in a sentence or two" + (", with --task." if kind == "task" else "."),
        )


def require_few(texts: Sequence[str], kind: str) -> None:
    for text in texts:
        require_short(text, kind)
    if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS_IN_ALL:
        raise TopawrError(
            f"One task's {kind}s are over the limit of {MAX_TEXTS}, or of {MAX_CHARACTERS_IN_ALL:,} characters in all.",
            "Give fewer.",
        )


def read_rows(path: Path, columns: Columns, required: str) -> list[dict[str, str]]:
    """A row with no task has that of the row above, as a spreadsheet saves merged cells."""
    rows, task = [], ""
    for _, row in read_table(path, {"task": (), **columns}, [required]):
        task = row["task"] or task
        rows.append(row | {"task": task})
    return rows


def read_listed(path: Path) -> Any:
    """What a YAML or JSON file holds, or the lines of any other."""
    if is_yaml(path) or path.suffix.lower() == ".json":
        return as_texts(read_yaml(path))
    return [line for line in read_typed(path, MAX_BYTES).split("\n") if not line.lstrip().startswith("#")]


def find_task(text: str, tasks: Sequence[str]) -> str | None:
    """The task that `text` names, though it may differ in letter case, spacing and punctuation."""
    for form in (str, lambda words: words.split(), _words):
        if len(named := [task for task in tasks if form(task) == form(text)]) == 1:
            return named[0]
    return None


def by_task[T](lists: Mapping[str, Sequence[T]], tasks: Sequence[str], kind: str) -> dict[str, list[T]]:
    """Under each task's own text. The list under "" names no task, and so is for the only one."""
    if "" in lists and len(tasks) > 1:
        raise TopawrError(f"One list of {kind}s cannot serve {len(tasks)} tasks.", "Put a list under each task's text.")
    found: dict[str, list[T]] = {}
    for text, listed in lists.items():
        found.setdefault((find_task(text, tasks) or text) if text else tasks[0], []).extend(listed)
    return found


def show(lists: Mapping[str, Sequence[str]], tasks: Sequence[str], kind: str) -> None:
    """Prints them as they were read: a comma or a # can split or cut a text without being a fault."""
    used = [task for task in tasks if lists.get(task)]
    for task in used[:_SHOWN_TASKS]:
        note("\n".join([f"The {kind}s of '{task}':", *(f"  {n}. {text}" for n, text in enumerate(lists[task], 1))]))
    if len(used) > _SHOWN_TASKS:
        note(f"And those of {len(used) - _SHOWN_TASKS} more tasks.")
    if unused := [text for text in lists if text not in tasks]:
        nearest = "".join(f" Did you mean '{task}'?" for task in difflib.get_close_matches(unused[0], tasks, n=1))
        more = f" Nor are those of {len(unused) - 1} more tasks." if len(unused) > 1 else ""
        warn(f"No chosen episode has the task '{unused[0]}', so its {kind}s are not used.{nearest}{more}")


def _words(text: str) -> list[str]:
    return re.findall(r"-?\w+", unicodedata.normalize("NFKC", text).casefold())
