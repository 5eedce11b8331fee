"""How episodes ended, where someone has said so: 1 is success, 0 failure, and between them partial success."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from topawr.support.console import note
from topawr.support.errors import EpisodeError, TopawrError
from topawr.support.texts import is_blank, keyword, read_table

if TYPE_CHECKING:
    from topawr.data.dataset import Dataset

# A CSV, or outcomes by episode.
type Given = Path | Mapping[Any, Any]

# The columns of our own rollouts. Both are 0 until an episode's last frame. The reward is the partial credit.
SUCCESS, REWARD = "next.success", "next.reward"
# Where other tools put the outcome: in an episode's row of `meta/`, or in a column of its frames.
_EPISODE_SUCCESS = "episode_success"
HEADINGS = ("success", "result", "label", "succeeded")
_WORDS = {
    **dict.fromkeys(("success", "succeeded", "successful", "pass", "ok"), 1.0),
    **dict.fromkeys(("partial", "suboptimal"), 0.5),
    **dict.fromkeys(("failure", "failed", "fail"), 0.0),
}
_SHARE: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0, le=1)] | bool)


def parse_outcome(text: str, where: str) -> float | None:
    if is_blank(text):
        return None
    word = keyword(text)
    if word in _WORDS:
        return _WORDS[word]
    try:
        return float(_SHARE.validate_python(word if word.isalnum() else text.replace(",", ".")))
    except ValidationError as error:
        cause = f"{where}: cannot read the outcome '{text}'."
        raise TopawrError(cause, "Write success, partial, failure, or 0 to 1.") from error


def stated_outcome(row: Mapping[str, Any]) -> float | None:
    """From an episode's row in `meta/`. A word that we do not know is no outcome."""
    with suppress(TopawrError):
        return parse_outcome(str(row.get(_EPISODE_SUCCESS, "")), "")
    return None


def are_our_rollouts(dataset: "Dataset") -> bool:
    return dataset.features.get(SUCCESS, {}).get("names") == ["success"]


def known_outcomes(dataset: "Dataset", given: Given | None = None) -> dict[int, float]:
    """Those that were given; else the dataset's own, if it is a set of rollouts or of labelled videos."""
    if given:
        return _listed(dataset, given)
    outcomes = {episode.index: episode.outcome for episode in dataset.episodes if episode.outcome is not None}
    columns = [key for key in (SUCCESS, REWARD) if key in dataset.features] if SUCCESS in dataset.features else []
    columns = columns or [key for key in dataset.features if key == _EPISODE_SUCCESS]
    recorded = {}
    for episode in dataset.episodes if columns else ():
        with suppress(EpisodeError, ValueError, TypeError, KeyError):  # not downloaded, or not in our form
            own = episode.table(columns)
            success, *credit = (_highest(own[key].to_pylist()) for key in columns)
            recorded[episode.index] = 1.0 if success > 0 else next((x for x in credit if 0 < x < 1), 0.0)
    # Other programs declare the column and never set it.
    return outcomes | (recorded if are_our_rollouts(dataset) or 1.0 in recorded.values() else {})


def _highest(column: list[Any]) -> float:
    values = np.unique(column)
    return max(_WORDS[keyword(word)] for word in values if word) if values.dtype.kind == "U" else float(values.max())


def _listed(dataset: "Dataset", given: Given) -> dict[int, float]:
    videos = {
        path.relative_to(dataset.root).as_posix(): episode.index
        for episode in dataset.episodes
        if episode.data is None
        for path, _ in episode.videos.values()
    }
    numbers = {float(episode.index): episode.index for episode in dataset.episodes}
    outcomes: dict[int, float] = {}
    for where, name, text in _rows(given):
        index = videos.get(name.replace("\\", "/"))
        with suppress(ValueError):  # a spreadsheet may save 3 as 3.0
            index = numbers.get(float(name.replace(",", ".")), index)
        if index is None and isinstance(given, Path) and _is_remark(name, text):
            note(f"{where} names no episode and no outcome, so it is taken for a remark.")
            continue
        if index is None:
            raise TopawrError(
                f"{where}: {dataset.repo_id} has no episode '{name}'.",
                "Give each outcome its episode's number. Episodes count from 0.",
            )
        outcome = parse_outcome(text, where)
        if outcome is not None and outcomes.setdefault(index, outcome) != outcome:
            raise TopawrError(f"{where}: episode {name} already has another outcome.", "Keep one row for it.")
    if not outcomes:
        source = given if isinstance(given, Path) else "outcomes"
        raise TopawrError(f"{source} holds no outcome.", "Add rows like: 3,success")
    return outcomes


def _rows(given: Given) -> Iterator[tuple[str, str, str]]:
    """Where each row is, its episode and its outcome."""
    if isinstance(given, Path):
        columns = {"episode": ("episode_index", "episode_id", "video", "file"), "outcome": HEADINGS}
        for line, row in read_table(given, columns, list(columns)):
            yield f"{given}, line {line}", row["episode"], row["outcome"]
    else:
        yield from ((f"outcomes[{key!r}]", str(key), str(value)) for key, value in given.items())


def _is_remark(name: str, outcome: str) -> bool:
    """Not so "3 failure", whose separator is wrong, or an outcome that has lost its episode."""
    if name[:1].isdigit():
        return False
    try:
        return parse_outcome(outcome, "") is None
    except TopawrError:
        return True
